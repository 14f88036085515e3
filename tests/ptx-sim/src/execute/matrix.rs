//! The matrix instructions, with the fragment layouts of the PTX manual.
//!
//! All the layouts are built from one tile: 8 rows of 16 bytes, of which a register holds word `lane % 4` of row
//! `lane / 4`. `a` is a grid of such tiles, listed down and then across. `b` is a row of them, each tile row being a
//! column of the matrix. In `c` and `d` a lane has columns `2 * (lane % 4)` and the next, of row `lane / 4` and then of
//! the row 8 below.

use std::sync::LazyLock;

use super::access::Addresses;
use super::report::{Finding, Step};
use super::{Machine, Registers};
use crate::FaultKind;
use crate::numeric::{Format, NEAREST, single, single_bits};
use crate::program::{Address, Lanes, Matrix, Multiply, Order, Slot, Space};
use crate::types::{F32, Type};

const ALL: u32 = u32::MAX;

/// Every f16 as an f32; a look-up is several times faster than the conversion.
pub(super) static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..1 << 16).map(|bits| Format::F16.widen(bits) as f32).collect());

impl Machine<'_> {
    pub(super) fn matrix(&mut self, registers: &mut Registers, op: &Matrix) -> Step {
        match *op {
            Matrix::Load { address, ref outputs, transpose } => {
                let rows = self.rows(registers, address, outputs.len(), "read")?;
                for (index, &output) in outputs.iter().enumerate() {
                    let mut tile = [0; 32];
                    for (words, lane) in tile.chunks_mut(4).zip(8 * index..) {
                        let bytes = self.read(&rows, lane, 16, self.stamp(lane, Order::Weak).by_warp())?;
                        for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
                            *word = u32::from_le_bytes(*bytes).into();
                        }
                    }
                    registers.write(output, ALL, &if transpose { transposed(&tile) } else { tile });
                }
                self.count(&rows, 16, false);
            }
            Matrix::Store { address, ref inputs, transpose } => {
                let rows = self.rows(registers, address, inputs.len(), "write")?;
                for (index, &input) in inputs.iter().enumerate() {
                    let tile = registers.read(input, ALL)?;
                    let tile = if transpose { transposed(tile) } else { *tile };
                    for (words, lane) in tile.as_chunks::<4>().0.iter().zip(8 * index..) {
                        let bytes = words.map(|word| (word as u32).to_le_bytes());
                        self.write(&rows, lane, bytes.as_flattened(), self.stamp(lane, Order::Weak).by_warp())?;
                    }
                }
                self.count(&rows, 16, true);
            }
            Matrix::Transpose { output, input } => {
                registers.write(output, ALL, &transposed(registers.read(input, ALL)?))
            }
            Matrix::Multiply(ref op) => multiply(registers, op)?,
        }
        Ok(())
    }

    /// The addresses of the rows of `count` tiles, one from each of the first lanes.
    fn rows(&self, registers: &Registers, address: Address, count: usize, verb: &'static str) -> Step<Addresses> {
        let rows = self.addresses(registers, address, ALL >> (32 - 8 * count))?;
        rows.check_alignment(16, verb)?;
        match rows.lanes & !rows.lanes_in(Space::Shared) {
            0 => Ok(rows),
            outside => {
                let detail = "a matrix row is not in shared memory".into();
                Finding::at(outside.trailing_zeros() as usize, FaultKind::OutOfBounds, detail)
            }
        }
    }
}

/// Transposes a tile of 8 by 8 elements of 16 bits.
fn transposed(tile: &Lanes) -> Lanes {
    let mut result = [0; 32];
    for (down, across) in (0..16).map(|index| (index / 4, index % 4)) {
        // Two words that lie one above the other are a square of four elements.
        let (upper, lower) = (tile[8 * down + across], tile[8 * down + 4 + across]);
        result[8 * across + down] = upper & 0xffff | (lower & 0xffff) << 16;
        result[8 * across + 4 + down] = upper >> 16 | lower & 0xffff_0000;
    }
    result
}

