//! Rewrites the syntax that a library cannot overload into calls: loops, branches, jumps, comparisons, ranges and
//! assertions. Each call does what Rust would for Rust values, and records IR for tiles.
//!
//! The output carries the user's spans, so that `#[track_caller]` and rustc's errors point at the user's line.

mod control;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, FnArg, Ident, Macro, Pat, RangeLimits, Signature, Stmt, Token};

use crate::scopes::{Effect, Scopes};

/// Methods of arrays that change elements.
const ASSIGNING: &[&str] = &[
    "iter_mut",
    "each_mut",
    "as_mut",
    "as_mut_slice",
    "chunks_mut",
    "chunks_exact_mut",
    "split_at_mut",
    "swap",
    "fill",
    "reverse",
    "rotate_left",
    "rotate_right",
    "copy_from_slice",
];
/// Methods of tensors that take `&mut self`, apart from the atomics.
const STORING: &[&str] = &["store", "scatter"];
/// Macros of the standard library that change none of their arguments.
const READING: &[&str] =
    &["vec", "format", "matches", "panic", "unreachable", "eprint", "eprintln", "dbg", "stringify", "concat", "cfg"];

/// Allows the lints that the output would set off, since it passes for the user's code.
pub fn lints() -> TokenStream {
    quote! {
        #[allow(unreachable_code, unused_braces, unused_parens, unused_labels, unused_macros)]
        #[allow(clippy::needless_borrow, clippy::never_loop, clippy::let_unit_value, clippy::unit_arg)]
        #[allow(clippy::diverging_sub_expression, clippy::double_parens, clippy::while_let_loop)]
        #[allow(clippy::unnecessary_cast, clippy::blocks_in_conditions, clippy::redundant_closure)]
    }
}

/// The statements of a function's rewritten body.
pub fn body(signature: &Signature, block: &mut Block) -> TokenStream {
    let mut rewriter = Rewriter::default();
    for input in &signature.inputs {
        match input {
            FnArg::Typed(typed) => rewriter.scopes.declare(&Pat::Type(typed.clone()), true),
            FnArg::Receiver(this) => {
                rewriter.scopes.bind(&this.self_token.into(), this.mutability.is_some(), Some(&this.ty), true);
            }
        }
    }
    rewriter.visit_block_mut(block);
    let stmts = &block.stmts;
    quote! {
        #[allow(unused_imports)]
        use ::tilekiln::__private::methods::*;
        #(#stmts)*
    }
}

#[derive(Default)]
struct Rewriter {
    scopes: Scopes,
    /// The loops and arms that a jump from here would leave, outermost first.
    enclosing: Vec<control::Enclosing>,
    constructs: usize,
}

impl VisitMut for Rewriter {
    // Items, types and patterns hold only constant expressions, which must stay as they are.
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
    fn visit_pat_mut(&mut self, _: &mut Pat) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        let mark = self.scopes.mark();
        visit_mut::visit_block_mut(self, block);
        self.scopes.unwind(mark);
    }

    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::Local(local) => {
                if let Some(init) = &mut local.init {
                    self.visit_local_init_mut(init);
                    label(&local.pat, &mut init.expr);
                }
                self.scopes.declare(&local.pat, local.init.is_some());
            }
            Stmt::Macro(call) => {
                if let Some(tokens) = self.macro_call(&call.mac) {
                    let attributes = &call.attrs;
                    *stmt = Stmt::Expr(Expr::Verbatim(quote!(#(#attributes)* #tokens)), call.semi_token);
                }
            }
            _ => visit_mut::visit_stmt_mut(self, stmt),
        }
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        let mark = self.scopes.mark();
        self.scopes.declare(&arm.pat, true);
        if let Some((_, guard)) = &mut arm.guard {
            self.plain_condition(guard);
        }
        self.visit_expr_mut(&mut arm.body);
        arm.comma = Some(Default::default());
        self.scopes.unwind(mark);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.note_effects(expr);
        let rewritten = match expr {
            Expr::Const(_) => None,
            Expr::Repeat(repeat) => return self.visit_expr_mut(&mut repeat.expr),
            Expr::Closure(closure) => {
                let (mark, enclosing) = (self.scopes.mark(), std::mem::take(&mut self.enclosing));
                closure.inputs.iter().for_each(|input| self.scopes.declare(input, true));
                self.visit_expr_mut(&mut closure.body);
                self.enclosing = enclosing;
                return self.scopes.unwind(mark);
            }
            Expr::Let(binding) => {
                self.visit_expr_mut(&mut binding.expr);
                return self.scopes.declare(&binding.pat, true);
            }
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::ForLoop(node) => Some(self.for_loop(node)),
            Expr::While(node) => self.while_loop(node),
            Expr::Loop(node) => self.endless_loop(node),
            Expr::If(node) => self.branch(node),
            Expr::Break(node) => self.break_jump(node),
            Expr::Continue(node) => self.continue_jump(node),
            Expr::Binary(node) if matches!(node.op, BinOp::And(_) | BinOp::Or(_)) => Some(self.logic(node)),
            _ => {
                visit_mut::visit_expr_mut(self, expr);
                operator(expr)
            }
        };
        if let Some(tokens) = rewritten {
            *expr = Expr::Verbatim(tokens);
        }
    }
}

