//! The layouts and the arithmetic of a wgmma.
//!
//! An operand is cut into panels: 8 rows of `a` or columns of `b`, over the whole depth of 32 bytes. A panel is two
//! core matrices, each of 8 pieces of 16 bytes. If the operand is K-major, a piece runs along the depth; if MN-major,
//! across the panel. Warp `w` of the warpgroup has rows `16 * w` and on, and its registers are laid out as for a row of
//! `mma.m16n8` instructions.

use super::Registers;
use super::matrix::HALVES;
use crate::numeric::{Format, single, single_bits};
use crate::program::{Product, Slot};
use crate::tensor_map::swizzled;
use crate::types::{F32, Type};

/// The elements by depth and then by [`PLACES`].
pub type Panel = [[f32; 8]; 32];
pub type Panels = Vec<Panel>;

/// Where a panel keeps each of its 8 lines. The even columns go to one register and the odd ones to the next.
const PLACES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

/// An operand's place in shared memory.
pub struct Descriptor {
    start: u64,
    leading: u64,
    stride: u64,
    swizzle: u32,
    transposed: bool,
}

impl Descriptor {
    pub fn new(bits: u64, transposed: bool) -> Result<Descriptor, String> {
        // The base offset moves the swizzle's pattern, so without one it means nothing.
        if bits >> 49 & 7 != 0 && bits >> 62 != 0 {
            return Err(format!("the descriptor {bits:#018x} has a base offset, which is not simulated"));
        }
        if bits & !0xc00e_3fff_3fff_3fff != 0 {
            return Err(format!("the descriptor {bits:#018x} has bits outside its fields"));
        }
        let [start, leading, stride] = [0, 16, 32].map(|shift| (bits >> shift & 0x3fff) << 4);
        Ok(Descriptor { start, leading, stride, swizzle: [0, 128, 64, 32][(bits >> 62) as usize], transposed })
    }

    /// The address of one of a panel's 16 pieces.
    #[inline]
    pub fn piece(&self, panel: u64, number: u64) -> u64 {
        let (core, line, span) = (number / 8, number % 8, u64::from(self.swizzle));
        let offset = match (span, self.transposed) {
            (0, _) => panel * self.stride + core * self.leading + line * 16,
            (_, false) => panel * self.stride + core * 16 + line * span,
            // Panels lie side by side until they fill the swizzle's span.
            (_, true) => {
                let (atom, within) = ((panel * 16) >> span.trailing_zeros(), (panel * 16) & (span - 1));
                atom * self.leading + within + core * self.stride + line * span
            }
        };
        swizzled(self.start + offset, self.swizzle)
    }
}

pub fn unpack(pieces: &[[u8; 16]; 16], of: Type, transposed: bool, panel: &mut Panel) {
    match of {
        Type::Float(Format::F16) => {
            let halves = &HALVES[..1 << 16];
            spread(pieces, transposed, panel, |bytes| halves[usize::from(u16::from_le_bytes(bytes))]);
        }
        Type::Float(Format::Bf16) => {
            spread(pieces, transposed, panel, |[low, high]| f32::from_le_bytes([0, 0, low, high]))
        }
        // The tensor core ignores the low 13 bits of a tf32.
        F32 => spread(pieces, false, panel, |bytes| f32::from_bits(u32::from_le_bytes(bytes) & !0x1fff)),
        Type::Signed(_) => spread(pieces, false, panel, |[byte]| (byte as i8).into()),
        _ => spread(pieces, false, panel, |[byte]| byte.into()),
    }
}

#[inline(always)]
fn spread<const BYTES: usize>(
    pieces: &[[u8; 16]; 16],
    transposed: bool,
    panel: &mut Panel,
    value: impl Fn([u8; BYTES]) -> f32,
) {
    for (number, piece) in pieces.iter().enumerate() {
        let elements = piece.as_chunks().0.iter().map(|&bytes| value(bytes));
        if transposed {
            elements.zip(PLACES).for_each(|(element, place)| panel[number][place] = element);
        } else {
            let depths = panel[number / 8 * (16 / BYTES)..].iter_mut();
            depths.zip(elements).for_each(|(lines, element)| lines[PLACES[number % 8]] = element);
        }
    }
}

/// Fills the two panels of warp `part` from its four registers, each of which is a core matrix.
pub fn from_registers(registers: &Registers, slots: &[Slot], of: Type, part: usize, a: &mut Panels) {
    a.resize(8, [[0.0; 8]; 32]);
    for half in 0..2 {
        let mut pieces = [[0; 16]; 16];
        let words = [slots[half], slots[half + 2]].into_iter().flat_map(|slot| registers.held(slot));
        let places = pieces.as_flattened_mut().as_chunks_mut().0.iter_mut();
        places.zip(words).for_each(|(bytes, &word)| *bytes = (word as u32).to_le_bytes());
        unpack(&pieces, of, false, &mut a[2 * part + half]);
    }
}

/// Computes the rows of warp `part`. As for `mma`, it sums the products in f32, and then adds the old value.
pub fn multiply(registers: &mut Registers, op: &Product, accumulate: bool, part: usize, a: &[Panel], b: &[Panel]) {
    let kept = if accumulate { u64::MAX } else { 0 };
    let (a, old) = (&a[2 * part..][..2], move |bits: u64| (bits & kept) as i32);
    match op.accumulator {
        F32 => add_products(registers, op, a, b, |bits, sum| single_bits(single(bits & kept) + sum)),
        _ if op.saturate => {
            add_products(registers, op, a, b, |bits, sum| (old(bits).saturating_add(sum as i32) as u32).into())
        }
        _ => add_products(registers, op, a, b, |bits, sum| (old(bits).wrapping_add(sum as i32) as u32).into()),
    }
}

#[inline(always)]
fn add_products(registers: &mut Registers, op: &Product, a: &[Panel], b: &[Panel], add: impl Fn(u64, f32) -> u64) {
    let (depth, sign) = (32 / op.elements[0].bytes(), if op.negate { -1.0 } else { 1.0 });
    for (half, top) in [(0, 0), (0, 4), (1, 0), (1, 4)] {
        // Four rows, with each element repeated to a vector's width once instead of for every panel of `b`.
        let rows: [[[f32; 4]; 4]; 32] =
            std::array::from_fn(|k| std::array::from_fn(|row| [sign * a[half][k][PLACES[top + row]]; 4]));
        for (panel, slots) in b.iter().zip(op.d.as_chunks::<4>().0) {
            for (sums, &slot) in block(&rows[..depth], panel).iter().zip(&slots[2 * half..]) {
                let lanes = &mut registers.held_mut(slot)[4 * top..][..16];
                lanes.iter_mut().zip(sums.as_flattened()).for_each(|(bits, &sum)| *bits = add(*bits, sum));
            }
        }
    }
}

/// Four rows of sums for the even columns, and four for the odd. Inlined, it loses its vectors.
#[inline(never)]
fn block(rows: &[[[f32; 4]; 4]], panel: &Panel) -> [[[f32; 4]; 4]; 2] {
    let mut sums = [[[0.0; 4]; 4]; 2];
    for (rows, columns) in rows.iter().zip(panel) {
        for (sums, columns) in sums.iter_mut().zip(columns.as_chunks::<4>().0) {
            for (sums, row) in sums.iter_mut().zip(rows) {
                *sums = std::array::from_fn(|lane| sums[lane] + row[lane] * columns[lane]);
            }
        }
    }
    sums
}
