//! `bench` and `probe`. These tests hold their sums and their checks, and never a time.

use serde_json::Value;
use tilekiln_bundle::{Bundle, Code};

use crate::harness::{Outcome, Scratch};

#[test]
fn bench_gives_rates_and_a_share_that_follow_from_its_times() {
    let line = "bench matmul --shape M=64,K=32,N=16 --shape M=1,K=512,N=2 --seconds 0.01 --device cpu";
    let report = Scratch::new().json(line);
    assert_eq!(report["software"], false);
    let counts = [[2.0 * 64.0 * 32.0 * 16.0, 4.0 * 3584.0], [2048.0, 4.0 * 1538.0]];
    for (number, [flops, bytes]) in counts.into_iter().enumerate() {
        let get = |name: &str| report["results"][number][name].as_f64().unwrap();
        let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-9;
        assert_eq!([get("flops"), get("bytes")], [flops, bytes]);
        assert!(get("best_seconds") <= get("median_seconds"));
        assert!(is_near(get("gflop_per_second") * get("best_seconds"), flops / 1e9));
        assert!(is_near(get("gb_per_second") * get("best_seconds"), bytes / 1e9));
        let shares = ["gb_per_second", "gflop_per_second"].map(|rate| get(rate) / get(&format!("ceiling_{rate}")));
        assert!(is_near(get("share"), shares[0].max(shares[1])));
    }
}

#[test]
fn probe_measures_each_ceiling_on_each_device() {
    let scratch = Scratch::new();
    let gpus = if tilekiln_lanes::wanted() { &["cuda", "wgpu"][..] } else { &[] };
    for &device in ["cpu"].iter().chain(gpus) {
        let line = format!("probe --device {device} --size 1 --seconds 0.001 --json");
        let report: Value = serde_json::from_str(&Outcome::of(&mut scratch.command(&line)).success()).unwrap();
        assert_eq!(report["software"], device != "cpu");
        let measured = report["ceilings"].as_array().unwrap().iter().filter(|one| one["value"].is_f64());
        let names = measured.map(|one| one["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ");
        let barrier = if device == "cpu" { "" } else { " barrier" };
        assert_eq!(names, format!("stream rows registers buffers copy dispatch launch{barrier} fma"));
    }
}

#[test]
fn a_small_simulated_card_gets_smaller_buffers_and_is_named() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let mut command = Scratch::new().command("probe --device cuda --size 4096 --seconds 0.001");
    let text = Outcome::of(command.env("TILEKILN_SIM_MEMORY", "20000000")).success();
    assert!(text.contains("This device is software or simulated") && text.contains(" 16 MiB read in one"), "{text}");
}

/// `probe` divides by this number.
#[test]
fn a_trip_of_the_exchange_has_two_barriers() {
    let bundles = Bundle::find_all(&std::fs::read(env!("CARGO_BIN_EXE_tilekiln")).unwrap());
    let exchange = bundles.iter().map(|bundle| &bundle.kernels[0]).find(|kernel| kernel.path.ends_with("exchange"));
    for (instance, expected) in exchange.unwrap().instances.iter().zip([0, 2]) {
        let barriers = instance.artifacts.iter().filter_map(|artifact| match &artifact.code {
            Code::Cpu(_) => None,
            Code::Wgsl(grids) => Some(grids[0].source.matches("workgroupBarrier()").count()),
            Code::Ptx { grids, .. } => Some(grids[0].source.matches("bar.sync").count()),
        });
        let barriers: Vec<_> = barriers.collect();
        assert!(!barriers.is_empty() && barriers.iter().all(|&count| count == expected), "{barriers:?}");
    }
}
