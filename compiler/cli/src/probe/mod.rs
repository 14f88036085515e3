//! Measures a device's ceilings with the kernels of `kernels.rs`. A figure counts only if their results are right.

mod kernels;

use anyhow::{Result, ensure};
use kernels::{BLOCK, LANES, ROUNDS, TRIPS};
use tilekiln::{Device, Tensor};

use crate::arrays::room;
use crate::execute::time;
use crate::verify::is_refusal;

pub const BLOCK_BYTES: u64 = 4 * BLOCK as u64;

/// The launches in a series: about those of one token of a language model.
pub const SERIES: u32 = 320;

/// The barriers in one trip of [`kernels::exchange`]: after the lanes are written, and before they are written again.
const BARRIERS: f64 = 2.0;

/// The words of a buffer repeat after this prime, so that no two neighbouring blocks have one sum.
const PERIOD: usize = 8191;

/// The arithmetic grows until a launch takes this many seconds.
const LONG_LAUNCH: f64 = 0.001;

/// A way through a buffer.
#[derive(Clone, Copy)]
pub enum Reading {
    Stream,
    Interleaved,
    Crowded,
}

/// A rate, with the bytes or the elements that it was measured over.
#[derive(Clone, Copy)]
pub struct Rate {
    pub per_second: f64,
    pub size: u64,
}

pub struct Prober<'a> {
    pub device: &'a Device,
    /// How long each figure is measured for.
    pub seconds: f64,
}

/// Blocks of seeded words, with room for their sums.
struct Buffer {
    words: Tensor<u32>,
    sums: Tensor<u32>,
    expected: Vec<u32>,
}

/// Some blocks of words, and the sum of each.
fn seeded(blocks: usize, seed: u64) -> Result<(Vec<u32>, Vec<u32>)> {
    let (mut random, length) = (fastrand::Rng::with_seed(seed), blocks * BLOCK as usize);
    let mut words = room(length)?;
    words.extend((0..PERIOD).map(|_| random.u32(..)));
    let running = words.iter().scan(0u32, |sum, &word| Some(std::mem::replace(sum, sum.wrapping_add(word))));
    let (before, whole): (Vec<u32>, _) = (running.collect(), words.iter().copied().fold(0, u32::wrapping_add));
    let sum_to = |end: usize| whole.wrapping_mul((end / PERIOD) as u32).wrapping_add(before[end % PERIOD]);
    let sums =
        (0..blocks).map(|block| sum_to((block + 1) * BLOCK as usize).wrapping_sub(sum_to(block * BLOCK as usize)));
    let sums = sums.collect();
    while words.len() < length {
        words.extend_from_within(..words.len().min(length - words.len()));
    }
    Ok((words, sums))
}

impl Buffer {
    fn new(device: &Device, blocks: usize, seed: u64) -> Result<Buffer> {
        // The device refuses a size before the host has paid for it.
        let mut tensor = Tensor::zeros(device, [blocks, BLOCK as usize])?;
        let (words, expected) = seeded(blocks, seed)?;
        tensor.write(&words)?;
        Ok(Buffer { words: tensor, sums: Tensor::zeros(device, [blocks])?, expected })
    }

    fn read(&mut self, reading: Reading) -> tilekiln::Result<()> {
        match reading {
            Reading::Stream => kernels::stream(&self.words, &mut self.sums),
            Reading::Interleaved => kernels::interleaved(&self.words, &mut self.sums),
            Reading::Crowded => kernels::crowded(&self.words, &mut self.sums),
        }
    }

    fn check(&self) -> Result<()> {
        check("a sum", &self.sums.to_vec()?, &self.expected)
    }
}

fn check<T: PartialEq>(what: &str, found: &[T], expected: &[T]) -> Result<()> {
    ensure!(found == expected, "the device got {what} wrong, so its time means nothing");
    Ok(())
}

/// Measures over the blocks in `bytes`, or half as many for as long as the device refuses them.
fn within_limits(bytes: u64, measure: impl Fn(usize) -> Result<Rate>) -> Result<Rate> {
    let mut blocks = (bytes / BLOCK_BYTES).max(1) as usize;
    loop {
        match measure(blocks) {
            Err(error) if blocks > 1 && is_refusal(&error) => blocks /= 2,
            outcome => return outcome,
        }
    }
}

