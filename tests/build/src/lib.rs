//! Kernels that spell the language in many ways, and a harness that builds users' crates with Cargo.

#[doc(hidden)]
pub mod control;
#[doc(hidden)]
pub mod debugging;
#[doc(hidden)]
pub mod folding;
pub mod process;
mod project;
#[doc(hidden)]
pub mod spellings;

pub use project::{BUILD, Project, root};
