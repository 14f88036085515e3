//! Random kernels, as text. They compute on integers, so that every result is exact in any order.
//!
//! All are well-formed. Most obey the rules on races too, and a test skips the rest.

use std::collections::BTreeSet;

const DIMS: [&str; 3] = ["A", "B", "C"];
/// The shapes of the tensors, as places in [`DIMS`]. Each has an input `x`, an output `y` and a temp `t`.
const SHAPES: [&[usize]; 7] = [&[0, 1], &[1, 0], &[0], &[1], &[1, 2], &[0, 2], &[]];

pub fn generate(seed: u64) -> String {
    let mut writer = Writer { state: seed, ..Writer::default() };
    let declare = |prefix: &str, borrow: &str| {
        let extents = |shape: &[usize]| shape.iter().map(|&dim| DIMS[dim]).collect::<Vec<_>>().join(", ");
        Vec::from_iter(
            SHAPES.iter().enumerate().map(|(n, shape)| format!("{prefix}{n}: {borrow}i32[{}]", extents(shape))),
        )
    };
    let params = [declare("x", "&"), declare("y", "&mut ")].concat().join(", ");
    writer.line(format!("kernel seed_{seed}<A, B, C>({params}, s: i32) {{"));
    declare("temp t", "").into_iter().for_each(|temp| writer.line(temp));
    DIMS.iter().for_each(|dim| writer.line(format!("check {dim} fits_i32 \"index\"")));
    let grids = 1 + writer.below(4);
    (0..grids).for_each(|grid| writer.grid(grid + 1 == grids));
    writer.text + "}\n"
}

type Shape = BTreeSet<String>;

#[derive(Clone)]
struct Tile {
    name: String,
    axes: Shape,
}

#[derive(Default)]
struct Writer {
    state: u64,
    text: String,
    names: usize,
    /// The axis in use for each dimension. Its first letter gives its kind: `g`rid span, `l`oop span, `e`ach, `w`hole.
    axes: [String; 3],
    /// The dimensions that the grid cuts.
    cut: Vec<usize>,
    tiles: Vec<Tile>,
    /// The tensors stored to so far, each with its shape.
    stored: Vec<(char, usize)>,
}

impl Writer {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % limit
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Defines a value that later steps do not pick. `op` starts with the type, if it needs one, and `=`.
    fn define(&mut self, op: String) -> String {
        let name = self.fresh("%v");
        self.line(format!("{name}{op}"));
        name
    }

    fn tile(&mut self, op: String, axes: Shape) -> Tile {
        let tile = Tile { name: self.define(op), axes };
        self.tiles.push(tile.clone());
        tile
    }

    /// Mostly a recent tile, so that little of the kernel is dead.
    fn operand(&mut self) -> Tile {
        let window = self.pick(&[1, 2, 3, 100]).min(self.tiles.len());
        let back = self.below(window);
        self.tiles[self.tiles.len() - 1 - back].clone()
    }

    fn grid(&mut self, is_last: bool) {
        if self.stored.is_empty() || self.below(3) == 0 {
            self.cut = self.pick(&[&[0, 1][..], &[1, 0], &[0], &[0], &[1], &[]]).to_vec();
        }
        (self.tiles, self.axes) = (Vec::new(), DIMS.map(|dim| format!("w{dim}")));
        let mut head = Vec::new();
        for dim in self.cut.clone() {
            let kind = self.pick(&["span", "span", "span", "each"]);
            self.axes[dim] = format!("{}{}", if kind == "span" { 'g' } else { 'e' }, DIMS[dim]);
            let range = self.pick(&["", "", "", "", "", "", "", "", "", "1.."]);
            head.push(format!("{} = {kind}({range}{})", self.axes[dim], DIMS[dim]));
        }
        self.line(format!("grid {} {{", head.join(", ")));
        for dim in (0..3).filter(|dim| !self.cut.contains(dim)).collect::<Vec<_>>() {
            let mut range = DIMS[dim].to_owned();
            if self.below(8) == 0 {
                let bound = self.define(" = load x6[]".to_owned());
                let bound = self.define(format!(": i64 = cast {bound}"));
                range = self.pick(&[format!("1..{bound}"), format!("{bound}..{range}")]);
            }
            self.line(format!("{} = whole({range})", self.axes[dim]));
        }
        self.load();
        let (steps, kinds) = (self.below(9), self.pick(&[6, 14, 18, 18]));
        (0..steps).for_each(|_| self.step(kinds, 0));
        let target = if is_last { 'y' } else { self.pick(&['t', 't', 't', 'y']) };
        self.store(target);
        self.line("}".to_owned());
    }

