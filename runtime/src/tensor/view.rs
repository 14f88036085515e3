//! Borrowed windows on a tensor or a slice. Making and reshaping one neither copies nor allocates.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use tilekiln_ir::Element;

use super::copy::check_length;
use super::{AsView, AsViewMut, Layout, Memory, Operand, Sealed};
use crate::{Device, Result, Tensor};

/// Some elements of a [`Tensor`] or a slice, for reading.
///
/// # Examples
///
/// ```
/// # use tilekiln::{Device, Tensor, View};
/// # let device = Device::cpu()?;
/// let x = Tensor::from_slice(&device, [2, 3], &[1, 2, 3, 4, 5, 6])?;
/// assert_eq!(x.view().slice(1, 2..)?.flatten()?.to_vec()?, [3, 6]);
/// assert_eq!(x.view().reshape([3, 2])?.permute([1, 0])?.to_vec()?, [1, 3, 5, 2, 4, 6]);
/// assert_eq!(View::from_slice([2, 1], &[7, 8])?.broadcast([2, 2])?.to_vec()?, [7, 7, 8, 8]);
/// # Ok::<(), tilekiln::Error>(())
/// ```
#[derive(Clone)]
pub struct View<'a, T> {
    memory: Memory<'a>,
    layout: Layout,
    borrow: PhantomData<&'a [T]>,
}

/// Some elements of a [`Tensor`] or a slice, for reading and writing.
///
/// # Examples
///
/// ```
/// # use tilekiln::ViewMut;
/// let mut data = [0; 4];
/// ViewMut::from_slice([2, 2], &mut data)?.slice(1, 1..)?.write(&[7, 8])?;
/// assert_eq!(data, [0, 7, 0, 8]);
/// # Ok::<(), tilekiln::Error>(())
/// ```
pub struct ViewMut<'a, T> {
    memory: Memory<'a>,
    layout: Layout,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> View<'a, T> {
    /// A view of `data` in row-major order. Kernels on the CPU use it in place.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the shape has another number of elements than `data`, or passes the
    /// limits of [`Tensor::zeros`].
    pub fn from_slice(shape: impl AsRef<[usize]>, data: &'a [T]) -> Result<View<'a, T>> {
        let layout = Layout::dense(T::DTYPE, shape.as_ref())?;
        check_length(&layout, data.len())?;
        Ok(View::over(Memory::Borrowed(data.as_ptr().expose_provenance()), layout))
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// A view of `data` in row-major order. Kernels on the CPU use it in place.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the shape has another number of elements than `data`, or passes the
    /// limits of [`Tensor::zeros`].
    pub fn from_slice(shape: impl AsRef<[usize]>, data: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        let layout = Layout::dense(T::DTYPE, shape.as_ref())?;
        check_length(&layout, data.len())?;
        Ok(ViewMut::over(Memory::Borrowed(data.as_mut_ptr().expose_provenance()), layout))
    }

    /// The same elements, for reading.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.operand())
    }

    /// The same elements under a shorter borrow, so that this view outlives what is made of them.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(ViewMut::operand(self))
    }

    /// Replaces the elements with `data`, which holds just as many in row-major order.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the view repeats an element, and those of [`Tensor::write`].
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        // SAFETY: this view comes from an exclusive borrow of elements of type `T`.
        unsafe { self.operand().write(data) }
    }
}

/// What a `View` and a `ViewMut` have alike.
macro_rules! view_methods {
    ($view:ident) => {
        impl<'a, T: Element> $view<'a, T> {
            pub(super) fn new(operand: Operand<'a>) -> Self {
                Self::over(operand.memory, operand.layout.clone())
            }

            /// The layout is of elements of type `T` within the memory, which are borrowed as this kind of view needs.
            pub(crate) fn over(memory: Memory<'a>, layout: Layout) -> Self {
                $view { memory, layout, borrow: PhantomData }
            }

            /// Its extents.
            pub fn shape(&self) -> &[usize] {
                self.layout.shape()
            }

            /// Keeps the positions in `range` along `axis`.
            ///
            /// # Errors
            ///
            /// [`Invalid`](crate::ErrorKind::Invalid) if there is no such axis, or the range does not lie within it.
            pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
                Ok($view { layout: self.layout.slice(axis, range)?, ..self })
            }

            /// Reorders the axes: the new axis `i` is the old axis `order[i]`.
            ///
            /// # Errors
            ///
            /// [`Invalid`](crate::ErrorKind::Invalid) unless `order` names each axis once.
            pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
                Ok($view { layout: self.layout.permute(order.as_ref())?, ..self })
            }

            /// Gives the elements another shape, in the same row-major order.
            ///
            /// # Errors
            ///
            /// [`Invalid`](crate::ErrorKind::Invalid) if the number of elements differs, or if it would take a copy.
            pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
                Ok($view { layout: self.layout.reshape(shape.as_ref())?, ..self })
            }

            /// Reshapes to one axis.
            ///
            /// # Errors
            ///
            /// [`Invalid`](crate::ErrorKind::Invalid) if it would take a copy.
            pub fn flatten(self) -> Result<Self> {
                Ok($view { layout: self.layout.flatten()?, ..self })
            }

            /// Repeats axes of extent 1, and adds leading axes, to reach `shape`. A view that repeats an element cannot
            /// be written to.
            ///
            /// # Errors
            ///
            /// [`Invalid`](crate::ErrorKind::Invalid) if the view cannot be repeated to that shape.
            pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self> {
                Ok($view { layout: self.layout.broadcast(shape.as_ref())?, ..self })
            }

            /// Waits for earlier launches, and returns the elements in row-major order.
            ///
            /// # Errors
            ///
            /// As for [`Tensor::to_vec`].
            pub fn to_vec(&self) -> Result<Vec<T>> {
                self.operand().to_vec()
            }

            /// Waits for earlier launches, and copies the elements to `out`, which must have just as many.
            ///
            /// # Errors
            ///
            /// As for [`Tensor::read`].
            pub fn read(&self, out: &mut [T]) -> Result<()> {
                self.operand().read(out)
            }

            /// Waits for earlier launches, and returns a row-major copy on `device`.
            ///
            /// # Errors
            ///
            /// As for [`Tensor::to`].
            pub fn to(&self, device: &Device) -> Result<Tensor<T>> {
                self.operand().to(device)
            }
        }

        impl<T> Sealed for $view<'_, T> {
            #[inline]
            fn operand(&self) -> Operand<'_> {
                Operand { memory: self.memory, layout: &self.layout }
            }
        }

        impl<T: Element> AsView<T> for $view<'_, T> {}

        impl<T: Element> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (name, shape, strides) = (stringify!($view), self.shape(), self.layout.strides());
                let place =
                    self.operand().device().map_or("no memory", |device| device.map_or("a slice", Device::name));
                write!(f, "{name}<{}> of shape {shape:?} with strides {strides:?} on {place}", T::DTYPE)
            }
        }
    };
}
view_methods!(View);
view_methods!(ViewMut);

impl<T: Element> AsViewMut<T> for ViewMut<'_, T> {}
