//! Loops, branches and assertions.

use tilekiln_ir::{BinaryOp, CompareOp, Const, DType};

use crate::folds::wholes;
use crate::grids::{ALL, FLAT, PURE};
use crate::inputs::SMALL;
use crate::writer::{Axis, DIMS, Kind, Shape, Tile, Writer, list, shape, volume};

/// How far before its own position a row of a causal loop sees.
const WINDOW: i32 = 20;

impl Writer {
    /// A bool scalar that is the same for every cut.
    fn condition(&mut self) -> Tile {
        let each: Vec<Axis> = self.open.iter().copied().filter(|axis| axis.kind == Kind::Each).collect();
        let tile = self.operand();
        let scalar = match self.random.below(6) {
            0..3 if !each.is_empty() => {
                let axis = self.random.pick(&each);
                self.define(DType::I32, Shape::new(), format!("index {axis}"))
            }
            0..4 if wholes(&tile.axes).len() == tile.axes.len() => self.narrow(tile, &Shape::new()),
            4 => {
                let size = self.random.pick(&self.dims).size;
                self.define(DType::I32, Shape::new(), format!("size {size}"))
            }
            _ => self.parameter(DType::I32, false),
        };
        let (scalar, op) = (self.cast(scalar, DType::I32), self.random.pick(CompareOp::ALL));
        let limit = self.random.below(4);
        self.define(DType::Bool, Shape::new(), format!("{} {scalar}, {limit}", op.name()))
    }

    /// An assertion that seldom fails.
    pub fn assertion(&mut self) {
        let (first, second) = (self.condition(), self.condition());
        let either = self.apply(DType::Bool, "or", &[&first, &second]);
        self.line(format!("assert {either}, \"generated\""));
    }

    /// The axes that a loop may carry: no whole axis that could be too long for one tile, but for a few times.
    fn carriable(&mut self, axes: &Shape) -> Shape {
        let keeps_all = self.random.one_in(40);
        let is_static = |axis: &Axis| {
            let dim = self.axes.iter().position(|used| used == axis);
            dim.is_some_and(|dim| self.dims[dim].size == axis.longest.to_string() && axis.longest <= 300)
        };
        axes.iter().copied().filter(|axis| keeps_all || axis.kind != Kind::Whole || is_static(axis)).collect()
    }

    /// Tiles to start a loop or a branch with. Several often have one type and shape, so that they can swap.
    fn seeds(&mut self, least: usize) -> Vec<Tile> {
        let mut seeds: Vec<Tile> = Vec::new();
        for _ in 0..self.random.pick(&[0, 1, 1, 1, 2, 2, 3]).max(least) {
            let tile = self.operand();
            let seed = match seeds.last().cloned().filter(|_| !self.random.one_in(3)) {
                Some(model) => self.conform(tile, &model).unwrap_or(model),
                None => {
                    let axes = self.carriable(&tile.axes);
                    self.narrow(tile, &axes)
                }
            };
            seeds.push(seed);
        }
        seeds
    }

    fn names_like(&mut self, models: &[Tile]) -> Vec<Tile> {
        models.iter().map(|model| self.name(model.dtype, model.axes.clone())).collect()
    }

    /// Writes some steps, and an exit with a value for each of `models`, which are visible.
    fn block(&mut self, exit: &str, models: &[Tile], depth: usize) {
        let visible = self.tiles.len();
        (0..self.random.below(4)).for_each(|_| self.step(ALL, depth + 1));
        let mut values = Vec::new();
        for model in models {
            let source = if self.random.one_in(4) { self.random.pick(models) } else { self.operand() };
            let value = self.conform(source, model).unwrap_or(model.clone());
            values.push(if self.random.one_in(2) { self.mix(model.clone(), value) } else { value });
        }
        self.expose(visible);
        self.tiles.truncate(visible);
        self.line(format!("{exit} {}", list(values)));
    }

    pub fn branch(&mut self, depth: usize) {
        let (seeds, condition) = (self.seeds(0), self.condition());
        let results = self.names_like(&seeds);
        self.line(format!("{}if {condition} {{", assigned(&results)));
        for close in ["} else {", "}"] {
            self.block("yield", &seeds, depth);
            self.line(close);
        }
        self.tiles.extend(results);
    }

