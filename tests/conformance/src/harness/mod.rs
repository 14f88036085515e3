//! Makes a test of each case on each lane, and keeps the record that the lane-parity gate judges.

mod emulated;
mod lane;
mod subgroups;
mod tint;
mod worker;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, Condvar, Mutex, OnceLock};

use lane::{Lane, Started};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tilekiln::Device;
use tilekiln_lanes::parity::{self, Exception, Record};

use crate::cases::{self, Case};
use crate::exceptions::EXCEPTIONS;
use crate::lanes::Run;

pub fn main() -> ExitCode {
    if let [_, flag, name] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == worker::FLAG
    {
        worker::serve(name);
        return ExitCode::SUCCESS;
    }
    let (arguments, ledger) = (Arguments::from_args(), Arc::new(Ledger::default()));
    let start = |lane: Lane| {
        if tilekiln_lanes::required() {
            ledger.update(|book| _ = book.record.insert(lane.name.clone(), Default::default()));
        }
        Arc::new(Station { lane, started: OnceLock::new(), ledger: ledger.clone() })
    };
    let stations: Vec<Arc<Station>> = Lane::on_this_machine().into_iter().map(start).collect();
    let mut trials = Vec::new();
    // The lanes take turns, because some run one case at a time.
    for (name, case) in cases::all() {
        for station in stations.iter().cloned() {
            let exception = EXCEPTIONS.iter().find(|exception| exception.covers(&station.lane.name, &name));
            if exception.is_none_or(|exception| exception.fails_with.is_some()) {
                let (title, name) = (format!("{}::{name}", station.lane.name), name.clone());
                trials.push(Trial::ignorable_test(title, move || station.run(&name, case, exception)));
            }
        }
    }
    drop(stations);
    let chosen = trials.iter().filter(|trial| !arguments.is_filtered_out(trial) && !arguments.is_ignored(trial));
    ledger.update(|book| book.pending = chosen.count());
    trials.insert(0, Trial::ignorable_test("tint", tint::check));
    // Tests start in order, so all that the gate waits for have started.
    trials.push(Trial::test("lane_parity", move || ledger.judge()));
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// Runs a case in this process.
fn run_here(device: &Device, case: Case) -> Result<(), String> {
    let outcome = catch_unwind(AssertUnwindSafe(|| case(&Run::new(device.clone())).map_err(|error| error.to_string())));
    outcome.unwrap_or_else(|panic| {
        Err(format!("it panicked: {}", panic.downcast_ref::<String>().map_or("", String::as_str)))
    })
}

/// A lane in this run. It starts at its first case, so that a run of one lane starts no other lane's driver.
struct Station {
    lane: Lane,
    started: OnceLock<Result<Started, String>>,
    ledger: Arc<Ledger>,
}

impl Station {
    fn run(&self, name: &str, case: Case, exception: Option<&Exception>) -> Result<Completion, Failed> {
        let (_pending, lane, required) = (Pending(&self.ledger), &self.lane.name, tilekiln_lanes::required());
        let report = |reason: &String| {
            if !required {
                tilekiln_lanes::not_run(lane, reason);
            }
        };
        let outcome = match self.started.get_or_init(|| self.lane.start().inspect_err(report)) {
            Ok(started) => started.run(name, case),
            Err(reason) if required => return Err(format!("{lane} cannot start: {reason}").into()),
            Err(_) => return Ok(Completion::ignored_with("the lane cannot start")),
        };
        let listed = exception.and_then(|exception| exception.fails_with);
        let excused = listed.zip(outcome.as_ref().err()).is_some_and(|(part, message)| message.contains(part));
        self.ledger.update(|book| {
            book.record.entry(lane.clone()).or_default().extend((!excused).then(|| name.to_owned()));
        });
        outcome.or_else(|message| if excused { Ok(()) } else { Err(message) })?;
        Ok(Completion::Completed)
    }
}

/// What the tests have run so far.
#[derive(Default)]
struct Ledger {
    book: Mutex<Book>,
    changed: Condvar,
}

#[derive(Default)]
struct Book {
    record: Record,
    /// The tests that have not ended.
    pending: usize,
}

/// A test that is running. It is counted out even if it panics.
struct Pending<'a>(&'a Ledger);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.0.update(|book| book.pending -= 1);
    }
}

impl Ledger {
    fn update(&self, change: impl FnOnce(&mut Book)) {
        change(&mut self.book.lock().expect("nothing panics under the lock"));
        self.changed.notify_all();
    }

    /// The gate, once every other test has ended.
    fn judge(&self) -> Result<(), Failed> {
        let book = self.book.lock().and_then(|book| self.changed.wait_while(book, |book| book.pending > 0))?;
        let lanes: Vec<String> = Lane::all().into_iter().map(|lane| lane.name).collect();
        let cases: Vec<String> = cases::all().into_iter().map(|case| case.0).collect();
        for (lane, ran) in &book.record {
            eprintln!("{lane} ran {} of {} cases", ran.len(), cases.len());
        }
        let faults = parity::faults(&lanes, &cases, EXCEPTIONS, &book.record);
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
    }
}
