//! Shared memory: staging a tile, reading it in any layout, converting between layouts, and gathers.

use tilekiln_ir::{Axis, DType, Value};

use super::{Lowering, Tile};
use crate::atoms::Atoms;
use crate::layout::{Bit, LANE_BITS, Layout, bits_of, images, leading};
use crate::plan::How;
use crate::simt::{Async, Buffer, Inst, Op, Place, Reg, Space, Width};
use crate::swizzle::{Party, Swizzle, Way};

/// The most bytes of a tile that change their layout at a time.
const LARGEST_PIECE: u32 = 32 << 10;

/// A tile in shared memory.
#[derive(Clone)]
pub struct Staged {
    pub dtype: DType,
    pub swizzle: Swizzle,
    /// The bits that number the bytes of a word, if they are packed. The swizzle then arranges words.
    pub word: Vec<Bit>,
    pub buffer: Buffer,
    /// Where the tile starts in its buffer.
    pub start: Reg,
}

/// A part of an address that is known only at run time, with a mask of the bits that it may have.
pub type Shift = (Reg, u32);

impl Lowering<'_> {
    /// A value in shared memory, which it is written to the first time.
    pub(super) fn stage(&mut self, value: Value) -> Staged {
        if let Some(staged) = self.staged.get(&value) {
            return staged.clone();
        }
        let (mut tile, mut word) = (self.tiles[&value][0].clone(), self.plan.word(value));
        // Threads cannot share the writing of a word.
        if !word.iter().all(|bit| tile.bits.contains(bit)) {
            word.clear();
        }
        // Where an element takes a word anyway, widening it once is cheaper than at each use.
        if !self.b.target.warps && word.is_empty() && self.plan.needs[&value].iter().all(|need| need.how != How::Lookup)
        {
            let wide = tile.dtype.accumulator();
            tile.regs.iter_mut().for_each(|reg| *reg = self.b.cast(*reg, tile.dtype, wide));
            tile.dtype = wide;
        }
        let staged = match self.plan.atoms.get(&value) {
            Some(atoms) => {
                let buffer = self.b.buffer(atoms.size(), Atoms::ALIGNMENT);
                let staged = self.put(&tile, word, atoms.swizzle(), buffer);
                self.b.start(Async::Fence);
                staged
            }
            None => self.write(&tile, word, self.plan.readers(value)),
        };
        self.staged.insert(value, staged.clone());
        staged
    }

    fn reader(&self, layout: &Layout, registers: Vec<Bit>) -> Party {
        Party { layout: layout.clone(), registers, matrices: self.b.target.warps }
    }

    /// Writes a tile to a new buffer that suits `parties`, with its bytes packed along `word`.
    pub(super) fn write(&mut self, tile: &Tile, word: Vec<Bit>, mut parties: Vec<Party>) -> Staged {
        let bytes = self.b.target.shared_bytes(tile.dtype);
        let [all, held] = [tile.all_bits(), tile.bits.clone()].map(|bits| leading(&word, &bits).split_off(word.len()));
        parties.insert(0, Party { layout: tile.layout.clone(), registers: held, matrices: false });
        let swizzle = Swizzle::new(&all, bytes, &parties, None);
        let buffer = self.b.buffer(swizzle.size(), Swizzle::ALIGNMENT);
        self.put(tile, word, swizzle, buffer)
    }

    fn put(&mut self, tile: &Tile, word: Vec<Bit>, swizzle: Swizzle, buffer: Buffer) -> Staged {
        let (bytes, held) = (swizzle.bytes, leading(&word, &tile.bits).split_off(word.len()));
        let covered = swizzle.minor.iter().take_while(|bit| held.contains(bit)).count();
        let (bits, packed) = (leading(&swizzle.minor[..covered], &held), word.len());
        let regs = tile.arranged(&leading(&word, &bits));
        let start = self.b.u32(0);
        let staged = Staged { dtype: tile.dtype, swizzle, word, buffer, start };
        let (places, when) =
            (self.shared_places(&staged, &tile.layout, &bits[covered..], (start, 0)), self.owns(&tile.layout));
        for (elements, place) in regs.chunks(1 << (packed + covered)).zip(places) {
            let from = self.b.pack(elements, bytes >> packed);
            self.b.push(Inst::Store { from, place, bytes: bytes << covered, when, contended: false });
        }
        staged
    }

    /// The place of each element that `bits` number, for threads in `layout`.
    pub(super) fn shared_places(&mut self, staged: &Staged, layout: &Layout, bits: &[Bit], shift: Shift) -> Vec<Place> {
        let columns = layout.then(|bit| staged.swizzle.column(bit));
        let own = self.b.apply(&columns, self.thread);
        let (known, shift) = self.b.as_const(shift.0).map_or((0, shift), |known| (known as u32, (self.b.u32(0), 0)));
        // Where a constant has no bit in common with the rest, XOR is addition, which an address does for nothing.
        let varying = columns.iter().fold(shift.1, |mask, column| mask | column);
        let place = |constant: u32| {
            let constant = constant ^ known;
            let twisted = self.b.with(Op::Xor, own, (constant & varying).into());
            let shifted = self.b.xor(twisted, shift.0);
            Place {
                space: Space::Shared(staged.buffer),
                address: self.b.add(staged.start, shifted),
                offset: constant & !varying,
            }
        };
        images(bits.iter().map(|&bit| staged.swizzle.column(bit))).into_iter().map(place).collect()
    }

    /// Reads the elements that `bits` number. Those that come first share an instruction where there is a choice.
    pub(super) fn read(&mut self, staged: &Staged, layout: &Layout, mut bits: Vec<Bit>, shift: Shift) -> Tile {
        let (Swizzle { minor, bytes, .. }, dtype, word) = (&staged.swizzle, staged.dtype, &staged.word);
        bits.retain(|bit| !word.contains(bit));
        let way = self.reader(layout, bits.clone()).way(minor, *bytes);
        let (first, rows) = match way {
            Way::Vector(covered) => (minor[..covered].to_vec(), Vec::new()),
            Way::Matrix => (minor[..minor.len() - 2].to_vec(), layout.0[2..LANE_BITS].to_vec()),
            Way::Transposed(pair) => (vec![pair], vec![Some(pair), layout.0[0], layout.0[1]]),
        };
        let bits = leading(&first, &bits);
        let mut regs = Vec::new();
        if rows.is_empty() {
            let always = self.b.bool(true);
            for place in self.shared_places(staged, layout, &bits[first.len()..], shift) {
                let words = self.b.load(place, bytes << first.len(), always, false);
                regs.extend(self.b.unpack(&words, dtype, bytes >> word.len(), 1 << (word.len() + first.len())));
            }
        } else {
            let matrices = &bits[first.len()..];
            for place in self.matrix_places(staged, layout, &rows, matrices, shift) {
                let to: Vec<Reg> = (0..1 << matrices.len().min(2)).map(|_| self.b.result(Width::B32)).collect();
                self.b.push(Inst::LoadMatrix { to: to.clone(), place, transposed: way != Way::Matrix });
                regs.extend(self.b.unpack(&to, dtype, *bytes, (to.len() << first.len()) as u32));
            }
        }
        Tile { dtype, layout: layout.clone(), bits: leading(word, &bits), regs }
    }

    /// The places of the instructions that move the 8 x 8 matrices which `bits` number, up to four at a time. Each lane
    /// gives the address of one of the `rows` of one matrix.
    pub(super) fn matrix_places(
        &mut self,
        staged: &Staged,
        layout: &Layout,
        rows: &[Option<Bit>],
        bits: &[Bit],
        shift: Shift,
    ) -> Vec<Place> {
        let (matrices, rest) = bits.split_at(bits.len().min(2));
        let addressing = Layout([rows, &[0, 1].map(|at| matrices.get(at).copied()), &layout.0[LANE_BITS..]].concat());
        self.shared_places(staged, &addressing, rest, shift)
    }

    /// The same elements in another layout.
    pub(super) fn convert(&mut self, tile: &Tile, layout: &Layout) -> Tile {
        self.in_pieces(tile, layout, &|this, piece| {
            let bits = layout.registers(piece.all_bits());
            let (staged, zero) =
                (this.write(piece, Vec::new(), vec![this.reader(layout, bits.clone())]), this.b.u32(0));
            this.read(&staged, layout, bits, (zero, 0))
        })
    }

    /// Takes a tile to `layout` by a trip through shared memory. A large one goes in pieces, along bits that neither
    /// layout moves.
    pub(super) fn in_pieces(&mut self, tile: &Tile, layout: &Layout, trip: &dyn Fn(&mut Self, &Tile) -> Tile) -> Tile {
        let most = (self.b.target.shared / 3).min(LARGEST_PIECE);
        let large = self.b.target.shared_bytes(tile.dtype) << tile.all_bits().len() > most;
        let unmoved = tile.bits.iter().copied().filter(|&bit| layout.position(bit).is_none());
        let Some(bit) = unmoved.max_by_key(|bit| bit.place).filter(|_| large) else { return trip(self, tile) };
        let [mut low, high] = tile.halves(bit).map(|half| self.in_pieces(&half, layout, trip));
        low.regs.extend(high.arranged(&low.bits));
        low.bits.push(bit);
        low
    }

    pub(super) fn gather(&mut self, value: Value, axis: Axis, index: Value, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let (staged, start, live) = (self.stage(value), self.span(axis).start, self.live_count(axis));
        let (positions, dtype) = (self.operand(index, layout, bits), self.kernel.values[index].dtype);
        let narrow = self.b.width(start) == Width::B32 && dtype.bytes() + u32::from(!dtype.is_signed()) <= 4;
        let width = if narrow { Width::B32 } else { Width::B64 };
        let (start, live) = (self.b.resize(start, true, width), self.b.resize(live, false, width));
        let columns: Vec<u32> =
            bits_of(self.kernel, [&axis]).into_iter().map(|bit| staged.swizzle.column(bit)).collect();
        // The result may run over the axis again, but that says nothing of where its elements come from.
        let column = |bit: Bit| if bit.axis == axis { 0 } else { staged.swizzle.column(bit) };
        let own = self.b.apply(&layout.then(column), self.thread);
        let element = |(position, constant): (Reg, u32)| {
            let position = self.b.resize(position, dtype.is_signed(), width);
            let lane = self.b.sub(position, start);
            let mut within = self.b.below(lane, live);
            if dtype == DType::U64 {
                let modest = self.b.with(Op::Compare(tilekiln_ir::CompareOp::Le), position, i64::MAX);
                within = self.b.and(within, modest);
            }
            let lane = self.b.resize(lane, false, Width::B32);
            let (along, across) = (self.b.apply(&columns, lane), self.b.with(Op::Xor, own, constant.into()));
            let offset = self.b.xor(along, across);
            let place =
                Place { space: Space::Shared(staged.buffer), address: self.b.add(staged.start, offset), offset: 0 };
            let words = self.b.load(place, staged.swizzle.bytes, within, false);
            self.b.unpack(&words, staged.dtype, staged.swizzle.bytes, 1)[0]
        };
        positions.into_iter().zip(images(bits.iter().map(|&bit| column(bit)))).map(element).collect()
    }
}
