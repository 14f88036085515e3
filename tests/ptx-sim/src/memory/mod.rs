//! Memory that knows which of its bytes were written, and by whom.

mod clock;
mod heap;
mod history;
mod partial;
mod region;

pub use clock::{Channel, Clock, View};
pub use heap::Heap;
pub use history::{Conflict, LAST_TICK, MOST_INSTRUCTIONS, Stamp};
pub use partial::{Sweep, precedes};
pub use region::{Problem, Region};
