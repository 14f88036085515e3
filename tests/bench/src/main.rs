//! Times tilekiln's kernels, alone or as one of the peers of `tests/run bench`.

mod cases;
mod fusion;
#[rustfmt::skip]
#[path = "../../../examples/quickstart/src/kernels.rs"]
mod kernels;
mod layers;
mod measure;
mod options;
#[cfg(feature = "spellings")]
mod spellings;
mod workloads;

use std::error::Error;
use std::fs;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use tilekiln::{Device, ErrorKind, Tensor};

use cases::Case;
use options::{Options, Task, USAGE};
use workloads::{Workload, elements};

type Fallible<T> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let Err(error) = Options::from_command_line().and_then(|options| run(&options)) else { return ExitCode::SUCCESS };
    eprintln!("tilekiln-bench: {error}");
    // The harness tells a rung that the machine lacks from a fault by this status.
    let kind = error.downcast_ref().map(tilekiln::Error::kind);
    ExitCode::from(if kind == Some(ErrorKind::Unavailable) { 3 } else { 1 })
}

fn run(options: &Options) -> Fallible<()> {
    let (text, value) = match options.task {
        Task::Time => return time_all(options),
        Task::Help => (USAGE.to_owned(), json!(USAGE)),
        Task::Version => (env!("CARGO_PKG_VERSION").to_owned(), json!(env!("CARGO_PKG_VERSION"))),
        Task::List => {
            let names: Vec<String> = options.cases.iter().map(|case| case.name()).collect();
            let entry = |case: &Case| json!({ "workload": case.workload.name, "spelling": case.spelling.name });
            (names.join("\n"), options.cases.iter().map(entry).collect())
        }
        Task::Launch => {
            let [(plain, mut value), (planned, plan)] = measure::launch(&Device::best()?, options.duration)?.map(cost);
            value["plan"] = plan;
            (format!("plain: {plain}\nin a plan: {planned}"), value)
        }
        Task::First => {
            let device = Device::best()?;
            let (x, mut y) = (Tensor::from_slice(&device, [1, 2], &[1.0f32, 1.0])?, Tensor::zeros(&device, [1, 2])?);
            kernels::softmax(&x, &mut y)?;
            (format!("{:?} on {device}", y.to_vec()?), json!(y.to_vec()?))
        }
        Task::Fusion => {
            let timings = fusion::time_all(&Device::best()?, options.duration)?;
            let line = |fusion::Timing { name, fused_ms, apart_ms, .. }: &fusion::Timing| {
                format!("{name:<42}{fused_ms:>9.3} ms fused{apart_ms:>9.3} ms apart{:>7.2}", apart_ms / fused_ms)
            };
            let entry = |fusion::Timing { name, fused_ms, apart_ms, aim }: &fusion::Timing| json!({ "name": name, "fused_ms": fused_ms, "apart_ms": apart_ms, "aim": aim });
            (Vec::from_iter(timings.iter().map(line)).join("\n"), timings.iter().map(entry).collect())
        }
        Task::Memory => {
            let [case] = options.cases[..] else {
                return Err(format!("--memory measures one case, and the filters leave {}", options.cases.len()).into());
            };
            let bytes = measure::memory(case)?;
            (format!("{} KiB beyond the tensors", bytes / 1024), json!({ "bytes_beyond_tensors": bytes }))
        }
    };
    Ok(writeln!(stdout(), "{}", if options.json { value.to_string() } else { text })?)
}

fn cost(measure::LaunchCost { best_ns, median_ns, launches, allocations }: measure::LaunchCost) -> (String, Value) {
    (
        format!("best {best_ns:.0} ns, median {median_ns:.0} ns, {allocations} allocations in {launches} launches"),
        json!({ "best_ns": best_ns, "median_ns": median_ns, "launches": launches, "allocations": allocations }),
    )
}

/// Times the chosen cases. One that fails does not stop the rest.
fn time_all(options: &Options) -> Fallible<()> {
    let device = Device::best()?;
    if !options.json {
        writeln!(stdout(), "{:<32}{:>10}{:>11}   on {device}", "", "best ms", "median ms")?;
    }
    let (mut entries, mut failures) = (Vec::new(), Vec::new());
    for cases in options.cases.chunk_by(|a, b| a.workload.name == b.workload.name) {
        let workload = cases[0].workload;
        let inputs = match &options.data {
            Some(folder) => read_inputs(workload, folder)?,
            None => workload.seeded_inputs(),
        };
        for &case in cases {
            match time(case, &device, &inputs, options) {
                Ok(times) if options.json => entries.push(json!({ "case": case.name(), "times_ms": times })),
                Ok(times) => {
                    let (best, median) = (times[0], times[times.len() / 2]);
                    let (rate, unit) = workload.rate(best);
                    let ran = device.last_launch().map(|launch| launch.to_string()).unwrap_or_default();
                    writeln!(stdout(), "{:<32}{best:>10.3}{median:>11.3}{rate:>9.1} {unit:<8} {ran}", case.name())?;
                }
                Err(error) => failures.push(format!("{}: {error}", case.name())),
            }
        }
    }
    if options.json {
        writeln!(stdout(), "{}", Value::from(entries))?;
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

fn time(case: Case, device: &Device, inputs: &[Vec<f32>], options: &Options) -> Fallible<Vec<f64>> {
    let mut loaded = case.load(device, inputs)?;
    let times = measure::times(&mut loaded, options.duration)?;
    let output = loaded.output.to_vec()?;
    if let Some(folder) = &options.data {
        let path = folder.join(format!("{}.output.f32", case.workload.name));
        fs::write(&path, bytemuck::cast_slice(&output)).map_err(|error| format!("{}: {error}", path.display()))?;
        return Ok(times);
    }
    let mut random = fastrand::Rng::with_seed(1);
    let sample = (0..500.min(output.len() / 16)).map(|_| random.usize(..output.len())).chain([0, output.len() - 1]);
    match case.workload.error(inputs, &output, sample) {
        error if error <= case.workload.tolerance() => Ok(times),
        error => Err(format!("wrong by {error:.1e} of the largest value, in {:.3} ms", times[0]).into()),
    }
}

fn read_inputs(workload: &Workload, folder: &Path) -> Fallible<Vec<Vec<f32>>> {
    let read = |(index, shape): (usize, &&[usize])| {
        let path = folder.join(format!("{}.{index}.f32", workload.name));
        let bytes = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let mut input = vec![0f32; elements(shape)];
        if bytes.len() != size_of_val(&input[..]) {
            return Err(format!("{} holds {} bytes, which is not f32 {shape:?}", path.display(), bytes.len()).into());
        }
        bytemuck::cast_slice_mut(&mut input).copy_from_slice(&bytes);
        Ok(input)
    };
    workload.shapes.iter().enumerate().map(read).collect()
}
