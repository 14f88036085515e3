//! Tensors and their views.
//!
//! Borrowing is what rules out data races: memory is written only through `&mut Tensor` or a `ViewMut`, which cannot
//! be split or cloned, and a device runs its work in order. Plans borrow nothing, so they take `turns` instead.

#[cfg(feature = "ndarray")]
mod arrays;
mod copy;
mod layout;
mod memory;
mod owner;
mod turns;
mod view;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub(crate) use copy::normalize_bools;
#[cfg(all(target_family = "wasm", feature = "wgpu"))]
pub(crate) use copy::reserve;
pub(crate) use layout::{Layout, MAX_RANK};
pub(crate) use memory::{Buffer, Memory, Operand};
use sealed::Sealed;
use tilekiln_ir::Element;
pub(crate) use turns::{Claim, Kept, Turn, settle};
pub use view::{View, ViewMut};

use crate::__private::{Host, Input, Output};
use crate::{Device, Result};

/// A dense, row-major array on a [`Device`].
///
/// It is not `Clone`, because a copy can fail: [`Tensor::to`] makes one.
///
/// # Examples
///
/// ```
/// # use tilekiln::{Device, Tensor};
/// # let device = Device::cpu()?;
/// let mut x = Tensor::<f32>::zeros(&device, [2, 2])?;
/// x.write(&[1.0, 2.0, 3.0, 4.0])?;
/// let copy = x.to(&device)?;
///
/// let mut out = [0.0; 4];
/// copy.read(&mut out)?;
/// assert_eq!((copy.shape(), out), (&[2, 2][..], [1.0, 2.0, 3.0, 4.0]));
/// # Ok::<(), tilekiln::Error>(())
/// ```
pub struct Tensor<T> {
    buffer: Arc<Buffer>,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// A tensor of zeros.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for over 16 axes, an extent over 2^40 or over 2^48 bytes.
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`Unsupported`](crate::ErrorKind::Unsupported) if the device
    /// cannot hold it.
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        let layout = Layout::dense(T::DTYPE, shape.as_ref())?;
        Ok(Tensor::over(Buffer::new(device, layout.bytes())?, layout))
    }

    /// The layout is dense, of elements of type `T`, and lies within the buffer, which no other tensor has.
    pub(crate) fn over(buffer: Arc<Buffer>, layout: Layout) -> Tensor<T> {
        Tensor { buffer, layout, element: PhantomData }
    }

    /// A copy of `data`, which holds the elements in row-major order.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the shape has another number of elements than `data`, and those of
    /// [`Tensor::zeros`].
    pub fn from_slice(device: &Device, shape: impl AsRef<[usize]>, data: &[T]) -> Result<Tensor<T>> {
        copy::check_length(&Layout::dense(T::DTYPE, shape.as_ref())?, data.len())?;
        let mut tensor = Tensor::zeros(device, shape)?;
        tensor.write(data)?;
        Ok(tensor)
    }

    /// Its extents.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.buffer.device
    }

    /// A view of all of it.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.operand())
    }

    /// A view of all of it, for writing.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(Tensor::operand(self))
    }

    /// Waits for earlier launches, and returns the elements in row-major order.
    ///
    /// # Errors
    ///
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) or [`Driver`](crate::ErrorKind::Driver) if the device fails,
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the host has no room, and
    /// [`Invalid`](crate::ErrorKind::Invalid) if a launch that is being recorded writes the elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.operand().to_vec()
    }

    /// [`Tensor::to_vec`], for a thread that must not wait for a WebGPU device, as a browser's must not.
    ///
    /// It works under any executor, and sees the launches that came before its first poll. On other devices, that poll
    /// does all that `to_vec` does. In a browser, where no launch waits, it also reports their failures.
    ///
    /// # Errors
    ///
    /// As for [`Tensor::to_vec`].
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        self.operand().to_vec_async().await
    }

    /// Waits for earlier launches, and copies the elements to `out`, which must have just as many.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if `out` has another length, and those of [`Tensor::to_vec`].
    pub fn read(&self, out: &mut [T]) -> Result<()> {
        self.operand().read(out)
    }

    /// Waits for earlier launches, and returns a copy on `device`, which may be this tensor's own.
    ///
    /// # Errors
    ///
    /// Those of [`Tensor::to_vec`] and [`Tensor::zeros`].
    pub fn to(&self, device: &Device) -> Result<Tensor<T>> {
        self.operand().to(device)
    }

    /// Replaces the elements with `data`, which must have just as many.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if `data` has another length, the tensor is read-only, or a launch that
    /// is being recorded uses it. [`DeviceLost`](crate::ErrorKind::DeviceLost) or [`Driver`](crate::ErrorKind::Driver)
    /// if the device fails.
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        self.view_mut().write(data)
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}> of shape {:?} on {}", T::DTYPE, self.shape(), self.device().name())
    }
}

/// What a kernel takes for a `&Tensor` parameter: a [`Tensor`], a [`View`] or a [`ViewMut`].
///
/// It is sealed, and serves as the bound of a function that passes its argument on to a kernel.
pub trait AsView<T: Element>: Sealed + Input<T, Mode = Host> {}

/// What a kernel takes for a `&mut Tensor` parameter: a [`Tensor`] or a [`ViewMut`].
///
/// It is sealed, as [`AsView`] is.
pub trait AsViewMut<T: Element>: AsView<T> + Output<T> {}

mod sealed {
    pub trait Sealed {
        #[doc(hidden)]
        fn operand(&self) -> super::Operand<'_>;
    }
}

impl<T> Sealed for Tensor<T> {
    #[inline]
    fn operand(&self) -> Operand<'_> {
        Operand { memory: Memory::Owned(&self.buffer), layout: &self.layout }
    }
}

impl<T: Element> AsView<T> for Tensor<T> {}
impl<T: Element> AsViewMut<T> for Tensor<T> {}
