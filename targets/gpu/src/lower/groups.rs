//! Dots on wgmma, which adds to its sums in place and while the threads go on.
//!
//! A dot normally waits for its products at once. But if a loop only accumulates them, an iteration waits for those of
//! the one before, so that the tensor cores always have the next group *in flight*.

use std::collections::BTreeSet;

use tilekiln_ir::{Block, Carried, Op as IrOp, Value};

use super::{Lowering, Tile};
use crate::atoms::Descriptor;
use crate::layout::{Bit, LANE_BITS, Layout, images, leading};
use crate::plan::{Factors, GROUP_BITS, Groups, Method, Rows, may_leave};
use crate::simt::{Async, Buffer, Inst, Op, Product, Products, Reg, Type, Width};

/// A loop's dots that stay in flight.
#[derive(Default)]
pub struct Flight {
    /// Each dot, with the variables that carry it.
    pub dots: Vec<(Value, Tile)>,
    /// The buffers that they read.
    pub buffers: Vec<Buffer>,
}

impl Lowering<'_> {
    /// Unless the dot `adds` to `sums`, they give only the result's shape.
    pub(super) fn dot_in_groups(&mut self, value: Value, mut sums: Tile, adds: bool) -> Vec<Reg> {
        // A sum that a loop yields is made in the loop's own variables. Given others, ptxas copies it each iteration.
        let variables = match self.yielded.get(&value).filter(|variables| variables.layout == sums.layout) {
            Some(variables) => variables.arranged(&sums.bits),
            None => sums.regs.iter().map(|_| self.b.variable(Width::B32)).collect(),
        };
        let before = std::mem::replace(&mut sums.regs, variables);
        sums.regs.iter().zip(before).filter(|_| adds).for_each(|(&variable, reg)| self.b.set(variable, reg));
        let buffers = self.multiply(value, &sums, adds);
        self.drain(0, &buffers);
        self.snapshot(&sums).regs
    }

    /// Starts a dot's products into the variables `sums`, and gives the buffers that they read.
    pub(super) fn multiply(&mut self, value: Value, sums: &Tile, adds: bool) -> Vec<Buffer> {
        let (plan, mut buffers) = (self.plan, Vec::new());
        let (Some(dot), Method::Groups(groups)) = (Factors::of(self.kernel, value), &plan.methods[&value]) else {
            unreachable!("only a dot on wgmma is multiplied so")
        };
        let Groups { swapped, within, steps, .. } = groups;
        let operands = [*swapped, !swapped].map(|side| dot.operands[usize::from(side)]);
        let bits = leading(within, &sums.bits);
        let instructions = [&bits[within.len()..], steps].concat();
        let columns = self.descriptors(operands[1], groups.columns, &sums.layout, &instructions, &mut buffers);
        let (rows, turned): (Vec<Vec<Reg>>, bool) = match &groups.rows {
            Rows::Shared(descriptor) => {
                let all = self.descriptors(operands[0], *descriptor, &sums.layout, &instructions, &mut buffers);
                (all.into_iter().map(|descriptor| vec![descriptor]).collect(), descriptor.transposed)
            }
            Rows::Registers(layout, within) => {
                let staged = self.held(operands[0], layout).is_none().then(|| self.stage(operands[0]));
                (self.fragments(operands[0], staged.as_ref(), layout, within, steps, &instructions), false)
            }
        };
        let regs = sums.arranged(&bits);
        let parts: Vec<&[Reg]> = regs.chunks(1 << within.len()).collect();
        let product = |(number, (rows, columns)): (usize, (Vec<Reg>, Reg))| Product {
            sums: parts[number % parts.len()].to_vec(),
            first: !adds && number < parts.len(),
            rows,
            columns,
        };
        let list = rows.into_iter().zip(columns).enumerate().map(product).collect();
        buffers.iter().for_each(|&buffer| self.b.push(Inst::Use(buffer)));
        let products = Products { dtype: dot.dtype, transposed: [turned, groups.columns.transposed], list };
        self.b.start(Async::Multiply(Box::new(products)));
        buffers
    }

    /// Waits until at most `pending` groups are unfinished. Until then they were reading `buffers`.
    pub(super) fn drain(&mut self, pending: usize, buffers: &[Buffer]) {
        self.b.start(Async::Drain(pending as u32));
        buffers.iter().for_each(|&buffer| self.b.push(Inst::Use(buffer)));
    }

    /// An operand's descriptor for each of the instructions that these bits number. Adds its buffer to `buffers`.
    fn descriptors(
        &mut self,
        operand: Value,
        descriptor: Descriptor,
        layout: &Layout,
        instructions: &[Bit],
        buffers: &mut Vec<Buffer>,
    ) -> Vec<Reg> {
        let (staged, atoms) = (self.stage(operand), &self.plan.atoms[&operand]);
        buffers.push(staged.buffer);
        // A descriptor counts in 16 bytes, and has 14 bits for the start.
        let (base, warp) = (self.b.op(Op::Shared(staged.buffer), Type::U32, &[]), self.b.op(Op::Warp, Type::U32, &[]));
        let (base, start) = (self.b.with(Op::Shr, base, 4), self.b.with(Op::Shr, staged.start, 4));
        let (base, group) =
            (self.b.with(Op::And, base, 0x3fff), self.b.with(Op::Shr, warp, (GROUP_BITS - LANE_BITS) as i64));
        let own = self.b.apply(&layout.then(|bit| atoms.distance(bit) >> 4)[GROUP_BITS..], group);
        let (low, high) = (self.b.u32(descriptor.bits as u32), self.b.u32((descriptor.bits >> 32) as u32));
        let first = self.b.combine(Op::Add, low, &mut [base, own, start]);
        let descriptor = |distance: u32| {
            let low = self.b.with(Op::Add, first, (distance >> 4).into());
            self.b.op(Op::JoinWords, Type::U32, &[low, high])
        };
        images(instructions.iter().map(|&bit| atoms.distance(bit))).into_iter().map(descriptor).collect()
    }

    /// The carried tiles of a loop whose dots can stay in flight, each with its dot. That takes all of the loop's wgmma,
    /// since a wait for one is a wait for those before it, and operands that no thread writes meanwhile.
    pub(super) fn lasting(&self, carried: &[Carried], body: &Block, inside: &BTreeSet<Value>) -> Vec<(Carried, Value)> {
        let flat = body.stmts.iter().all(|stmt| stmt.blocks().is_empty() && !may_leave(stmt));
        if !flat || !self.plan.target.warpgroups {
            return Vec::new();
        }
        let (plan, uses) = (self.plan, self.uses(body));
        let lasts = |(dot, groups): (Value, &Groups)| {
            let IrOp::Dot { lhs, rhs, acc: Some(acc), .. } = self.kernel.values[dot].op else { return None };
            let (&carried, _) =
                carried.iter().zip(&body.exit.values).find(|(c, next)| c.current == acc && **next == dot)?;
            let still = |operand: Value| plan.feeds.channel(operand).is_some() || !inside.contains(&operand);
            let alone = uses[&acc] == 1 && uses[&dot] == 1 && plan.homes[&acc] == plan.homes[&dot];
            (alone && matches!(groups.rows, Rows::Shared(_)) && still(lhs) && still(rhs)).then_some((carried, dot))
        };
        let dots = inside.iter().filter_map(|&value| match plan.methods.get(&value)? {
            Method::Groups(groups) if plan.needs.contains_key(&value) => Some((value, groups)),
            _ => None,
        });
        dots.map(lasts).collect::<Option<_>>().unwrap_or_default()
    }
}
