//! Loops. The macros drive each through [`Loop::next`]. A Rust iterator unrolls; a run-time loop yields once, opening
//! its body, and the second call closes it.

use std::marker::PhantomData;

use tilekiln_ir::{Axis, AxisKind, Carried, CompareOp, DType, Diagnostic, Element, Location, Op, Stmt, UnaryOp};

use crate::bound::{Extent, Interval};
use crate::branch::Condition;
use crate::number::for_tuples;
use crate::recorder::{AxisFacts, Handle, RegionKind, Scope, refuse, with};
use crate::span::Span;
use crate::variables::{RunTime, Snapshot, Stage, Unrolled, Variable, assign};

/// A parallel loop over spans of a dimension or a range, or of a tuple of them. `each(..)` among them yields single
/// positions, and `grid(())` runs once.
///
/// Its iterations run in any order. The compiler picks the spans' size, and a kernel must be right for every size.
///
/// ```
/// #[kernel]
/// pub fn transpose(x: &Tensor<i32, M, N>, y: &mut Tensor<i32, N, M>) {
///     for (m, n) in grid((M, N)) {
///         y.store((n, m), x.load((m, n)));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2, 3], &[1, 2, 3, 4, 5, 6])?;
/// let mut y = Tensor::zeros(&device, [3, 2])?;
/// transpose(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [1, 4, 2, 5, 3, 6]);
/// ```
#[track_caller]
pub fn grid<A: Cuts>(axes: A) -> Grid<A::Spans> {
    let mut cuts = Vec::new();
    axes.cuts(&mut cuts);
    Grid { cuts, spans: A::spans }
}

/// A sequential loop over spans of a dimension or a range. The compiler picks their size.
///
/// ```
/// #[kernel]
/// pub fn row_sums(x: &Tensor<i32, R, C>, y: &mut Tensor<i32, R>) {
///     for r in grid(R) {
///         let mut total = zeros::<i32>(r);
///         for c in tiles(C) {
///             total += x.load((r, c)).sum(c);
///         }
///         y.store(r, total);
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2, 3], &[1, 2, 3, 4, 5, 6])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// row_sums(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [6, 15]);
/// ```
#[track_caller]
pub fn tiles(extent: impl Extent) -> Cut {
    Cut { kind: AxisKind::Span, interval: extent.interval() }
}

/// The single positions of a dimension or a range: a sequential loop, or an axis of a [`grid`].
///
/// What is loaded at a single position is a scalar, which `if` and `while` can test.
///
/// ```
/// #[kernel]
/// pub fn odd_part(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(each(N)) {
///         let mut value = x.load(n);
///         while value != 0 && value % 2 == 0 {
///             value /= 2;
///         }
///         y.store(n, value);
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [3], &[12, 7, 0])?;
/// let mut y = Tensor::zeros(&device, [3])?;
/// odd_part(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [3, 7, 0]);
/// ```
#[track_caller]
pub fn each(extent: impl Extent) -> Cut {
    Cut { kind: AxisKind::Each, interval: extent.interval() }
}

/// A run-time loop. Only a `#[kernel]` or a `#[helper]` can write `for` over it.
#[derive(Clone, Copy)]
pub struct Cut {
    kind: AxisKind,
    interval: Interval,
}

/// A grid. Only a `#[kernel]` or a `#[helper]` can write `for` over it.
pub struct Grid<S> {
    cuts: Vec<Cut>,
    spans: fn(&mut dyn FnMut() -> Span) -> S,
}

/// The axes of a grid.
#[diagnostic::on_unimplemented(
    message = "a grid cannot run over `{Self}`",
    note = "use dimensions, ranges or `each(..)`"
)]
pub trait Cuts {
    type Spans;
    #[track_caller]
    fn cuts(self, cuts: &mut Vec<Cut>);
    fn spans(next: &mut dyn FnMut() -> Span) -> Self::Spans;
}

impl<E: Extent> Cuts for E {
    type Spans = Span;
    fn cuts(self, cuts: &mut Vec<Cut>) {
        cuts.push(tiles(self));
    }
    fn spans(next: &mut dyn FnMut() -> Span) -> Span {
        next()
    }
}

impl Cuts for Cut {
    type Spans = Span;
    fn cuts(self, cuts: &mut Vec<Cut>) {
        cuts.push(self);
    }
    fn spans(next: &mut dyn FnMut() -> Span) -> Span {
        next()
    }
}

