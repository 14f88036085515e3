//! How one function both launches a kernel from the host and inlines it into another kernel.
//!
//! The function is generic over a [`Mode`], which rustc infers from the tensors that it is given. The runtime
//! implements these traits for the host.

use tilekiln_ir::Element;

use crate::call::{Argument, Call};
use crate::dim::Dim;
use crate::tensor::Tensor;
use crate::tile::Tile;

/// Who calls a kernel.
pub trait Mode {
    /// One argument.
    type Arg<'a>;
    /// What the call returns.
    type Output;
    /// A Rust value as an argument.
    fn literal<'a, T: Element>(value: T) -> Self::Arg<'a>;
}

/// A mode that can call kernels whose compiled code is found at a `Site`.
pub trait Dispatch<Site>: Mode {
    /// Makes the call. A mode uses only one of the two functions, so the program holds no code for the other.
    #[track_caller]
    fn call(args: &[Self::Arg<'_>], site: impl FnOnce() -> Site, body: impl FnOnce(&mut Call<'_>)) -> Self::Output;
}

/// What a `&Tensor<T, ..>` parameter takes.
#[diagnostic::on_unimplemented(message = "this parameter takes a tensor or a view of `{T}`, not `{Self}`")]
pub trait Input<T> {
    /// Who holds such tensors.
    type Mode: Mode;
    /// The argument.
    #[doc(hidden)]
    fn input(&self) -> <Self::Mode as Mode>::Arg<'_>;
}

/// What a `&mut Tensor<T, ..>` parameter takes.
#[diagnostic::on_unimplemented(message = "this parameter takes a tensor or a mutable view of `{T}`, not `{Self}`")]
pub trait Output<T>: Input<T> {
    /// The argument.
    #[doc(hidden)]
    fn output(&mut self) -> <Self::Mode as Mode>::Arg<'_>;
}

/// What a scalar parameter of type `T` takes in mode `X`.
#[diagnostic::on_unimplemented(message = "this parameter takes a `{T}`, not `{Self}`")]
pub trait Scalar<T, X: Mode> {
    /// The argument.
    #[track_caller]
    fn scalar<'a>(self) -> X::Arg<'a>;
}

impl<T: Element, X: Mode> Scalar<T, X> for T {
    #[inline]
    fn scalar<'a>(self) -> X::Arg<'a> {
        X::literal(self)
    }
}

/// The mode of a call from another kernel.
pub enum Capture {}

impl Mode for Capture {
    type Arg<'a> = Argument;
    type Output = ();
    fn literal<'a, T: Element>(value: T) -> Self::Arg<'a> {
        Argument::Literal(value.to_const())
    }
}

impl<Site> Dispatch<Site> for Capture {
    fn call(args: &[Argument], _: impl FnOnce() -> Site, body: impl FnOnce(&mut Call<'_>)) {
        let mut call = Call::inlined(args);
        body(&mut call);
        call.leave();
    }
}

impl<T> Input<T> for Tensor<T> {
    type Mode = Capture;
    fn input(&self) -> Argument {
        Argument::Tensor(self.handle)
    }
}

impl<T> Output<T> for Tensor<T> {
    fn output(&mut self) -> Argument {
        Argument::Tensor(self.handle)
    }
}

impl<T> Scalar<T, Capture> for Tile<T> {
    fn scalar<'a>(self) -> <Capture as Mode>::Arg<'a> {
        Argument::Tile(self.handle)
    }
}

impl Scalar<i32, Capture> for Dim {
    fn scalar<'a>(self) -> <Capture as Mode>::Arg<'a> {
        Argument::Tile(self.size().handle)
    }
}

// Deref coercion does not reach a generic parameter, so references are arguments too.
macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<T, V: Input<T> + ?Sized> Input<T> for $reference {
            type Mode = V::Mode;
            #[inline]
            fn input(&self) -> <V::Mode as Mode>::Arg<'_> {
                V::input(self)
            }
        }
    )*};
}
references!(&V, &mut V, Box<V>, std::rc::Rc<V>, std::sync::Arc<V>);

impl<T, V: Output<T> + ?Sized> Output<T> for &mut V {
    #[inline]
    fn output(&mut self) -> <V::Mode as Mode>::Arg<'_> {
        V::output(self)
    }
}
