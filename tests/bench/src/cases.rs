//! A case is a workload in one spelling. This module lists them, and puts one on a device.

use tilekiln::{Device, Result, Tensor};

use tilekiln_kernels::{attention, pointwise, quantized, reductions, rows};

use crate::kernels;
use crate::workloads::{EPS, Op, Workload, elements};

type Launch = fn(&[Tensor<f32>], &mut Tensor<f32>) -> Result<()>;
/// A launch that holds its inputs.
type Bound = Box<dyn Fn(&mut Tensor<f32>) -> Result<()>>;

/// What a spelling does with a workload's inputs.
enum Takes {
    /// They are its arguments.
    Them(Launch),
    /// It first makes its arguments from them, which is not timed.
    Others(fn(Vec<Tensor<f32>>) -> Result<Bound>),
}

/// One way to write a computation.
pub struct Spelling {
    pub name: &'static str,
    op: Op,
    takes: Takes,
}

impl Spelling {
    const fn new(op: Op, name: &'static str, launch: Launch) -> Self {
        Self { name, op, takes: Takes::Them(launch) }
    }

    const fn prepared(op: Op, name: &'static str, prepare: fn(Vec<Tensor<f32>>) -> Result<Bound>) -> Self {
        Self { name, op, takes: Takes::Others(prepare) }
    }
}

fn scale(queries: &Tensor<f32>) -> f32 {
    1.0 / (queries.shape()[2] as f32).sqrt()
}

const PLAIN: &[Spelling] = &[
    Spelling::new(Op::Softmax, "plain", |x, y| kernels::softmax(&x[0], y)),
    Spelling::new(Op::BiasGelu, "plain", |x, y| kernels::bias_gelu(&x[0], &x[1], y)),
    Spelling::new(Op::Matmul, "plain", |x, y| kernels::matmul(&x[0], &x[1], y)),
    Spelling::new(Op::LinearGelu, "plain", |x, y| kernels::linear_gelu(&x[0], &x[1], &x[2], y)),
    Spelling::new(Op::Attention, "plain", |x, y| kernels::attention(&x[0], &x[1], &x[2], scale(&x[0]), y)),
    Spelling::new(Op::Add, "plain", |x, y| pointwise::add(&x[0], &x[1], y)),
    Spelling::new(Op::RmsNorm, "plain", |x, y| rows::rms_norm(&x[0], &x[1], EPS, y)),
    Spelling::new(Op::Sum, "plain", |x, y| reductions::sum(&x[0], y)),
    Spelling::new(Op::Transpose, "plain", |x, y| pointwise::transpose(&x[0], y)),
    Spelling::prepared(Op::Decode, "plain", decode),
    Spelling::prepared(Op::MatvecQ4, "plain", matvec_q4_split),
    Spelling::prepared(Op::MatvecQ4, "as-stored", |x| {
        let blocks = q4_blocks(&x[0])?;
        Ok(Box::new(move |y| quantized::matvec_q4_0(&blocks, &x[1], y)))
    }),
];

fn decode(x: Vec<Tensor<f32>>) -> Result<Bound> {
    let (keys, width) = (x[1].shape()[0], x[1].shape()[1]);
    let (length, scale) = (Tensor::from_slice(x[0].device(), [1], &[keys as i32])?, 1.0 / (width as f32).sqrt());
    Ok(Box::new(move |y| {
        let (k, v) = (x[1].view().reshape([1, keys, width])?, x[2].view().reshape([1, keys, width])?);
        attention::decode(&x[0], &k, &v, &length, scale, y)
    }))
}

fn q4_blocks(bits: &Tensor<f32>) -> Result<Tensor<u8>> {
    let shape = [bits.shape()[0], bits.shape()[1] * 4 / 18, 18];
    Tensor::from_slice(bits.device(), shape, bytemuck::cast_slice(&bits.to_vec()?))
}

fn matvec_q4_split(mut x: Vec<Tensor<f32>>) -> Result<Bound> {
    let blocks = q4_blocks(&x.remove(0))?;
    let (device, rows, count) = (blocks.device(), blocks.shape()[0], blocks.shape()[1]);
    let (mut nibbles, mut scales) = (Tensor::zeros(device, [rows, count, 16])?, Tensor::zeros(device, [rows, count])?);
    quantized::split_q4_0(&blocks, &mut nibbles, &mut scales)?;
    Ok(Box::new(move |y| quantized::matvec_q4_split(&nibbles, &scales, &x[0], y)))
}

#[cfg(not(feature = "spellings"))]
const RESPELLED: &[Spelling] = &[];

