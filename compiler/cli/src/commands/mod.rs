//! The commands. Each has a file with its `Arguments` and its `run`.

mod bench;
mod check;
mod devices;
mod diff;
mod explain;
mod export;
mod list;
mod probe;
mod report;
mod run;
mod show;
mod tune;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists this machine's devices and their rungs, and says why any is unavailable
    Devices(devices::Arguments),
    /// Lists each instance, rung and variant, with its guards, tile sizes, bytes and revision
    List(list::Arguments),
    /// Prints a kernel at one stage of compilation, with its source lines
    Show(show::Arguments),
    /// Says what a launch would run and why, what was fused, and what that costs
    Explain(explain::Arguments),
    /// Launches a kernel on .npy or .safetensors files, and writes its outputs
    Run(run::Arguments),
    /// Holds each artifact that runs here to the interpreter, on seeded inputs of round and ragged sizes
    Check(check::Arguments),
    /// Times a kernel, and gives its share of the device's ceiling
    Bench(bench::Arguments),
    /// Searches tile sizes and variants at some shapes, and writes the winners to the tuning file
    Tune(tune::Arguments),
    /// Measures a device's ceilings: bandwidth, the cost of a launch and of a barrier, and arithmetic
    Probe(probe::Arguments),
    /// Says which artifacts differ between two builds, and how
    Diff(diff::Arguments),
    /// Writes one HTML page: the source beside each stage, the fusion graph, resources and a roofline
    Report(report::Arguments),
    /// Writes a C library, or WGSL or PTX with a description of how to launch it, or a bundle file
    Export(export::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Devices(arguments) => devices::run(&arguments),
            Command::List(arguments) => list::run(&arguments),
            Command::Show(arguments) => show::run(&arguments),
            Command::Explain(arguments) => explain::run(&arguments),
            Command::Run(arguments) => run::run(&arguments),
            Command::Check(arguments) => check::run(&arguments),
            Command::Bench(arguments) => bench::run(&arguments),
            Command::Tune(arguments) => tune::run(&arguments),
            Command::Probe(arguments) => probe::run(&arguments),
            Command::Diff(arguments) => diff::run(&arguments),
            Command::Report(arguments) => report::run(&arguments),
            Command::Export(arguments) => export::run(&arguments),
        }
    }
}
