//! The transcendental functions of f32 and f64, within the bounds of docs/semantics.md.
//!
//! For f32, the hardware's `exp2`, `rsqrt` and reciprocal are good to 2 ULP. Its logarithm and sine are not good
//! enough, and it has nothing for f64, so the rest are series on a reduced argument. The two types differ in little but
//! the number of terms. Each function takes its type from the width of its operand.

mod exponential;
mod logarithm;
mod saturating;
mod trigonometric;

use tilekiln_ir::{CompareOp, UnaryOp};

use crate::simt::{Builder, Op, Reg, Type, Width};

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// The coefficients of an alternating series.
fn alternating(terms: i32, magnitude: impl Fn(i32) -> f64) -> Vec<f64> {
    (0..terms).map(|n| if n % 2 == 0 { magnitude(n) } else { -magnitude(n) }).collect()
}

impl Builder {
    pub fn transcendental(&mut self, op: UnaryOp, x: Reg) -> Reg {
        match op {
            UnaryOp::Rsqrt => self.op(Op::Rsqrt, Type::F32, &[x]),
            UnaryOp::Exp2 => self.exp2(x),
            UnaryOp::Exp => self.exp(x, 1.0),
            UnaryOp::Log => self.log(x, false),
            UnaryOp::Log2 => self.log(x, true),
            UnaryOp::Sin => self.sine(x, 0),
            UnaryOp::Cos => self.sine(x, 1),
            UnaryOp::Tanh => self.tanh(x),
            UnaryOp::Erf => self.erf(x),
            UnaryOp::Sigmoid => self.logistic(x, -1.0),
            _ => unreachable!("{op:?} is exact"),
        }
    }

    /// The first choice if `x` is an f32, and the second if it is an f64.
    fn either<T>(&self, x: Reg, single: T, double: T) -> T {
        if self.width(x) == Width::B64 { double } else { single }
    }

    fn type_of(&self, x: Reg) -> Type {
        self.either(x, Type::F32, Type::F64)
    }

    /// A constant of the type of `x`.
    fn number(&mut self, x: Reg, value: f64) -> Reg {
        self.float(self.type_of(x), value)
    }

    fn of(&mut self, op: Op, operands: &[Reg]) -> Reg {
        self.op(op, self.type_of(operands[0]), operands)
    }

    fn by(&mut self, op: Op, x: Reg, constant: f64) -> Reg {
        let constant = self.number(x, constant);
        self.of(op, &[x, constant])
    }

    fn is(&mut self, x: Reg, op: CompareOp, constant: f64) -> Reg {
        self.by(Op::Compare(op), x, constant)
    }

    fn times(&mut self, a: Reg, b: Reg) -> Reg {
        self.of(Op::Mul, &[a, b])
    }

    fn reciprocal(&mut self, x: Reg) -> Reg {
        if self.type_of(x) == Type::F32 {
            return self.of(Op::Reciprocal, &[x]);
        }
        let one = self.number(x, 1.0);
        self.of(Op::Div, &[one, x])
    }

    /// `x * factor + sum`.
    fn add_scaled(&mut self, x: Reg, factor: f64, sum: Reg) -> Reg {
        let factor = self.number(x, factor);
        self.of(Op::Fma, &[x, factor, sum])
    }

    /// `constant` where `condition` holds, else `x`.
    fn unless(&mut self, x: Reg, condition: Reg, constant: f64) -> Reg {
        let constant = self.number(x, constant);
        self.select(condition, constant, x)
    }

    /// The polynomial with these coefficients, from the constant one.
    fn polynomial(&mut self, x: Reg, coefficients: &[f64]) -> Reg {
        let mut sum = self.number(x, coefficients[coefficients.len() - 1]);
        for &coefficient in coefficients.iter().rev().skip(1) {
            let coefficient = self.number(x, coefficient);
            sum = self.of(Op::Fma, &[sum, x, coefficient]);
        }
        sum
    }

    /// `x` times a polynomial in its square.
    fn odd(&mut self, x: Reg, coefficients: &[f64]) -> Reg {
        let square = self.times(x, x);
        let even = self.polynomial(square, coefficients);
        self.times(x, even)
    }
}
