//! Bundles from parts.

use tilekiln::__private::{Arg, Embedded, Launcher};
use tilekiln::Result;
use tilekiln_bundle::{Arch, Artifact, Bundle, Code, CpuEntry, CpuGrid, Cut, Instance, Kernel, Word};
use tilekiln_ir::{Access, DType, Dim, Interface, Param, Size, TensorData, TensorId};

/// A rung that every machine which runs these tests has.
pub const BASE: Arch = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86V2 };

/// The kernel `k`.
#[derive(Clone, Copy)]
pub struct Built(&'static Launcher, &'static Embedded);

// SAFETY: the record points to memory that is never changed or freed.
unsafe impl Send for Built {}
// SAFETY: as for `Send`.
unsafe impl Sync for Built {}

impl Built {
    pub fn new(instances: Vec<Instance>, functions: &[(&str, CpuEntry)]) -> Built {
        let symbols = functions.iter().map(|(symbol, _)| symbol.to_string()).collect();
        let bundle = Bundle { kernels: vec![Kernel { path: "k".into(), instances }], symbols };
        Built::from_bytes(bundle.to_bytes(), functions.iter().map(|(_, entry)| *entry).collect())
    }

    pub fn from_bytes(bytes: Vec<u8>, entries: Vec<CpuEntry>) -> Built {
        let (bytes, entries) = (bytes.leak(), entries.leak());
        let embedded =
            Embedded { bytes: bytes.as_ptr(), length: bytes.len(), entries: entries.as_ptr(), count: entries.len() };
        Built(Box::leak(Box::new(Launcher::new())), Box::leak(Box::new(embedded)))
    }

    pub fn launch(&self, args: &[Arg<'_>]) -> Result<()> {
        // SAFETY: each test's code touches only what its words describe.
        unsafe { self.0.launch(self.1, "k", args) }
    }
}

pub fn dim(number: u32) -> Size {
    Size::Dim(Dim::from_u32(number))
}

pub fn tensor(number: u32) -> TensorId {
    TensorId::from_u32(number)
}

/// An instance with no code, over the dimensions `M` and `N`, whose last tensor is written.
pub fn instance(dtype: DType, tensors: &[(&str, &[Size])]) -> Instance {
    let mut interface =
        Interface { dims: ["M".to_owned(), "N".to_owned()].into_iter().collect(), ..Default::default() };
    for (number, (name, shape)) in tensors.iter().enumerate() {
        let access = if number + 1 == tensors.len() { Access::Write } else { Access::Read };
        let id = interface.tensors.push(TensorData { name: name.to_string(), dtype, shape: shape.to_vec(), access });
        interface.params.push(Param::Tensor(id));
    }
    Instance { interface, ..Default::default() }
}

pub fn artifact(arch: Arch, variant: &str, code: Code) -> Artifact {
    Artifact {
        arch,
        variant: variant.into(),
        guards: Vec::new(),
        temps: Vec::new(),
        assertions: Vec::new(),
        code,
        origin: Default::default(),
    }
}

/// A grid of [`add`] from one tensor of `M` elements to another.
pub fn add_grid(from: u32, to: u32) -> CpuGrid {
    let [from, to] = [from, to].map(|id| [Word::Address(tensor(id)), Word::Stride(tensor(id), 0)]);
    CpuGrid {
        symbol: "add".into(),
        words: [from, to, [Word::Size(dim(0)), Word::Span(0)]].concat(),
        cuts: vec![Cut { length: dim(0), capacity: 1024, step: 16 }],
        scratch: 100,
        work: vec![(4.0, vec![dim(0)])],
    }
}

/// `k(x: &Tensor<i32, M>, y: &mut Tensor<i32, M>)`, with these grids.
pub fn vector_instance(grids: Vec<CpuGrid>) -> Instance {
    let artifacts = vec![artifact(BASE, "main", Code::Cpu(grids))];
    Instance { artifacts, ..instance(DType::I32, &[("x", &[dim(0)]), ("y", &[dim(0)])]) }
}

/// `to += from`, which shows a task that runs twice. It fails on a negative element, and if its scratch is not its own.
pub unsafe extern "C" fn add(words: *const u64, scratch: *mut u8, first: u64, last: u64) -> u32 {
    // SAFETY: the words and the scratch are those of `add_grid`.
    unsafe {
        let [from, from_stride, to, to_stride, length, span] = *words.cast::<[usize; 6]>();
        scratch.add(88).cast::<u64>().write_volatile(first);
        for at in first as usize * span..length.min(last as usize * span) {
            match *(from as *const i32).add(at * from_stride) {
                ..0 => return 1,
                value => *(to as *mut i32).add(at * to_stride) += value,
            }
        }
        if scratch.addr().is_multiple_of(64) && scratch.add(88).cast::<u64>().read_volatile() == first { 0 } else { 2 }
    }
}

#[track_caller]
pub fn fails<T: std::fmt::Debug>(result: Result<T>, expect: &str) {
    assert_eq!(result.unwrap_err().to_string(), expect);
}
