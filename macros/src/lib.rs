//! The `#[kernel]` and `#[helper]` attributes of tilekiln.
//!
//! Their output names `::tilekiln::__private`, which is the runtime in a program and the compiler in its build.rs.
//!
//! This crate is internal, and may change in any release. Use it through `tilekiln::kernel`.

// A doc test has no build.rs, so it cannot hold a kernel. tests/build/tests/manual.rs runs the examples instead.
#![cfg(not(doctest))]

mod bodies;
mod declaration;
mod launcher;
mod rewrite;
mod scopes;

use std::time::{SystemTime, UNIX_EPOCH};

use proc_macro::TokenStream;
use quote::quote;

/// Makes a function a kernel.
///
/// On the host, the function becomes a launcher that returns `tilekiln::Result<()>`. In another kernel, a call to it
/// inlines its grids. The attribute lists instances, and may fix tile sizes:
/// `#[kernel(T = [f32, f16], D = [64, 128, _], causal = [false, true], tile(m = 128))]`.
///
/// `body(f, variant = "name")` and `body(f, on = "cuda")` name another kernel of the same signature, whose body stands in
/// for this one's when a launch asks for that variant, or on that device or rung.
///
/// # Errors
///
/// A launch fails before it writes anything if the shapes disagree, a size is not listed, the tensors are on two
/// devices, an output overlaps itself or another argument, or the device has no code that fits. It also reports an
/// `assert!` that fails.
///
/// # Examples
///
/// ```
/// #[kernel(T = [i32, f32], N = [2, 4])]
/// pub fn double<T: Number>(x: &Tensor<T, N>, y: &mut Tensor<T, N>) {
///     for n in grid(N) {
///         y.store(n, x.load(n) + x.load(n));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[1.5f32, 2.0])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// double(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [3.0, 4.0]);
/// assert_eq!(device.last_launch().unwrap().instance, "T = f32, N = 2");
///
/// let unlisted = Tensor::<i32>::zeros(&device, [3])?;
/// assert!(double(&unlisted, &mut unlisted.to(&device)?).is_err());
/// ```
///
/// With another body:
///
/// ```
/// #[kernel(body(by_adding, variant = "adding"))]
/// pub fn triple(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         y.store(n, x.load(n) * 3);
///     }
/// }
///
/// #[kernel]
/// fn by_adding(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         y.store(n, x.load(n) + x.load(n) + x.load(n));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[1, 2])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// tilekiln::with_variant("adding", || triple(&x, &mut y))?;
/// assert_eq!(y.to_vec()?, [3, 6]);
/// assert_eq!(device.last_launch().unwrap().body, "by_adding");
/// ```
#[proc_macro_attribute]
pub fn kernel(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let source = format!("{attribute} {item}");
    declaration::Declaration::parse(attribute.into(), item.into())
        .map_or_else(syn::Error::into_compile_error, |declaration| launcher::expand(declaration, &source))
        .into()
}

/// Lets a function that kernels call compare, branch and loop on tiles, as a kernel's own body can.
///
/// A function that only computes with tiles needs no attribute.
///
/// ```
/// #[helper]
/// fn step(x: Tile<i32>) -> Tile<i32> {
///     select(x > 0, 1, 0)
/// }
///
/// #[kernel]
/// pub fn steps(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         y.store(n, step(x.load(n)));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[-4, 3])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// steps(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [0, 1]);
/// ```
#[proc_macro_attribute]
pub fn helper(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let expand = || {
        if !attribute.is_empty() {
            let attribute = proc_macro2::TokenStream::from(attribute);
            return Err(syn::Error::new_spanned(attribute, "`#[helper]` takes no arguments"));
        }
        let mut function = declaration::function(item.into(), "helper")?;
        let (lints, body) = (rewrite::lints(), rewrite::body(&function.sig, &mut function.block));
        let syn::ItemFn { attrs, vis, sig, .. } = function;
        Ok(quote!(#(#attrs)* #lints #vis #sig { #body }))
    };
    expand().unwrap_or_else(syn::Error::into_compile_error).into()
}

/// A string that differs each time that the crate which uses it is compiled.
///
/// Cargo compiles a crate again whenever anything below it changes, so this identifies a whole compiler to its cache.
#[doc(hidden)]
#[proc_macro]
pub fn compilation_id(_: TokenStream) -> TokenStream {
    let id = format!(
        "{}.{}",
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos(),
        std::process::id()
    );
    quote!(#id).into()
}
