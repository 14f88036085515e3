//! Builds users' crates with Cargo.

mod installs;
mod kernels;
mod platforms;
mod shapes;

use tilekiln_build_tests::{BUILD, Project};

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// Gives a package the quickstart's five kernels and the manual's first program, and checks what that prints.
#[track_caller]
fn run_the_first_program(project: &Project) {
    project.write("build.rs", BUILD).write("src/main.rs", include_str!("../../fixtures/main.rs"));
    project.write("src/kernels.rs", include_str!("../../../../examples/quickstart/src/kernels.rs"));
    let output = project.succeed(&["run"]);
    let values: Vec<f64> =
        output.trim().trim_matches(['[', ']']).split(", ").map(|text| text.parse().unwrap()).collect();
    let expected = [1.0, 2.0, 3.0, 1.0, 2.0, 3.0].map(|x: f64| x.exp() / (1f64.exp() + 2f64.exp() + 3f64.exp()));
    assert_eq!(values.len(), 6);
    assert!(values.iter().zip(expected).all(|(value, expected)| (value - expected).abs() < 1e-6), "{output}");
}
