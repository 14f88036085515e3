//! Expands a kernel into its launcher, which holds the rewritten body.
//!
//! `site!` is the one part that differs between a program and its build.rs: there it registers the kernel, and here
//! it names the symbol that build.rs defined.

use std::env;
use std::path::{Path, PathBuf};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, TypeParamBound, WherePredicate, parse_quote};

use crate::declaration::{Declaration, Extent, Kind};
use crate::{bodies, rewrite};

/// The launcher, and for a generic kernel the module that holds its `Instance` trait.
pub fn expand(mut declaration: Declaration, source: &str) -> TokenStream {
    let private = quote!(::tilekiln::__private);
    let module = instance_module(&declaration);
    let (prologue, instances) = (prologue(&declaration), instances(&declaration));
    let function = &mut declaration.function;
    let (lints, body) = (rewrite::lints(), rewrite::body(&function.sig, &mut function.block));
    let (attributes, visibility, name) = (&function.attrs, &function.vis, &function.sig.ident);

    let mut generics = function.sig.generics.clone();
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::tilekiln::kernel::Element)));
    let (type_params, where_clause): (Vec<_>, _) = (generics.type_params().collect(), &generics.where_clause);
    let types: Vec<_> = type_params.iter().map(|param| &param.ident).collect();
    let listed = (!types.is_empty()).then(|| quote!(+ #name::Takes<#(#types),*>));

    let (mut inputs, mut args) = (Vec::new(), Vec::new());
    for param in &declaration.params {
        // The launcher uses every parameter, so lints about them belong to the body alone.
        let mut name = param.pattern.ident.clone();
        name.set_span(Span::call_site());
        let (input, arg) = match &param.kind {
            Kind::Tensor { writable: false, element, .. } => {
                (quote!(&impl #private::Input<#element, Mode = __Mode>), quote!(#private::Input::input(#name)))
            }
            Kind::Tensor { element, .. } => {
                (quote!(&mut impl #private::Output<#element, Mode = __Mode>), quote!(#private::Output::output(#name)))
            }
            Kind::Scalar(scalar) => {
                (quote!(impl #private::Scalar<#scalar, __Mode>), quote!(#private::Scalar::scalar(#name)))
            }
            Kind::Flag => (quote!(bool), quote!(<__Mode as #private::Mode>::literal(#name))),
        };
        inputs.push(quote!(#name: #input));
        args.push(arg);
    }

    let (label, library) = (name.unraw().to_string(), library(name, source));
    // Two kernels of one file may have the same text, and differ in the helpers that their modules hold.
    let symbol = quote!(::core::concat!(#library, "_", ::core::line!(), "_", ::core::column!()));
    let location = quote_spanned!(name.span()=> (::core::file!(), ::core::line!(), ::core::column!()));
    let call = Ident::new("__call", name.span());
    quote! {
        #(#attributes)*
        #[allow(dead_code, clippy::too_many_arguments, clippy::multiple_bound_locations)]
        #[inline]
        #[track_caller]
        #visibility fn #name<#(#type_params,)* __Mode: #private::Dispatch<#private::Site> #listed>(
            #(#inputs),*
        ) -> <__Mode as #private::Mode>::Output #where_clause {
            #lints
            #[inline]
            fn __body<#(#type_params),*>(#call: &mut #private::Call<'_>) #where_clause {
                #prologue
                #body
            }
            __Mode::call(
                &[#(#args),*],
                || #private::site!(#label, #library, #symbol, #location, [#(#instances),*]),
                __body::<#(#types),*>,
            )
        }
        #module
    }
}

/// Binds the dimensions and the parameters, then leaves for another body if one is picked.
fn prologue(declaration: &Declaration) -> TokenStream {
    let name = &declaration.function.sig.ident;
    let (label, call) = (name.unraw().to_string(), Ident::new("__call", name.span()));
    let params = declaration.params.iter().map(|param| param.pattern.ident.unraw().to_string());
    let hints = declaration.hints.iter().map(|(axis, size)| {
        let axis = axis.unraw().to_string();
        let checked = quote_spanned!(size.span()=> ::tilekiln::__private::tile_size((#size) as i128));
        quote!((#axis, #checked))
    });
    let signature =
        quote!(::tilekiln::__private::Signature { name: #label, params: &[#(#params),*], hints: &[#(#hints),*] });
    let mut prologue = quote_spanned!(name.span()=> #call.enter(const { &#signature }););
    for (name, param, position, rank) in declaration.named_dims() {
        let label = name.unraw().to_string();
        prologue.extend(quote!(#[allow(non_snake_case)]));
        prologue.extend(quote_spanned!(name.span()=> let #name = #call.dim(#label, #param, #position, #rank);));
    }
    for param in &declaration.params {
        let (pattern, span) = (&param.pattern, param.pattern.ident.span());
        prologue.extend(match &param.kind {
            Kind::Tensor { path, writable, element, extents } => {
                let extents = extents.iter().map(|extent| match extent {
                    Extent::Named(name) => name.to_token_stream(),
                    Extent::Derived(size) => quote_spanned!(size.span()=> ::tilekiln::__private::dim(#size)),
                });
                let borrow = if *writable { quote!(&mut) } else { quote!(&) };
                quote_spanned!(span=> let #pattern: #borrow #path<#element> = #borrow #call.tensor(#writable, &[#(#extents),*]);)
            }
            Kind::Scalar(scalar) => quote_spanned!(span=> let #pattern = #call.scalar::<#scalar>();),
            Kind::Flag => quote_spanned!(span=> let #pattern = #call.flag();),
        });
    }
    prologue.extend(bodies::dispatch(declaration, &call));
    prologue
}

/// Each way to choose one value from each list, with the last list varying fastest.
fn product<'a, V: 'a>(lists: impl IntoIterator<Item = &'a (Ident, Vec<V>)>) -> Vec<Vec<(String, &'a V)>> {
    lists.into_iter().fold(vec![Vec::new()], |chosen, (name, values)| {
        let extend =
            |chosen: &Vec<_>, value| chosen.iter().cloned().chain([(name.unraw().to_string(), value)]).collect();
        chosen.iter().flat_map(|chosen| values.iter().map(|value| extend(chosen, value))).collect()
    })
}

fn instances(declaration: &Declaration) -> Vec<TokenStream> {
    let (all_dims, all_flags) = (product(&declaration.dims), product(&declaration.flags));
    let mut instances = Vec::new();
    for types in product(&declaration.types) {
        let arguments: Vec<_> = types.iter().map(|(_, listed)| listed).collect();
        for (dims, flags) in all_dims.iter().flat_map(|dims| all_flags.iter().map(move |flags| (dims, flags))) {
            let types =
                types.iter().map(|(name, listed)| quote!((#name, <#listed as ::tilekiln::kernel::Element>::DTYPE)));
            let dims = dims.iter().map(|(name, size)| match size {
                Some(size) => quote!((#name, ::core::option::Option::Some((#size) as i64))),
                None => quote!((#name, ::core::option::Option::None)),
            });
            let flags = flags.iter().map(|(name, value)| quote!((#name, #value)));
            instances.push(quote! {
                ::tilekiln::__private::Instance {
                    types: &[#(#types),*],
                    dims: &[#(#dims),*],
                    flags: &[#(#flags),*],
                    body: __body::<#(#arguments),*>,
                }
            });
        }
    }
    instances
}

/// `mod NAME { trait Instance }`, which holds for the listed types. With several, the first is `Self`.
fn instance_module(declaration: &Declaration) -> Option<TokenStream> {
    let (function, private) = (&declaration.function, quote!(::tilekiln::__private));
    let (name, visibility, generics) = (&function.sig.ident, &function.vis, &function.sig.generics);
    let types: Vec<&Ident> = declaration.types.iter().map(|listed| &listed.0).collect();
    let (first, rest) = types.split_first()?;

    let mut bounds: Vec<TypeParamBound> =
        generics.type_params().take(1).flat_map(|param| param.bounds.clone()).collect();
    for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
        if let WherePredicate::Type(predicate) = predicate
            && **first == predicate.bounded_ty.to_token_stream().to_string()
        {
            bounds.extend(predicate.bounds.iter().cloned());
        }
    }
    // The trait stands one module deeper and has no `T`, so it inherits only the bounds that mean the same there.
    bounds.retain(|bound| match bound {
        TypeParamBound::Trait(bound) => bound
            .path
            .segments
            .iter()
            .all(|part| part.arguments.is_none() && part.ident != "self" && part.ident != "super"),
        _ => false,
    });

    let lists = declaration.types.iter().map(|(name, values)| {
        let values: Vec<_> = values.iter().map(|value| value.to_token_stream().to_string().replace(' ', "")).collect();
        format!("{name} = [{}]", values.join(", "))
    });
    let lists = lists.collect::<Vec<_>>().join(", ");
    let asked: Vec<_> =
        ["`{Self}`".to_owned()].into_iter().chain(rest.iter().map(|name| format!("`{{{name}}}`"))).collect();
    let message = format!("kernel `{name}` is not compiled for {}", asked.join(" with "));
    let note = format!("it lists `{}`; add the type there", lists.replace('{', "{{").replace('}', "}}"));
    let (module_doc, trait_doc) =
        (format!("The instances of `{name}`."), format!("The types that `{name}` lists: `{lists}`."));
    let impls = product(&declaration.types).into_iter().map(|chosen| {
        let (first, rest) = (chosen[0].1, chosen[1..].iter().map(|(_, listed)| listed));
        quote!(#[diagnostic::do_not_recommend] impl #name::Instance<#(#rest),*> for #first {})
    });
    Some(quote! {
        #[doc = #module_doc]
        #[allow(dead_code, unused_imports, non_snake_case)]
        #visibility mod #name {
            use super::*;

            #[doc = #trait_doc]
            #[diagnostic::on_unimplemented(message = #message, label = "not a listed type", note = #note)]
            pub trait Instance<#(#rest),*>: ::tilekiln::kernel::Element #(+ #bounds)* {}

            #[doc(hidden)]
            pub trait Takes<#(#types),*> {}
            impl<#(#types),*> Takes<#(#types),*> for #private::Capture {}
            impl<#first: Instance<#(#rest),*>, #(#rest),*> Takes<#(#types),*> for #private::Host {}
        }
        #(#impls)*
    })
}

/// The name of the archive that holds the kernel's code. Every target of the package that includes this source,
/// build.rs among them, arrives at the same name, whatever its crate and module are called.
fn library(name: &Ident, source: &str) -> String {
    let variable = |name| env::var(name).unwrap_or_default();
    let resolve = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let (file, package) =
        (name.span().unwrap().local_file().map(resolve), resolve(variable("CARGO_MANIFEST_DIR").into()));
    let file = file.as_deref().unwrap_or(Path::new(""));
    // A file outside the package counts by its name alone, because its path would tie the bytes to this machine.
    let file = file.strip_prefix(package).unwrap_or(Path::new(file.file_name().unwrap_or_default())).to_string_lossy();
    let parts = [&variable("CARGO_PKG_NAME"), &variable("CARGO_PKG_VERSION"), &file.replace('\\', "/"), source];
    // FNV-1a, which unlike the standard library's hash is the same in every release.
    let fold = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = parts.join("\n").bytes().fold(0xcbf2_9ce4_8422_2325, fold);
    let name: String = name.unraw().to_string().chars().filter(char::is_ascii).take(64).collect();
    format!("tilekiln_{name}_{hash:016x}")
}
