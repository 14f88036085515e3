//! `body(function, variant = "name", on = "target")`: another body for a kernel.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Result, Token};

use crate::declaration::{Declaration, Kind};

const FORM: &str = "a body says when it is used: `body(f, variant = \"name\")`, `body(f, on = \"cuda\")`, or both";

pub struct Body {
    function: syn::Path,
    variant: Option<String>,
    on: Option<String>,
}

impl Parse for Body {
    fn parse(input: ParseStream<'_>) -> Result<Body> {
        let mut body = Body { function: input.parse()?, variant: None, on: None };
        while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
            let name: Ident = input.parse()?;
            let setting = match name.to_string().as_str() {
                "variant" if body.variant.is_none() => &mut body.variant,
                "on" if body.on.is_none() => &mut body.on,
                _ => return Err(Error::new_spanned(name, FORM)),
            };
            let (_, text): (Token![=], LitStr) = (input.parse()?, input.parse()?);
            *setting = Some(text.value());
        }
        if body.variant.is_none() && body.on.is_none() {
            Err(Error::new_spanned(body.function, FORM))
        } else {
            Ok(body)
        }
    }
}

impl Body {
    pub fn add_to(self, bodies: &mut Vec<Body>) -> Result<()> {
        if bodies.iter().any(|earlier| (&earlier.variant, &earlier.on) == (&self.variant, &self.on)) {
            return Err(Error::new_spanned(self.function, "an earlier body has the same `variant` and `on`"));
        }
        bodies.push(self);
        Ok(())
    }
}

/// Statements that call the body which the capture picks, and return. rustc checks each call's types.
pub fn dispatch(declaration: &Declaration, call: &Ident) -> TokenStream {
    if declaration.bodies.is_empty() {
        return TokenStream::new();
    }
    let option = |text: &Option<String>| match text {
        Some(text) => quote!(::core::option::Option::Some(#text)),
        None => quote!(::core::option::Option::None),
    };
    let offered = declaration.bodies.iter().map(|Body { function, variant, on }| {
        let name = function.segments.last().map(|segment| segment.ident.unraw().to_string());
        let (variant, on) = (option(variant), option(on));
        quote!(::tilekiln::__private::Body { function: #name, variant: #variant, on: #on })
    });
    let arms = declaration.bodies.iter().enumerate().map(|(number, Body { function, .. })| {
        let args = declaration.params.iter().map(|param| {
            let name = &param.pattern.ident;
            if matches!(param.kind, Kind::Tensor { writable: true, .. }) { quote!(&mut *#name) } else { quote!(#name) }
        });
        quote_spanned!(function.span()=> ::core::option::Option::Some(#number) => return #function(#(#args),*),)
    });
    let chosen = quote_spanned!(call.span()=> #call.body(const { &[#(#offered),*] }));
    quote!(match #chosen { #(#arms)* _ => {} })
}
