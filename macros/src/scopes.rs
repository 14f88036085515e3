//! Tracks which outer variables each loop and branch may change, from syntax alone.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Expr, Ident, Pat, PatIdent, Type, UnOp};

use crate::declaration::tensor_path;

/// The variables in scope, and the constructs that are open.
#[derive(Default)]
pub struct Scopes {
    bindings: Vec<Binding>,
    /// For each construct, how many bindings are older than it, and what it does to those.
    constructs: Vec<(usize, Changes)>,
}

struct Binding {
    name: Ident,
    kind: Kind,
    initialized: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Mutable,
    /// Declared as `&mut` to anything but a tensor.
    Exclusive,
}

/// What an expression may do to a place.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Assign,
    /// Changes its elements. It may be an array or a reference to one.
    AssignPart,
    /// Calls something that could take it by `&mut`.
    Call,
    /// The same for a variable that is not `mut`, which changes it only if it is itself a `&mut`.
    CallThrough,
    /// Passes it on, which changes it only if it is itself a `&mut`.
    Pass,
    /// Names it in a macro that is not known.
    Mention,
    /// Stores to a tensor in it.
    Store,
}

/// What one construct does to variables from outside it.
#[derive(Default)]
pub struct Changes {
    uses: Vec<Use>,
    /// Whether it gives a variable its first value.
    pub initializes: bool,
}

#[derive(Clone)]
struct Use {
    /// The binding's number, then the fields.
    path: (usize, Vec<String>),
    effect: Effect,
    place: TokenStream,
    span: Span,
}

impl Use {
    fn contains(&self, other: &Use) -> bool {
        self.path.0 == other.path.0 && other.path.1.starts_with(&self.path.1)
    }

    fn assigns(&self) -> bool {
        matches!(self.effect, Effect::Assign | Effect::AssignPart)
    }
}

impl Scopes {
    pub fn mark(&self) -> usize {
        self.bindings.len()
    }

    pub fn unwind(&mut self, mark: usize) {
        self.bindings.truncate(mark);
    }

    pub fn declare(&mut self, pattern: &Pat, initialized: bool) {
        struct Names<'a>(Vec<&'a PatIdent>);
        impl<'a> Visit<'a> for Names<'a> {
            fn visit_pat_ident(&mut self, pattern: &'a PatIdent) {
                self.0.push(pattern);
                syn::visit::visit_pat_ident(self, pattern);
            }
        }
        let mut names = Names(Vec::new());
        names.visit_pat(pattern);
        let declared = if let Pat::Type(typed) = pattern { Some(&*typed.ty) } else { None };
        for name in names.0 {
            self.bind(&name.ident, name.mutability.is_some(), declared, initialized);
        }
    }

    pub fn bind(&mut self, name: &Ident, mutable: bool, declared: Option<&Type>, initialized: bool) {
        let kind = match declared {
            Some(Type::Reference(to)) if to.mutability.is_some() && tensor_path(&to.elem).is_none() => Kind::Exclusive,
            _ if mutable => Kind::Mutable,
            _ => Kind::Plain,
        };
        self.bindings.push(Binding { name: name.clone(), kind, initialized });
    }

    pub fn open(&mut self) {
        self.constructs.push((self.mark(), Changes::default()));
    }

    pub fn close(&mut self) -> Changes {
        self.constructs.pop().unwrap_or_default().1
    }

    /// Notes that the expression being visited has `effect` on the place that `target` names.
    pub fn note(&mut self, target: &Expr, mut effect: Effect) {
        let (mut fields, mut place, mut root) = (Vec::new(), target, target);
        let name = loop {
            root = match root {
                Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                    return elems.iter().filter(|_| effect == Effect::Assign).for_each(|part| self.note(part, effect));
                }
                Expr::Paren(syn::ExprParen { expr, .. })
                | Expr::Group(syn::ExprGroup { expr, .. })
                | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => expr,
                Expr::Field(field) => {
                    fields.insert(0, field.member.to_token_stream().to_string());
                    &field.base
                }
                Expr::Index(index) => {
                    (place, fields) = (&index.expr, Vec::new());
                    effect = if effect == Effect::Assign { Effect::AssignPart } else { effect };
                    &index.expr
                }
                Expr::Path(path) => match path.path.get_ident() {
                    Some(name) => break name,
                    None => return,
                },
                _ => return,
            };
        };
        let Some(number) = self.bindings.iter().rposition(|binding| binding.name == *name) else { return };
        let binding = &mut self.bindings[number];
        let effect = match (effect, binding.kind) {
            (Effect::Pass | Effect::Mention, Kind::Exclusive) if matches!(target, Expr::Path(_)) => Effect::AssignPart,
            (Effect::Mention, Kind::Mutable) => Effect::Assign,
            (Effect::Pass, _) if matches!(target, Expr::Path(_)) => Effect::Pass,
            (Effect::Pass | Effect::Mention, _) => return,
            (Effect::Call, Kind::Plain) => Effect::CallThrough,
            (effect, _) => effect,
        };
        let used = Use { path: (number, fields), effect, place: place.to_token_stream(), span: place.span() };
        // A variable cannot be borrowed before its first value, so no construct that is already open may list it.
        let first = !std::mem::replace(&mut binding.initialized, true);
        for (_, changes) in self.constructs.iter_mut().filter(|(older, _)| number < *older) {
            if first {
                changes.initializes = true;
                changes.uses.push(Use { path: (number, Vec::new()), effect: Effect::Mention, ..used.clone() });
            } else if !changes.uses.iter().any(|known| known.path == used.path && known.effect == effect) {
                changes.uses.push(used.clone());
            }
        }
    }
}

