//! The value of each pointwise operation on single elements. The constant folder and the interpreter share it.
//!
//! Floats are computed in f64 and rounded to their type. For `+ - * /` and `sqrt` that gives the bits of f32
//! arithmetic, because f64 has more than twice the digits. Transcendentals come from `libm`, so that hosts agree.
//! Operands must have the types that [`verify`](crate::verify) asks for; the result for others means nothing.

use crate::{BinaryOp, CompareOp, Const, DType, Op, UnaryOp, Value};

impl Op {
    /// The element of type `dtype` that a pointwise operation gives, if `operand` has one for each value that it reads.
    pub fn eval(&self, dtype: DType, mut operand: impl FnMut(Value) -> Option<Const>) -> Option<Const> {
        Some(match *self {
            Op::Const(constant) => constant,
            Op::Broadcast(a, _) => operand(a)?,
            Op::Unary(op, a) => op.eval(operand(a)?),
            Op::Binary(op, a, b) => op.eval(operand(a)?, operand(b)?),
            Op::Compare(op, a, b) => op.eval(operand(a)?, operand(b)?),
            Op::Select(condition, a, b) => {
                let (condition, a, b) = (operand(condition)?, operand(a)?, operand(b)?);
                if condition.bits != 0 { a } else { b }
            }
            Op::MulAdd(a, b, c) => operand(a)?.mul_add(operand(b)?, operand(c)?),
            Op::Cast(a) => operand(a)?.cast(dtype),
            Op::Bitcast(a) => Const { dtype, bits: operand(a)?.bits },
            _ => return None,
        })
    }
}

impl UnaryOp {
    /// The function of one element.
    pub fn eval(self, a: Const) -> Const {
        let dtype = a.dtype;
        let sign = 1 << (dtype.bits() - 1);
        let float = |function: fn(f64) -> f64| Const::float(dtype, function(a.to_float()));
        match self {
            UnaryOp::Neg if dtype.is_float() => Const { dtype, bits: a.bits ^ sign },
            UnaryOp::Abs if dtype.is_float() => Const { dtype, bits: a.bits & !sign },
            UnaryOp::Neg => Const::int(dtype, -a.to_int()),
            UnaryOp::Abs => Const::int(dtype, a.to_int().abs()),
            UnaryOp::Not => Const { dtype, bits: a.bits ^ Const::int(dtype, -1).bits },
            UnaryOp::IsNan => Const { dtype: DType::Bool, bits: a.to_float().is_nan().into() },
            UnaryOp::Floor => float(f64::floor),
            UnaryOp::Ceil => float(f64::ceil),
            UnaryOp::Trunc => float(f64::trunc),
            UnaryOp::Round => float(f64::round),
            UnaryOp::RoundEven => float(f64::round_ties_even),
            UnaryOp::Sqrt => float(f64::sqrt),
            UnaryOp::Rsqrt => float(|x| 1.0 / x.sqrt()),
            UnaryOp::Exp => float(libm::exp),
            UnaryOp::Exp2 => float(libm::exp2),
            UnaryOp::Log => float(libm::log),
            UnaryOp::Log2 => float(libm::log2),
            UnaryOp::Sin => float(libm::sin),
            UnaryOp::Cos => float(libm::cos),
            UnaryOp::Tanh => float(libm::tanh),
            UnaryOp::Erf => float(libm::erf),
            UnaryOp::Sigmoid => float(|x| 1.0 / (1.0 + libm::exp(-x))),
        }
    }
}

impl BinaryOp {
    /// The function of two elements of one type.
    pub fn eval(self, a: Const, b: Const) -> Const {
        if a.dtype.is_float() {
            Const::float(a.dtype, self.on_floats(a.to_float(), b.to_float()))
        } else {
            Const::int(a.dtype, self.on_ints(a.to_int(), b.to_int(), a.dtype.bits()))
        }
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a * b,
            BinaryOp::Div => a / b,
            BinaryOp::Rem => a % b,
            BinaryOp::Pow => libm::pow(a, b),
            // `f64::max` may give either zero, depending on the host.
            BinaryOp::Max if a > b || a.is_nan() => a,
            BinaryOp::Min if a < b || a.is_nan() => a,
            BinaryOp::Max | BinaryOp::Min => b,
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::Shl | BinaryOp::Shr | BinaryOp::MulHigh => {
                f64::NAN
            }
        }
    }

    /// The result before it wraps to `width` bits.
    fn on_ints(self, a: i128, b: i128, width: u32) -> i128 {
        match self {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a.wrapping_mul(b),
            BinaryOp::Div => a.checked_div(b).unwrap_or(0),
            BinaryOp::Rem => a.checked_rem(b).unwrap_or(a),
            BinaryOp::Max => a.max(b),
            BinaryOp::Min => a.min(b),
            BinaryOp::And => a & b,
            BinaryOp::Or => a | b,
            BinaryOp::Xor => a ^ b,
            BinaryOp::Shl => a << (b as u32 % width),
            BinaryOp::Shr => a >> (b as u32 % width),
            BinaryOp::MulHigh => a.wrapping_mul(b) >> width,
            BinaryOp::Pow => 0,
        }
    }
}

impl CompareOp {
    /// The comparison of two elements of one type, as a bool.
    pub fn eval(self, a: Const, b: Const) -> Const {
        let holds = if a.dtype.is_real() {
            self.holds(&a.to_float(), &b.to_float())
        } else {
            self.holds(&a.to_int(), &b.to_int())
        };
        Const { dtype: DType::Bool, bits: holds.into() }
    }

    /// The comparison of two Rust values.
    pub fn holds<A: PartialOrd<B> + ?Sized, B: ?Sized>(self, a: &A, b: &B) -> bool {
        match self {
            CompareOp::Eq => a == b,
            CompareOp::Ne => a != b,
            CompareOp::Lt => a < b,
            CompareOp::Le => a <= b,
            CompareOp::Gt => a > b,
            CompareOp::Ge => a >= b,
        }
    }
}

impl Const {
    /// `self * b + c` on floats, rounded once. The 16-bit types round to f32 first.
    pub fn mul_add(self, b: Const, c: Const) -> Const {
        let [a, b, c] = [self, b, c].map(Const::to_float);
        let wide = self.dtype == DType::F64;
        Const::float(
            self.dtype,
            if wide { libm::fma(a, b, c) } else { libm::fmaf(a as f32, b as f32, c as f32).into() },
        )
    }
}
