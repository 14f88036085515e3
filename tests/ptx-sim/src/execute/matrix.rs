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
use crate::numeric::{Format, NEAREST, single};
use crate::program::{Address, Lanes, Matrix, Multiply, Order, Slot, Space};
use crate::types::{F32, S32, Type};

const ALL: u32 = u32::MAX;

/// Every f16 as an f32; a look-up is several times faster than the conversion.
static HALVES: LazyLock<Vec<f32>> = LazyLock::new(|| (0..1 << 16).map(|bits| Format::F16.widen(bits) as f32).collect());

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
    let element = |row: usize, column: usize| tile[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    std::array::from_fn(|lane| element(2 * (lane % 4), lane / 4) | element(2 * (lane % 4) + 1, lane / 4) << 16)
}

/// Sums in f64, which is exact for the integer types, and rounds once.
fn multiply(registers: &mut Registers, op: &Multiply) -> Step {
    // Both operands are stored with the contracted index first.
    let (mut a, mut b) = ([[0.0; 16]; 32], [[0.0; 8]; 32]);
    unpack(registers, &op.a, op.elements[0], op.rows / 8, &mut a)?;
    unpack(registers, &op.b, op.elements[1], 1, &mut b)?;

    // A lane's elements of `c` and `d` are `sums[2 * lane + index % 2 + 64 * (index / 2)]` in row-major order.
    let mut sums = [[0.0; 8]; 16];
    let place = |lane: usize, index: usize| 2 * lane + index % 2 + 64 * (index / 2);
    let flat = sums.as_flattened_mut();
    for (index, &slot) in op.c.iter().enumerate() {
        for (lane, &bits) in registers.read(slot, ALL)?.iter().enumerate() {
            match op.accumulator {
                F32 => flat[place(lane, index)] = single(bits).into(),
                S32 => flat[place(lane, index)] = (bits as i32).into(),
                _ => {
                    (0..2).for_each(|half| flat[place(lane, 2 * index + half)] = Format::F16.widen(bits >> (16 * half)))
                }
            }
        }
    }
    for (row, sums) in sums[..op.rows].iter_mut().enumerate() {
        let mut row_sums = *sums;
        for (a, b) in a.iter().zip(&b).take(op.depth) {
            row_sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a[row] * b);
        }
        *sums = row_sums;
    }
    let flat = sums.as_flattened();
    for (index, &slot) in op.d.iter().enumerate() {
        let results = std::array::from_fn(|lane| match op.accumulator {
            F32 => Format::F32.round(flat[place(lane, index)], NEAREST),
            S32 if op.saturate => (flat[place(lane, index)] as i32 as u32).into(),
            S32 => (flat[place(lane, index)] as i64 as u32).into(),
            _ => {
                (0..2).map(|half| Format::F16.round(flat[place(lane, 2 * index + half)], NEAREST) << (16 * half)).sum()
            }
        });
        registers.write(slot, ALL, &results);
    }
    Ok(())
}

/// Spreads the tiles in `slots`, of which `down` lie below one another, into `matrix[contracted][other]`.
fn unpack<const N: usize>(
    registers: &Registers,
    slots: &[Slot],
    of: Type,
    down: usize,
    matrix: &mut [[f64; N]; 32],
) -> Step {
    for (index, &slot) in slots.iter().enumerate() {
        let (tile, across, top) = (registers.read(slot, ALL)?, index / down, 8 * (index % down));
        match of {
            Type::Float(Format::F16) => {
                let halves = &HALVES[..1 << 16];
                spread::<N, 2>(tile, across, top, matrix, |bits| halves[bits as u16 as usize].into());
            }
            Type::Float(Format::Bf16) => spread::<N, 2>(tile, across, top, matrix, |bits| Format::Bf16.widen(bits)),
            // The tensor core ignores the low 13 bits of a tf32.
            F32 => spread::<N, 1>(tile, across, top, matrix, |bits| single(bits & !0x1fff).into()),
            Type::Signed(_) => spread::<N, 4>(tile, across, top, matrix, |bits| (bits as i8).into()),
            _ => spread::<N, 4>(tile, across, top, matrix, |bits| (bits as u8).into()),
        }
    }
    Ok(())
}

#[inline]
fn spread<const N: usize, const PER_WORD: usize>(
    tile: &Lanes,
    across: usize,
    top: usize,
    matrix: &mut [[f64; N]; 32],
    value: impl Fn(u64) -> f64,
) {
    for (index, line) in matrix[4 * PER_WORD * across..][..4 * PER_WORD].iter_mut().enumerate() {
        let (word, shift) = (index / PER_WORD, 32 / PER_WORD * (index % PER_WORD));
        for (row, element) in line[top..top + 8].iter_mut().enumerate() {
            *element = value(tile[4 * row + word] >> shift);
        }
    }
}
