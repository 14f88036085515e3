//! Evaluates a tile of bytes as [words](crate::plan::ByteDot), four elements to a lane.
//!
//! Loads, sums and bitwise operations work on whole words. Any other tile is assembled from its elements. The bytes past
//! the axis' end hold anything.

use std::collections::HashMap;

use tilekiln_ir::{Axis, BinaryOp, CompareOp, Coord, Op, TensorId, Value};
use tilekiln_passes::Roles;

use super::Lowering;
use super::nest::{Lanes, Point};
use super::window::Run;
use crate::plan::{WINDOW, has_whole_windows, word_operands};
use crate::vector::{Address, Binary, Expr, Lane, Memory, Mode, Reg, Stmt, Type};

pub const WORDS: Type = Type { lane: Lane::I32, vector: true };

/// Which words to evaluate.
#[derive(Clone, Copy)]
pub struct Request<'p> {
    /// The axis along which they lie.
    pub axis: Axis,
    /// The first byte. If the lanes are on `axis` too, each takes a word, and `left` counts the bytes that are left.
    pub point: &'p Point,
    /// The words for each lane: one, or with lanes across `axis` the four of a window.
    pub count: u32,
    /// The place in scratch of four vectors to assemble them in.
    pub stage: u64,
}

/// Vectors of words, and a number that has yet to be added to each byte. A bias often cancels that.
type Pending = (Vec<Reg>, u8);

