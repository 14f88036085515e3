//! Mbarriers, TMA, and the instructions of a warpgroup.

use super::{Decoded, Decoder};
use crate::numeric::Format;
use crate::program::{
    Address, Awaited, Bulk, Factor, Mbarrier, Op, Preset, Product, SINK, Slot, Space, TensorCopy, Warpgroup,
};
use crate::syntax::Operand;
use crate::types::{B32, F32, S32, Type, U32};

const B64: Type = Type::Bits(64);

impl Decoder<'_, '_> {
    pub(super) fn mbarrier(&mut self) -> Decoded<Op> {
        self.since((7, 0), 80)?;
        self.builder.program.partial_order = true;
        self.take_type("b64")?;
        let space = self.take_space()?;
        if space == Space::Global {
            return Err("an mbarrier lies in shared memory".into());
        }
        let (address, op) = match self.require("init inval arrive expect_tx test_wait try_wait")? {
            "init" => (self.address(space)?, Mbarrier::Init { count: self.input(U32)? }),
            "inval" => (self.address(space)?, Mbarrier::Invalidate),
            "arrive" => self.arrive(space)?,
            "expect_tx" => {
                self.since((8, 0), 90)?;
                self.take_semantics("relaxed")?;
                (self.address(space)?, Mbarrier::Expect { bytes: self.input(U32)? })
            }
            wait => self.wait_for_phase(space, wait == "try_wait")?,
        };
        Ok(Op::Mbarrier(address, op))
    }

    fn take_semantics(&mut self, order: &str) -> Decoded<()> {
        match (self.take(order), self.take_any("cta cluster")) {
            (false, None) => Ok(()),
            (true, Some(scope)) => self.since((8, 0), if scope == "cta" { 80 } else { 90 }),
            _ => Err(format!("`.{order}` and a scope go together")),
        }
    }

    fn arrive(&mut self, space: Space) -> Decoded<(Address, Mbarrier)> {
        self.take_semantics("release")?;
        let (state, address) = (self.output(B64)?, self.address(space)?);
        if state == SINK {
            self.since((7, 1), 80)?;
        }
        let (mut count, mut bytes) = (self.builder.preset(Preset::Constant(1)), None);
        if self.take("expect_tx") {
            self.since((8, 0), 90)?;
            bytes = Some(self.input(U32)?);
        } else if self.has_operand() {
            self.since((7, 8), 90)?;
            count = self.input(U32)?;
        }
        Ok((address, Mbarrier::Arrive { state, count, bytes }))
    }

    fn wait_for_phase(&mut self, space: Space, suspends: bool) -> Decoded<(Address, Mbarrier)> {
        if suspends {
            self.since((7, 8), 90)?;
        }
        self.take_semantics("acquire")?;
        let (output, address) = (self.output(Type::Predicate)?, self.address(space)?);
        let phase = match self.take("parity") {
            true => self.since((7, 1), 80).and_then(|()| self.input(U32)).map(Awaited::Parity)?,
            false => Awaited::State(self.input(B64)?),
        };
        if suspends && self.has_operand() {
            // The hint of how long to wait.
            self.input(U32)?;
        }
        Ok((address, Mbarrier::Wait { output, phase }))
    }

    pub(super) fn copy_bulk(&mut self) -> Decoded<Op> {
        self.since((8, 0), 90)?;
        self.builder.program.partial_order = true;
        Ok(Op::Bulk(match self.require("tensor commit_group wait_group")? {
            "commit_group" => Bulk::Commit,
            "wait_group" => Bulk::Wait { only_reads: self.take("read"), keep: self.constant()? as usize },
            _ => Bulk::Copy(Box::new(self.copy_tensor()?)),
        }))
    }

