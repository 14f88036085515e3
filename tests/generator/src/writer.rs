//! The state of a kernel's text as it is written, and the steps that all its parts use.

use std::collections::BTreeSet;
use std::fmt;

use tilekiln_ir::DType;

use crate::{Options, Random};

/// The dimensions of a kernel. At any place, each has one axis in use.
pub const DIMS: usize = 4;

#[derive(Clone)]
pub struct Dimension {
    /// A name, or a number if the dimension is static.
    pub size: String,
    pub longest: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    GridSpan,
    LoopSpan,
    Each,
    Whole,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Axis {
    pub number: usize,
    pub kind: Kind,
    pub longest: u64,
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", ["g", "l", "e", "j"][self.kind as usize], self.number)
    }
}

pub type Shape = BTreeSet<Axis>;

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// The shape of a tile that is indexed by these axes.
pub fn shape(axes: impl IntoIterator<Item = Axis>) -> Shape {
    axes.into_iter().filter(|axis| axis.kind != Kind::Each).collect()
}

pub fn volume(axes: &Shape) -> u64 {
    axes.iter().map(|axis| axis.longest).fold(1, u64::saturating_mul)
}

#[derive(Clone)]
pub struct Tile {
    pub name: String,
    pub dtype: DType,
    pub axes: Shape,
    /// For floats that are whole numbers, their greatest magnitude. Otherwise it is infinite.
    pub bound: f64,
}

impl Tile {
    pub fn within(self, bound: f64) -> Tile {
        Tile { bound, ..self }
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone)]
pub struct Tensor {
    /// Its first letter is `x` for an input, `w` for a wild one, `y` for an output and `t` for a temp.
    pub name: String,
    pub dtype: DType,
    pub dims: Vec<usize>,
    /// The last grid that has loaded it or stored to it by the axes in use, and the last that has stored to it.
    pub visited: usize,
    pub stored: usize,
    /// The last grid that has used it in a way that another access might race with.
    pub closed: usize,
}

pub struct Writer {
    pub random: Random,
    pub options: Options,
    /// The type of most tiles.
    pub usual: DType,
    /// Whether axes may ask for tile sizes.
    hinted: bool,
    pub dims: Vec<Dimension>,
    pub tensors: Vec<Tensor>,
    pub params: Vec<String>,
    pub temps: Vec<String>,
    pub text: String,
    names: usize,
    /// The open grid, counted from 1, and the dimensions that it cuts.
    pub grid: usize,
    pub cut: Vec<usize>,
    /// The axis in use for each dimension.
    pub axes: Vec<Axis>,
    /// The axes of the grid and of the open loops.
    pub open: Shape,
    /// The tiles that a step may take.
    pub tiles: Vec<Tile>,
}

impl Writer {
    pub fn new(seed: u64, options: Options) -> Writer {
        let mut random = Random::new(seed);
        let usual = random.pick(&[DType::F32, DType::F32, DType::F32, DType::I32, DType::I32, DType::F16]);
        let (dims, tensors, params, temps, text, cut, axes, open, tiles) = Default::default();
        let hinted = random.one_in(2);
        Writer {
            random,
            options,
            usual,
            hinted,
            dims,
            tensors,
            params,
            temps,
            text,
            names: 0,
            grid: 0,
            cut,
            axes,
            open,
            tiles,
        }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += line.as_ref();
        self.text.push('\n');
    }

    pub fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A new axis, and the text that declares it over `range`.
    pub fn axis(&mut self, kind: Kind, range: &str, longest: u64) -> (Axis, String) {
        self.names += 1;
        let axis = Axis { number: self.names, kind, longest };
        let hint = match kind != Kind::Each && self.hinted && self.random.one_in(2) {
            true => format!(", tile {}", self.random.pick(&[1, 2, 3, 4, 5, 7, 8, 12, 16, 24, 32, 33, 64, 100, 128])),
            false => String::new(),
        };
        (axis, format!("{axis} = {}({range}{hint})", ["span", "span", "each", "whole"][kind as usize]))
    }

    /// A tile that is not defined yet.
    pub fn name(&mut self, dtype: DType, axes: Shape) -> Tile {
        Tile { name: self.fresh("%v"), dtype, axes, bound: f64::INFINITY }
    }

    pub fn define(&mut self, dtype: DType, axes: Shape, op: String) -> Tile {
        let tile = self.name(dtype, axes);
        self.line(format!("{tile}: {dtype} = {op}"));
        tile
    }

    /// Defines a pointwise operation.
    pub fn apply(&mut self, dtype: DType, op: &str, operands: &[&Tile]) -> Tile {
        let axes = operands.iter().flat_map(|operand| &operand.axes).copied().collect();
        self.define(dtype, axes, format!("{op} {}", list(operands)))
    }

    /// Defines an operation on a tile and a constant of its type.
    pub fn with(&mut self, op: &str, tile: &Tile, constant: impl fmt::Display) -> Tile {
        self.define(tile.dtype, tile.axes.clone(), format!("{op} {tile}, {}({constant})", tile.dtype))
    }

    /// Mostly a recent tile, so that little of the kernel is dead.
    pub fn operand(&mut self) -> Tile {
        let window = self.random.pick(&[1, 1, 2, 3, 100]).min(self.tiles.len());
        self.tiles[self.tiles.len() - 1 - self.random.below(window)].clone()
    }

    /// A tile that may be combined with `first` without passing the volume by much.
    pub fn partner(&mut self, first: &Tile) -> Tile {
        let candidates = [self.operand(), self.operand()].into_iter().filter(|other| other.name != first.name);
        candidates.into_iter().find(|other| self.affords(&(&first.axes | &other.axes))).unwrap_or(first.clone())
    }

    /// Whether the interpreter can compute a tile of these axes, here, in a reasonable time.
    pub fn affords(&self, axes: &Shape) -> bool {
        volume(&(axes | &self.open)) <= 4 * self.options.volume
    }

    /// Any type that passes `wanted`.
    pub fn dtype(&mut self, wanted: impl Fn(DType) -> bool) -> DType {
        if wanted(self.usual) && !self.random.one_in(3) {
            return self.usual;
        }
        let dtypes: Vec<DType> = DType::ALL.into_iter().filter(|&dtype| wanted(dtype)).collect();
        self.random.pick(&dtypes)
    }
}