#[cfg(feature = "spellings")]
const RESPELLED: &[Spelling] = {
    use crate::spellings::*;

    /// Stores the second input as `[N, K]`.
    fn weights_nk(mut x: Vec<Tensor<f32>>, launch: Launch) -> Result<Bound> {
        let turned = x[1].view().permute([1, 0])?;
        x[1] = Tensor::from_slice(x[0].device(), turned.shape(), &turned.to_vec()?)?;
        Ok(Box::new(move |y| launch(&x, y)))
    }

    &[
        Spelling::new(Op::Softmax, "renamed", |x, y| normalize_logits(&x[0], y)),
        Spelling::new(Op::Softmax, "each-divide", |x, y| softmax_each_divide(&x[0], y)),
        Spelling::new(Op::BiasGelu, "grid-nm", |x, y| bias_gelu_grid_nm(&x[0], &x[1], y)),
        Spelling::new(Op::BiasGelu, "sigmoid", |x, y| bias_gelu_sigmoid(&x[0], &x[1], y)),
        Spelling::new(Op::BiasGelu, "exp", |x, y| bias_gelu_exp(&x[0], &x[1], y)),
        Spelling::new(Op::Matmul, "renamed", |x, y| project(&x[0], &x[1], y)),
        Spelling::new(Op::Matmul, "grid-nm", |x, y| matmul_grid_nm(&x[0], &x[1], y)),
        Spelling::new(Op::Matmul, "swapped", |x, y| matmul_swapped(&x[0], &x[1], y)),
        Spelling::new(Op::Matmul, "dot-plus-acc", |x, y| matmul_dot_plus_acc(&x[0], &x[1], y)),
        Spelling::new(Op::Matmul, "whole-axis", |x, y| matmul_whole_axis(&x[0], &x[1], y)),
        Spelling::prepared(Op::Matmul, "weights-nk", |x| weights_nk(x, |x, y| matmul_weights_nk(&x[0], &x[1], y))),
        Spelling::new(Op::LinearGelu, "one-grid", |x, y| linear_gelu_one_grid(&x[0], &x[1], &x[2], y)),
        Spelling::new(Op::LinearGelu, "grid-nm", |x, y| linear_gelu_grid_nm(&x[0], &x[1], &x[2], y)),
        Spelling::prepared(Op::LinearGelu, "weights-nk", |x| {
            weights_nk(x, |x, y| linear_gelu_weights_nk(&x[0], &x[1], &x[2], y))
        }),
        Spelling::new(Op::Attention, "reordered", |x, y| attention_reordered(&x[0], &x[1], &x[2], scale(&x[0]), y)),
        Spelling::new(Op::Attention, "swapped", |x, y| mix_tokens(&x[0], &x[1], &x[2], scale(&x[0]), y)),
    ]
};

/// A workload in one spelling.
#[derive(Clone, Copy)]
pub struct Case {
    pub workload: &'static Workload,
    pub spelling: &'static Spelling,
}

/// Every spelling of each of `workloads`.
pub fn cases(workloads: &'static [Workload]) -> impl Iterator<Item = Case> {
    workloads.iter().flat_map(|workload| {
        let spellings = PLAIN.iter().chain(RESPELLED).filter(|spelling| spelling.op == workload.op);
        spellings.map(move |spelling| Case { workload, spelling })
    })
}

impl Case {
    pub fn name(self) -> String {
        format!("{}/{}", self.workload.name, self.spelling.name)
    }

    /// Copies `inputs` to the device. The output starts as NaN, so an element that no store reaches shows.
    pub fn load(self, device: &Device, inputs: &[Vec<f32>]) -> Result<Loaded> {
        let tensors =
            self.workload.shapes.iter().zip(inputs).map(|(shape, data)| Tensor::from_slice(device, shape, data));
        let tensors: Vec<Tensor<f32>> = tensors.collect::<Result<_>>()?;
        let launch = match self.spelling.takes {
            Takes::Them(launch) => Box::new(move |y: &mut _| launch(&tensors, y)),
            Takes::Others(prepare) => prepare(tensors)?,
        };
        let shape = self.workload.output_shape();
        let output = Tensor::from_slice(device, &shape[..], &vec![f32::NAN; elements(&shape)])?;
        Ok(Loaded { device: device.clone(), launch, output })
    }
}

/// A case with its tensors on a device.
pub struct Loaded {
    device: Device,
    launch: Bound,
    pub output: Tensor<f32>,
}

impl Loaded {
    /// Launches the kernel and waits for it.
    pub fn run(&mut self) -> Result<()> {
        (self.launch)(&mut self.output)?;
        self.device.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RAGGED: &[Workload] = &[
        Workload { name: "softmax", op: Op::Softmax, shapes: &[&[19, 101]] },
        Workload { name: "bias_gelu", op: Op::BiasGelu, shapes: &[&[19, 101], &[101]] },
        Workload { name: "matmul", op: Op::Matmul, shapes: &[&[37, 53], &[53, 71]] },
        Workload { name: "linear_gelu", op: Op::LinearGelu, shapes: &[&[37, 53], &[53, 71], &[71]] },
        Workload { name: "attention", op: Op::Attention, shapes: &[&[2, 75, 64], &[2, 75, 64], &[2, 75, 64]] },
        Workload { name: "add", op: Op::Add, shapes: &[&[101], &[101]] },
        Workload { name: "rms_norm", op: Op::RmsNorm, shapes: &[&[19, 101], &[101]] },
        Workload { name: "sum", op: Op::Sum, shapes: &[&[20_001]] },
        Workload { name: "transpose", op: Op::Transpose, shapes: &[&[19, 101]] },
        Workload { name: "decode", op: Op::Decode, shapes: &[&[3, 64], &[75, 64], &[75, 64]] },
        Workload { name: "matvec_q4", op: Op::MatvecQ4, shapes: &[&[19, 27], &[192]] },
    ];

    #[test]
    fn every_spelling_computes_its_workload() -> Result<()> {
        let device = Device::cpu()?;
        for case in cases(RAGGED) {
            let inputs = case.workload.seeded_inputs();
            let mut loaded = case.load(&device, &inputs)?;
            loaded.run()?;
            let output = loaded.output.to_vec()?;
            let error = case.workload.error(&inputs, &output, 0..output.len());
            assert!(error <= case.workload.tolerance(), "{} is off by {error:e}", case.name());
        }
        Ok(())
    }
}
