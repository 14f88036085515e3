//! The conformance suite: every case on every lane, as a test named `LANE::GROUP::CASE`.
//!
//! A case launches kernels through the public API and compares the results with plain Rust, within the bounds of
//! `docs/semantics.md`. With `TILEKILN_LANES=all`, a lane that cannot start fails. Otherwise its tests are reported as
//! ignored, with the reason.

mod array;
mod cases;
mod exceptions;
mod kernels;
mod lanes;
mod number;
mod value;

use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

use libtest_mimic::{Arguments, Trial};
use tilekiln::Device;

use crate::lanes::Run;

/// How a case ends.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let required = tilekiln_lanes::required();
    let cases = cases::all();
    let names: Vec<String> = cases.iter().map(|case| case.0.clone()).collect();
    let mut trials = vec![Trial::test("exceptions_name_real_cases", move || Ok(exceptions::check_names(&names)?))];
    for lane in lanes::on_this_machine() {
        // A required lane opens at its first case, so that a run of one lane starts no other lane's driver.
        let device = Arc::new(LazyLock::new(move || Device::by_name(lane)));
        if !required && let Err(reason) = &**device {
            eprintln!("not run: {lane}: {reason}");
        }
        for (name, case) in cases.clone() {
            let (device, ignored) = (device.clone(), !required && device.is_err());
            let trial = Trial::test(format!("{lane}::{name}"), move || {
                let outcome = case(&Run::new(Result::clone(&device)?)).map_err(|error| error.to_string());
                Ok(exceptions::judge(lane, &name, outcome)?)
            });
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
