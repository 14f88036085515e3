//! Runs the kernels of this crate's library, on the CPU and at each of the interpreter's cuts.

use tilekiln::{AsView, Device, Element, Result, Tensor, f16};
use tilekiln_build_tests::{control, debugging, folding, spellings};

fn devices() -> [Device; 4] {
    ["cpu", "reference:1", "reference:3", "reference:whole"].map(|name| Device::by_name(name).unwrap())
}

type Input<'a, T> = (&'a [usize], &'a [T]);

fn run<T: Element, U: Element>(
    device: &Device,
    input: Input<'_, T>,
    shape: &[usize],
    launch: impl Fn(&Tensor<T>, &mut Tensor<U>) -> Result<()>,
) -> Result<Vec<U>> {
    let mut output = Tensor::zeros(device, shape)?;
    launch(&Tensor::from_slice(device, input.0, input.1)?, &mut output)?;
    output.to_vec()
}

#[track_caller]
fn check_shaped<T: Element, U: Element>(
    launch: impl Fn(&Tensor<T>, &mut Tensor<U>) -> Result<()>,
    input: Input<'_, T>,
    expect: Input<'_, U>,
) {
    for device in devices() {
        assert_eq!(run(&device, input, expect.0, &launch).unwrap(), expect.1, "on {}", device.name());
    }
}

#[track_caller]
fn check<T: Element, U: Element>(launch: impl Fn(&Tensor<T>, &mut Tensor<U>) -> Result<()>, input: &[T], expect: &[U]) {
    check_shaped(launch, (&[input.len()], input), (&[expect.len()], expect));
}

#[track_caller]
fn check_error<T: Element>(
    launch: impl Fn(&Tensor<T>, &mut Tensor<T>) -> Result<()>,
    input: &[T],
    outputs: usize,
    expect: &[&str],
) {
    for device in devices() {
        let error = run(&device, (&[input.len()], input), &[outputs], &launch).unwrap_err().to_string();
        assert!(expect.iter().all(|part| error.contains(part)), "on {}: {error}", device.name());
    }
}

#[test]
fn loops_and_jumps() {
    check(control::collatz, &[1, 2, 3, 6, 27, 0], &[0, 1, 7, 8, 111, 0]);
    check(control::odd_run, &[1, 2, 3, -1, 5, 4, 7], &[4, 3, 3, 0, 12, 7, 7]);
    check(control::first_square_above, &[0, 1, 15, 16], &[1, 4, 16, 25]);
    check(control::skip_iterations, &[-1, 0, 2, 3, 6], &[0, 7, 21, 0, 61]);
    check(control::prefix_sums, &[1, 2, 3, 4, 5, 6, 7], &[1, 3, 6, 10, 15, 21, 28]);
}

#[test]
fn rust_unrolls() {
    check(control::unrolled, &[1, 2], &[1003 + 3 * (1 + 16 * 2), 1003 + 3 * 2]);
}

#[test]
fn values_and_branches_between_grids() {
    check(control::between_grids, &[1, 2, 9], &[608; 3]);
    check(control::between_grids, &[-1, 5, 9], &[9, -91, -91]);
}

#[test]
fn logic_short_circuits() {
    check(control::short_circuit, &[-1, 0, 1, 2], &[100, 0, 10, 111]);
}

#[test]
fn assertions_name_their_line() {
    let place = |text| {
        let line = include_str!("../src/control.rs").lines().position(|line| line.contains(text)).unwrap();
        format!("src/control.rs:{}:", line + 1)
    };
    check(control::checked, &[1, 0, 2], &[1, 0, 2]);
    check_error(control::checked, &[1, -1], 2, &[&place("assert!(x.load(n) >= 0)"), "x.load(n) >= 0"]);
    check_error(control::checked, &[1; 4], 4, &[&place("assert!(N < 4"), "at most 3 elements"]);
}

#[test]
fn one_name_in_two_modules() {
    check(spellings::double::apply, &[1, 2], &[2, 4]);
    check(spellings::negate::apply, &[1, 2], &[-1, -2]);
}

#[test]
fn instances() {
    fn generic<T: spellings::affine::Instance<i32>>(x: &impl AsView<T>, scale: T, y: &mut Tensor<i32>) -> Result<()> {
        spellings::affine(x, scale, true, y)
    }
    check(|x, y| spellings::affine(x, 2.0, false, y), &[1.0f32, 2.0, 3.0], &[3.0f32, 5.0, 7.0]);
    check(|x, y| generic(&x.view(), f16::from_f32(3.0), y), &[f16::ONE, f16::ZERO], &[-4, -1]);
    let cpu = Device::cpu().unwrap();
    for (length, expect) in [(2, "N = 2"), (3, "N = _")] {
        run(&cpu, (&[length], &vec![0.0f32; length]), &[length], |x, y| generic(x, 1.0, y)).unwrap();
        assert_eq!(cpu.last_launch().unwrap().instance, format!("T = f32, U = i32, {expect}, negated = true"));
    }
}

