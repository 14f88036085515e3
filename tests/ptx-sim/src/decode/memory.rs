//! Loads, stores, atomics and asynchronous copies.

use super::builder::Named;
use super::float::each_element;
use super::{Decoded, Decoder};
use crate::numeric::{Arithmetic, Format, NEAREST};
use crate::program::{Op, Order, Preset, SINK, SourceSize, Space, Update, ZERO};
use crate::syntax::Operand;
use crate::types::{Type, U32};

const ELEMENTS: &str = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";
const EVICTIONS: &str = "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate";
const SCOPES: &str = "cta gpu sys";

impl Decoder<'_, '_> {
    pub(super) fn take_space(&mut self) -> Decoded<Space> {
        if self.take("shared::cta") {
            return self.since((7, 8), 30).map(|()| Space::Shared);
        }
        let readable = [
            ("global", Space::Global),
            ("shared", Space::Shared),
            ("local", Space::Local),
            ("const", Space::Global),
            ("param", Space::Parameter),
        ];
        let known = match self.name {
            "ld" | "cvta" => 5,
            "st" => 3,
            _ => 2,
        };
        Ok(self.take_from(&readable[..known]).unwrap_or(Space::Generic))
    }

    /// Takes the type, and the number of elements.
    fn take_vector_type(&mut self) -> Decoded<(Type, usize)> {
        let (element, length) = (self.take_type(ELEMENTS)?, self.take_from(&[("v2", 2), ("v4", 4)]).unwrap_or(1));
        if element.bytes() * length > 16 { Err("an access has at most 128 bits".into()) } else { Ok((element, length)) }
    }

    /// Takes an access's order, and whichever one of the `caching` operators or eviction hints goes with it.
    fn take_order(&mut self, space: Space, scoped: &'static str, caching: &'static str) -> Decoded<Order> {
        let visible = matches!(space, Space::Generic | Space::Global | Space::Shared);
        if visible && self.take("volatile") {
            return Ok(Order::Strong);
        }
        let order = match visible && self.take_any(scoped).is_some() {
            true => self.require(SCOPES).map(|_| Order::Strong)?,
            false if self.name == "ld" && space == Space::Global && self.take("nc") => Order::NonCoherent,
            false => {
                self.take("weak");
                Order::Weak
            }
        };
        let has_operator = order != Order::Strong && self.take_any(caching).is_some();
        if !has_operator && matches!(space, Space::Generic | Space::Global) && self.take_any(EVICTIONS).is_some() {
            self.since((7, 4), 70)?;
        }
        Ok(order)
    }

    fn take_prefetch_hint(&mut self) -> Decoded<()> {
        let capability = self.take_from(&[("L2::64B", 75), ("L2::128B", 75), ("L2::256B", 80)]);
        capability.map_or(Ok(()), |capability| self.since((7, 4), capability))
    }

    pub(super) fn load(&mut self) -> Decoded<Op> {
        let ((element, length), space) = (self.take_vector_type()?, self.take_space()?);
        let order = self.take_order(space, "relaxed acquire", "ca cg cs lu cv")?;
        if matches!(space, Space::Generic | Space::Global) {
            self.take_prefetch_hint()?;
        }
        let outputs = self.vector(length)?.into_iter().map(|output| self.output_of(output, element, true));
        let outputs = outputs.collect::<Decoded<_>>()?;
        Ok(Op::Load { address: self.address(space)?, element, outputs, order })
    }

    pub(super) fn store(&mut self) -> Decoded<Op> {
        let ((element, length), space) = (self.take_vector_type()?, self.take_space()?);
        let order = self.take_order(space, "relaxed release", "wb cg cs wt")?;
        Ok(Op::Store {
            address: self.address(space)?,
            element,
            inputs: self.input_vector(length, element, true)?,
            order,
        })
    }

