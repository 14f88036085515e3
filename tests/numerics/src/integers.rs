//! Integer division and shifts, against Rust's, by operands that vary, are uniform, or are constants.

use tilekiln::{Element, Tensor};

use crate::inputs::noise;
use crate::kernels::integers::Instance;
use crate::lane::{Lane, first_faults};
use crate::{Outcome, kernels};

const NAMES: [&str; 9] = ["/", "%", "<<", ">>", "*", "/ uniform", "<< uniform", ">> uniform", "/ constant"];

pub trait Integer: Element + Instance {
    const BITS: u32;

    /// The integer with these low bits.
    fn wrap(value: i128) -> Self;

    fn widen(self) -> i128;

    /// The kernel's rows.
    fn rows(a: Self, b: Self, first: Self) -> [Self; 9];
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            const BITS: u32 = <$type>::BITS;

            fn wrap(value: i128) -> Self {
                value as Self
            }

            fn widen(self) -> i128 {
                self.into()
            }

            fn rows(a: Self, b: Self, first: Self) -> [Self; 9] {
                let over = |b| if b == 0 { 0 } else { a.wrapping_div(b) };
                let listed = kernels::DIVISORS.iter().any(|&divisor| divisor as Self == first);
                [
                    over(b),
                    if b == 0 { a } else { a.wrapping_rem(b) },
                    a.wrapping_shl(b as u32),
                    a.wrapping_shr(b as u32),
                    a.wrapping_mul(b),
                    over(first),
                    a.wrapping_shl(first as u32),
                    a.wrapping_shr(first as u32),
                    if listed { over(first) } else { a },
                ]
            }
        }
    )*};
}

integers!(i8, u8, i16, u16, i32, u32, i64, u64);

/// The length of a row. It leaves a part of a vector over.
const LENGTH: usize = 259;

/// All values of an 8-bit type. Otherwise the constants, the powers of two and their neighbours, and seeded values.
fn divisors<T: Integer>() -> Vec<T> {
    if T::BITS == 8 {
        return (0..256).map(T::wrap).collect();
    }
    let powers = [1, 2, 5, T::BITS / 2, T::BITS * 3 / 4, T::BITS - 2, T::BITS - 1].map(|place| 1i128 << place);
    let near = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]).flat_map(|value| [value, -value]);
    let seeded = noise(6).take(40).map(|bits| i128::from(bits as i64 >> (64 - T::BITS + bits as u32 % T::BITS)));
    kernels::DIVISORS.map(i128::from).into_iter().chain(near).chain(seeded).map(T::wrap).collect()
}

/// The divisors, and then multiples of one of them and their neighbours, where a reciprocal that is off shows first.
fn dividends<T: Integer>(divisors: &[T], divisor: T) -> impl Iterator<Item = T> {
    let step = divisor.widen().abs().max(1);
    let ends = [-1 << (T::BITS - 1), (1 << (T::BITS - 1)) - 1, (1 << T::BITS) - 1];
    let targets = ends.into_iter().chain(noise(7).map(|bits| T::wrap(bits.into()).widen()));
    let multiples = targets.flat_map(move |target| [-1, 0, 1].map(|plus| T::wrap(target / step * step + plus)));
    divisors.iter().copied().chain(multiples).take(LENGTH)
}

pub fn check<T: Integer>(lane: &Lane) -> Outcome {
    let divisors = divisors::<T>();
    let a: Vec<T> = divisors.iter().flat_map(|&divisor| dividends(&divisors, divisor)).collect();
    // The first part of a row meets a different divisor in each lane, and the multiples meet their own.
    let partner =
        |row: usize, column: usize| if column < divisors.len() { (row + column) % divisors.len() } else { row };
    let b: Vec<T> = (0..a.len()).map(|at| divisors[partner(at / LENGTH, at % LENGTH)]).collect();
    let [left, right] = [&a, &b].map(|rows| Tensor::from_slice(&lane.device, [divisors.len(), LENGTH], rows));
    let results = lane.results(&[NAMES.len(), divisors.len(), LENGTH], |y| kernels::integers(&left?, &right?, y))?;
    let truths: Vec<[T; 9]> = (0..a.len()).map(|at| T::rows(a[at], b[at], divisors[at / LENGTH])).collect();
    first_faults(results.chunks(a.len()).enumerate().map(|(row, got)| {
        let at = (0..a.len()).find(|&at| got[at] != truths[at][row])?;
        let right = if row < 5 { b[at] } else { divisors[at / LENGTH] };
        Some(format!("{:?} {} {right:?} = {:?}, not {:?}", a[at], NAMES[row], got[at], truths[at][row]))
    }))
}