impl Prober<'_> {
    /// The best seconds of `launch`, after one call that loads its code.
    fn best(&self, mut launch: impl FnMut() -> tilekiln::Result<()>) -> Result<f64> {
        launch()?;
        Ok(time(self.device, self.seconds, launch)?.best)
    }

    /// Bytes a second that are read from one buffer.
    pub fn read(&self, reading: Reading, bytes: u64) -> Result<Rate> {
        within_limits(bytes, |blocks| {
            let (mut buffer, size) = (Buffer::new(self.device, blocks, 0)?, blocks as u64 * BLOCK_BYTES);
            let seconds = self.best(|| buffer.read(reading))?;
            buffer.check().map(|()| Rate { per_second: size as f64 / seconds, size })
        })
    }

    /// The same from many buffers, with a launch for each in one plan.
    pub fn read_many(&self, buffers: u64, bytes: u64) -> Result<Rate> {
        within_limits(bytes / buffers, |blocks| {
            let all = (0..buffers).map(|seed| Buffer::new(self.device, blocks, seed));
            let (mut all, size) = (all.collect::<Result<Vec<_>>>()?, buffers * blocks as u64 * BLOCK_BYTES);
            let mut plan = self.device.record(|| all.iter_mut().try_for_each(|one| one.read(Reading::Stream)))?;
            let seconds = self.best(|| plan.run())?;
            all.iter().try_for_each(Buffer::check).map(|()| Rate { per_second: size as f64 / seconds, size })
        })
    }

    /// Bytes a second that are read or written, half each.
    pub fn copy(&self, bytes: u64) -> Result<Rate> {
        within_limits(bytes / 2, |blocks| {
            let zeros = || Tensor::zeros(self.device, [blocks * BLOCK as usize]);
            let (mut x, mut y, size) = (zeros()?, zeros()?, 2 * blocks as u64 * BLOCK_BYTES);
            let (words, _) = seeded(blocks, 0)?;
            x.write(&words)?;
            let seconds = self.best(|| kernels::copy(&x, &mut y))?;
            check("a copy", &y.to_vec()?, &words).map(|()| Rate { per_second: size as f64 / seconds, size })
        })
    }

    /// The seconds of each launch in a series, where each needs the one before: in a plan, and one by one.
    pub fn dispatch(&self) -> Result<[f64; 2]> {
        let (mut count, mut runs) = (Tensor::<u32>::zeros(self.device, [1])?, 0u32);
        let mut series = || (0..SERIES).try_for_each(|_| kernels::tick(&mut count));
        let mut plan = self.device.record(&mut series)?;
        let planned = self.best(|| plan.run().map(|()| runs += 1))?;
        // A tensor that a plan holds costs each launch a lock.
        drop(plan);
        let launched = self.best(|| series().map(|()| runs += 1))?;
        check("a count", &count.to_vec()?, &[runs.wrapping_mul(SERIES)])?;
        Ok([planned, launched].map(|seconds| seconds / f64::from(SERIES)))
    }

    /// The seconds of a barrier in a GPU's workgroup, with its share of passing a value through shared memory.
    pub fn barrier(&self) -> Result<f64> {
        const STEP: i32 = 37;
        let mut y = Tensor::<i32>::zeros(self.device, [LANES as usize])?;
        let mut measure = |rotate: bool| {
            let seconds = self.best(|| kernels::exchange(STEP, rotate, &mut y))?;
            let shift = if rotate { STEP * TRIPS } else { 0 };
            let lanes = (0..LANES).map(|lane| (0..TRIPS).fold((lane + shift) % LANES, |lane, _| (lane ^ STEP) + STEP));
            check("an exchange", &y.to_vec()?, &lanes.collect::<Vec<_>>()).map(|()| seconds)
        };
        Ok((measure(true)? - measure(false)?).max(0.0) / f64::from(TRIPS) / BARRIERS)
    }

    /// Operations a second on f32, of which a multiply-add is two.
    pub fn multiply(&self) -> Result<Rate> {
        let (fused, apart) = (self.multiply_as(true)?, self.multiply_as(false)?);
        Ok(if fused.per_second > apart.per_second { fused } else { apart })
    }

    fn multiply_as(&self, fused: bool) -> Result<Rate> {
        let (chains, depth) = kernels::chains(fused);
        let (steps, mut length) = (ROUNDS * (chains * (depth + 1) - 1), 1 << 10);
        let starts: Vec<f32> = (0..1024u16).map(f32::from).collect();
        loop {
            let x = Tensor::from_slice(self.device, [length], &starts.repeat(length / 1024))?;
            let mut y = Tensor::zeros(self.device, [length])?;
            let mut launch = || kernels::multiply(&x, 1.0, fused, &mut y);
            launch()?;
            if length < 1 << 24 && time(self.device, 8.0 * LONG_LAUNCH, &mut launch)?.best < LONG_LAUNCH {
                length *= 4;
                continue;
            }
            let seconds = time(self.device, self.seconds / 2.0, launch)?.best;
            let expected: Vec<f32> =
                starts.iter().map(|start| start + (ROUNDS * (chains / 2 + depth)) as f32).collect();
            check("a product", &y.to_vec()?, &expected.repeat(length / 1024))?;
            return Ok(Rate { per_second: (2 * steps * length) as f64 / seconds, size: length as u64 });
        }
    }
}
