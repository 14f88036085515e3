//! The host's side of a `#[kernel]` function: given tensors and views, it launches the code that build.rs embedded.

use tilekiln_bundle::Embedded;
use tilekiln_lang::__private::{Call, Dispatch, Input, Mode, Output};

use crate::launch::{Arg, Launcher};
use crate::{Element, Result, Tensor, View, ViewMut};

/// The mode of a call from host code.
pub enum Host {}

/// One kernel's compiled code, and the state of its launches.
pub struct Site {
    launcher: &'static Launcher,
    embedded: &'static Embedded,
    path: &'static str,
}

impl Site {
    /// # Safety
    ///
    /// `embedded` is the record that `tilekiln-build` made for the kernel at `path`, and `launcher` serves no other.
    #[inline]
    pub unsafe fn new(launcher: &'static Launcher, embedded: &'static Embedded, path: &'static str) -> Site {
        Site { launcher, embedded, path }
    }
}

/// The [`Site`] of a kernel. build.rs sets a variable, named as the kernel's symbol is, to its path. Without that the
/// build stops here, with a better message than the linker's.
#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($name:literal, $library:literal, $symbol:expr, $location:expr, $instances:tt) => {{
        const PATH: &str = match ::core::option_env!($symbol) {
            ::core::option::Option::Some(path) => path,
            ::core::option::Option::None => ::core::panic!(::core::concat!(
                "build.rs has not compiled kernel `",
                $name,
                "`. Add `tilekiln-build` to [build-dependencies], and include the kernel's file in build.rs:\n\n",
                "    extern crate tilekiln_build as tilekiln;\n",
                "    mod src {{ pub mod kernels; }}\n",
                "    fn main() {{ tilekiln::compile() }}\n",
            )),
        };
        // A constant that no generic function owns is evaluated by `cargo check` too.
        const _: &str = PATH;
        #[cfg(not(target_family = "wasm"))]
        #[link(name = $library, kind = "static")]
        unsafe extern "C" {
            #[link_name = $symbol]
            static EMBEDDED: $crate::__private::Embedded;
        }
        #[cfg(target_family = "wasm")]
        static EMBEDDED: $crate::__private::Included = $crate::__private::Included::new(::core::include_bytes!(
            ::core::env!(::core::concat!($symbol, "_bundle"), "build.rs has not compiled this kernel")
        ));
        static LAUNCHER: $crate::__private::Launcher = $crate::__private::Launcher::new();
        // SAFETY: build.rs defined the symbol, as a constant record for this path, and the launcher is this kernel's.
        unsafe { $crate::__private::Site::new(&LAUNCHER, &EMBEDDED, PATH) }
    }};
}

impl Mode for Host {
    type Arg<'a> = Arg<'a>;
    type Output = Result<()>;

    #[inline]
    fn literal<'a, T: Element>(value: T) -> Self::Arg<'a> {
        Arg::scalar(value)
    }
}

impl Dispatch<Site> for Host {
    #[inline]
    fn call(args: &[Arg<'_>], site: impl FnOnce() -> Site, _: impl FnOnce(&mut Call<'_>)) -> Result<()> {
        let Site { launcher, embedded, path } = site();
        // SAFETY: `Site::new` asks for what a launch does.
        unsafe { launcher.launch(embedded, path, args) }
    }
}

macro_rules! arguments {
    (read $($type:ty),*) => {$(
        impl<T: Element> Input<T> for $type {
            type Mode = Host;

            #[inline]
            fn input(&self) -> Arg<'_> {
                Arg::read(self)
            }
        }
    )*};
    (write $($type:ty),*) => {$(
        impl<T: Element> Output<T> for $type {
            #[inline]
            fn output(&mut self) -> Arg<'_> {
                Arg::write(self)
            }
        }
    )*};
}
arguments!(read Tensor<T>, View<'_, T>, ViewMut<'_, T>);
arguments!(write Tensor<T>, ViewMut<'_, T>);
