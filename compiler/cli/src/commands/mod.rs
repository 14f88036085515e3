//! The commands. Each has a file with its `Arguments` and its `run`.

mod devices;
mod diff;
mod explain;
mod list;
mod show;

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
    /// Says which artifacts differ between two builds, and how
    Diff(diff::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Devices(arguments) => devices::run(&arguments),
            Command::List(arguments) => list::run(&arguments),
            Command::Show(arguments) => show::run(&arguments),
            Command::Explain(arguments) => explain::run(&arguments),
            Command::Diff(arguments) => diff::run(&arguments),
        }
    }
}