    /// Opens a loop, and gives the tiles that it carries and its results.
    fn open_loop(&mut self, axis: Axis, declaration: &str, inits: &[Tile]) -> (Vec<Tile>, Vec<Tile>) {
        let (current, results) = (self.names_like(inits), self.names_like(inits));
        let pairs = list(current.iter().zip(inits).map(|(current, init)| format!("{current} = {init}")));
        let carry = if inits.is_empty() { String::new() } else { format!(" carry({pairs})") };
        self.line(format!("{}for {declaration}{carry} {{", assigned(&results)));
        self.open.insert(axis);
        (current, results)
    }

    /// The dimensions whose axis a loop may replace: those that no grid or open loop runs over.
    fn free_dims(&self) -> Vec<usize> {
        (0..DIMS).filter(|&dim| self.axes[dim].kind == Kind::Whole).collect()
    }

    /// Runs `body` with a loop's axis open. It sees only the tiles that it can afford to compute in every iteration.
    fn inside(&mut self, axis: Axis, dim: Option<usize>, body: impl FnOnce(&mut Writer)) {
        let (tiles, axes) = (self.tiles.clone(), self.axes.clone());
        dim.into_iter().for_each(|dim| self.axes[dim] = axis);
        self.tiles = tiles.iter().filter(|tile| self.affords(&tile.axes)).cloned().collect();
        self.load();
        body(self);
        self.line("}");
        self.open.remove(&axis);
        (self.tiles, self.axes) = (tiles, axes);
    }

    pub fn each_loop(&mut self, depth: usize) {
        let inits = self.seeds(0);
        let dim =
            Some(self.random.below(DIMS)).filter(|dim| self.free_dims().contains(dim) && self.dims[*dim].longest < 20);
        let (range, longest) = match dim {
            Some(dim) => self.range(dim, 5),
            None => self
                .random
                .pick(&[("3", 3), ("1..5", 4), ("1", 1), ("2", 2)].map(|(range, trips)| (range.to_owned(), trips))),
        };
        let (axis, declaration) = self.axis(Kind::Each, &range, longest);
        let (current, results) = self.open_loop(axis, &declaration, &inits);
        self.inside(axis, dim, |this| {
            this.tiles.extend(current.clone());
            for _ in 0..this.random.pick(&[0, 0, 1, 1, 2]) {
                (0..this.random.below(2)).for_each(|_| this.step(FLAT, depth + 1));
                let (condition, exit) = (this.condition(), this.random.pick(&["break", "continue"]));
                let in_else = this.random.one_in(4);
                this.line(format!("if {condition} {{{}", if in_else { "\n} else {" } else { "" }));
                this.block(exit, &current, depth + 1);
                this.line("}");
            }
            this.block("yield", &current, depth);
        });
        self.tiles.extend(results);
    }

    /// A loop over spans. To be right for every cut it carries only folds, which its other steps never see.
    pub fn span_loop(&mut self, depth: usize) {
        let free = self.free_dims();
        if free.is_empty() {
            return self.each_loop(depth);
        }
        let dim = self.random.pick(&free);
        let (mut range, mut longest) = self.range(dim, 6);
        let spans: Vec<Axis> = self.open.iter().copied().filter(|axis| axis.kind == Kind::GridSpan).collect();
        // A causal loop may keep near a span of the grid, since it masks all that lies outside each row's window.
        let row = (!spans.is_empty() && self.random.one_in(6)).then(|| self.random.pick(&spans));
        if let Some(row) = row {
            let end = self.define(DType::I64, Shape::new(), format!("end {row}"));
            let size = self.define(DType::I64, Shape::new(), format!("size {}", self.dims[dim].size));
            let (end, mut first) = (self.apply(DType::I64, "min", &[&end, &size]), "0".to_owned());
            if self.random.one_in(2) {
                let start = self.define(DType::I64, Shape::new(), format!("start {row}"));
                let before = self.with("sub", &start, WINDOW);
                first = self.with("max", &before, 0).name;
            }
            (range, longest) = (format!("{first}..{end}"), self.dims[dim].longest);
        }
        let (axis, declaration) = self.axis(Kind::LoopSpan, &range, longest);
        // The body comes first, since it decides the types and the shapes that are carried.
        let (before, mut folds) = (std::mem::take(&mut self.text), Vec::new());
        self.open.insert(axis);
        self.inside(axis, Some(dim), |this| {
            let (kinds, visible) = (if row.is_some() { PURE } else { ALL }, this.tiles.len());
            (0..this.random.below(4)).for_each(|_| this.step(kinds, depth + 1));
            folds = (0..this.random.pick(&[1, 1, 1, 2, 0])).map(|_| this.accumulate(axis, row)).collect();
            if row.is_none() {
                this.expose(visible);
            }
            this.line(format!("yield {}", list(folds.iter().map(|fold| &fold.1))));
        });
        let body = std::mem::replace(&mut self.text, before);
        let (mut pairs, mut results) = (Vec::new(), Vec::new());
        for (current, next) in folds {
            let outer = self.operand();
            let init = Some(outer).filter(|_| self.random.one_in(3)).and_then(|outer| self.conform(outer, &current));
            let init = init.unwrap_or_else(|| self.constant(current.dtype, false));
            let init = self.tame(init, SMALL);
            pairs.push(format!("{current} = {}", self.broadcast(init, &current.axes)));
            results.push(self.name(current.dtype, current.axes).within(next.bound + SMALL));
        }
        let carry = if pairs.is_empty() { String::new() } else { format!(" carry({})", list(pairs)) };
        self.line(format!("{}for {declaration}{carry} {{\n{body}", assigned(&results)));
        self.tiles.extend(results);
    }

