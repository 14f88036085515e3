//! Where `println!` writes, and how its lines are spelled.
//!
//! A kernel that prints has one more `&mut` parameter, the log, which the runtime provides as zeros. A row starts with
//! the number of words that follow it. Each line is its number among [`Log::lines`], then the bits of each of its
//! values, low word first. A captured kernel uses row 0, as if its iterations ran one after another. Before a target
//! runs them in parallel, the deal pass gives each worker a row.

use serde::{Deserialize, Serialize};

use crate::{DType, TensorId};

/// The log of a kernel that prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// The last parameter, of u32s in the [`Log::SHAPE`].
    pub tensor: TensorId,
    /// What each `println!` writes. The text form leaves these out.
    pub lines: Vec<Vec<Piece>>,
}

impl Log {
    /// The number of rows, and of words in each.
    pub const SHAPE: [usize; 2] = [16, 1 << 15];
}

/// A part of a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    /// Text that is known at build time.
    Text(String),
    /// An element that the kernel computes.
    Value(DType, Style),
}

/// What stands after the colon in a Rust format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Style {
    /// The format's last letter, such as `?`, `x` or `e`; a space if it has none.
    pub letter: char,
    /// What pads the value.
    pub fill: char,
    /// `<`, `^` or `>`.
    pub align: Option<char>,
    /// `+`.
    pub signed: bool,
    /// `#`.
    pub alternate: bool,
    /// `0`.
    pub zeros: bool,
    /// The least number of characters.
    pub width: usize,
    /// The number of digits after the point.
    pub precision: Option<usize>,
}
