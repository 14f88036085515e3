//! Read-only tensors over bytes that something else owns, such as a mapped file.

use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use tilekiln_ir::Element;

use super::{Buffer, Layout, Tensor};
use crate::device::Storage;
use crate::error::error;
use crate::{Device, Result};

/// Part of an owner's bytes.
struct Lent {
    start: usize,
    /// It stays where it is, and is not used again until it is dropped. So the borrow that gave the bytes never ends.
    /// Unlike a `Box`, an `Arc` claims no exclusive access when it moves.
    _owner: Arc<dyn Send + Sync>,
}

impl<T: Element> Tensor<T> {
    /// A read-only tensor of the row-major elements that start `byte_offset` into an owner's bytes.
    ///
    /// The owner is an `Mmap`, a `Vec<u8>`, a `&'static [u8]`, or an `Arc` or a `Box` of anything that is
    /// `AsRef<[u8]>`. Through an `Arc`, many tensors share one. On the CPU nothing is copied, and the owner lives until
    /// the tensor and the plans that use it are dropped. A GPU gets a copy, and the owner is dropped at once.
    ///
    /// As a `bool`, any byte but zero is true. [`Tensor::write`], and a launch that would write to the tensor, are
    /// errors on every device.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) unless the elements lie within the bytes, at an address that is a
    /// multiple of their size, and those of [`Tensor::zeros`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use tilekiln::{Device, Tensor};
    /// let x = Tensor::<u8>::from_owner(&Device::cpu()?, [2], b"head\x07\x09".as_slice(), 4)?;
    /// assert_eq!(x.to_vec()?, [7, 9]);
    /// # Ok::<(), tilekiln::Error>(())
    /// ```
    pub fn from_owner(
        device: &Device,
        shape: impl AsRef<[usize]>,
        owner: impl Deref<Target: AsRef<[u8]>> + Send + Sync + 'static,
        byte_offset: usize,
    ) -> Result<Tensor<T>> {
        let (layout, owner) = (Layout::dense(T::DTYPE, shape.as_ref())?, Arc::new(owner));
        let all: &[u8] = (**owner).as_ref();
        let (shape, dtype, needed, size) = (layout.shape(), T::DTYPE, layout.bytes(), size_of::<T>());
        let Some(bytes) = all.get(byte_offset..).and_then(|rest| rest.get(..usize::try_from(needed).ok()?)) else {
            return Err(error!(
                Invalid,
                "shape {shape:?} of {dtype} takes {needed} bytes from offset {byte_offset}, but the owner has {}",
                all.len()
            ));
        };
        let start = bytes.as_ptr().expose_provenance();
        if !bytes.is_empty() && !start.is_multiple_of(size) {
            return Err(error!(
                Invalid,
                "offset {byte_offset} of the owner is not aligned for {dtype}: its address is {} past a multiple \
                 of {size}",
                start % size
            ));
        }
        let storage = if bytes.is_empty() {
            device.backend().allocate(0)?
        } else if device.backend().is_host() {
            Box::new(Lent { start, _owner: owner })
        } else {
            let storage = device.backend().allocate(needed)?;
            // SAFETY: the allocation has as many bytes, and no other user.
            unsafe { storage.upload(0, bytes)? };
            storage
        };
        Ok(Tensor::over(Buffer::over(device, storage, true), layout))
    }
}

impl Storage for Lent {
    fn address(&self) -> Option<u64> {
        Some(self.start as u64)
    }

    unsafe fn upload(&self, _: u64, _: &[u8]) -> Result<()> {
        Err(error!(Invalid, "an owner's bytes are read-only"))
    }

    unsafe fn download(&self, offset: u64, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { ptr::copy((self.start as *const u8).add(offset as usize), out.as_mut_ptr().cast(), out.len()) };
        Ok(())
    }
}