    /// One of the first `kinds` kinds of step. The first 6 are pointwise, and the first 14 have no blocks.
    fn step(&mut self, kinds: usize, depth: usize) {
        let (a, b) = (self.operand(), self.operand());
        let both = &a.axes | &b.axes;
        let foldable =
            |axes: &Shape, kinds: &str| Vec::from_iter(axes.iter().filter(|axis| kinds.contains(&axis[..1])).cloned());
        let (wholes, shared) = (foldable(&a.axes, "w"), foldable(&(&a.axes & &b.axes), "w"));
        let fold = self.pick(&["add", "max", "min", "xor"]);
        match self.below(if depth < 2 { kinds } else { kinds.min(14) }) {
            0 | 1 => self.load(),
            2 => {
                let constant = self.pick(&["0", "1", "3"]);
                let op = self.pick(&["add", "mul", "sub", "max"]);
                self.tile(format!(" = {op} {}, {constant}", a.name), a.axes);
            }
            3 => {
                let test = self.define(format!(" = lt {}, 4", a.name));
                self.tile(format!(" = select {test}, {}, {}", b.name, a.name), both);
            }
            6 | 7 if !wholes.is_empty() => {
                let over: Shape = (0..2).map(|_| self.pick(&wholes)).collect();
                let folded = self.define(format!(" = reduce {fold} {} over {}", a.name, list(&over)));
                self.tile(format!(" = add {folded}, {}", b.name), &(&a.axes - &over) | &b.axes);
            }
            8 if !wholes.is_empty() => {
                let along = self.pick(&wholes);
                self.tile(format!(" = scan {fold} {} over {along}", a.name), a.axes);
            }
            9 if !wholes.is_empty() => {
                let (along, dtype) = (self.pick(&wholes), self.pick(&["i32", "u32", "i64", "u8"]));
                let near = self.define(format!(" = rem {}, 9", b.name));
                let index = self.define(format!(": {dtype} = cast {near}"));
                let axes = &(&a.axes - &[along.clone()].into()) | &b.axes;
                self.tile(format!(" = gather {} over {along} at {index}", a.name), axes);
            }
            10 | 11 if !shared.is_empty() => {
                let over: Shape = (0..2).map(|_| self.pick(&shared)).collect();
                let [lhs, rhs] = [a, b].map(|factor| self.define(format!(": i8 = cast {}", factor.name)));
                let mut op = format!(" = dot {lhs}, {rhs} over {}", list(&over));
                if self.below(3) == 0 {
                    // Sums of so few products of bytes are exact in f32 too.
                    let [lhs, rhs] = [lhs, rhs].map(|factor| self.define(format!(": f32 = cast {factor}")));
                    let product = self.define(format!(" = mul {lhs}, {rhs}"));
                    let sum = self.define(format!(" = reduce add {product} over {}", list(&over)));
                    op = format!(": i32 = cast {sum}");
                }
                self.tile(op, &both - &over);
            }
            12 => {
                let target = self.pick(&['y', 'y', 't']);
                self.store(target);
            }
            13 => {
                let (target, op) = self.pick(&[("y6[]", "add"), ("t6[]", "max")]);
                self.stored.push((target.as_bytes()[0].into(), 6));
                // A sum without each open span would be added once for every span, and so depend on the cut.
                let spans: Shape = self.axes.iter().filter(|axis| axis.starts_with(['g', 'l'])).cloned().collect();
                let value = self.conform(a.clone(), &(&a.axes | &spans)).expect("no axis goes");
                self.line(format!("atomic {op} {target} = {value}"));
            }
            14 | 15 => self.repeat(a, depth),
            16 | 17 => self.branch(a, depth),
            _ => {
                let op = self.pick(&["add", "sub", "mul", "xor", "min"]);
                self.tile(format!(" = {op} {}, {}", a.name, b.name), both);
            }
        }
    }

    fn index(&self, shape: usize) -> (Vec<String>, Shape) {
        let index: Vec<String> = SHAPES[shape].iter().map(|&dim| self.axes[dim].clone()).collect();
        let axes = index.iter().filter(|axis| !axis.starts_with('e')).cloned().collect();
        (index, axes)
    }

    fn load(&mut self) {
        let (source, shape) = match self.below(6) {
            0..3 if !self.stored.is_empty() => self.stored[self.stored.len() - 1],
            3 if !self.stored.is_empty() => self.pick(&self.stored.clone()),
            _ => (self.pick(&['x', 'x', 'x', 'y']), self.pick(&[0, 0, 0, 1, 1, 2, 3, 4, 5])),
        };
        let (mut index, axes) = self.index(shape);
        if source != 'y' && !index.is_empty() && self.below(7) == 0 {
            let (place, shift) = (self.below(index.len()), self.pick(&[-1, 1, 2]));
            let position = self.define(format!(" = index {}", index[place]));
            index[place] = self.define(format!(" = add {position}, {shift}"));
        }
        let fill = self.pick(&["", "", "", " or 5"]);
        let loaded = self.tile(format!(" = load {source}{shape}[{}]{fill}", index.join(", ")), axes);
        if self.tiles.len() > 1 && self.below(2) == 0 {
            let other = self.tiles[self.tiles.len() - 2].clone();
            self.tile(format!(" = add {}, {}", other.name, loaded.name), &other.axes | &loaded.axes);
        }
    }

