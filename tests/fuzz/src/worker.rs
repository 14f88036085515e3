//! The process that compiles and runs, and its two ends of a pipe.
//!
//! A request is a lane's name, a case, and a line with a dot. A reply is one line.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::check::{Checker, Prepared};
use crate::{Case, Lane};

/// The seconds after which a case counts as hung.
const PATIENCE: u32 = 120;

/// What came of a case on a lane.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Every launch gave what the interpreter gave.
    Agreed,
    /// The kernel passes a documented limit of the target.
    Refused(String),
    /// The lane cannot start.
    Absent(String),
    /// A wrong value, a changed guard, an error, a panic, a crash or a hang. The text up to a colon names the kind.
    Failed(String),
}

/// Checks cases in a child process, which it starts again after each failure.
pub struct Worker {
    program: PathBuf,
    folder: PathBuf,
    child: Option<(Child, BufReader<ChildStdout>)>,
}

impl Worker {
    /// `program` is this crate's binary.
    pub fn new(program: impl Into<PathBuf>) -> Worker {
        static WORKERS: AtomicU32 = AtomicU32::new(0);
        let name = format!("tilekiln-fuzz-{}-{}", std::process::id(), WORKERS.fetch_add(1, Ordering::Relaxed));
        let folder = std::env::temp_dir().join(name);
        fs::create_dir_all(&folder).expect("the folder for temporary files can be written");
        Worker { program: program.into(), folder, child: None }
    }

    /// Runs one case on one lane.
    pub fn check(&mut self, lane: Lane, case: &Case) -> Verdict {
        let (child, replies) = self.child.get_or_insert_with(|| {
            let mut command = Command::new(&self.program);
            command.arg("serve").arg(&self.folder).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.spawn().expect("the fuzzer's binary starts");
            let replies = BufReader::new(child.stdout.take().expect("it was piped"));
            (child, replies)
        });
        let (mut reply, request) = (String::new(), format!("{lane}\n{case}\n.\n"));
        // If either of these fails then the child has died, and its status tells how.
        _ = child.stdin.as_mut().expect("it was piped").write_all(request.as_bytes());
        _ = replies.read_line(&mut reply);
        match reply.trim_end().split_once(' ').map(|(word, text)| (word, text.to_owned())) {
            Some(("agreed", _)) => Verdict::Agreed,
            Some(("refused", text)) => Verdict::Refused(text),
            Some(("absent", text)) => Verdict::Absent(text),
            other => {
                let status = self.stop();
                Verdict::Failed(other.map_or(format!("the process died: {status}"), |(_, text)| text))
            }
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
        _ = fs::remove_dir_all(&self.folder);
    }
}

/// The child's end: answers requests until its input ends.
pub fn serve(folder: PathBuf) {
    static PANIC: std::sync::Mutex<String> = std::sync::Mutex::new(String::new());
    panic::set_hook(Box::new(|info| *PANIC.lock().expect("nothing panics under the lock") = info.to_string()));
    let (mut checker, mut lines) = (Checker::new(folder), io::stdin().lines().map_while(Result::ok));
    let mut last: Option<(String, Prepared)> = None;
    while let Some(lane) = lines.next() {
        let text: String = lines.by_ref().take_while(|line| line != ".").map(|line| line + "\n").collect();
        // SAFETY: this only sets a timer, whose signal ends the process.
        unsafe { libc::alarm(PATIENCE) };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            last.take_if(|(known, _)| *known != text);
            let (_, prepared) =
                last.get_or_insert_with(|| (text.clone(), Prepared::new(text.parse().expect("a case"))));
            checker.check(Lane::named(&lane).expect("a lane"), prepared)
        }));
        // SAFETY: this only stops the timer.
        unsafe { libc::alarm(0) };
        let reply = match outcome {
            Ok(Ok(()) | Err(Verdict::Agreed)) => "agreed fully".to_owned(),
            Ok(Err(Verdict::Refused(text))) => format!("refused {text}"),
            Ok(Err(Verdict::Absent(text))) => format!("absent {text}"),
            Ok(Err(Verdict::Failed(text))) => format!("failed {text}"),
            Err(_) => format!("failed {}", PANIC.lock().expect("nothing panics under the lock")),
        };
        println!("{}", reply.replace('\n', " "));
    }
}