#[test]
fn calls_are_inlined_and_checked() {
    let launch = |x: &Tensor<f32>, y: &mut Tensor<f32>| spellings::affine_twice(x, 1.0, y);
    check(launch, &[1.0, 2.0], &[-2.0, -4.0]);
    check_error(launch, &[1.0, 2.0], 3, &["parameter `y` of the call to `affine`"]);
}

#[test]
fn operands_in_any_order() {
    let square = |x: &Tensor<f32>, y: &mut Tensor<f32>| spellings::three_products(x, x, y);
    check_shaped(square, (&[2, 2], &[1.0, 2.0, 3.0, 4.0]), (&[2, 2], &[21.0, 30.0, 45.0, 66.0]));
}

#[test]
fn derived_dimensions() {
    check(spellings::halves, &[1, 2, 3, 4], &[3 + 8, 11 + 8]);
    check_error(spellings::halves, &[1, 2, 3], 1, &["D / 2"]);
}

#[test]
fn composed_reductions() {
    let rows = [1.0, f32::NAN, 3.0, 4.0, 9.0, 9.0, 0.0, -0.0, -0.0];
    check_shaped(spellings::extremes, (&[3, 3], &rows), (&[3, 4], &[1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0]));
    check_shaped(spellings::extremes, (&[1, 0], &[0.0f32; 0]), (&[1, 4], &[-1, -1, 0, 1]));
}

#[test]
fn rounded_division() {
    for (divisor, expect) in [(5, [-7, 8, -7, -8, 7, -7]), (-5, [8, -7, 7, 7, -8, 7]), (0, [0; 6])] {
        check_shaped(|x, y| spellings::rounded_quotients(x, divisor, y), (&[3], &[-36, 36, -35]), (&[2, 3], &expect));
    }
}

#[test]
fn random_numbers() {
    const COUNT: usize = 4096;
    let draw = |device: &str, seed| {
        let mut y = Tensor::<f32>::zeros(&Device::by_name(device).unwrap(), [2, COUNT]).unwrap();
        spellings::random(seed, &mut y).unwrap();
        y.to_vec().unwrap()
    };
    // The first word of Philox4x32-10's published answer for a zero key and counter.
    assert_eq!(draw("cpu", 0)[0], (0x6627_e8d5 >> 8) as f32 / 16_777_216.0);
    let numbers = draw("cpu", 1 << 40);
    let (uniform, normal) = numbers.split_at(COUNT);
    assert_eq!(uniform, &draw("reference:whole", 1 << 40)[..COUNT]);
    assert_ne!(uniform, &draw("cpu", 0)[..COUNT]);
    // Each bound is four standard errors.
    let mean = |values: &[f32], power| values.iter().map(|value| value.powi(power)).sum::<f32>() / COUNT as f32;
    assert!((mean(uniform, 1) - 0.5).abs() < 0.018);
    assert!(mean(normal, 1).abs() < 0.063 && (mean(normal, 2) - 1.0).abs() < 0.089);
}

#[test]
fn an_unrolled_if_chooses_tensors() {
    check(control::ping_pong, &[10, 20, 30, 40, 50], &[1, 2, 3, 13, 23]);
}

#[test]
fn a_combiner_reads_its_rows_tiles() {
    let expect = [[2, 5, 7, 3, 8, 11], [3, 3, 3, 5, 5, 5]].concat();
    check_shaped(folding::limited, (&[2, 3], &[2, 3, 4, 3, 5, 4]), (&[2, 2, 3], &expect));
    check_shaped(folding::limited, (&[2, 0], &[0; 0]), (&[2, 2, 0], &[0; 0]));
}

#[test]
fn a_combiner_holds_8_bit_floats() {
    let peaks = [-7.0f32, -2.0, -2.0, 3.0, 3.0, 12.0].repeat(2);
    check_shaped(folding::coarse_peaks, (&[1, 6], &[-7.1f32, -2.05, -9.1, 3.05, 0.99, 12.2]), (&[2, 1, 6], &peaks));
}

#[test]
fn spans_bounds_dimensions_and_tensors_print() {
    for device in devices() {
        let input = Tensor::<f32>::zeros(&device, [1]).unwrap();
        let ((), text) = tilekiln::__private::printed_by(|| debugging::describe(&input, 26).unwrap());
        assert_eq!(text, "input[1] 26 0x1a 001 26..27\n0..1\n", "on {}", device.name());
    }
}

#[test]
fn a_dropped_nan_is_not_blamed_for_another() {
    let device = Device::by_name("reference:whole:nan").unwrap();
    let error = run(&device, (&[3], &[4.0f32, -0.5, -2.0]), &[3], debugging::root_or_log).unwrap_err();
    assert!(error.to_string().contains("the first NaN comes from this `log`"), "{error}");
}
