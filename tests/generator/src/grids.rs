//! A kernel's dimensions, its grids, and the steps of a block.

use tilekiln_ir::DType;

use crate::Run;
use crate::writer::{Axis, DIMS, Dimension, Kind, Writer, list};

const SHORT: &[u64] = &[1, 2, 3, 3, 4, 5, 6, 7, 8, 9];
const MEDIUM: &[u64] = &[12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 80, 100, 128, 131];
const LONG: &[u64] = &[200, 256, 257, 300, 1024, 1100, 4100, 16_400];

/// How many of the kinds of step are pointwise, how many have no effect, how many have no blocks, and how many there are.
pub const POINTWISE: usize = 10;
pub const PURE: usize = 17;
pub const FLAT: usize = 21;
pub const ALL: usize = 26;

impl Writer {
    /// The text of a kernel, and its launches.
    pub fn kernel(mut self, seed: u64) -> (String, Vec<Run>) {
        self.dimensions();
        let grids = self.random.pick(&[1, 2, 2, 2, 3, 4]);
        (1..=grids).for_each(|grid| self.grid(grid == grids, [8, 5, 3, 3][grids - 1]));
        let named: Vec<Dimension> = self.dims.iter().filter(|dim| dim.size.parse::<u64>().is_err()).cloned().collect();
        let names = list(named.iter().map(|dim| &dim.size));
        let mut head = vec![format!("kernel seed_{seed}(sizes: &u8[{names}], {}) {{", list(&self.params))];
        head.append(&mut self.temps);
        head.extend(named.iter().map(|dim| format!("check {} fits_i32 \"index\"", dim.size)));
        let mut run = |number: usize| {
            let seed = self.random.bits() % 1000;
            let mut size = |longest: u64| match (number, self.random.below(12)) {
                (0, _) | (1, 0..4) => longest,
                (1, _) if longest >= 16 => longest / 16 * 16,
                (2, 0) => 0,
                _ => 1 + self.random.bits() % longest,
            };
            Run { seed, dims: named.iter().map(|dim| (dim.size.clone(), size(dim.longest) as i64)).collect() }
        };
        (format!("{}\n{}}}\n", head.join("\n"), self.text), (0..3).map(&mut run).collect())
    }

    fn dimensions(&mut self) {
        let mut room = self.options.volume;
        let mut lengths =
            [[LONG, MEDIUM, MEDIUM], [MEDIUM, MEDIUM, SHORT], [MEDIUM, SHORT, SHORT], [SHORT; 3]].map(|classes| {
                let class = self.random.pick(&classes);
                // Each dimension leaves some room for the next.
                let fits = |length: &u64| *length <= 3.min(room) || length * 3 <= room;
                let fitting = |class: &[u64]| Vec::from_iter(class.iter().copied().filter(fits));
                let choices = [class, MEDIUM, SHORT].map(fitting).into_iter().find(|choices| !choices.is_empty());
                let length = self.random.pick(&choices.expect("a length of 1 always fits"));
                room /= length;
                length
            });
        let mixed = self.random.pick(&[2, 3, DIMS]);
        self.random.shuffle(&mut lengths[..mixed]);
        for (name, longest) in ["A", "B", "C", "D"].into_iter().zip(lengths) {
            let is_static = self.random.one_in(if name == "D" { 2 } else { 4 });
            self.dims.push(Dimension { size: if is_static { longest.to_string() } else { name.to_owned() }, longest });
        }
    }

