//! Tensors as a kernel sees them: loads, stores, atomics and temps.

use std::marker::PhantomData;

use tilekiln_ir::{
    Access, Affine, BinaryOp, Const, Coord, DType, Element, MAX_RANK, Op, Range, Rule, Size, Stmt, StoreKind,
    TensorData, TensorId,
};

use crate::dim::{Dim, IntoDim};
use crate::number::{Integer, Number, Operand, Whole, for_tuples};
use crate::recorder::{Handle, Recorder, Unnamed, with};
use crate::span::Span;
use crate::tile::Tile;

/// An array in the device's memory. A kernel's signature also names its dimensions: `&Tensor<f32, M, N>`.
///
/// ```
/// #[kernel]
/// pub fn histogram(x: &Tensor<u8, N>, y: &mut Tensor<i32, BINS>) {
///     for n in grid(N) {
///         y.atomic_add(x.load(n), 1); // an integer tile is an index
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [4], &[2, 0, 2, 9])?;
/// let mut y = Tensor::zeros(&device, [3])?;
/// histogram(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [1, 0, 2]);
/// ```
pub struct Tensor<T> {
    pub(crate) handle: Handle,
    element: PhantomData<T>,
}

/// An intermediate tensor, which starts as zeros at every launch. `shape` is a dimension, a tuple of them, or `()`.
///
/// ```
/// #[kernel]
/// pub fn negate(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         y.store(n, -x.load(n));
///     }
/// }
///
/// #[kernel]
/// pub fn negate_twice(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     let mut between = temp::<i32>(N);
///     negate(x, &mut between);
///     negate(&between, y);
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[1, 2])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// negate_twice(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [1, 2]);
/// assert_eq!(device.last_launch().unwrap().temp_bytes, 0); // the two grids were fused
/// ```
#[track_caller]
pub fn temp<T: Element>(shape: impl Shape) -> Tensor<T> {
    let dims = shape.dims();
    Tensor::new(with(|recorder| {
        if !recorder.regions.is_empty() {
            recorder
                .refuse("`temp` is called inside a grid", "make it before the grid, with a dimension for each span");
        }
        let tensor = recorder.add_tensor("temp", T::DTYPE, &dims, Access::Temp);
        recorder.unnamed = Some(Unnamed::Temp(tensor));
        recorder.add_view(tensor, dims)
    }))
}

macro_rules! atomics {
    ($($method:ident $op:ident $class:ident $doc:literal)*) => {$(
        #[doc = concat!($doc, " Lanes may meet, in any order. `T` has 32 or 64 bits.")]
        #[track_caller]
        pub fn $method(&mut self, index: impl Coordinates, value: impl Operand<T>)
        where
            T: $class,
        {
            write(StoreKind::Atomic(BinaryOp::$op), self.handle, &index.coordinates(), value.into_tile().handle);
        }
    )*};
}

impl<T: Element> Tensor<T> {
    pub(crate) fn new(handle: Handle) -> Tensor<T> {
        Tensor { handle, element: PhantomData }
    }

    /// One of its dimensions, counted from 0.
    #[track_caller]
    pub fn dim(&self, number: usize) -> Dim {
        with(|recorder| {
            let (tensor, dims) = &recorder.views[recorder.index(self.handle)];
            dims.get(number).copied().unwrap_or_else(|| {
                let message = format!("{}, so it has no dimension {number}", recorder.spell_rank(*tensor));
                recorder.refuse(message, "dimensions are counted from 0")
            })
        })
    }

    /// The elements at `index`, with the axes that it runs over. Out of range gives zero.
    #[track_caller]
    pub fn load(&self, index: impl Coordinates) -> Tile<T> {
        Tile::new(read(self.handle, &index.coordinates(), None))
    }

    /// [`load`](Tensor::load), but out of range gives `fill`.
    ///
    /// ```
    /// #[kernel]
    /// pub fn shift(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    ///     for n in grid(N) {
    ///         y.store(n, x.load_or(n.index() - 1, -1));
    ///     }
    /// }
    ///
    /// // On the host:
    /// let x = Tensor::from_slice(&device, [3], &[7, 8, 9])?;
    /// let mut y = Tensor::zeros(&device, [3])?;
    /// shift(&x, &mut y)?;
    /// assert_eq!(y.to_vec()?, [-1, 7, 8]);
    /// ```
    #[track_caller]
    pub fn load_or(&self, index: impl Coordinates, fill: impl Operand<T>) -> Tile<T> {
        Tile::new(read(self.handle, &index.coordinates(), Some(fill.into_tile().handle)))
    }

    /// Writes `value` at `index`, which must be provably one-to-one. Out of range does nothing.
    #[track_caller]
    pub fn store(&mut self, index: impl Coordinates, value: impl Operand<T>) {
        write(StoreKind::Plain, self.handle, &index.coordinates(), value.into_tile().handle);
    }

