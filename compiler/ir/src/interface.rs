//! What a kernel instance takes, and what a launch must check. A bundle stores this as it is.

use cranelift_entity::{PrimaryMap, entity_impl};
use serde::{Deserialize, Serialize};

use crate::{DType, Log, Size};

/// A named run-time size. It stands alone as an extent of some parameter, from which a launch reads it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dim(u32);
entity_impl!(Dim, "d");

/// A tensor parameter or a `temp`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TensorId(u32);
entity_impl!(TensorId, "t");

/// A scalar parameter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScalarId(u32);
entity_impl!(ScalarId, "s");

/// The parameters of a kernel instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    /// The names of the run-time dimensions.
    pub dims: PrimaryMap<Dim, String>,
    /// The tensor parameters in order, then the temps. A temp that no grid uses needs no memory.
    pub tensors: PrimaryMap<TensorId, TensorData>,
    /// The scalar parameters, in order.
    pub scalars: PrimaryMap<ScalarId, ScalarData>,
    /// The launcher's arguments, in order.
    pub params: Vec<Param>,
    /// What must hold of the dimensions, beyond agreeing with the parameters' shapes.
    pub checks: Vec<Check>,
    /// Where it prints, if it does.
    pub log: Option<Log>,
}

impl Interface {
    /// Whether `tensor` is the one that `println!` writes.
    pub fn is_log(&self, tensor: TensorId) -> bool {
        self.log.as_ref().is_some_and(|log| log.tensor == tensor)
    }

    /// `size` in the user's names.
    pub fn spell(&self, size: &Size) -> String {
        size.spell(&|dim| &self.dims[dim])
    }
}

/// One argument of the launcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Param {
    /// A tensor or a view.
    Tensor(TensorId),
    /// A scalar that the kernel reads.
    Scalar(ScalarId),
    /// A listed `bool`, by name, which this instance fixes to the given value.
    Flag(String, bool),
}

/// A tensor. Its strides are known only at launch, apart from a temp's, which is dense and row-major.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorData {
    /// The user's name for it.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its extents. A listed dimension is a constant here.
    pub shape: Vec<Size>,
    /// Who owns it.
    pub access: Access,
}

/// How a kernel holds a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// A `&` parameter.
    Read,
    /// A `&mut` parameter. It overlaps no other argument.
    Write,
    /// An intermediate, which reads as zeros until it is stored to.
    Temp,
}

/// A scalar parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalarData {
    /// The user's name for it.
    pub name: String,
    /// Its type.
    pub dtype: DType,
}

/// A condition on the dimensions. A launch that breaks it fails before anything is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The size in question. The check also fails if it has no value.
    pub size: Size,
    /// What must hold of it.
    pub rule: Rule,
    /// What asks for this, for the error: "parameter `b` of the call to `matmul`".
    pub origin: String,
}

/// What a [`Check`] asks of its size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    /// Only that it has a value, so that its divisions are even.
    Defined,
    /// That it equals another.
    Equals(Size),
    /// That it fits an i32.
    FitsI32,
}
