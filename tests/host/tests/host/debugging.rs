//! What the reference device looks for on request.

use tilekiln::{Device, ErrorKind, Result, Tensor};
use tilekiln_host_tests::kernels;

/// The message of the launch's error, if it has one.
fn complaint(name: &str, x: [f32; 4], floor: f32, places: [i32; 4]) -> Result<Option<String>> {
    let device = Device::by_name(name)?;
    let (x, places) = (Tensor::from_slice(&device, [4], &x)?, Tensor::from_slice(&device, [4], &places)?);
    let error = kernels::scatter_roots(&x, floor, &places, &mut Tensor::<f32>::zeros(&device, [2, 4])?).err();
    Ok(error.inspect(|error| assert_eq!(error.kind(), ErrorKind::Assertion)).map(|error| error.to_string()))
}

/// The number of the kernels' line that holds `text`.
fn line(text: &str) -> usize {
    1 + include_str!("../../src/kernels.rs").lines().position(|line| line.contains(text)).unwrap()
}

#[track_caller]
fn check(found: Option<String>, at: &str, expect: &str) {
    let found = found.unwrap();
    assert!(found.contains(&format!("kernels.rs:{}:", line(at))) && found.ends_with(expect), "{found}");
}

#[test]
fn the_first_nan_is_traced_to_its_line() -> Result<()> {
    let (places, stored) = ([0, 1, 2, 3], format!("and is stored on line {}", line("y.scatter")));
    let found = complaint("reference:nan", [1.0, 4.0, 9.0, -1.0], -5.0, places)?;
    check(found, "let root", &format!("the first NaN comes from this `sqrt`, {stored}"));
    let found = complaint("reference:1:nan", [1.0, f32::NAN, 9.0, 1.0], 0.0, places)?;
    check(found, "let root", &format!("the first NaN is loaded from `x`, {stored}"));
    // Neither a NaN that `select` drops nor the poison in a dead lane counts.
    assert_eq!(complaint("reference:3:nan", [1.0, 4.0, 9.0, -1.0], 0.0, places)?, None);
    assert_eq!(complaint("reference", [-1.0; 4], -5.0, places)?, None);
    Ok(())
}

#[test]
fn a_collision_names_its_element() -> Result<()> {
    let found = complaint("reference:collisions", [1.0; 4], 0.0, [2, 0, 1, 2])?;
    check(found, "y.scatter", "this scatter writes `y` at [1, 2] more than once");
    assert_eq!(complaint("reference:nan:collisions", [1.0; 4], 0.0, [9, 0, 1, 9])?, None);
    assert_eq!(complaint("reference:nan", [1.0; 4], 0.0, [2; 4])?, None);
    Ok(())
}
