//! Builds a program. An operation is folded if it can be, computed once, and placed in the outermost block that has its
//! operands. So the lowering may ask for an address or a predicate wherever it needs one.

use rustc_hash::FxHashMap;
use tilekiln_bundle::Word;
use tilekiln_ir::CompareOp;

use super::{Async, Buffer, Def, Extent, Inst, Op, Operands, Place, Program, Reg, RegData, Type, Width};
use crate::target::Target;

/// A program under construction.
pub struct Builder {
    pub target: Target,
    pub(super) program: Program,
    /// The blocks that are open, outermost first.
    blocks: Vec<Vec<Inst>>,
    /// An entry needs no scope: when its block closes, so does that of one of its operands.
    known: FxHashMap<(Op, Type, Operands), Reg>,
    constants: FxHashMap<(Width, u64), Reg>,
}

/// Declares shorthands for operations on two unsigned integers or bools of one width.
macro_rules! shorthands {
    ($($name:ident $op:expr;)*) => {$(
        pub fn $name(&mut self, a: Reg, b: Reg) -> Reg {
            self.op($op, self.width(a).unsigned(), &[a, b])
        }
    )*};
}

impl Builder {
    pub fn new(target: Target, threads: u32) -> Builder {
        let program = Program { threads, ..Program::default() };
        Builder { target, program, blocks: vec![Vec::new()], known: Default::default(), constants: Default::default() }
    }

    pub fn finish(mut self) -> Program {
        self.program.body = self.close();
        self.program.finish(&self.target);
        self.program
    }

    pub fn width(&self, reg: Reg) -> Width {
        self.program.regs[reg].width
    }

    pub fn def(&self, reg: Reg) -> Def {
        self.program.regs[reg].def
    }

