//! Asks the runtime which artifact it would choose on a machine. The device is posed, so nothing is allocated or run.

use anyhow::{Context, Result, anyhow};
use tilekiln::__private::{Arg, Embedded, Launcher};
use tilekiln::{Device, Element, Explanation, Tensor, bf16, f8e4m3, f8e5m2, f16};
use tilekiln_bundle::{Arch, Bundle, CpuEntry, DeviceKind, Feature, Hardware, Kernel, Machine, PtxTarget, Version};
use tilekiln_ir::{Access, DType, Param};

use crate::contract;
use crate::source::Found;

/// A typical machine whose best rung is `arch`, and how to describe it.
pub fn machine_of(arch: Arch) -> (Machine, String) {
    let from = Arch::ALL.iter().position(|known| *known == arch).unwrap_or(0);
    match (arch.device(), PtxTarget::parse(arch.name())) {
        (DeviceKind::Cuda, Some(target)) => card(target.capability),
        (DeviceKind::Cpu, _) => {
            let family = ["x86_64", "aarch64"].map(tilekiln_cpu::rungs).into_iter().find(|own| own.contains(&arch));
            let rungs: Vec<_> = family.unwrap_or_default().iter().copied().skip_while(|rung| *rung != arch).collect();
            (
                Machine::new(Hardware::Cpu { lacks: Vec::new() }, &rungs),
                format!("any {arch} processor, with its options"),
            )
        }
        _ => {
            let lacks =
                [(Feature::F64, "SHADER_F64".into()), (Feature::WideAtomics, "SHADER_INT64_ATOMIC_ALL_OPS".into())];
            let hardware =
                Hardware::Wgpu { lacks: lacks.into(), buffers: 8, threads: 256, width: 256, shared: 16 << 10 };
            (
                Machine::new(hardware, &Arch::ALL[from..]),
                format!("a browser at the rung {arch}, with f16 and default limits"),
            )
        }
    }
}

/// A GPU with the shared memory that NVIDIA gives a block at its capability, under a driver that reads any PTX.
pub fn card(capability: Version) -> (Machine, String) {
    let kibibytes = match capability {
        Version(..8, _) => 64,
        Version(8, 0 | 7) => 163,
        Version(9..12, _) => 227,
        _ => 99,
    };
    let hardware = Hardware::Cuda { capability, ptx: Version(u32::MAX, 0), shared: kibibytes << 10 };
    (Machine::new(hardware, Arch::ALL), format!("a GPU of compute capability {capability}"))
}

/// What a launch on dense tensors would run, and why nothing else would. `variant` is a named one to ask for.
pub fn explain(found: Found<'_>, dims: &[i64], machine: Machine, variant: Option<&str>) -> Result<Explanation> {
    let (device, interface) = (Device::posing(machine), &found.instance.interface);
    let argument = |param: &Param| match *param {
        Param::Flag(_, value) => operand(&device, DType::Bool, Role::Scalar(value)),
        Param::Scalar(id) => operand(&device, interface.scalars[id].dtype, Role::Scalar(false)),
        Param::Tensor(id) => {
            let data = &interface.tensors[id];
            let extents = data.shape.iter().map(|size| {
                let extent = size.eval(dims).and_then(|extent| usize::try_from(extent).ok());
                extent.with_context(|| format!("`{}` cannot have an extent of {}", data.name, interface.spell(size)))
            });
            operand(&device, data.dtype, Role::Tensor(&extents.collect::<Result<Vec<_>>>()?, data.access))
                .with_context(|| format!("`{}` cannot have these sizes", data.name))
        }
    };
    let mut operands = contract::given(interface).map(argument).collect::<Result<Vec<_>>>()?;
    let args: Vec<_> = operands.iter_mut().map(|operand| operand.arg()).collect();
    let (launcher, embedded, path) = inert(found);
    // SAFETY: the record is leaked, so it is valid for good, and its only function touches nothing.
    let launch = || device.preload(|| unsafe { launcher.launch(embedded, path, &args) });
    let mut explained = tilekiln::explain(|| variant.map_or_else(launch, |name| tilekiln::with_variant(name, launch)))?;
    explained.pop().ok_or_else(|| anyhow!("the runtime explained no launch of `{found}`"))
}

/// One instance as a program would embed it, but with no CPU code.
fn inert(found: Found<'_>) -> (&'static Launcher, &'static Embedded, &'static str) {
    extern "C" fn nothing(_: *const u64, _: *mut u8, _: u64, _: u64) -> u32 {
        0
    }
    let kernel = Kernel { path: found.kernel.path.clone(), instances: vec![found.instance.clone()] };
    let bytes = Bundle { kernels: vec![kernel], symbols: found.bundle.symbols.clone() }.to_bytes().leak();
    let entries = vec![nothing as CpuEntry; found.bundle.symbols.len()].leak();
    let embedded =
        Embedded { bytes: bytes.as_ptr(), length: bytes.len(), entries: entries.as_ptr(), count: entries.len() };
    (Box::leak(Box::default()), Box::leak(Box::new(embedded)), found.kernel.path.clone().leak())
}

enum Role<'a> {
    Tensor(&'a [usize], Access),
    Scalar(bool),
}

trait Operand {
    fn arg(&mut self) -> Arg<'_>;
}

enum Posed<T: Element> {
    Read(Tensor<T>),
    Written(Tensor<T>),
    Scalar(T),
}

impl<T: Element> Operand for Posed<T> {
    fn arg(&mut self) -> Arg<'_> {
        match self {
            Posed::Read(tensor) => Arg::read(tensor),
            Posed::Written(tensor) => Arg::write(tensor),
            Posed::Scalar(value) => Arg::scalar(*value),
        }
    }
}

fn operand(device: &Device, dtype: DType, role: Role<'_>) -> Result<Box<dyn Operand>> {
    fn of<T: Element>(device: &Device, role: Role<'_>) -> Result<Box<dyn Operand>> {
        Ok(Box::new(match role {
            Role::Tensor(shape, Access::Read) => Posed::Read(Tensor::<T>::zeros(device, shape)?),
            Role::Tensor(shape, _) => Posed::Written(Tensor::<T>::zeros(device, shape)?),
            Role::Scalar(truth) => Posed::Scalar(T::from_raw(truth.into())),
        }))
    }
    macro_rules! by_type {
        ($($type:ty),*) => { [$((<$type>::DTYPE, of::<$type> as fn(&Device, Role<'_>) -> _)),*] };
    }
    let makers = by_type!(bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2);
    let (_, make) = makers.into_iter().find(|(own, _)| *own == dtype).with_context(|| format!("{dtype} is unknown"))?;
    make(device, role)
}
