//! The kernel language: Rust types whose operations build tile IR when they run.
//!
//! `#[kernel]` rewrites a function so that running it, in build.rs, *captures* its IR. rustc resolves names, generics
//! and traits; shapes are values that are checked as the capture goes. The first mistake unwinds to [`capture`].

mod bodies;
mod bound;
mod branch;
mod call;
mod carried;
mod combine;
mod compare;
mod dim;
mod launcher;
mod localize;
mod logic;
mod loops;
mod misuse;
mod number;
mod operators;
mod print;
mod random;
mod recorder;
mod reduce;
mod span;
mod tensor;
mod tile;
mod variables;

pub use bodies::{Body, Survey, Wish};
pub use call::{Definition, Instance, capture};
pub use print::share_log;

/// Everything that a kernel's source uses.
pub mod kernel {
    pub use half::{bf16, f16};
    pub use tilekiln_ir::{Element, f8e4m3, f8e5m2};
    pub use tilekiln_macros::{helper, kernel};

    pub use crate::bound::Bound;
    pub use crate::combine::Tiles;
    pub use crate::dim::Dim;
    pub use crate::loops::{each, grid, tiles};
    pub use crate::number::{Float, Integer, Number, Operand, Real};
    pub use crate::random::{rand, randn};
    pub use crate::reduce::{dot, dot_tf32};
    pub use crate::span::{AxisList, Span, whole};
    pub use crate::tensor::{Coordinates, Tensor, temp};
    pub use crate::tile::{Tile, full, select, zeros};
}

/// What the macros' output uses. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use tilekiln_ir::{CompareOp, ExitKind};

    pub use crate::bodies::Body;
    pub use crate::branch::{branch, initializing, lending, same};
    pub use crate::call::{Argument, Call, Definition, Instance, Signature, dim, tile_size};
    pub use crate::carried::jump;
    pub use crate::compare::Operands;
    pub use crate::launcher::{Capture, Dispatch, Input, Mode, Output, Scalar};
    pub use crate::logic::{Logic, assert};
    pub use crate::loops::{Loop, While};
    pub use crate::print::print;
    pub use crate::span::label;
    pub use crate::variables::{carry, hold, passed, release};

    /// The traits whose methods the macros' output calls, without their names.
    pub mod methods {
        pub use crate::compare::{StagedLeft as _, StagedRight as _, Unstaged as _};
        pub use crate::loops::IntoLoop as _;
        pub use crate::variables::Place as _;
    }
}
