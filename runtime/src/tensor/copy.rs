//! Copies between a view, on any device, and row-major memory on the host or on another device.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use tilekiln_ir::{DType, Element};

use super::layout::MAX_RANK;
use super::{Claim, Layout, Operand, Sealed, Tensor, Turn};
use crate::device::Storage;
use crate::error::error;
use crate::{Device, Result, plan};

impl Operand<'_> {
    pub(crate) fn to_vec<T: Element>(self) -> Result<Vec<T>> {
        self.device()?;
        let mut values = reserve::<T>(self.layout.count())?;
        // SAFETY: the vector has room for every element, and each is valid after a read that succeeds.
        unsafe {
            self.read_raw(values.as_mut_ptr().cast())?;
            values.set_len(self.layout.count() as usize);
        }
        Ok(values)
    }

    /// [`Operand::to_vec`] of a whole tensor, which does not block if its device can deliver bytes later.
    pub(super) async fn to_vec_async<T: Element>(self) -> Result<Vec<T>> {
        let (layout, bytes) = (self.layout, self.layout.bytes() as usize);
        let delivery = {
            let claim = self.claim(false)?;
            let _turn = Turn::take(claim.as_slice());
            self.remote()?.and_then(|(storage, _)| storage.order(layout.offset_bytes(), layout.bytes()))
        };
        let Some(delivery) = delivery else { return self.to_vec() };
        let (delivered, mut values) = (delivery.await?, reserve::<T>(layout.count())?);
        let (from, to) = (&(*delivered).as_ref()[..bytes], values.as_mut_ptr().cast::<u8>());
        // SAFETY: the vector has room for every element, and each is valid once bools are 0 or 1.
        unsafe {
            ptr::copy(from.as_ptr(), to, bytes);
            if layout.dtype == DType::Bool {
                normalize_bools(slice::from_raw_parts_mut(to, bytes));
            }
            values.set_len(layout.count() as usize);
        }
        Ok(values)
    }

    /// A dense copy on `device`, of elements of type `T`.
    pub(crate) fn to<T: Element>(self, device: &Device) -> Result<Tensor<T>> {
        let is_local = self.remote()?.is_none();
        let mut copy = Tensor::zeros(device, self.layout.shape())?;
        if device.backend().is_host() {
            // SAFETY: the new tensor is in the host's memory, and has room for every element.
            unsafe { self.read_raw(copy.operand().address() as *mut u8)? };
        } else if is_local && self.layout.is_dense() && self.layout.count() > 0 {
            let claim = self.claim(false)?;
            let _turn = Turn::take(claim.as_slice());
            // SAFETY: the elements lie side by side in the host's memory, which nothing writes to during the borrow and
            // the turn. The new tensor has as many bytes, and no other user.
            unsafe {
                let bytes = slice::from_raw_parts(self.address() as *const u8, self.layout.bytes() as usize);
                copy.buffer.storage.upload(0, bytes)?;
            }
        } else {
            copy.write(&self.to_vec()?)?;
        }
        Ok(copy)
    }

    pub(crate) fn read<T: Element>(self, out: &mut [T]) -> Result<()> {
        self.device()?;
        check_length(self.layout, out.len())?;
        if T::DTYPE == DType::Bool {
            // A read that fails half way must not leave a byte other than 0 or 1 in the caller's slice.
            out.copy_from_slice(&self.to_vec()?);
            return Ok(());
        }
        // SAFETY: the slice has room for every element, and any bits are a valid number.
        unsafe { self.read_raw(out.as_mut_ptr().cast()) }
    }

    /// # Safety
    ///
    /// The operand comes from an exclusive borrow, and its elements are of type `T`.
    pub(crate) unsafe fn write<T: Element>(self, data: &[T]) -> Result<()> {
        let layout = self.layout;
        let remote = self.remote()?;
        self.check_writable()?;
        check_length(layout, data.len())?;
        if layout.may_overlap_itself() {
            let (shape, strides) = (layout.shape(), layout.strides());
            return Err(error!(
                Invalid,
                "cannot write to shape {shape:?} with strides {strides:?}: it overlaps itself"
            ));
        }
        let claim = self.claim(true)?;
        let (_turn, from) = (Turn::take(claim.as_slice()), data.as_ptr().cast::<u8>());
        // SAFETY: `data` holds every element, and elements have no padding. The layout lies within its memory. On a
        // GPU the caller holds all of that, so the bytes between strided elements can be written back as they were.
        unsafe {
            let scatter = |to: *mut u8| runs(layout, |at, dense, n| ptr::copy(from.add(dense), to.add(at), n));
            match remote {
                _ if data.is_empty() => {}
                None => scatter(self.address() as *mut u8),
                Some((storage, _)) if layout.is_dense() => {
                    storage.upload(layout.offset_bytes(), slice::from_raw_parts(from, size_of_val(data)))?;
                }
                Some((storage, _)) => {
                    let mut staged = stage(storage, layout)?;
                    scatter(staged.as_mut_ptr());
                    storage.upload(layout.offset_bytes(), &staged)?;
                }
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `to` has room for every element.
    unsafe fn read_raw(self, to: *mut u8) -> Result<()> {
        let (layout, bytes) = (self.layout, self.layout.bytes() as usize);
        let claim = self.claim(false)?;
        let _turn = Turn::take(claim.as_slice());
        // SAFETY: the layout lies within its memory, which nothing writes to during the borrow and the turn.
        unsafe {
            let gather = |from: *const u8| runs(layout, |at, dense, n| ptr::copy(from.add(at), to.add(dense), n));
            match self.remote()? {
                None => gather(self.address() as *const u8),
                Some((_, device)) if bytes == 0 => device.sync()?,
                Some((storage, _)) if layout.is_dense() => {
                    storage.download(layout.offset_bytes(), slice::from_raw_parts_mut(to.cast(), bytes))?;
                }
                Some((storage, _)) => gather(stage(storage, layout)?.as_ptr()),
            }
            if layout.dtype == DType::Bool {
                normalize_bools(slice::from_raw_parts_mut(to, bytes));
            }
        }
        Ok(())
    }

    /// The turn that a copy must take, if a plan holds the buffer.
    fn claim(&self, write: bool) -> Result<Option<Claim>> {
        let Some(buffer) = self.buffer().filter(|buffer| buffer.is_kept()) else { return Ok(None) };
        plan::check_copy(buffer, write)?;
        Ok(Some((buffer.clone(), write)))
    }

    /// Calls `visit` for each run of adjacent elements, with its distance from the first element and its length, in
    /// bytes. A broadcast's repeats are left out.
    pub(crate) fn each_run(&self, mut visit: impl FnMut(usize, usize)) {
        runs(&self.layout.without_repeats(), |at, _, length| visit(at, length));
    }
}

/// Makes each byte a valid `bool`. To a kernel, any byte but zero is true.
pub(crate) fn normalize_bools(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = u8::from(*byte != 0);
    }
}

pub(super) fn check_length(layout: &Layout, length: usize) -> Result<()> {
    let (shape, count) = (layout.shape(), layout.count());
    if count != length as u64 {
        return Err(error!(Invalid, "shape {shape:?} has {count} elements, but the slice has {length}"));
    }
    Ok(())
}

/// An empty vector with room for `count` elements.
pub(crate) fn reserve<T>(count: u64) -> Result<Vec<T>> {
    let mut values = Vec::new();
    match usize::try_from(count).map(|count| values.try_reserve_exact(count)) {
        Ok(Ok(())) => Ok(values),
        _ => Err(error!(OutOfMemory, "the host is out of memory for {} bytes", count * size_of::<T>() as u64)),
    }
}

/// A copy of everything from the layout's first element to its furthest.
///
/// # Safety
///
/// The layout lies within the storage, and no other thread writes to what it spans.
unsafe fn stage(storage: &dyn Storage, layout: &Layout) -> Result<Vec<u8>> {
    let mut staged = reserve::<u8>(layout.reach_bytes())?;
    let room: &mut [MaybeUninit<u8>] = &mut staged.spare_capacity_mut()[..layout.reach_bytes() as usize];
    // SAFETY: the caller vouches for the range, and a download that succeeds fills `room`.
    unsafe {
        storage.download(layout.offset_bytes(), room)?;
        staged.set_len(layout.reach_bytes() as usize);
    }
    Ok(staged)
}

/// Calls `visit` for each run of adjacent elements, with its distance from the first element, its distance in a
/// row-major copy, and its length, all in bytes.
fn runs(layout: &Layout, mut visit: impl FnMut(usize, usize, usize)) {
    let ((length, outer), size) = (layout.run(), layout.element_bytes());
    let (shape, strides, bytes) = (layout.shape(), layout.strides(), layout.bytes());
    let (mut index, mut at, mut dense) = ([0; MAX_RANK], 0, 0);
    while dense < bytes {
        visit((at * size) as usize, dense as usize, (length * size) as usize);
        dense += length * size;
        for axis in (0..outer).rev() {
            index[axis] += 1;
            at += strides[axis];
            if index[axis] < shape[axis] {
                break;
            }
            index[axis] = 0;
            at -= strides[axis] * shape[axis] as u64;
        }
    }
}
