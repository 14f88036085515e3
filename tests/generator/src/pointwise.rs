//! Operations on single elements, and what keeps floats exact.

use tilekiln_ir::{BinaryOp, CompareOp, Const, DType, UnaryOp};

use crate::inputs::{SMALL, draw};
use crate::writer::{Shape, Tile, Writer, shape};

/// The magnitude up to which a float type holds every whole number. For f64 it is that of f32, which is enough.
pub fn exact_up_to(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 256.0,
        DType::F16 => 2048.0,
        _ => 16_777_215.0,
    }
}

impl Writer {
    /// A constant. Unless it is wild, a float is small.
    pub fn constant(&mut self, dtype: DType, wild: bool) -> Tile {
        let constant = draw(&mut self.random, dtype, wild);
        self.define(dtype, Shape::new(), format!("const {constant}")).within(if wild { f64::INFINITY } else { SMALL })
    }

    pub fn parameter(&mut self, dtype: DType, wild: bool) -> Tile {
        let name = self.fresh(if wild { "wild" } else { "s" });
        self.params.push(format!("{name}: {dtype}"));
        self.define(dtype, Shape::new(), format!("scalar {name}")).within(if wild { f64::INFINITY } else { SMALL })
    }

    pub fn may_be_wild(&mut self, dtype: DType) -> bool {
        !(self.options.portable && dtype.is_float()) && self.random.one_in(4)
    }

    /// Small whole numbers of the tile's own type, unless it holds floats within `most` already.
    pub fn tame(&mut self, tile: Tile, most: f64) -> Tile {
        if !tile.dtype.is_float() || tile.bound <= most.max(SMALL) {
            return tile;
        }
        let whole = self.apply(DType::I32, "cast", &[&tile]);
        let small = self.with("rem", &whole, SMALL + 1.0);
        self.apply(tile.dtype, "cast", &[&small]).within(SMALL)
    }

    pub fn cast(&mut self, mut tile: Tile, dtype: DType) -> Tile {
        if tile.dtype == dtype {
            return tile;
        }
        let mut bound = if tile.dtype == DType::Bool { 1.0 } else { f64::INFINITY };
        if dtype.is_float() && tile.dtype.is_int() && (self.options.portable || self.random.one_in(2)) {
            let narrow = self.cast(tile, DType::I32);
            (tile, bound) = (self.with("rem", &narrow, 9), 8.0);
        } else if tile.dtype.is_float() {
            if self.options.portable && dtype.is_float() {
                tile = self.tame(tile, exact_up_to(dtype));
            }
            bound = if tile.bound <= exact_up_to(dtype) { tile.bound } else { f64::INFINITY };
        }
        self.apply(dtype, "cast", &[&tile]).within(bound)
    }

    /// A second operand for `first`, of its type.
    pub fn second(&mut self, first: &Tile) -> Tile {
        let wild = self.may_be_wild(first.dtype);
        let other = match self.random.below(12) {
            0..3 => self.constant(first.dtype, wild),
            3 => self.parameter(first.dtype, wild),
            4 => {
                let axis = self.random.pick(&self.axes);
                let fits = self.affords(&(&first.axes | &shape([axis])));
                if fits { self.define(DType::I32, shape([axis]), format!("index {axis}")) } else { first.clone() }
            }
            _ => self.partner(first),
        };
        self.cast(other, first.dtype)
    }

    pub fn unary(&mut self, tile: Tile) -> Tile {
        use UnaryOp::*;
        let op = self.random.pick(match tile.dtype {
            DType::Bool => &[Not],
            dtype if dtype.is_int() => &[Neg, Not, Abs],
            _ if self.options.portable => &[Neg, Abs, IsNan, Floor, Ceil, Trunc, Round, RoundEven],
            _ => &[Neg, Abs, IsNan, Floor, Ceil, Trunc, Round, RoundEven, Sqrt, Sqrt],
        });
        let result = self.apply(if op == IsNan { DType::Bool } else { tile.dtype }, op.name(), &[&tile]);
        if op == Sqrt { result } else { result.within(tile.bound) }
    }

    pub fn binary(&mut self, a: Tile) -> Tile {
        use BinaryOp::*;
        let op = self.random.pick(match a.dtype {
            DType::Bool => &[And, Or, Xor],
            DType::U32 => &[Add, Sub, Mul, Div, Rem, Max, Min, And, Or, Xor, Shl, Shr, MulHigh, MulHigh],
            dtype if dtype.is_int() => &[Add, Add, Sub, Sub, Mul, Mul, Div, Rem, Max, Min, And, Or, Xor, Xor, Shl, Shr],
            _ if self.options.portable => &[Add, Add, Sub, Mul, Max, Min],
            _ => &[Add, Add, Add, Sub, Sub, Mul, Mul, Max, Min, Div, Div, Rem],
        });
        let b = self.second(&a);
        let (a, b) = if self.random.one_in(3) { (b, a) } else { (a, b) };
        self.combine(op, a, b)
    }

