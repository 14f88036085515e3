//! `sin` and `cos` of f32, from the distance to the nearest multiple of pi.
//!
//! Up to 2^22 the count of half turns is off by at most an eighth, so the fits reach a little past pi / 2. Beyond that
//! the distance means nothing, and only the last clamp keeps a promise.

use std::f64::consts::{FRAC_1_PI, PI};

use super::{add_scaled, bits_of, clamp, float_of, polynomial};
use crate::vector::{Binary, Builder, Reg};

/// sin(r) / r in r^2, which gives the sine on [-1.95, 1.95] within 4.9e-8, from fit.py.
const SIN: [f32; 5] = [1.0, -0.166_666_14, 0.008_332_195, -0.000_197_602_14, 2.518_771_7e-6];
/// cos(r) in r^2 on the same range, within 3.5e-9.
const COS: [f32; 6] = [1.0, -0.499_999_97, 0.041_666_54, -0.001_388_727_2, 2.471_254e-5, -2.534_271_2e-7];

/// The f32 below pi. Every part of pi is then positive, so subtracting no turns keeps the sign of a zero.
const PI_BELOW: f32 = std::f32::consts::PI.next_down();
/// The bits of an f32 that hold its first 12 digits. A product of two such numbers is exact.
const UPPER_HALF: u32 = 0xffff_f000;

pub fn sin(b: &mut Builder, x: Reg) -> Reg {
    periodic(b, x, |b, rest, square| {
        let ratio = polynomial(b, square, &SIN);
        b.binary(Binary::Mul, rest, ratio)
    })
}

pub fn cos(b: &mut Builder, x: Reg) -> Reg {
    periodic(b, x, |b, _, square| polynomial(b, square, &COS))
}

/// A function that changes its sign with each half turn, from what `near` makes of the distance and its square.
fn periodic(b: &mut Builder, x: Reg, near: fn(&mut Builder, Reg, Reg) -> Reg) -> Reg {
    // Next to this number a float's last place is 1, so the sum is rounded, and its lowest bit is the count's.
    let offset = b.number(x, f64::from(3 << 22));
    let shifted = add_scaled(b, x, FRAC_1_PI, offset);
    let turns = b.binary(Binary::Sub, shifted, offset);
    let rest = subtract_turns(b, x, turns);
    let rest = add_scaled(b, turns, f64::from(PI_BELOW) - PI, rest);
    let square = b.binary(Binary::Mul, rest, rest);
    let value = near(b, rest, square);
    let value = clamp(b, value, -1.0, 1.0);
    let [count, bits] = [shifted, value].map(|reg| bits_of(b, reg));
    let sign = b.with(Binary::Shl, count, 31);
    let signed = b.binary(Binary::Xor, bits, sign);
    float_of(b, signed)
}

/// `x - turns * PI_BELOW`, exactly.
fn subtract_turns(b: &mut Builder, x: Reg, turns: Reg) -> Reg {
    if b.rung.fma {
        return add_scaled(b, turns, (-PI_BELOW).into(), x);
    }
    let bits = bits_of(b, turns);
    let upper = b.with(Binary::And, bits, UPPER_HALF);
    let upper = float_of(b, upper);
    let lower = b.binary(Binary::Sub, turns, upper);
    let head = f32::from_bits(PI_BELOW.to_bits() & UPPER_HALF);
    let products = [(upper, head), (lower, head), (upper, PI_BELOW - head), (lower, PI_BELOW - head)];
    products.into_iter().fold(x, |rest, (count, part)| add_scaled(b, count, (-part).into(), rest))
}
