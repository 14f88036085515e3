//! Builds the vector IR, and does its only optimisations on the way.
//!
//! A pure expression is folded, shared with an equal one that is still visible, or else placed in the outermost loop
//! where its operands exist. So the lowering asks for each value where it needs it, and never hoists anything itself.

use std::cmp::Reverse;
use std::collections::HashMap;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use tilekiln_bundle::Feature;
use tilekiln_ir::CompareOp;

use super::fold::{Folded, fold};
use super::prune::prune;
use super::{Address, Binary, Expr, Function, Label, Lane, Memory, Mode, Products, Reg, RegData, Stmt, Type, Unary};
use crate::rung::Rung;

pub struct Builder {
    pub rung: Rung,
    regs: PrimaryMap<Reg, RegData>,
    /// For each register, the depth and the number of the scope that defines it.
    homes: SecondaryMap<Reg, (usize, u32)>,
    scopes: Vec<Scope>,
    constants: HashMap<(Type, u64), Reg>,
    known: HashMap<(Expr, Type, u32), Reg>,
    /// The depth and the number of the stretch that [`Builder::freeze_memory`] began.
    frozen: (usize, u32),
    numbers: u32,
    /// The rung's optional feature, once an instruction needs it.
    feature: Option<Feature>,
}

struct Scope {
    number: u32,
    /// The least depth to which an expression may move from here. Nothing moves out of a branch.
    floor: usize,
    stmts: Vec<Stmt>,
}

impl Builder {
    pub fn new(rung: Rung) -> Builder {
        Builder {
            rung,
            regs: PrimaryMap::new(),
            homes: SecondaryMap::new(),
            scopes: vec![Scope { number: 0, floor: 0, stmts: Vec::new() }],
            constants: HashMap::new(),
            known: HashMap::new(),
            frozen: (0, 0),
            numbers: 0,
            feature: None,
        }
    }

    pub fn finish(mut self, symbol: String) -> Function {
        let mut body = self.close();
        prune(&mut body, &mut EntitySet::new());
        Function { symbol, feature: self.feature, body, regs: self.regs }
    }

    pub fn ty(&self, reg: Reg) -> Type {
        self.regs[reg].ty
    }

