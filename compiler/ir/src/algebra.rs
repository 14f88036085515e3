//! Proves facts about sizes for all dimensions, by multiplying them out. False means only that no proof was found.
//!
//! A size is at least zero if every term of its polynomial is. The variables are the dimensions and the operations
//! that do not multiply out. An even division by a constant is a fraction, so that `D - D / 2` is `D / 2`.

use std::collections::BTreeMap;

use crate::{Size, SizeOp};

/// Whether `low <= high`.
pub fn at_most(low: &Size, high: &Size) -> bool {
    if let (Some(low), Some(high)) = (low.as_const(), high.as_const()) {
        return low <= high;
    }
    let difference = || Polynomial::of(high)?.plus(-1, &Polynomial::of(low)?);
    let holds = |(variables, &factor): (&Vec<&Size>, &i64)| factor > 0 && variables.iter().all(|size| is_count(size));
    difference().is_some_and(|difference| difference.terms.iter().all(holds))
}

/// Whether `a == b`.
pub fn equal(a: &Size, b: &Size) -> bool {
    a == b || difference(a, b) == Some(0)
}

/// `a - b`, if that is the same for all dimensions.
pub fn difference(a: &Size, b: &Size) -> Option<i128> {
    let gap = Polynomial::of(a)?.plus(-1, &Polynomial::of(b)?)?;
    let constant = gap.terms.keys().all(Vec::is_empty).then(|| gap.terms.values().sum::<i64>())?;
    (constant % gap.denominator == 0).then(|| (constant / gap.denominator).into())
}

/// Whether `size` is a multiple of `divisor`, which is positive.
pub fn is_multiple_of(size: &Size, divisor: i128) -> bool {
    let by_parts = match size {
        Size::Apply(SizeOp::Mul, factors) => factors.iter().any(|factor| is_multiple_of(factor, divisor)),
        _ => false,
    };
    let divides = |sum: Polynomial<'_>| {
        sum.terms.values().all(|&factor| i128::from(factor) % (divisor * i128::from(sum.denominator)) == 0)
    };
    by_parts || Polynomial::of(size).is_some_and(divides)
}

fn is_count(variable: &Size) -> bool {
    let Size::Apply(op, operands) = variable else { return true };
    let [a, b] = &**operands;
    let counts = |size| at_most(&0.into(), size);
    match op {
        SizeOp::Min => counts(a) && counts(b),
        SizeOp::Max => counts(a) || counts(b),
        _ => counts(a),
    }
}

/// A sum of products of variables, each with a factor that is not zero, over a positive denominator.
struct Polynomial<'a> {
    terms: BTreeMap<Vec<&'a Size>, i64>,
    denominator: i64,
}

/// Cancels an even division of a dimension against its divisor: `H / G * G` is `H`.
fn cancel(variables: &mut Vec<&Size>) {
    for place in 0..variables.len() {
        let Size::Apply(SizeOp::Div, operands) = variables[place] else { continue };
        let divisor = variables.iter().position(|&variable| *variable == operands[1]);
        if let (Size::Dim(_), Some(divisor)) = (&operands[0], divisor) {
            variables[place] = &operands[0];
            variables.remove(divisor);
            return cancel(variables);
        }
    }
}

/// The most products that one multiplication may make. Nested products would otherwise take exponential time.
const TERMS: usize = 256;

impl<'a> Polynomial<'a> {
    fn of(size: &'a Size) -> Option<Polynomial<'a>> {
        let single = |variables, factor| Polynomial::sum([Some((variables, factor))], 1);
        let (op, [a, b]) = match size {
            Size::Const(value) => return single(Vec::new(), *value),
            Size::Dim(_) => return single(vec![size], 1),
            Size::Apply(op, operands) => (op, &**operands),
        };
        match (op, b.as_const()) {
            (SizeOp::Add, _) => Polynomial::of(a)?.plus(1, &Polynomial::of(b)?),
            (SizeOp::Sub, _) => Polynomial::of(a)?.plus(-1, &Polynomial::of(b)?),
            (SizeOp::Mul, _) => Polynomial::of(a)?.times(&Polynomial::of(b)?),
            (SizeOp::Div, Some(divisor @ 1..)) => {
                let whole = Polynomial::of(a)?;
                Some(Polynomial { denominator: whole.denominator.checked_mul(divisor)?, ..whole })
            }
            _ => single(vec![size], 1),
        }
    }

    /// Gathers like terms. A term that overflowed is `None`, and so is the sum then.
    fn sum(terms: impl IntoIterator<Item = Option<(Vec<&'a Size>, i64)>>, denominator: i64) -> Option<Polynomial<'a>> {
        let mut sum = BTreeMap::new();
        for term in terms {
            let (variables, factor) = term?;
            let total: &mut i64 = sum.entry(variables).or_default();
            *total = total.checked_add(factor)?;
        }
        sum.retain(|_, factor| *factor != 0);
        Some(Polynomial { terms: sum, denominator })
    }

    fn scaled(&self, scale: i64) -> impl Iterator<Item = Option<(Vec<&'a Size>, i64)>> {
        self.terms.iter().map(move |(variables, factor)| Some((variables.clone(), factor.checked_mul(scale)?)))
    }

    fn plus(&self, sign: i64, other: &Polynomial<'a>) -> Option<Polynomial<'a>> {
        let terms = self.scaled(other.denominator).chain(other.scaled(sign * self.denominator));
        Polynomial::sum(terms, self.denominator.checked_mul(other.denominator)?)
    }

    fn times(&self, other: &Polynomial<'a>) -> Option<Polynomial<'a>> {
        let terms = self.terms.iter().flat_map(|(left, &factor)| {
            other.scaled(factor).map(move |term| {
                let (mut variables, factor) = term?;
                variables.extend(left);
                cancel(&mut variables);
                variables.sort();
                Some((variables, factor))
            })
        });
        let denominator = self.denominator.checked_mul(other.denominator)?;
        (self.terms.len() * other.terms.len() <= TERMS).then(|| Polynomial::sum(terms, denominator))?
    }
}