impl Rewriter {
    fn note_effects(&mut self, expr: &Expr) {
        match expr {
            Expr::Assign(assign) => self.scopes.note(&assign.left, Effect::Assign),
            Expr::Binary(binary) if is_assignment(binary.op) => self.scopes.note(&binary.left, Effect::Assign),
            Expr::Reference(borrow) if borrow.mutability.is_some() => self.scopes.note(&borrow.expr, Effect::Assign),
            Expr::ForLoop(node) => self.scopes.note(&node.expr, Effect::Pass),
            Expr::Call(call) => {
                self.scopes.note(&call.func, Effect::Call);
                call.args.iter().for_each(|arg| self.scopes.note(arg, Effect::Pass));
            }
            Expr::MethodCall(call) => {
                let effect = match call.method.to_string().as_str() {
                    method if STORING.contains(&method) || method.starts_with("atomic_") => Effect::Store,
                    method if ASSIGNING.contains(&method) || method.ends_with("_assign") => Effect::AssignPart,
                    _ => Effect::Call,
                };
                self.scopes.note(&call.receiver, effect);
                call.args.iter().for_each(|arg| self.scopes.note(arg, Effect::Pass));
            }
            _ => {}
        }
    }

    /// A condition that only Rust can test, because it may hold `let`.
    fn plain_condition(&mut self, condition: &mut Expr) {
        match condition {
            Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => {
                self.plain_condition(&mut chain.left);
                self.plain_condition(&mut chain.right);
            }
            _ => self.visit_expr_mut(condition),
        }
    }