    fn grid(&mut self, is_last: bool, most_steps: usize) {
        self.grid += 1;
        if self.grid == 1 || self.random.one_in(4) {
            let cuts = [&[0, 1][..], &[1, 0], &[0, 1], &[0], &[0], &[0], &[1], &[2, 0], &[3, 0, 1], &[]];
            self.cut = self.random.pick(&cuts).to_vec();
        }
        let (mut head, mut axes, mut computed) = (Vec::new(), [None; DIMS], Vec::new());
        let start = self.fresh("%start");
        for dim in self.cut.clone() {
            let Dimension { size, longest } = self.dims[dim].clone();
            let kind = if self.random.one_in(5) { Kind::Each } else { Kind::GridSpan };
            let choice = self.random.below(24);
            let (range, more) = match choice {
                0 => (format!("1..{size}"), 0),
                1 => (format!("-2..{size} + 1"), 3),
                2 => (format!("{start}..{size}, parallel"), 0),
                _ => (size, 0),
            };
            let (axis, text) = self.axis(kind, &range, longest + more);
            axes[dim] = Some(axis);
            if choice == 2 { &mut computed } else { &mut head }.push(text);
        }
        self.line(format!("grid {} {{", list(head)));
        if !computed.is_empty() {
            let bound = self.parameter(DType::I32, false);
            let bound = self.cast(bound, DType::I64);
            self.line(format!("{start} = max {bound}, i64(0)"));
        }
        computed.iter().for_each(|axis| self.line(format!("for {axis} {{")));
        (self.tiles, self.open) = (Vec::new(), axes.into_iter().flatten().collect());
        self.axes = (0..DIMS).map(|dim| axes[dim].unwrap_or_else(|| self.whole(dim))).collect();
        self.load();
        // Dots in a row share axes in different roles, which needs room for several blocks of each.
        if self.options.volume > 2000 && self.random.one_in(3) {
            for _ in 0..2 + self.random.below(2) {
                let tile = self.operand();
                let product = self.dot(tile);
                self.tiles.push(product);
            }
        }
        let kinds = self.random.pick(&[POINTWISE, FLAT, ALL, ALL, ALL]);
        (0..self.random.below(most_steps)).for_each(|_| self.step(kinds, 0));
        let target = if is_last { 'y' } else { self.random.pick(&['t', 't', 't', 'y']) };
        let last = self.tiles[self.tiles.len() - 1].clone();
        self.store(target, last);
        self.expose(0);
        (0..=computed.len()).for_each(|_| self.line("}"));
    }

    /// Stores most of the tiles from number `first` on that nothing has read, so that a fault in them shows.
    pub fn expose(&mut self, first: usize) {
        let tiles = self.tiles[first..].to_vec();
        for tile in tiles {
            let words = self.text.split(|letter: char| !letter.is_alphanumeric() && letter != '%');
            if words.filter(|word| *word == tile.name).count() == 1 && !self.random.one_in(4) {
                self.store('y', tile);
            }
        }
    }

    /// Declares a whole axis over a dimension, or over a part of it.
    pub fn whole(&mut self, dim: usize) -> Axis {
        let (range, longest) = self.range(dim, 12);
        let (axis, text) = self.axis(Kind::Whole, &range, longest);
        self.line(text);
        axis
    }

    /// A dimension's range or, once in so many times, another near it. The most positions come with it.
    pub fn range(&mut self, dim: usize, times: usize) -> (String, u64) {
        let Dimension { size, longest } = self.dims[dim].clone();
        if !self.random.one_in(times) {
            return (size, longest);
        }
        // A scalar that is not wild lies in -2..10.
        let bound = self.parameter(DType::I32, false);
        let bound = self.cast(bound, DType::I64);
        match self.random.below(4) {
            0 => (format!("1..{bound}"), 8),
            1 => (format!("{bound}..{size}"), longest + 2),
            2 => (format!("2..{size} + 1"), longest),
            _ => (format!("-1..{size}"), longest + 1),
        }
    }

    /// One of the first `kinds` kinds of step.
    pub fn step(&mut self, kinds: usize, depth: usize) {
        let tile = self.operand();
        let made = match self.random.below(if depth < 2 { kinds } else { kinds.min(FLAT) }) {
            0..3 => return self.load(),
            3 => self.unary(tile),
            4..7 => self.binary(tile),
            7 => self.choice(tile),
            8 => self.conversion(tile),
            9 => self.function(tile),
            10..12 => self.reduce(tile),
            12 => self.scan(tile),
            13 => self.gather(tile),
            14..17 => self.dot(tile),
            17 => {
                let target = self.random.pick(&['y', 'y', 't']);
                return self.store(target, tile);
            }
            18 => return self.update(tile),
            19 => return self.atomic(tile),
            20 if self.random.one_in(3) => return self.assertion(),
            20 => return self.scatter(tile),
            21 | 22 => return self.span_loop(depth),
            23 | 24 => return self.each_loop(depth),
            _ => return self.branch(depth),
        };
        self.tiles.push(made);
    }
}
