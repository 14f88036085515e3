//! Kernels round loops of large dots, with the coordinates, ranges and branches that decide how tensor cores are fed.

use std::fmt::Write;

use crate::{Random, Run};

struct Writer {
    random: Random,
    params: Vec<String>,
    body: String,
    values: usize,
    /// The type of the factors, and of the sums.
    factor: &'static str,
    sum: &'static str,
    /// The length of the whole axis `d`.
    width: u32,
}

/// The most that the product of the dimensions may be, since the interpreter is slow.
const VOLUME: i64 = 1_200_000;

/// The text of the kernel for a seed, with its launches. The first two have dense views, and the last has others.
pub fn kernel(seed: u64) -> (String, Vec<Run>) {
    let mut random = Random::new(seed);
    let (factor, width) =
        (random.pick(&["f16", "f16", "bf16", "bf16", "i8", "u8", "f32"]), random.pick(&[16, 32, 48, 64]));
    let params = ["M", "N", "B", "K"].map(|dim| format!("along_{dim}: &u8[{dim}]")).into();
    let sum = if factor.ends_with('8') { "i32" } else { "f32" };
    let mut writer = Writer { random, params, body: String::new(), values: 0, factor, sum, width };
    writer.grid();
    let Writer { mut random, params, body, .. } = writer;
    let stages = random.pick(&["", "", "stages 2\n", "stages 3\n", "stages 5\n"]);
    let run = |number: u64| loop {
        let sizes = [("M", [16, 80, 80, 144]), ("N", [16, 48, 80, 272]), ("B", [1, 2, 5, 9]), ("K", [0, 48, 144, 336])]
            .map(|(name, sizes)| (name.to_owned(), random.pick(&sizes)));
        if sizes.iter().map(|(_, size)| size.max(&16)).product::<i64>() / 16 * sizes[2].1 <= VOLUME {
            return Run { seed: seed * 6 + number, dims: sizes.into() };
        }
    };
    (format!("kernel k<M, N, B, K>({}) {{\n{stages}{body}}}", params.join(", ")), [0, 3, 4].map(run).into())
}

impl Writer {
    fn line(&mut self, line: &str) {
        _ = writeln!(self.body, "{line}");
    }

    fn name(&mut self) -> String {
        self.values += 1;
        format!("%v{}", self.values)
    }

    fn op(&mut self, op: String) -> String {
        let name = self.name();
        self.line(&format!("{name} = {op}"));
        name
    }

    fn cast(&mut self, tile: &str, dtype: &str) -> String {
        let name = self.name();
        self.line(&format!("{name}: {dtype} = cast {tile}"));
        name
    }

    fn hint(&mut self, sizes: &[u32]) -> String {
        if self.random.one_in(3) { String::new() } else { format!(", tile {}", self.random.pick(sizes)) }
    }

    /// An i32 from memory, between -2 and 9.
    fn scalar(&mut self) -> String {
        let name = format!("t{}", self.params.len());
        self.params.push(format!("{name}: &i32[B]"));
        self.op(format!("load {name}[b]"))
    }

    fn grid(&mut self) {
        let (m, n) = (self.hint(&[16, 64, 64, 128, 256]), self.hint(&[8, 16, 32, 64, 128, 256]));
        self.line(&format!("grid b = each(B), m = span(M{m}), n = span(N{n}) {{\nd = whole({})", self.width));
        let mut result = self.op(format!("broadcast {}(1) over m, n", self.sum));
        for _ in 0..self.random.pick(&[1, 1, 1, 2]) {
            result = self.part(&result, 2);
        }
        if self.random.one_in(4) {
            let axes = self.random.pick(&[&["m", "n"][..], &["n"]]);
            let term = self.load(axes, self.factor);
            let term = self.cast(&term, self.sum);
            result = self.op(format!("add {result}, {term}"));
        }
        for output in 0..self.random.pick(&[1, 1, 1, 2]) {
            let dtype = self.random.pick(&["f16", "f16", "bf16", "i16", self.sum]);
            let order = self.random.pick(&["b, m, n", "b, m, n", "m, b, n", "b, n, m"]);
            self.params.push(format!("y{output}: &mut {dtype}[{}]", order.to_uppercase()));
            let result = self.cast(&result, dtype);
            self.line(&format!("store y{output}[{order}] = {result}"));
        }
        self.line("}");
    }

    /// `start` plus some products, within at most `depth` more blocks.
    fn part(&mut self, start: &str, depth: u32) -> String {
        let (result, carried) = (self.name(), self.name());
        match self.random.below(10) {
            0 if depth > 0 => {
                let scalar = self.scalar();
                let condition = self.op(format!("gt {scalar}, 2"));
                self.line(&format!("{result} = if {condition} {{"));
                let then = self.part(start, depth - 1);
                self.line(&format!("yield {then}\n}} else {{\nyield {start}\n}}"));
            }
            1 if depth > 0 => {
                self.line(&format!("{result} = for r{depth} = each(2) carry({carried} = {start}) {{"));
                let next = self.part(&carried, depth - 1);
                self.line(&format!("yield {next}\n}}"));
            }
            2 => return self.product("d", start),
            3..6 => return self.chain(start),
            _ => return self.repeat(start),
        }
        result
    }

    fn dot(&mut self, factors: &mut [String; 2], rest: &str) -> String {
        self.random.shuffle(factors);
        let op = if self.factor == "f32" && !self.random.one_in(4) { "dot_tf32" } else { "dot" };
        self.op(format!("{op} {}, {} over {rest}", factors[0], factors[1]))
    }

