//! Tensors, and the loads, stores, scatters and atomics that reach them.

use tilekiln_ir::{BinaryOp, DType};

use crate::folds::wholes;
use crate::inputs::SMALL;
use crate::writer::{Axis, DIMS, Kind, Shape, Tensor, Tile, Writer, list, shape, volume};

impl Writer {
    /// Declares a tensor by the first letter of its name.
    fn declare(&mut self, role: char, dtype: DType, extents: &str) -> String {
        let name = self.fresh(&if role == 'w' { "wild".to_owned() } else { role.to_string() });
        match role {
            't' => self.temps.push(format!("temp {name}: {dtype}[{extents}]")),
            'y' => self.params.push(format!("{name}: &mut {dtype}[{extents}]")),
            _ => self.params.push(format!("{name}: &{dtype}[{extents}]")),
        }
        name
    }

    /// A new tensor over these dimensions, mostly in their order.
    fn tensor(&mut self, role: char, dtype: DType, mut dims: Vec<usize>) -> usize {
        if self.random.one_in(3) {
            self.random.shuffle(&mut dims);
        }
        let name = self.declare(role, dtype, &list(dims.iter().map(|&dim| &self.dims[dim].size)));
        self.tensors.push(Tensor { name, dtype, dims, visited: 0, stored: 0, closed: 0 });
        self.tensors.len() - 1
    }

    fn some_dims(&mut self) -> Vec<usize> {
        let dims: Vec<usize> = (0..DIMS).filter(|&dim| self.random.below(8) < [6, 6, 3, 2][dim]).collect();
        if self.affords(&self.axes_of(&dims)) { dims } else { self.cut.clone() }
    }

    fn axes_of(&self, dims: &[usize]) -> Shape {
        shape(dims.iter().map(|&dim| self.axes[dim]))
    }

    /// `a * i + b`, which is one-to-one and often out of range.
    pub fn affine(&mut self, axis: Axis) -> Tile {
        let mut index = self.define(DType::I32, shape([axis]), format!("index {axis}"));
        let step = self.random.pick(&[1, 1, 1, 1, 2, -1, 3]);
        if step != 1 {
            index = self.with("mul", &index, step);
        }
        let dtype = self.random.pick(&[DType::I32, DType::I32, DType::I32, DType::I32, DType::U32, DType::I64]);
        let index = self.cast(index, dtype);
        let offset = match self.random.below(4) {
            _ if step < 0 => self.define(DType::I32, Shape::new(), format!("const {}", axis.longest - 1)),
            0 => self.parameter(DType::I32, false),
            _ => {
                let offset = self.random.pick(&[-5, -1, -1, 0, 1, 1, 2, 16]);
                self.define(DType::I32, Shape::new(), format!("const {offset}"))
            }
        };
        let offset = self.cast(offset, dtype);
        self.apply(dtype, "add", &[&index, &offset])
    }

    /// Computed positions, of any integer type, that may be used beside `tile`. Most are less than `length`.
    pub fn positions(&mut self, tile: &Tile, length: u64) -> Tile {
        let source = self.partner(tile);
        let mut index = self.cast(source, DType::I32);
        if !self.random.one_in(4) {
            index = self.with("rem", &index, length + 1);
        }
        let dtype = self.random.pick(&DType::ALL.map(|dtype| if dtype.is_int() { dtype } else { DType::I32 }));
        self.cast(index, dtype)
    }

    /// Loads from a new input.
    pub fn input(&mut self, dims: Vec<usize>, dtype: DType, wild: bool) -> Tile {
        if let (&[row, column], false) = (&dims[..], wild)
            && self.random.one_in(10)
        {
            let (rows, columns) = (self.dims[row].size.clone(), self.dims[column].size.clone());
            let name = self.declare('x', dtype, &format!("{rows} * {columns}"));
            let [row, column] = [row, column]
                .map(|dim| self.define(DType::I32, self.axes_of(&[dim]), format!("index {}", self.axes[dim])));
            let stride = self.define(DType::I32, Shape::new(), format!("size {columns}"));
            let first = self.apply(DType::I32, "mul", &[&row, &stride]);
            let index = self.apply(DType::I32, "add", &[&first, &column]);
            return self.define(dtype, index.axes.clone(), format!("load {name}[{index}]")).within(SMALL);
        }
        let tensor = self.tensor(if wild { 'w' } else { 'x' }, dtype, dims.clone());
        let loaded = self.read(tensor, false);
        self.broadcast(loaded, &self.axes_of(&dims))
    }

