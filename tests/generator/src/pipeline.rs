//! Pipelines: sequences of small grids over one matrix shape, each spelled in one of the ways that a user might.
//!
//! The other kernels vary what one grid does. These vary how grids depend on each other: through temps and outputs,
//! in place, by rows, blocks and neighbours, twice over, or not at all. They compute in i32, so every result is exact,
//! and each tensor's own type rounds what passes through it.

use std::fmt::Write;

use crate::writer::list;
use crate::{Options, Random, Run};

#[derive(Clone)]
struct Tensor {
    name: String,
    dtype: &'static str,
    /// A letter for each dimension: `mn`, `nm`, `m` and so on.
    axes: &'static str,
}

pub(crate) struct Pipeline {
    random: Random,
    options: Options,
    params: Vec<String>,
    temps: Vec<String>,
    /// What later grids may read, the latest last.
    tensors: Vec<Tensor>,
    grids: Vec<String>,
    /// The grid that is being written, and the number of its latest value.
    text: String,
    values: usize,
}

impl Pipeline {
    pub fn new(seed: u64, options: Options) -> Pipeline {
        let (params, temps, tensors, grids, text, values) = Default::default();
        Pipeline { random: Random::new(seed), options, params, temps, tensors, grids, text, values }
    }

    /// The text of a kernel, and its launches.
    pub fn kernel(mut self, seed: u64) -> (String, Vec<Run>) {
        self.declare('x', "mn");
        for _ in 0..2 + self.random.below(6) {
            match self.random.below(16) {
                0..5 => self.map(None),
                5..7 => self.statistic(),
                7..10 => self.normalise(),
                10 => self.blocks(),
                11..14 => self.product(),
                14 => self.accumulate(),
                _ => self.repeat(),
            }
        }
        let output = self.declare('y', "mn");
        self.tensors.pop();
        self.map(Some(output));
        // Most temps that nothing reads become outputs, or there would be little left to fuse.
        for temp in std::mem::take(&mut self.temps) {
            let (name, shape) = temp["temp ".len()..].split_once(": ").expect("a temp has a shape");
            if self.grids.iter().any(|grid| grid.contains(&format!("load {name}["))) || self.random.one_in(6) {
                self.temps.push(temp);
            } else {
                self.params.push(format!("{name}: &mut {shape}"));
            }
        }
        let checks = "check M + 8 fits_i32 \"index\"\ncheck N + 8 fits_i32 \"index\"";
        let (params, temps, grids) = (list(&self.params), self.temps.join("\n"), self.grids.concat());
        let text = format!("kernel seed_{seed}(sizes: &u8[M, N, K], {params}) {{\n{temps}\n{checks}\n{grids}}}\n");
        // A product may run over `N` twice.
        let most = self.options.volume.isqrt().clamp(2, 300) as usize;
        let mut run = |least: usize| {
            let limits = [("M", most.min(12)), ("N", most), ("K", most.min(20))];
            let dims = limits.map(|(name, most)| (name.to_owned(), (least + self.random.below(most)) as i64));
            Run { seed: self.random.bits() % 1000, dims: dims.into() }
        };
        (text, vec![run(2), run(1), run(0)])
    }

    /// A new input (`x`), output (`y`) or temp (`t`).
    fn declare(&mut self, letter: char, axes: &'static str) -> Tensor {
        let dtype = self.random.pick(&["i32", "i32", "i32", "f32", "f32", "i8", "i16", "f16"]);
        let name = format!("{letter}{}", self.params.len() + self.temps.len());
        let shape = format!("{dtype}[{}]", list(axes.to_uppercase().chars().map(String::from)));
        match letter {
            't' => self.temps.push(format!("temp {name}: {shape}")),
            _ => self.params.push(format!("{name}: &{}{shape}", if letter == 'y' { "mut " } else { "" })),
        }
        self.tensors.push(Tensor { name, dtype, axes });
        self.tensors[self.tensors.len() - 1].clone()
    }

    fn like(&self, axes: &str) -> Vec<Tensor> {
        let is_like = |tensor: &&Tensor| tensor.axes == axes || (axes, tensor.axes) == ("mn", "nm");
        self.tensors.iter().filter(is_like).cloned().collect()
    }

    /// Mostly the latest tensor of a shape, and now and then an older one or a new input.
    fn source(&mut self, axes: &'static str) -> Tensor {
        let known = self.like(axes);
        match (known.last(), self.random.below(10)) {
            (None, _) | (_, 0) => self.declare('x', axes),
            (_, 1..4) => self.random.pick(&known),
            (Some(latest), _) => latest.clone(),
        }
    }

