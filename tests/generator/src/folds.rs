//! Reductions, scans, gathers and dots.

use tilekiln_ir::{BinaryOp, DType};

use crate::pointwise::exact_up_to;
use crate::writer::{Axis, DIMS, Kind, Shape, Tile, Writer, list, shape, volume};

pub fn wholes(axes: &Shape) -> Vec<Axis> {
    axes.iter().copied().filter(|axis| axis.kind == Kind::Whole).collect()
}

impl Writer {
    pub fn fold_op(&mut self, dtype: DType) -> BinaryOp {
        use BinaryOp::*;
        self.random.pick(match dtype {
            DType::Bool => &[And, Or, Xor],
            _ if dtype.is_int() => &[Add, Add, Add, Max, Min, Xor, And, Or, Mul],
            _ => &[Add, Add, Add, Max, Max, Min, Mul],
        })
    }

    /// `tile` made fit for a fold of `count` terms in any order, and the bound of that fold.
    pub fn terms(&mut self, op: BinaryOp, tile: Tile, count: u64) -> (Tile, f64) {
        if !tile.dtype.is_float() || matches!(op, BinaryOp::Max | BinaryOp::Min) {
            return (tile, f64::INFINITY);
        }
        let wide = self.cast(tile.clone(), tile.dtype.accumulator());
        if op == BinaryOp::Mul {
            let [negative, positive] = ["-1.0", "1.0"].map(|one| format!("{}({one})", wide.dtype));
            let test = self.define(DType::Bool, wide.axes.clone(), format!("lt {wide}, {positive}"));
            return (self.define(wide.dtype, wide.axes, format!("select {test}, {negative}, {positive}")), 1.0);
        }
        let small = self.tame(wide, exact_up_to(DType::F32) / 2.0 / count as f64);
        (small.clone(), small.bound * count as f64)
    }

    /// Folds a tile over `axes`, of a range of `count` positions in all.
    pub fn fold(&mut self, op: BinaryOp, tile: Tile, axes: &Shape, count: u64) -> Tile {
        let (terms, bound) = self.terms(op, tile, count);
        self.define(terms.dtype, &terms.axes - axes, format!("reduce {} {terms} over {}", op.name(), list(axes)))
            .within(bound)
    }

    /// The same, but WGSL is spared the infinity that is the maximum of no floats.
    fn finite_fold(&mut self, op: BinaryOp, tile: Tile, axes: &Shape) -> Tile {
        let folded = self.fold(op, tile, axes, volume(axes));
        if self.options.portable { self.tame(folded, f64::MAX) } else { folded }
    }

    pub fn broadcast(&mut self, tile: Tile, axes: &Shape) -> Tile {
        let missing = axes - &tile.axes;
        if missing.is_empty() {
            return tile;
        }
        self.define(tile.dtype, &tile.axes | axes, format!("broadcast {tile} over {}", list(missing)))
            .within(tile.bound)
    }

    /// `tile` with no whole axis that `axes` lacks.
    pub fn narrow(&mut self, tile: Tile, axes: &Shape) -> Tile {
        let extra = shape(wholes(&(&tile.axes - axes)));
        if extra.is_empty() {
            return tile;
        }
        self.finite_fold(if tile.dtype == DType::Bool { BinaryOp::Xor } else { BinaryOp::Add }, tile, &extra)
    }

    /// `tile` with just the type and the axes of `model`, unless it has a span that the model lacks.
    pub fn conform(&mut self, tile: Tile, model: &Tile) -> Option<Tile> {
        let narrow = self.narrow(tile, &model.axes);
        narrow.axes.is_subset(&model.axes).then(|| {
            let typed = self.cast(narrow, model.dtype);
            self.broadcast(typed, &model.axes)
        })
    }

    /// One or two of `axes`, which are not none.
    fn some_of(&mut self, axes: &[Axis]) -> Shape {
        (0..self.random.pick(&[1, 1, 2, 3])).map(|_| self.random.pick(axes)).collect()
    }

    pub fn reduce(&mut self, tile: Tile) -> Tile {
        let wholes = wholes(&tile.axes);
        if wholes.is_empty() {
            return self.binary(tile);
        }
        if self.random.one_in(5) {
            let along = self.random.pick(&wholes);
            return self.best_by_key(tile, along);
        }
        let (over, op) = (self.some_of(&wholes), self.fold_op(tile.dtype));
        let folded = self.finite_fold(op, tile.clone(), &over);
        if self.random.one_in(2) {
            return folded;
        }
        let again = self.cast(tile, folded.dtype);
        self.combine(if folded.dtype == DType::Bool { BinaryOp::Xor } else { BinaryOp::Sub }, again, folded)
    }