    /// A load by the axes in use or, now and then, at other positions. Only if `anywhere` may its shape be another.
    fn read(&mut self, number: usize, anywhere: bool) -> Tile {
        let Tensor { name, dtype, dims, stored, .. } = self.tensors[number].clone();
        let (mut index, mut axes) = (Vec::new(), Shape::new());
        for &dim in &dims {
            let (axis, beside) = (self.axes[dim], &axes | &self.axes_of(&dims));
            let computed = match self.random.below(16) {
                _ if stored == self.grid => None,
                0 | 1 => Some(self.affine(axis)),
                2 if anywhere && self.tiles.iter().all(|tile| self.affords(&(&tile.axes | &beside))) => {
                    self.tiles.last().cloned().map(|tile| self.positions(&tile, self.dims[dim].longest))
                }
                _ => None,
            };
            if computed.is_some() && name.starts_with(['y', 't']) {
                self.tensors[number].closed = self.grid;
            }
            axes.extend(computed.as_ref().map_or(shape([axis]), |tile| tile.axes.clone()));
            index.push(computed.map_or(axis.to_string(), |tile| tile.name));
        }
        self.tensors[number].visited = self.grid;
        let (mut bound, mut op) =
            (if name.starts_with('x') { SMALL } else { f64::INFINITY }, format!("load {name}[{}]", list(index)));
        if self.random.one_in(6) {
            let recent = self.tiles.last().filter(|tile| anywhere && self.affords(&(&tile.axes | &axes))).cloned();
            let fill = recent.filter(|_| self.random.one_in(2)).unwrap_or_else(|| self.constant(dtype, false));
            let fill = self.cast(fill, dtype);
            (bound, axes, op) = (bound.max(fill.bound), &axes | &fill.axes, format!("{op} or {fill}"));
        }
        self.define(dtype, axes, op).within(bound)
    }

    /// Adds a load to the tiles, often of what the last grid stored, and often combined with the last tile.
    pub fn load(&mut self) {
        let usable = |number: &usize| {
            let tensor = &self.tensors[*number];
            tensor.closed != self.grid && self.affords(&self.axes_of(&tensor.dims))
        };
        let known: Vec<usize> = (0..self.tensors.len()).filter(usable).collect();
        let latest = known.iter().copied().max_by_key(|&number| self.tensors[number].stored);
        let loaded = match (latest, self.random.below(6)) {
            (Some(latest), 0..4) if self.tiles.is_empty() => self.read(latest, true),
            (Some(latest), 0) => self.read(latest, true),
            (Some(_), 1 | 2) => {
                let any = self.random.pick(&known);
                self.read(any, true)
            }
            (_, way) => {
                let (dims, dtype) = (self.some_dims(), self.dtype(|_| true));
                let wild = self.may_be_wild(dtype);
                if way == 3 {
                    self.input(dims, dtype, wild)
                } else {
                    let tensor = self.tensor(if wild { 'w' } else { 'x' }, dtype, dims);
                    self.read(tensor, true)
                }
            }
        };
        let last = self.tiles.last().filter(|last| self.affords(&(&last.axes | &loaded.axes))).cloned();
        self.tiles.push(loaded.clone());
        if let Some(last) = last.filter(|_| !self.random.one_in(3)) {
            let mixed = self.mix(last, loaded);
            self.tiles.push(mixed);
        }
    }

    /// A tile of the first one's type that depends on both.
    pub fn mix(&mut self, first: Tile, second: Tile) -> Tile {
        let second = self.cast(second, first.dtype);
        let op = self.random.pick(&[BinaryOp::Add, BinaryOp::Sub]);
        self.combine(if first.dtype == DType::Bool { BinaryOp::Xor } else { op }, first, second)
    }

    /// The dimensions that a store must have to be the same for every cut: those of the grid and of the open spans.
    fn needed_dims(&self) -> Vec<usize> {
        (0..DIMS).filter(|dim| self.cut.contains(dim) || self.axes[*dim].kind == Kind::LoopSpan).collect()
    }

    /// The dimensions of a tensor that suits `tile`.
    fn dims_for(&mut self, tile: &Tile) -> Vec<usize> {
        let (needed, axes) = (self.needed_dims(), self.axes.clone());
        let mut wanted = |axis: Axis| match axis.kind {
            Kind::Each => !self.random.one_in(4),
            _ => tile.axes.contains(&axis) != self.random.one_in(10),
        };
        let dims: Vec<usize> = (0..DIMS).filter(|dim| needed.contains(dim) || wanted(axes[*dim])).collect();
        if self.affords(&self.axes_of(&dims)) { dims } else { needed }
    }

