//! Kernels round one dot of bytes, in the shapes, layouts and packed formats for which targets have special code.

use std::fmt::Write;

use crate::{Random, Run};

struct Writer {
    random: Random,
    params: Vec<String>,
    body: String,
    values: usize,
    /// The length of the contracted axis `k`: a number, or `K`.
    depth: String,
}

/// The text of the kernel for a seed, with its launches.
pub fn kernel(seed: u64) -> (String, Vec<Run>) {
    let mut random = Random::new(seed);
    let depth = random.pick(&["K", "K", "K", "K", "16", "16", "32", "64", "5", "100"]).to_owned();
    // A launch must know each dimension, whichever of them the dot uses.
    let params = ["M", "N", "B", "K"].map(|dim| format!("along_{dim}: &u8[{dim}]")).into();
    let mut writer = Writer { random, params, body: String::new(), values: 0, depth };
    let grid = writer.grid();
    let Writer { mut random, params, body, depth, .. } = writer;
    let run = |number: u64| {
        let mut sizes = [("M", [1, 2, 7, 13]), ("N", [1, 5, 17, 70]), ("B", [1, 3, 16, 37]), ("K", [0, 35, 131, 260])]
            .map(|(name, sizes)| (name.to_owned(), random.pick(&sizes)));
        if depth == "K" || grid.contains("m =") {
            sizes[2].1 = sizes[2].1.min(3);
        }
        Run { seed: seed * 3 + number, dims: sizes.into() }
    };
    let text = format!("kernel k<M, N, B, K>({}) {{ grid {grid} {{\n{body}}} }}", params.join(", "));
    (text, (0..3).map(run).collect())
}

impl Writer {
    fn define(&mut self, dtype: &str, op: String) -> String {
        self.values += 1;
        let annotation = if dtype.is_empty() { String::new() } else { format!(": {dtype}") };
        _ = writeln!(self.body, "%{}{annotation} = {op}", self.values);
        format!("%{}", self.values)
    }

    fn op(&mut self, op: String) -> String {
        self.define("", op)
    }

    fn hint(&mut self, sizes: &[u32]) -> String {
        if self.random.one_in(4) { format!(", tile {}", self.random.pick(sizes)) } else { String::new() }
    }

    /// Writes the body, and gives the grid's axes.
    fn grid(&mut self) -> String {
        let sides: [&[&str]; 2] = self.random.pick(&[
            [&["m"][..], &["n"]],
            [&["m"], &["n"]],
            [&["b", "m"], &["b", "n"]],
            [&["m", "b"], &["b", "n"]],
            [&["m", "b"], &["n", "b"]],
            [&["m"], &["b", "n"]],
            [&[], &["n"]],
            [&["b"], &["n", "b"]],
            [&["b"], &["n", "b"]],
            [&["n"], &["n"]],
            [&[], &[]],
        ]);
        let free: Vec<&str> = ["m", "n", "b"].into_iter().filter(|axis| sides.concat().contains(axis)).collect();
        let (looped, twice) = (self.depth == "K" && self.random.one_in(2), self.random.one_in(6));
        let mut axes = Vec::new();
        for axis in &free {
            let range = format!("{}{}", axis.to_uppercase(), self.hint(&[1, 4, 20, 128]));
            match *axis {
                // A loop cannot carry a whole axis of any length.
                "b" if !looped => _ = writeln!(self.body, "b = whole({range})"),
                _ => axes.push(format!("{axis} = span({range})")),
            }
        }
        let over: &[&str] = if twice { &["r", "k"] } else { &["k"] };
        let start =
            self.op(if free.is_empty() { "const 7".into() } else { format!("broadcast 7 over {}", free.join(", ")) });
        let hint = self.hint(&[6, 33, 64]);
        self.body += if twice { "r = whole(3)\n" } else { "" };
        _ = match looped {
            true => writeln!(self.body, "%total = for k = span(K{hint}) carry(%sum = {start}) {{"),
            false => writeln!(self.body, "k = whole({}{hint})", self.depth),
        };
        let mut factors = sides.map(|side| self.factor(&[side, over].concat(), 2));
        self.random.shuffle(&mut factors);
        let plus =
            if looped { " plus %sum".to_owned() } else { self.random.pick(&[String::new(), format!(" plus {start}")]) };
        let mut result = self.op(format!("dot {}, {} over {}{plus}", factors[0], factors[1], over.join(", ")));
        if looped {
            _ = writeln!(self.body, "yield {result}\n}}");
            result = "%total".into();
        }
        self.finish(result, free, !looped);
        axes.join(", ")
    }

