//! Reads a kernel's attribute and signature, and refuses what a kernel cannot be.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{
    Error, Expr, FnArg, GenericArgument, GenericParam, Ident, ItemFn, Pat, PatIdent, PathArguments, Result, Token, Type,
};

use crate::bodies::Body;

const MAX_INSTANCES: usize = 1024;
const MAX_PARAMETERS: usize = 128;

/// A kernel's declaration.
pub struct Declaration {
    pub function: ItemFn,
    pub params: Vec<Param>,
    /// The listed types, in the order of the function's generics.
    pub types: Vec<(Ident, Vec<Type>)>,
    /// The listed dimensions. `None` is the fallback, which comes last.
    pub dims: Vec<(Ident, Vec<Option<Expr>>)>,
    pub flags: Vec<(Ident, Vec<Expr>)>,
    pub hints: Vec<(Ident, Expr)>,
    pub bodies: Vec<Body>,
}

pub struct Param {
    pub pattern: PatIdent,
    pub kind: Kind,
}

pub enum Kind {
    /// `path` is how the user spelled `Tensor`.
    Tensor {
        path: syn::Path,
        writable: bool,
        element: Type,
        extents: Vec<Extent>,
    },
    Scalar(Type),
    Flag,
}

pub enum Extent {
    Named(Ident),
    Derived(Expr),
}

/// Parses the item under an attribute.
pub fn function(item: TokenStream, attribute: &str) -> Result<ItemFn> {
    match syn::parse2(item)? {
        syn::Item::Fn(mut function) => {
            // The body moves into another function, so what applied to it from inside now applies from outside.
            function.attrs.iter_mut().for_each(|attribute| attribute.style = syn::AttrStyle::Outer);
            Ok(function)
        }
        other => refuse(other, format!("`#[{attribute}]` belongs on a function with a body")),
    }
}

