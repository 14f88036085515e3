//! The variants of one instance on one rung, from the tile IR to the vector IR. There are at most three.

use std::collections::BTreeSet;

use tilekiln_bundle::{Arch, Artifact, Code, Guard};
use tilekiln_ir::{Diagnostic, Kernel, Size};
use tilekiln_passes::stages;

use crate::lower::lower;
use crate::plan::{CpuTable, SHORT_ROW, byte_factors, thin};
use crate::rung::Rung;
use crate::vector::Function;

/// The tasks of a grid whose range the kernel computes: several for each thread of a large machine.
const WORKERS: u32 = 256;

/// An artifact, with the functions that its grids name.
pub type Variant = (Artifact, Vec<Function>);

/// The variants, the preferred first. The last one has no guard.
pub fn all(fused: &Kernel, arch: Arch, rung: Rung, symbol_prefix: &str) -> Result<Vec<Variant>, Diagnostic> {
    let make = |rung, name, guarded| variant(fused, arch, CpuTable { rung, guarded }, name, symbol_prefix);
    // The second of a pair takes the rows that are too long for the first.
    let pair = |rung, [first, second]: [&'static str; 2]| -> Result<Vec<Variant>, Diagnostic> {
        let main = make(rung, first, true)?;
        let limited = main.0.guards.iter().any(|guard| matches!(guard, Guard::AtMost(..)));
        Ok([main].into_iter().chain(limited.then(|| make(rung, second, false)).transpose()?).collect())
    };
    let has_byte_dots = fused.values.keys().any(|value| byte_factors(fused, value).is_some());
    if let Some(extended) = Rung::with_byte_dots(arch).filter(|_| has_byte_dots) {
        let names = if arch == Arch::X86V4 { ["vnni", "vnni_any"] } else { ["dotprod", "dotprod_any"] };
        let mut variants = pair(extended, names)?;
        variants.retain(|variant| variant.0.features().next().is_some());
        if !variants.is_empty() {
            variants.push(make(rung, "main", false)?);
            return Ok(variants);
        }
    }
    let mut variants = pair(rung, ["main", "any"])?;
    let short = || {
        let limited = |guard: &Guard| if let Guard::AtMost(size, _) = guard { Some(size.clone()) } else { None };
        let rows: BTreeSet<Size> = variants[0].0.guards.iter().filter_map(limited).collect();
        (rung.wide && !rows.is_empty()).then(|| ("short", thin::bounded(fused, &rows, SHORT_ROW), rows, SHORT_ROW))
    };
    // Only the oldest processors lack FMA, and they are not worth the time to build one more variant.
    let thin = thin::assume(fused).filter(|_| rung.fma).map(|(assumed, rows)| ("thin", assumed, rows, thin::ROWS));
    if let Some((name, assumed, sizes, most)) = thin.or_else(short)
        && let Ok(mut small) = variant(&assumed, arch, CpuTable { rung, guarded: true }, name, symbol_prefix)
    {
        small.0.guards.extend(sizes.into_iter().map(|size| Guard::AtMost(size, most.into())));
        // The shortened ranges hide that a grid covers a temp.
        small.0.temps = tilekiln_passes::temps(fused);
        variants.insert(0, small);
    }
    Ok(variants)
}

fn variant(
    fused: &Kernel,
    arch: Arch,
    table: CpuTable,
    name: &str,
    symbol_prefix: &str,
) -> Result<Variant, Diagnostic> {
    let mut kernel = fused.clone();
    let limits = tilekiln_passes::schedule(&mut kernel, &table);
    stages::after("schedule", name, &kernel);
    tilekiln_passes::deal(&mut kernel, WORKERS);
    stages::after("deal", name, &kernel);
    tilekiln_passes::roll(&mut kernel)?;
    stages::after("roll", name, &kernel);
    let (mut functions, mut grids, mut assertions) = (Vec::new(), Vec::new(), Vec::new());
    for (number, grid) in kernel.grids.iter().enumerate() {
        let symbol = format!("{symbol_prefix}_{name}_{number}");
        let (function, launch) = lower(&kernel, grid, table.rung, symbol, &mut assertions)?;
        functions.push(function);
        grids.push(launch);
    }
    let feature = functions.iter().find_map(|function| function.feature).map(Guard::Feature);
    let artifact = Artifact {
        arch,
        variant: name.to_owned(),
        guards: limits.into_iter().map(|(size, most)| Guard::AtMost(size, most.into())).chain(feature).collect(),
        temps: tilekiln_passes::temps(&kernel),
        assertions,
        code: Code::Cpu(grids),
        origin: Default::default(),
    };
    Ok((artifact, functions))
}
