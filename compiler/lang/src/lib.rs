//! The kernel language: Rust types whose operations build tile IR when they run.
//!
//! `#[kernel]` rewrites a function so that running it, in build.rs, *captures* its IR. rustc resolves names, generics
//! and traits; shapes are values that are checked as the capture goes. The first mistake unwinds to [`capture`].
//!
//! This crate is internal, and may change in any release. Use it through `tilekiln::kernel`.

// A doc test has no build.rs, so it cannot hold a kernel. tests/build/tests/manual.rs runs the examples instead.
#![cfg(not(doctest))]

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
mod log;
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
pub use log::share_log;

/// Everything that a kernel's source uses.
///
/// A [`kernel`](macro@kernel::kernel) is a sequence of [`grid`](kernel::grid)s, which load [`Tile`](kernel::Tile)s from
/// [`Tensor`](kernel::Tensor)s, compute, and store. In the repository, `docs/language.md` describes the language, and
/// `docs/semantics.md` defines its values and rules.
///
/// Each example here has two parts. The first belongs in a file that build.rs includes, after `use
/// tilekiln::kernel::*`. The second is host code, with a `tilekiln::Device` and with `tilekiln::Tensor` in scope.
///
/// # Arguments
///
/// Some signatures name traits that cannot be imported. They take:
///
/// | Trait | Takes |
/// |---|---|
/// | `IntoDim` | A [`Dim`](kernel::Dim) or a Rust integer |
/// | `Shape` | One of those, a tuple of them, or `()` |
/// | `DimOperand` | A dimension, a Rust integer, an `i32` tile, a span or a [`Bound`](kernel::Bound) |
/// | `IntoBound` | A dimension, a Rust integer, an integer scalar, a span of an `each`, or a bound |
/// | `Extent` | One of those as a count, or a range `a..b` of them |
/// | `Cuts` | An extent, an [`each`](kernel::each), a tuple of those, or `()` |
/// | `IntoSpan` | A [`Span`](kernel::Span) or a dimension |
/// | `Positions` | An integer tile of any type, a span or a Rust integer |
/// | `Fill<T>`, `Identity<V>` | A tile or a Rust value; for `Identity`, a constant for each tile |
/// | `Factors` | Two of one [`Float`](kernel::Float), two `f64`, or two 8-bit integers |
/// | `Bits` | An integer type or `bool` |
///
/// The traits that can be imported are for bounds. Implementing one is not supported.
///
/// # Panics
///
/// These functions record operations while build.rs captures a kernel. There, a mistake stops the build with its line.
/// Called anywhere else, as from host code, they panic.
///
/// # Launching
///
/// On the host a kernel is a function that returns `tilekiln::Result<()>`. Its launches can be prepared, explained and
/// recorded:
///
/// ```
/// #[kernel]
/// pub fn count(y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         y.store(n, y.load(n) + 1);
///     }
/// }
///
/// // On the host:
/// let mut y = Tensor::zeros(&device, [2])?;
/// device.preload(|| count(&mut y))?;
/// assert_eq!(y.to_vec()?, [0, 0]);
///
/// let explanations = tilekiln::explain(|| count(&mut y))?;
/// assert_eq!(Some(explanations[0].launch), device.last_launch());
///
/// let mut plan = device.record(|| count(&mut y))?;
/// plan.run()?;
/// plan.run()?;
/// assert_eq!(y.to_vec()?, [3, 3]);
/// ```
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
