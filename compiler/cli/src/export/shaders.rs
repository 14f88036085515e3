//! A GPU's code as a file for each grid, with a description in JSON of how to launch it. docs/export.md has the format.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tilekiln_bundle::{Arch, DeviceKind};

use super::{Files, identifier};
use crate::contract::{self, Names};
use crate::output;
use crate::source::{self, Found};

const FORMAT_VERSION: u32 = 1;

/// Launches what a description of WGSL holds, in a browser.
const LAUNCHER: &str = include_str!("tilekiln.js");

/// `wanted` narrows the rungs.
pub fn export(name: &str, instances: &[Found<'_>], device: DeviceKind, wanted: &[Arch]) -> Result<Files> {
    let language = if device == DeviceKind::Wgpu { "wgsl" } else { "ptx" };
    for arch in wanted {
        ensure!(arch.device() == device, "{arch} is not a rung of {}", language.to_uppercase());
    }
    let rungs: Vec<Arch> = Arch::all_of(device).filter(|arch| wanted.is_empty() || wanted.contains(arch)).collect();
    let built = || instances.iter().flat_map(|found| &found.instance.artifacts);
    ensure!(
        built().any(|artifact| rungs.contains(&artifact.arch)),
        "these kernels have no {} for these rungs: see `tilekiln list`, and the targets of build.rs",
        language.to_uppercase()
    );
    // Some file systems do not tell names apart by case.
    let stems = instances.iter().map(|found| {
        let choices = found.instance.choices.iter().map(|(name, value)| format!("_{name}_{value}"));
        identifier(&(source::last_segment(&found.kernel.path).to_owned() + &choices.collect::<String>())).to_lowercase()
    });
    let stems: Vec<String> = stems.collect();
    let mut stems =
        contract::unique(stems.iter().map(String::as_str), '-').into_iter().map(|stem| format!("{name}.{stem}"));
    let (mut files, mut kernels) = (Files::new(), Vec::new());
    for kernel in source::by_kernel(instances) {
        let described =
            kernel.iter().zip(&mut stems).map(|(&found, stem)| describe(found, &rungs, &stem, language, &mut files));
        kernels.push(json!({ "path": kernel[0].kernel.path, "instances": described.collect::<Result<Vec<_>>>()? }));
    }
    let description = json!({ "format": FORMAT_VERSION, "language": language, "kernels": kernels });
    files.push((format!("{name}.{language}.json"), (serde_json::to_string_pretty(&description)? + "\n").into_bytes()));
    files.extend((device == DeviceKind::Wgpu).then(|| ("tilekiln.js".into(), LAUNCHER.into())));
    Ok(files)
}

fn describe(found: Found<'_>, rungs: &[Arch], stem: &str, extension: &str, files: &mut Files) -> Result<Value> {
    let (instance, names) = (found.instance, Names::of(found.instance));
    let artifacts: Vec<_> =
        rungs.iter().flat_map(|&arch| instance.artifacts.iter().filter(move |one| one.arch == arch)).collect();
    if artifacts.is_empty() {
        let reason = instance.absent.iter().find(|(arch, _)| rungs.contains(arch));
        output::warn(&format!("`{found}` has no code here: {}", reason.map_or("it was not built", |(_, why)| why)));
    }
    let labels: Vec<_> =
        artifacts.iter().map(|artifact| identifier(&instance.name_of(artifact)).to_lowercase()).collect();
    let mut contracts = Vec::new();
    for (artifact, label) in artifacts.into_iter().zip(contract::unique(labels.iter().map(String::as_str), '-')) {
        let mut contract = names.contract(artifact)?;
        for (number, (grid, code)) in contract.grids.iter_mut().zip(artifact.gpu_grids()).enumerate() {
            let file = format!("{stem}.{label}.{number}.{extension}");
            grid["file"] = file.clone().into();
            files.push((file, code.source.as_bytes().to_vec()));
        }
        contracts.push(contract);
    }
    let mut signature = names.signature()?;
    signature["artifacts"] = serde_json::to_value(contracts)?;
    Ok(signature)
}
