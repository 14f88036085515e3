//! The computations that are timed, their shapes, and the value of any one element of their output in f64.

/// A computation, however it is spelled.
#[derive(Clone, Copy, PartialEq)]
pub enum Op {
    Softmax,
    BiasGelu,
    Matmul,
    LinearGelu,
    Attention,
    Add,
    RmsNorm,
    Sum,
    Transpose,
    Decode,
    /// Its first input holds the bytes of Q4_0 blocks.
    MatvecQ4,
}

/// A computation on inputs of given shapes.
pub struct Workload {
    pub name: &'static str,
    pub op: Op,
    pub shapes: &'static [&'static [usize]],
}

/// The listed workloads, then the sweeps over a matmul's rows and a softmax's columns.
macro_rules! workloads {
    (rows: $($rows:literal)*; columns: $($columns:literal)*; $($listed:expr,)*) => {
        &[
            $($listed,)*
            $(Workload { name: concat!("rows_", $rows), op: Op::Matmul, shapes: &[&[$rows, 1024], &[1024, 1024]] },)*
            $(Workload { name: concat!("columns_", $columns), op: Op::Softmax, shapes: &[&[(1 << 22) / $columns, $columns]] },)*
        ]
    };
}

/// As in `harness/workloads.py`, whose check of the output fails if the two disagree.
pub const WORKLOADS: &[Workload] = workloads![
    rows: 1 2 3 4 8 9 16 17 32 64 256 4096;
    columns: 8 16 17 32 64 256 4096 16384 65536 1048576;
    Workload { name: "softmax", op: Op::Softmax, shapes: &[&[4096, 1024]] },
    Workload { name: "bias_gelu", op: Op::BiasGelu, shapes: &[&[4096, 4096], &[4096]] },
    Workload { name: "matmul_256", op: Op::Matmul, shapes: &[&[256, 256], &[256, 256]] },
    Workload { name: "matmul_1024", op: Op::Matmul, shapes: &[&[1024, 1024], &[1024, 1024]] },
    Workload { name: "matmul_ragged", op: Op::Matmul, shapes: &[&[1000, 777], &[777, 1023]] },
    Workload { name: "linear_gelu", op: Op::LinearGelu, shapes: &[&[512, 768], &[768, 3072], &[3072]] },
    Workload {
        name: "attention_causal",
        op: Op::Attention,
        shapes: &[&[12, 1024, 64], &[12, 1024, 64], &[12, 1024, 64]],
    },
    Workload { name: "add_16m", op: Op::Add, shapes: &[&[1 << 24], &[1 << 24]] },
    Workload { name: "rms_norm", op: Op::RmsNorm, shapes: &[&[4096, 4096], &[4096]] },
    Workload { name: "sum_16m", op: Op::Sum, shapes: &[&[1 << 24]] },
    Workload { name: "transpose", op: Op::Transpose, shapes: &[&[4096, 4096]] },
    Workload { name: "gqa_decode", op: Op::Decode, shapes: &[&[8, 128], &[131072, 128], &[131072, 128]] },
    Workload { name: "matvec_q4", op: Op::MatvecQ4, shapes: &[&[14336, 4096 / 32 * 18 / 4], &[4096]] },
];

/// The largest error that counts as right, as a fraction of the output's largest magnitude.
pub const TOLERANCE: f64 = 1e-4;

/// What rms_norm adds to the mean square.
pub const EPS: f32 = 1e-5;

/// The number of elements in a shape.
pub fn elements(shape: &[usize]) -> usize {
    shape.iter().product()
}

impl Workload {
    pub fn output_shape(&self) -> Vec<usize> {
        match self.op {
            Op::Matmul | Op::LinearGelu => vec![self.shapes[0][0], self.shapes[1][1]],
            Op::Softmax | Op::BiasGelu | Op::Attention | Op::Add | Op::RmsNorm | Op::Decode => self.shapes[0].to_vec(),
            Op::Sum => vec![1],
            Op::Transpose => vec![self.shapes[0][1], self.shapes[0][0]],
            Op::MatvecQ4 => vec![self.shapes[0][0]],
        }
    }

    /// [`TOLERANCE`], or more for a quantised product, which rounds its activations to 8 bits.
    pub fn tolerance(&self) -> f64 {
        if self.op == Op::MatvecQ4 { 2e-2 } else { TOLERANCE }
    }

    /// The bytes of the inputs and the output.
    pub fn bytes(&self) -> usize {
        size_of::<f32>()
            * (self.shapes.iter().map(|shape| elements(shape)).sum::<usize>() + elements(&self.output_shape()))
    }