/// Sums the products in f32, and then adds `c`. Each product is exact there, and for bytes so is their sum.
fn multiply(registers: &mut Registers, op: &Multiply) -> Step {
    // Both operands are stored with the contracted index first.
    let (mut a, mut b) = ([[0.0; 16]; 32], [[0.0; 8]; 32]);
    unpack(registers, &op.a, op.elements[0], op.rows / 8, &mut a)?;
    unpack(registers, &op.b, op.elements[1], 1, &mut b)?;
    let mut sums = [[0.0; 8]; 16];
    for (rows, top) in sums[..op.rows].as_chunks_mut::<4>().0.iter_mut().zip([0, 4, 8, 12]) {
        let mut block = [[0.0; 8]; 4];
        for (a, b) in a[..op.depth].iter().zip(&b) {
            for (sums, a) in block.iter_mut().zip(&a[top..top + 4]) {
                sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
            }
        }
        *rows = block;
    }

    // In row-major order, each 8 rows are one pair of elements for each lane.
    let pairs = sums.as_flattened().as_chunks::<2>().0.as_chunks::<32>().0;
    let mut results = [[0; 32]; 4];
    for (index, (&slot, results)) in op.c.iter().zip(&mut results).enumerate() {
        let lanes = results.iter_mut().zip(registers.read(slot, ALL)?);
        if op.accumulator == Type::Pair(Format::F16) {
            let add = |bits, sum: f32| Format::F16.round(Format::F16.widen(bits) + f64::from(sum), NEAREST);
            lanes.zip(&pairs[index]).for_each(|((d, &c), &[low, high])| *d = add(c, low) | add(c >> 16, high) << 16);
            continue;
        }
        let lanes = lanes.zip(pairs[index / 2].iter().map(|pair| pair[index % 2]));
        match op.accumulator {
            F32 => lanes.for_each(|((d, &c), sum)| *d = single_bits(single(c) + sum)),
            _ if op.saturate => {
                lanes.for_each(|((d, &c), sum)| *d = ((c as i32).saturating_add(sum as i32) as u32).into())
            }
            _ => lanes.for_each(|((d, &c), sum)| *d = ((c as i32).wrapping_add(sum as i32) as u32).into()),
        }
    }
    op.d.iter().zip(&results).for_each(|(&slot, results)| registers.write(slot, ALL, results));
    Ok(())
}

/// Spreads the tiles in `slots`, of which `down` lie below one another, into `matrix[contracted][other]`.
fn unpack<const N: usize>(
    registers: &Registers,
    slots: &[Slot],
    of: Type,
    down: usize,
    matrix: &mut [[f32; N]; 32],
) -> Step {
    for (index, &slot) in slots.iter().enumerate() {
        let (tile, across, top) = (registers.read(slot, ALL)?, index / down, 8 * (index % down));
        match of {
            Type::Float(Format::F16) => {
                let halves = &HALVES[..1 << 16];
                spread::<N, 2>(tile, across, top, matrix, |bits| halves[bits as u16 as usize]);
            }
            Type::Float(Format::Bf16) => spread::<N, 2>(tile, across, top, matrix, |bits| single(bits << 16)),
            // The tensor core ignores the low 13 bits of a tf32.
            F32 => spread::<N, 1>(tile, across, top, matrix, |bits| single(bits & !0x1fff)),
            Type::Signed(_) => spread::<N, 4>(tile, across, top, matrix, |bits| (bits as i8).into()),
            _ => spread::<N, 4>(tile, across, top, matrix, |bits| (bits as u8).into()),
        }
    }
    Ok(())
}

#[inline(always)]
fn spread<const N: usize, const PER_WORD: usize>(
    tile: &Lanes,
    across: usize,
    top: usize,
    matrix: &mut [[f32; N]; 32],
    value: impl Fn(u64) -> f32,
) {
    for (index, line) in matrix[4 * PER_WORD * across..][..4 * PER_WORD].iter_mut().enumerate() {
        let (word, shift) = (index / PER_WORD, 32 / PER_WORD * (index % PER_WORD));
        for (row, element) in line[top..top + 8].iter_mut().enumerate() {
            *element = value(tile[4 * row + word] >> shift);
        }
    }
}