    /// Writes `value` at any `index`.
    ///
    /// # Safety
    ///
    /// Where several lanes or iterations write one element, the caller must accept any one of their values.
    ///
    /// # Examples
    ///
    /// ```
    /// #[kernel]
    /// pub fn invert(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    ///     for n in grid(N) {
    ///         // SAFETY: `x` is a permutation, so each element is written once.
    ///         unsafe { y.scatter(x.load(n), n.index()) };
    ///     }
    /// }
    ///
    /// // On the host:
    /// let x = Tensor::from_slice(&device, [3], &[2, 0, 1])?;
    /// let mut y = Tensor::zeros(&device, [3])?;
    /// invert(&x, &mut y)?;
    /// assert_eq!(y.to_vec()?, [1, 2, 0]);
    /// ```
    #[track_caller]
    pub unsafe fn scatter(&mut self, index: impl Coordinates, value: impl Operand<T>) {
        write(StoreKind::Scatter, self.handle, &index.coordinates(), value.into_tile().handle);
    }

    atomics! {
        atomic_add Add Number "Adds `value` to the elements at `index`."
        atomic_max Max Number "Raises the elements at `index` to at least `value`."
        atomic_min Min Number "Lowers the elements at `index` to at most `value`."
        atomic_and And Integer "Clears the bits at `index` that `value` lacks."
        atomic_or Or Integer "Sets the bits at `index` that `value` has."
        atomic_xor Xor Integer "Flips the bits at `index` that `value` has."
    }
}

#[track_caller]
fn read(view: Handle, index: &[Coordinate], fill: Option<Handle>) -> Handle {
    with(|recorder| {
        let (tensor, index) = recorder.resolve(view, index);
        let fill = fill.map(|fill| recorder.value(fill));
        let value = recorder.emit(recorder.kernel.interface.tensors[tensor].dtype, Op::Load { tensor, index, fill });
        recorder.tile(value)
    })
}

#[track_caller]
fn write(kind: StoreKind, view: Handle, index: &[Coordinate], value: Handle) {
    with(|recorder| {
        let ((tensor, index), value) = (recorder.resolve(view, index), recorder.value(value));
        let TensorData { name, dtype, .. } = recorder.kernel.interface.tensors[tensor].clone();
        if recorder.regions.is_empty() {
            recorder.refuse(format!("`{name}` is written outside a grid"), "`for () in grid(()) { .. }` runs once");
        }
        let surplus = recorder.shape(value) - &recorder.kernel.index_shape(&index);
        match kind {
            StoreKind::Atomic(_) if dtype.bits() < 32 => recorder.refuse(
                format!("atomics need 32 or 64 bits, but `{name}` holds {dtype}"),
                "accumulate in a wider `temp`, and convert it in another grid",
            ),
            StoreKind::Plain | StoreKind::Scatter if !surplus.is_empty() => recorder.refuse(
                format!("the value has {}, which the index of `{name}` lacks", recorder.spell_axes(&surplus)),
                "reduce the value first, or index the tensor with the axes that the value was loaded with",
            ),
            StoreKind::Plain => index.iter().for_each(|&coord| recorder.require_no_wrap(coord, &name)),
            _ => {}
        }
        recorder.last_store.insert(tensor, recorder.kernel.values.len());
        recorder.push(Stmt::Store { kind, tensor, index, value, location: recorder.at.clone() });
    })
}

impl Recorder {
    pub fn add_tensor(&mut self, name: &str, dtype: DType, dims: &[Dim], access: Access) -> TensorId {
        let shape: Vec<Size> = dims.iter().map(|&dim| self.size(dim)).collect();
        if shape.len() > MAX_RANK {
            self.refuse(format!("`{name}` has {} dimensions", shape.len()), format!("a tensor has at most {MAX_RANK}"));
        }
        if let Some(extent) = shape.iter().filter_map(Size::as_const).find(|&extent| extent < 0) {
            self.refuse(format!("`{name}` has a dimension of {extent}"), "a tensor's dimensions are not negative");
        }
        self.kernel.interface.tensors.push(TensorData { name: name.into(), dtype, shape, access })
    }

    pub fn add_view(&mut self, tensor: TensorId, dims: Vec<Dim>) -> Handle {
        self.views.push((tensor, dims));
        self.handle(self.views.len() - 1)
    }

    /// "`x` has 2 dimensions".
    pub fn spell_rank(&self, tensor: TensorId) -> String {
        let TensorData { name, shape, .. } = &self.kernel.interface.tensors[tensor];
        format!("`{name}` has {} dimension{}", shape.len(), if shape.len() == 1 { "" } else { "s" })
    }

