//! Every pair of types, against Rust's `as`. Each word is read as each type.

use tilekiln::{Element, bf16, f16};

use crate::inputs::{around, is_ordinary, noise, same};
use crate::kernels::narrow_casts::Instance;
use crate::lane::{Lane, first_faults};
use crate::{Outcome, kernels};

const TYPES: [&str; 13] = ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "f16", "bf16", "f32", "i64", "u64", "f64"];
/// The first this many have at most 32 bits.
const NARROW: usize = 10;

/// A number cast to each type, as the kernels store it.
macro_rules! to_all {
    ($value:expr) => {{
        let value = $value;
        [
            u64::from(value as f64 != 0.0),
            (value as i8 as u32).into(),
            (value as u8).into(),
            (value as i16 as u32).into(),
            (value as u16).into(),
            (value as i32 as u32).into(),
            (value as u32).into(),
            f16::from_f32(value as f32).to_f32().to_bits().into(),
            bf16::from_f32(value as f32).to_f32().to_bits().into(),
            (value as f32).to_bits().into(),
            value as i64 as u64,
            value as u64,
            (value as f64).to_bits(),
        ]
    }};
}

/// The casts of a word, by the numbers of their source and their target.
fn truths(word: u64) -> [[u64; 13]; 13] {
    [
        to_all!(word & 1),
        to_all!(word as i8),
        to_all!(word as u8),
        to_all!(word as i16),
        to_all!(word as u16),
        to_all!(word as i32),
        to_all!(word as u32),
        to_all!(f16::from_bits(word as u16).to_f32()),
        to_all!(bf16::from_bits(word as u16).to_f32()),
        to_all!(f32::from_bits(word as u32)),
        to_all!(word as i64),
        to_all!(word),
        to_all!(f64::from_bits(word)),
    ]
}

/// The value of a stored result, if its type is a float.
fn float(target: usize, bits: u64) -> Option<f64> {
    match TYPES[target] {
        "f16" | "bf16" | "f32" => Some(f32::from_bits(bits as u32).into()),
        "f64" => Some(f64::from_bits(bits)),
        _ => None,
    }
}

/// Words that are edges as integers or as floats: the ends of each range, and the ties of each rounding.
fn edge_words() -> Vec<u64> {
    let powers = [-150, -149, -134, -133, -126, -25, -24, -14, -1, 0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 127, 128];
    let ties = [8, 11, 24].into_iter().flat_map(|digits| [1.0, 3.0].map(|odd| 1.0 + libm::ldexp(odd, -digits)));
    let factors: Vec<f64> = ties.clone().chain(ties.map(|tie| 3.0 - tie)).chain([1.0, 1.5]).collect();
    let centres = powers.into_iter().flat_map(|power| factors.iter().map(move |&factor| libm::ldexp(factor, power)));
    let centres: Vec<f64> = centres.chain([0.0, 127.0, 255.0, 32767.0, 65535.0, f64::INFINITY]).collect();
    let singles = around::<f32>(centres.clone(), 1).into_iter().map(|value| value.to_bits().into());
    let doubles = around::<f64>(centres.clone(), 1).into_iter().map(f64::to_bits);
    let whole = centres.iter().filter(|&&centre| centre >= 1.0).map(|&centre| centre as u64);
    let integers = whole.flat_map(|word| [word - 1, word, word.wrapping_add(1), word.wrapping_neg()]);
    singles.chain(doubles).chain(integers).collect()
}

/// The edges, and words whose low 16 bits take every `step`th value.
fn words(step: usize) -> Vec<u64> {
    let seeded = (0..1 << 16).step_by(step).zip(noise(8)).map(|(low, bits)| (bits >> (bits % 4 * 12)) << 16 | low);
    edge_words().into_iter().chain(seeded).collect()
}

fn compare(lane: &Lane, words: &[u64], results: &[u64], pairs: Vec<(usize, usize)>) -> Outcome {
    let (mut faults, wgsl) = (vec![None; pairs.len()], lane.is_wgsl());
    for (column, &word) in words.iter().enumerate() {
        let truths = truths(word);
        for (row, &(source, target)) in pairs.iter().enumerate() {
            let (got, truth) = (results[row * words.len() + column], truths[source][target]);
            if got == truth {
                continue;
            }
            let excused = match float(target, got).zip(float(target, truth)) {
                Some((got, truth)) => same(got, truth),
                // WGSL may flush a subnormal before it compares it with zero.
                None => wgsl && target == 0 && !is_ordinary::<f32>(f64::from_bits(truths[source][12])),
            };
            if !excused {
                let (source, target) = (TYPES[source], TYPES[target]);
                faults[row]
                    .get_or_insert_with(|| format!("{word:#x} from {source} to {target} is {got:#x}, not {truth:#x}"));
            }
        }
    }
    first_faults(faults)
}

fn pairs(narrow: bool) -> Vec<(usize, usize)> {
    let all = (0..TYPES.len()).flat_map(|source| (0..TYPES.len()).map(move |target| (source, target)));
    all.filter(|&(source, target)| (source < NARROW && target < NARROW) == narrow).collect()
}

fn to_narrow<T: Element + Instance>(lane: &Lane, words: &[u64], read: fn(u64) -> T) -> Outcome<Vec<u32>> {
    let x = lane.list(&words.iter().copied().map(read).collect::<Vec<_>>())?;
    lane.results(&[NARROW, words.len()], |y| kernels::narrow_casts(&x, y))
}

pub fn narrow(lane: &Lane) -> Outcome {
    let words = words(1);
    let results = [
        to_narrow(lane, &words, |word| word & 1 != 0)?,
        to_narrow(lane, &words, |word| word as i8)?,
        to_narrow(lane, &words, |word| word as u8)?,
        to_narrow(lane, &words, |word| word as i16)?,
        to_narrow(lane, &words, |word| word as u16)?,
        to_narrow(lane, &words, |word| word as i32)?,
        to_narrow(lane, &words, |word| word as u32)?,
        to_narrow(lane, &words, |word| f16::from_bits(word as u16))?,
        to_narrow(lane, &words, |word| bf16::from_bits(word as u16))?,
        to_narrow(lane, &words, |word| f32::from_bits(word as u32))?,
    ];
    compare(lane, &words, &results.into_iter().flatten().map(u64::from).collect::<Vec<_>>(), pairs(true))
}

pub fn wide(lane: &Lane) -> Outcome {
    let (words, pairs) = (words(13), pairs(false));
    let x = lane.list(&words)?;
    let results = lane.results(&[pairs.len(), words.len()], |y| kernels::wide_casts(&x, y))?;
    compare(lane, &words, &results, pairs)
}
