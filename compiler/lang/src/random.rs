//! Random numbers as functions of a seed and a counter, from Philox4x32-10 (Salmon and others, 2011).

use tilekiln_ir::BinaryOp;

use crate::recorder::{Handle, with};
use crate::tensor::Positions;
use crate::tile::Tile;

const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
const ROUNDS: usize = 10;

/// A uniform number in `0.0..1.0` for each element of `counter`. Both arguments are integers of any type.
///
/// The number depends on the seed and the counter alone, and is the same on every device.
///
/// ```
/// #[kernel]
/// pub fn noise(seed: u32, y: &mut Tensor<f32, N>) {
///     for n in grid(N) {
///         y.store(n, rand(seed, n));
///     }
/// }
///
/// // On the host:
/// let mut y = Tensor::<f32>::zeros(&device, [1000])?;
/// noise(7, &mut y)?;
/// assert!((450.0..550.0).contains(&y.to_vec()?.iter().sum::<f32>()));
/// ```
#[track_caller]
pub fn rand(seed: impl Positions, counter: impl Positions) -> Tile<f32> {
    fraction(philox(seed.positions(), counter.positions())[0])
}

/// A standard normal number for each element of `counter`. Both arguments are integers of any type.
#[track_caller]
pub fn randn(seed: impl Positions, counter: impl Positions) -> Tile<f32> {
    let words = philox(seed.positions(), counter.positions());
    // The Box-Muller transform. The logarithm's argument is never zero, and its bounded error must not reach the root.
    let radius = (-2.0 * (1.0 - fraction(words[0])).log()).maximum(0.0).sqrt();
    radius * (std::f32::consts::TAU * fraction(words[1])).cos()
}

/// The top 24 bits, which an f32 holds exactly.
#[track_caller]
fn fraction(word: Tile<u32>) -> Tile<f32> {
    (word >> 8).cast::<i32>().cast::<f32>() * (1.0 / 16_777_216.0)
}

#[track_caller]
fn philox(seed: Handle, counter: Handle) -> [Tile<u32>; 4] {
    let (mut key, [low, high], zero) = (halves(seed), halves(counter), Tile::from(0));
    let mut words = [low, high, zero, zero];
    for _ in 0..ROUNDS {
        words = [
            words[2].binary(BinaryOp::MulHigh, MULTIPLIERS[1]) ^ words[1] ^ key[0],
            words[2] * MULTIPLIERS[1],
            words[0].binary(BinaryOp::MulHigh, MULTIPLIERS[0]) ^ words[3] ^ key[1],
            words[0] * MULTIPLIERS[0],
        ];
        key = [key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]];
    }
    words
}

/// The low and high words of an integer tile as a u64, without 64-bit arithmetic on narrower types.
#[track_caller]
fn halves(tile: Handle) -> [Tile<u32>; 2] {
    let dtype = with(|recorder| recorder.dtype(recorder.value(tile)));
    // A cast reads its operand's type from the IR, so the type that is named here does not matter.
    let integer = Tile::<u64>::new(tile);
    let high = match dtype.bits() {
        64 => (integer.cast::<u64>() >> 32).cast(),
        _ if dtype.is_signed() => (integer.cast::<i32>() >> 31).cast(),
        _ => Tile::from(0),
    };
    [integer.cast(), high]
}
