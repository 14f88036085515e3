//! Real code and a real file, under given times.

use std::fs;

use anyhow::{Result, bail};
use tilekiln::Device;
use tilekiln_bundle::{Body, Bundle, Instance, Kernel, Tuning};

use super::search::{Candidate, Choice, Duel, Lab, search};
use super::trials::Trials;
use crate::arguments::Shape;
use crate::execute::{Given, Loaded, Loader};
use crate::rebuild::{Form, HOST};
use crate::source::Found;
use crate::verify::{Examiner, Verdict};

/// The sum of each row, times a factor.
fn ir(factor: &str) -> String {
    let grid = format!("%x = load x[r, C]; %s = reduce add %x over C; %y = mul %s, {factor}; store y[r] = %y");
    format!("kernel sums(x: &f32[R, C], y: &mut f32[R]) {{ grid r = span(R, tile 16) {{ {grid} }} }}")
}

fn found(bundle: &Bundle) -> Found<'_> {
    Found { bundle, kernel: &bundle.kernels[0], instance: &bundle.kernels[0].instances[0] }
}

/// A kernel on the base rung, with a body that gives other values, and that rung's device.
fn sums() -> (Bundle, Device) {
    let arch = *tilekiln_cpu::rungs(HOST).last().unwrap();
    let body = Body { functions: "off".into(), variant: Some("off".into()), key: 2, ir: ir("1.01"), ..Body::default() };
    let interface = tilekiln_ir::Kernel::parse(&ir("1.0")).unwrap().interface;
    let instance = Instance { interface, ir: ir("1.0"), key: 1, bodies: vec![body], ..Instance::default() };
    let mut bundle =
        Bundle { kernels: vec![Kernel { path: "sums".into(), instances: vec![instance] }], symbols: Vec::new() };
    for body in [None, Some(0)] {
        let compiled = Form { body, ..Form::default() }.compile(found(&bundle), arch).unwrap();
        bundle.kernels[0].instances[0].artifacts.extend(compiled.artifacts);
    }
    (bundle, Device::by_name(&arch.target()).unwrap())
}

struct Scripted<'a> {
    trials: Trials<'a>,
    time: fn(&str) -> Result<f64>,
}

impl Lab for Scripted<'_> {
    type Code = Loaded;

    fn now(&self) -> f64 {
        0.0
    }

    fn build(&mut self, choice: &Choice) -> Result<Vec<Candidate<Loaded>>> {
        self.trials.build(choice)
    }

    fn sample(&mut self, code: &Loaded) -> Result<f64> {
        (self.time)(code.name.split_once('/').unwrap().1)
    }

    fn keep(&mut self, winner: &Candidate<Loaded>, duel: Duel) -> Result<()> {
        self.trials.keep(winner, duel)
    }
}

#[test]
fn an_interrupted_search_has_kept_its_winner_and_the_next_goes_on() {
    let ((bundle, device), given, folder) = (sums(), Given::default(), tempfile::tempdir().unwrap());
    let path = folder.path().join("kernels.tuning");
    let tune = |time| {
        let mut trials = Trials::new(found(&bundle), &[32, 20], &given, &device, &path).unwrap();
        let (default, seeds) = (trials.default().unwrap(), trials.seeds().unwrap());
        let mut lab = Scripted { trials, time };
        let is_done = search(&mut lab, &default, seeds, 1.0).is_ok();
        let rows = Tuning::parse(&fs::read_to_string(&path).unwrap()).unwrap().rows;
        let rows: Vec<_> = rows.iter().map(|row| (row.key, row.spell_tiles(), row.nanoseconds)).collect();
        (is_done, rows, lab.trials.rejected)
    };
    let (is_done, rows, rejected) = tune(|name| match name {
        name if name == "main" || name.starts_with("any") => Ok(1.0),
        "main(r=8)" => Ok(0.5),
        "off/main" => Ok(0.1),
        _ => bail!("interrupted"),
    });
    assert_eq!((is_done, rows), (false, vec![(1, "r=8".into(), 500_000_000)]));
    // The fastest code is right for its own IR, but it is not what the kernel computes.
    assert!(
        rejected[0].0.ends_with("/off/main") && rejected[0].1.starts_with("differs from the default: y["),
        "{rejected:?}"
    );

    // No step leads from the default's 16 to 1.
    let (is_done, rows, _) =
        tune(|name| Ok(["main(r=1)", "main(r=8)"].iter().position(|n| *n == name).map_or(3.0, |at| at as f64 + 1.0)));
    assert_eq!((is_done, rows), (true, vec![(1, "r=1".into(), 1_000_000_000)]));
}

#[test]
fn cpu_code_of_another_kernel_fails_verification() {
    let (bundle, device) = sums();
    let arch = found(&bundle).instance.artifacts[0].arch;
    let mut examiner =
        Examiner::new(Form::default().captured(found(&bundle)).unwrap(), Given::default(), &Shape::default(), 0);
    let mut examine = |body| {
        let loader = Loader::stored(found(&bundle), &Form { body, ..Form::default() }, arch).unwrap();
        examiner.examine(&loader.load("main").unwrap(), &device)
    };
    assert!(matches!(examine(None), Verdict::Passed(_)));
    assert!(matches!(examine(Some(0)), Verdict::Failed(fault) if fault.starts_with("at R=297,C=259, y[0] is ")));
}