    pub fn as_const(&self, reg: Reg) -> Option<u64> {
        self.program.constant(reg)
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Reg {
        let bits = bits & width.mask();
        let data = RegData { width, def: Def::Const(bits), depth: 0, uniform: true };
        *self.constants.entry((width, bits)).or_insert_with(|| self.program.regs.push(data))
    }

    pub fn u32(&mut self, value: u32) -> Reg {
        self.constant(Width::B32, value.into())
    }

    pub fn bool(&mut self, value: bool) -> Reg {
        self.constant(Width::Bool, value.into())
    }

    /// An integer constant as wide as `reg`.
    pub fn like(&mut self, reg: Reg, value: i64) -> Reg {
        self.constant(self.width(reg), value as u64)
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Reg {
        self.constant(ty.width(), if ty == Type::F64 { value.to_bits() } else { (value as f32).to_bits().into() })
    }

    /// The number of an argument, which is added if it is new.
    pub fn argument(&mut self, word: Word) -> u32 {
        let words = &mut self.program.words;
        words.iter().position(|known| *known == word).unwrap_or_else(|| {
            words.push(word);
            words.len() - 1
        }) as u32
    }

    /// The value of an argument, cut to `width`.
    pub fn word(&mut self, word: Word, width: Width) -> Reg {
        let number = self.argument(word);
        let whole = self.op(Op::Word(number), Type::U64, &[]);
        self.resize(whole, false, width)
    }

    /// A buffer. One that is smaller than `alignment` is aligned only to its size.
    pub fn buffer(&mut self, size: u32, alignment: u32) -> Buffer {
        let alignment = size.next_power_of_two().max(16).min(alignment);
        self.program.buffers.push(Extent { start: 0, size, alignment, pinned: false })
    }

    /// A buffer that shares its memory with no other.
    pub fn pinned(&mut self, size: u32, alignment: u32) -> Buffer {
        self.program.buffers.push(Extent { start: 0, size, alignment, pinned: true })
    }

    pub fn pinned_bytes(&self) -> u32 {
        self.program.buffers.values().filter(|extent| extent.pinned).map(|extent| extent.size).sum()
    }

    pub fn add_producers(&mut self, threads: u32, registers: Option<u32>) {
        (self.program.producers, self.program.registers) = (threads, registers);
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Reg]) -> Reg {
        let mut list = Operands([Reg(0); 3], operands.len() as u8);
        list.0[..operands.len()].copy_from_slice(operands);
        let signless = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Shl);
        let ty = if signless && ty.is_signed() { ty.width().unsigned() } else { ty };
        if matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Min | Op::Max | Op::MinNan | Op::MaxNan) {
            let order = |reg: Reg| (self.as_const(reg).is_some(), reg.0);
            if order(operands[0]) > order(operands[1]) {
                list.0.swap(0, 1);
            }
        }
        if let Some(folded) = self.fold(op, ty, &list) {
            return folded;
        }
        let width = match op {
            Op::Compare(_) | Op::Unordered => Width::Bool,
            Op::Convert(to) => to.width(),
            Op::MulWide | Op::JoinWords => Width::B64,
            Op::Low | Op::High => Width::B32,
            _ => ty.width(),
        };
        *self.known.entry((op, ty, list)).or_insert_with(|| {
            let mut data =
                RegData { width, def: Def::Pure(op, ty, list), depth: 0, uniform: !matches!(op, Op::Thread) };
            for &operand in operands {
                let operand = &self.program.regs[operand];
                (data.depth, data.uniform) = (data.depth.max(operand.depth), data.uniform && operand.uniform);
            }
            let reg = self.program.regs.push(data);
            self.blocks[data.depth as usize].push(Inst::Let(reg));
            reg
        })
    }

    shorthands! {
        add Op::Add; sub Op::Sub; mul Op::Mul; div Op::Div;
        and Op::And; or Op::Or; xor Op::Xor;
        below Op::Compare(CompareOp::Lt); equal Op::Compare(CompareOp::Eq);
    }

    /// `op` of an unsigned integer and a constant.
    pub fn with(&mut self, op: Op, a: Reg, constant: i64) -> Reg {
        let b = if matches!(op, Op::Shl | Op::Shr) { self.u32(constant as u32) } else { self.like(a, constant) };
        self.op(op, self.width(a).unsigned(), &[a, b])
    }

    /// Folds `terms`, outermost first, so that as much as possible is computed outside loops.
    pub fn combine(&mut self, op: Op, identity: Reg, terms: &mut [Reg]) -> Reg {
        terms.sort_by_key(|&term| self.program.regs[term].depth);
        terms.iter().fold(identity, |total, &term| self.op(op, self.width(term).unsigned(), &[total, term]))
    }

    pub fn not(&mut self, a: Reg) -> Reg {
        self.with(Op::Xor, a, -1)
    }

    pub fn compare(&mut self, op: CompareOp, ty: Type, a: Reg, b: Reg) -> Reg {
        self.op(Op::Compare(op), ty, &[a, b])
    }

    pub fn select(&mut self, condition: Reg, a: Reg, b: Reg) -> Reg {
        self.op(Op::Select, self.width(a).unsigned(), &[condition, a, b])
    }

    /// An integer or a bool, cut or extended to `width`. As a bool, an integer is whether it is not zero.
    pub fn resize(&mut self, reg: Reg, signed: bool, width: Width) -> Reg {
        match (self.width(reg), width) {
            (from, to) if from == to => reg,
            (_, Width::Bool) => self.with(Op::Compare(CompareOp::Ne), reg, 0),
            (Width::Bool, _) => {
                let (one, zero) = (self.constant(width, 1), self.constant(width, 0));
                self.select(reg, one, zero)
            }
            (Width::B64, _) => self.op(Op::Low, Type::U64, &[reg]),
            _ if signed => self.op(Op::Convert(Type::I64), Type::I32, &[reg]),
            _ => self.op(Op::Convert(Type::U64), Type::U32, &[reg]),
        }
    }

    /// The image of `input` under the linear map with these columns. Bits that move equally far move together.
    pub fn apply(&mut self, columns: &[u32], input: Reg) -> Reg {
        let mut moves: Vec<(i64, i64)> = Vec::new();
        for (from, &column) in columns.iter().enumerate() {
            let mut rest = column;
            while rest != 0 {
                let distance = i64::from(rest.trailing_zeros()) - from as i64;
                match moves.iter_mut().find(|(known, _)| *known == distance) {
                    Some((_, mask)) => *mask |= 1 << from,
                    None => moves.push((distance, 1 << from)),
                }
                rest &= rest - 1;
            }
        }
        let mut image = self.u32(0);
        for (distance, mask) in moves {
            let field = self.with(Op::And, input, mask);
            let moved = self.with(if distance < 0 { Op::Shr } else { Op::Shl }, field, distance.abs());
            image = self.xor(image, moved);
        }
        image
    }

    pub fn push(&mut self, inst: Inst) {
        let innermost = self.blocks.len() - 1;
        self.blocks[innermost].push(inst);
    }

    pub fn start(&mut self, inst: Async) {
        self.push(Inst::Async(inst));
    }

    /// Whether this is the one lane that stands for its warp.
    pub fn elect(&mut self) -> Reg {
        let elected = self.result(Width::Bool);
        self.start(Async::Elect(elected));
        elected
    }

    /// A register for the next instruction to define.
    pub fn result(&mut self, width: Width) -> Reg {
        self.fresh(width, Def::Result, false)
    }

    fn fresh(&mut self, width: Width, def: Def, uniform: bool) -> Reg {
        self.program.regs.push(RegData { width, def, depth: self.blocks.len() as u32 - 1, uniform })
    }

    /// Loads `bytes`. Memory that is `constant` gives all threads the same word at the same address.
    pub fn load(&mut self, place: Place, bytes: u32, when: Reg, constant: bool) -> Vec<Reg> {
        let regs = &self.program.regs;
        let uniform = constant && regs[place.address].uniform && regs[when].uniform;
        let to: Vec<Reg> = (0..bytes.div_ceil(4)).map(|_| self.fresh(Width::B32, Def::Result, uniform)).collect();
        self.push(Inst::Load { to: to.clone(), place, bytes, when });
        to
    }

    /// `reg`, which all threads agree on, in a form that may decide whether a barrier is reached.
    pub fn agreed(&mut self, reg: Reg) -> Reg {
        if self.program.regs[reg].uniform || !self.target.is_wgsl() {
            return reg;
        }
        self.map_words(reg, |builder, from| {
            let to = builder.fresh(Width::B32, Def::Result, true);
            builder.push(Inst::Agree { to, from });
            to
        })
    }

    /// `reg` in the thread whose number differs by `mask`.
    pub fn shuffle(&mut self, reg: Reg, mask: u32) -> Reg {
        self.map_words(reg, |builder, from| {
            let to = builder.result(Width::B32);
            builder.push(Inst::Shuffle { to, from, mask });
            to
        })
    }

    /// Moves a register of any width by a function that moves words.
    fn map_words(&mut self, reg: Reg, mut each: impl FnMut(&mut Builder, Reg) -> Reg) -> Reg {
        let (width, low) = (self.width(reg), self.resize(reg, false, Width::B32));
        let low = each(self, low);
        if width != Width::B64 {
            return self.resize(low, false, width);
        }
        let high = self.op(Op::High, Type::U64, &[reg]);
        let high = each(self, high);
        self.op(Op::JoinWords, Type::U32, &[low, high])
    }

    pub fn variable(&mut self, width: Width) -> Reg {
        self.fresh(width, Def::Variable, false)
    }

    pub fn variable_from(&mut self, init: Reg) -> Reg {
        let variable = self.variable(self.width(init));
        self.set(variable, init);
        variable
    }

    pub fn set(&mut self, variable: Reg, from: Reg) {
        self.push(Inst::Copy { to: variable, from });
    }

    pub fn get(&mut self, variable: Reg) -> Reg {
        let to = self.fresh(self.width(variable), Def::Result, self.program.regs[variable].uniform);
        self.push(Inst::Copy { to, from: variable });
        to
    }

    pub fn open(&mut self) {
        self.blocks.push(Vec::new());
    }

    pub fn close(&mut self) -> Vec<Inst> {
        self.blocks.pop().unwrap_or_default()
    }

    /// Opens a loop over `first..trips`, and gives the number of the current iteration.
    pub fn open_counted(&mut self, first: Reg, trips: Reg) -> Reg {
        let counter = self.fresh(self.width(trips), Def::Variable, true);
        self.set(counter, first);
        self.open();
        let trip = self.get(counter);
        let done = self.compare(CompareOp::Ge, self.width(trips).unsigned(), trip, trips);
        self.only_if(done, vec![Inst::Break]);
        let next = self.with(Op::Add, trip, 1);
        self.set(counter, next);
        trip
    }

    pub fn close_loop(&mut self) {
        let body = self.close();
        self.push(Inst::Loop(body));
    }

    pub fn only_if(&mut self, condition: Reg, block: Vec<Inst>) {
        self.push(Inst::If(condition, [block, Vec::new()]));
    }
}
