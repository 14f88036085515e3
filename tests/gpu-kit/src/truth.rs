//! What each kernel takes, and a row of its right answer in f64. This file also builds alone, for its tests.

/// A kernel at one size.
#[derive(Clone, Copy)]
pub enum Problem {
    Matmul { m: usize, k: usize, n: usize },
    LinearGelu { m: usize, k: usize, n: usize },
    Attention { heads: usize, length: usize, width: usize },
    Softmax { rows: usize, columns: usize },
    BiasGelu { rows: usize, columns: usize },
    Add { length: usize },
    RmsNorm { rows: usize, columns: usize },
    Sum { length: usize },
    Transpose { rows: usize, columns: usize },
    Decode { heads: usize, length: usize, width: usize },
    MatvecQ4 { rows: usize, columns: usize },
}

/// Some rows of the right answer, each with its number.
pub struct Sample(Vec<(usize, Vec<f64>)>);

/// What rms_norm adds to a mean square.
pub const EPS: f32 = 1e-5;

/// What attention multiplies its scores by.
pub fn scale(width: usize) -> f32 {
    (width as f32).sqrt().recip()
}

impl Problem {
    pub fn new(kernel: &str, sizes: &[usize]) -> Option<Problem> {
        Some(match (kernel, sizes) {
            ("matmul", &[m, k, n]) => Problem::Matmul { m, k, n },
            ("linear_gelu", &[m, k, n]) => Problem::LinearGelu { m, k, n },
            ("attention", &[heads, length, width]) => Problem::Attention { heads, length, width },
            ("softmax", &[rows, columns]) => Problem::Softmax { rows, columns },
            ("bias_gelu", &[rows, columns]) => Problem::BiasGelu { rows, columns },
            ("add", &[length]) => Problem::Add { length },
            ("rms_norm", &[rows, columns]) => Problem::RmsNorm { rows, columns },
            ("sum", &[length]) => Problem::Sum { length },
            ("transpose", &[rows, columns]) => Problem::Transpose { rows, columns },
            ("decode", &[heads, length, width]) => Problem::Decode { heads, length, width },
            ("matvec_q4", &[rows, columns]) if columns % 32 == 0 => Problem::MatvecQ4 { rows, columns },
            _ => return None,
        })
    }

    /// The shapes of the inputs, and that of the output.
    pub fn shapes(self) -> (Vec<Vec<usize>>, Vec<usize>) {
        match self {
            Problem::Matmul { m, k, n } => (vec![vec![m, k], vec![k, n]], vec![m, n]),
            Problem::LinearGelu { m, k, n } => (vec![vec![m, k], vec![k, n], vec![n]], vec![m, n]),
            Problem::Attention { heads, length, width } => {
                (vec![vec![heads, length, width]; 3], vec![heads, length, width])
            }
            Problem::Softmax { rows, columns } => (vec![vec![rows, columns]], vec![rows, columns]),
            Problem::BiasGelu { rows, columns } | Problem::RmsNorm { rows, columns } => {
                (vec![vec![rows, columns], vec![columns]], vec![rows, columns])
            }
            Problem::Add { length } => (vec![vec![length]; 2], vec![length]),
            Problem::Sum { length } => (vec![vec![length]], vec![1]),
            Problem::Transpose { rows, columns } => (vec![vec![rows, columns]], vec![columns, rows]),
            Problem::Decode { heads, length, width } => {
                (vec![vec![heads, width], vec![1, length, width], vec![1, length, width]], vec![heads, width])
            }
            Problem::MatvecQ4 { rows, columns } => (vec![vec![rows, columns], vec![columns]], vec![rows]),
        }
    }

    /// The first input in GGUF's Q4_0, with its shape, if the kernel takes that. Every scale is an eighth.
    pub fn blocks(self, inputs: &[Vec<f32>]) -> ([usize; 3], Vec<u8>) {
        let Problem::MatvecQ4 { rows, columns } = self else { return ([0; 3], Vec::new()) };
        let nibble = |weight: f32| ((weight * 8.0).floor() + 8.0) as u8;
        let bytes = inputs[0].chunks(32).flat_map(|block| {
            [0x00, 0x30].into_iter().chain((0..16).map(move |j| nibble(block[j]) | (nibble(block[j + 16]) << 4)))
        });
        ([rows, columns / 32, 18], bytes.collect())
    }

    /// The tolerance, where the kernel rounds more than its type does. The quantised product rounds its vector to bytes.
    pub fn tolerance(self) -> Option<f64> {
        matches!(self, Problem::MatvecQ4 { .. }).then_some(2e-2)
    }