    /// `tile` with just these axes, unless it has a span of the grid that they lack.
    fn conform(&mut self, tile: Tile, axes: &Shape) -> Option<String> {
        let (extra, missing, mut name) = (&tile.axes - axes, axes - &tile.axes, tile.name);
        if extra.iter().any(|axis| !axis.starts_with('w')) {
            return None;
        }
        if !extra.is_empty() {
            name = self.define(format!(" = reduce add {name} over {}", list(&extra)));
        }
        Some(if missing.is_empty() {
            name
        } else {
            self.define(format!(" = broadcast {name} over {}", list(&missing)))
        })
    }

    fn store(&mut self, target: char) {
        let covering = (0..6).filter(|&shape| self.cut.iter().all(|dim| SHAPES[shape].contains(dim)));
        let mut shapes: Vec<usize> = covering.collect();
        let tile = self.operand();
        if shapes.iter().any(|&shape| tile.axes.is_subset(&self.index(shape).1)) && self.below(4) > 0 {
            shapes.retain(|&shape| tile.axes.is_subset(&self.index(shape).1));
        }
        let shape = self.pick(&shapes);
        let (index, axes) = self.index(shape);
        if let Some(value) = self.conform(tile, &axes) {
            self.line(format!("store {target}{shape}[{}] = {value}", index.join(", ")));
            self.stored.push((target, shape));
        }
    }

    /// Writes the steps of a block, and returns a value with these axes, else `otherwise`.
    fn block(&mut self, otherwise: &Tile, depth: usize) -> String {
        let visible = self.tiles.len();
        (0..1 + self.below(4)).for_each(|_| self.step(18, depth + 1));
        let last = self.operand();
        self.tiles.truncate(visible);
        self.conform(last, &otherwise.axes).unwrap_or(otherwise.name.clone())
    }

    /// A seed for a loop or a branch. Mostly it has no whole axis, which a loop could not carry once that is long.
    fn seed(&mut self, tile: Tile) -> Tile {
        let keeps = self.below(4) == 0;
        let axes: Shape = tile.axes.iter().filter(|axis| keeps || !axis.starts_with('w')).cloned().collect();
        Tile { name: self.conform(tile, &axes).expect("only whole axes go"), axes }
    }

    fn repeat(&mut self, init: Tile, depth: usize) {
        let (init, dim) = (self.seed(init), self.below(3));
        let (result, name) = (self.fresh("%v"), self.fresh("%v"));
        let current = Tile { name, axes: init.axes.clone() };
        let (outer, by_spans) = (self.axes[dim].clone(), self.below(2) == 0 && !self.cut.contains(&dim));
        let axis = self.fresh(if by_spans { "l" } else { "e" });
        let kind = if by_spans { "span" } else { "each" };
        self.line(format!("{result} = for {axis} = {kind}({}) carry({} = {}) {{", DIMS[dim], current.name, init.name));
        let visible = self.tiles.len();
        if !self.cut.contains(&dim) {
            self.axes[dim] = axis.clone();
        }
        self.load();
        let next = if by_spans {
            // Only a sum over the span is right for every cut, and only stores along it.
            (0..self.below(3)).for_each(|_| self.step(6, 2));
            let (term, stores) = (self.operand(), self.below(3) == 0 && self.cut.len() == 1 && self.cut[0] + dim == 1);
            let term = Tile { name: self.define(format!(" = mul {}, 1", term.name)), axes: term.axes };
            let along = &init.axes | &[axis.clone()].into();
            let (index, axes) = self.index(0);
            if let Some(value) = stores.then(|| self.conform(term.clone(), &axes)).flatten() {
                self.line(format!("store t0[{}] = {value}", index.join(", ")));
                self.stored.push(('t', 0));
            }
            self.conform(term, &along).map_or(current.name.clone(), |term| {
                let sum = self.define(format!(" = reduce add {term} over {axis}"));
                self.define(format!(" = add {}, {sum}", current.name))
            })
        } else {
            self.tiles.push(current.clone());
            if self.below(3) == 0 {
                let position = self.define(format!(" = index {axis}"));
                let (stop, exit) = (self.define(format!(" = eq {position}, 2")), self.pick(&["break", "continue"]));
                self.line(format!("if {stop} {{"));
                let value = self.block(&current, depth + 1);
                self.line(format!("{exit} {value}\n}} else {{\n}}"));
            }
            self.block(&current, depth)
        };
        self.line(format!("yield {next}\n}}"));
        self.axes[dim] = outer;
        self.tiles.truncate(visible);
        self.tiles.push(Tile { name: result, axes: init.axes });
    }

    fn branch(&mut self, otherwise: Tile, depth: usize) {
        let otherwise = if self.below(2) == 0 { self.seed(otherwise) } else { otherwise };
        let scalar = self.pick(&[" = scalar s", " = load x6[]", " = size A", " = const 7"]).to_owned();
        let scalar = self.define(scalar);
        let (test, result) = (self.define(format!(" = lt {scalar}, 5")), self.fresh("%v"));
        self.line(format!("{result} = if {test} {{"));
        for close in ["} else {", "}"] {
            let value = self.block(&otherwise, depth);
            self.line(format!("yield {value}\n{close}"));
        }
        self.tiles.push(Tile { name: result, axes: otherwise.axes });
    }
}

fn list(axes: &Shape) -> String {
    Vec::from_iter(axes.iter().cloned()).join(", ")
}
