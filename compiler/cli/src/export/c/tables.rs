//! A kernel as the tables that `tables.c` declares.

use anyhow::{Context, Result, bail};
use tilekiln_bundle::{Artifact, CpuGrid, Guard, Temp, Word};
use tilekiln_ir::{Access, Check, Interface, Param, Rule, Size};

use super::Built;
use super::spelling::{dtype, list, size, string};
use crate::contract;
use crate::parameters::{self, Parameter};

/// The declarations of a kernel's functions, and then its table under the name `table`.
pub fn kernel(table: &str, built: &[Built<'_>]) -> Result<String> {
    let grids = built.iter().flat_map(|one| &one.artifacts).flat_map(|(artifact, _)| artifact.cpu_grids());
    let declarations: String = grids.map(|grid| format!("Entry {};\n", grid.symbol)).collect();
    let labels: Vec<_> = built.iter().map(|one| one.found.instance.label()).filter(|label| !label.is_empty()).collect();
    let labels = if labels.is_empty() { String::new() } else { format!(" (the instances are {})", labels.join("; ")) };
    let instances = list("Instance", built.iter().map(instance).collect::<Result<Vec<_>>>()?);
    let (path, labels) = (string(&built[0].found.kernel.path), string(&labels));
    Ok(format!("{declarations}static const Kernel {table} = {{{path}, {labels}, {instances}}};\n"))
}

fn sizes(all: &[Size]) -> String {
    list("Size", all.iter().map(size))
}

fn instance(built: &Built<'_>) -> Result<String> {
    let interface = &built.found.instance.interface;
    let params = parameters::of(interface).map(|Parameter { name, dtype: own, param }| {
        let (role, shape, wanted) = match *param {
            Param::Tensor(id) => {
                let data = &interface.tensors[id];
                let role = if data.access == Access::Read { "READ" } else { "WRITE" };
                (role, &*data.shape, parameters::spell_type(interface, data))
            }
            Param::Scalar(_) => ("SCALAR", &[][..], format!("{own}[]")),
            Param::Flag(_, value) => (if value { "FLAG_TRUE" } else { "FLAG_FALSE" }, &[][..], value.to_string()),
        };
        format!("{{{}, {}, {role}, {}, {}}}", string(&format!("`{name}`")), string(&wanted), dtype(own), sizes(shape))
    });
    let artifacts = built.artifacts.iter().map(|(one, needs)| artifact(built, one, needs));
    let fields = [
        list("Text", interface.dims.values().map(|name| string(name))),
        list("Param", params),
        list("Check", built.checks.iter().map(|one| check(interface, one))),
        list("Artifact", artifacts.collect::<Result<Vec<_>>>()?),
    ];
    Ok(format!("{{{}}}", fields.join(", ")))
}

fn check(interface: &Interface, check: &Check) -> String {
    let (rule, other, demand) = match &check.rule {
        Rule::Defined => ("DEFINED", &Size::Const(0), "divide evenly".into()),
        Rule::FitsI32 => ("FITS_I32", &Size::Const(0), "fit an i32".into()),
        Rule::Equals(other) => ("EQUALS", other, format!("equal {}", interface.spell(other))),
    };
    let text = format!("{}: {} must {demand}", check.origin, interface.spell(&check.size));
    format!("{{{rule}, {}, {}, {}}}", size(&check.size), size(other), string(&text))
}

fn artifact(built: &Built<'_>, artifact: &Artifact, needs: &[Check]) -> Result<String> {
    let (instance, interface) = (built.found.instance, &built.found.instance.interface);
    let mut guards: Vec<_> = needs.iter().map(|one| check(interface, one)).collect();
    for guard in &artifact.guards {
        match guard {
            Guard::AtMost(own, most) => {
                guards.push(format!("{{AT_MOST, {}, {}, NULL}}", size(own), size(&(*most).into())))
            }
            Guard::Feature(_) => {}
            _ => bail!("the C library cannot test the guard {guard:?}"),
        }
    }
    let measured = artifact.origin.measured.iter().map(|row| {
        let classes = row.classes.iter().map(|(dim, class)| format!("{{{}, {class}}}", dim.as_u32()));
        format!("{{{}u, {}}}", row.nanoseconds, list("Class", classes))
    });
    let temps = contract::temps(interface, artifact);
    let temp =
        |temp: &Temp| format!("{{{}, {}, {}, {}}}", dtype(temp.dtype), temp.zeroed, temp.region, sizes(&temp.shape));
    let is_named = instance.body_of(artifact).is_some_and(|body| body.variant.is_some());
    let fields = [
        string(&instance.name_of(artifact)),
        string(artifact.arch.name()),
        artifact.features().next().is_some().to_string(),
        (is_named || !artifact.origin.tiles.is_empty()).to_string(),
        list("Measurement", measured),
        list("Check", guards),
        list("Temp", temps.iter().map(temp)),
        list("Grid", artifact.cpu_grids().iter().map(|one| grid(interface, &temps, one)).collect::<Result<Vec<_>>>()?),
        list("Text", artifact.assertions.iter().map(|text| string(text))),
    ];
    Ok(format!("{{{}}}", fields.join(", ")))
}

fn grid(interface: &Interface, temps: &[Temp], grid: &CpuGrid) -> Result<String> {
    let passed = parameters::of(interface).map(|one| one.param.clone());
    let slots: Vec<Param> = passed.chain(temps.iter().map(|temp| Param::Tensor(temp.id))).collect();
    let slot = |param| slots.iter().position(|known| *known == param).context("a grid takes what the kernel lacks");
    let words = grid.words.iter().map(|word| {
        let (kind, slot, axis) = match *word {
            Word::Address(id) => ("ADDRESS", slot(Param::Tensor(id))?, 0),
            Word::Stride(id, axis) => ("STRIDE", slot(Param::Tensor(id))?, axis),
            Word::Streaming(id) => ("STREAMING", slot(Param::Tensor(id))?, 0),
            Word::Scalar(id) => ("BITS", slot(Param::Scalar(id))?, 0),
            Word::Span(cut) => ("SPAN", 0, cut),
            Word::Size(ref own) => return Ok(format!("{{.kind = SIZE, .size = {}}}", size(own))),
            _ => bail!("the C library cannot pass the word {word:?}"),
        };
        Ok(format!("{{.kind = {kind}, .slot = {slot}, .axis = {axis}}}"))
    });
    let cuts =
        grid.cuts.iter().map(|cut| format!("{{{}, {}, {}}}", size(&cut.length), cut.capacity.max(1), cut.step.max(1)));
    let work = grid.work.iter().map(|(cycles, factors)| format!("{{{:e}, {}}}", cycles.min(f32::MAX), sizes(factors)));
    let (words, cuts, work) = (list("Word", words.collect::<Result<Vec<_>>>()?), list("Cut", cuts), list("Term", work));
    Ok(format!("{{{}, {}, {words}, {cuts}, {work}}}", grid.symbol, grid.scratch))
}