    pub fn scan(&mut self, tile: Tile) -> Tile {
        let wholes = wholes(&tile.axes);
        if wholes.is_empty() {
            return self.unary(tile);
        }
        let (along, op) = (self.random.pick(&wholes), self.fold_op(tile.dtype));
        if self.random.one_in(3) {
            return self.fill_forward(tile, along);
        }
        let (terms, bound) = self.terms(op, tile, along.longest);
        self.define(terms.dtype, terms.axes.clone(), format!("scan {} {terms} over {along}", op.name())).within(bound)
    }

    pub fn gather(&mut self, tile: Tile) -> Tile {
        let wholes = wholes(&tile.axes);
        if wholes.is_empty() {
            return self.choice(tile);
        }
        let along = self.random.pick(&wholes);
        let index = if self.random.one_in(2) { self.affine(along) } else { self.positions(&tile, along.longest) };
        let axes = &(&tile.axes - &[along].into()) | &index.axes;
        self.define(tile.dtype, axes, format!("gather {tile} over {along} at {index}")).within(tile.bound)
    }

    pub fn dot(&mut self, tile: Tile) -> Tile {
        let mut wholes = wholes(&shape(self.axes.clone()));
        if wholes.is_empty() {
            return self.binary(tile);
        }
        if wholes.iter().any(|axis| tile.axes.contains(axis)) {
            wholes.retain(|axis| tile.axes.contains(axis));
        }
        let over = self.some_of(&wholes);
        let Some([lhs, rhs]) = self.factors(tile.clone(), &over) else { return tile };
        let product = self.product(&lhs, &rhs, &over, None);
        if self.random.one_in(2) {
            return product;
        }
        let other = self.operand();
        let acc = if other.axes.is_subset(&product.axes) { other } else { self.constant(product.dtype, false) };
        let acc = self.cast(acc, product.dtype);
        let acc = self.tame(acc, exact_up_to(DType::F32) / 2.0);
        self.product(&lhs, &rhs, &over, Some(&acc))
    }

    /// Two factors that both have `over`, and whose sum of products is exact. The first may be `tile`.
    pub fn factors(&mut self, tile: Tile, over: &Shape) -> Option<[Tile; 2]> {
        use DType::*;
        let dtype = self.random.pick(&[F32, F32, F32, F32, F16, F16, BF16, F64, I8, U8]);
        // A dimension is contracted, or in one factor, or in both, or in neither.
        let mut sides = [Vec::new(), Vec::new()];
        for dim in 0..DIMS {
            let places = if over.contains(&self.axes[dim]) { 3 } else { self.random.pick(&[1, 2, 1, 2, 3, 0]) };
            let places = if dim < 2 && places != 3 && !self.random.one_in(4) { dim + 1 } else { places };
            (0..2).filter(|side| places >> side & 1 == 1).for_each(|side| sides[side].push(dim));
        }
        let most = (exact_up_to(F32) / 2.0 / volume(over) as f64).sqrt();
        let mut first = Some(tile).filter(|tile| over.is_subset(&tile.axes) && self.random.one_in(2));
        let [lhs, rhs] = sides.map(|dims| {
            let dtype = if dtype.is_int() { self.random.pick(&[I8, U8]) } else { dtype };
            let factor = first.take().unwrap_or_else(|| self.input(dims, dtype, false));
            let factor = self.cast(factor, dtype);
            self.tame(factor, most)
        });
        self.affords(&(&lhs.axes | &rhs.axes)).then(|| if self.random.one_in(2) { [lhs, rhs] } else { [rhs, lhs] })
    }

    pub fn product(&mut self, lhs: &Tile, rhs: &Tile, over: &Shape, acc: Option<&Tile>) -> Tile {
        let dtype = if lhs.dtype.is_int() { DType::I32 } else { lhs.dtype.accumulator() };
        let bound = lhs.bound * rhs.bound * volume(over) as f64 + acc.map_or(0.0, |acc| acc.bound);
        let plus = acc.map_or(String::new(), |acc| format!(" plus {acc}"));
        // Whole numbers up to 2^11 are exact in tf32.
        let is_short = lhs.dtype == DType::F32 && lhs.bound.max(rhs.bound) <= 2048.0;
        let name = if is_short && self.random.one_in(4) { "dot_tf32" } else { "dot" };
        let mut op = format!("{name} {lhs}, {rhs} over {}{plus}", list(over));
        if acc.is_none() && lhs.dtype == dtype && self.random.one_in(4) {
            op = format!("reduce add {} over {}", self.apply(dtype, "mul", &[lhs, rhs]), list(over));
        }
        self.define(dtype, &(&lhs.axes | &rhs.axes) - over, op).within(bound)
    }
}