    fn copy_tensor(&mut self) -> Decoded<TensorCopy> {
        let rank = self.take_from(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)]);
        let rank = rank.ok_or("needs a rank from `.1d` to `.5d`")?;
        self.take("tile");
        match std::mem::take(&mut self.modifiers)[..] {
            [to @ ("shared::cluster" | "shared::cta"), "global", "mbarrier::complete_tx::bytes"] => {
                if to == "shared::cta" {
                    self.since((8, 6), 90)?;
                }
                let (shared, (map, corner)) = (self.address(Space::Shared)?, self.tensor(rank)?);
                Ok(TensorCopy { shared, map, corner, mbarrier: Some(self.address(Space::Shared)?) })
            }
            ["global", "shared::cta", "bulk_group"] => {
                let (map, corner) = self.tensor(rank)?;
                Ok(TensorCopy { shared: self.address(Space::Shared)?, map, corner, mbarrier: None })
            }
            _ => Err("unknown combination of state spaces, mode and completion".into()),
        }
    }

    fn tensor(&mut self, rank: usize) -> Decoded<(Address, Vec<Slot>)> {
        match self.operand()? {
            Operand::Tensor(map, corner) if corner.len() == rank => {
                let corner =
                    corner.into_iter().map(|index| self.input_of(index, S32, false)).collect::<Decoded<_>>()?;
                Ok((self.address_of(*map, Space::Generic)?, corner))
            }
            _ => Err(format!("expected a tensor map and {rank} coordinates in brackets")),
        }
    }

    pub(super) fn proxy_fence(&mut self) -> Decoded<Op> {
        self.since((8, 0), 90)?;
        self.builder.program.partial_order = true;
        self.require("async")?;
        let space = self.take_any("global shared::cta shared::cluster");
        Ok(Op::ProxyFence([space != Some("global"), matches!(space, None | Some("global"))]))
    }

    pub(super) fn warpgroup(&mut self) -> Decoded<Op> {
        let target = self.builder.header.target;
        if !target.exact || self.name == "wgmma" && target.capability != 90 {
            let suffix = if target.exact { "a" } else { "" };
            return Err(format!("needs .target sm_90a, but the module has sm_{}{suffix}", target.capability));
        }
        self.builder.program.partial_order = true;
        self.require("sync")?;
        self.require("aligned")?;
        if self.name == "setmaxnreg" {
            return self.set_registers();
        }
        Ok(Op::Warpgroup(match self.require("mma_async fence commit_group wait_group")? {
            "fence" => Warpgroup::Fence,
            "commit_group" => Warpgroup::Commit,
            "wait_group" => Warpgroup::Wait { keep: self.constant()? as usize },
            _ => Warpgroup::Multiply(Box::new(self.product()?)),
        }))
    }

    fn set_registers(&mut self) -> Decoded<Op> {
        self.take_type("u32")?;
        let (more, count) = (self.require("inc dec")? == "inc", self.constant()?);
        if !(24..=256).contains(&count) || count % 8 != 0 {
            return Err("the count must be a multiple of 8 from 24 to 256".into());
        }
        let program = &mut self.builder.program;
        let by_bounds = program.min_blocks.map(|blocks| (1 << 16) / program.max_threads.saturating_mul(blocks).max(1));
        let at_launch = program.max_registers.or(by_bounds.map(|registers| registers / 8 * 8));
        let at_launch = at_launch.ok_or("needs `.maxnreg` or `.minnctapersm` to fix the registers at launch")?;
        program.launch_registers = at_launch.min(256).next_multiple_of(8);
        Ok(Op::Warpgroup(Warpgroup::SetRegisters { more, count: count as u32 }))
    }

    fn product(&mut self) -> Decoded<Product> {
        let saturate = self.modifiers.contains(&"s32") && self.take("satfinite");
        let byte = |name| if name == "s8" { Type::Signed(8) } else { Type::Unsigned(8) };
        let (shape, elements, accumulator) = match std::mem::take(&mut self.modifiers)[..] {
            [shape, "f32", "f16", "f16"] => (shape, [Type::Float(Format::F16); 2], F32),
            [shape, "f32", "bf16", "bf16"] => (shape, [Type::Float(Format::Bf16); 2], F32),
            [shape, "f32", "tf32", "tf32"] => (shape, [F32; 2], F32),
            [shape, "s32", a @ ("s8" | "u8"), b @ ("s8" | "u8")] => (shape, [byte(a), byte(b)], S32),
            _ => return Err("unknown combination of shape and types".into()),
        };
        if elements[0] != elements[1] {
            self.since((8, 4), 90)?;
        }
        let depth = format!("k{}", 32 / elements[0].bytes());
        let columns = shape.strip_prefix("m64n").and_then(|rest| rest.strip_suffix(&depth)?.parse::<usize>().ok());
        let step = |columns| if accumulator == S32 && columns > 32 { 16 } else { 8 };
        let columns = columns.filter(|&columns| (8..=256).contains(&columns) && columns % step(columns) == 0);
        let columns = columns.ok_or("these types have no such shape")?;

        let d = self.fragment(columns / 2, accumulator)?;
        let a = match self.operands.as_slice() {
            [Operand::Vector(_), ..] => Factor::Registers(self.fragment(4, B32)?),
            _ => Factor::Descriptor(self.input(B64)?),
        };
        let (b, accumulate) = (self.input(B64)?, self.condition()?);
        let (mut negate, mut transposed) = (false, [false; 2]);
        if accumulator == F32 {
            negate = self.choice([1, -1])? != self.choice([1, -1])?;
        }
        if elements[0].bytes() == 2 {
            transposed = [matches!(a, Factor::Descriptor(_)) && self.choice([0, 1])?, self.choice([0, 1])?];
        }
        Ok(Product { elements, accumulator, saturate, negate, transposed, accumulate, a, b, d })
    }

    /// A vector of registers, which a wgmma holds until its wait.
    fn fragment(&mut self, length: usize, of: Type) -> Decoded<Vec<Slot>> {
        let slots = self.output_vector(length, of)?;
        if slots.contains(&SINK) { Err("`_` is not allowed here".into()) } else { Ok(slots) }
    }

    /// Takes a literal that must be one of two, and says whether it is the second.
    fn choice(&mut self, [first, second]: [i64; 2]) -> Decoded<bool> {
        match self.constant()? as i64 {
            value if value == first || value == second => Ok(value == second),
            value => Err(format!("expected {first} or {second}, not {value}")),
        }
    }
}
