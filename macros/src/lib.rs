//! The `#[kernel]` and `#[helper]` attributes of tilekiln.
//!
//! Their output names `::tilekiln::__private`, which is the runtime in a program and the compiler in its build.rs.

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
#[proc_macro_attribute]
pub fn kernel(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let source = format!("{attribute} {item}");
    declaration::Declaration::parse(attribute.into(), item.into())
        .map_or_else(syn::Error::into_compile_error, |declaration| launcher::expand(declaration, &source))
        .into()
}

/// Lets a function that kernels call compare, branch and loop on tiles, as a kernel's own body can.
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
