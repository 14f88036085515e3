//! Explains a Rust `for` over something that is not an iterator.
//!
//! rustc would only say that it is not one. So each of these passes for an iterator, and refuses when it is captured.

use std::iter::Empty;

use crate::bound::Interval;
use crate::dim::Dim;
use crate::loops::{Cut, Grid};
use crate::recorder::with;
use crate::span::Span;

const NOT_REWRITTEN: (&str, &str) = (
    "a run-time loop is used as a Rust iterator",
    "write `for` directly over it, in a function that has `#[kernel]` or `#[helper]`",
);
const NOT_CUT: (&str, &str) = (
    "`for` cannot run over a bare dimension or run-time range",
    "wrap it in `grid(..)`, `tiles(..)` or `each(..)`; to unroll a static dimension, use `as_static()`",
);

macro_rules! explain {
    ($([$($generics:tt)*] $type:ty, $item:ty, $reason:ident;)*) => {$(
        #[doc(hidden)]
        impl<$($generics)*> IntoIterator for $type {
            type Item = $item;
            type IntoIter = Empty<$item>;

            #[track_caller]
            fn into_iter(self) -> Empty<$item> {
                with(|recorder| recorder.refuse($reason.0, $reason.1))
            }
        }
    )*};
}

explain! {
    [] Cut, Span, NOT_REWRITTEN;
    [S] Grid<S>, S, NOT_REWRITTEN;
    [] Interval, Span, NOT_CUT;
    [] Dim, Span, NOT_CUT;
}

#[track_caller]
fn adapted<T>(adapter: &str, help: &str) -> Empty<T> {
    with(|recorder| recorder.refuse(format!("a run-time loop has no `{adapter}`"), help))
}

/// The adapters that Rust's ranges are most often given. rustc would suggest `into_iter`, which is no cure.
macro_rules! adapters {
    ($($type:ty),*) => {$(
        #[doc(hidden)]
        impl $type {
            #[track_caller]
            pub fn rev(self) -> Empty<Span> {
                adapted("rev", "loop with `for i in each(N)`, and index with `N - 1 - i.index()`")
            }

            #[track_caller]
            pub fn step_by(self, _: usize) -> Empty<Span> {
                adapted("step_by", "loop with `for i in each(N.div_ceil(step))`, and index with `i * step`")
            }
        }
    )*};
}

adapters!(Cut, Interval);
