//! Branches, barriers, and the instructions by which a warp's lanes exchange values.

use super::{Decoded, Decoder};
use crate::program::{Barrier, BarrierVote, Collective, Op, Shuffle};
use crate::syntax::{Literal, Operand};
use crate::types::{B32, S32, U32};

impl Decoder<'_, '_> {
    pub(super) fn jump(&mut self) -> Decoded<Op> {
        if matches!(self.name, "bra" | "ret") {
            self.take("uni");
        }
        match self.name {
            "bra" => match self.operand()? {
                Operand::Name(label) => Ok(self.builder.branch(label)),
                _ => Err("expected a label".into()),
            },
            "trap" => Ok(Op::Trap),
            _ => Ok(Op::Exit),
        }
    }

    pub(super) fn barrier(&mut self) -> Decoded<Op> {
        if self.name == "bar" && self.take("warp") {
            self.require("sync")?;
            return self.collective(Collective::Synchronize);
        }
        if self.take("cta") {
            self.since((7, 8), 30)?;
        }
        let aligned = self.name == "bar" || self.take("aligned");
        let (mode, mut result) = (self.require("sync arrive red")?, None);
        if mode == "red" {
            let (of, tally): (_, fn(u64, u64) -> u64) = match self.require("popc and or")? {
                "popc" => ("u32", |votes, _| votes),
                "and" => ("pred", |votes, threads| (votes == threads).into()),
                _ => ("pred", |votes, _| (votes > 0).into()),
            };
            let of = self.take_type(of)?;
            result = Some((self.output(of)?, tally));
        }
        if let [Operand::Literal(Literal::Integer(16..)), ..] = self.operands.as_slice() {
            return Err("a barrier's number is at most 15".into());
        }
        let number = self.input(U32)?;
        let counted = mode == "arrive" || self.operands.len() > usize::from(result.is_some());
        let threads = counted.then(|| self.input(U32)).transpose()?;
        self.builder.program.partial_order |= counted;
        let vote = match result {
            Some((output, tally)) => Some(BarrierVote { output, condition: self.condition()?, tally }),
            None => None,
        };
        Ok(Op::Barrier(Barrier { number, threads, waits: mode != "arrive", aligned, vote }))
    }

    pub(super) fn elect(&mut self) -> Decoded<Op> {
        self.since((8, 0), 90)?;
        self.require("sync")?;
        if !matches!(self.operands.as_slice(), [Operand::Both(..), ..]) {
            return Err("expected `d | p`".into());
        }
        let (leader, elected) = self.output_and_predicate(B32)?;
        self.collective(Collective::Elect { leader, elected })
    }

    pub(super) fn shuffle(&mut self) -> Decoded<Op> {
        let of = self.take_type("b32")?;
        self.require("sync")?;
        let mode = match self.require("up down bfly idx")? {
            "up" => Shuffle::Up,
            "down" => Shuffle::Down,
            "bfly" => Shuffle::Butterfly,
            _ => Shuffle::Index,
        };
        let ((output, in_range), [value, lane, bounds]) = (self.output_and_predicate(of)?, self.inputs([of; 3])?);
        self.collective(Collective::Shuffle { mode, output, in_range, value, lane, bounds })
    }

    pub(super) fn vote(&mut self) -> Decoded<Op> {
        self.require("sync")?;
        let (of, tally): (_, fn(u32, u32) -> u32) = match self.require("all any uni ballot")? {
            "all" => ("pred", |votes, voters| (votes == voters).into()),
            "any" => ("pred", |votes, _| (votes != 0).into()),
            "uni" => ("pred", |votes, voters| (votes == 0 || votes == voters).into()),
            _ => ("b32", |votes, _| votes),
        };
        let of = self.take_type(of)?;
        let vote = Collective::Vote { output: self.output(of)?, condition: self.condition()?, tally };
        self.collective(vote)
    }

    pub(super) fn reduce(&mut self) -> Decoded<Op> {
        self.since((7, 0), 80)?;
        self.require("sync")?;
        let operation = self.require("add min max and or xor")?;
        let of = self.take_type(if matches!(operation, "add" | "min" | "max") { "u32 s32" } else { "b32" })?;
        let combine: fn(u32, u32) -> u32 = match (operation, of) {
            ("add", _) => u32::wrapping_add,
            ("min", S32) => |a, b| (a as i32).min(b as i32) as u32,
            ("max", S32) => |a, b| (a as i32).max(b as i32) as u32,
            ("min", _) => u32::min,
            ("max", _) => u32::max,
            ("and", _) => |a, b| a & b,
            ("or", _) => |a, b| a | b,
            _ => |a, b| a ^ b,
        };
        let reduce = Collective::Reduce { output: self.output(of)?, value: self.input(of)?, combine };
        self.collective(reduce)
    }

    pub(super) fn active_mask(&mut self) -> Decoded<Op> {
        let of = self.take_type("b32")?;
        Ok(Op::ActiveMask(self.output(of)?))
    }

    /// Takes the mask of members, which is the last operand of each of these.
    fn collective(&mut self, op: Collective) -> Decoded<Op> {
        Ok(Op::Collective { members: self.input(B32)?, op })
    }
}
