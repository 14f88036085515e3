//! The lane-parity gate: every lane must have run the same set of cases, but for one list of exceptions.

use std::collections::{BTreeMap, BTreeSet};

/// Cases that some lanes do not run.
#[derive(Clone, Copy, Debug)]
pub struct Exception {
    /// The starts of the lanes' names.
    pub lanes: &'static [&'static str],
    /// The cases' whole names.
    pub cases: &'static [&'static str],
    /// How many pairs of a lane and a case that makes. So a new lane is excused only once someone has counted it in.
    pub pairs: usize,
    /// A part of the message with which the cases fail. Without one they are too costly to try.
    pub fails_with: Option<&'static str>,
    /// Why.
    pub reason: &'static str,
}

impl Exception {
    /// Whether it excuses this case on this lane.
    pub fn covers(&self, lane: &str, case: &str) -> bool {
        self.lanes.iter().any(|start| lane.starts_with(start)) && self.cases.contains(&case)
    }
}

/// The names of the cases that each lane ran. A lane that was reported as not run is left out.
pub type Record = BTreeMap<String, BTreeSet<String>>;

/// Each way in which a run falls short. `lanes` and `cases` are all that exist, on this machine or not.
pub fn faults(lanes: &[String], cases: &[String], exceptions: &[Exception], record: &Record) -> Vec<String> {
    let mut faults: Vec<String> = exceptions.iter().flat_map(|exception| misfits(exception, lanes, cases)).collect();
    if record.is_empty() {
        faults.push("no lane ran".into());
    }
    let all: BTreeSet<&String> = record.values().flatten().chain(cases).collect();
    for (lane, ran) in record {
        if ran.is_empty() {
            faults.push(format!("{lane} ran no case"));
            continue;
        }
        for &case in &all {
            match (ran.contains(case), exceptions.iter().find(|exception| exception.covers(lane, case))) {
                (false, None) => faults.push(format!("{lane} did not run {case}")),
                (true, Some(exception)) => {
                    faults.push(format!("{lane} ran {case}, so remove its exception: {}", exception.reason));
                }
                _ => {}
            }
        }
    }
    faults
}

/// How an exception differs from what it declares.
fn misfits(exception: &Exception, lanes: &[String], cases: &[String]) -> Vec<String> {
    let strays = exception.lanes.iter().filter(|&start| !lanes.iter().any(|lane| lane.starts_with(start)));
    let mut misfits: Vec<String> = strays.map(|start| format!("matches no lane with `{start}`")).collect();
    let strays = exception.cases.iter().filter(|&name| !cases.iter().any(|case| case == name));
    misfits.extend(strays.map(|name| format!("matches no case with `{name}`")));
    let pairs = lanes.iter().flat_map(|lane| cases.iter().filter(|case| exception.covers(lane, case))).count();
    if misfits.is_empty() && (pairs == 0 || pairs != exception.pairs) {
        misfits.push(format!("matches {pairs} pairs of a lane and a case, and declares {}", exception.pairs));
    }
    misfits.into_iter().map(|misfit| format!("the exception \"{}\" {misfit}", exception.reason)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Exception = Exception { lanes: &["gpu:1"], cases: &["b"], pairs: 1, fails_with: None, reason: "slow" };

    /// The lanes `cpu`, `gpu:1` and `gpu:2` exist, and so do the cases `a` and `b`. Each case that ran is a letter.
    #[track_caller]
    fn check(exceptions: &[Exception], ran: &[(&str, &str)], expect: &[&str]) {
        let record =
            ran.iter().map(|&(lane, cases)| (lane.into(), cases.chars().map(String::from).collect())).collect();
        let (lanes, cases) = (["cpu", "gpu:1", "gpu:2"].map(String::from), ["a", "b"].map(String::from));
        assert_eq!(faults(&lanes, &cases, exceptions, &record), expect);
    }

    #[test]
    fn equal_sets_pass() {
        check(&[], &[("cpu", "ab"), ("gpu:1", "ba")], &[]);
    }

    #[test]
    fn equal_counts_are_not_enough() {
        check(&[], &[("cpu", "abc"), ("gpu:1", "abd")], &["cpu did not run d", "gpu:1 did not run c"]);
    }

    #[test]
    fn a_case_that_no_lane_ran_fails() {
        check(&[], &[("cpu", "a"), ("gpu:1", "a")], &["cpu did not run b", "gpu:1 did not run b"]);
    }

    #[test]
    fn an_empty_lane_fails_whatever_is_excused() {
        let all = Exception { cases: &["a", "b"], pairs: 2, ..SLOW };
        check(&[all], &[("cpu", "ab"), ("gpu:1", "")], &["gpu:1 ran no case"]);
        check(&[], &[], &["no lane ran"]);
    }

    #[test]
    fn an_exception_excuses_only_its_own_pairs() {
        check(&[SLOW], &[("cpu", "ab"), ("gpu:1", "a")], &[]);
        check(&[SLOW], &[("gpu:1", "a"), ("gpu:2", "a")], &["gpu:2 did not run b"]);
    }

    #[test]
    fn an_exception_that_matches_nothing_fails() {
        let ran = [("cpu", "ab")];
        check(&[SLOW], &[("gpu:1", "ab")], &["gpu:1 ran b, so remove its exception: slow"]);
        let (lane, case) = (Exception { lanes: &["gpu:1", "tpu"], ..SLOW }, Exception { cases: &["b", "z"], ..SLOW });
        check(&[lane], &ran, &["the exception \"slow\" matches no lane with `tpu`"]);
        check(&[case], &ran, &["the exception \"slow\" matches no case with `z`"]);
        let void = Exception { cases: &[], pairs: 0, ..SLOW };
        check(&[void], &ran, &["the exception \"slow\" matches 0 pairs of a lane and a case, and declares 0"]);
    }

    #[test]
    fn an_exception_that_matches_more_than_it_declares_fails() {
        let (wide, ran) = (Exception { lanes: &["gpu"], ..SLOW }, [("cpu", "ab"), ("gpu:1", "a"), ("gpu:2", "a")]);
        check(&[wide], &ran, &["the exception \"slow\" matches 2 pairs of a lane and a case, and declares 1"]);
    }
}