    /// The value of an integer or bool constant.
    pub fn known_int(&self, reg: Reg) -> Option<i64> {
        let RegData { ty, constant } = self.regs[reg];
        constant.map(|bits| if ty.lane == Lane::I32 { (bits as i32).into() } else { bits as i64 })
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Reg {
        let bits = match ty.lane {
            Lane::Bool => bits & 1,
            Lane::I32 | Lane::F32 => bits & 0xffff_ffff,
            Lane::I64 | Lane::F64 => bits,
        };
        *self.constants.entry((ty, bits)).or_insert_with(|| self.regs.push(RegData { ty, constant: Some(bits) }))
    }

    /// An i64 scalar.
    pub fn int(&mut self, value: i64) -> Reg {
        self.constant(Type::scalar(Lane::I64), value as u64)
    }

    pub fn truth(&mut self, value: bool) -> Reg {
        self.constant(Type::scalar(Lane::Bool), value.into())
    }

    /// A number with the type of `like`.
    pub fn number(&mut self, like: Reg, value: f64) -> Reg {
        let bits = match self.ty(like).lane {
            Lane::F32 => (value as f32).to_bits().into(),
            Lane::F64 => value.to_bits(),
            _ => value as i64 as u64,
        };
        self.constant(self.ty(like), bits)
    }

    pub fn pure(&mut self, ty: Type, expr: Expr) -> Reg {
        match fold(&self.regs, &expr) {
            Some(Folded::Reg(reg)) => reg,
            Some(Folded::Bits(bits)) => self.constant(ty, bits),
            None => self.share(ty, expr, (0, 0)),
        }
    }

    /// Promises that, until the next call, no [`Builder::load`] reads what has been stored since this one.
    pub fn freeze_memory(&mut self) {
        self.frozen = (self.scopes.len() - 1, self.label());
    }

    /// A load that may move back as far as the last [`Builder::freeze_memory`]. Its address is always valid.
    pub fn load(&mut self, ty: Type, memory: Memory, address: Address, mode: Mode) -> Reg {
        self.read(ty, Expr::Load(memory, address, mode))
    }

    /// The same for any expression that reads memory.
    pub fn read(&mut self, ty: Type, expr: Expr) -> Reg {
        self.share(ty, expr, self.frozen)
    }

    fn share(&mut self, ty: Type, expr: Expr, (floor, stretch): (usize, u32)) -> Reg {
        let key = (expr, ty, stretch);
        if let Some(&reg) = self.known.get(&key) {
            let (depth, number) = self.homes[reg];
            if self.scopes.get(depth).is_some_and(|scope| scope.number == number) {
                return reg;
            }
        }
        let top = self.scopes.len() - 1;
        let operands = key.0.operands().into_iter().map(|reg| self.depth(reg));
        let depth = operands.fold(floor.min(top).max(self.scopes[top].floor), usize::max);
        let reg = self.declare_at(ty, depth);
        self.scopes[depth].stmts.push(Stmt::Let(reg, key.0.clone()));
        self.known.insert(key, reg);
        reg
    }

    /// Whether a register is defined outside the loop of this index.
    pub fn precedes(&self, reg: Reg, index: Reg) -> bool {
        self.depth(reg) < self.depth(index)
    }

    fn depth(&self, reg: Reg) -> usize {
        self.homes[reg].0
    }

    fn declare_at(&mut self, ty: Type, depth: usize) -> Reg {
        let reg = self.regs.push(RegData { ty, constant: None });
        self.homes[reg] = (depth, self.scopes[depth].number);
        reg
    }

    /// A register that the caller's next statement defines.
    pub fn declare(&mut self, ty: Type) -> Reg {
        self.declare_at(ty, self.scopes.len() - 1)
    }

    /// An expression that is evaluated exactly here.
    pub fn pinned(&mut self, ty: Type, expr: Expr) -> Reg {
        let reg = self.declare(ty);
        self.push(Stmt::Let(reg, expr));
        reg
    }

    /// A copy of a register as it is now. That both starts a variable and reads one, which only a copy may do.
    pub fn copy(&mut self, reg: Reg) -> Reg {
        self.pinned(self.ty(reg), Expr::Copy(reg))
    }

    pub fn assign(&mut self, variable: Reg, value: Reg) {
        let value = if self.ty(variable).vector { self.splat(value) } else { value };
        self.push(Stmt::Assign(variable, value));
    }

    pub fn push(&mut self, stmt: Stmt) {
        let top = self.scopes.len() - 1;
        self.scopes[top].stmts.push(stmt);
    }

    pub fn label(&mut self) -> Label {
        self.numbers += 1;
        self.numbers
    }

    /// Starts the statements of a branch or a block.
    pub fn open(&mut self) {
        let scope = Scope { number: self.label(), floor: self.scopes.len(), stmts: Vec::new() };
        self.scopes.push(scope);
    }

    /// Starts the statements of a loop, and returns its index.
    pub fn open_loop(&mut self) -> Reg {
        let scope = Scope { number: self.label(), floor: self.scopes[self.scopes.len() - 1].floor, stmts: Vec::new() };
        self.scopes.push(scope);
        self.declare(Type::scalar(Lane::I64))
    }

    /// Reorders the definitions at the end of the open scope so that independent chains advance together.
    ///
    /// A processor looks only so far ahead, and one vector's chain of a transcendental nearly fills that window.
    pub fn interleave(&mut self) {
        let top = self.scopes.len() - 1;
        let stmts = &mut self.scopes[top].stmts;
        let first = stmts
            .iter()
            .rposition(|stmt| !matches!(stmt, Stmt::Let(..) | Stmt::Prefetch(..)))
            .map_or(0, |last| last + 1);
        // Each definition goes as late as its users allow, which keeps the fewest registers live.
        let mut heights = HashMap::<Reg, u32>::new();
        for stmt in stmts[first..].iter().rev() {
            let above = 1 + if let Stmt::Let(reg, _) = stmt { *heights.entry(*reg).or_default() } else { 0 };
            for operand in stmt.operands() {
                heights.entry(operand).and_modify(|height| *height = above.max(*height)).or_insert(above);
            }
        }
        stmts[first..].sort_by_key(|stmt| Reverse(if let Stmt::Let(reg, _) = stmt { heights[reg] } else { 0 }));
    }

    pub fn close(&mut self) -> Vec<Stmt> {
        self.scopes.pop().map(|scope| scope.stmts).unwrap_or_default()
    }

    /// The vector of a scalar. A vector stays as it is.
    pub fn splat(&mut self, reg: Reg) -> Reg {
        let ty = self.ty(reg);
        if ty.vector { reg } else { self.pure(Type { vector: true, ..ty }, Expr::Splat(reg)) }
    }

    /// Makes all of these vectors if one is.
    pub fn unify<const N: usize>(&mut self, regs: [Reg; N]) -> [Reg; N] {
        if regs.iter().any(|&reg| self.ty(reg).vector) { regs.map(|reg| self.splat(reg)) } else { regs }
    }

    pub fn unary(&mut self, op: Unary, a: Reg) -> Reg {
        self.pure(self.ty(a), Expr::Unary(op, a))
    }

    /// A conversion, or nothing if `a` has that kind of lane.
    pub fn convert(&mut self, op: Unary, a: Reg, lane: Lane) -> Reg {
        if self.ty(a).lane == lane { a } else { self.pure(self.ty(a).with(lane), Expr::Unary(op, a)) }
    }

    pub fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        let by_scalar = !self.rung.wide && op.is_shift() && !self.ty(b).vector;
        let [a, b] = if by_scalar { [a, b] } else { self.unify([a, b]) };
        let ty = if op == Binary::Below { Type::scalar(Lane::Bool) } else { self.ty(a) };
        self.pure(ty, Expr::Binary(op, a, b))
    }

