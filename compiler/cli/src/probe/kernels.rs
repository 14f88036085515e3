//! The kernels that measure a device. Each has an exact result that depends on every load and every operation.

use tilekiln::kernel::*;

/// The words of a block, which one task or workgroup reads.
pub const BLOCK: i32 = 1 << 16;
/// The rows of a block that are read side by side, and the words that each gives at a time.
const ROWS: i32 = 16;
const RUN: i32 = 1024;

/// The rounds of [`multiply`].
pub const ROUNDS: usize = 12;

/// The chains of a round, which are a power of three, and the steps of each. Many short ones keep the pipes of a wide
/// rung full. The rung that has no fused multiply-add would spill so many.
pub fn chains(fused: bool) -> (usize, usize) {
    if fused { (27, 4) } else { (9, 12) }
}

/// The lanes and the trips of [`exchange`].
pub const LANES: i32 = 1024;
pub const TRIPS: i32 = 257;

/// Sums each block, from its start to its end.
#[kernel]
pub fn stream(x: &Tensor<u32, G, { BLOCK }>, sums: &mut Tensor<u32, G>) {
    for g in grid(each(G)) {
        let j = whole(BLOCK);
        sums.store(g, x.load((g, j)).sum(j));
    }
}

/// The same, a run of each row in turn.
#[kernel]
pub fn interleaved(x: &Tensor<u32, G, { BLOCK }>, sums: &mut Tensor<u32, G>) {
    sum_rows::<1>(x, sums);
}

/// The same again, with a sum for each row. Those take most of the registers that a GPU's thread can have.
#[kernel]
pub fn crowded(x: &Tensor<u32, G, { BLOCK }>, sums: &mut Tensor<u32, G>) {
    sum_rows::<{ ROWS as usize }>(x, sums);
}

#[helper]
fn sum_rows<const PARTS: usize>(x: &Tensor<u32>, sums: &mut Tensor<u32>) {
    for g in grid(each(x.dim(0))) {
        let j = whole(RUN);
        let mut parts = [zeros::<u32>(j); PARTS];
        for step in each(0..BLOCK / ROWS / RUN) {
            let first = step.index() * RUN + j.index();
            for row in 0..ROWS {
                parts[row as usize % PARTS] += x.load((g, first + row * (BLOCK / ROWS)));
            }
        }
        sums.store(g, parts[1..].iter().fold(parts[0], |sum, &part| sum + part).sum(j));
    }
}

#[kernel]
pub fn copy(x: &Tensor<u32, N>, y: &mut Tensor<u32, N>) {
    for n in grid(N) {
        y.store(n, x.load(n));
    }
}

/// Counts its launches.
#[kernel]
pub fn tick(count: &mut Tensor<u32, 1>) {
    for () in grid(()) {
        count.store(0, count.load(0) + 1);
    }
}

/// Adds `step` to each lane at each trip. With `rotate`, the lanes also move round by it, so that they change threads.
#[kernel(rotate = [false, true])]
pub fn exchange(step: i32, rotate: bool, y: &mut Tensor<i32, { LANES }>) {
    for () in grid(()) {
        let j = whole(LANES);
        let (mut lanes, from) = (j.index(), (j.index() + step) & (LANES - 1));
        for _ in each(0..TRIPS) {
            lanes = if rotate { lanes.at(j, from) } else { lanes } ^ step;
            lanes += step;
        }
        y.store(j, lanes);
    }
}

/// With `one` at 1, each round adds `chains / 2 + steps`. A rung with no fused multiply-add is faster without `fused`.
#[kernel(fused = [true, false], tile(n = 1024))]
pub fn multiply(x: &Tensor<f32, N>, one: f32, fused: bool, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        let mut value = x.load(n);
        for _ in each(0..ROUNDS as i32) {
            value = round(value, one, fused);
        }
        y.store(n, value);
    }
}

/// The chains part from one tile and meet in one, so that they share a loop and run side by side.
fn round(value: Tile<f32>, one: Tile<f32>, fused: bool) -> Tile<f32> {
    let step = |a: Tile<f32>, b: Tile<f32>, c: Tile<f32>| if fused { a.mul_add(b, c) } else { a * b + c };
    let (count, steps) = chains(fused);
    let chain = |number: usize| step(value, one, full((), number as f32));
    let mut chains: Vec<_> =
        (1..=count).map(|number| (1..steps).fold(chain(number), |x, _| step(x, one, one))).collect();
    while chains.len() > 1 {
        // Of three numbers that lie evenly apart, `a - b + c` is the middle one.
        chains = chains.chunks(3).map(|three| step(step(three[0], -one, three[1]), -one, three[2])).collect();
    }
    chains[0]
}
