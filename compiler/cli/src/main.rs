//! The `tilekiln` command. docs/cli.md is its manual, and each command has a file in `commands`.

mod arguments;
mod arrays;
mod commands;
mod contract;
mod cost;
mod execute;
mod export;
mod graph;
mod input;
mod lines;
mod machines;
mod nvidia;
mod output;
mod parameters;
mod probe;
mod progress;
mod rebuild;
mod report;
mod resources;
mod selection;
mod source;
mod stages;
mod tune;
mod verify;

use std::process::ExitCode;
use std::thread;

use clap::Parser;

/// Unoptimised passes and code generators have large frames.
const STACK_BYTES: usize = 64 << 20;

/// Inspects, checks, runs, tunes and exports the kernels of the crate in the current folder, or of a file.
#[derive(Parser)]
#[command(name = "tilekiln", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = match thread::Builder::new().stack_size(STACK_BYTES).spawn(|| command.run()) {
        Ok(worker) => worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(anyhow::Error::new(error).context("cannot start a thread")),
    };
    outcome.map_or_else(|error| output::fail(&error), |()| ExitCode::SUCCESS)
}