    pub(super) fn atomic(&mut self) -> Decoded<Op> {
        let returns = self.name == "atom";
        let space = self.take_space()?;
        self.take_any(if returns { "relaxed acquire release acq_rel" } else { "relaxed release" });
        self.take_any(SCOPES);
        let operation = self.require(if returns {
            "add min max and or xor inc dec exch cas"
        } else {
            "add min max and or xor inc dec"
        })?;
        let of = self.take_type(match operation {
            "add" => "u32 s32 u64 f16 f16x2 bf16 bf16x2 f32 f64",
            "min" | "max" => "u32 s32 u64 s64",
            "inc" | "dec" => "u32",
            "cas" => "b16 b32 b64",
            _ => "b32 b64",
        })?;
        let update: Update = match (operation, of) {
            (_, Type::Float(format) | Type::Pair(format)) => {
                if format.bits() == 16 {
                    self.require("noftz")?;
                    if format == Format::Bf16 { self.since((7, 8), 90)? } else { self.since((6, 3), 70)? }
                }
                Box::new(move |old, [value, _], global| {
                    // Only the f32 adder in global memory flushes subnormals.
                    let flush = |bits| format.flush(bits, global && format == Format::F32);
                    let add =
                        |[a, b]: [u64; 2]| flush(format.compute(Arithmetic::Add, NEAREST, [flush(a), flush(b), 0]));
                    each_element(of, add)([old, value])
                })
            }
            ("add", _) => Box::new(|old, [value, _], _| old.wrapping_add(value)),
            ("min", _) => Box::new(move |old, [value, _], _| of.number(old).min(of.number(value)) as u64),
            ("max", _) => Box::new(move |old, [value, _], _| of.number(old).max(of.number(value)) as u64),
            ("and", _) => Box::new(|old, [value, _], _| old & value),
            ("or", _) => Box::new(|old, [value, _], _| old | value),
            ("xor", _) => Box::new(|old, [value, _], _| old ^ value),
            ("inc", _) => Box::new(|old, [limit, _], _| if old >= limit { 0 } else { old + 1 }),
            ("dec", _) => Box::new(|old, [limit, _], _| if old == 0 || old > limit { limit } else { old - 1 }),
            ("exch", _) => Box::new(|_, [value, _], _| value),
            _ => Box::new(|old, [expected, value], _| if old == expected { value } else { old }),
        };
        let (output, address) = (if returns { self.output(of)? } else { SINK }, self.address(space)?);
        let inputs = [self.input(of)?, if operation == "cas" { self.input(of)? } else { ZERO }];
        Ok(Op::Atomic { address, element: of, output, inputs, update })
    }

    pub(super) fn copy_async(&mut self) -> Decoded<Op> {
        self.require("async")?;
        if self.take("bulk") {
            return self.copy_bulk();
        }
        if self.take("mbarrier") {
            return Err("unknown instruction".into());
        }
        self.since((7, 0), 80)?;
        let sizes: &[u64] = match self.require("commit_group wait_group wait_all ca cg")? {
            "commit_group" => return Ok(Op::CommitCopies),
            "wait_group" => return Ok(Op::WaitCopies { keep: self.constant()? as u32, commit: false }),
            "wait_all" => return Ok(Op::WaitCopies { keep: 0, commit: true }),
            "ca" => &[4, 8, 16],
            _ => &[16],
        };
        self.require("global")?;
        if self.take_space()? != Space::Shared {
            return Err("copies only to `.shared`".into());
        }
        self.take_prefetch_hint()?;
        let (to, from, size) = (self.address(Space::Shared)?, self.address(Space::Global)?, self.constant()?);
        if !sizes.contains(&size) {
            return Err(format!("the size must be one of {sizes:?}"));
        }
        let by_predicate = match *self.operands.as_slice() {
            [Operand::Not(_), ..] => true,
            [Operand::Name(name), ..] => matches!(self.builder.resolve(name)?, Named::Register(_, Type::Predicate)),
            _ => false,
        };
        let source_size = if by_predicate {
            self.since((7, 5), 80)?;
            SourceSize::NoneIf(self.condition()?)
        } else if self.has_operand() {
            SourceSize::Bytes(self.input(U32)?)
        } else {
            SourceSize::Bytes(self.builder.preset(Preset::Constant(size)))
        };
        Ok(Op::CopyAsync { to, from, size: size as usize, source_size })
    }

    pub(super) fn hint(&mut self) -> Decoded<Op> {
        let name = self.name;
        match name {
            "prefetch" if self.take("tensormap") => {
                self.since((8, 0), 90)?;
                let space = self.take_from(&[("param", Space::Parameter), ("const", Space::Global)]);
                self.address(space.unwrap_or(Space::Generic))?;
            }
            "prefetch" => {
                let space = self.take_space()?;
                self.require("L1 L2")?;
                self.address(space)?;
            }
            "membar" => _ = self.require("cta gl sys")?,
            "fence" if self.take("proxy") => return self.proxy_fence(),
            "fence" if self.take("mbarrier_init") => {
                _ = (self.since((8, 0), 90)?, self.require("release")?, self.require("cluster")?)
            }
            "fence" => _ = (self.take_any("sc acq_rel"), self.require(SCOPES)?),
            _ => _ = (self.take_type("u32")?, self.input(U32)?),
        }
        Ok(Op::Nothing)
    }
}
