//! Rewrites loops, branches and jumps.
//!
//! Bodies stay inline, not in closures, so unrolled code borrows, returns and jumps as plain Rust does. A jump for a
//! run-time loop is recorded, and Rust then skips to the end of the innermost arm that is being captured.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::VisitMut;
use syn::{BinOp, Block, Expr, Ident, Label, Lifetime, Pat, Stmt};

use super::{Rewriter, local};
use crate::scopes::Changes;

/// A construct round the expression that is being visited.
pub enum Enclosing {
    /// A loop, with the span of its keyword if it is rewritten.
    Loop { id: usize, label: Lifetime, rewritten: Option<Span> },
    /// An arm of an `if`, and whether a jump leaves it.
    Arm { id: usize, span: Span, left: bool },
}

fn lifetime(role: &str, id: usize, span: Span) -> Lifetime {
    Lifetime::new(&format!("'__{role}{id}"), span)
}

impl Rewriter {
    pub(super) fn for_loop(&mut self, node: &mut syn::ExprForLoop) -> TokenStream {
        self.visit_expr_mut(&mut node.expr);
        let (span, mut names) = (node.for_token.span, Vec::new());
        axis_names(&node.pat, &mut names);
        let (id, label, mark) = self.open_loop(&mut node.label, span, true);
        self.scopes.declare(&node.pat, true);
        self.visit_block_mut(&mut node.body);
        let changes = self.close_loop(mark);
        let (source, pattern, body, item) = (&node.expr, &node.pat, &node.body, local("item", id, span));
        let start = quote_spanned!(span=> (#source).__into_loop(&[#(#names),*]));
        let driven = drive(id, span, &label, start, &changes, quote_spanned!(span=> let #pattern = #item; #body));
        let attributes = &node.attrs;
        quote!(#(#attributes)* #driven)
    }

    pub(super) fn while_loop(&mut self, node: &mut syn::ExprWhile) -> Option<TokenStream> {
        let span = node.while_token.span;
        if matches!(&*node.cond, Expr::Lit(syn::ExprLit { lit: syn::Lit::Bool(always), .. }) if always.value) {
            return Some(self.repeat(&mut node.label, span, None, &mut node.body));
        }
        if !has_let(&node.cond) {
            return Some(self.repeat(&mut node.label, span, Some(&mut node.cond), &mut node.body));
        }
        let (_, _, mark) = self.open_loop(&mut node.label, span, false);
        self.plain_condition(&mut node.cond);
        self.visit_block_mut(&mut node.body);
        self.close_loop(mark);
        None
    }

    /// A `loop` happens at run time, unless it has a value.
    pub(super) fn endless_loop(&mut self, node: &mut syn::ExprLoop) -> Option<TokenStream> {
        struct BreaksWithValue(bool);
        impl Visit<'_> for BreaksWithValue {
            fn visit_expr_break(&mut self, node: &syn::ExprBreak) {
                self.0 |= node.expr.is_some();
            }
        }
        let (span, mut has_value) = (node.loop_token.span, BreaksWithValue(false));
        visit::visit_block(&mut has_value, &node.body);
        if !has_value.0 {
            return Some(self.repeat(&mut node.label, span, None, &mut node.body));
        }
        let (_, _, mark) = self.open_loop(&mut node.label, span, false);
        self.visit_block_mut(&mut node.body);
        self.close_loop(mark);
        None
    }

    fn repeat(
        &mut self,
        label: &mut Option<Label>,
        span: Span,
        condition: Option<&mut Expr>,
        body: &mut Block,
    ) -> TokenStream {
        let (id, label, mark) = self.open_loop(label, span, true);
        let condition = match condition {
            Some(condition) => {
                self.visit_expr_mut(condition);
                condition.to_token_stream()
            }
            None => quote_spanned!(span=> ::tilekiln::kernel::Tile::from(true)),
        };
        self.visit_block_mut(body);
        let changes = self.close_loop(mark);
        let (driver, carried) = (local("loop", id, span), changes.carried(&local("stage", id, span)));
        let (start, holds) = (quote_spanned!(span=> ::tilekiln::__private::While::default()), local("holds", id, span));
        let body = quote_spanned! {span=>
            let #holds = #condition;
            if !#driver.test(#holds, #carried) { break #label; }
            #body
        };
        drive(id, span, &label, start, &changes, body)
    }

    /// Every loop gets a label, because Rust wants one on a jump that leaves a labelled block.
    fn open_loop(&mut self, label: &mut Option<Label>, span: Span, rewritten: bool) -> (usize, Lifetime, usize) {
        let id = self.next_id();
        let label =
            label.get_or_insert_with(|| Label { name: lifetime("loop", id, span), colon_token: Default::default() });
        self.enclosing.push(Enclosing::Loop { id, label: label.name.clone(), rewritten: rewritten.then_some(span) });
        self.scopes.open();
        (id, label.name.clone(), self.scopes.mark())
    }

    fn close_loop(&mut self, mark: usize) -> Changes {
        self.enclosing.pop();
        self.scopes.unwind(mark);
        self.scopes.close()
    }

    pub(super) fn break_jump(&mut self, node: &mut syn::ExprBreak) -> Option<TokenStream> {
        if let Some(value) = &mut node.expr {
            self.visit_expr_mut(value);
        }
        self.jump(&mut node.label, node.break_token.span, node.expr.is_none().then_some("Break"))
    }

    pub(super) fn continue_jump(&mut self, node: &mut syn::ExprContinue) -> Option<TokenStream> {
        self.jump(&mut node.label, node.continue_token.span, Some("Continue"))
    }

    /// With no `kind`, the jump stays Rust's own.
    fn jump(&mut self, wanted: &mut Option<Lifetime>, span: Span, kind: Option<&str>) -> Option<TokenStream> {
        let is_target = |construct: &Enclosing| match construct {
            Enclosing::Loop { label, .. } => wanted.as_ref().is_none_or(|wanted| wanted.ident == label.ident),
            Enclosing::Arm { .. } => false,
        };
        let position = self.enclosing.iter().rposition(is_target)?;
        let (outer, crossed) = self.enclosing.split_at_mut(position + 1);
        let Enclosing::Loop { id, label, rewritten } = &outer[position] else { return None };
        *wanted = Some(label.clone());
        let (keyword, kind) = (rewritten.as_ref().copied()?, kind?);
        let mut skips = Vec::new();
        for construct in crossed.iter_mut().rev() {
            if let Enclosing::Arm { id, span, left } = construct {
                let (branch, arm) = (local("branch", *id, *span), lifetime("arm", *id, *span));
                skips.push(quote!(if #branch.is_forked() { break #arm ::core::option::Option::None }));
                *left = true;
            }
        }
        let (driver, carried) = (local("loop", *id, keyword), local("carried", *id, keyword));
        let plain = if kind == "Break" { quote_spanned!(span=> break #label) } else { quote!(continue #label) };
        let kind = Ident::new(kind, span);
        let record = quote_spanned! {span=>
            ::tilekiln::__private::jump(
                ::tilekiln::__private::Loop::target(&#driver), ::tilekiln::__private::ExitKind::#kind, #carried!(),
            )
        };
        Some(quote!({ if #record { #(#skips)* continue #label } #plain }))
    }

    pub(super) fn branch(&mut self, node: &mut syn::ExprIf) -> Option<TokenStream> {
        if has_let(&node.cond) {
            let mark = self.scopes.mark();
            self.plain_condition(&mut node.cond);
            self.visit_block_mut(&mut node.then_branch);
            self.scopes.unwind(mark);
            if let Some((_, otherwise)) = &mut node.else_branch {
                self.visit_expr_mut(otherwise);
                into_block(otherwise);
            }
            return None;
        }
        let otherwise = node.else_branch.as_ref().map(|(_, otherwise)| &**otherwise);
        let diverging = [block_diverges(&node.then_branch), otherwise.is_some_and(diverges)];
        let lends = block_lends(&node.then_branch) || otherwise.is_some_and(lends);
        self.visit_expr_mut(&mut node.cond);
        let (id, span) = (self.next_id(), node.if_token.span);
        self.scopes.open();
        self.enclosing.push(Enclosing::Arm { id, span, left: false });
        self.visit_block_mut(&mut node.then_branch);
        if let Some((_, otherwise)) = &mut node.else_branch {
            self.visit_expr_mut(otherwise);
            into_block(otherwise);
        }
        let left = matches!(self.enclosing.pop(), Some(Enclosing::Arm { left: true, .. }));
        let changes = self.scopes.close();
        let otherwise = node.else_branch.as_ref().map_or(quote_spanned!(span=> {}), |(_, arm)| arm.to_token_stream());
        let (condition, then, attributes) = (&node.cond, &node.then_branch, &node.attrs);
        if changes.initializes {
            // Only Rust's own `if` lets rustc see that each path sets the variable once.
            let condition = quote_spanned!(condition.span()=> ::tilekiln::__private::initializing(#condition));
            if left {
                let message = "an `if` that gives a variable its first value cannot jump here; write `let x = if ..`";
                return Some(syn::Error::new(span, message).into_compile_error());
            }
            return Some(quote!(#(#attributes)* if #condition #then else #otherwise));
        }
        if lends && !left {
            // A fork would borrow the variable again while the value holds it.
            let condition = quote_spanned!(condition.span()=> ::tilekiln::__private::lending(#condition));
            return Some(quote!(#(#attributes)* if #condition #then else #otherwise));
        }
        // If both arms jump, what follows is dead, and any jump will do to end it.
        let dead_end = if left { self.jump(&mut self.innermost_rewritten(), span, Some("Continue")) } else { None };
        let forked = fork(id, span, condition, [then.to_token_stream(), otherwise], &changes, diverging, dead_end);
        Some(quote!(#(#attributes)* #forked))
    }

    fn innermost_rewritten(&self) -> Option<Lifetime> {
        self.enclosing.iter().rev().find_map(|construct| match construct {
            Enclosing::Loop { label, rewritten: Some(_), .. } => Some(label.clone()),
            _ => None,
        })
    }
}

fn drive(
    id: usize,
    span: Span,
    label: &Lifetime,
    start: TokenStream,
    changes: &Changes,
    body: TokenStream,
) -> TokenStream {
    let [driver, stage, held, item, list] =
        ["loop", "stage", "held", "item", "carried"].map(|role| local(role, id, span));
    let (carried, holds) = (changes.carried(&stage), changes.held(&stage, span, true));
    let passed = changes.passed(&stage);
    // A jump lists the variables through a macro, whose hygiene sees past any that the body shadows.
    quote_spanned! {span=>
        match #start {
            mut #driver => {
                let #stage = ::tilekiln::__private::Loop::stage(&#driver);
                #passed
                let #held = #holds;
                macro_rules! #list { () => { #carried } }
                #label: loop {
                    let ::core::option::Option::Some(#item) = ::tilekiln::__private::Loop::next(&mut #driver, #carried)
                    else { break #label };
                    #body
                }
                ::tilekiln::__private::release(&#held);
            }
        }
    }
}

/// An `if` whose parts have been rewritten. `dead_end` is what follows when both arms have jumped.
pub fn fork(
    id: usize,
    span: Span,
    condition: &Expr,
    arms: [TokenStream; 2],
    changes: &Changes,
    diverging: [bool; 2],
    dead_end: Option<TokenStream>,
) -> TokenStream {
    let [branch, stage, held, yes, no] = ["branch", "stage", "held", "yes", "no"].map(|role| local(role, id, span));
    let (carried, holds, label) =
        (changes.carried(&stage), changes.held(&stage, span, false), lifetime("arm", id, span));
    let (some, none) = (quote!(::core::option::Option::Some), quote!(::core::option::Option::None));
    let [then, otherwise] = arms;
    let joined = quote_spanned!(span=> #branch.join(#yes, #no, #carried));
    let dead_end = dead_end.unwrap_or_else(|| quote!(::core::unreachable!()));
    let unify = diverging.contains(&true).then(|| quote!(::tilekiln::__private::same(&#yes, &#no);));
    let result = match diverging {
        [true, true] => quote!(let _: &::core::option::Option<()> = &#yes; let _ = #joined; #dead_end),
        _ => quote!(let #some(#yes) = #joined else { #dead_end }; #yes),
    };
    quote_spanned! {span=>
        match ::tilekiln::__private::branch(#condition) {
            mut #branch => {
                let #stage = #branch.stage();
                let #held = #holds;
                let #yes = if #branch.enter(true, #carried) { #label: { #some(#then) } } else { #none };
                let #no = if #branch.enter(false, #carried) { #label: { #some(#otherwise) } } else { #none };
                ::tilekiln::__private::release(&#held);
                #unify
                #result
            }
        }
    }
}

/// Keeps what follows `else` a block, now that it may have been rewritten.
fn into_block(otherwise: &mut Expr) {
    if !matches!(otherwise, Expr::Block(_)) {
        let stmts = vec![Stmt::Expr(otherwise.clone(), None)];
        let block = Block { brace_token: Default::default(), stmts };
        *otherwise = Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block });
    }
}

fn axis_names(pattern: &Pat, names: &mut Vec<String>) {
    match pattern {
        Pat::Ident(binding) => names.push(binding.ident.unraw().to_string()),
        Pat::Tuple(tuple) => tuple.elems.iter().for_each(|part| axis_names(part, names)),
        Pat::Paren(inner) => axis_names(&inner.pat, names),
        _ => names.push("_".into()),
    }
}

fn has_let(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => has_let(&chain.right) || has_let(&chain.left),
        _ => false,
    }
}

fn block_lends(block: &Block) -> bool {
    matches!(block.stmts.last(), Some(Stmt::Expr(last, None)) if lends(last))
}

/// Whether an expression's value plainly holds a `&mut`, which no run-time `if` can choose.
fn lends(expr: &Expr) -> bool {
    match expr {
        Expr::Reference(borrow) => borrow.mutability.is_some(),
        Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
            elems.iter().any(lends)
        }
        Expr::Paren(inner) => lends(&inner.expr),
        Expr::Block(inner) => block_lends(&inner.block),
        Expr::If(node) => block_lends(&node.then_branch) || node.else_branch.as_ref().is_some_and(|arm| lends(&arm.1)),
        _ => false,
    }
}

fn block_diverges(block: &Block) -> bool {
    match block.stmts.last() {
        Some(Stmt::Expr(last, _)) => diverges(last),
        Some(Stmt::Macro(last)) => is_panic(&last.mac),
        _ => false,
    }
}

/// Whether an expression plainly never has a value, so that inference would find no type for it.
fn diverges(expr: &Expr) -> bool {
    match expr {
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => true,
        Expr::Macro(call) => is_panic(&call.mac),
        Expr::Block(inner) => inner.label.is_none() && block_diverges(&inner.block),
        Expr::If(node) => {
            block_diverges(&node.then_branch) && node.else_branch.as_ref().is_some_and(|arm| diverges(&arm.1))
        }
        Expr::Match(node) => node.arms.iter().all(|arm| diverges(&arm.body)),
        _ => false,
    }
}

fn is_panic(call: &syn::Macro) -> bool {
    let names = ["panic", "unreachable", "unimplemented", "todo"];
    call.path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
}
