//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use crate::Fallible;
use crate::cases::{Case, cases};
use crate::workloads::WORKLOADS;

pub const USAGE: &str = "\
usage: tilekiln-bench [FILTER...] [OPTION...]

Times each case whose name, WORKLOAD/SPELLING, contains a FILTER (`plain`, `matmul_1024`, `softmax/plain`), and checks
a sample of its output against f64. TILEKILN_DEVICE and TILEKILN_THREADS choose the device.

  --seconds S    time each case for S seconds (default 0.5)
  --list         name the cases instead
  --launch       time a tiny launch, alone and in a plan, and count its allocations instead
  --first        launch one tiny kernel and end instead, so that the whole process can be timed
  --fusion       time blocks of kernels fused and launched one by one instead
  --memory       measure one case's peak memory beyond its tensors instead
  --data FOLDER  read input I from FOLDER/WORKLOAD.I.f32 and write FOLDER/WORKLOAD.output.f32, unchecked
  --json         print JSON
  --version      print the version";

pub enum Task {
    Time,
    List,
    Launch,
    First,
    Fusion,
    Memory,
    Version,
    Help,
}

pub struct Options {
    pub task: Task,
    pub cases: Vec<Case>,
    pub duration: Duration,
    pub data: Option<PathBuf>,
    pub json: bool,
}

impl Options {
    pub fn from_command_line() -> Fallible<Self> {
        let mut options = Options {
            task: Task::Time,
            cases: Vec::new(),
            duration: Duration::from_millis(500),
            data: None,
            json: false,
        };
        let mut filters = Vec::new();
        let mut arguments = std::env::args_os().skip(1);
        while let Some(argument) = arguments.next() {
            let argument = argument.to_string_lossy();
            let mut value = || arguments.next().ok_or_else(|| format!("{argument} needs a value"));
            match &*argument {
                "--seconds" => options.duration = seconds(&value()?.to_string_lossy())?,
                "--data" => options.data = Some(value()?.into()),
                "--json" => options.json = true,
                "--list" => options.task = Task::List,
                "--launch" => options.task = Task::Launch,
                "--first" => options.task = Task::First,
                "--fusion" => options.task = Task::Fusion,
                "--memory" => options.task = Task::Memory,
                "--version" => options.task = Task::Version,
                "--help" | "-h" => options.task = Task::Help,
                option if option.starts_with('-') => return Err(format!("unknown option {option}\n{USAGE}").into()),
                filter => filters.push(filter.to_owned()),
            }
        }
        options.cases = select(&filters)?;
        Ok(options)
    }
}

fn seconds(text: &str) -> Fallible<Duration> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok(duration.ok_or_else(|| format!("--seconds takes a number that is not negative, not `{text}`"))?)
}

fn select(filters: &[String]) -> Fallible<Vec<Case>> {
    if let Some(filter) = filters.iter().find(|&filter| !cases(WORKLOADS).any(|case| case.name().contains(filter))) {
        return Err(format!("no case's name contains `{filter}`; --list names them").into());
    }
    let wanted = |case: &Case| filters.is_empty() || filters.iter().any(|filter| case.name().contains(filter));
    Ok(cases(WORKLOADS).filter(wanted).collect())
}
