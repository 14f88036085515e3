//! The packing and the inner loops of [dots of bytes](crate::plan::ByteDot).

use tilekiln_ir::{Axis, BinaryOp, CompareOp, DType, Op, Value};
use tilekiln_passes::Roles;

use super::nest::{Body, Lanes, Point, Sweep};
use super::words::{Request, WORDS};
use super::{Lowering, arithmetic};
use crate::plan::{Buffer, ByteDot, Packing, WINDOW, capacity, has_whole_windows, word_operands};
use crate::vector::{Binary, Lane, Products, Reg, Type, Unary};

/// A dot of bytes, with its places in scratch.
pub type Bytes<'a> = (&'a ByteDot, &'a Packing);

impl<'a> Lowering<'a> {
    /// The plan of a value, if it is a dot that takes words.
    pub(super) fn byte_dot(&self, value: Value) -> Option<Bytes<'a>> {
        self.plan.storage.byte_dots.get(&value).zip(self.plan.packings.get(&value))
    }

    /// Packs the packed factor, and computes the correction.
    pub(super) fn pack(&mut self, (dot, packing): Bytes<'a>) {
        let (lanes, axis) = (dot.packed_lanes, dot.axis);
        let across = (lanes != axis).then_some(lanes);
        let windowed = across.is_some() && self.loads_along(dot.packed, axis, 6);
        let (count, unroll) = if windowed { (WINDOW / 4, 1) } else { (1, 4) };
        let mut kept = &self.kernel.values[dot.packed].axes - &dot.others;
        kept.remove(&axis);
        self.nest(&kept, across, Sweep::masked(unroll), &mut |this, points| {
            let sums: Vec<Reg> = points.iter().map(|_| this.accumulator(BinaryOp::Add, DType::I32, true)).collect();
            this.each_word(
                dot,
                if across.is_some() { count } else { this.b.rung.lanes },
                &mut |this, (inner, word)| {
                    for (point, &sum) in points.iter().zip(&sums) {
                        let (bytes, left) = this.bytes_at(axis, &point.join(&inner), word);
                        let request = Request { axis, point: &bytes, count, stage: packing.stage };
                        for (number, words) in (0..).zip(this.words(dot.packed, &request, 0)) {
                            let words = this.clear_dead_bytes(axis, words, left, across.map(|_| number));
                            this.put_words(dot, dot.packed, &packing.words, &bytes.at(axis, word, number), words);
                            if dot.bias != 0 {
                                let ones = this.repeated(1);
                                this.accumulate(dot, ones, words, sum);
                            }
                        }
                    }
                },
            );
            for (point, &sum) in points.iter().zip(&sums).filter(|_| dot.bias != 0) {
                let sum = this.b.copy(sum);
                let sum = if across.is_some() { sum } else { this.fold_lanes(BinaryOp::Add, DType::I32, sum) };
                let (correction, address) =
                    (this.b.with(Binary::Mul, sum, -dot.bias), this.address_in(&packing.correction, point));
                this.spill(address, correction);
            }
        });
        self.b.freeze_memory();
    }

    /// Whether a tile is computed, a word at a time, from a load that steps through memory along an axis.
    fn loads_along(&self, value: Value, axis: Axis, depth: u32) -> bool {
        match &self.kernel.values[value].op {
            _ if depth == 0 || !self.is_inline(value) => false,
            Op::Load { index, .. } => Roles::contiguous(self.kernel, index).contains(&axis),
            _ => word_operands(self.kernel, value).into_iter().flatten().any(|a| self.loads_along(a, axis, depth - 1)),
        }
    }

    /// Visits every `step`th word at each place of the other contracted axes, with the word's number.
    fn each_word(&mut self, dot: &ByteDot, step: u32, body: Body<'_, 'a, (Point, Reg)>) {
        let (zero, extent) = (self.b.int(0), self.span(dot.axis).extent);
        let rounded = self.b.with(Binary::Add, extent, 3);
        let words = self.b.with(Binary::Shr, rounded, 2);
        self.each(&dot.others, &Point::default(), &mut |this, inner| {
            this.count(zero, words, step, &mut |this, word| body(this, (inner.clone(), word)));
        });
    }

    /// The point of a word's first byte, and the bytes from there on. A point with no lanes gets them along `axis`.
    fn bytes_at(&mut self, axis: Axis, point: &Point, word: Reg) -> (Point, Reg) {
        let (place, extent) = (self.b.with(Binary::Mul, word, 4), self.span(axis).extent);
        let left = self.b.binary(Binary::Sub, extent, place);
        (point.with_lanes(point.lanes.or(Some(Lanes { axis, left: Some(left) }))).at(axis, place, 0), left)
    }

    /// Keeps the first `left` bytes along an axis. With lanes across it, these words are the `number`th of their lanes.
    fn clear_dead_bytes(&mut self, axis: Axis, words: Reg, left: Reg, number: Option<u32>) -> Reg {
        let first = match number {
            Some(_) if has_whole_windows(self.kernel, axis) => return words,
            Some(number) => self.b.constant(Type::scalar(Lane::I32), (4 * number).into()),
            None => {
                let iota = self.iota();
                self.b.with(Binary::Shl, iota, 2)
            }
        };
        let left = self.b.with(Binary::Min, left, 4 * self.b.rung.lanes);
        let left = self.b.convert(Unary::Convert, left, Lane::I32);
        let (alive, none) = (self.b.binary(Binary::Sub, left, first), self.b.number(first, 0.0));
        let mask = (1..=4).fold(none, |fewer, count| {
            let (enough, mask) = (self.b.is(alive, CompareOp::Ge, count), u32::MAX >> (32 - 8 * count));
            let mask = self.b.number(none, mask.into());
            self.b.select(enough, mask, fewer)
        });
        self.b.binary(Binary::And, words, mask)
    }

    /// A factor's words as the instruction takes them: as they are, or as their even and their odd bytes in 16 bits.
    fn parts(&mut self, dot: &ByteDot, factor: Value, words: Reg) -> Vec<Reg> {
        if dot.products != Products::Shorts {
            return vec![words];
        }
        if self.kernel.values[factor].dtype.is_signed() {
            return [self.b.with(Binary::Shl, words, 8), words].map(|high| self.b.unary(Unary::HighBytes, high)).into();
        }
        [words, self.b.with(Binary::ShrUnsigned, words, 8)].map(|low| self.b.with(Binary::And, low, 0x00ff_00ff)).into()
    }

    fn put_words(&mut self, dot: &ByteDot, factor: Value, buffers: &[Buffer], point: &Point, words: Reg) {
        for (buffer, part) in buffers.iter().zip(self.parts(dot, factor, words)) {
            let address = self.address_in(buffer, point);
            self.spill(address, part);
        }
    }

    /// Reads a buffer of words: a vector if the point has the buffer's own lanes, and else one word.
    fn get_words(&mut self, buffer: &Buffer, point: &Point, fresh: bool) -> Reg {
        let vector = point.lanes.zip(buffer.strides.first()).is_some_and(|(lanes, first)| lanes.axis == first.0);
        let address = self.address_in(buffer, point);
        self.reload(Type { vector, ..WORDS }, address, fresh)
    }

    fn product(&mut self, dot: &ByteDot, streamed: Reg, packed: Reg, sum: Reg) -> Reg {
        let [a, b] = if dot.packed_first { [packed, streamed] } else { [streamed, packed] };
        self.b.products(dot.products, [a, b, sum])
    }

    fn accumulate(&mut self, dot: &ByteDot, streamed: Reg, packed: Reg, sum: Reg) {
        let old = self.b.copy(sum);
        let new = self.product(dot, streamed, packed, old);
        self.b.assign(sum, new);
    }

    /// Takes the bias out of a sum of products.
    pub(super) fn corrected(&mut self, (dot, packing): Bytes<'a>, point: &Point, sum: Reg) -> Reg {
        if dot.bias == 0 {
            return sum;
        }
        let correction = self.get_words(&packing.correction, point, false);
        self.b.binary(Binary::Add, sum, correction)
    }

    /// Packs a block of the streamed factor's rows along `axis`.
    pub(super) fn pack_rows(&mut self, (dot, packing): Bytes<'a>, axis: Axis, rows: &[Point]) {
        let (zero, count) = (self.b.int(0), self.b.int(rows.len() as i64));
        let [first, last] = [0, rows.len() - 1].map(|row| self.place(&rows[row], axis));
        self.count(zero, count, 1, &mut |this, row| {
            let place = this.b.binary(Binary::Add, first, row);
            let point = rows[0].at(axis, this.b.binary(Binary::Min, place, last), 0);
            this.each_word(dot, this.b.rung.lanes, &mut |this, (inner, word)| {
                let (bytes, _) = this.bytes_at(dot.axis, &point.join(&inner), word);
                let request = Request { axis: dot.axis, point: &bytes, count: 1, stage: packing.stage };
                let words = this.words(dot.streamed, &request, dot.bias)[0];
                this.put_words(dot, dot.streamed, &packing.rows, &bytes.at(axis, row, 0).at(dot.axis, word, 0), words);
            });
        });
    }

    /// Adds the products of the rows that were packed last with some vectors of columns.
    pub(super) fn multiply_rows(&mut self, (dot, packing): Bytes<'a>, axis: Axis, columns: &[Point], sums: &[Reg]) {
        let zero = self.b.int(0);
        self.each_word(dot, 1, &mut |this, (inner, word)| {
            let inner = inner.at(dot.axis, word, 0);
            for (packed, rows) in packing.words.iter().zip(&packing.rows) {
                let right: Vec<Reg> =
                    columns.iter().map(|column| this.get_words(packed, &column.join(&inner), true)).collect();
                for (row, sums) in (0..).zip(sums.chunks(columns.len())) {
                    let left = this.get_words(rows, &inner.at(axis, zero, row), true);
                    right.iter().zip(sums).for_each(|(&right, &sum)| this.accumulate(dot, left, right, sum));
                }
            }
        });
    }

    /// Adds the products of each row of the streamed factor with each of the packed one, with the lanes on the words.
    pub(super) fn multiply_along(&mut self, (dot, packing): Bytes<'a>, [rows, columns]: [&[Point]; 2], sums: &[Reg]) {
        self.each_word(dot, self.b.rung.lanes, &mut |this, (inner, word)| {
            for (row, sums) in rows.iter().zip(sums.chunks(columns.len())) {
                let (bytes, _) = this.bytes_at(dot.axis, &row.join(&inner), word);
                let request = Request { axis: dot.axis, point: &bytes, count: 1, stage: packing.stage };
                let words = this.words(dot.streamed, &request, dot.bias)[0];
                for (left, packed) in this.parts(dot, dot.streamed, words).into_iter().zip(&packing.words) {
                    for (column, &sum) in columns.iter().zip(sums) {
                        let right = this.get_words(packed, &bytes.join(column).at(dot.axis, word, 0), false);
                        this.accumulate(dot, left, right, sum);
                    }
                }
            }
        });
    }

    /// The value of an inline dot at a point.
    pub(super) fn inline_dot(&mut self, value: Value, bytes: Bytes<'a>, acc: Option<Value>, point: &mut Point) -> Reg {
        let ((dot, packing), zero) = (bytes, self.b.int(0));
        let mut sum = match acc {
            Some(acc) => self.eval(acc, point),
            None => self.b.constant(Type::scalar(Lane::I32), 0),
        };
        if point.lanes.is_none_or(|lanes| lanes.axis != dot.lanes) {
            return self.dot_singly(dot, point, sum);
        }
        sum = self.corrected(bytes, point, sum);
        let streamed = point.words.get(&value).cloned().unwrap_or_else(|| self.streamed_words(bytes, point));
        for (word, words) in (0..).zip(streamed) {
            for (left, packed) in self.parts(dot, dot.streamed, words).into_iter().zip(&packing.words) {
                let right = self.get_words(packed, &point.at(dot.axis, zero, word), false);
                sum = self.product(dot, left, right, sum);
            }
        }
        sum
    }

    /// All the words of an inline dot's streamed factor, at a point that has the dot's lanes.
    pub(super) fn streamed_words(&mut self, (dot, packing): Bytes<'a>, point: &Point) -> Vec<Reg> {
        let (zero, length) = (self.b.int(0), capacity(self.kernel, dot.axis));
        let window = |first| {
            let point = &point.at(dot.axis, zero, first);
            self.words(
                dot.streamed,
                &Request { axis: dot.axis, point, count: WINDOW / 4, stage: packing.stage },
                dot.bias,
            )
        };
        (0..length).step_by(WINDOW as usize).flat_map(window).collect()
    }

    /// The same a product at a time, for a consumer that lacks the dot's lanes.
    fn dot_singly(&mut self, dot: &ByteDot, point: &Point, start: Reg) -> Reg {
        let varies = [dot.packed, dot.streamed].iter().any(|&factor| self.varies(factor, point).is_some());
        let point = point.with_lanes(point.lanes.filter(|lanes| varies && lanes.axis != dot.axis));
        let start = if point.lanes.is_some() { self.b.splat(start) } else { start };
        let sum = self.b.copy(start);
        self.each(&[dot.axis].into(), &point, &mut |this, mut point| {
            let [a, b] = [dot.packed, dot.streamed].map(|factor| this.eval(factor, &mut point));
            let (product, old) = (this.b.binary(Binary::Mul, a, b), this.b.copy(sum));
            let new = arithmetic::binary(&mut this.b, BinaryOp::Add, DType::I32, old, product);
            this.b.assign(sum, new);
        });
        self.b.copy(sum)
    }
}
