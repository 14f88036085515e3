//! Random programs, for the combinations of layouts that nobody thought to write.
//!
//! They compute with small whole numbers, so every order of summing gives the same bits. `TILEKILN_SEEDS=a..b` runs
//! other seeds.

use std::fmt::Write;

use crate::check::{Compiled, sample};

const TYPES: [&str; 5] = ["f32", "f16", "bf16", "i8", "i32"];

/// An i32 tile, with its axes.
type Tile = (String, Vec<char>);

struct Generator {
    state: u64,
    params: Vec<String>,
    body: String,
    /// The tiles that are visible.
    tiles: Vec<Tile>,
    names: usize,
}

fn list(axes: &[char]) -> String {
    axes.iter().map(char::to_string).collect::<Vec<_>>().join(", ")
}

fn union(a: &[char], b: &[char]) -> Vec<char> {
    a.iter().chain(b.iter().filter(|axis| !a.contains(axis))).copied().collect()
}

impl Generator {
    fn below(&mut self, count: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % count
    }

    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())].clone()
    }

    fn define(&mut self, dtype: &str, op: String) -> String {
        self.names += 1;
        writeln!(self.body, "%v{}: {dtype} = {op}", self.names).unwrap();
        format!("%v{}", self.names)
    }

    /// A new parameter with `axes` in some order, as an index.
    fn tensor(&mut self, access: &str, dtype: &str, axes: &[char]) -> String {
        let mut axes = axes.to_vec();
        (1..axes.len()).for_each(|at| axes.swap(at, self.below(at + 1)));
        let name = format!("t{}", self.params.len());
        self.params.push(format!("{name}: &{access}{dtype}[{}]", list(&axes).to_uppercase().replace('J', "24")));
        format!("{name}[{}]", list(&axes))
    }

    /// A tile of `dtype` with exactly `axes`: a load, or an earlier tile cut down to small numbers.
    fn operand(&mut self, dtype: &str, axes: &[char]) -> String {
        let same = |(_, own): &&Tile| own.len() == axes.len() && own.iter().all(|axis| axes.contains(axis));
        match self.tiles.iter().rfind(same).cloned().filter(|_| self.params.len() >= 6 || self.below(2) == 0) {
            Some((tile, _)) => {
                let small = self.define("i32", format!("rem {tile}, 5"));
                self.define(dtype, format!("cast {small}"))
            }
            None if self.params.len() >= 6 => self.define(dtype, format!("broadcast {dtype}(1) over {}", list(axes))),
            None => {
                let element = self.tensor("", dtype, axes);
                self.define(dtype, format!("load {element}"))
            }
        }
    }

    fn some_axes(&mut self) -> Vec<char> {
        union(&[self.pick(&['m', 'n', 'j'])], &[self.pick(&['m', 'n', 'j'])])
    }

    /// An i32 tile with `axes`.
    fn leaf(&mut self, axes: Vec<char>) -> Tile {
        let dtype = self.pick(&TYPES);
        let operand = self.operand(dtype, &axes);
        (self.define("i32", format!("cast {operand}")), axes)
    }

    fn dot(&mut self, rows: char, columns: char, depth: char) -> Tile {
        let dtype = self.pick(&TYPES[..4]);
        let (a, b) = (self.operand(dtype, &[rows, depth]), self.operand(dtype, &union(&[columns], &[depth])));
        let sum = self.define(if dtype == "i8" { "i32" } else { "f32" }, format!("dot {a}, {b} over {depth}"));
        (self.define("i32", format!("cast {sum}")), union(&[rows], &[columns]))
    }

    /// Folds away the axes of `tile` that are not in `keep`.
    fn fold(&mut self, (tile, axes): Tile, keep: &[char]) -> Tile {
        let (kept, folded): (Vec<char>, Vec<char>) = axes.iter().partition(|axis| keep.contains(axis));
        if folded.is_empty() {
            (tile, kept)
        } else {
            (self.define("i32", format!("reduce add {tile} over {}", list(&folded))), kept)
        }
    }

    fn step(&mut self) {
        let tiles = self.tiles.clone();
        let ((a, left), (b, right)) = (self.pick(&tiles), self.pick(&tiles[tiles.len() / 2..]));
        let tile = match self.below(8) {
            0 | 1 => {
                let axes = self.some_axes();
                self.leaf(axes)
            }
            2 if right.contains(&'j') => {
                let op = self.pick(&["max", "add"]);
                (
                    self.define("i32", format!("reduce {op} {b} over j")),
                    right.into_iter().filter(|&axis| axis != 'j').collect(),
                )
            }
            3 if right.contains(&'j') => (self.define("i32", format!("scan add {b} over j")), right),
            4 | 5 => {
                let (rows, columns) = (self.pick(&['m', 'n']), self.pick(&['m', 'n']));
                self.dot(rows, columns, 'j')
            }
            6 => self.repeat(),
            _ if union(&left, &right).len() <= 3 => (self.define("i32", format!("add {a}, {b}")), union(&left, &right)),
            _ => return,
        };
        self.tiles.push(tile);
    }

    /// The sum of the tiles from number `first`, each folded to `keep`.
    fn total(&mut self, mut sum: String, first: usize, keep: &[char]) -> String {
        for tile in self.tiles.split_off(first) {
            let (term, _) = self.fold(tile, keep);
            sum = self.define("i32", format!("add {sum}, {term}"));
        }
        sum
    }

    /// A loop that sums over its axis whatever it computes, so that the cut does not show.
    fn repeat(&mut self) -> Tile {
        let (keep, lanes) = (union(&['m', 'n'], &self.some_axes()), self.pick(&[2, 16, 32, 64]));
        let zeros = self.define("i32", format!("broadcast 0 over {}", list(&keep)));
        let (number, outer) = (self.names, self.tiles.len());
        writeln!(self.body, "%sum{number} = for k = span(K, tile {lanes}) carry(%acc{number} = {zeros}) {{").unwrap();
        let mut sum = format!("%acc{number}");
        for _ in 0..=self.below(2) {
            let first = self.pick(&['m', 'n']);
            let tile = if self.below(2) == 0 { self.leaf(vec![first, 'k']) } else { self.dot(first, 'k', 'j') };
            self.tiles.push(tile);
            let second = self.pick(&['m', 'n', 'j']);
            let tile = self.dot(first, if keep.contains(&second) { second } else { 'n' }, 'k');
            self.tiles.push(tile);
            sum = self.total(sum, outer, &keep);
        }
        writeln!(self.body, "yield {sum}\n}}").unwrap();
        (format!("%sum{number}"), keep)
    }
}

