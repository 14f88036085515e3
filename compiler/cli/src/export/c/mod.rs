//! A C header and a static library: the CPU rungs' code, and a small runtime in C that checks, selects and launches.

mod spelling;
mod tables;

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tilekiln_build::tools;
use tilekiln_bundle::{Arch, Artifact};
use tilekiln_ir::{Check, Param};

use self::spelling::{comment, dtype};
use super::{Files, identifier};
use crate::parameters::{self, Parameter};
use crate::progress::Progress;
use crate::rebuild::{self, Form, HOST};
use crate::source::{self, Found};
use crate::{contract, output};

/// In these, `@` stands for the library's name. In the header, `$` stands for the kernels.
const HEADER: &str = include_str!("header.h");
const RUNTIME: [&str; 5] = [
    include_str!("tables.c"),
    include_str!("machine.c"),
    include_str!("pool.c"),
    include_str!("arguments.c"),
    include_str!("launch.c"),
];
/// The functions that every library has.
const TAKEN: [&str; 5] = ["error", "last_artifact", "set_threads", "set_rung", "KERNELS_H"];

/// An instance with code that has just been made, and so is what the tables describe.
struct Built<'a> {
    found: Found<'a>,
    checks: Vec<Check>,
    /// Each artifact, with what its body needs of the dimensions.
    artifacts: Vec<(Artifact, Vec<Check>)>,
}

/// Object files, by the first symbol that each defines.
type Objects = BTreeMap<String, Vec<u8>>;