impl Changes {
    /// Whether some variable is assigned.
    pub fn assigns(&self) -> bool {
        self.uses.iter().any(Use::assigns)
    }

    fn usable(&self) -> impl Iterator<Item = &Use> {
        let unborn = |used: &Use| self.uses.iter().any(|other| other.effect == Effect::Mention && other.contains(used));
        self.uses.iter().filter(move |used| !unborn(used))
    }

    /// `&mut [carry(..), ..]`, with each place that is assigned and lies within no other.
    pub fn carried(&self, stage: &Ident) -> TokenStream {
        let mut outermost: Vec<&Use> = Vec::new();
        for used in self.usable().filter(|used| used.assigns()) {
            if !outermost.iter().any(|other| other.contains(used)) {
                outermost.retain(|other| !used.contains(other));
                outermost.push(used);
            }
        }
        let variables = outermost.iter().map(|Use { place, span, effect, .. }| {
            let name = place.to_string().replace([' ', '*'], "");
            let borrow = match effect {
                Effect::Assign => quote_spanned!(*span=> &mut #place),
                _ => quote_spanned!(*span=> (#place).__place()),
            };
            quote_spanned!(*span=> ::tilekiln::__private::carry(#stage, #name, #borrow))
        });
        quote::quote!(&mut [#(#variables),*])
    }

    /// A check of each variable that is passed on and not carried, since only its type tells whether it is a `&mut`.
    pub fn passed(&self, stage: &Ident) -> TokenStream {
        let carried = |used: &Use| self.uses.iter().any(|other| other.assigns() && other.contains(used));
        let passed = self.usable().filter(|used| used.effect == Effect::Pass && !carried(used));
        let check = |Use { place, span, .. }: &Use| {
            let name = place.to_string();
            quote_spanned!(*span=> ::tilekiln::__private::passed(&#place).check(#stage, #name);)
        };
        passed.map(check).collect()
    }

    /// `(hold(..), ..)`, with each place that only a call might change.
    ///
    /// A branch need not hold what it calls through: a tile from one of its arms is refused wherever else it is used.
    pub fn held(&self, stage: &Ident, span: Span, repeats: bool) -> TokenStream {
        let only = |used: &Use, effects: &[Effect]| {
            let mut meeting = self.uses.iter().filter(|other| other.contains(used) || used.contains(other));
            used.effect == effects[0] && meeting.all(|other| effects.contains(&other.effect))
        };
        let called =
            |used: &&Use| only(used, &[Effect::Call, Effect::Pass]) || (repeats && only(used, &[Effect::CallThrough]));
        let holds = self.usable().filter(called).map(|used| {
            let place = respan(used.place.clone(), span);
            quote_spanned!(span=> ::tilekiln::__private::hold(#stage, &#place))
        });
        quote::quote!((#(#holds,)*))
    }
}

/// The tokens, shown at the construct, so that rustc says that the borrow begins there.
fn respan(tokens: TokenStream, at: Span) -> TokenStream {
    let moved = tokens.into_iter().map(|mut token| {
        token.set_span(token.span().located_at(at));
        token
    });
    moved.collect()
}
