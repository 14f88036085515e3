//! `report`, as Chromium draws it.

use expect_test::expect;
use serde_json::json;

use crate::browser;
use crate::harness::{Scratch, bundle, tool};

fn write_measurements(scratch: &Scratch) {
    let ceilings = [(20.0, "GB/s"), (40.0, "GB/s"), (900.0, "us"), (200.0, "GFLOP/s")];
    let ceilings = ceilings.map(|(value, unit)| json!({ "value": value, "unit": unit }));
    scratch.write("probe.json", json!({ "device": "cpu (<i>)", "software": false, "ceilings": ceilings }).to_string());
    let timing = json!({
        "kernel": "samples::classify", "shape": "M=8", "flops": 1e9, "bytes": 1e7, "best_seconds": 0.01,
        "ceiling_gb_per_second": 1, "ceiling_gflop_per_second": 1,
    });
    for (name, device) in [("bench.json", "cpu (<i>)"), ("other.json", "cuda")] {
        scratch.write(name, json!({ "device": device, "software": false, "results": [timing] }).to_string());
    }
}

#[test]
fn the_page_works_and_keeps_names_as_text() {
    let Some(chromium) = tool("TILEKILN_CHROMIUM") else { return };
    let (scratch, mut occurs) = (Scratch::with(&[]), bundle("occurs"));
    occurs.kernels[0].path = "</script><img src=x>::<!--".into();
    scratch.write_bundles("kernels.bundle", &[occurs, bundle("classify")]);
    write_measurements(&scratch);
    let line = "report --arch x86-64-v2,sm_80 --shape M=256 --probe probe.json --bench bench.json";
    assert_eq!(scratch.run(line).success(), "tilekiln-report.html\n");
    let seen = browser::evaluate(&scratch, &chromium, include_str!("callers/reader.js"));
    let lines: Vec<_> = seen.as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    expect![[r#"
        menu: Overview | <!-- | classify
        ceilings: 40 GB/s | 200 GFLOP/s
        points: samples::classify at M=256,K=1024,N=1024: at best 200 GFLOP/s, with 64.2 FLOP/B | samples::classify at M=8: measured 100 GFLOP/s, with 100 FLOP/B
        timed: samples::classify | M=8 | 10 ms | 50%
        the timed point is under the roof: true
        title: </script><img src=x>::<!--
        marked: 24        let key = keys.load(n); // </script><img src=x onerror="document.title='run'"> */ | 4    %0: i32 = load keys[n]
        figures: M=256, K=1024, N=1024 | 538 MFLOP | 8.39 MB | arithmetic | 2, of 3 grids
        graph: as written | after fusion
        decisions: 2
        side by side: true
        x86-64-v2/main: captured | simplify | fuse | fp8 | schedule | deal | roll | clif | asm
        sm_80/main: captured | simplify | fuse | fp8 | schedule | deal | roll | mask | ptx | sass
        ptx: 2 entries
        registers: true
        fetched: 0"#]].assert_eq(&lines.join("\n"));
}

#[test]
fn the_roof_is_measured_unless_it_is_given() {
    let scratch = Scratch::with(&["scale"]);
    let data = scratch.json("report --arch core --instance T=f32");
    assert!(data["roof"]["device"].as_str().unwrap().starts_with("cpu"), "{}", data["roof"]);
    assert!(
        data["roof"]["gb_per_second"].as_f64() > Some(0.0) && data["roof"]["gflop_per_second"].as_f64() > Some(0.0)
    );
    assert_eq!(data["instances"][0]["cost"], json!({ "flops": 1024.0, "bytes": 8192.0, "approximate": false }));

    write_measurements(&scratch);
    let check = |line: &str, expect: &str| {
        let message = scratch.run(&format!("report --arch core {line}")).refusal();
        assert!(message.contains(expect), "{message}");
    };
    check("--probe bench.json", "cannot read bench.json as the output of `tilekiln probe --json`");
    check("--probe probe.json --bench other.json", "other.json was timed on cuda, but the roofline is that of cpu");
    check("--shape Q=4", "no kernel here has a dimension `Q`");
    check("--probe probe.json --out gone/page.html", "cannot write gone/page.html");
}
