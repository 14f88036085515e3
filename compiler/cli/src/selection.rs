//! Asks the runtime which artifact it would choose on a machine. The device is posed, so nothing is allocated or run.

use anyhow::{Context, Result};
use tilekiln::{Device, Element, Explanation};
use tilekiln_bundle::{Arch, DeviceKind, Feature, Hardware, Machine, PtxTarget, Version};
use tilekiln_ir::{Const, Param};
use tilekiln_load::Program;

use crate::execute::Held;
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
    let (device, mut instance) = (Device::posing(machine), found.instance.clone());
    // A launch reads its log back, which a posed device cannot do. So the log is passed as any other tensor.
    instance.interface.log = None;
    let interface = &instance.interface;
    let argument = |param: &Param| -> Result<Held> {
        match *param {
            Param::Flag(_, value) => Ok(Held::Scalar(value.to_const())),
            Param::Scalar(id) => Ok(Held::Scalar(Const::zero(interface.scalars[id].dtype))),
            Param::Tensor(id) => {
                let data = &interface.tensors[id];
                let extents = data.shape.iter().map(|size| {
                    let extent = size.eval(dims).and_then(|extent| usize::try_from(extent).ok());
                    extent
                        .with_context(|| format!("`{}` cannot have an extent of {}", data.name, interface.spell(size)))
                });
                let shape = extents.collect::<Result<Vec<_>>>()?;
                Held::zeros(data, &shape, &device).with_context(|| format!("`{}` cannot have these sizes", data.name))
            }
        }
    };
    let mut operands = interface.params.iter().map(argument).collect::<Result<Vec<_>>>()?;
    let args: Vec<_> = operands.iter_mut().map(Held::arg).collect();
    let explain = || Program::explain(&found.kernel.path, &instance, &device, &args);
    Ok(variant.map_or_else(explain, |name| tilekiln::with_variant(name, explain))?)
}