    /// Scales the result by a field of some records, perhaps sums it, and stores it.
    fn finish(&mut self, mut result: String, mut free: Vec<&str>, whole: bool) {
        let shape = |axes: &[&str]| axes.iter().map(|axis| axis.to_uppercase() + ", ").collect::<String>();
        if !free.is_empty() && self.random.one_in(2) {
            let (dtype, length) =
                (self.random.pick(&["u8", "i8", "i16", "bool", "i32"]), self.random.pick(&[3, 16, 18, 34]));
            self.params.push(format!("wild_scale: &{dtype}[{}{length}]", shape(&free)));
            let field = self.random.below(length);
            let scale = self.op(format!("load wild_scale[{}, {field}]", free.join(", ")));
            let scale = self.define("i32", format!("cast {scale}"));
            result = self.op(format!("mul {result}, {scale}"));
        }
        if whole && free.last() == Some(&"b") && !self.random.one_in(3) {
            result = self.op(format!("reduce add {result} over b"));
            free.pop();
        }
        self.random.shuffle(&mut free);
        let dtype = self.random.pick(&["i32", "i32", "i32", "i64"]);
        let result = self.define(dtype, format!("cast {result}"));
        self.params.push(format!("y: &mut {dtype}[{}]", shape(&free)));
        _ = writeln!(self.body, "store y[{}] = {result}", free.join(", "));
    }

    /// A tile of bytes with these axes, of which `k` is the last.
    fn factor(&mut self, axes: &[&str], depth: u32) -> String {
        let mut dtype = self.random.pick(&["i8", "u8"]);
        let mut tile = self.load(axes, dtype);
        for _ in 0..self.random.pick(&[0, 0, 1, 2, 3]) {
            let (small, any) = (self.random.below(10), self.random.pick(&[15, 15, 8, 127, 0x55, 63]));
            tile = match self.random.below(8) {
                0 | 1 => self.op(format!("and {tile}, {dtype}({any})")),
                2 | 3 => {
                    let op = self.random.pick(&["shr", "shr", "shl"]);
                    self.op(format!("{op} {tile}, {dtype}({small})"))
                }
                4 => {
                    dtype = if dtype == "i8" { "u8" } else { "i8" };
                    self.define(dtype, format!("cast {tile}"))
                }
                5 if depth > 0 => {
                    let others = if self.random.one_in(2) { axes } else { &axes[..axes.len().saturating_sub(1)] };
                    let other = self.factor(others, depth - 1);
                    let (other, op) =
                        (self.define(dtype, format!("cast {other}")), self.random.pick(&["add", "sub", "or"]));
                    self.op(format!("{op} {tile}, {other}"))
                }
                _ => {
                    let op = self.random.pick(&["sub", "sub", "add", "or", "xor", "min", "max", "mul"]);
                    self.op(format!("{op} {tile}, {dtype}({any})"))
                }
            };
        }
        tile
    }

    fn load(&mut self, axes: &[&str], dtype: &str) -> String {
        let extent = |axis: &str| if axis == "r" { "3".to_owned() } else { axis.to_uppercase() };
        let mut coords: Vec<(String, String)> = axes.iter().map(|&axis| (axis.to_owned(), extent(axis))).collect();
        if coords.pop_if(|last| last.0 == "k").is_some() {
            let (depth, k) = (self.depth.clone(), self.op("index k".into()));
            let last = match self.random.below(8) {
                0 => (self.op(format!("add {k}, 2")), format!("{depth} + 2")),
                1 => {
                    let shift = self.random.pick(&[-1, 3]);
                    (self.op(format!("add {k}, {shift}")), depth)
                }
                // Blocks lie end to end in one dimension.
                2 | 3 if depth != "K" && coords.pop_if(|last| last.0 == "b").is_some() => {
                    let b = self.op("index b".into());
                    let start = self.op(format!("mul {b}, {depth}"));
                    (self.op(format!("add {start}, {k}")), self.random.pick(&[format!("B * {depth}"), "K".into()]))
                }
                _ => ("k".into(), depth),
            };
            coords.push(last);
        }
        if self.random.one_in(3) {
            self.random.shuffle(&mut coords);
        }
        let (index, shape): (Vec<String>, Vec<String>) = coords.into_iter().unzip();
        let (name, stored) = (format!("wild{}", self.params.len()), if self.random.one_in(8) { "i16" } else { dtype });
        self.params.push(format!("{name}: &{stored}[{}]", shape.join(", ")));
        let fill = if self.random.one_in(4) { format!(" or {stored}(9)") } else { String::new() };
        let tile = self.op(format!("load {name}[{}]{fill}", index.join(", ")));
        self.define(dtype, format!("cast {tile}"))
    }
}
