//! The tile IR: what a kernel means, apart from any target.
//!
//! A [`Kernel`] is a sequence of [`Grid`]s. A grid's body is SSA over *tiles*: values whose shape is a set of named
//! [`Axis`] handles. Control flow is structured, and sizes are symbolic. Every pass maps this IR to itself.
//!
//! This crate is internal, and may change in any release. Depend on `tilekiln` and `tilekiln-build`.

mod affine;
pub mod algebra;
mod combiner;
mod diagnostic;
mod dtype;
mod element;
mod eval;
mod fp8;
mod interface;
pub mod interpreter;
mod kernel;
mod log;
mod op;
mod rules;
mod size;
mod stmt;
pub mod text;
mod verify;

pub use affine::Affine;
pub use combiner::Combiner;
pub use diagnostic::Diagnostic;
pub use dtype::{Const, DType};
pub use element::Element;
pub use fp8::{Fp8, f8e4m3, f8e5m2};
pub use interface::{Access, Check, Dim, Interface, Param, Rule, ScalarData, ScalarId, TensorData, TensorId};
pub use kernel::{Axes, Axis, AxisData, AxisKind, Grid, Kernel, Location, Range, Value, ValueData};
pub use log::{Log, Piece, Style};
pub use op::{BinaryOp, CompareOp, Coord, Op, UnaryOp};
pub use rules::{MAX_DEPTH, MAX_GRIDS, MAX_OPERATIONS, MAX_RANK, check_grid, check_rules};
pub use size::{Size, SizeOp};
pub use stmt::{Block, Carried, Exit, ExitKind, Stmt, StoreKind};
pub use verify::verify;