impl Lowering<'_> {
    /// The words of a tile, with `bias` added to each byte.
    pub(super) fn words(&mut self, value: Value, request: &Request, bias: i32) -> Vec<Reg> {
        let (words, plus) = self.pending(value, request, &mut HashMap::new());
        self.settle((words, plus.wrapping_add(bias as u8)))
    }

    /// Words that hold one byte throughout.
    pub(super) fn repeated(&mut self, byte: u8) -> Reg {
        self.b.constant(WORDS, u32::from_le_bytes([byte; 4]).into())
    }

    fn settle(&mut self, (words, plus): Pending) -> Vec<Reg> {
        if plus == 0 { words } else { self.with_byte(Binary::AddBytes, words, plus) }
    }

    fn with_byte(&mut self, op: Binary, words: Vec<Reg>, byte: u8) -> Vec<Reg> {
        let operand = self.repeated(byte);
        words.into_iter().map(|word| self.b.binary(op, word, operand)).collect()
    }

    fn pending(&mut self, value: Value, request: &Request, known: &mut HashMap<Value, Pending>) -> Pending {
        if let Some(words) = known.get(&value) {
            return words.clone();
        }
        let data = &self.kernel.values[value];
        let direct = self.is_inline(value) && word_operands(self.kernel, value).is_some();
        let words = match data.op {
            _ if !data.axes.contains(&request.axis) => {
                let element = self.eval(value, &mut request.point.clone());
                let byte = self.b.with(Binary::And, element, 0xff);
                let word = self.b.with(Binary::Mul, byte, 0x0101_0101);
                (vec![self.b.splat(word); request.count as usize], 0)
            }
            Op::Load { tensor, ref index, .. } if direct => (self.load_words(value, tensor, index, request), 0),
            Op::Cast(a) | Op::Bitcast(a) | Op::Broadcast(a, _) if direct => self.pending(a, request, known),
            Op::Binary(op, a, b) if direct => {
                let left = self.pending(a, request, known);
                match (op, self.kernel.constant(b).map(|constant| constant.bits as u8)) {
                    (BinaryOp::Add, Some(term)) => (left.0, left.1.wrapping_add(term)),
                    (BinaryOp::Sub, Some(term)) => (left.0, left.1.wrapping_sub(term)),
                    (BinaryOp::Shl | BinaryOp::Shr, Some(amount)) => {
                        self.shift_bytes(op, data.dtype.is_signed(), left, amount % 8)
                    }
                    _ => {
                        let right = self.pending(b, request, known);
                        (self.combine_bytes(op, left, right), 0)
                    }
                }
            }
            _ => (self.assemble(value, request), 0),
        };
        known.insert(value, words.clone());
        words
    }

    fn combine_bytes(&mut self, op: BinaryOp, left: Pending, right: Pending) -> Vec<Reg> {
        let op = match op {
            BinaryOp::Add => Binary::AddBytes,
            BinaryOp::Sub => Binary::SubBytes,
            BinaryOp::And => Binary::And,
            BinaryOp::Or => Binary::Or,
            _ => Binary::Xor,
        };
        let (left, right) = (self.settle(left), self.settle(right));
        left.into_iter().zip(right).map(|(a, b)| self.b.binary(op, a, b)).collect()
    }

    fn shift_bytes(&mut self, op: BinaryOp, signed: bool, words: Pending, amount: u8) -> Pending {
        let (shift, kept) =
            if op == BinaryOp::Shl { (Binary::Shl, 0xff << amount) } else { (Binary::ShrUnsigned, 0xff >> amount) };
        let shifted = self.settle(words).into_iter().map(|word| self.b.with(shift, word, amount)).collect();
        let own = self.with_byte(Binary::And, shifted, kept);
        // Flipping the sign bit and then subtracting it extends it.
        let sign: u8 = if signed && op == BinaryOp::Shr { 0x80 >> amount } else { 0 };
        (self.with_byte(Binary::Xor, own, sign), sign.wrapping_neg())
    }

    fn load_words(&mut self, value: Value, tensor: TensorId, index: &[Coord], request: &Request) -> Vec<Reg> {
        let Request { axis, point, count, stage } = *request;
        let width = 4 * self.b.rung.lanes;
        let lanes = self.varies(value, point).filter(|_| Roles::contiguous(self.kernel, index).contains(&axis));
        match lanes {
            Some(Lanes { axis: along, left: Some(left) }) if along == axis => {
                if let Some((site, _)) =
                    self.locate_runs(tensor, index, point, None, Run { length: width, alive: true })
                {
                    let full = self.b.is(left, CompareOp::Ge, width);
                    let valid = self.b.binary(Binary::And, site.valid, full);
                    let load =
                        |this: &mut Self| this.b.pinned(WORDS, Expr::Load(Memory::Full, site.address, Mode::All));
                    return vec![self.either(Lane::I32, valid, load, |this| this.assemble(value, request)[0])];
                }
            }
            Some(lanes) if 4 * count == WINDOW => {
                let run = Run { length: WINDOW, alive: has_whole_windows(self.kernel, axis) };
                if let Some((site, apart)) = self.locate_runs(tensor, index, point, Some(lanes), run) {
                    self.prefetch_records(tensor, index, point);
                    self.branch(site.valid, |_| {}, |this| this.stage_windows(value, request, lanes));
                    let (first, staged) =
                        (self.b.pointer(site.address), self.b.with(Binary::Add, self.scratch, stage as f64));
                    let (first, close) = (self.b.select(site.valid, first, staged), self.b.int(WINDOW.into()));
                    let apart = self.b.select(site.valid, apart, close);
                    return self.windows(first, apart, lanes, self.b.known_int(site.valid) != Some(1)).into();
                }
            }
            _ => {}
        }
        self.assemble(value, request)
    }

    /// The place of a request's first byte, and the bytes from there to the axis' end.
    fn rest(&mut self, request: &Request) -> (Reg, Reg) {
        let (first, extent) = (self.place(request.point, request.axis), self.span(request.axis).extent);
        (first, self.b.binary(Binary::Sub, extent, first))
    }

    /// Copies each live lane's window to the stage, a byte at a time.
    fn stage_windows(&mut self, value: Value, request: &Request, lanes: Lanes) {
        let ((first, left), zero) = (self.rest(request), self.b.int(0));
        let count = self.b.with(Binary::Min, left, WINDOW);
        self.each_lane(request.point, lanes, &mut |this, (lane, point)| {
            let window = this.slot(request.stage, lane, WINDOW);
            let window = this.b.pointer(window);
            this.count(zero, count, 1, &mut |this, byte| {
                let place = this.b.binary(Binary::Add, first, byte);
                let element = this.eval(value, &mut point.at(request.axis, place, 0));
                this.b.push(Stmt::Store(
                    Memory::U8,
                    Address { index: Some(byte), ..Address::at(window) },
                    Mode::All,
                    element,
                ));
            });
        });
    }

    /// Builds words from elements that have a lane each.
    fn assemble(&mut self, value: Value, request: &Request) -> Vec<Reg> {
        let (Request { axis, point, count, stage }, width) = (*request, self.b.rung.lanes);
        let ((first, left), zero) = (self.rest(request), self.b.int(0));
        if point.lanes.is_some_and(|lanes| lanes.axis == axis) {
            let bytes = self.b.with(Binary::Min, left, 4 * width);
            self.count(zero, bytes, width, &mut |this, done| {
                let (place, left) = (this.b.binary(Binary::Add, first, done), this.b.binary(Binary::Sub, left, done));
                let mut point = point.with_lanes(Some(Lanes { axis, left: Some(left) })).at(axis, place, 0);
                let elements = this.eval(value, &mut point);
                let (elements, address) = (this.b.splat(elements), this.slot(stage, done, 1));
                this.b.push(Stmt::Store(Memory::U8, address, Mode::All, elements));
            });
            let address = self.slot(stage, zero, 1);
            return vec![self.reload(WORDS, address, true)];
        }
        let (last, alive) = (self.b.with(Binary::Sub, left, 1), has_whole_windows(self.kernel, axis));
        let mut words = vec![self.b.constant(Type::scalar(Lane::I32), 0); count as usize];
        for byte in 0..4 * count {
            // Past the end, the last element is read again.
            let step = if alive { self.b.int(byte.into()) } else { self.b.with(Binary::Min, last, byte) };
            let place = self.b.binary(Binary::Add, first, step);
            let mut element = self.eval(value, &mut point.at(axis, place, 0));
            if self.kernel.values[value].dtype.is_signed() && byte % 4 < 3 {
                element = self.b.with(Binary::And, element, 0xff);
            }
            let (shifted, word) = (self.b.with(Binary::Shl, element, byte % 4 * 8), &mut words[byte as usize / 4]);
            *word = self.b.binary(Binary::Or, *word, shifted);
        }
        words.into_iter().map(|word| self.b.splat(word)).collect()
    }
}