    /// Mostly a new temp, and now and then an output or a tensor that has been written before.
    fn target(&mut self, axes: &'static str) -> Tensor {
        let mut known = self.like(axes);
        known.retain(|tensor| !tensor.name.starts_with('x'));
        let axes = if axes == "mn" && self.random.one_in(10) { "nm" } else { axes };
        match self.random.below(10) {
            0..2 if !known.is_empty() => {
                let tensor = self.random.pick(&known);
                self.tensors.push(tensor.clone());
                tensor
            }
            2..4 => self.declare('y', axes),
            _ => self.declare('t', axes),
        }
    }

    fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }

    fn name(&mut self) -> String {
        self.values += 1;
        format!("%v{}", self.values)
    }

    fn value(&mut self, op: String) -> String {
        let name = self.name();
        self.line(&format!("{name} = {op}"));
        name
    }

    fn cast(&mut self, value: &str, dtype: &str) -> String {
        let name = self.name();
        self.line(&format!("{name}: {dtype} = cast {value}"));
        name
    }

    /// The coordinates of a tensor, with `column` for its `n`.
    fn index(tensor: &Tensor, column: &str) -> String {
        list(tensor.axes.chars().map(|axis| if axis == 'n' { column.to_owned() } else { axis.to_string() }))
    }

    fn load(&mut self, tensor: &Tensor, column: &str) -> String {
        let loaded = self.value(format!("load {}[{}]", tensor.name, Pipeline::index(tensor, column)));
        self.cast(&loaded, "i32")
    }

    fn store(&mut self, tensor: &Tensor, column: &str, value: &str) {
        // An f16 rounds from 2048 on, which WGSL need not do exactly.
        let mask = if self.options.portable { 1023 } else { 8191 };
        let value =
            if tensor.dtype.starts_with('f') { self.value(format!("and {value}, {mask}")) } else { value.into() };
        let value = self.cast(&value, tensor.dtype);
        self.line(&format!("store {}[{}] = {value}", tensor.name, Pipeline::index(tensor, column)));
    }

    fn combine(&mut self, a: &str, b: &str) -> String {
        let op = self.random.pick(&["add", "sub", "xor", "mul", "add"]);
        self.value(format!("{op} {a}, {b}"))
    }

    fn end_grid(&mut self) {
        self.line("}");
        self.grids.push(std::mem::take(&mut self.text));
    }

    fn rows(&mut self) -> &'static str {
        self.random.pick(&["m = span(M)", "m = span(M)", "m = each(M)"])
    }

    /// Elements from those of one or two matrices, and maybe of a row's or a column's vector.
    fn map(&mut self, target: Option<Tensor>) {
        let mut sources = vec![self.source("mn")];
        for (axes, times) in [("mn", 2), ("m", if self.like("m").is_empty() { 12 } else { 2 }), ("n", 6)] {
            if self.random.one_in(times) {
                let other = self.like(axes).into_iter().rev().nth(1).filter(|_| axes == "mn");
                sources.push(other.unwrap_or_else(|| self.source(axes)));
            }
        }
        let (rows, range) = (self.rows(), if self.random.one_in(12) { "1..N" } else { "N" });
        let form = self.random.below(8);
        self.line(&match form {
            0 => format!("grid {rows} {{ for n = span({range}) {{"),
            1 | 2 => format!("grid {rows} {{ n = whole({range})"),
            3 => format!("grid n = span({range}), {rows} {{"),
            _ => format!("grid {rows}, n = span({range}) {{"),
        });
        let target = target.unwrap_or_else(|| self.target("mn"));
        let mut value = (1 + self.random.below(9)).to_string();
        for source in sources {
            let mut column = "n".to_owned();
            if source.name != target.name && self.random.one_in(6) {
                let (position, op) = (self.value("index n".into()), self.random.pick(&["add", "sub", "xor"]));
                column = self.value(format!("{op} {position}, 1"));
            }
            let loaded = self.load(&source, &column);
            value = self.combine(&loaded, &value);
        }
        self.store(&target, "n", &value);
        if form == 0 {
            self.line("}");
        }
        self.end_grid();
    }

    /// A fold of each row of `source`: over the whole axis `n`, or in a loop.
    fn fold(&mut self, source: &Tensor, in_loop: bool, is_single: bool) -> String {
        let op = self.random.pick(&["add", "max", "xor"]);
        if !in_loop {
            let row = self.load(source, "n");
            return self.value(format!("reduce {op} {row} over n"));
        }
        let start = self.value(if is_single { "const 3" } else { "broadcast 3 over m" }.into());
        let (total, so_far) = (self.name(), self.name());
        self.line(&format!("{total} = for i = span(N) carry({so_far} = {start}) {{"));
        let piece = self.load(source, "i");
        let part = self.value(format!("reduce {op} {piece} over i"));
        let next = self.value(format!("{op} {so_far}, {part}"));
        self.line(&format!("yield {next}\n}}"));
        total
    }

    fn statistic(&mut self) {
        let (source, rows, in_loop) = (self.source("mn"), self.rows(), self.random.one_in(3));
        self.line(&format!("grid {rows} {{ n = whole(N)"));
        let (total, target) = (self.fold(&source, in_loop, rows.contains("each")), self.target("m"));
        self.store(&target, "n", &total);
        self.end_grid();
    }

    /// Each row, changed by a fold of itself.
    fn normalise(&mut self) {
        let (source, rows) = (self.source("mn"), self.rows());
        let [folds_in_loop, stores_in_loop] = [(); 2].map(|()| self.random.one_in(4));
        self.line(&format!("grid {rows} {{ n = whole(N)"));
        let (total, target) = (self.fold(&source, folds_in_loop, rows.contains("each")), self.target("mn"));
        let column = if stores_in_loop { "j" } else { "n" };
        if stores_in_loop {
            self.line("for j = span(N) {");
        }
        let row = self.load(&source, column);
        let changed = self.combine(&row, &total);
        self.store(&target, column, &changed);
        if stores_in_loop {
            self.line("}");
        }
        self.end_grid();
    }

    /// Each block of four columns, changed by a fold of itself.
    fn blocks(&mut self) {
        let (source, target, rows) = (self.source("mn"), self.target("mn"), self.rows());
        self.line(&format!("grid {rows}, b = span(N.div_ceil(4)) {{ j = whole(4)"));
        self.line("%b = index b; %j = index j; %first = mul %b, 4; %n = add %first, %j");
        let block = self.load(&source, "%n");
        let most = self.value(format!("reduce max {block} over j"));
        let changed = self.combine(&block, &most);
        self.store(&target, "%n", &changed);
        self.end_grid();
    }

    /// A matrix product, of inputs or of an earlier grid's result.
    fn product(&mut self) {
        let is_square = self.random.one_in(4);
        let left = self.source(if is_square { "mn" } else { "mk" });
        let right = if is_square || self.random.one_in(4) { self.source("kn") } else { self.declare('x', "kn") };
        let (target, in_loop) = (self.target("mn"), self.random.one_in(2));
        self.line("grid m = span(M), n = span(N) {");
        let (total, depth) = (self.name(), if is_square { "N" } else { "K" });
        self.line(&match in_loop {
            true => format!("%zero = broadcast 0.0 over m, n; {total} = for k = span({depth}) carry(%sum = %zero) {{"),
            false => format!("k = whole({depth})"),
        });
        let [a, b] = [(left, "k"), (right, "n")].map(|(tensor, column)| {
            let loaded = self.load(&tensor, column);
            let small = self.value(format!("and {loaded}, 7"));
            self.cast(&small, "f32")
        });
        self.line(&match in_loop {
            true => format!("%next = dot {a}, {b} over k plus %sum; yield %next }}"),
            false => format!("{total} = dot {a}, {b} over k"),
        });
        let total = self.cast(&total, "i32");
        self.store(&target, "n", &total);
        self.end_grid();
    }

    /// Sums into a temp, which must therefore start as zeros.
    fn accumulate(&mut self) {
        let (source, name) = (self.source("mn"), format!("t{}", self.params.len() + self.temps.len()));
        self.temps.push(format!("temp {name}: i32[M]"));
        self.line("grid m = span(M), n = span(N) {");
        let terms = self.load(&source, "n");
        self.line(&format!("atomic add {name}[m] = {terms}"));
        self.tensors.push(Tensor { name, dtype: "i32", axes: "m" });
        self.end_grid();
    }

    /// The latest grid once more, into another temp.
    fn repeat(&mut self) {
        let (Some(grid), Some(latest)) = (self.grids.last().cloned(), self.tensors.last().cloned()) else { return };
        let name = format!("t{}", self.params.len() + self.temps.len());
        let shape = list(latest.axes.to_uppercase().chars().map(String::from));
        self.temps.push(format!("temp {name}: {}[{shape}]", latest.dtype));
        self.grids.push(grid.replace(&format!("store {}[", latest.name), &format!("store {name}[")));
        self.tensors.push(Tensor { name, ..latest });
    }
}
