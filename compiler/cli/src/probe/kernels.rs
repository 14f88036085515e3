//! The kernels that measure a device. Each has an exact result that depends on every load and every operation.

use tilekiln::kernel::*;

/// The words of a block, which one task or workgroup reads.
pub const BLOCK: i32 = 1 << 16;
/// The rows of a block that are read side by side, and the words that each gives at a time.
const ROWS: i32 = 16;
const RUN: i32 = 1024;

/// The multiply-adds of [`multiply`] for each element: rounds of some independent chains.
pub const ROUNDS: i32 = 16;
pub const CHAINS: usize = 3;
pub const DEPTH: usize = 24;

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
        sums.store(g, total(&parts).sum(j));
    }
}

fn total<T: Number>(parts: &[Tile<T>]) -> Tile<T> {
    parts[1..].iter().fold(parts[0], |sum, &part| sum + part)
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

/// With `one` at 1, each step adds 1 to its chain. A rung that has no fused multiply-add is faster without `fused`.
#[kernel(fused = [true, false], tile(n = 1024))]
pub fn multiply(x: &Tensor<f32, N>, one: f32, fused: bool, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        let mut chains: [Tile<f32>; CHAINS] = std::array::from_fn(|chain| x.load(n) + chain as f32);
        for _ in each(0..ROUNDS) {
            chains = chains.map(|chain| advance(chain, one, fused));
        }
        y.store(n, total(&chains));
    }
}

fn advance(chain: Tile<f32>, one: Tile<f32>, fused: bool) -> Tile<f32> {
    (0..DEPTH).fold(chain, |chain, _| if fused { chain.mul_add(one, one) } else { chain * one + one })
}