fn refuse<T>(tokens: impl ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

impl Declaration {
    pub fn parse(attribute: TokenStream, item: TokenStream) -> Result<Declaration> {
        let function = function(item, "kernel")?;
        check_plain(&function.sig)?;
        let params = function.sig.inputs.iter().map(param).collect::<Result<_>>()?;
        let mut declaration = Declaration {
            function,
            params,
            types: Vec::new(),
            dims: Vec::new(),
            flags: Vec::new(),
            hints: Vec::new(),
            bodies: Vec::new(),
        };
        let mut listed = Vec::new();
        for option in Punctuated::<Setting, Token![,]>::parse_terminated.parse2(attribute)? {
            match option {
                Setting::Tile(hints) => declaration.hints.extend(hints),
                Setting::Body(body) => body.add_to(&mut declaration.bodies)?,
                Setting::List(name, _) if listed.contains(&name) => {
                    return refuse(&name, format!("`{name}` is listed twice"));
                }
                Setting::List(name, values) => {
                    listed.push(name.clone());
                    declaration.list(name, values)?;
                }
            }
        }
        declaration.check()?;
        Ok(declaration)
    }

    /// Each named dimension, with the parameter, position and rank at which it first stands.
    pub fn named_dims(&self) -> Vec<(&Ident, usize, usize, usize)> {
        let mut dims: Vec<(&Ident, _, _, _)> = Vec::new();
        for (number, param) in self.params.iter().enumerate() {
            let Kind::Tensor { extents, .. } = &param.kind else { continue };
            for (position, extent) in extents.iter().enumerate() {
                if let Extent::Named(name) = extent
                    && dims.iter().all(|dim| dim.0 != name)
                {
                    dims.push((name, number, position, extents.len()));
                }
            }
        }
        dims
    }

    fn list(&mut self, name: Ident, values: TokenStream) -> Result<()> {
        fn parse<T: Parse + ToTokens>(name: &Ident, values: TokenStream) -> Result<Vec<T>> {
            let values: Vec<T> = Punctuated::<T, Token![,]>::parse_terminated.parse2(values)?.into_iter().collect();
            if values.is_empty() || values.len() > MAX_INSTANCES {
                return refuse(name, format!("`{name}` must list between 1 and {MAX_INSTANCES} values"));
            }
            let mut seen = std::collections::BTreeSet::new();
            match values.iter().find(|value| !seen.insert(value.to_token_stream().to_string())) {
                Some(repeated) => refuse(repeated, format!("`{name}` lists this value twice")),
                None => Ok(values),
            }
        }
        let is_bool = |kind: &Kind| matches!(kind, Kind::Scalar(scalar) if is_named(scalar, "bool"));
        if self.function.sig.generics.type_params().any(|param| param.ident == name) {
            let types: Vec<Type> = parse(&name, values)?;
            if let Some(fallback) = types.iter().find(|listed| matches!(listed, Type::Infer(_))) {
                return refuse(fallback, "only a dimension has a run-time fallback; list each type");
            }
            self.types.push((name, types));
        } else if self.named_dims().iter().any(|dim| *dim.0 == name) {
            let mut sizes: Vec<_> = parse(&name, values)?
                .into_iter()
                .map(|size| (!matches!(size, Expr::Infer(_))).then_some(size))
                .collect();
            sizes.sort_by_key(Option::is_none);
            self.dims.push((name, sizes));
        } else if let Some(param) = self.params.iter_mut().find(|p| p.pattern.ident == name && is_bool(&p.kind)) {
            param.kind = Kind::Flag;
            let values = parse(&name, values)?;
            self.flags.push((name, values));
        } else {
            return refuse(&name, format!("`{name}` is not a type parameter, a dimension or a `bool` parameter"));
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        let signature = &self.function.sig;
        if !self.params.iter().any(|param| matches!(param.kind, Kind::Tensor { .. })) {
            return refuse(&signature.ident, "a kernel needs a tensor parameter, which tells it the device");
        }
        if self.params.len() > MAX_PARAMETERS {
            return refuse(&signature.ident, format!("a kernel has at most {MAX_PARAMETERS} parameters"));
        }
        let generics: Vec<&Ident> = signature.generics.type_params().map(|param| &param.ident).collect();
        for &name in &generics {
            if self.types.iter().all(|listed| listed.0 != *name) {
                return refuse(
                    name,
                    format!("list the types to compile `{name}` for: `#[kernel({name} = [f32, f16])]`"),
                );
            }
            let names_it = |param: &Param| match &param.kind {
                Kind::Tensor { element, .. } | Kind::Scalar(element) => is_named(element, &name.to_string()),
                Kind::Flag => false,
            };
            if !self.params.iter().any(names_it) {
                return refuse(name, format!("no parameter has type `{name}`, so a launch could not choose it"));
            }
        }
        for (name, ..) in self.named_dims() {
            if generics.contains(&name) || self.params.iter().any(|param| param.pattern.ident == *name) {
                return refuse(name, format!("`{name}` names both a dimension and a parameter; rename one"));
            }
        }
        self.types.sort_by_key(|listed| generics.iter().position(|&name| *name == listed.0));
        let counts = self.types.iter().map(|l| l.1.len()).chain(self.dims.iter().map(|l| l.1.len()));
        let count = counts.chain(self.flags.iter().map(|l| l.1.len())).fold(1, usize::saturating_mul);
        if count > MAX_INSTANCES {
            return refuse(&signature.ident, format!("this kernel has {count} instances; the most is {MAX_INSTANCES}"));
        }
        Ok(())
    }
}

fn check_plain(signature: &syn::Signature) -> Result<()> {
    let qualified = signature.constness.is_some() || signature.asyncness.is_some() || signature.unsafety.is_some();
    if qualified || signature.abi.is_some() || signature.variadic.is_some() {
        return refuse(signature.fn_token, "a kernel is a plain `fn`, without `const`, `async`, `unsafe` or `extern`");
    }
    if let syn::ReturnType::Type(_, result) = &signature.output {
        return refuse(result, "a kernel returns nothing; store the result in a `&mut Tensor` parameter");
    }
    match signature.generics.params.iter().find(|param| !matches!(param, GenericParam::Type(_))) {
        Some(param) => {
            refuse(param, "a kernel is generic only over types; list a dimension instead: `#[kernel(D = [64])]`")
        }
        None => Ok(()),
    }
}

/// A type without the invisible groups that `macro_rules!` puts round it.
fn ungroup(mut declared: &Type) -> &Type {
    while let Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) = declared {
        declared = elem;
    }
    declared
}

fn is_named(declared: &Type, name: &str) -> bool {
    matches!(ungroup(declared), Type::Path(path) if path.path.is_ident(name))
}

/// The path of `Tensor<..>`, if that is the type.
pub fn tensor_path(declared: &Type) -> Option<&syn::Path> {
    let Type::Path(path) = ungroup(declared) else { return None };
    path.path.segments.last().is_some_and(|segment| segment.ident == "Tensor").then_some(&path.path)
}

fn param(input: &FnArg) -> Result<Param> {
    const TENSOR: &str = "a tensor parameter is `&Tensor<T, ..>` or `&mut Tensor<T, ..>`, with its dimensions";
    let FnArg::Typed(typed) = input else { return refuse(input, "a kernel is a free function, without `self`") };
    let pattern = match &*typed.pat {
        Pat::Ident(pattern) if pattern.by_ref.is_none() && pattern.subpat.is_none() => pattern.clone(),
        other => return refuse(other, "a kernel's parameter is a plain name"),
    };
    let kind = match ungroup(&typed.ty) {
        Type::Reference(reference) => {
            let Some(mut path) = tensor_path(&reference.elem).cloned() else { return refuse(reference, TENSOR) };
            let arguments = path.segments.last_mut().map(|segment| std::mem::take(&mut segment.arguments));
            let Some(PathArguments::AngleBracketed(arguments)) = arguments else { return refuse(reference, TENSOR) };
            let mut arguments = arguments.args.into_iter();
            let Some(GenericArgument::Type(element)) = arguments.next() else { return refuse(reference, TENSOR) };
            let extents = arguments.map(extent).collect::<Result<_>>()?;
            Kind::Tensor { path, writable: reference.mutability.is_some(), element, extents }
        }
        declared if tensor_path(declared).is_some() => return refuse(declared, TENSOR),
        Type::Path(path) if path.path.segments.iter().all(|segment| segment.arguments.is_none()) => {
            if path.path.is_ident("usize") || path.path.is_ident("isize") {
                return refuse(path, "a scalar parameter has the same width on every device; use `i32` or `i64`");
            }
            Kind::Scalar((*typed.ty).clone())
        }
        other => {
            return refuse(other, "a kernel takes `&Tensor<T, ..>`, `&mut Tensor<T, ..>` and scalars such as `f32`");
        }
    };
    Ok(Param { pattern, kind })
}

fn extent(argument: GenericArgument) -> Result<Extent> {
    match &argument {
        GenericArgument::Const(size) => return Ok(Extent::Derived(size.clone())),
        GenericArgument::Type(declared) => {
            if let Type::Path(path) = ungroup(declared)
                && let Some(name) = path.path.get_ident()
            {
                return Ok(Extent::Named(name.clone()));
            }
        }
        _ => {}
    }
    refuse(argument, "a dimension is a name, a literal, or an expression in braces such as `{ K / 32 }`")
}

/// One of the attribute's arguments.
enum Setting {
    List(Ident, TokenStream),
    Tile(Vec<(Ident, Expr)>),
    Body(Body),
}

impl Parse for Setting {
    fn parse(input: ParseStream<'_>) -> Result<Setting> {
        let (name, content): (Ident, _);
        name = input.parse()?;
        if name == "tile" && input.peek(syn::token::Paren) {
            syn::parenthesized!(content in input);
            return Ok(Setting::Tile(content.parse_terminated(hint, Token![,])?.into_iter().collect()));
        }
        if name == "body" && input.peek(syn::token::Paren) {
            syn::parenthesized!(content in input);
            return Ok(Setting::Body(content.parse()?));
        }
        if input.parse::<Option<Token![=]>>()?.is_none() || !input.peek(syn::token::Bracket) {
            return refuse(&name, format!("expected a list, as in `{name} = [a, b]`, or `tile(m = 128)`"));
        }
        syn::bracketed!(content in input);
        Ok(Setting::List(name, content.parse()?))
    }
}

fn hint(input: ParseStream<'_>) -> Result<(Ident, Expr)> {
    let (name, _, size): (Ident, Token![=], Expr) = (input.parse()?, input.parse()?, input.parse()?);
    Ok((name, size))
}
