//! Impls that never apply, so that rustc explains a `for` over something that is not a Rust iterator.
//!
//! rustc reports the bound that failed, in that trait's own words. `for<'a>` keeps it from refusing the impl itself.

use std::iter::{Empty, empty};

use crate::bound::Interval;
use crate::dim::Dim;
use crate::loops::{Cut, Grid};
use crate::span::Span;

#[diagnostic::on_unimplemented(
    message = "a function that loops over `grid`, `tiles` or `each` needs `#[helper]`",
    label = "this loop happens at run time"
)]
pub trait Rewritten {}

#[diagnostic::on_unimplemented(
    message = "`for` needs `grid(..)`, `tiles(..)` or `each(..)` round a dimension or a run-time range",
    label = "say how to cut this"
)]
pub trait Wrapped {}

macro_rules! explain {
    ($([$($generics:tt)*] $type:ty: $reason:ident, $item:ty;)*) => {$(
        #[doc(hidden)]
        impl<$($generics)*> IntoIterator for $type
        where
            for<'a> $type: $reason,
        {
            type Item = $item;
            type IntoIter = Empty<$item>;
            fn into_iter(self) -> Empty<$item> {
                empty()
            }
        }
    )*};
}

explain! {
    [] Cut: Rewritten, Span;
    [S] Grid<S>: Rewritten, S;
    [] Interval: Wrapped, Span;
    [] Dim: Wrapped, Span;
}
