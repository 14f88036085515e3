//! The example's page and the crate `checks`, built for wasm32 and run in headless Chromium.

mod chromium;
mod site;

use std::path::PathBuf;
use std::sync::LazyLock;

use chromium::{NO_GPU, SOFTWARE};

fn visit(script: &str, flags: &[&str]) -> Option<String> {
    static SITE: LazyLock<PathBuf> = LazyLock::new(site::build);
    tilekiln_lanes::wanted().then(|| chromium::visit(&SITE, script, flags))
}

#[test]
fn the_example_shows_the_right_values() {
    let Some(shown) = visit("example", SOFTWARE) else { return };
    let (status, table) = shown.split_once('\n').unwrap();
    assert!(status.starts_with("Ran on wgpu ("), "{shown}");
    let rows = [(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (1.5, 0.5), (3.0, 2.0)].map(|(x, y): (f64, f64)| {
        let squares = [(0.0, 0.0), (2.0, 0.0), (1.0, 2.0)].map(|(u, v)| (x - u) * (x - u) + (y - v) * (y - v));
        let weights = squares.map(|square| (-square).exp());
        let shares = weights.map(|weight| format!("{:.4}", weight / weights.iter().sum::<f64>()));
        format!("({x}, {y}) {} {}\n", squares.map(|square| format!("{square:.2}")).join(" "), shares.join(" "))
    });
    assert_eq!(table, rows.concat());
}

#[test]
fn the_example_says_when_there_is_no_adapter() {
    let Some(shown) = visit("example", NO_GPU) else { return };
    assert_eq!(shown, "Failed: the browser gave no WebGPU adapter: the GPU may be turned off or blocked\n");
}

/// In `checks.txt`, `…` stands for the rest of a line.
#[test]
fn everything_works_or_gives_an_error() {
    let Some(log) = visit("checks", SOFTWARE) else { return };
    let expected = include_str!("checks.txt");
    for (got, want) in log.lines().zip(expected.lines()) {
        let agrees = want.strip_suffix('…').map_or(got == want, |start| got.starts_with(start));
        assert!(agrees, "expected: {want}\nbut got:  {got}\nin:\n{log}");
    }
    assert_eq!(log.lines().count(), expected.lines().count(), "{log}");
}