    /// The first row, the last, and one from each of many equal bands, so that tiles and places within them vary.
    pub fn sample(self, inputs: &[Vec<f32>]) -> Sample {
        let rows: usize = self.shapes().1.iter().rev().skip(1).product();
        let bands = if matches!(self, Problem::Matmul { .. } | Problem::LinearGelu { .. }) { 64 } else { 512 };
        let (band, mut random) = (rows.div_ceil(bands), fastrand::Rng::with_seed(1));
        let numbers = (0..rows).step_by(band).map(|start| random.usize(start..rows.min(start + band)));
        Sample(numbers.chain([0, rows - 1]).map(|number| (number, self.row(inputs, number))).collect())
    }

    fn row(self, inputs: &[Vec<f32>], number: usize) -> Vec<f64> {
        let own = |width: usize| inputs[0][number * width..][..width].iter().map(|&x| f64::from(x)).collect::<Vec<_>>();
        match self {
            Problem::Matmul { k, n, .. } => weigh(&own(k), &inputs[1], n),
            Problem::LinearGelu { k, n, .. } => bias_gelu(&weigh(&own(k), &inputs[1], n), &inputs[2]),
            Problem::Softmax { columns, .. } => softmax(&own(columns)),
            Problem::BiasGelu { columns, .. } => bias_gelu(&own(columns), &inputs[1]),
            Problem::Attention { length, width, .. } => {
                let seen = number / length * length * width..(number + 1) * width;
                attend(&own(width), &inputs[1][seen.clone()], &inputs[2][seen])
            }
            Problem::Decode { width, .. } => attend(&own(width), &inputs[1], &inputs[2]),
            Problem::Add { length } => own(length).iter().zip(&inputs[1]).map(|(a, &b)| a + f64::from(b)).collect(),
            Problem::Sum { length } => vec![own(length).iter().sum()],
            Problem::Transpose { columns, .. } => {
                inputs[0][number..].iter().step_by(columns).map(|&x| x.into()).collect()
            }
            Problem::RmsNorm { columns, .. } => {
                let row = own(columns);
                let rms = (row.iter().map(|x| x * x).sum::<f64>() / columns as f64 + f64::from(EPS)).sqrt();
                row.iter().zip(&inputs[1]).map(|(x, &weight)| x / rms * f64::from(weight)).collect()
            }
            Problem::MatvecQ4 { columns, .. } => {
                let term = |(&weight, &x): (&f32, &f32)| f64::from((weight * 8.0).floor() / 8.0) * f64::from(x);
                inputs[0].chunks(columns).map(|row| row.iter().zip(&inputs[1]).map(term).sum()).collect()
            }
        }
    }
}

impl Sample {
    /// The largest error in the sampled rows, as a share of its row's largest element. It must be within `tolerance`,
    /// and every element of `output` must be finite.
    pub fn check<T: Copy + Into<f32>>(&self, output: &[T], tolerance: f64) -> Result<f64, String> {
        if let Some(at) = output.iter().position(|&element| !element.into().is_finite()) {
            return Err(format!("wrong answer: element {at} is {}, or was never written", output[at].into()));
        }
        let mut worst = 0.0f64;
        for (number, row) in &self.0 {
            let largest = row.iter().fold(f64::MIN_POSITIVE, |largest, want| want.abs().max(largest));
            for (column, (&got, want)) in output[number * row.len()..].iter().zip(row).enumerate() {
                let got: f32 = got.into();
                worst = worst.max((f64::from(got) - want).abs() / largest);
                if worst > tolerance {
                    return Err(format!("wrong answer: row {number}, column {column} is {got}, but should be {want}"));
                }
            }
        }
        Ok(worst)
    }
}

/// The sum of a matrix's rows, each times its weight.
fn weigh(weights: &[f64], matrix: &[f32], width: usize) -> Vec<f64> {
    let mut sums = vec![0.0; width];
    for (weight, row) in weights.iter().zip(matrix.chunks(width)) {
        sums.iter_mut().zip(row).for_each(|(sum, &element)| *sum += weight * f64::from(element));
    }
    sums
}

fn attend(query: &[f64], keys: &[f32], values: &[f32]) -> Vec<f64> {
    let score = |key: &[f32]| key.iter().zip(query).map(|(&k, q)| f64::from(k) * q).sum::<f64>();
    let scores: Vec<f64> = keys.chunks(query.len()).map(|key| score(key) * f64::from(scale(query.len()))).collect();
    weigh(&softmax(&scores), values, query.len())
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let max = row.iter().copied().fold(f64::MIN, f64::max);
    let sum: f64 = row.iter().map(|x| (x - max).exp()).sum();
    row.iter().map(|x| (x - max).exp() / sum).collect()
}

fn bias_gelu(row: &[f64], bias: &[f32]) -> Vec<f64> {
    let gelu = |x: f64| 0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x * x * x)).tanh());
    row.iter().zip(bias).map(|(x, &bias)| gelu(x + f64::from(bias))).collect()
}
