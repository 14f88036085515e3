//! The exact operations on elements, as SEMANTICS defines them, from what the rung has.

use tilekiln_ir::{self as ir, BinaryOp, CompareOp, Const, DType, UnaryOp};

use crate::simt::{Builder, Inst, Op, Reg, Type, Width};

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// The bit of a float that holds its sign.
fn sign_bit(ty: Type) -> i64 {
    if ty == Type::F64 { i64::MIN } else { 1 << 31 }
}

impl Builder {
    /// One element of a pointwise operation, whose first operand has type `from` and whose result has type `to`.
    pub fn pointwise(&mut self, op: &ir::Op, from: DType, to: DType, [a, b, c]: [Reg; 3]) -> Reg {
        match *op {
            ir::Op::Unary(op, _) => self.unary(op, from, a),
            ir::Op::Binary(op, ..) => self.binary(op, from, a, b),
            ir::Op::Compare(op, ..) => {
                let dtype = if from == DType::Bool { DType::U32 } else { from.accumulator() };
                let [a, b] = [a, b].map(|reg| self.cast(reg, from, dtype));
                self.compare(op, Type::of(dtype), a, b)
            }
            ir::Op::Select(..) => self.select(a, b, c),
            ir::Op::MulAdd(..) => {
                let operands = [a, b, c].map(|reg| self.widen(reg, from));
                let sum = self.op(Op::Fma, Type::of(from), &operands);
                self.round(sum, from)
            }
            ir::Op::Cast(_) => self.cast(a, from, to),
            ir::Op::Bitcast(_) if from.is_signed() != to.is_signed() => self.normalize(a, to),
            ir::Op::Bitcast(_) | ir::Op::Broadcast(..) => a,
            _ => unreachable!("{op:?} is not pointwise"),
        }
    }

    /// f16 and bf16 as f32, and any other float as it is.
    fn widen(&mut self, reg: Reg, dtype: DType) -> Reg {
        match (dtype, self.as_const(reg)) {
            (_, Some(bits)) if is_half(dtype) => self.element(Const { dtype, bits }.cast(DType::F32)),
            (DType::F16, _) => self.op(Op::FromHalf, Type::U32, &[reg]),
            (DType::BF16, _) => self.with(Op::Shl, reg, 16),
            _ => reg,
        }
    }

    /// The inverse of `widen`, to nearest even.
    fn round(&mut self, reg: Reg, dtype: DType) -> Reg {
        if dtype != DType::BF16 || self.target.is_at_least(80) {
            return if is_half(dtype) { self.op(Op::Round(dtype), Type::F32, &[reg]) } else { reg };
        }
        let (odd, below_half) = (self.op(Op::Extract(16, 1), Type::U32, &[reg]), self.with(Op::Add, reg, 0x7fff));
        let rounded = self.add(below_half, odd);
        let (rounded, is_nan, nan) = (self.with(Op::Shr, rounded, 16), self.is_nan(reg, Type::F32), self.u32(0x7fc0));
        self.select(is_nan, nan, rounded)
    }

    /// WGSL's drivers fold comparisons with NaN away, so there this reads the bits.
    pub fn is_nan(&mut self, reg: Reg, ty: Type) -> Reg {
        if !self.target.is_wgsl() {
            return self.op(Op::Unordered, ty, &[reg, reg]);
        }
        let (magnitude, infinity) = (self.abs(reg, ty), self.float(ty, f64::INFINITY));
        self.compare(CompareOp::Gt, ty.width().unsigned(), magnitude, infinity)
    }

    pub fn abs(&mut self, reg: Reg, ty: Type) -> Reg {
        if self.target.is_wgsl() { self.with(Op::And, reg, !sign_bit(ty)) } else { self.op(Op::Abs, ty, &[reg]) }
    }

    /// `reg`, negated where `sign` is negative.
    pub fn flip(&mut self, reg: Reg, sign: Reg, ty: Type) -> Reg {
        let sign = self.with(Op::And, sign, sign_bit(ty));
        self.xor(reg, sign)
    }

    /// A comparison of a float with a constant.
    pub fn test(&mut self, op: CompareOp, ty: Type, reg: Reg, constant: f64) -> Reg {
        let constant = self.float(ty, constant);
        self.compare(op, ty, reg, constant)
    }

