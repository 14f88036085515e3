//! Spans: the named axes of tiles.

use tilekiln_ir::{Axes, Axis, AxisKind, DType, Op, Range, Rule, Value};

use crate::bound::{Bound, Extent, Interval, IntoBound};
use crate::dim::Dim;
use crate::number::for_tuples;
use crate::recorder::{AxisFacts, Handle, OUTSIDE, Recorder, Unnamed, with};
use crate::tile::Tile;

/// An axis, with the positions that it covers now: one piece of a `grid` or `tiles` range, the single position of an
/// `each`, or all of a `whole`.
#[derive(Clone, Copy)]
pub struct Span(pub(crate) Handle);

/// A new axis that covers all of a dimension or a range, however long.
///
/// ```
/// #[kernel]
/// pub fn window_sums(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         let offset = whole(-1..2);
///         y.store(n, x.load(n.index() + offset.index()).sum(offset));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [4], &[1, 2, 3, 4])?;
/// let mut y = Tensor::zeros(&device, [4])?;
/// window_sums(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [3, 6, 9, 7]);
/// ```
#[track_caller]
pub fn whole(extent: impl Extent) -> Span {
    whole_interval(extent.interval())
}

#[track_caller]
fn whole_interval(interval: Interval) -> Span {
    with(|recorder| {
        let (range, extremes) = recorder.range(interval);
        let scope = if matches!(range, Range::Sizes(..)) { OUTSIDE } else { recorder.scope() };
        let axis = recorder.add_axis("whole", AxisKind::Whole, range, AxisFacts { scope, extremes });
        recorder.unnamed = Some(Unnamed::Axis(axis));
        Span(recorder.handle(axis.as_u32() as usize))
    })
}

/// Gives the temp or whole axis that has just been made the name of its variable.
#[track_caller]
pub fn label<V>(name: &str, value: V) -> V {
    with(|recorder| match recorder.unnamed.take() {
        Some(Unnamed::Axis(axis)) => recorder.name_axis(axis, name),
        Some(Unnamed::Temp(tensor)) => recorder.kernel.interface.tensors[tensor].name = name.into(),
        None => {}
    });
    value
}

impl Span {
    /// Its positions: a tile along it, or for an `each` a scalar. The launch fails if they might not fit an i32.
    #[track_caller]
    pub fn index(self) -> Tile<i32> {
        Tile::record(|recorder| recorder.positions(recorder.axis(self.0)))
    }

    /// Its first position, for delimiting a `tiles` range.
    #[track_caller]
    pub fn start(self) -> Bound {
        self.bound(false)
    }

    /// One past its last position, for delimiting a `tiles` range.
    #[track_caller]
    pub fn end(self) -> Bound {
        self.bound(true)
    }

    #[track_caller]
    fn bound(self, end: bool) -> Bound {
        if with(|recorder| recorder.kernel.axes[recorder.axis(self.0)].kind == AxisKind::Each) {
            return self.into_bound() + i32::from(end);
        }
        with(|recorder| {
            let axis = recorder.axis(self.0);
            let data = recorder.kernel.axes[axis].clone();
            let value = match (data.kind, data.range) {
                (AxisKind::Whole, Range::Sizes(first, last)) => {
                    let size = if end { last } else { first };
                    let name = recorder.kernel.interface.spell(&size);
                    return Bound { tile: None, size: Some(recorder.add_dim(&name, size)) };
                }
                (AxisKind::Whole, Range::Values(first, last)) => [first, last][usize::from(end)],
                _ => recorder.emit(DType::I64, if end { Op::End(axis) } else { Op::Start(axis) }),
            };
            let extreme = recorder.axis_facts[axis.as_u32() as usize].extremes.last().cloned();
            let size = extreme.map(|size| recorder.add_dim(&format!("{}.end()", data.name), size));
            Bound { tile: Some(Tile::new(recorder.tile(value))), size }
        })
    }
}

impl Recorder {
    pub fn positions(&mut self, axis: Axis) -> Value {
        let what = format!("`{}.index()`", self.kernel.axes[axis].name);
        for extreme in self.axis_facts[axis.as_u32() as usize].extremes.clone() {
            self.require(extreme, Rule::FitsI32, &what);
        }
        self.emit(DType::I32, Op::Index(axis))
    }

    /// The axes of a tile that is indexed with these spans.
    pub fn lanes(&self, spans: &[Span]) -> Axes {
        let axes = spans.iter().map(|span| self.axis(span.0));
        axes.filter(|&axis| self.kernel.axes[axis].kind != AxisKind::Each).collect()
    }
}

/// One axis: a span, or a dimension as its whole axis.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an axis", note = "name a span or a dimension")]
pub trait IntoSpan: Copy {
    #[track_caller]
    fn into_span(self) -> Span;
}

impl IntoSpan for Span {
    fn into_span(self) -> Span {
        self
    }
}

impl IntoSpan for Dim {
    fn into_span(self) -> Span {
        with(|recorder| {
            let axis = recorder.dim_axis(self);
            Span(recorder.handle(axis.as_u32() as usize))
        })
    }
}

/// Axes: a span, a dimension, or a tuple or array of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis or a tuple of axes",
    note = "name spans or dimensions; `whole(n)` makes an axis of length `n`",
    note = "`max` and `min` reduce along axes, while `maximum` and `minimum` take two tiles"
)]
pub trait AxisList: Copy {
    #[doc(hidden)]
    #[track_caller]
    fn spans(self) -> Vec<Span>;
}

impl AxisList for Span {
    fn spans(self) -> Vec<Span> {
        vec![self]
    }
}

impl AxisList for Dim {
    fn spans(self) -> Vec<Span> {
        vec![self.into_span()]
    }
}

impl AxisList for () {
    fn spans(self) -> Vec<Span> {
        Vec::new()
    }
}

impl<A: AxisList, const COUNT: usize> AxisList for [A; COUNT] {
    fn spans(self) -> Vec<Span> {
        let mut spans = Vec::new();
        for axes in self {
            spans.extend(axes.spans());
        }
        spans
    }
}

macro_rules! tuple {
    ($($type:ident $field:tt)*) => {
        impl<$($type: AxisList),*> AxisList for ($($type,)*) {
            fn spans(self) -> Vec<Span> {
                [$(self.$field.spans()),*].concat()
            }
        }
    };
}
for_tuples!(tuple);
