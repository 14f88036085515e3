//! Views of `ndarray`'s arrays.

use ndarray::{ArrayView, ArrayViewMut, Dimension};
use tilekiln_ir::Element;

use super::{Layout, Memory, View, ViewMut};
use crate::Result;
use crate::error::error;

impl<'a, T: Element> View<'a, T> {
    /// A view of `array`, with its shape and strides. Kernels on the CPU use it in place.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if an axis runs backwards.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tilekiln::View;
    /// let array = ndarray::arr2(&[[1, 2], [3, 4]]);
    /// assert_eq!(View::from_ndarray(array.t())?.to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), tilekiln::Error>(())
    /// ```
    pub fn from_ndarray<D: Dimension>(array: ArrayView<'a, T, D>) -> Result<View<'a, T>> {
        let layout = layout::<T>(array.shape(), array.strides())?;
        Ok(View::over(Memory::Borrowed(array.as_ptr().expose_provenance()), layout))
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// A view of `array`, with its shape and strides. Kernels on the CPU use it in place.
    ///
    /// Nothing writes between the elements, so other threads may meanwhile use the other parts of an array that was
    /// split.
    ///
    /// # Errors
    ///
    /// As for [`View::from_ndarray`].
    pub fn from_ndarray<D: Dimension>(mut array: ArrayViewMut<'a, T, D>) -> Result<ViewMut<'a, T>> {
        let layout = layout::<T>(array.shape(), array.strides())?;
        Ok(ViewMut::over(Memory::Borrowed(array.as_mut_ptr().expose_provenance()), layout))
    }
}

fn layout<T: Element>(shape: &[usize], strides: &[isize]) -> Result<Layout> {
    let backwards = shape.iter().zip(strides).position(|(&extent, &stride)| extent > 1 && stride < 0);
    if let Some(axis) = backwards.filter(|_| !shape.contains(&0)) {
        return Err(error!(
            Invalid,
            "axis {axis} of an array of shape {shape:?} has the negative stride {}: turn it round with `invert_axis`, \
             or copy it with `as_standard_layout`",
            strides[axis]
        ));
    }
    Layout::strided(T::DTYPE, shape, strides.iter().map(|stride| stride.unsigned_abs()))
}