impl Cuts for () {
    type Spans = ();
    fn cuts(self, _: &mut Vec<Cut>) {}
    fn spans(_: &mut dyn FnMut() -> Span) {}
}

macro_rules! tuple {
    ($($type:ident $field:tt)*) => {
        impl<$($type: Cuts),*> Cuts for ($($type,)*) {
            type Spans = ($($type::Spans,)*);
            fn cuts(self, cuts: &mut Vec<Cut>) {
                $(self.$field.cuts(cuts);)*
            }
            fn spans(next: &mut dyn FnMut() -> Span) -> Self::Spans {
                ($($type::spans(next),)*)
            }
        }
    };
}
for_tuples!(tuple);

/// Starts a `for` over a Rust iterator. Run-time loops have a method of this name, which Rust prefers to a trait's.
pub trait IntoLoop: Sized {
    /// The loop.
    #[track_caller]
    fn __into_loop(self, _: &[&str]) -> Unroll<Self::IntoIter>
    where
        Self: IntoIterator,
    {
        Unroll(self.into_iter())
    }
}

impl<I> IntoLoop for I {}

/// A loop in progress.
pub trait Loop {
    /// What the loop's pattern binds.
    type Item;
    /// When it happens.
    type Stage: Stage;

    /// The next item, if there is one.
    #[track_caller]
    fn next(&mut self, variables: &mut [Variable<'_>]) -> Option<Self::Item>;

    /// The body's region, if the loop happens at run time.
    fn target(&self) -> Option<Scope>;

    /// Names [`Loop::Stage`] for inference.
    fn stage(&self) -> PhantomData<Self::Stage> {
        PhantomData
    }
}

/// A loop over a Rust iterator.
pub struct Unroll<I>(I);

impl<I: Iterator> Loop for Unroll<I> {
    type Item = I::Item;
    type Stage = Unrolled;
    fn next(&mut self, _: &mut [Variable<'_>]) -> Option<I::Item> {
        self.0.next()
    }
    fn target(&self) -> Option<Scope> {
        None
    }
}

/// A grid or a sequential loop, in progress.
pub struct Running<S> {
    grid: Grid<S>,
    parallel: bool,
    names: &'static [&'static str],
    body: Option<Body>,
}

impl<S> Grid<S> {
    /// Starts the grid. `names` are those of the loop's pattern, for its axes.
    #[doc(hidden)]
    pub fn __into_loop(self, names: &'static [&'static str]) -> Running<S> {
        Running { grid: self, parallel: true, names, body: None }
    }
}

impl Cut {
    /// Starts the loop.
    #[doc(hidden)]
    pub fn __into_loop(self, names: &'static [&'static str]) -> Running<Span> {
        Running { grid: Grid { cuts: vec![self], spans: Cut::spans }, parallel: false, names, body: None }
    }
}

impl<S> Loop for Running<S> {
    type Item = S;
    type Stage = RunTime;

    fn next(&mut self, variables: &mut [Variable<'_>]) -> Option<S> {
        if let Some(body) = self.body.take() {
            body.close(variables);
            return None;
        }
        let (body, spans) = Body::open(&self.grid.cuts, self.parallel, self.names, variables);
        self.body = Some(body);
        let mut spans = spans.into_iter();
        Some((self.grid.spans)(&mut || spans.next().expect("each cut has a span")))
    }

    fn target(&self) -> Option<Scope> {
        self.body.as_ref().map(|body| body.scope)
    }
}

/// A `while` or a `loop`, whose condition has type `C`.
pub struct While<C> {
    body: Option<Body>,
    condition: PhantomData<C>,
}

impl<C> Default for While<C> {
    fn default() -> While<C> {
        While { body: None, condition: PhantomData }
    }
}

impl<C: Condition> Loop for While<C> {
    type Item = ();
    type Stage = C::Stage;