    fn logic(&mut self, node: &mut syn::ExprBinary) -> TokenStream {
        let (span, settles) = (node.op.span(), matches!(node.op, BinOp::Or(_)));
        self.visit_expr_mut(&mut node.left);
        self.scopes.open();
        self.visit_expr_mut(&mut node.right);
        let (changes, left, right) = (self.scopes.close(), &node.left, &node.right);
        if changes.assigns() {
            // Only a branch carries variables.
            let (right, settled) = (quote!({ #right }), quote!({ #settles }));
            let arms = if settles { [settled, right] } else { [right, settled] };
            let id = self.next_id();
            return control::fork(id, span, left, arms, &changes, [false; 2], None);
        }
        let (logic, result) = (local("logic", 0, span), local("right", 0, span));
        let (some, none) = (quote!(::core::option::Option::Some), quote!(::core::option::Option::None));
        quote_spanned! {span=>
            (match ::tilekiln::__private::Logic::new(#left, #settles) {
                #logic => {
                    let #result = if #logic.needs_right() { #some(#right) } else { #none };
                    #logic.finish(#result)
                }
            })
        }
    }

    fn next_id(&mut self) -> usize {
        self.constructs += 1;
        self.constructs
    }

    fn macro_call(&mut self, call: &Macro) -> Option<TokenStream> {
        let (name, span) = (call.path.segments.last()?.ident.to_string(), call.path.span());
        let comparison = match name.strip_prefix("debug_").unwrap_or(&name) {
            "println" => return self.print(call),
            "print" => {
                let message = "a kernel's iterations run in any order, so it prints whole lines; use `println!`";
                return Some(syn::Error::new_spanned(&call.path, message).into_compile_error());
            }
            "assert" => None,
            "assert_eq" => Some(BinOp::Eq(Token![==](span))),
            "assert_ne" => Some(BinOp::Ne(Token![!=](span))),
            name if READING.contains(&name) => return None,
            _ => {
                self.note_mentions(call.tokens.clone());
                return None;
            }
        };
        let mut args = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).ok()?.into_iter();
        let mut condition = args.next()?;
        let mut text = source_text(&condition);
        if let Some(op) = comparison {
            let right = args.next()?;
            text = format!("{text} {} {}", op.to_token_stream(), source_text(&right));
            condition =
                Expr::Binary(syn::ExprBinary { attrs: Vec::new(), left: condition.into(), op, right: right.into() });
        }
        self.visit_expr_mut(&mut condition);
        let message = match args.len() {
            0 => quote!(::std::string::String::from(#text)),
            _ => quote!(::std::format!(#(#args),*)),
        };
        Some(quote_spanned!(span=> ::tilekiln::__private::assert(#condition, || #message)))
    }

    fn print(&mut self, call: &Macro) -> Option<TokenStream> {
        let mut args = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).ok()?;
        for arg in args.iter_mut().skip(1) {
            self.visit_expr_mut(if let Expr::Assign(named) = arg { &mut named.right } else { arg });
        }
        let line = if args.is_empty() { quote!("") } else { args.into_token_stream() };
        Some(quote_spanned!(call.path.span()=> ::tilekiln::__private::print(::std::format_args!(#line))))
    }

    fn note_mentions(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.note_mentions(group.stream()),
                TokenTree::Ident(name) => {
                    let path = syn::ExprPath { attrs: Vec::new(), qself: None, path: name.into() };
                    self.scopes.note(&Expr::Path(path), Effect::Mention);
                }
                _ => {}
            }
        }
    }
}

/// An expression as rustc prints it.
fn source_text(expr: &Expr) -> String {
    let mut text = expr.to_token_stream().to_string();
    for (spaced, tight) in [(" . ", "."), (" :: ", "::"), (" ,", ",")] {
        text = text.replace(spaced, tight);
    }
    text
}

/// A variable of the output, which the user's code does not name.
fn local(role: &str, id: usize, span: Span) -> Ident {
    Ident::new(&format!("__{role}{id}"), span)
}

fn is_assignment(op: BinOp) -> bool {
    use BinOp::*;
    matches!(op, AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_))
        || matches!(op, BitXorAssign(_) | BitAndAssign(_) | BitOrAssign(_) | ShlAssign(_) | ShrAssign(_))
}

/// A comparison or a range, whose operands have been rewritten.
fn operator(expr: &Expr) -> Option<TokenStream> {
    let (left, right, span, call) = match expr {
        Expr::Binary(node) => {
            let span = node.op.span();
            let (method, op) = match node.op {
                BinOp::Eq(_) => ("equal", "Eq"),
                BinOp::Ne(_) => ("equal", "Ne"),
                BinOp::Lt(_) => ("order", "Lt"),
                BinOp::Le(_) => ("order", "Le"),
                BinOp::Gt(_) => ("order", "Gt"),
                BinOp::Ge(_) => ("order", "Ge"),
                _ => return None,
            };
            let (method, op) = (Ident::new(method, span), Ident::new(op, span));
            (&node.left, &node.right, span, quote_spanned!(span=> #method(::tilekiln::__private::CompareOp::#op)))
        }
        Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
            let span = limits.span();
            let method = if matches!(limits, RangeLimits::HalfOpen(_)) { "range" } else { "range_inclusive" };
            let method = Ident::new(method, span);
            (start, end, span, quote_spanned!(span=> #method()))
        }
        _ => return None,
    };
    if matches!((&**left, &**right), (Expr::Lit(_), Expr::Lit(_))) {
        return None;
    }
    Some(quote_spanned!(span=> (&&&::tilekiln::__private::Operands(&(#left), &(#right))).__stage().#call))
}

/// Passes the names in a `let` to the temps and whole axes that it binds.
fn label(pattern: &Pat, init: &mut Expr) {
    match (pattern, &mut *init) {
        (Pat::Type(typed), _) => label(&typed.pat, init),
        (Pat::Tuple(patterns), Expr::Tuple(parts)) if patterns.elems.len() == parts.elems.len() => {
            patterns.elems.iter().zip(&mut parts.elems).for_each(|(pattern, part)| label(pattern, part));
        }
        (Pat::Ident(binding), Expr::Call(call)) => {
            if let Expr::Path(callee) = &*call.func
                && callee.path.segments.last().is_some_and(|last| last.ident == "temp" || last.ident == "whole")
            {
                let name = binding.ident.unraw().to_string();
                *init =
                    Expr::Verbatim(quote_spanned!(binding.ident.span()=> ::tilekiln::__private::label(#name, #call)));
            }
        }
        _ => {}
    }
}
