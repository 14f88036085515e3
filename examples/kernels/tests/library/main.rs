//! Each kernel against plain Rust in f64, on every device. Sizes are ragged, and on each side of a thin variant's limit.

/// Runs each test on each device. The GPUs run only under `tests/run`.
macro_rules! on_each_device {
    ($($test:ident)*) => {
        on_each_device!(cpu "cpu" $($test)*);
        on_each_device!(reference "reference" $($test)*);
        on_each_device!(wgpu "wgpu" $($test)*);
        on_each_device!(cuda "cuda" $($test)*);
        #[cfg(target_arch = "x86_64")]
        on_each_device!(base "cpu:x86-64-v2" $($test)*);
    };
    ($module:ident $name:literal $($test:ident)*) => {
        mod $module {$(
            #[test]
            fn $test() -> tilekiln::Result<()> {
                if ["wgpu", "cuda"].contains(&$name) && !tilekiln_lanes::wanted() {
                    return Ok(());
                }
                super::$test(&tilekiln::Device::by_name($name)?)
            }
        )*}
    };
}

mod attention;
mod dense;
mod large;
mod quantized;
mod rows;

use tilekiln::{Device, Element, Result, Tensor, f16};

/// A float type, with the error that a few of its roundings may add, relative to the largest result.
trait Real: Element + Into<f64> {
    const TOLERANCE: f64;
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    const TOLERANCE: f64 = 2e-5;
    fn of(value: f64) -> f32 {
        value as f32
    }
}

impl Real for f16 {
    const TOLERANCE: f64 = 2e-3;
    fn of(value: f64) -> f16 {
        f16::from_f64(value)
    }
}

/// A tensor of seeded numbers in -1..1, and those numbers.
fn input<T: Real>(device: &Device, seed: u64, shape: &[usize]) -> Result<(Tensor<T>, Vec<f64>)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let elements: Vec<T> = (0..shape.iter().product()).map(|_| T::of(2.0 * random.f64() - 1.0)).collect();
    Ok((Tensor::from_slice(device, shape, &elements)?, elements.into_iter().map(T::into).collect()))
}

/// A tensor of NaN, so that an element that no store reaches shows.
fn output<T: Real>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    Tensor::from_slice(device, shape, &vec![T::of(f64::NAN); shape.iter().product()])
}

/// Compares a tensor with the true value of each of its elements, by their row-major numbers.
#[track_caller]
fn check<T: Real>(found: &Tensor<T>, truth: impl Fn(usize) -> f64) -> Result<()> {
    check_within(found, T::TOLERANCE, truth)
}

#[track_caller]
fn check_within<T: Real>(found: &Tensor<T>, tolerance: f64, truth: impl Fn(usize) -> f64) -> Result<()> {
    let pairs: Vec<(f64, f64)> =
        found.to_vec()?.into_iter().zip(0..).map(|(found, at)| (found.into(), truth(at))).collect();
    let allowed = tolerance * pairs.iter().fold(0.0, |most, pair| pair.1.abs().max(most));
    for (at, (found, truth)) in pairs.into_iter().enumerate() {
        assert!((found - truth).abs() <= allowed, "element {at} is {found}, not {truth}");
    }
    Ok(())
}

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}
