//! The check that stands between a wrong answer and the table. `test_kit.py` tests the rest of the kit.

#[allow(dead_code, reason = "the timer uses the rest")]
#[path = "../src/truth.rs"]
mod truth;

fn check(output: [f32; 4], expect: Result<f64, &str>) {
    let problem = truth::Problem::new("matmul", &[2, 2, 2]).unwrap();
    let sample = problem.sample(&[vec![1.0, 2.0, 3.0, 4.0], vec![0.0, 1.0, 4.0, 0.0]]);
    assert_eq!(sample.check(&output, 0.1), expect.map_err(String::from));
}

#[test]
fn only_a_right_answer_passes() {
    check([8.0, 1.0, 16.0, 3.0], Ok(0.0));
    check([8.0, 1.0, 16.0, 4.0], Ok(0.0625));
    check([8.0, 2.0, 16.0, 3.0], Err("wrong answer: row 0, column 1 is 2, but should be 1"));
    check([8.0, 1.0, f32::NAN, 3.0], Err("wrong answer: element 2 is NaN, or was never written"));
}