    /// `op` of a register and a number.
    pub fn with(&mut self, op: Binary, a: Reg, number: impl Into<f64>) -> Reg {
        let b = self.number(a, number.into());
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, op: CompareOp, a: Reg, b: Reg) -> Reg {
        let [a, b] = self.unify([a, b]);
        self.pure(self.ty(a).with(Lane::Bool), Expr::Compare(op, a, b))
    }

    /// A comparison of a register with a number.
    pub fn is(&mut self, a: Reg, op: CompareOp, number: impl Into<f64>) -> Reg {
        let b = self.number(a, number.into());
        self.compare(op, a, b)
    }

    pub fn select(&mut self, condition: Reg, a: Reg, b: Reg) -> Reg {
        let [condition, a, b] = self.unify([condition, a, b]);
        if self.ty(a).lane != Lane::Bool {
            return self.pure(self.ty(a), Expr::Select(condition, a, b));
        }
        let differ = self.binary(Binary::Xor, a, b);
        let flip = self.binary(Binary::And, differ, condition);
        self.binary(Binary::Xor, flip, b)
    }

    /// `a * b + c`, rounded once or twice, whichever is faster.
    pub fn multiply_add(&mut self, a: Reg, b: Reg, c: Reg) -> Reg {
        let [a, b, c] = self.unify([a, b, c]);
        if self.rung.fma && self.ty(a).lane.is_float() {
            return self.pure(self.ty(a), Expr::MulAdd(a, b, c));
        }
        let product = self.binary(Binary::Mul, a, b);
        self.binary(Binary::Add, c, product)
    }

    /// Adds the products of the narrow integers in each lane of the first two operands to the third.
    pub fn products(&mut self, kind: Products, operands: [Reg; 3]) -> Reg {
        let [a, b, sum] = operands.map(|reg| self.splat(reg));
        self.feature = self.feature.or(self.rung.feature.filter(|_| kind == self.rung.products));
        self.pure(self.ty(sum), Expr::Products(kind, a, b, sum))
    }

    /// The sum of a pointer and byte offsets, grouped so that only the last part changes in the innermost loop.
    pub fn address(&mut self, pointer: Reg, mut terms: Vec<Reg>) -> Address {
        let fixed = terms.iter().filter_map(|&term| self.known_int(term)).fold(0, i64::wrapping_add);
        terms.retain(|&term| self.known_int(term).is_none());
        let offset = i32::try_from(fixed).unwrap_or_else(|_| {
            terms.push(self.int(fixed));
            0
        });
        terms.sort_by_key(|&term| self.depth(term));
        let index = terms.pop();
        let base = terms.into_iter().fold(pointer, |sum, term| self.binary(Binary::Add, sum, term));
        Address { base, index, offset }
    }

    /// An address as one i64.
    pub fn pointer(&mut self, address: Address) -> Reg {
        let base = self.with(Binary::Add, address.base, address.offset);
        address.index.map_or(base, |index| self.binary(Binary::Add, base, index))
    }
}
