//! Checks what a checksum cannot: that a bundle's parts agree. The commands rely on that, and index without asking.

use anyhow::{Context, Result, ensure};
use tilekiln_bundle::{Bundle, Instance};
use tilekiln_ir::{Access, Interface, Kernel};

use crate::contract::{MOST_AXES, Names};

/// The limit of the language on a kernel's parameters.
const MOST_PARAMS: usize = 128;

pub fn bundle(bundle: &Bundle) -> Result<()> {
    let mut symbols: Vec<&str> = bundle.symbols.iter().map(String::as_str).collect();
    symbols.sort_unstable();
    for kernel in &bundle.kernels {
        let check = |one| instance(one, &symbols).with_context(|| format!("in the kernel `{}`", kernel.path));
        kernel.instances.iter().try_for_each(check)?;
    }
    Ok(())
}

fn instance(instance: &Instance, symbols: &[&str]) -> Result<()> {
    let interface = &instance.interface;
    ensure!(interface.params.len() <= MOST_PARAMS, "it has {} parameters", interface.params.len());
    ensure!(interface.tensors.values().all(|data| data.shape.len() <= MOST_AXES), "a tensor has too many axes");
    for text in [&instance.ir].into_iter().chain(instance.bodies.iter().map(|body| &body.ir)) {
        let kernel = Kernel::parse_ordered(text).context("its IR does not parse")?;
        tilekiln_ir::verify(&kernel).context("its IR is not well-formed")?;
        ensure!(!kernel.masked, "its IR has been through the passes");
        ensure!(takes_the_same(&kernel.interface, interface), "its IR has other parameters than it lists");
    }
    let names = Names::of(instance);
    names.signature()?;
    instance.bodies.iter().try_for_each(|body| names.checks(&body.checks).map(drop))?;
    for artifact in &instance.artifacts {
        names.contract(artifact).with_context(|| format!("in the artifact {}", instance.name_of(artifact)))?;
        for symbol in artifact.cpu_grids().iter().map(|grid| &*grid.symbol) {
            ensure!(symbols.binary_search(&symbol).is_ok(), "the bundle does not list its own symbol `{symbol}`");
        }
    }
    Ok(())
}

/// A body has temps of its own, and may spell its names otherwise.
fn takes_the_same(a: &Interface, b: &Interface) -> bool {
    let outline = |interface: &Interface| {
        let params = interface.tensors.iter().filter(|(_, data)| data.access != Access::Temp);
        let tensors: Vec<_> = params.map(|(id, data)| (id, data.dtype, data.access, data.shape.clone())).collect();
        let scalars: Vec<_> = interface.scalars.values().map(|data| data.dtype).collect();
        (interface.dims.len(), tensors, scalars, interface.log.as_ref().map(|log| log.tensor))
    };
    let is_last = |log: &tilekiln_ir::Log| b.params.last() == Some(&tilekiln_ir::Param::Tensor(log.tensor));
    a.params == b.params && outline(a) == outline(b) && b.log.as_ref().is_none_or(is_last)
}
