//! Each kernel's tile choices, by name, behind one signature.

use std::ops::Index;

use tilekiln::{Result, Tensor, bf16, f16};
use tilekiln_kernels::{attention, pointwise, quantized, reductions, rows};

use crate::tiled::*;
use crate::{kernels, truth};

/// A problem's inputs on the device. Indexing gives the floats.
pub struct Inputs<T: Timed> {
    pub floats: Vec<Tensor<T>>,
    /// The keys of a decode.
    pub length: Tensor<i32>,
    /// A quantised matrix.
    pub blocks: Tensor<u8>,
}

impl<T: Timed> Index<usize> for Inputs<T> {
    type Output = Tensor<T>;

    fn index(&self, number: usize) -> &Tensor<T> {
        &self.floats[number]
    }
}

/// A launch on some inputs and one output.
pub type Launcher<T> = fn(&Inputs<T>, &mut Tensor<T>) -> Result<()>;

/// A kernel's name, the name of its tile, and its launch.
pub type Choice<T> = (&'static str, &'static str, Launcher<T>);

/// The choices of one kernel: the compiler's own, then the listed ones, whose names end with their tiles.
macro_rules! choices {
    ($kernel:ident, [$($tiled:ident),*], |$x:ident, $y:ident| $arguments:tt) => {
        choices!($kernel = kernels::$kernel, [$($tiled),*], |$x, $y| $arguments)
    };
    ($kernel:ident = $default:expr, [$($tiled:ident),*], |$x:ident, $y:ident| $arguments:tt) => {
        vec![
            (stringify!($kernel), "default", (|$x, $y| $default $arguments) as Launcher<Self>),
            $((stringify!($kernel), &stringify!($tiled)[stringify!($kernel).len() + 1..], |$x, $y| $tiled $arguments)),*
        ]
    };
}

macro_rules! matmuls {
    ($($more:ident),*) => {
        choices!(matmul, [matmul_128x128x32, matmul_128x64x32, matmul_64x64x32 $(, $more)*], |x, y| (&x[0], &x[1], y))
    };
}

macro_rules! half_matmuls {
    () => {
        matmuls!(matmul_128x256x64_s3, matmul_256x128x64_s4, matmul_128x128x64_s6, matmul_64x128x64_s4)
    };
}

/// An element type that is timed.
pub trait Timed: tilekiln::Element + Copy + Into<f32> {
    /// The most that an element may be off, as a share of the largest in its row. For a 16-bit type it is four times
    /// what rounding the result alone may cost.
    const TOLERANCE: f64;

    fn nearest(value: f32) -> Self;

    fn choices() -> Vec<Choice<Self>>;
}

impl Timed for f32 {
    const TOLERANCE: f64 = 1e-4;

    fn nearest(value: f32) -> f32 {
        value
    }

    fn choices() -> Vec<Choice<f32>> {
        let linear_gelus =
            choices!(linear_gelu, [linear_gelu_128x128x32, linear_gelu_128x64x32, linear_gelu_64x64x32], |x, y| (
                &x[0], &x[1], &x[2], y
            ));
        let softmaxes = choices!(softmax, [softmax_2, softmax_4], |x, y| (&x[0], y));
        let bias_gelus =
            choices!(bias_gelu, [bias_gelu_1x1024, bias_gelu_4x1024, bias_gelu_16x256], |x, y| (&x[0], &x[1], y));
        let library: Vec<Choice<f32>> = vec![
            ("add", "default", |x, y| pointwise::add(&x[0], &x[1], y)),
            ("rms_norm", "default", |x, y| rows::rms_norm(&x[0], &x[1], truth::EPS, y)),
            ("sum", "default", |x, y| reductions::sum(&x[0], y)),
            ("transpose", "default", |x, y| pointwise::transpose(&x[0], y)),
            ("decode", "default", |x, y| {
                attention::decode(&x[0], &x[1], &x[2], &x.length, truth::scale(x[0].shape()[1]), y)
            }),
            ("matvec_q4", "default", |x, y| quantized::matvec_q4_0(&x.blocks, &x[1], y)),
        ];
        [matmuls!(), linear_gelus, softmaxes, bias_gelus, library].concat()
    }
}

impl Timed for f16 {
    const TOLERANCE: f64 = 1.0 / 512.0;

    fn nearest(value: f32) -> f16 {
        f16::from_f32(value)
    }

    fn choices() -> Vec<Choice<f16>> {
        let attentions = choices!(
            attention,
            [
                attention_128x64,
                attention_64x64,
                attention_64x32,
                attention_128x64_s2,
                attention_128x64_s4,
                attention_64x64_s2
            ],
            |x, y| (&x[0], &x[1], &x[2], truth::scale(x[0].shape()[2]), y)
        );
        let linear_gelus = choices!(
            linear_gelu = linear_gelu_half,
            [linear_gelu_128x256x64_s3, linear_gelu_256x128x64_s4, linear_gelu_128x128x64_s6, linear_gelu_64x128x64_s4],
            |x, y| (&x[0], &x[1], &x[2], y)
        );
        [half_matmuls!(), attentions, linear_gelus].concat()
    }
}

impl Timed for bf16 {
    const TOLERANCE: f64 = 1.0 / 64.0;

    fn nearest(value: f32) -> bf16 {
        bf16::from_f32(value)
    }

    fn choices() -> Vec<Choice<bf16>> {
        half_matmuls!()
    }
}
