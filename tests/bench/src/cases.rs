//! A case is a workload in one spelling. This module lists them, and puts one on a device.

use tilekiln::{Device, Result, Tensor};

use crate::kernels;
use crate::workloads::{Op, Workload, elements};

type Launch = fn(&[Tensor<f32>], &mut Tensor<f32>) -> Result<()>;

/// One way to write a computation.
pub struct Spelling {
    pub name: &'static str,
    op: Op,
    /// Whether it takes its second input stored `[N, K]`.
    transposed_weights: bool,
    launch: Launch,
}

impl Spelling {
    const fn new(op: Op, name: &'static str, launch: Launch) -> Self {
        Self { name, op, transposed_weights: false, launch }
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
];

#[cfg(not(feature = "spellings"))]
const RESPELLED: &[Spelling] = &[];

#[cfg(feature = "spellings")]
const RESPELLED: &[Spelling] = {
    use crate::spellings::*;

    const fn weights_nk(op: Op, launch: Launch) -> Spelling {
        Spelling { name: "weights-nk", op, transposed_weights: true, launch }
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
        weights_nk(Op::Matmul, |x, y| matmul_weights_nk(&x[0], &x[1], y)),
        Spelling::new(Op::LinearGelu, "one-grid", |x, y| linear_gelu_one_grid(&x[0], &x[1], &x[2], y)),
        Spelling::new(Op::LinearGelu, "grid-nm", |x, y| linear_gelu_grid_nm(&x[0], &x[1], &x[2], y)),
        weights_nk(Op::LinearGelu, |x, y| linear_gelu_weights_nk(&x[0], &x[1], &x[2], y)),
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
        let mut tensors = Vec::new();
        for (index, (&shape, data)) in self.workload.shapes.iter().zip(inputs).enumerate() {
            tensors.push(match *shape {
                [k, n] if index == 1 && self.spelling.transposed_weights => {
                    let transposed: Vec<f32> = (0..n * k).map(|at| data[at % k * n + at / k]).collect();
                    Tensor::from_slice(device, [n, k], &transposed)?
                }
                _ => Tensor::from_slice(device, shape, data)?,
            });
        }
        let shape = self.workload.output_shape();
        let output = Tensor::from_slice(device, &shape[..], &vec![f32::NAN; elements(&shape)])?;
        Ok(Loaded { device: device.clone(), launch: self.spelling.launch, inputs: tensors, output })
    }
}

/// A case with its tensors on a device.
pub struct Loaded {
    device: Device,
    launch: Launch,
    inputs: Vec<Tensor<f32>>,
    pub output: Tensor<f32>,
}

impl Loaded {
    /// Launches the kernel and waits for it.
    pub fn run(&mut self) -> Result<()> {
        (self.launch)(&self.inputs, &mut self.output)?;
        self.device.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::TOLERANCE;

    const RAGGED: &[Workload] = &[
        Workload { name: "softmax", op: Op::Softmax, shapes: &[&[19, 101]] },
        Workload { name: "bias_gelu", op: Op::BiasGelu, shapes: &[&[19, 101], &[101]] },
        Workload { name: "matmul", op: Op::Matmul, shapes: &[&[37, 53], &[53, 71]] },
        Workload { name: "linear_gelu", op: Op::LinearGelu, shapes: &[&[37, 53], &[53, 71], &[71]] },
        Workload { name: "attention", op: Op::Attention, shapes: &[&[2, 75, 64], &[2, 75, 64], &[2, 75, 64]] },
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
            assert!(error <= TOLERANCE, "{} is off by {error:e}", case.name());
        }
        Ok(())
    }
}
