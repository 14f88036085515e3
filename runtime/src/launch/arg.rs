//! The arguments of a launch.

use tilekiln_ir::{Const, Element};

use crate::tensor::Operand;
use crate::{AsView, AsViewMut};

/// One argument, with its type erased. It keeps its tensor borrowed.
pub struct Arg<'a>(pub(crate) Kind<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    Read(Operand<'a>),
    Write(Operand<'a>),
    Scalar(Const),
}

impl<'a> Arg<'a> {
    /// The argument for a `&Tensor`.
    #[inline]
    pub fn read<T: Element>(tensor: &'a (impl AsView<T> + ?Sized)) -> Arg<'a> {
        Arg(Kind::Read(tensor.operand()))
    }

    /// The argument for a `&mut Tensor`.
    #[inline]
    pub fn write<T: Element>(tensor: &'a mut (impl AsViewMut<T> + ?Sized)) -> Arg<'a> {
        Arg(Kind::Write((*tensor).operand()))
    }

    /// The argument for a scalar or a flag.
    #[inline]
    pub fn scalar<T: Element>(value: T) -> Arg<'a> {
        Arg(Kind::Scalar(value.to_const()))
    }

    pub(crate) fn operand(&self) -> &Operand<'a> {
        match &self.0 {
            Kind::Read(operand) | Kind::Write(operand) => operand,
            Kind::Scalar(_) => unreachable!("the matched instance takes a tensor here"),
        }
    }

    pub(super) fn value(&self) -> Const {
        match self.0 {
            Kind::Scalar(value) => value,
            _ => unreachable!("the matched instance takes a scalar here"),
        }
    }
}