    fn resolve(&mut self, view: Handle, index: &[Coordinate]) -> (TensorId, Vec<Coord>) {
        let (tensor, dims) = &self.views[self.index(view)];
        let tensor = *tensor;
        if dims.len() != index.len() {
            let message = format!("{}, but the index has {}", self.spell_rank(tensor), index.len());
            self.refuse(message, "give a tuple with one coordinate for each dimension");
        }
        let mut coords = Vec::new();
        for &coordinate in index {
            let coord = match coordinate {
                Coordinate::Span(span) => Coord::Axis(self.axis(span.0)),
                Coordinate::Tile(tile) => Coord::Value(self.value(tile)),
                Coordinate::Dim(dim) => Coord::Axis(self.dim_axis(dim)),
            };
            if let Coordinate::Dim(dim) = coordinate
                && coords.contains(&coord)
            {
                let name = self.dim_name(dim);
                self.refuse(
                    format!("`{name}` stands twice in this index, and a dimension is only one axis"),
                    format!("make a second axis with `whole({name})`"),
                );
            }
            coords.push(coord);
        }
        (tensor, coords)
    }

    /// A plain store is one-to-one only while the scaled positions in its coordinates stay within an i32.
    fn require_no_wrap(&mut self, coord: Coord, tensor: &str) {
        let axes = Affine::of_low_bits(&self.kernel, coord).axes;
        if axes.len() <= 1 && axes.values().all(|step| matches!(step.as_const(), Some(1 | -1))) {
            return;
        }
        let mut furthest = Size::from(0);
        for (axis, step) in axes {
            if let Range::Sizes(_, end) = &self.kernel.axes[axis].range {
                let step = step.as_const().map_or(step, |step| step.saturating_abs().into());
                furthest = furthest + step * (end.clone() - 1.into());
            }
        }
        self.require(furthest, Rule::FitsI32, &format!("the index of a store to `{tensor}`"));
    }
}

/// The extents of a [`temp`].
#[diagnostic::on_unimplemented(message = "`{Self}` is not a dimension or a tuple of dimensions")]
pub trait Shape {
    #[track_caller]
    fn dims(self) -> Vec<Dim>;
}

impl<D: IntoDim> Shape for D {
    fn dims(self) -> Vec<Dim> {
        vec![self.into_dim()]
    }
}

impl Shape for () {
    fn dims(self) -> Vec<Dim> {
        Vec::new()
    }
}

/// An integer tile of any type, or what stands for one: a Rust integer or a span.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer tile", note = "`cast` a tile to an integer type")]
pub trait Positions: Copy {
    #[track_caller]
    fn positions(self) -> Handle;
}

impl<T: Integer> Positions for Tile<T> {
    fn positions(self) -> Handle {
        self.handle
    }
}

impl Positions for Span {
    fn positions(self) -> Handle {
        self.index().handle
    }
}

impl<N: Whole> Positions for N {
    fn positions(self) -> Handle {
        let dtype = if i32::try_from(self.widen()).is_ok() { DType::I32 } else { DType::I64 };
        Tile::<i32>::constant(Const::int(dtype, self.widen())).handle
    }
}

/// One coordinate of an index.
#[derive(Clone, Copy)]
pub enum Coordinate {
    Span(Span),
    Dim(Dim),
    Tile(Handle),
}

/// An index: a span, a dimension, an integer tile or a Rust integer, or a tuple or array of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index",
    note = "each coordinate is a span, a dimension, an integer tile or an integer; `whole(a..b)` makes a span of a range"
)]
pub trait Coordinates: Copy {
    #[doc(hidden)]
    #[track_caller]
    fn coordinates(self) -> Vec<Coordinate>;
}

impl Coordinates for Span {
    fn coordinates(self) -> Vec<Coordinate> {
        vec![Coordinate::Span(self)]
    }
}

impl Coordinates for Dim {
    fn coordinates(self) -> Vec<Coordinate> {
        vec![Coordinate::Dim(self)]
    }
}

impl<T: Integer> Coordinates for Tile<T> {
    fn coordinates(self) -> Vec<Coordinate> {
        vec![Coordinate::Tile(self.handle)]
    }
}

impl<N: Whole> Coordinates for N {
    fn coordinates(self) -> Vec<Coordinate> {
        vec![Coordinate::Tile(self.positions())]
    }
}

impl Coordinates for () {
    fn coordinates(self) -> Vec<Coordinate> {
        Vec::new()
    }
}

impl<C: Coordinates, const COUNT: usize> Coordinates for [C; COUNT] {
    fn coordinates(self) -> Vec<Coordinate> {
        let mut coordinates = Vec::new();
        for index in self {
            coordinates.extend(index.coordinates());
        }
        coordinates
    }
}

macro_rules! tuple {
    ($($type:ident $field:tt)*) => {
        impl<$($type: Coordinates),*> Coordinates for ($($type,)*) {
            fn coordinates(self) -> Vec<Coordinate> {
                [$(self.$field.coordinates()),*].concat()
            }
        }

        impl<$($type: IntoDim),*> Shape for ($($type,)*) {
            fn dims(self) -> Vec<Dim> {
                vec![$(self.$field.into_dim()),*]
            }
        }
    };
}
for_tuples!(tuple);
