//! The passes of tilekiln, from tile IR to tile IR.
//!
//! They run in this order: [`fuse`] once, before any size is chosen; then [`schedule`], [`roll`] and [`mask`] for each
//! variant that a target makes. [`simplify`] tidies between them. Each takes a kernel that is well-formed and obeys
//! the language's rules, and keeps its meaning.

mod coverage;
mod edit;
mod fuse;
mod gather;
mod mask;
mod overlap;
mod ranges;
mod recompute;
mod roles;
mod roll;
mod schedule;
mod simplify;
mod temps;
mod uses;

pub use fuse::{Decision, Outcome, fuse};
pub use mask::mask;
pub use ranges::{is_full, length_bound};
pub use roles::{Role, Roles};
pub use roll::roll;
pub use schedule::{Table, Wish, schedule};
pub use simplify::simplify;
pub use temps::temps;