    /// The rate of a launch that takes `milliseconds`, and its unit.
    pub fn rate(&self, milliseconds: f64) -> (f64, &'static str) {
        let first = self.shapes[0];
        let (work, unit) = match self.op {
            Op::Matmul | Op::LinearGelu => (2 * elements(first) * self.shapes[1][1], "GFLOP/s"),
            // Only the unmasked half of the two products counts as useful work.
            Op::Attention => (2 * elements(first) * (first[1] + 1), "GFLOP/s"),
            _ => (self.bytes(), "GB/s"),
        };
        (work as f64 / milliseconds / 1e6, unit)
    }

    /// Uniform inputs of variance 1, the same in every run.
    pub fn seeded_inputs(&self) -> Vec<Vec<f32>> {
        let mut random = fastrand::Rng::with_seed(0);
        let fill = |(index, shape): (usize, &&[usize])| {
            if self.op == Op::MatvecQ4 && index == 0 {
                // The second byte of a block is the upper one of its scale.
                let bytes =
                    (0..4 * elements(shape)).map(|at| random.u8(if at % 18 == 1 { 0x30..=0x3b } else { 0..=255 }));
                return bytes.collect::<Vec<u8>>().as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect();
            }
            // Scaling the weights keeps gelu's argument out of saturation.
            let variance = if self.op == Op::LinearGelu && index == 1 { 1.0 / shape[0] as f32 } else { 1.0 };
            let width = (12.0 * variance).sqrt();
            (0..elements(shape)).map(|_| (random.f32() - 0.5) * width).collect()
        };
        self.shapes.iter().enumerate().map(fill).collect()
    }

    /// The largest error among the elements `positions` of `output`, over their largest magnitude; infinite if any
    /// element at all is not finite.
    pub fn error(&self, inputs: &[Vec<f32>], output: &[f32], positions: impl Iterator<Item = usize>) -> f64 {
        if !output.iter().all(|value| value.is_finite()) {
            return f64::INFINITY;
        }
        let (mut error, mut magnitude) = (0f64, 0f64);
        for position in positions {
            let want = self.expected(inputs, position);
            error = error.max((f64::from(output[position]) - want).abs());
            magnitude = magnitude.max(want.abs());
        }
        error / magnitude
    }

    fn expected(&self, inputs: &[Vec<f32>], position: usize) -> f64 {
        let at = |input: usize, position: usize| f64::from(inputs[input][position]);
        let width = self.output_shape().pop().unwrap_or(1);
        let (row, column) = (position / width, position % width);
        let product = || {
            let depth = self.shapes[0][1];
            (0..depth).map(|k| at(0, row * depth + k) * at(1, k * width + column)).sum::<f64>()
        };
        // The inputs are small enough that no exponential overflows in f64.
        match self.op {
            Op::Softmax => at(0, position).exp() / (0..width).map(|c| at(0, row * width + c).exp()).sum::<f64>(),
            Op::BiasGelu => gelu(at(0, position) + at(1, column)),
            Op::Matmul => product(),
            Op::LinearGelu => gelu(product() + at(2, column)),
            Op::Add => at(0, position) + at(1, position),
            Op::RmsNorm => {
                let square = (0..width).map(|c| at(0, row * width + c).powi(2)).sum::<f64>() / width as f64;
                at(0, position) / (square + f64::from(EPS)).sqrt() * at(1, column)
            }
            Op::Sum => inputs[0].iter().copied().map(f64::from).sum(),
            Op::Transpose => at(0, column * self.shapes[0][1] + row),
            Op::MatvecQ4 => {
                let bytes: &[u8] = bytemuck::cast_slice(&inputs[0][position * self.shapes[0][1]..]);
                let weight = |k: usize| {
                    let block = &bytes[k / 32 * 18..];
                    let nibble = block[2 + k % 16] >> (k % 32 / 16 * 4) & 15;
                    (f64::from(nibble) - 8.0) * tilekiln::f16::from_le_bytes([block[0], block[1]]).to_f64()
                };
                (0..self.shapes[1][0]).map(|k| weight(k) * at(1, k)).sum()
            }
            Op::Attention | Op::Decode => {
                let (mut mixed, mut total) = (0.0, 0.0);
                let seen =
                    if self.op == Op::Decode { 0..self.shapes[1][0] } else { row - row % self.shapes[0][1]..row + 1 };
                for key in seen {
                    let score: f64 = (0..width).map(|d| at(0, row * width + d) * at(1, key * width + d)).sum();
                    let weight = (score / (width as f64).sqrt()).exp();
                    mixed += weight * at(2, key * width + column);
                    total += weight;
                }
                mixed / total
            }
        }
    }
}

fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x * x * x)).tanh())
}