    /// Folds a tile over a loop's span into a carried one. Gives the carried tile and its next value.
    fn accumulate(&mut self, axis: Axis, row: Option<Axis>) -> (Tile, Tile) {
        let (tile, along) = (self.operand(), Shape::from([axis]));
        let factors = if self.random.one_in(3) { None } else { self.factors(tile.clone(), &along) };
        if let Some([lhs, rhs]) = factors {
            let lhs = self.causal(lhs, axis, row);
            let over = &along | &(&(&lhs.axes & &rhs.axes) - &self.carriable(&lhs.axes));
            let axes = &(&lhs.axes | &rhs.axes) - &over;
            let exact = lhs.dtype.is_int() || lhs.bound * rhs.bound * volume(&over) as f64 <= 8e6;
            if exact && self.carriable(&axes) == axes {
                let current = self.name(if lhs.dtype.is_int() { DType::I32 } else { lhs.dtype.accumulator() }, axes);
                if self.random.one_in(3) {
                    let next = self.product(&lhs, &rhs, &over, Some(&current.clone().within(0.0)));
                    return (current, next);
                }
                let product = self.product(&lhs, &rhs, &over, None);
                return (
                    current.clone(),
                    self.apply(current.dtype, "add", &[&current, &product]).within(product.bound),
                );
            }
        }
        let kept = self.carriable(&tile.axes);
        let tile = self.narrow(tile, &kept);
        let tile = self.broadcast(tile, &along);
        let tile = self.causal(tile, axis, row);
        let op = match row {
            Some(_) if tile.dtype == DType::Bool => BinaryOp::Xor,
            Some(_) => BinaryOp::Add,
            None => Some(self.fold_op(tile.dtype)).filter(|&op| op != BinaryOp::Mul).unwrap_or(BinaryOp::Add),
        };
        let part = self.fold(op, tile, &along, axis.longest);
        let current = self.name(part.dtype, part.axes.clone());
        (current.clone(), self.apply(part.dtype, op.name(), &[&current, &part]).within(part.bound))
    }

    /// `tile` with zeros where `column` is outside the window of `row`.
    fn causal(&mut self, tile: Tile, column: Axis, row: Option<Axis>) -> Tile {
        let Some(row) = row else { return tile };
        let [column, row] = [column, row].map(|axis| self.define(DType::I32, shape([axis]), format!("index {axis}")));
        let first = self.with("sub", &row, WINDOW);
        let ends = [[&first, &column], [&column, &row]].map(|pair| self.apply(DType::Bool, "le", &pair));
        let visible = self.apply(DType::Bool, "and", &ends.each_ref());
        let zero = self.define(tile.dtype, Shape::new(), format!("const {}", Const::zero(tile.dtype)));
        self.apply(tile.dtype, "select", &[&visible, &tile, &zero]).within(tile.bound)
    }
}

fn assigned(results: &[Tile]) -> String {
    if results.is_empty() { String::new() } else { format!("{} = ", list(results)) }
}
