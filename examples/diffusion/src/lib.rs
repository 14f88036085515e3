//! A diffusion sampler whose steps are recorded once, and replayed for each sample.

pub mod kernels;

use tilekiln::{Device, Plan, Result, Tensor};

/// The steps from noise to data.
pub const STEPS: u32 = 8;
/// The standard deviation of the data about their means.
pub const SPREAD: f32 = 0.25;

/// How a step is taken.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// Along the velocity, so that the first noise decides the sample.
    Euler,
    /// With this much fresh noise at each step.
    Stochastic { churn: f32 },
}

/// A recorded sampler. The sample stays on the device from one step to the next.
pub struct Sampler {
    pub plan: Plan,
    x: Tensor<f32>,
    seed: Tensor<u32>,
}

impl Sampler {
    /// Records the steps for data with these means.
    pub fn new(device: &Device, mean: &[f32], method: Method) -> Result<Sampler> {
        let mean = Tensor::from_slice(device, [mean.len()], mean)?;
        let (mut x, seed) = (Tensor::zeros(device, mean.shape())?, Tensor::zeros(device, [1])?);
        let dt = 1.0 / STEPS as f32;
        let plan = device.record(|| {
            (0..STEPS).try_for_each(|step| {
                let t = step as f32 * dt;
                match method {
                    Method::Euler => kernels::euler_step(&mut x, &mean, SPREAD, t, dt),
                    Method::Stochastic { churn } => {
                        kernels::stochastic_step(&mut x, &mean, SPREAD, t, dt, churn, &seed, 1 + step)
                    }
                }
            })
        })?;
        Ok(Sampler { plan, x, seed })
    }

    /// The sample for a seed. It starts from the seed's own noise, unless some is given.
    pub fn sample(&mut self, seed: u32, noise: Option<&[f32]>) -> Result<Vec<f32>> {
        self.seed.write(&[seed])?;
        match noise {
            Some(noise) => self.x.write(noise)?,
            None => kernels::normal(&self.seed, 0, &mut self.x)?,
        }
        self.plan.run()?;
        self.x.to_vec()
    }
}

/// The means of a picture, row by row: a bright ring on a dark ground, from -1 to 1.
pub fn ring(rows: usize, columns: usize) -> Vec<f32> {
    let centred = |place: usize, length: usize| (2 * place + 1) as f32 / length as f32 - 1.0;
    let pixel = |place: usize| {
        let (y, x) = (centred(place / columns, rows), centred(place % columns, columns));
        (1.0 - 10.0 * ((x * x + y * y).sqrt() - 0.65).abs()).max(-1.0)
    };
    (0..rows * columns).map(pixel).collect()
}
