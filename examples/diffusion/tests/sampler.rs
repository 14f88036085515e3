//! The sampler gives the same bits wherever the semantics promise them, and samples of the right distribution.

use diffusion::{Method, SPREAD, STEPS, Sampler, kernels, ring};
use tilekiln::{Device, ErrorKind, Result, Tensor};

const CHURN: f32 = 1.0;

/// The interpreter, each CPU rung that this machine has, and the GPUs. Only `wgpu` may round in its own way.
fn devices() -> Result<Vec<Device>> {
    let mut devices = vec![Device::by_name("reference")?];
    for rung in ["x86-64-v4", "x86-64-v3", "x86-64-v2", "aarch64"] {
        match Device::by_name(&format!("cpu:{rung}")) {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tilekiln_lanes::say_not_run(rung, &error.to_string())
            }
            device => devices.push(device?),
        }
    }
    assert!(devices.len() > 1, "every machine has a base rung");
    if tilekiln_lanes::wanted() {
        devices.extend([Device::by_name("cuda:sm_80")?, Device::by_name("cuda:sm_75")?, Device::by_name("wgpu")?]);
    }
    Ok(devices)
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

fn is_near(found: &[f32], expected: &[f32], tolerance: f32) -> bool {
    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= tolerance)
}

/// The velocity at `t` is `mean + slope * (x - t * mean)`.
fn slope(t: f32) -> f32 {
    let (data, noise) = (t * SPREAD * SPREAD, 1.0 - t);
    (data - noise) / (t * data + noise * noise)
}

fn times() -> impl Iterator<Item = (f32, f32)> {
    (0..STEPS).map(|step| (step as f32 / STEPS as f32, 1.0 / STEPS as f32))
}

#[test]
fn euler_has_the_bits_of_plain_rust() -> Result<()> {
    let mean = ring(17, 31);
    // `randn` is bounded and not exact, so every device starts from the same noise.
    let (cpu, mut noise) = (Device::cpu()?, Tensor::zeros(&Device::cpu()?, [mean.len()])?);
    kernels::normal(&Tensor::from_slice(&cpu, [1], &[7u32])?, 0, &mut noise)?;
    let noise = noise.to_vec()?;
    let solve = |(&x, &mean): (&f32, &f32)| times().fold(x, |x, (t, dt)| x + (mean + slope(t) * (x - t * mean)) * dt);
    let expected: Vec<f32> = noise.iter().zip(&mean).map(solve).collect();
    for device in devices()? {
        let mut sampler = Sampler::new(&device, &mean, Method::Euler)?;
        assert_eq!(sampler.plan.launches().len(), 8);
        // The interpreter runs kernels as they were written.
        let is_fused = sampler.plan.launches().iter().all(|launch| (launch.grids, launch.temp_bytes) == (1, 0));
        assert_eq!(is_fused, device.name() != "reference", "{device}");
        for _ in 0..2 {
            let sample = sampler.sample(0, Some(&noise))?;
            let agrees = if device.name() == "wgpu" {
                is_near(&sample, &expected, 1e-5)
            } else {
                bits(&sample) == bits(&expected)
            };
            assert!(agrees, "{device}");
        }
    }
    Ok(())
}

#[test]
fn every_target_draws_the_same_random_bits() -> Result<()> {
    let draw = |device: &Device, seed: u32, draw: u32| {
        let mut x = Tensor::zeros(device, [203])?;
        kernels::uniform(&Tensor::from_slice(device, [1], &[seed])?, draw, &mut x)?;
        x.to_vec()
    };
    let (cpu, keys) = (Device::cpu()?, [(0, 0), (0, 1), (u32::MAX, 8)]);
    // Philox4x32-10's published first word for a key and a counter of zero is 0x6627e8d5.
    assert_eq!(draw(&cpu, 0, 0)?[0], 0x66_27e8 as f32 / 16_777_216.0);
    assert_ne!(draw(&cpu, 0, 0)?, draw(&cpu, 0, 1)?);
    for device in devices()? {
        for (seed, number) in keys {
            assert_eq!(bits(&draw(&device, seed, number)?), bits(&draw(&cpu, seed, number)?), "{device}");
        }
    }
    Ok(())
}

#[test]
fn a_stochastic_plan_follows_its_seed_on_every_target() -> Result<()> {
    let (mean, method) = (ring(7, 11), Method::Stochastic { churn: CHURN });
    let mut sampler = Sampler::new(&Device::cpu()?, &mean, method)?;
    let expected = [sampler.sample(1, None)?, sampler.sample(2, None)?];
    assert!(!is_near(&expected[0], &expected[1], 0.1));
    for device in devices()? {
        let mut sampler = Sampler::new(&device, &mean, method)?;
        let samples = [sampler.sample(1, None)?, sampler.sample(2, None)?, sampler.sample(1, None)?];
        // WGSL promises a cosine only to 2^-9.
        let tolerance = if device.name() == "wgpu" { 1e-2 } else { 1e-4 };
        assert!(
            is_near(&samples[0], &expected[0], tolerance) && is_near(&samples[1], &expected[1], tolerance),
            "{device}"
        );
        assert_eq!(bits(&samples[0]), bits(&samples[2]), "{device}");
    }
    Ok(())
}

#[test]
fn samples_have_the_mean_and_the_variance_that_the_steps_imply() -> Result<()> {
    let mean = ring(300, 300);
    for (method, churn) in [(Method::Euler, 0.0), (Method::Stochastic { churn: CHURN }, CHURN)] {
        // Each step scales the distance from `t * mean`, and adds independent noise.
        let expected = times().fold(1.0, |variance, (t, dt)| {
            let gain = 1.0 + (slope(t) + churn * (t * slope(t) - 1.0)) * dt;
            variance * gain * gain + 2.0 * churn * (1.0 - t) * dt
        });
        let sample = Sampler::new(&Device::cpu()?, &mean, method)?.sample(3, None)?;
        let errors = sample.iter().zip(&mean).map(|(sample, mean)| f64::from(sample - mean));
        let [bias, variance] = [1, 2].map(|power| errors.clone().map(|error| error.powi(power)).sum::<f64>() / 9e4);
        // Both bounds are over four standard errors.
        assert!(
            bias.abs() < 0.005 && (variance / f64::from(expected) - 1.0).abs() < 0.02,
            "{bias}, {variance}, {expected}"
        );
    }
    Ok(())
}