    pub fn cast(&mut self, reg: Reg, from: DType, to: DType) -> Reg {
        let (source, ty) = (Type::of(from), Type::of(to));
        if from == to {
            return reg;
        }
        let reg = self.widen(reg, from);
        match (from.is_float(), to.is_float()) {
            (false, false) => {
                let resized = self.resize(reg, from.is_signed(), ty.width());
                if to == DType::Bool { resized } else { self.normalize(resized, to) }
            }
            (true, false) if to == DType::Bool => {
                let magnitude = self.with(Op::And, reg, !sign_bit(source));
                self.resize(magnitude, false, Width::Bool)
            }
            (true, false) => self.truncate(reg, source, to),
            (_, true) => {
                let converted = match source {
                    Type::Bool => {
                        let (one, zero) = (self.float(ty, 1.0), self.float(ty, 0.0));
                        self.select(reg, one, zero)
                    }
                    _ if source == ty => reg,
                    _ => self.op(Op::Convert(ty), source, &[reg]),
                };
                self.round(converted, to)
            }
        }
    }

    /// A float as an integer, saturating.
    fn truncate(&mut self, reg: Reg, source: Type, to: DType) -> Reg {
        let (ty, [lowest, highest]) = (Type::of(to), [Const::lowest(to), Const::highest(to)]);
        let mut integer = self.op(Op::Convert(ty), source, &[reg]);
        for (bound, beyond, op) in [(lowest, CompareOp::Le, Op::Max), (highest, CompareOp::Ge, Op::Min)] {
            let limit = self.element(bound);
            if self.target.is_wgsl() {
                // WGSL saturates at the last integer that a float can hold, and leaves infinities open.
                let outside = self.test(beyond, source, reg, bound.to_float());
                integer = self.select(outside, limit, integer);
            } else if to.bytes() < 4 {
                integer = self.op(op, ty, &[integer, limit]);
            }
        }
        let (is_nan, zero) = (self.is_nan(reg, source), self.like(integer, 0));
        self.select(is_nan, zero, integer)
    }

    fn unary(&mut self, op: UnaryOp, dtype: DType, reg: Reg) -> Reg {
        let ty = Type::of(dtype);
        if !dtype.is_float() {
            let zero = self.like(reg, 0);
            let result = match op {
                UnaryOp::Not if dtype == DType::Bool => return self.not(reg),
                UnaryOp::Not => self.not(reg),
                UnaryOp::Neg => self.sub(zero, reg),
                UnaryOp::Abs if !dtype.is_signed() => reg,
                UnaryOp::Abs => {
                    let negated = self.sub(zero, reg);
                    self.op(Op::Max, ty, &[reg, negated])
                }
                _ => unreachable!("{op:?} takes floats"),
            };
            return self.normalize(result, dtype);
        }
        let x = self.widen(reg, dtype);
        let result = match op {
            UnaryOp::IsNan => return self.is_nan(x, ty),
            UnaryOp::Neg if self.target.is_wgsl() => self.with(Op::Xor, x, sign_bit(ty)),
            UnaryOp::Neg => self.op(Op::Neg, ty, &[x]),
            UnaryOp::Abs => self.abs(x, ty),
            UnaryOp::Floor => self.op(Op::Floor, ty, &[x]),
            UnaryOp::Ceil => self.op(Op::Ceil, ty, &[x]),
            UnaryOp::Trunc => self.op(Op::Trunc, ty, &[x]),
            UnaryOp::RoundEven => self.op(Op::RoundEven, ty, &[x]),
            UnaryOp::Round => self.round_away(x, ty),
            UnaryOp::Sqrt => self.op(Op::Sqrt, ty, &[x]),
            UnaryOp::Rsqrt if ty == Type::F64 => {
                let (one, root) = (self.float(ty, 1.0), self.op(Op::Sqrt, ty, &[x]));
                self.op(Op::Div, ty, &[one, root])
            }
            _ => self.transcendental(op, x),
        };
        self.round(result, dtype)
    }

    fn round_away(&mut self, x: Reg, ty: Type) -> Reg {
        let (whole, one) = (self.op(Op::Trunc, ty, &[x]), self.float(ty, 1.0));
        let (fraction, step) = (self.op(Op::Sub, ty, &[x, whole]), self.flip(one, x, ty));
        let fraction = self.abs(fraction, ty);
        let (up, further) = (self.test(CompareOp::Ge, ty, fraction, 0.5), self.op(Op::Add, ty, &[whole, step]));
        self.select(up, further, whole)
    }

