//! Arguments on a device, whose types are known only as the command runs.

use anyhow::Result;
use tilekiln::{Device, Element, Tensor};
use tilekiln_ir::{Access, Const, TensorData};
use tilekiln_load::{Arg, typed};

use crate::arrays::{Array, room};

/// A tensor of any type.
pub trait AnyTensor {
    fn arg(&mut self, access: Access) -> Arg<'_>;
    fn download(&self) -> Result<Array>;
}

impl<T: Element> AnyTensor for Tensor<T> {
    fn arg(&mut self, access: Access) -> Arg<'_> {
        if access == Access::Write { Arg::write(self) } else { Arg::read(self) }
    }

    fn download(&self) -> Result<Array> {
        let elements = self.to_vec()?;
        let mut each = elements.iter().map(|element| element.to_const());
        Array::repeating(T::DTYPE, self.shape(), elements.len(), || each.next().expect("the shape counts them"))
    }
}

/// One argument.
pub enum Held {
    Tensor(Box<dyn AnyTensor>, Access),
    Scalar(Const),
}

impl Held {
    pub fn copy(array: &Array, access: Access, device: &Device) -> Result<Held> {
        fn tensor<T: Element>(array: &Array, device: &Device) -> Result<Box<dyn AnyTensor>> {
            let mut elements = room(array.elements().len())?;
            elements.extend(array.elements().map(|element| T::from_raw(element.bits)));
            Ok(Box::new(Tensor::from_slice(device, &array.shape, &elements)?))
        }
        Ok(Held::Tensor(typed!(array.dtype, tensor(array, device))?, access))
    }

    pub fn zeros(data: &TensorData, shape: &[usize], device: &Device) -> Result<Held> {
        fn tensor<T: Element>(shape: &[usize], device: &Device) -> Result<Box<dyn AnyTensor>> {
            Ok(Box::new(Tensor::<T>::zeros(device, shape)?))
        }
        Ok(Held::Tensor(typed!(data.dtype, tensor(shape, device))?, data.access))
    }

    pub fn arg(&mut self) -> Arg<'_> {
        match self {
            Held::Tensor(tensor, access) => tensor.arg(*access),
            Held::Scalar(value) => tilekiln_load::scalar(*value),
        }
    }
}

/// A copy of a case on a device.
pub struct Resident(pub(super) Vec<(String, Held)>);

impl Resident {
    pub fn args(&mut self) -> Vec<Arg<'_>> {
        self.0.iter_mut().map(|(_, held)| held.arg()).collect()
    }

    /// What the `&mut` tensors hold, once the launches so far have finished.
    pub fn outputs(&self) -> Result<Vec<(String, Array)>> {
        let written = self.0.iter().filter_map(|(name, held)| match held {
            Held::Tensor(tensor, Access::Write) => Some(tensor.download().map(|array| (name.clone(), array))),
            _ => None,
        });
        written.collect()
    }
}
