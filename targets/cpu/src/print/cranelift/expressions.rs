//! The instructions for each expression.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Value, types};
use cranelift_module::{Linkage, Module};
use tilekiln_ir::CompareOp;

use super::{Printer, Result, type_of};
use crate::vector::{Binary, Expr, Lane, Memory, Products, Reg, Type, Unary};

impl Printer<'_> {
    fn select(&mut self, ty: Type, condition: Value, a: Value, b: Value) -> Value {
        if !ty.vector {
            return self.b.ins().select(condition, a, b);
        }
        let mask = self.bitcast(type_of(ty), condition);
        self.b.ins().bitselect(mask, a, b)
    }

    pub(super) fn expr(&mut self, ty: Type, expr: &Expr) -> Result<Value> {
        match *expr {
            Expr::Load(memory, address, _) => return Ok(self.load(ty, memory, address)),
            Expr::Pieces(ref pieces) => return Ok(self.load(ty, Memory::Full, pieces[0])),
            _ => {}
        }
        let args: Vec<Value> = expr.operands().into_iter().map(|reg| self.get(reg)).collect();
        Ok(match *expr {
            Expr::Param(number) => self.b.block_params(self.entry)[usize::from(number)],
            Expr::Copy(_) | Expr::Load(..) | Expr::Pieces(_) => args[0],
            Expr::Splat(_) => {
                let lane = if ty.lane == Lane::Bool { self.b.ins().bmask(types::I32, args[0]) } else { args[0] };
                self.b.ins().splat(type_of(ty), lane)
            }
            Expr::Iota => self.lanes(types::I32X4, [0, 1, 2, 3]),
            Expr::First(_) => self.b.ins().extractlane(args[0], 0),
            Expr::Unary(op, a) => self.unary(op, self.ty(a), ty, args[0]),
            Expr::Binary(op, a, b) => self.binary(op, [self.ty(a), self.ty(b)], args[0], args[1], b),
            Expr::Gather { .. } => return Err("only the wide rungs gather".into()),
            Expr::Compare(op, a, _) => {
                let (floats, integers) = match op {
                    CompareOp::Eq => (FloatCC::Equal, IntCC::Equal),
                    CompareOp::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
                    CompareOp::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
                    CompareOp::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
                    CompareOp::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
                    CompareOp::Ge => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
                };
                let (is_float, ins) = (self.ty(a).lane.is_float(), self.b.ins());
                if is_float { ins.fcmp(floats, args[0], args[1]) } else { ins.icmp(integers, args[0], args[1]) }
            }
            Expr::Select(..) => self.select(ty, args[0], args[1], args[2]),
            Expr::MulAdd(..) => self.b.ins().fma(args[0], args[1], args[2]),
            Expr::Products(kind, ..) => {
                let products = self.products(kind, args[0], args[1]);
                self.b.ins().iadd(products, args[2])
            }
            Expr::Call(name, _) => {
                let mut signature = self.module.make_signature();
                signature.params = vec![AbiParam::new(type_of(ty)); args.len()];
                signature.returns = vec![AbiParam::new(type_of(ty))];
                let callee = self.module.declare_function(name, Linkage::Import, &signature)?;
                let callee = self.module.declare_func_in_func(callee, self.b.func);
                let call = self.b.ins().call(callee, &args);
                self.b.inst_results(call)[0]
            }
        })
    }

    /// These are the shapes in which Cranelift finds `pmaddwd` and `sdot`.
    fn products(&mut self, kind: Products, a: Value, b: Value) -> Value {
        let narrow = if kind == Products::Shorts { types::I16X8 } else { types::I8X16 };
        let [a, b] = [a, b].map(|operand| self.bitcast(narrow, operand));
        let widen = |this: &mut Self, value| [this.b.ins().swiden_low(value), this.b.ins().swiden_high(value)];
        let add_pairs = |this: &mut Self, [low, high]: [Value; 2]| this.b.ins().iadd_pairwise(low, high);
        let halves = if kind == Products::SmallMixed {
            let pairs = self.b.ins().x86_pmaddubsw(b, a);
            widen(self, pairs)
        } else {
            let (a, b) = (widen(self, a), widen(self, b));
            [0, 1].map(|half| {
                let products = self.b.ins().imul(a[half], b[half]);
                if kind == Products::Shorts {
                    return products;
                }
                let wide = widen(self, products);
                add_pairs(self, wide)
            })
        };
        add_pairs(self, halves)
    }

    fn unary(&mut self, op: Unary, from: Type, to: Type, a: Value) -> Value {
        let (ty, signed, grows) = (type_of(to), op == Unary::Convert, to.lane.bytes() > from.lane.bytes());
        if op == Unary::Bitcast {
            return self.bitcast(ty, a);
        }
        if op == Unary::HighBytes {
            let (shorts, amount) = (self.bitcast(types::I16X8, a), self.b.ins().iconst(types::I32, 8));
            let high = self.b.ins().sshr(shorts, amount);
            return self.bitcast(ty, high);
        }
        let ins = self.b.ins();
        match (op, from.lane.is_float(), to.lane.is_float()) {
            (Unary::Sqrt, ..) => ins.sqrt(a),
            (Unary::Floor, ..) => ins.floor(a),
            (Unary::Ceil, ..) => ins.ceil(a),
            (Unary::Trunc, ..) => ins.trunc(a),
            (Unary::Nearest, ..) => ins.nearest(a),
            (_, true, true) if grows => ins.fpromote(ty, a),
            (_, true, true) => ins.fdemote(ty, a),
            (_, true, false) if signed => ins.fcvt_to_sint_sat(ty, a),
            (_, true, false) => ins.fcvt_to_uint_sat(ty, a),
            (_, false, true) if signed => ins.fcvt_from_sint(ty, a),
            (_, false, true) => ins.fcvt_from_uint(ty, a),
            _ if !grows => ins.ireduce(ty, a),
            _ if signed => ins.sextend(ty, a),
            _ => ins.uextend(ty, a),
        }
    }

    fn binary(&mut self, op: Binary, [ty, second_ty]: [Type; 2], a: Value, mut b: Value, second: Reg) -> Value {
        match (op, self.function.regs[second].constant) {
            (Binary::Shl | Binary::Shr | Binary::ShrUnsigned, Some(amount)) => {
                b = self.b.ins().iconst(types::I32, amount as i64);
            }
            // SSE has neither of these for vectors.
            _ if second_ty.vector && (op.is_shift() || op == Binary::Div && ty.lane == Lane::I32) => {
                return (0..4).fold(a, |vector, lane| {
                    let [a, b] = [a, b].map(|operand| self.b.ins().extractlane(operand, lane));
                    let result = self.binary(op, [Type::scalar(Lane::I32); 2], a, b, second);
                    self.b.ins().insertlane(vector, result, lane)
                });
            }
            (Binary::MulHigh, _) if ty.vector => {
                let low = [a, b].map(|operand| self.b.ins().uwiden_low(operand));
                let high = [a, b].map(|operand| self.b.ins().uwiden_high(operand));
                let [low, high] = [low, high].map(|[a, b]| self.b.ins().imul(a, b));
                let upper = self.shuffle(low, high, std::array::from_fn(|at| (at / 4 * 8 + 4 + at % 4) as u8));
                return self.bitcast(types::I32X4, upper);
            }
            (Binary::AddBytes | Binary::SubBytes, _) => {
                let [a, b] = [a, b].map(|operand| self.bitcast(types::I8X16, operand));
                let bytes = if op == Binary::AddBytes { self.b.ins().iadd(a, b) } else { self.b.ins().isub(a, b) };
                return self.bitcast(types::I32X4, bytes);
            }
            (Binary::ZipLow | Binary::ZipHigh | Binary::UnpackLow | Binary::UnpackHigh, _) => {
                let half = if matches!(op, Binary::ZipHigh | Binary::UnpackHigh) { 8 } else { 0 };
                let bytes = std::array::from_fn(|at| (half + at / 8 * 4 + at / 4 % 2 * 16 + at % 4) as u8);
                let zipped = self.shuffle(a, b, bytes);
                return self.bitcast(type_of(ty), zipped);
            }
            (Binary::Max | Binary::Min, _) if ty.lane.is_float() => {
                let (low, high) = if op == Binary::Max { (b, a) } else { (a, b) };
                let first_wins = self.b.ins().fcmp(FloatCC::LessThan, low, high);
                return self.select(ty, first_wins, a, b);
            }
            _ => {}
        }
        let ins = self.b.ins();
        match (op, ty.lane.is_float()) {
            (Binary::Add, true) => ins.fadd(a, b),
            (Binary::Sub, true) => ins.fsub(a, b),
            (Binary::Mul, true) => ins.fmul(a, b),
            (Binary::Div, true) => ins.fdiv(a, b),
            (Binary::Add, _) => ins.iadd(a, b),
            (Binary::Sub, _) => ins.isub(a, b),
            (Binary::Mul, _) => ins.imul(a, b),
            (Binary::MulHigh, _) => ins.umulhi(a, b),
            (Binary::Div, _) => ins.sdiv(a, b),
            (Binary::DivUnsigned, _) => ins.udiv(a, b),
            (Binary::Max, _) => ins.smax(a, b),
            (Binary::Min, _) => ins.smin(a, b),
            (Binary::And, _) => ins.band(a, b),
            (Binary::Or, _) => ins.bor(a, b),
            (Binary::Xor, _) => ins.bxor(a, b),
            (Binary::Shl, _) => ins.ishl(a, b),
            (Binary::Shr, _) => ins.sshr(a, b),
            (Binary::ShrUnsigned, _) => ins.ushr(a, b),
            (Binary::Below, _) => ins.icmp(IntCC::UnsignedLessThan, a, b),
            _ => unreachable!("Cranelift's rungs have no {op:?}"),
        }
    }
}