    pub fn store(&mut self, role: char, tile: Tile) {
        let dims = self.dims_for(&tile);
        let suits = |tensor: &Tensor| {
            let same = tensor.dims.len() == dims.len() && dims.iter().all(|dim| tensor.dims.contains(dim));
            same && tensor.name.starts_with(role) && tensor.closed != self.grid
        };
        let known = self.tensors.iter().position(suits).filter(|_| self.random.one_in(4));
        let number = known.unwrap_or_else(|| {
            let dtype = if self.random.one_in(5) { self.dtype(|_| true) } else { tile.dtype };
            self.tensor(role, dtype, dims)
        });
        self.write(number, tile);
    }

    fn write(&mut self, number: usize, tile: Tile) {
        let Tensor { name, dtype, dims, visited, .. } = self.tensors[number].clone();
        let value = self.narrow(tile, &self.axes_of(&dims));
        let value = self.cast(value, dtype);
        let mut index = Vec::new();
        for &dim in &dims {
            if visited != self.grid && self.random.one_in(14) {
                self.tensors[number].closed = self.grid;
                index.push(self.affine(self.axes[dim]).name);
            } else {
                index.push(self.axes[dim].to_string());
            }
        }
        self.line(format!("store {name}[{}] = {value}", list(index)));
        (self.tensors[number].visited, self.tensors[number].stored) = (self.grid, self.grid);
    }

    /// Changes an output in place. What it held stays among the tiles.
    pub fn update(&mut self, tile: Tile) {
        let dims = self.dims_for(&tile);
        let number = self.tensor('y', tile.dtype, dims);
        self.tensors[number].stored = self.grid;
        let old = self.read(number, false);
        let tile = self.narrow(tile, &old.axes);
        let new = if self.random.one_in(4) { tile } else { self.mix(old.clone(), tile) };
        self.write(number, new);
        self.tiles.push(old);
    }

    /// A scatter whose value follows from its position, so that it does not matter which lane wins.
    pub fn scatter(&mut self, tile: Tile) {
        let (dim, dtype) = (self.random.below(DIMS), self.dtype(|_| true));
        let index = self.positions(&tile, self.dims[dim].longest);
        let value = self.cast(index.clone(), DType::I32);
        let value = self.with("add", &value, 21);
        let (value, number) = (self.cast(value, dtype), self.tensor('y', dtype, vec![dim]));
        (self.tensors[number].stored, self.tensors[number].closed) = (self.grid, self.grid);
        self.line(format!("scatter {}[{index}] = {value}", self.tensors[number].name));
    }

    pub fn atomic(&mut self, tile: Tile) {
        let dtype = self.dtype(|dtype| dtype.bits() >= 32);
        let (mut dims, role) = (self.some_dims(), self.random.pick(&['y', 'y', 't']));
        dims.truncate(self.random.below(3));
        dims.retain(|&dim| tile.axes.contains(&self.axes[dim]) || self.open.contains(&self.axes[dim]));
        let number = self.tensor(role, dtype, dims);
        let (mut index, mut axes) = (Vec::new(), &tile.axes | &self.open);
        for dim in self.tensors[number].dims.clone() {
            let computed = self.random.one_in(3).then(|| self.positions(&tile, self.dims[dim].longest));
            axes.extend(computed.iter().flat_map(|tile| &tile.axes));
            index.push(computed.map_or(self.axes[dim].to_string(), |tile| tile.name));
        }
        let op = match self.fold_op(dtype) {
            op if op == BinaryOp::Mul || (dtype.is_float() && volume(&axes) > 1 << 20) => BinaryOp::Max,
            op => op,
        };
        // Without each open span, a term would be added once for every span, and so depend on the cut.
        let value = self.cast(tile, dtype);
        let value = self.broadcast(value, &shape(self.open.clone()));
        let mut value = self.terms(op, value, volume(&axes)).0;
        let in_index = |axis: &Axis| index.contains(&axis.to_string());
        let over: Shape =
            value.axes.iter().copied().filter(|axis| !in_index(axis) && self.random.below(3) > 0).collect();
        let keeps_finite = !self.options.portable || wholes(&over).is_empty();
        if !over.is_empty() && keeps_finite && !index.iter().any(|coord| coord.starts_with('%')) {
            value =
                self.define(dtype, &value.axes - &over, format!("reduce {} {value} over {}", op.name(), list(&over)));
        }
        (self.tensors[number].stored, self.tensors[number].closed) = (self.grid, self.grid);
        self.line(format!("atomic {} {}[{}] = {value}", op.name(), self.tensors[number].name, list(index)));
    }
}
