//! A kernel from an embedded bundle, with the tables that make its launches quick.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use tilekiln_bundle::{self as bundle, Bundle, CpuEntry, Embedded};
use tilekiln_ir::{Param, TensorData};

use crate::Result;
use crate::error::error;

/// One `#[kernel]` function.
pub(super) struct Program {
    pub instances: Vec<Instance>,
}

/// One instance of a kernel.
pub(crate) struct Instance {
    pub data: &'static bundle::Instance,
    /// The kernel's path.
    pub kernel: &'static str,
    /// Its listed names with their values: `T = f32, D = 64`.
    pub label: String,
    /// Its tensor parameters, by `TensorId`.
    pub tensors: Vec<TensorParam>,
    /// The position of each scalar among the arguments, by `ScalarId`.
    pub scalars: Vec<usize>,
    /// For each artifact, the function of each of its CPU grids.
    pub entries: Vec<Vec<CpuEntry>>,
    /// Whether it has no other body and no measurement, so that only the order of its artifacts ranks them.
    pub plain: bool,
    /// Whether it has been said that a launch of it fell back to the CPU.
    pub has_detoured: AtomicBool,
    /// The IR of each of its bodies and then its own, once the reference device has needed it.
    #[cfg(feature = "reference")]
    pub parsed: Vec<std::sync::OnceLock<Result<crate::reference::Parsed>>>,
}

pub(crate) struct TensorParam {
    /// Its position among the arguments.
    pub arg: usize,
    pub data: &'static TensorData,
}

impl Program {
    /// Decodes the bundle, and keeps it for good.
    ///
    /// # Safety
    ///
    /// The record's pointers are valid for its lengths for good, and its GPU code is as build.rs wrote it.
    pub unsafe fn load(embedded: &Embedded, path: &str) -> Result<Program> {
        // SAFETY: the caller vouches for the record.
        let bundle = unsafe { Bundle::from_linked(std::slice::from_raw_parts(embedded.bytes, embedded.length)) };
        let bundle = bundle.map_err(|cause| error!(Bundle, "{cause}"))?;
        let (listed, present) = (bundle.symbols.len(), embedded.count);
        if listed != present {
            return Err(error!(Bundle, "the bundle lists {listed} CPU functions, but {present} are linked with it"));
        }
        // SAFETY: there is an entry for each symbol.
        let entries = (0..listed).map(|number| unsafe { *embedded.entries.add(number) });
        let functions = bundle.symbols.into_iter().zip(entries).collect();
        let kernel = bundle.kernels.into_iter().find(|kernel| kernel.path == path);
        let kernel = Box::leak(Box::new(kernel.ok_or_else(|| error!(Bundle, "the bundle does not hold it"))?));
        let instances = kernel.instances.iter().map(|data| Instance::new(&functions, &kernel.path, data));
        Ok(Program { instances: instances.collect::<Result<_>>()? })
    }
}

impl Instance {
    /// The tensors that the caller passes: all but the log of a kernel that prints.
    pub fn given(&self) -> &[TensorParam] {
        &self.tensors[..self.tensors.len() - usize::from(self.data.interface.log.is_some())]
    }

    fn new(
        functions: &BTreeMap<String, CpuEntry>,
        kernel: &'static str,
        data: &'static bundle::Instance,
    ) -> Result<Instance> {
        let (mut tensors, mut scalars) = (Vec::new(), Vec::new());
        for (arg, param) in data.interface.params.iter().enumerate() {
            match *param {
                Param::Tensor(id) => tensors.push(TensorParam { arg, data: &data.interface.tensors[id] }),
                Param::Scalar(_) => scalars.push(arg),
                Param::Flag(..) => {}
            }
        }
        let entry = |symbol: &String| {
            let found = functions.get(symbol).copied();
            found.ok_or_else(|| error!(Bundle, "the bundle does not list its own symbol `{symbol}`"))
        };
        let entries = data.artifacts.iter().map(|one| one.cpu_grids().iter().map(|grid| entry(&grid.symbol)).collect());
        Ok(Instance {
            data,
            kernel,
            label: data.label(),
            tensors,
            scalars,
            entries: entries.collect::<Result<_>>()?,
            plain: data.bodies.is_empty() && data.artifacts.iter().all(|artifact| artifact.origin.measured.is_empty()),
            has_detoured: AtomicBool::new(false),
            #[cfg(feature = "reference")]
            parsed: (0..=data.bodies.len()).map(|_| Default::default()).collect(),
        })
    }
}
