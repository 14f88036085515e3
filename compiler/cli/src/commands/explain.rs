//! `tilekiln explain`: what a launch would run and why, what was fused, and what that costs.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tilekiln::Device;
use tilekiln_bundle::{Arch, Code, Machine, PtxTarget};

use crate::arguments::{self, Pick, Shape};
use crate::cost::{self, Cost};
use crate::output::{self, BOLD, Format, GOOD, Table, or_dash};
use crate::rebuild::Form;
use crate::resources::{self, Resources};
use crate::source::{Found, SourceArguments};
use crate::{graph, nvidia, selection};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pick: Pick,
    /// The size of each dimension, as in M=1024,N=64. The tensors are taken to be dense
    #[arg(long, default_value = "", hide_default_value = true)]
    shape: Shape,
    /// A typical machine of a rung, or a GPU of any capability: x86-64-v3, core, sm_89
    #[arg(long, value_parser = named_machine, conflicts_with = "device")]
    arch: Option<(Machine, String)>,
    /// One of this machine's devices [default: Device::best()]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Asks for a named variant, as `with_variant` does
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(Serialize)]
struct Account {
    kernel: String,
    instance: String,
    machine: String,
    artifact: String,
    revision: String,
    passed_over: Vec<Value>,
    fusion: Vec<String>,
    #[serde(flatten)]
    cost: Cost,
    launches: usize,
    temp_bytes: u64,
    grids: Vec<GridAccount>,
}

#[derive(Serialize)]
struct GridAccount {
    writes: Vec<String>,
    workgroups: Option<i64>,
    #[serde(flatten)]
    cost: Cost,
    #[serde(flatten)]
    resources: Resources,
}

fn named_machine(text: &str) -> Result<(Machine, String), String> {
    let card = PtxTarget::parse(text.trim_start_matches("cuda:")).map(|target| selection::card(target.capability));
    card.map_or_else(|| arguments::arch(text).map(selection::machine_of), Ok)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let found = arguments.shape.instance(&arguments.pick.all(&source)?)?;
    let dims = arguments.shape.dims(found)?;
    let (machine, description) = match &arguments.arch {
        Some(named) => named.clone(),
        None => {
            let device = arguments.device.as_deref().map_or_else(Device::best, Device::by_name)?;
            (device.machine().cloned().context("the interpreter selects no artifact")?, device.to_string())
        }
    };
    let rungs: Vec<_> = Arch::all_of(machine.hardware.kind()).map(Arch::name).collect();
    ensure!(!machine.rungs.is_empty(), "{description} runs none of the rungs {}", rungs.join(", "));
    let variant = arguments.variant.as_deref();
    let named: Vec<_> = found.instance.bodies.iter().filter_map(|body| body.variant.as_deref()).collect();
    if let Some(name) = variant.filter(|name| !named.contains(name)) {
        output::warn(&format!("`{found}` has no named variant `{name}`, so a launch ignores the request"));
    }
    let account = account(found, &dims, machine, description, variant)?;
    arguments.format.print(&account, || output::text(&render(found, &arguments.shape, &account)))
}

fn account(found: Found<'_>, dims: &[i64], machine: Machine, on: String, variant: Option<&str>) -> Result<Account> {
    let (explanation, instance) = (selection::explain(found, dims, machine, variant)?, found.instance);
    let launch = explanation.launch;
    let artifact = instance.artifacts.iter().find(|artifact| {
        artifact.origin.revision == launch.revision && instance.name_of(artifact) == launch.artifact()
    });
    let artifact = artifact.context("the runtime chose an artifact that the bundle lacks")?;
    let (fused, decisions) = Form::of(artifact).fused(found)?;
    if fused.grids.len() != launch.grids {
        output::warn("the bundle was fused by another version of tilekiln, so the decisions and costs are not its own");
    }
    if matches!(artifact.code, Code::Ptx { .. }) && !nvidia::has("ptxas") {
        output::note("registers are counted by ptxas, which is neither on the path nor under CUDA_HOME");
    }
    let grids =
        resources::assembled(&instance.interface, artifact).into_iter().enumerate().map(|(number, resources)| {
            let grid = fused.grids.get(number);
            GridAccount {
                writes: grid.map(|grid| graph::written(&fused, grid)).unwrap_or_default(),
                workgroups: artifact.gpu_grids().get(number).and_then(|grid| grid.groups.eval(dims)),
                cost: grid.map(|grid| cost::of_grid(&fused, grid, dims)).unwrap_or_default(),
                resources,
            }
        });
    let passed_over =
        explanation.passed_over.iter().map(|(name, reason)| json!({ "artifact": name, "reason": reason }));
    Ok(Account {
        kernel: found.kernel.path.clone(),
        instance: instance.label(),
        machine: on,
        artifact: launch.artifact(),
        revision: format!("{:016x}", launch.revision),
        passed_over: passed_over.collect(),
        fusion: decisions.iter().map(ToString::to_string).collect(),
        cost: cost::of(&fused, dims),
        launches: launch.grids,
        temp_bytes: launch.temp_bytes,
        grids: grids.collect(),
    })
}

fn render(found: Found<'_>, shape: &Shape, account: &Account) -> String {
    let heading = |text| format!("\n{}\n", output::paint(BOLD, text));
    let sizes = if shape.0.is_empty() { String::new() } else { format!(" at {shape}") };
    let mut text = output::printable(&format!("{found}{sizes}, on {}\n", account.machine));
    text += &format!("runs {}, revision {}\n", output::paint(GOOD, &account.artifact), account.revision);
    if !account.passed_over.is_empty() {
        let mut table = Table::new(["Passed over", ""]);
        let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        account
            .passed_over
            .iter()
            .for_each(|one| table.row([format!("  {}", word(&one["artifact"])), word(&one["reason"])]));
        text += &format!("\n{table}");
    }
    if !account.fusion.is_empty() {
        text += &heading("Fusion");
        text.extend(account.fusion.iter().map(|decision| output::printable(&format!("  {decision}\n"))));
    }
    let (Cost { flops, bytes, approximate }, launches) = (account.cost, account.launches);
    let intensity = if bytes > 0.0 { format!(", {:.2} FLOP/B", flops / bytes) } else { String::new() };
    text += &heading("Cost");
    text += &format!(
        "  {} and at least {} of traffic{intensity}\n",
        output::scaled(flops, "FLOP"),
        output::scaled(bytes, "B")
    );
    text.extend(approximate.then_some("  (roughly: a branch or the length of a loop depends on the data)\n"));
    let (plural, temps) = (if launches == 1 { "" } else { "es" }, output::scaled(account.temp_bytes as f64, "B"));
    text += &format!("  {launches} launch{plural}, {temps} of temps\n\n");
    let mut table = Table::new([
        "grid",
        "writes",
        "tile",
        "work",
        "traffic",
        "workgroups",
        "threads",
        "shared",
        "scratch",
        "barriers",
        "registers",
        "spills",
    ]);
    for (number, GridAccount { writes, workgroups, cost, resources: own }) in account.grids.iter().enumerate() {
        let named = [number.to_string(), writes.join(", "), own.tile.clone()];
        let costs = [output::scaled(cost.flops, "FLOP"), output::scaled(cost.bytes, "B"), or_dash(*workgroups)];
        let sizes = [own.threads, own.shared_bytes, own.scratch_bytes].map(or_dash);
        let code = [or_dash(own.barriers), or_dash(own.registers), or_dash(own.spill_bytes)];
        table.row([named, costs, sizes, code].concat());
    }
    text + &table.to_string()
}
