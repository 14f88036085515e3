//! The normalisations. Their gradients are checked against central differences of the plain functions.

use tilekiln::{Device, Result, f16};
use tilekiln_kernels::rows;

use crate::dense::for_floats;
use crate::{check, input, output, sum};

on_each_device!(forward backward);

const ROWS: usize = 5;
const COLUMNS: usize = 37;
const EPS: f32 = 1e-3;

/// The input, the weights and the bias.
type Arguments = [Vec<f64>; 3];
type Function = fn(&Arguments, usize) -> f64;

fn row(x: &[f64], at: usize) -> &[f64] {
    &x[at - at % COLUMNS..][..COLUMNS]
}

fn softmax([x, ..]: &Arguments, at: usize) -> f64 {
    x[at].exp() / row(x, at).iter().map(|x| x.exp()).sum::<f64>()
}

fn scaled([x, weight, _]: &Arguments, at: usize, middle: f64) -> f64 {
    let square = sum(COLUMNS, |c| (row(x, at)[c] - middle).powi(2)) / COLUMNS as f64;
    (x[at] - middle) / (square + f64::from(EPS)).sqrt() * weight[at % COLUMNS]
}

fn rms_norm(arguments: &Arguments, at: usize) -> f64 {
    scaled(arguments, at, 0.0)
}

fn layer_norm(arguments: &Arguments, at: usize) -> f64 {
    scaled(arguments, at, row(&arguments[0], at).iter().sum::<f64>() / COLUMNS as f64) + arguments[2][at % COLUMNS]
}

fn forward(device: &Device) -> Result<()> {
    for_floats!(T {
        let (x, weight, bias) =
            (input::<T>(device, 1, &[ROWS, COLUMNS])?, input::<T>(device, 2, &[COLUMNS])?, input::<T>(device, 3, &[COLUMNS])?);
        let (arguments, mut y) = ([x.1, weight.1, bias.1], output::<T>(device, &[ROWS, COLUMNS])?);
        rows::softmax(&x.0, &mut y)?;
        check(&y, |at| softmax(&arguments, at))?;
        rows::rms_norm(&x.0, &weight.0, EPS, &mut y)?;
        check(&y, |at| rms_norm(&arguments, at))?;
        rows::layer_norm(&x.0, &weight.0, &bias.0, EPS, &mut y)?;
        check(&y, |at| layer_norm(&arguments, at))?;
    })
}

fn backward(device: &Device) -> Result<()> {
    let (shape, matrix, vector) =
        ([ROWS, COLUMNS], || output::<f32>(device, &[ROWS, COLUMNS]), || output::<f32>(device, &[COLUMNS]));
    let (x, weight, dy) =
        (input::<f32>(device, 1, &shape)?, input::<f32>(device, 2, &[COLUMNS])?, input::<f32>(device, 3, &shape)?);
    let arguments = [x.1, weight.1, vec![0.0; COLUMNS]];
    let slope = |function: Function, argument: usize, at: usize| {
        let [low, high] = [-1e-5, 1e-5].map(|step| {
            let mut moved = arguments.clone();
            moved[argument][at] += step;
            sum(ROWS * COLUMNS, |out| function(&moved, out) * dy.1[out])
        });
        (high - low) / 2e-5
    };
    let (mut y, mut dx, mut dweight, mut dbias) = (matrix()?, matrix()?, vector()?, vector()?);
    rows::softmax(&x.0, &mut y)?;
    rows::softmax_backward(&y, &dy.0, &mut dx)?;
    check(&dx, |at| slope(softmax, 0, at))?;
    rows::rms_norm_backward(&x.0, &weight.0, EPS, &dy.0, &mut dx, &mut dweight)?;
    check(&dx, |at| slope(rms_norm, 0, at)).and(check(&dweight, |at| slope(rms_norm, 1, at)))?;
    rows::layer_norm_backward(&x.0, &weight.0, EPS, &dy.0, &mut dx, &mut dweight, &mut dbias)?;
    [&dx, &dweight, &dbias]
        .into_iter()
        .zip(0..)
        .try_for_each(|(found, number)| check(found, |at| slope(layer_norm, number, at)))
}
