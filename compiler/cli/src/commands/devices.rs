//! `tilekiln devices`: what this machine can run, and why not the rest.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use tilekiln::Device;
use tilekiln_bundle::{Arch, Hardware};

use crate::machines::{self, Opened};
use crate::output::{self, BAD, BOLD, DIM, Format};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    /// Whether `Device::best()` gives it.
    best: bool,
    description: Option<String>,
    unavailable: Option<String>,
    /// The rungs that it uses, best first.
    chain: Vec<&'static str>,
    /// Each other rung of its kind, with the reason.
    passed_over: Vec<Value>,
    /// The optional features that it does not have.
    lacks: Vec<String>,
    limits: Value,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let opened = machines::here();
    let best = Device::best().inspect_err(|error| output::warn(&format!("`Device::best()` fails: {error}"))).ok();
    let entries: Vec<_> = opened.iter().map(|opened| entry(opened, best.as_ref())).collect();
    arguments.format.print(&entries, || {
        let mut text: String = entries.iter().map(paragraph).collect();
        text.extend(best.map(|best| format!("Device::best() is {}\n", output::paint(BOLD, best.name()))));
        output::text(&text)
    })
}

fn entry(opened: &Opened, best: Option<&Device>) -> Entry {
    let (name, machine) = (opened.name.clone(), opened.machine());
    let passed_over = Arch::all_of(opened.kind).filter_map(|arch| {
        let obstacle = machine.as_ref()?.lacks(arch)?;
        // Asked for that rung alone, a device names what it is short of.
        let reason =
            Device::by_name(&format!("{name}:{arch}")).err().map_or(obstacle.to_string(), |why| why.to_string());
        Some(json!({ "arch": arch.name(), "reason": reason }))
    });
    let (lacks, limits) = match machine.as_ref().map(|machine| &machine.hardware) {
        None => (Vec::new(), json!({})),
        Some(Hardware::Cpu { lacks }) => (lacks.iter().map(|lack| lack.1.to_owned()).collect(), json!({})),
        Some(Hardware::Wgpu { lacks, buffers, threads, shared, .. }) => (
            lacks.iter().map(|lack| lack.1.clone()).collect(),
            json!({ "storage_buffers": buffers, "threads": threads, "shared_bytes": shared }),
        ),
        Some(Hardware::Cuda { capability, ptx, shared, .. }) => (
            Vec::new(),
            json!({ "capability": capability.to_string(), "ptx": ptx.to_string(), "shared_bytes": shared }),
        ),
    };
    let describe = |device: &Device| {
        let whole = device.to_string();
        let hardware = whole.split_once(" (").and_then(|(_, rest)| rest.strip_suffix(')'));
        hardware.unwrap_or(&whole).to_owned()
    };
    Entry {
        best: best.is_some_and(|best| opened.device.as_ref().is_ok_and(|device| device == best)),
        description: opened.device.as_ref().ok().map(describe),
        unavailable: opened.device.as_ref().err().map(ToString::to_string),
        chain: machine.iter().flat_map(|machine| &machine.rungs).map(|arch| arch.name()).collect(),
        passed_over: passed_over.collect(),
        lacks,
        limits,
        name,
    }
}

fn paragraph(entry: &Entry) -> String {
    let word = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let mut text = format!("{}  ", output::paint(BOLD, &entry.name));
    text += &match &entry.unavailable {
        Some(reason) => format!("{}: {}\n", output::paint(BAD, "unavailable"), output::printable(reason)),
        None => output::printable(entry.description.as_deref().unwrap_or_default()) + "\n",
    };
    let limits = entry.limits.as_object().into_iter().flatten();
    let limits: Vec<_> = limits.map(|(name, value)| format!("{} {}", name.replace('_', " "), word(value))).collect();
    let mut lines =
        vec![("rungs", entry.chain.join(" > ")), ("limits", limits.join(", ")), ("lacks", entry.lacks.join(", "))];
    lines.extend(
        entry.passed_over.iter().map(|rung| ("not", format!("{}: {}", word(&rung["arch"]), word(&rung["reason"])))),
    );
    for (label, line) in lines.iter().filter(|(_, line)| !line.is_empty()) {
        text += &format!("  {}  {}\n", output::paint(DIM, &format!("{label:6}")), output::printable(line));
    }
    text + "\n"
}