/// `wanted` narrows the rungs, but for the base one. The first of them chooses the processor.
pub fn export(name: &str, instances: &[Found<'_>], wanted: &[Arch]) -> Result<Files> {
    ensure!(cfg!(unix), "the C library needs POSIX threads, which this system lacks");
    let triple = &wanted.first().map_or(HOST.into(), |&arch| rebuild::triple(arch));
    let all = tilekiln_cpu::rungs(triple);
    for arch in wanted {
        ensure!(all.contains(arch), "{arch} is not a CPU rung of {triple}");
    }
    let is_wanted = |arch: &Arch| wanted.is_empty() || wanted.contains(arch) || all.last() == Some(arch);
    let rungs: Vec<Arch> = all.iter().copied().filter(is_wanted).collect();

    let kernels: Vec<_> = source::by_kernel(instances).collect();
    let (mut objects, mut declarations, mut definitions) = (Objects::new(), String::new(), String::new());
    let mut progress = Progress::default();
    for (number, (kernel, function)) in kernels.iter().zip(function_names(&kernels)).enumerate() {
        progress.bar(number, kernels.len(), &kernel[0].kernel.path);
        let built = kernel.iter().map(|&found| build(found, &rungs, &mut objects)).collect::<Result<Vec<_>>>()?;
        let (prototype, body) = wrapper(&format!("{name}_{function}"), &format!("KERNEL{number}"), &built)?;
        let signatures: Vec<_> =
            kernel.iter().map(|found| comment(&format!("{found}({})", found.parameters()))).collect();
        declarations += &format!("\n/* {} */\n{prototype};\n", signatures.join("\n   "));
        definitions += &format!("{}{prototype} {{\n{body}}}\n", tables::kernel(&format!("KERNEL{number}"), &built)?);
    }
    let header = HEADER.replace('@', name).replacen("$\n", &(declarations + "\n"), 1);
    let processor = triple.split('-').next().unwrap_or_default();
    let prelude = format!(
        "#ifndef __{processor}__\n#error \"name a C compiler for {processor} in CC\"\n#endif\n#define _GNU_SOURCE\n"
    );
    let unit = [&*prelude, &header, &RUNTIME.concat().replace('@', name), &definitions].concat();
    objects.insert(format!("{name}_dispatch"), compile(&unit)?);
    let library = tools::archive(triple, name, &Vec::from_iter(objects)).map_err(anyhow::Error::msg)?;
    Ok(vec![(format!("{name}.h"), header.into_bytes()), library])
}

/// A kernel's function has its name, or its whole path if another has that name too.
fn function_names(kernels: &[&[Found<'_>]]) -> Vec<String> {
    let paths: Vec<&str> = kernels.iter().map(|instances| &*instances[0].kernel.path).collect();
    let names = paths.iter().map(|path| {
        let name = source::last_segment(path);
        let is_alone = paths.iter().filter(|other| source::last_segment(other) == name).count() == 1;
        identifier(&if is_alone { name.into() } else { path.replace("::", "_") })
    });
    let names: Vec<String> = names.collect();
    contract::unique(TAKEN.into_iter().chain(names.iter().map(String::as_str)), '_').split_off(TAKEN.len())
}

fn build<'a>(found: Found<'a>, rungs: &[Arch], objects: &mut Objects) -> Result<Built<'a>> {
    let checks = |form: &Form| anyhow::Ok(form.fused(found)?.0.interface.checks);
    let mut built = Built { found, checks: checks(&Form::default())?, artifacts: Vec::new() };
    if found.instance.interface.log.is_some() {
        output::warn(&format!("what `{found}` prints is dropped when C calls it"));
    }
    for &arch in rungs {
        let mut forms = Form::all(found, arch);
        forms.extend((!forms.contains(&Form::default())).then(Form::default));
        for form in forms {
            let compiled = match form.rebuild(found, arch) {
                Err(error) if rungs.last() != Some(&arch) => {
                    output::warn(&format!("{error:#}"));
                    continue;
                }
                compiled => compiled?,
            };
            let needs = if form.body.is_some() { checks(&form)? } else { Vec::new() };
            if let Some(grid) = compiled.artifacts.first().and_then(|artifact| artifact.cpu_grids().first()) {
                let known = objects.entry(grid.symbol.clone()).or_insert_with(|| compiled.object.clone());
                ensure!(*known == compiled.object, "two different kernels have the symbol `{}`", grid.symbol);
            }
            for mut artifact in compiled.artifacts {
                let stored = form.stored(found, arch).find(|stored| stored.variant == artifact.variant);
                artifact.origin.measured = stored.map(|stored| stored.origin.measured.clone()).unwrap_or_default();
                built.artifacts.push((artifact, needs.clone()));
            }
        }
    }
    Ok(built)
}

/// A kernel's prototype, and the body that hands its arguments to the runtime as views.
fn wrapper(function: &str, table: &str, built: &[Built<'_>]) -> Result<(String, String)> {
    let params: Vec<Vec<_>> = built.iter().map(|one| parameters::of(&one.found.instance.interface).collect()).collect();
    let kinds = |all: &[Parameter<'_>]| Vec::from_iter(all.iter().map(|one| std::mem::discriminant(one.param)));
    let is_alike = params.iter().all(|other| kinds(other) == kinds(&params[0]));
    ensure!(is_alike, "the instances of `{}` differ in their parameters", built[0].found.kernel.path);
    // The underscore keeps a name clear of C's keywords and macros.
    let names: Vec<_> = params[0].iter().map(|one| identifier(one.name)).collect();
    let names = contract::unique(names.iter().map(String::as_str), '_').into_iter().map(|name| name + "_");
    let (mut declared, mut passed) = (Vec::new(), Vec::new());
    for (at, (&Parameter { dtype: own, param, .. }, name)) in params[0].iter().zip(names).enumerate() {
        let is_plain = !matches!(param, Param::Tensor(_)) && params.iter().all(|other| other[at].dtype == own);
        match spelling::scalar_type(own).filter(|_| is_plain) {
            Some(scalar) => {
                declared.push(format!("{scalar} {name}"));
                passed.push(format!("&(tilekiln_tensor){{&{name}, {}, 0, NULL, NULL}}", dtype(own)));
            }
            None => {
                declared.push(format!("const tilekiln_tensor *{name}"));
                passed.push(name);
            }
        }
    }
    declared.extend(declared.is_empty().then(|| "void".into()));
    passed.push("NULL".into());
    // One of the slots is for a log.
    let temps = built.iter().flat_map(|one| &one.artifacts).map(|(artifact, _)| artifact.temps.len()).max();
    let slots = params[0].len() + temps.unwrap_or(0) + 1;
    let dims = built.iter().map(|one| one.found.instance.interface.dims.len()).max().unwrap_or(0);
    let given = format!("(const tilekiln_tensor *[]){{{}}}", passed.join(", "));
    let body = format!("    return launch(&{table}, {given}, {slots}, {dims});\n");
    Ok((format!("int {function}({})", declared.join(", ")), body))
}

/// The object file of a unit, by the compiler that `CC` names and with the flags of `CFLAGS`.
fn compile(unit: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    fs::write(folder.path().join("dispatch.c"), unit).context("cannot write a temporary file")?;
    let [compiler, flags] = ["CC", "CFLAGS"].map(|name| env::var(name).unwrap_or_default());
    let mut words = compiler.split_whitespace();
    let program = words.next().unwrap_or("cc");
    let mut command = Command::new(program);
    command.args(words).args(["-std=c11", "-O2", "-fPIC"]).args(flags.split_whitespace());
    let output = command.args(["-c", "dispatch.c", "-o", "dispatch.o"]).current_dir(&folder).output();
    let output = output.with_context(|| format!("cannot run `{program}`: install a C compiler, or name one in CC"))?;
    ensure!(output.status.success(), "`{program}` failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
    fs::read(folder.path().join("dispatch.o")).with_context(|| format!("`{program}` wrote no object file"))
}
