//! Memory that knows which of its bytes were written, and by whom.

mod heap;
mod history;
mod region;

pub use heap::Heap;
pub use history::{Clock, Conflict, LAST_TICK, MOST_INSTRUCTIONS, Stamp};
pub use region::{Problem, Region};
