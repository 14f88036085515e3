//! What the commands that launch kernels share: their arguments, their devices, loading code, and timing it.

mod arguments;
mod case;
mod given;
mod load;
mod resident;
mod timing;

pub use arguments::{DeviceArgument, Launch, VariantArgument, Workload, seconds};
pub use case::{Case, Fill, Value};
pub use given::{Given, GivenArguments, has_ending};
pub use load::{Loaded, Loader, select};
pub use resident::{Held, Resident};
pub use timing::{Timed, time};

/// Does `work`, and drops what kernels print in it.
pub fn quietly<R>(work: impl FnOnce() -> R) -> R {
    tilekiln::__private::printed_by(work).0
}