fn generate(seed: u64) -> String {
    let (params, tiles) = (Vec::new(), Vec::new());
    let mut generator =
        Generator { state: seed.wrapping_mul(0x9e37_79b9_7f4a_7c15), params, body: String::new(), tiles, names: 0 };
    let first = generator.leaf(vec!['m', 'j']);
    generator.tiles.push(first);
    (0..5).for_each(|_| generator.step());
    let zeros = generator.define("i32", "broadcast 0 over m, n".into());
    let (sum, dtype) = (generator.total(zeros, 0, &['m', 'n']), generator.pick(&["i32", "i16", "i8"]));
    let (result, element) =
        (generator.define(dtype, format!("cast {sum}")), generator.tensor("mut ", dtype, &['m', 'n']));
    let [m, n] = [(); 2].map(|()| generator.pick(&["", "", ", tile 1", ", tile 8", ", tile 16", ", tile 64"]));
    let Generator { params, body, .. } = generator;
    format!(
        "kernel seed{seed}({}, sizes: &i8[M, N, K]) {{\ngrid m = span(M{m}), n = span(N{n}) {{\nj = whole(24)\n{body}store {element} = {result}\n}} }}",
        params.join(", ")
    )
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let seeds = std::env::var("TILEKILN_SEEDS").unwrap_or("0..3".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let text = generate(seed);
        println!("{text}");
        let compiled = Compiled::new(&text);
        let dims = compiled.kernel.interface.dims.values();
        let sizes: Vec<i64> = dims.map(|dim| if dim == "K" { 80 } else { [16, 48][seed as usize % 2] }).collect();
        let mut arguments = sample(&compiled.kernel, &sizes);
        for tensor in compiled.kernel.interface.tensors.values() {
            let digits: Vec<f64> = (0..97).map(|at| f64::from((at * at + at / 3) % 7 - 3)).collect();
            arguments = arguments.with(&tensor.name, &digits);
        }
        compiled.check(&arguments, 0.0);
    }
}
