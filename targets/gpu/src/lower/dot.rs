//! Dots, by the method that the plan chose.

use tilekiln_ir::{self as ir, Axes, BinaryOp, DType, Value};

use super::{Lowering, Staged, Tile};
use crate::layout::{Bit, Layout, leading, renumber};
use crate::plan::{Fragments, Method};
use crate::simt::{Inst, Op, Reg, Type, Width};

impl Lowering<'_> {
    pub(super) fn dot(&mut self, value: Value, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let data = &self.kernel.values[value];
        let ir::Op::Dot { lhs, rhs, axes, acc, .. } = &data.op else { unreachable!("only a dot has a method") };
        let regs = match acc {
            Some(acc) => self.operand(*acc, layout, bits),
            None => vec![self.b.constant(Type::of(data.dtype).width(), 0); 1 << bits.len()],
        };
        let sum = Tile { dtype: data.dtype, layout: layout.clone(), bits: bits.to_vec(), regs };
        match &self.plan.methods[&value] {
            Method::Direct(products) => self.dot_directly(sum, [*lhs, *rhs], axes, products),
            Method::Blocks(word) => self.dot_in_blocks(sum, [*lhs, *rhs], axes, word.map_or(0, |word| word.len())),
            Method::Cores(fragments) => {
                self.dot_on_cores(sum, if fragments.swapped { [*rhs, *lhs] } else { [*lhs, *rhs] }, fragments)
            }
            Method::Groups(_) => self.dot_in_groups(value, sum, acc.is_some()),
        }
    }

    /// Adds to each register of `sum` the products along `depth`, which are register bits of both factors.
    fn accumulate(&mut self, sum: &mut Tile, mut factors: [Tile; 2], depth: &[Bit]) {
        if depth.len() >= 2 && factors.iter().all(|factor| self.b.target.packs(factor.dtype)) {
            return self.accumulate_words(sum, &factors, depth);
        }
        for factor in &mut factors {
            factor.regs.iter_mut().for_each(|reg| *reg = self.b.cast(*reg, factor.dtype, sum.dtype));
        }
        let (ty, bits) = (Type::of(sum.dtype), [&sum.bits, depth].concat());
        let [left, right] = factors.map(|factor| factor.arranged(&bits));
        for (at, (a, b)) in left.into_iter().zip(right).enumerate() {
            let total = &mut sum.regs[at % (1 << sum.bits.len())];
            *total = if ty.is_float() {
                self.b.op(Op::Fma, ty, &[a, b, *total])
            } else {
                let product = self.b.mul(a, b);
                self.b.add(product, *total)
            };
        }
    }

    /// The same for bytes, four at a time. Packing those that a load took from one word costs nothing.
    fn accumulate_words(&mut self, sum: &mut Tile, factors: &[Tile; 2], depth: &[Bit]) {
        let bits = [&depth[..2], &sum.bits, &depth[2..]].concat();
        let [left, right] = factors.each_ref().map(|factor| self.b.pack(&factor.arranged(&bits), 1));
        let signed = factors.each_ref().map(|factor| factor.dtype.is_signed());
        for (at, (a, b)) in left.into_iter().zip(right).enumerate() {
            let total = &mut sum.regs[at % (1 << sum.bits.len())];
            *total = if signed[0] == signed[1] || !self.b.target.is_wgsl() {
                self.b.op(Op::Dot4(signed), Type::U32, &[a, b, *total])
            } else {
                // WGSL has no mixed signs. Flipping an unsigned byte's top bit makes it a signed one, less 128.
                let ((unsigned, other), tops) = (if signed[0] { (b, a) } else { (a, b) }, self.b.u32(0x8080_8080));
                let (flipped, zero) = (self.b.xor(unsigned, tops), self.b.u32(0));
                let [biased, bias] = [[flipped, other, *total], [tops, other, zero]]
                    .map(|operands| self.b.op(Op::Dot4([true; 2]), Type::U32, &operands));
                self.b.sub(biased, bias)
            };
        }
    }

    /// Adds to `partial` the products that each thread has in its layout.
    pub(super) fn add_products(&mut self, partial: &mut Tile, operands: [Value; 2], axes: &Axes) {
        let layout = &partial.layout;
        let factors = operands.map(|operand| self.fetch(operand, &layout.project(&self.kernel.values[operand].axes)));
        let depth = layout.registers(self.plan.ordered_bits(axes));
        self.accumulate(partial, factors, &depth);
    }

    fn dot_directly(&mut self, acc: Tile, operands: [Value; 2], axes: &Axes, layout: &Layout) -> Vec<Reg> {
        let regs = vec![self.b.like(acc.regs[0], 0); acc.regs.len()];
        let mut partial = Tile { layout: layout.clone(), regs, ..acc.clone() };
        self.add_products(&mut partial, operands, axes);
        let sum = self.reduce(partial, BinaryOp::Add, axes).arranged(&acc.bits);
        acc.regs.iter().zip(sum).map(|(&before, sum)| self.b.binary(BinaryOp::Add, acc.dtype, before, sum)).collect()
    }

    /// Each step reads a few contracted words, of which each covers `packed` bits. The steps are a loop, unless
    /// they are few and the variant is a fast one.
    fn dot_in_blocks(&mut self, mut sum: Tile, operands: [Value; 2], axes: &Axes, packed: usize) -> Vec<Reg> {
        let (staged, depth) = (operands.map(|operand| self.stage(operand)), self.plan.ordered_bits(axes));
        let fast = self.b.target.warps && self.plan.variant.dense;
        // The base-2 logarithm of the most products in a step.
        let most = 4 + 2 * (usize::from(self.plan.variant.dense) + usize::from(fast));
        let (within, steps) = depth.split_at((packed + most.saturating_sub(sum.bits.len()).min(2)).min(depth.len()));
        let step = |this: &mut Self, sum: &mut Tile, number: Reg| {
            let factors = [0, 1].map(|side| {
                let (staged, shape) = (&staged[side], &this.kernel.values[operands[side]].axes);
                let columns: Vec<u32> = steps.iter().map(|&bit| staged.swizzle.column(bit)).collect();
                let shift = (this.b.apply(&columns, number), columns.iter().fold(0, |mask, column| mask | column));
                let bits = within.iter().chain(&sum.bits).copied().filter(|bit| shape.contains(&bit.axis));
                this.read(staged, &sum.layout.project(shape), bits.collect(), shift)
            });
            this.accumulate(sum, factors, within);
        };
        if steps.is_empty() || (fast && steps.len() <= 2) {
            for number in 0..1 << steps.len() {
                let number = self.b.u32(number);
                step(self, &mut sum, number);
            }
            return sum.regs;
        }
        let variables = self.variables_from(&sum);
        let (zero, count) = (self.b.u32(0), self.b.u32(1 << steps.len()));
        let number = self.b.open_counted(zero, count);
        sum = self.snapshot(&variables);
        step(self, &mut sum, number);
        self.set_all(&variables, &sum);
        self.b.close_loop();
        self.snapshot(&variables).regs
    }

    /// `operands` are the one with the rows, then the one with the columns.
    fn dot_on_cores(&mut self, sum: Tile, operands: [Value; 2], fragments: &Fragments) -> Vec<Reg> {
        let Fragments { shape, layouts, within, steps, .. } = fragments;
        // Both are written before either is read, so that one barrier serves them.
        let staged =
            [0, 1].map(|side| self.held(operands[side], &layouts[side]).is_none().then(|| self.stage(operands[side])));
        let bits = leading(&within[2], &sum.bits);
        let instructions = [&bits[within[2].len()..], steps].concat();
        let factors: [DType; 2] = operands.map(|operand| self.kernel.values[operand].dtype);
        let words = [0, 1].map(|side| {
            self.fragments(operands[side], staged[side].as_ref(), &layouts[side], &within[side], steps, &instructions)
        });
        let (mut regs, count) = (sum.arranged(&bits), 1 << within[2].len());
        let [left, right] = words;
        for (number, (a, b)) in left.into_iter().zip(right).enumerate() {
            let start = number * count % regs.len();
            let to: Vec<Reg> = (0..count).map(|_| self.b.result(Width::B32)).collect();
            let before = regs.splice(start..start + count, to.clone()).collect();
            self.b.push(Inst::Mma { shape: *shape, factors, to, from: [a, b, before] });
        }
        Tile { bits, regs, ..sum.clone() }.arranged(&sum.bits)
    }

    /// The words of an operand in registers, for each of the instructions that these bits number. One instruction's
    /// elements are numbered by `within`.
    pub(super) fn fragments(
        &mut self,
        operand: Value,
        staged: Option<&Staged>,
        layout: &Layout,
        within: &[Bit],
        steps: &[Bit],
        instructions: &[Bit],
    ) -> Vec<Vec<Reg>> {
        let own = leading(&[within, steps].concat(), &self.register_bits(operand, layout));
        let (zero, bytes) = (self.b.u32(0), self.kernel.values[operand].dtype.bytes());
        let tile = match staged {
            Some(staged) => self.read(staged, layout, own.clone(), (zero, 0)),
            None => self.fetch(operand, layout),
        };
        let (words, packed) = (self.b.pack(&tile.arranged(&own), bytes), (4 / bytes) as usize);
        let starts = renumber(instructions, &own).into_iter().map(|element| element as usize / packed);
        starts.map(|start| words[start..start + (1 << within.len()) / packed].to_vec()).collect()
    }
}