    pub fn binary(&mut self, op: BinaryOp, dtype: DType, a: Reg, b: Reg) -> Reg {
        let ty = Type::of(dtype);
        let (a, b) = (self.widen(a, dtype), self.widen(b, dtype));
        let result = match op {
            BinaryOp::And => return self.and(a, b),
            BinaryOp::Or => return self.or(a, b),
            BinaryOp::Xor => return self.xor(a, b),
            BinaryOp::Add => self.op(Op::Add, ty, &[a, b]),
            BinaryOp::Sub => self.op(Op::Sub, ty, &[a, b]),
            BinaryOp::Mul => self.op(Op::Mul, ty, &[a, b]),
            BinaryOp::MulHigh => self.op(Op::MulHigh, ty, &[a, b]),
            BinaryOp::Max | BinaryOp::Min => self.extreme(op == BinaryOp::Max, ty, a, b),
            BinaryOp::Pow => self.pow(a, b),
            BinaryOp::Div if ty.is_float() => self.op(Op::Div, ty, &[a, b]),
            BinaryOp::Rem if ty.is_float() => self.float_remainder(ty, a, b),
            BinaryOp::Div => self.quotient(ty, a, b),
            BinaryOp::Rem => {
                let quotient = self.quotient(ty, a, b);
                let multiple = self.mul(quotient, b);
                self.sub(a, multiple)
            }
            BinaryOp::Shl | BinaryOp::Shr => {
                let amount = self.resize(b, false, Width::B32);
                let amount = self.with(Op::And, amount, (dtype.bits() - 1).into());
                self.op(if op == BinaryOp::Shl { Op::Shl } else { Op::Shr }, ty, &[a, amount])
            }
        };
        if ty.is_float() { self.round(result, dtype) } else { self.normalize(result, dtype) }
    }

    /// The greater or the lesser, and NaN if either is, where the rung promises that.
    pub fn extreme(&mut self, greater: bool, ty: Type, a: Reg, b: Reg) -> Reg {
        if ty == Type::F32 && self.target.is_at_least(80) {
            return self.op(if greater { Op::MaxNan } else { Op::MinNan }, ty, &[a, b]);
        }
        let plain = self.op(if greater { Op::Max } else { Op::Min }, ty, &[a, b]);
        if !ty.is_float() || self.target.is_wgsl() {
            return plain;
        }
        let (unordered, nan) = (self.op(Op::Unordered, ty, &[a, b]), self.float(ty, f64::NAN));
        self.select(unordered, nan, plain)
    }

    /// Divides by 1 in place of 0 and -1, which have answers of their own.
    fn quotient(&mut self, ty: Type, a: Reg, b: Reg) -> Reg {
        let [zero, one, minus_one] = [0, 1, -1].map(|value| self.like(a, value));
        let by_zero = self.equal(b, zero);
        let by_minus_one = if ty.is_signed() { self.equal(b, minus_one) } else { self.bool(false) };
        let (special, negated) = (self.or(by_zero, by_minus_one), self.sub(zero, a));
        let divisor = self.select(special, one, b);
        let quotient = self.op(Op::Div, ty, &[a, divisor]);
        let quotient = self.select(by_minus_one, negated, quotient);
        self.select(by_zero, zero, quotient)
    }

    /// Long division, in which each step is exact: the divisor doubles until it passes the dividend, then halves.
    fn float_remainder(&mut self, ty: Type, a: Reg, b: Reg) -> Reg {
        let (dividend, divisor) = (self.abs(a, ty), self.abs(b, ty));
        let [half, two, nan] = [0.5, 2.0, f64::NAN].map(|value| self.float(ty, value));
        let (finite, positive) =
            (self.test(CompareOp::Lt, ty, dividend, f64::INFINITY), self.test(CompareOp::Gt, ty, divisor, 0.0));
        let (defined, none) = (self.and(finite, positive), self.u32(0));
        let [rest, multiple, steps] = [dividend, divisor, none].map(|init| self.variable_from(init));

        self.open();
        let (current, count) = (self.get(multiple), self.get(steps));
        let (doubled, further) = (self.op(Op::Mul, ty, &[current, two]), self.with(Op::Add, count, 1));
        // The count ends the loop even on a driver that flushes the divisor to zero in one place but not in another.
        let (fits, bounded) =
            (self.compare(CompareOp::Le, ty, doubled, dividend), self.with(Op::Compare(CompareOp::Lt), count, 2200));
        let go = self.combine(Op::And, defined, &mut [fits, bounded]);
        let stop = self.not(go);
        self.only_if(stop, vec![Inst::Break]);
        self.set(multiple, doubled);
        self.set(steps, further);
        self.close_loop();

        let count = self.get(steps);
        let trips = self.with(Op::Add, count, 1);
        self.open_counted(none, trips);
        let (left, current) = (self.get(rest), self.get(multiple));
        let (fits, less) = (self.compare(CompareOp::Le, ty, current, left), self.op(Op::Sub, ty, &[left, current]));
        let (left, halved) = (self.select(fits, less, left), self.op(Op::Mul, ty, &[current, half]));
        self.set(rest, left);
        self.set(multiple, halved);
        self.close_loop();

        let left = self.get(rest);
        let signed = self.flip(left, a, ty);
        self.select(defined, signed, nan)
    }
}
