//! A kernel from an embedded bundle, with the tables that make its launches quick.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use tilekiln_bundle::{self as bundle, Bundle, Code, CpuEntry, Embedded};
use tilekiln_ir::{Param, TensorData};

use crate::Result;
use crate::error::error;

/// One `#[kernel]` function.
pub(super) struct Program {
    pub path: &'static str,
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
    /// Its IR, once the reference device has needed it.
    #[cfg(feature = "reference")]
    pub parsed: std::sync::OnceLock<Result<crate::reference::Parsed>>,
}

pub(crate) struct TensorParam {
    /// Its position among the arguments.
    pub arg: usize,
    pub data: &'static TensorData,
}

/// A decoded bundle, which all its kernels share.
struct Linked {
    bundle: Bundle,
    entries: BTreeMap<String, CpuEntry>,
}

impl Program {
    /// # Safety
    ///
    /// The record's pointers are valid for its lengths.
    pub unsafe fn load(embedded: &'static Embedded, path: &str) -> Result<Program> {
        // SAFETY: the caller vouches for the record.
        let linked = unsafe { link(embedded)? };
        let find = |path: &str| linked.bundle.kernels.iter().find(|kernel| kernel.path == path);
        let Some(kernel) =
            path.split_once("::").and_then(|(_, within_crate)| find(within_crate)).or_else(|| find(path))
        else {
            return Err(error!(Bundle, "build.rs did not compile it: declare its module there as the crate does"));
        };
        let instances = kernel.instances.iter().map(|data| Instance::new(linked, &kernel.path, data));
        Ok(Program { path: &kernel.path, instances: instances.collect::<Result<_>>()? })
    }
}

impl Instance {
    fn new(linked: &Linked, kernel: &'static str, data: &'static bundle::Instance) -> Result<Instance> {
        let (mut tensors, mut scalars) = (Vec::new(), Vec::new());
        for (arg, param) in data.interface.params.iter().enumerate() {
            match *param {
                Param::Tensor(id) => tensors.push(TensorParam { arg, data: &data.interface.tensors[id] }),
                Param::Scalar(_) => scalars.push(arg),
                Param::Flag(..) => {}
            }
        }
        let entry = |symbol: &String| {
            let found = linked.entries.get(symbol).copied();
            found.ok_or_else(|| error!(Bundle, "the bundle does not list its own symbol `{symbol}`"))
        };
        let entries = data.artifacts.iter().map(|artifact| match &artifact.code {
            Code::Cpu(grids) => grids.iter().map(|grid| entry(&grid.symbol)).collect(),
            _ => Ok(Vec::new()),
        });
        let choices: Vec<_> = data.choices.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        Ok(Instance {
            data,
            kernel,
            label: choices.join(", "),
            tensors,
            scalars,
            entries: entries.collect::<Result<_>>()?,
            #[cfg(feature = "reference")]
            parsed: Default::default(),
        })
    }
}

/// Decodes a bundle once, and keeps it for good.
///
/// # Safety
///
/// The record's pointers are valid for its lengths.
unsafe fn link(embedded: &'static Embedded) -> Result<&'static Linked> {
    static LINKED: Mutex<BTreeMap<(usize, usize), &'static Linked>> = Mutex::new(BTreeMap::new());
    let mut all = LINKED.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (embedded.bytes.addr(), embedded.entries.addr());
    if let Some(linked) = all.get(&key) {
        return Ok(linked);
    }
    // SAFETY: the caller vouches for the record.
    let bytes = unsafe { std::slice::from_raw_parts(embedded.bytes, embedded.length) };
    let bundle = Bundle::from_bytes(bytes).map_err(|cause| error!(Bundle, "{cause}"))?;
    let (listed, present) = (bundle.symbols.len(), embedded.count);
    if listed != present {
        return Err(error!(Bundle, "the bundle lists {listed} CPU functions, but {present} are linked with it"));
    }
    // SAFETY: there is an entry for each symbol.
    let entry = |(number, symbol): (usize, &String)| (symbol.clone(), unsafe { *embedded.entries.add(number) });
    let entries = bundle.symbols.iter().enumerate().map(entry).collect();
    Ok(all.entry(key).or_insert(Box::leak(Box::new(Linked { bundle, entries }))))
}
