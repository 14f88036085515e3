//! The passes of tilekiln, from tile IR to tile IR.
//!
//! They run in this order: [`fuse`] and [`without_fp8`] once, before any size is chosen; then [`schedule`], [`deal`],
//! [`roll`] and [`mask`] for each variant that a target makes. [`simplify`] tidies between them. Each takes a kernel
//! that is well-formed and was captured under the language's rules, and keeps its meaning.
//!
//! This crate is internal, and may change in any release. Depend on `tilekiln` and `tilekiln-build`.

mod coverage;
mod deal;
mod edit;
mod fp8;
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
pub mod stages;
mod temps;
mod uses;

pub use deal::deal;
pub use fp8::without_fp8;
pub use fuse::{Decision, Outcome, Site, fuse};
pub use mask::mask;
pub use ranges::{is_full, length_bound};
pub use roles::{Role, Roles};
pub use roll::roll;
pub use schedule::{Table, Wish, schedule};
pub use simplify::simplify;
pub use temps::temps;
