//! `&&`, `||` and `assert!`. On a `bool` each is ordinary Rust; on a tile it is recorded.

use tilekiln_ir::{BinaryOp, DType, Op, Stmt};

use crate::branch::Condition;
use crate::recorder::{Handle, RegionKind, with};
use crate::tile::Tile;

/// A `&&` or a `||` in progress, whose left side has type `L`.
pub struct Logic<L> {
    left: L,
    /// The value of the left side that settles the result: true for `||`.
    settles: bool,
    /// Whether the right side is being captured in a region of its own.
    guarded: bool,
}

/// The type of `Self && R`.
pub trait Connect<R>: Condition {
    type Output: Condition;
    fn from_outcome(outcome: Result<bool, Handle>) -> Self::Output;
}

impl Connect<bool> for bool {
    type Output = bool;
    fn from_outcome(outcome: Result<bool, Handle>) -> bool {
        outcome == Ok(true)
    }
}

macro_rules! connect {
    ($($left:ty, $right:ty;)*) => {$(
        impl Connect<$right> for $left {
            type Output = Tile<bool>;
            fn from_outcome(outcome: Result<bool, Handle>) -> Tile<bool> {
                outcome.map_or_else(Tile::new, Tile::from)
            }
        }
    )*};
}
connect!(bool, Tile<bool>; Tile<bool>, bool; Tile<bool>, Tile<bool>;);

impl<L: Condition> Logic<L> {
    /// Starts `left || ..` if `settles` is true, else `left && ..`.
    #[track_caller]
    pub fn new(left: L, settles: bool) -> Logic<L> {
        let guarded = match left.decide() {
            Ok(_) => false,
            Err(tile) => with(|recorder| {
                let guarded = !recorder.regions.is_empty() && recorder.shape(recorder.value(tile)).is_empty();
                guarded.then(|| recorder.open(RegionKind::Arm)).is_some()
            }),
        };
        Logic { left, settles, guarded }
    }

    /// Whether the Rust of the right side runs.
    pub fn needs_right(&self) -> bool {
        self.left.decide() != Ok(self.settles)
    }

    /// The result. Tiles with axes combine element by element.
    #[track_caller]
    pub fn finish<R: Condition>(self, right: Option<R>) -> L::Output
    where
        L: Connect<R>,
    {
        L::from_outcome(match (self.left.decide(), right) {
            (_, None) => Ok(self.settles),
            (Ok(_), Some(right)) => right.decide(),
            (Err(left), Some(right)) => Err(connect(left, right.into_tile().handle, self.settles, self.guarded)),
        })
    }
}

#[track_caller]
fn connect(left: Handle, right: Handle, settles: bool, guarded: bool) -> Handle {
    with(|recorder| {
        let (a, b) = (recorder.value(left), recorder.value(right));
        if guarded {
            let region = recorder.close();
            if region.stmts.iter().any(|stmt| !matches!(stmt, Stmt::Let(_))) {
                recorder.open(RegionKind::Arm);
                let mut arms = [(region, Some(vec![("&&", right)])), (recorder.close(), Some(vec![("&&", left)]))];
                arms.rotate_left(settles.into());
                let (regions, outputs): (_, Vec<_>) = arms.into_iter().unzip();
                return recorder.merge(a, regions, &outputs)[0];
            }
            // No operation traps, so a right side without effects needs no branch.
            for stmt in region.stmts {
                for value in stmt.results() {
                    recorder.value_scopes[value.as_u32() as usize] = recorder.scope();
                }
                recorder.push(stmt);
            }
        }
        let value = match recorder.known(a) {
            Some(known) if known == settles => a,
            Some(_) => b,
            None => recorder.emit(DType::Bool, Op::Binary(if settles { BinaryOp::Or } else { BinaryOp::And }, a, b)),
        };
        recorder.tile(value)
    })
}

/// `assert!`. A `bool` is checked now, and a tile, in each live lane, when the kernel runs.
#[track_caller]
pub fn assert(condition: impl Condition, message: impl FnOnce() -> String) {
    match condition.decide() {
        Ok(true) => {}
        Ok(false) => panic!("{}", message()),
        Err(tile) => assert_tile(tile, message()),
    }
}

#[track_caller]
fn assert_tile(tile: Handle, message: String) {
    with(|recorder| {
        let mut condition = recorder.value(tile);
        if recorder.known(condition) == Some(true) {
            return;
        }
        recorder.in_grid(|recorder| {
            let axes = recorder.shape(condition).clone();
            if !axes.is_empty() {
                condition = recorder.emit(DType::Bool, Op::Reduce { op: BinaryOp::And, value: condition, axes });
            }
            recorder.push(Stmt::Assert { condition, message, location: recorder.at.clone() });
        });
    })
}
