//! Times blocks of kernels as one fused launch, and as one launch for each kernel.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tilekiln::{Device, Result, Tensor};

use crate::Fallible;
use crate::kernels::matmul;
use crate::layers::*;

/// One block's best times.
pub struct Timing {
    pub name: String,
    pub fused_ms: f64,
    pub apart_ms: f64,
    /// The least speed-up that is aimed for.
    pub aim: f64,
}

/// Fusing must not make a block markedly slower.
const NO_LOSS: f64 = 0.9;

/// Times every block.
pub fn time_all(device: &Device, duration: Duration) -> Fallible<Vec<Timing>> {
    let bench = Bench { device, duration, seed: Cell::new(0) };
    let mut timings = vec![bench.chain(1 << 24)?];
    for shape in [[4096, 4096], [64, 4096], [32, 1 << 17]] {
        timings.extend(bench.norms(shape)?);
    }
    for sizes in [[512, 1024, 2048], [1, 2048, 4096]] {
        timings.extend(bench.projections(sizes)?);
    }
    Ok(timings)
}

struct Bench<'a> {
    device: &'a Device,
    duration: Duration,
    /// The seed of the latest input.
    seed: Cell<u64>,
}

impl Bench<'_> {
    fn chain(&self, length: usize) -> Fallible<Timing> {
        let x = self.input([length])?;
        let (mut a, mut b) = (self.zeros([length])?, self.zeros([length])?);
        let name = format!("five pointwise kernels, {length}");
        self.race(name, 3.5, &[length], |is_fused, y| {
            if is_fused {
                return chain(&x, y);
            }
            scale_shift(&x, 3.0, 0.5, &mut a)?;
            leaky_relu(&a, &mut b)?;
            scale_shift(&b, 2.0, -1.0, &mut a)?;
            hard_swish(&a, &mut b)?;
            scale_shift(&b, 0.5, 0.25, y)
        })
    }

    fn norms(&self, shape @ [m, n]: [usize; 2]) -> Fallible<[Timing; 2]> {
        let (x, delta, weight) = (self.input(shape)?, self.input(shape)?, self.input([n])?);
        let (mut sum, mut normed) = (self.zeros(shape)?, self.zeros(shape)?);
        let mut codes = Tensor::<i8>::zeros(self.device, shape)?;
        let by_rows = self.race(format!("add, rms_norm, quantise, {m} x {n}"), NO_LOSS, &[m], |is_fused, steps| {
            if is_fused {
                return add_norm_quantise(&x, &delta, &weight, &mut sum, &mut codes, steps);
            }
            add(&x, &delta, &mut sum)?;
            rms_norm(&sum, &weight, &mut normed)?;
            quantise(&normed, &mut codes, steps)
        })?;
        let name = format!("rms_norm, quantise blocks, {m} x {n}");
        let by_blocks = self.race(name, NO_LOSS, &[m, n / 32], |is_fused, steps| {
            if is_fused {
                return norm_quantise_blocks(&x, &weight, &mut codes, steps);
            }
            rms_norm(&x, &weight, &mut normed)?;
            quantise_blocks(&normed, &mut codes, steps)
        })?;
        Ok([by_rows, by_blocks])
    }

    fn projections(&self, [m, k, n]: [usize; 3]) -> Fallible<[Timing; 2]> {
        let (x, w_gate, w_up) = (self.input([m, k])?, self.input([k, n])?, self.input([k, n])?);
        let (mut gate, mut up) = (self.zeros([m, n])?, self.zeros([m, n])?);
        let gated = self.race(format!("gate, up, SwiGLU, {m} x {k} x {n}"), NO_LOSS, &[m, n], |is_fused, y| {
            if is_fused {
                return gate_up_swiglu(&x, &w_gate, &w_up, y);
            }
            matmul(&x, &w_gate, &mut gate)?;
            matmul(&x, &w_up, &mut up)?;
            swiglu(&gate, &up, y)
        })?;
        let paired = self.race(format!("gate and up, {m} x {k} x {n}"), NO_LOSS, &[m, n], |is_fused, up| {
            if is_fused {
                return gate_and_up(&x, &w_gate, &w_up, &mut gate, up);
            }
            matmul(&x, &w_gate, &mut gate)?;
            matmul(&x, &w_up, up)
        })?;
        Ok([gated, paired])
    }

    /// The two forms take turns, so that both meet the same noise. The fused one must be one grid, and they must agree.
    fn race(
        &self,
        name: String,
        aim: f64,
        shape: &[usize],
        mut run: impl FnMut(bool, &mut Tensor<f32>) -> Result<()>,
    ) -> Fallible<Timing> {
        const RUNS_A_TURN: usize = 3;
        let (mut outputs, mut best) = ([self.zeros(shape)?, self.zeros(shape)?], [f64::INFINITY; 2]);
        let began = Instant::now();
        while best[0].is_infinite() || began.elapsed() < self.duration {
            for form in [[0; RUNS_A_TURN], [1; RUNS_A_TURN]].concat() {
                let start = Instant::now();
                run(form == 1, &mut outputs[form])?;
                self.device.sync()?;
                best[form] = best[form].min(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        if let Some(launch) = self.device.last_launch().filter(|launch| launch.grids != 1) {
            return Err(format!("{name} is not fused: {launch}").into());
        }
        let (apart, fused) = (outputs[0].to_vec()?, outputs[1].to_vec()?);
        let allowed = crate::workloads::TOLERANCE as f32 * apart.iter().fold(0.0, |most, value| value.abs().max(most));
        if allowed == 0.0 || !apart.iter().zip(&fused).all(|(a, b)| (a - b).abs() <= allowed) {
            return Err(format!("{name} gives another result fused").into());
        }
        Ok(Timing { name, fused_ms: best[1], apart_ms: best[0], aim })
    }

    fn input<const RANK: usize>(&self, shape: [usize; RANK]) -> Result<Tensor<f32>> {
        self.seed.set(self.seed.get() + 1);
        let mut random = fastrand::Rng::with_seed(self.seed.get());
        let data: Vec<f32> = (0..shape.iter().product::<usize>()).map(|_| random.f32() * 2.0 - 1.0).collect();
        Tensor::from_slice(self.device, shape, &data)
    }

    fn zeros(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<f32>> {
        Tensor::zeros(self.device, shape.as_ref())
    }
}
