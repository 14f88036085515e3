//! The value rules of `docs/semantics.md` on every lane, as tests named `LANE::CASE`.
//!
//! Bounded functions are swept against f64, and exact operations are compared bit for bit with plain Rust. With
//! `TILEKILN_LANES=all`, a lane that cannot start fails. Otherwise its tests are reported as ignored, with the reason.
//!
//! `TILEKILN_SWEEP=STEP` takes every STEPth f32 through the functions on the CPU rungs, and prints the worst errors of
//! each lane. With a step of 1 that is all of them, which wants `--release`.

mod accuracy;
mod casts;
mod floats;
mod functions;
mod inputs;
mod integers;
mod kernels;
mod lane;
mod lookups;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use tilekiln::{Device, bf16, f16};

use crate::lane::Lane;

/// How a case ends.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Case = (&'static str, fn(&Lane) -> Outcome);

const CASES: &[Case] = &[
    ("functions::f32", functions::singles),
    ("functions::f16", functions::halves::<f16>),
    ("functions::bf16", functions::halves::<bf16>),
    ("functions::f64", functions::doubles),
    ("functions::pow", functions::powers),
    ("functions::pow_f64", functions::double_powers),
    ("functions::scalars_match_vectors", functions::scalars_match_vectors),
    ("floats::f32", floats::check::<f32>),
    ("floats::f16", floats::check::<f16>),
    ("floats::bf16", floats::check::<bf16>),
    ("floats::f64", floats::check::<f64>),
    ("integers::i8", integers::check::<i8>),
    ("integers::u8", integers::check::<u8>),
    ("integers::i16", integers::check::<i16>),
    ("integers::u16", integers::check::<u16>),
    ("integers::i32", integers::check::<i32>),
    ("integers::u32", integers::check::<u32>),
    ("integers::i64", integers::check::<i64>),
    ("integers::u64", integers::check::<u64>),
    ("casts::narrow", casts::narrow),
    ("casts::wide", casts::wide),
    ("lookups", lookups::check),
];

fn main() -> Outcome<ExitCode> {
    let setting = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let required = tilekiln_lanes::required();
    let step = setting("TILEKILN_SWEEP").map(|value| value.to_string_lossy().parse()).transpose();
    let step = step.map_err(|_| "TILEKILN_SWEEP must be a whole number from 1, or unset")?;
    let mut trials = Vec::new();
    for name in lane::names() {
        let device = Device::by_name(name);
        if let (Err(reason), false) = (&device, required) {
            eprintln!("not run: {name}: {reason}");
        }
        for (case, check) in CASES {
            let (device, ignored) = (device.clone(), device.is_err() && !required);
            let trial = Trial::test(format!("{name}::{case}"), move || Ok(check(&Lane { device: device?, step })?));
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
