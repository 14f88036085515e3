//! A lane in a process of its own, and the two ends of the pipe to it.
//!
//! A request is a line with a case's name. A reply is a marked line with the failure, or with nothing after the mark.
//! The first reply answers no request, and says whether the lane has started.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::lane::{Kind, Lane};
use super::{run_here, subgroups};
use crate::cases;

/// The argument that comes before the lane's name.
pub const FLAG: &str = "--serve-lane";
/// Sets replies apart from what kernels print.
const MARK: char = '\u{1}';
/// Stands for a line's end within a reply.
const BREAK: &str = "\u{2}";

pub struct Worker {
    command: Command,
    child: Option<(Child, BufReader<ChildStdout>)>,
}

impl Worker {
    pub fn start(lane: &str, environment: Vec<(&str, String)>) -> Result<Worker, String> {
        let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        command.args([FLAG, lane]).envs(environment).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut worker = Worker { command, child: None };
        worker.spawn().map(|()| worker)
    }

    /// Runs a case. A crash fails that case alone.
    pub fn run(&mut self, case: &str) -> Result<(), String> {
        if self.child.is_none() {
            self.spawn()?;
        }
        let input = self.child.as_mut().and_then(|(child, _)| child.stdin.as_mut()).expect("it was piped");
        // If this fails then the child has died, and its status tells how.
        _ = writeln!(input, "{case}");
        self.reply()
    }

    fn spawn(&mut self) -> Result<(), String> {
        let mut child = self.command.spawn().map_err(|error| format!("its process did not start: {error}"))?;
        let replies = BufReader::new(child.stdout.take().expect("it was piped"));
        self.child = Some((child, replies));
        self.reply()
    }

    fn reply(&mut self) -> Result<(), String> {
        let replies = &mut self.child.as_mut().expect("it has been spawned").1;
        let reply = replies.lines().map_while(Result::ok).find_map(|line| Some(line.split_once(MARK)?.1.to_owned()));
        match reply {
            Some(failure) if failure.is_empty() => Ok(()),
            Some(failure) => Err(failure.replace(BREAK, "\n")),
            None => Err(format!("its process died: {}", self.stop())),
        }
    }

    fn stop(&mut self) -> String {
        // Waiting closes the child's input, at which it ends.
        let status = self.child.take().and_then(|(mut child, _)| child.wait().ok());
        status.map_or_else(String::new, |status| status.to_string())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The child's end: answers requests until its input ends.
pub fn serve(lane: &str) {
    let reply = |outcome: Result<(), String>| match outcome {
        Ok(()) => println!("{MARK}"),
        Err(failure) => println!("{MARK}{} ", failure.replace('\n', BREAK)),
    };
    let device = match Lane::all().into_iter().find(|known| known.name == lane).map(|lane| lane.kind) {
        Some(Kind::Subgroups(device, size)) => subgroups::open(&device, size),
        _ => Err(format!("{lane} is no lane with a process of its own")),
    };
    reply(device.clone().map(drop));
    let (Ok(device), cases) = (device, cases::all()) else { return };
    for name in io::stdin().lines().map_while(Result::ok) {
        let case = cases.iter().find(|case| case.0 == name).ok_or(format!("no case is named {name}"));
        reply(case.and_then(|case| run_here(&device, case.1)));
    }
}
