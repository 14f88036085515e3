//! The fuzzer's command. `docs/testing.md` describes it.

use std::ops::Range;
use std::process::ExitCode;

use tilekiln_fuzz::{Case, Lane, Tally, Verdict, Worker, serve, shrink};

const USAGE: &str = "usage: tilekiln-fuzz run FIRST..LAST [LANE...]   check the programs of these seeds
       tilekiln-fuzz shrink SEED|FILE LANE       print a small case that fails in the same way
       tilekiln-fuzz check SEED|FILE [LANE...]   check a case
       tilekiln-fuzz show SEED                   print a case";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match command(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::from(2)
        }
    }
}

/// Whether all went well.
fn command(arguments: &[&str]) -> Result<bool, String> {
    let worker = || std::env::current_exe().map(Worker::new).map_err(|error| error.to_string());
    match arguments {
        ["serve", folder] => serve(folder.into()),
        ["run", seeds, names @ ..] => {
            let seeds = seeds.split_once("..").and_then(|(first, last)| Some(first.parse().ok()?..last.parse().ok()?));
            return run(&mut worker()?, seeds.ok_or(USAGE)?, &lanes(names)?);
        }
        ["show", source] => println!("{}", case(source)?),
        ["check", source, names @ ..] => {
            let (case, mut worker, mut passed) = (case(source)?, worker()?, true);
            for lane in lanes(names)?.into_iter().filter(|lane| lane.takes(&case)) {
                let verdict = worker.check(lane, &case);
                println!("{lane}: {verdict:?}");
                passed &= verdict == Verdict::Agreed;
            }
            return Ok(passed);
        }
        ["shrink", source, name] => {
            let (case, lane, mut worker) = (case(source)?, lanes(&[name])?[0], worker()?);
            let Verdict::Failed(mut fault) = worker.check(lane, &case) else {
                return Err(format!("it does not fail on {lane}"));
            };
            let small = shrink(case, |case| match worker.check(lane, case) {
                Verdict::Failed(other) if other.split(':').next() == fault.split(':').next() => {
                    fault = other;
                    true
                }
                _ => false,
            });
            println!("// On {lane}, {fault}\n{small}");
        }
        _ => return Err(USAGE.to_owned()),
    }
    Ok(true)
}

fn case(source: &str) -> Result<Case, String> {
    match source.parse() {
        Ok(seed) => Ok(Case::generate(seed)),
        Err(_) => std::fs::read_to_string(source).map_err(|error| format!("{source}: {error}"))?.parse(),
    }
}

fn lanes(names: &[&str]) -> Result<Vec<Lane>, String> {
    let known = Vec::from_iter(Lane::all().iter().map(Lane::to_string)).join(", ");
    let lane = |name: &&str| Lane::named(name).ok_or_else(|| format!("`{name}` is none of the lanes: {known}"));
    if names.is_empty() { Ok(Lane::all()) } else { names.iter().map(lane).collect() }
}

fn run(worker: &mut Worker, seeds: Range<u64>, lanes: &[Lane]) -> Result<bool, String> {
    let mut tallies = vec![Tally::default(); lanes.len()];
    for seed in seeds {
        let case = Case::generate(seed);
        for (&lane, tally) in lanes.iter().zip(&mut tallies).filter(|(lane, _)| lane.takes(&case)) {
            let verdict = worker.check(lane, &case);
            match &verdict {
                Verdict::Absent(reason) => return Err(format!("{lane} cannot start: {reason}")),
                Verdict::Failed(fault) => println!("seed {seed} on {lane}: {fault}"),
                Verdict::Agreed | Verdict::Refused(_) => {}
            }
            tally.add(&verdict);
        }
    }
    lanes.iter().zip(&tallies).for_each(|(lane, tally)| println!("{lane:12} {tally}"));
    Ok(tallies.iter().all(|tally| tally.failed == 0))
}