    fn product(&mut self, over: &str, start: &str) -> String {
        let mut factors = [self.operand(&["m", over]), self.operand(&["n", over])];
        if !self.random.one_in(6) {
            return self.dot(&mut factors, &format!("{over} plus {start}"));
        }
        // A branch lies between the loads and their dot, and one factor needs a mask.
        factors[0] = self.op(format!("add {}, {}(1)", factors[0], self.factor));
        let (scalar, result) = (self.scalar(), self.name());
        let condition = self.op(format!("gt {scalar}, 0"));
        self.line(&format!("{result} = if {condition} {{"));
        let sum = self.dot(&mut factors, &format!("{over} plus {start}"));
        self.line(&format!("yield {sum}\n}} else {{\nyield {start}\n}}"));
        result
    }

    fn range(&mut self) -> String {
        let range = match self.random.below(8) {
            0 => "16..K".into(),
            1 => "K - 16".into(),
            2 => {
                let scalar = self.scalar();
                let end = self.op(format!("mul {scalar}, 19"));
                format!("0..{}", self.cast(&end, "i64"))
            }
            _ => "K".into(),
        };
        range + &self.hint(&[16, 32, 64, 128])
    }

    /// A loop with one sum or two.
    fn repeat(&mut self, start: &str) -> String {
        let count = self.random.pick(&[1, 1, 1, 2]);
        let [results, carried] = [(); 2].map(|()| (0..count).map(|_| self.name()).collect::<Vec<_>>());
        let (range, starts) =
            (self.range(), carried.iter().map(|name| format!("{name} = {start}")).collect::<Vec<_>>());
        self.line(&format!("{} = for k = span({range}) carry({}) {{", results.join(", "), starts.join(", ")));
        let next: Vec<String> = carried.iter().map(|name| self.product("k", name)).collect();
        self.line(&format!("yield {}\n}}", next.join(", ")));
        results.into_iter().reduce(|a, b| self.op(format!("sub {a}, {b}"))).expect("there is a sum")
    }

    /// A loop like attention's, whose scores are masked, made small, and contracted.
    fn chain(&mut self, start: &str) -> String {
        let (query, causal) = (self.operand(&["m", "d"]), self.random.one_in(2));
        let (mut bound, mut compare) = (self.op("index m".into()), self.random.pick(&["le", "lt"]));
        let range = if causal {
            format!("0..{}{}", self.op("end m".into()), self.hint(&[16, 32, 64, 128]))
        } else {
            let scalar = self.scalar();
            // The largest factor makes some positions wrap round.
            let factor = self.random.pick(&[1, 40, i32::MAX - 20]);
            let offset = self.op(format!("mul {scalar}, {factor}"));
            (bound, compare) = (self.op(format!("add {bound}, {offset}")), self.random.pick(&["le", "gt", "ne"]));
            self.range()
        };
        let (result, carried) = (self.name(), self.name());
        self.line(&format!("{result} = for k = span({range}) carry({carried} = {start}) {{"));
        let mut factors = [query, self.operand(&["k", "d"])];
        let scores = self.dot(&mut factors, "d");
        let (scores, position) = (self.cast(&scores, "i32"), self.op("index k".into()));
        let (small, seen) = (self.op(format!("and {scores}, 3")), self.op(format!("{compare} {position}, {bound}")));
        let weights = self.op(format!("select {seen}, {small}, 0"));
        let mut factors = [self.cast(&weights, self.factor), self.operand(&["k", "n"])];
        let next = self.dot(&mut factors, &format!("k plus {carried}"));
        self.line(&format!("yield {next}\n}}"));
        result
    }

    /// A factor, which is mostly a load.
    fn operand(&mut self, axes: &[&str]) -> String {
        if !self.random.one_in(6) {
            return self.load(axes, self.factor);
        }
        let other = self.load(axes, "i16");
        self.cast(&other, self.factor)
    }

    fn load(&mut self, axes: &[&str], dtype: &str) -> String {
        let mut coords = Vec::new();
        for &axis in axes {
            let extent = if axis == "d" { self.width.to_string() } else { axis.to_uppercase() };
            coords.push(match self.random.below(12) {
                0 => {
                    let (position, shift) = (self.op(format!("index {axis}")), self.random.pick(&[-16, 16, 3]));
                    (self.op(format!("add {position}, {shift}")), extent)
                }
                1 => (axis.into(), format!("{extent} + 16")),
                2 if self.random.one_in(2) => {
                    let position = self.op(format!("index {axis}"));
                    let (early, wrapped) =
                        (self.op(format!("lt {position}, 70")), self.op(format!("sub {position}, 70")));
                    (self.op(format!("select {early}, {position}, {wrapped}")), extent)
                }
                _ => (axis.into(), extent),
            });
        }
        self.random.shuffle(&mut coords);
        for _ in 0..self.random.pick(&[0, 0, 1, 1, 2]) {
            let coord = if self.random.one_in(3) { self.scalar() } else { "b".into() };
            coords.insert(self.random.below(coords.len()), (coord, "B".into()));
        }
        let (index, shape): (Vec<String>, Vec<String>) = coords.into_iter().unzip();
        let name = format!("t{}", self.params.len());
        self.params.push(format!("{name}: &{dtype}[{}]", shape.join(", ")));
        self.op(format!("load {name}[{}]", index.join(", ")))
    }
}
