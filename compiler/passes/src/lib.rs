//! The passes of tilekiln, from tile IR to tile IR.

mod ranges;
mod roles;
mod schedule;

pub use ranges::length_bound;
pub use roles::{Role, Roles};
pub use schedule::{Table, Wish, schedule};