    pub fn combine(&mut self, op: BinaryOp, mut a: Tile, mut b: Tile) -> Tile {
        let (dtype, most) = (a.dtype, exact_up_to(a.dtype));
        let bound = |a: &Tile, b: &Tile| match op {
            BinaryOp::Add | BinaryOp::Sub => a.bound + b.bound,
            BinaryOp::Mul => a.bound * b.bound,
            BinaryOp::Max | BinaryOp::Min => a.bound.max(b.bound),
            _ => f64::INFINITY,
        };
        // A term that is added to a sum becomes a part of it, and may be added in any order.
        if dtype.is_float() && bound(&a, &b) > most && (self.options.portable || op == BinaryOp::Add) {
            let has_sum = |tile: &Tile| tile.bound.is_finite() && tile.bound > SMALL;
            if self.options.portable || has_sum(&a) || has_sum(&b) {
                (a, b) = (self.tame(a, most.sqrt()), self.tame(b, most.sqrt()));
            }
        }
        if dtype.is_float() && op == BinaryOp::Div {
            // The sign of a zero is not exact after `max` or a sum, and adding zero settles it.
            b = self.with("add", &b, "0.0");
        }
        let bound = Some(bound(&a, &b)).filter(|&bound| bound <= most).unwrap_or(f64::INFINITY);
        self.apply(dtype, op.name(), &[&a, &b]).within(bound)
    }

    pub fn compare(&mut self, tile: &Tile) -> Tile {
        let (other, op) = (self.second(tile), self.random.pick(CompareOp::ALL));
        self.apply(DType::Bool, op.name(), &[tile, &other])
    }

    /// A comparison, a selection or a multiply-add.
    pub fn choice(&mut self, a: Tile) -> Tile {
        let b = self.second(&a);
        let c = Some(self.partner(&a)).filter(|c| self.affords(&(&(&a.axes | &b.axes) | &c.axes))).unwrap_or(a.clone());
        match self.random.below(6) {
            0 => self.compare(&a),
            1 | 2 if a.dtype.is_float() => {
                let mut terms = [a.clone(), b, self.cast(c, a.dtype)];
                if self.options.portable {
                    terms = terms.map(|term| self.tame(term, 15.0));
                }
                let bound = if self.options.portable { 240.0 } else { f64::INFINITY };
                self.apply(a.dtype, "mul_add", &terms.each_ref()).within(bound)
            }
            _ => {
                let (limit, op) = (self.constant(c.dtype, false), self.random.pick(CompareOp::ALL));
                let test = self.apply(DType::Bool, op.name(), &[&c, &limit]);
                let result = self.apply(a.dtype, "select", &[&test, &a, &b]);
                result.within(a.bound.max(b.bound))
            }
        }
    }

    pub fn conversion(&mut self, mut tile: Tile) -> Tile {
        let (from, portable) = (tile.dtype, self.options.portable);
        if from == DType::Bool || self.random.below(3) > 0 || (portable && from.is_float()) {
            let dtype = self.dtype(|dtype| dtype != from);
            return self.cast(tile, dtype);
        }
        if from.is_float() {
            // Neither the bits of a NaN nor the sign of a zero may show.
            let (is_nan, unsigned) = (self.apply(DType::Bool, "is_nan", &[&tile]), self.with("add", &tile, "0.0"));
            let other = self.constant(from, false);
            tile = self.apply(from, "select", &[&is_nan, &other, &unsigned]);
        }
        let fits = |to: DType| to != from && to != DType::Bool && to.bits() == from.bits();
        let dtype = self.dtype(|to| fits(to) && !(portable && to.is_float()));
        self.apply(dtype, "bitcast", &[&tile])
    }

    /// A bounded function of a whole number in 1..=5, scaled and rounded to a whole number far from any tie.
    pub fn function(&mut self, tile: Tile) -> Tile {
        use UnaryOp::*;
        let op = self.random.pick(&[Rsqrt, Exp, Exp, Exp2, Log, Log2, Sin, Cos, Tanh, Erf, Sigmoid, Neg]);
        // `Neg` stands for `pow`, which is not unary.
        let exact = |x: f64| if op == Neg { x.powf(1.5) } else { op.eval(Const::float(DType::F64, x)).to_float() };
        let clear = |scale: &f64| (1..=5).all(|x| ((exact(x.into()) * scale).abs().fract() - 0.5).abs() > 0.1);
        let scale = (14..200).map(|halves| f64::from(halves) / 2.0).find(clear).expect("some scale has no tie");
        let dtype = if tile.dtype == DType::F64 && op == Rsqrt { DType::F64 } else { DType::F32 };
        let small = self.cast(tile, dtype);
        let small = self.tame(small, SMALL);
        let positive = self.apply(dtype, "abs", &[&small]);
        let x = self.with("add", &positive, "1.0");
        let y = if op == Neg { self.with("pow", &x, "1.5") } else { self.apply(dtype, op.name(), &[&x]) };
        let scaled = self.with("mul", &y, format!("{scale:?}"));
        self.apply(dtype, "round_ties_even", &[&scaled]).within((exact(5.0).abs().max(1.0) * scale).ceil())
    }
}
