//! A PTX simulator that checks what a GPU would let pass.
//!
//! [`Module::parse`] decodes PTX text, a [`Device`] holds memory, and [`Device::launch`] runs a kernel and returns
//! either its [`Profile`] or the first [`Fault`]. docs/simulator.md lists the rules that it checks.
//!
//! The simulator judges the compiler, so it shares no code with it.
//!
//! ```
//! use tilekiln_ptx_sim::{Device, Launch, Module};
//!
//! let module = Module::parse(
//!     ".version 7.0
//!      .target sm_80
//!      .address_size 64
//!      .visible .entry answer(.param .u64 out) {
//!          .reg .b64 %address;
//!          ld.param.u64 %address, [out];
//!          st.global.u32 [%address], 42;
//!      }",
//! )?;
//! let mut device = Device::default();
//! let out = device.allocate(4)?;
//! let kernel = module.kernel("answer").unwrap();
//! let profile = device.launch(kernel, &Launch::new([1, 1, 1], [1, 1, 1]), &[&out.to_le_bytes()])?;
//! assert_eq!(device.read(out, 4)?, 42u32.to_le_bytes());
//! assert_eq!(profile.total().global_store_sectors, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod decode;
mod device;
mod error;
mod execute;
mod memory;
mod module;
mod numeric;
mod profile;
mod program;
mod syntax;
mod tensor_map;
mod types;

pub use device::{Device, Launch};
pub use error::{Fault, FaultKind, MemoryError, ParseError, Site};
pub use module::{Kernel, Module, Target};
pub use profile::{Counters, Profile};
pub use tensor_map::TensorMap;
