//! The whole build, from top to bottom: capture, compile, bundle, archive, and tell Cargo.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tilekiln_bundle::{Arch, Bundle};
use tilekiln_ir::Diagnostic;

use crate::archive::Platform;
use crate::capture::{self, Captured};
use crate::cargo::Environment;
use crate::failure::Failure;
use crate::forms::{self, Form};
use crate::packer::{Objects, Packer};
use crate::tuning::Table;
use crate::{BROWSER, cache, jobs};

/// Compiles the kernels that build.rs includes. Each gets an archive, so that a linker takes only those in use.
///
/// For a browser there is no CPU code to link, so each gets a file with its bundle alone, which its launcher includes.
pub fn compile(environment: &Environment, rungs: &[Arch], table: &Table) -> Result<(), Failure> {
    // Cargo runs the script again whenever its sources change, and those are all that the kernels depend on.
    if Path::new("build.rs").is_file() {
        println!("cargo::rerun-if-changed=build.rs");
    }
    let triple = &environment.toolchain.triple;
    let platform = (triple != BROWSER).then(|| Platform::of(triple)).transpose()?;
    let platform = platform.as_ref();
    if rungs.is_empty() {
        println!(
            "cargo::warning=no kernel has code for {triple}: that needs tilekiln-build's feature and target `wgpu`"
        );
    }
    let kernels = distinct(capture::capture_all()?)?;
    let (libraries, work) = (environment.folder.join("lib"), &environment.toolchain.folder);
    for folder in [&libraries, work] {
        fs::create_dir_all(folder).map_err(|error| Failure::io("create", folder, &error))?;
    }

    let forms: Vec<Vec<Vec<Form<'_>>>> = Failure::gather(kernels.iter().map(|kernel| {
        let instances = kernel.instances.iter();
        Failure::gather(instances.map(|instance| forms::of(&environment.package, kernel, instance, rungs, table)))
    }))?;
    table.report_stale(|path| {
        let own = kernels.iter().zip(&forms).filter(|(kernel, _)| kernel.path == path);
        let plain = own.flat_map(|(_, forms)| forms.iter().flatten()).filter(|form| form.tiles.is_empty());
        plain.map(|form| format!("{:016x} for {}", form.key, form.title)).collect()
    });
    let units: Vec<_> = forms.iter().flatten().flatten().map(|form| &form.unit).collect();
    let mut outcomes = jobs::run(&units, environment)?.into_iter();
    fs::remove_dir_all(work).map_err(|error| Failure::io("remove", work, &error))?;

    let (mut archives, mut files) = (BTreeMap::<String, Objects>::new(), BTreeMap::new());
    let base = tilekiln_cpu::rungs(triple).last().copied();
    Failure::gather(kernels.iter().zip(&forms).map(|(kernel, forms)| {
        let mut packer = Packer { kernel, platform, table, base, objects: Vec::new(), symbols: Vec::new() };
        let instances = kernel.instances.iter().zip(forms).map(|(instance, forms)| {
            let jobs = forms.iter().map(|form| form.unit.rungs.len()).sum();
            packer.instance(instance, forms, outcomes.by_ref().take(jobs).collect())
        });
        let instances = Failure::gather(instances)?;
        let kernels = vec![tilekiln_bundle::Kernel { path: kernel.path.clone(), instances }];
        let (symbol, bundle) = (kernel.definition.symbol, Bundle { kernels, symbols: packer.symbols });
        let Some(platform) = platform else {
            println!("cargo::rustc-env={symbol}_bundle={}", libraries.join(symbol).display());
            files.insert(symbol.to_owned(), bundle.to_bytes());
            return Ok(());
        };
        let archive = archives.entry(platform.file_name(kernel.definition.library)).or_default();
        archive.push((symbol.to_owned(), platform.record(symbol, &bundle)));
        archive.extend(packer.objects);
        Ok(())
    }))?;

    if let Some(platform) = platform {
        files.extend(archives.into_iter().map(|(name, objects)| (name, platform.archive(&objects))));
    }
    for (name, bytes) in &files {
        cache::write(&libraries.join(name), bytes)?;
    }
    cache::prune(&libraries, files.into_keys())?;
    println!("cargo::rustc-link-search=native={}", libraries.display());
    for kernel in &kernels {
        println!("cargo::rustc-env={}={}", kernel.definition.symbol, kernel.path);
    }
    Ok(())
}

/// A file that build.rs includes twice defines each symbol twice. That is harmless only if the code is the same.
fn distinct(kernels: Vec<Captured>) -> Result<Vec<Captured>, Failure> {
    let (mut distinct, mut numbers) = (Vec::<Captured>::new(), BTreeMap::new());
    for kernel in kernels {
        let number = *numbers.entry(kernel.definition.symbol).or_insert(distinct.len());
        let Some(first) = distinct.get(number) else {
            distinct.push(kernel);
            continue;
        };
        if !first.instances.iter().zip(&kernel.instances).all(|(a, b)| a.kernel == b.kernel) {
            let diagnostic = Diagnostic::new(&kernel.location(), "two different kernels come from this one definition");
            let note = format!("they are `{}` and `{}`", first.path, kernel.path);
            return Err(Failure::new(diagnostic.with_help("give each its own `#[kernel]`, and share a helper"), note));
        }
    }
    Ok(distinct)
}