    fn next(&mut self, variables: &mut [Variable<'_>]) -> Option<()> {
        if let Some(body) = self.body.take() {
            body.close(variables);
            return None;
        }
        if C::Stage::RUN_TIME {
            self.body = Some(Body::open(&[each(1_i64 << 31)], false, &["trip"], variables).0);
        }
        Some(())
    }

    fn target(&self) -> Option<Scope> {
        self.body.as_ref().map(|body| body.scope)
    }
}

impl<C: Condition> While<C> {
    /// Whether the Rust of the body runs. At run time it does, after a branch that leaves the loop.
    #[track_caller]
    pub fn test(&self, condition: C, variables: &mut [Variable<'_>]) -> bool {
        match (condition.decide(), &self.body) {
            (Err(tile), Some(body)) => body.leave_unless(tile, variables),
            (Ok(holds), _) => return holds,
            (Err(_), None) => unreachable!("a tile's loop is open while its condition runs"),
        }
        true
    }
}

/// Refuses to be dropped while its region is open, which is what leaving it by Rust's own means does.
pub struct Unfinished(pub Location);

impl Unfinished {
    pub fn finish(mut self) -> Location {
        let location = std::mem::take(&mut self.0);
        std::mem::forget(self);
        location
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let message = "control leaves this run-time loop or branch by `return`, or for a loop that is unrolled";
            let help = "use `break` or `continue` on the innermost `tiles`, `each` or `while`, or `continue` on a grid";
            refuse(Diagnostic::new(&self.0, message).with_help(help));
        }
    }
}

/// The open body of a run-time loop.
struct Body {
    scope: Scope,
    axes: Vec<Axis>,
    before: Snapshot,
    unfinished: Unfinished,
}

impl Body {
    #[track_caller]
    fn open(cuts: &[Cut], parallel: bool, names: &[&str], variables: &mut [Variable<'_>]) -> (Body, Vec<Span>) {
        with(|recorder| {
            let before = Snapshot::of(variables);
            let ranges: Vec<_> = cuts.iter().map(|cut| recorder.range(cut.interval)).collect();
            if parallel {
                recorder.open_grid();
            } else {
                recorder.open_loop(&before, variables);
            }
            let (scope, mut axes) = (recorder.scope(), Vec::new());
            for (number, (cut, (range, extremes))) in cuts.iter().zip(ranges).enumerate() {
                let name = match names {
                    _ if names.len() == cuts.len() => names[number].to_owned(),
                    _ => format!("{}.{number}", names.first().unwrap_or(&"_")),
                };
                axes.push(recorder.add_axis(&name, cut.kind, range, AxisFacts { scope, extremes }));
            }
            let spans = axes.iter().map(|axis| Span(recorder.handle(axis.as_u32() as usize))).collect();
            (Body { scope, axes, before, unfinished: Unfinished(recorder.at.clone()) }, spans)
        })
    }

    #[track_caller]
    fn close(self, variables: &mut [Variable<'_>]) {
        with(|recorder| {
            let after = self.before.again(recorder, variables);
            recorder.at = self.unfinished.finish();
            let Some(RegionKind::Loop(current)) = recorder.regions.last().map(|region| &region.kind) else {
                if let Some(((name, _), _)) = self.before.tiles.iter().zip(&after.tiles).find(|(a, b)| a != b) {
                    recorder.refuse(
                        format!("this grid assigns to `{name}`, but its iterations run in parallel"),
                        "use `tiles` for a sequential loop inside a grid, or `atomic_add` on a tensor",
                    );
                }
                return recorder.close_grid(self.axes);
            };
            let current = current.clone();
            let next = recorder.next_values(&current, &after);
            let body = recorder.close().into_block(next);
            let mut carried = Vec::new();
            for (&(_, init), current) in self.before.tiles.iter().zip(current) {
                let result = recorder.argument(recorder.dtype(current), recorder.shape(current).clone());
                carried.push(Carried { init: recorder.value(init), current, result });
            }
            assign(variables, carried.iter().map(|carried| recorder.tile(carried.result)));
            recorder.push(Stmt::For { axis: self.axes[0], carried, body });
        })
    }

    /// The top of a `while`: leaves when the condition fails, and fails the launch on the last trip.
    #[track_caller]
    fn leave_unless(&self, condition: Handle, variables: &[Variable<'_>]) {
        with(|recorder| {
            let condition = recorder.scalar_condition(condition, "while");
            let done = recorder.emit(DType::Bool, Op::Unary(UnaryOp::Not, condition));
            recorder.break_if(done, self.scope, variables);
            let trip = recorder.emit(DType::I32, Op::Index(self.axes[0]));
            let last = recorder.constant(i32::MAX.to_const());
            let condition = recorder.emit(DType::Bool, Op::Compare(CompareOp::Ne, trip, last));
            let message = "this loop reached 2^31 trips".into();
            recorder.push(Stmt::Assert { condition, message, location: recorder.at.clone() });
        })
    }
}
