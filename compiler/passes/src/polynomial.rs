//! Sizes in a normal form, so that two spellings can be compared.

use std::collections::BTreeMap;

use tilekiln_ir::{Size, SizeOp};

/// A sum of products of atoms, which are dimensions and the operations that do not expand. No coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Polynomial(BTreeMap<Vec<Size>, i128>);

impl Polynomial {
    /// `None` if a coefficient overflows.
    pub(crate) fn of(size: &Size) -> Option<Polynomial> {
        let mut sum = Polynomial::default();
        match size {
            Size::Const(value) => sum.add(Vec::new(), (*value).into())?,
            Size::Apply(op @ (SizeOp::Add | SizeOp::Sub), args) => {
                sum = Polynomial::of(&args[0])?;
                for (atoms, factor) in Polynomial::of(&args[1])?.0 {
                    sum.add(atoms, if *op == SizeOp::Add { factor } else { factor.checked_neg()? })?;
                }
            }
            Size::Apply(SizeOp::Mul, args) => {
                let right = Polynomial::of(&args[1])?;
                for (atoms, factor) in Polynomial::of(&args[0])?.0 {
                    sum.add_product(&atoms, factor, &right)?;
                }
            }
            _ => sum.add(vec![size.clone()], 1)?,
        }
        Some(sum)
    }

    pub(crate) fn as_const(&self) -> Option<i128> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    pub(crate) fn is_multiple_of(&self, divisor: i128) -> bool {
        self.0.values().all(|factor| factor % divisor == 0)
    }

    fn is_never_negative(&self) -> bool {
        self.0.iter().all(|(atoms, &factor)| factor > 0 && atoms.iter().all(is_never_negative))
    }

    fn add_product(&mut self, atoms: &[Size], factor: i128, other: &Polynomial) -> Option<()> {
        other.0.iter().try_for_each(|(more, by)| self.add([atoms, more].concat(), factor.checked_mul(*by)?))
    }

    fn add(&mut self, mut atoms: Vec<Size>, factor: i128) -> Option<()> {
        // An even division cancels against its divisor: `K / 32 * 32` is `K`.
        for place in 0..atoms.len() {
            let Size::Apply(SizeOp::Div, args) = &atoms[place] else { continue };
            let mut rest = atoms.clone();
            rest.remove(place);
            let factor = match (args[1].as_const().map(i128::from), rest.iter().position(|atom| *atom == args[1])) {
                (Some(divisor @ 1..), _) if factor % divisor == 0 => factor / divisor,
                (_, Some(divisor)) => {
                    rest.remove(divisor);
                    factor
                }
                _ => continue,
            };
            return self.add_product(&rest, factor, &Polynomial::of(&args[0])?);
        }
        atoms.sort();
        let total = self.0.remove(&atoms).unwrap_or(0).checked_add(factor)?;
        self.0.extend((total != 0).then_some((atoms, total)));
        Some(())
    }
}

/// `a - b`, if that is the same at every launch.
pub(crate) fn difference(a: &Size, b: &Size) -> Option<i128> {
    Polynomial::of(&(a.clone() - b.clone()))?.as_const()
}

/// Whether `a` is provably at most `b`.
pub(crate) fn at_most(a: &Size, b: &Size) -> bool {
    Polynomial::of(&(b.clone() - a.clone())).is_some_and(|gap| gap.is_never_negative())
}

fn is_never_negative(atom: &Size) -> bool {
    let holds = |size| at_most(&0.into(), size);
    match atom {
        Size::Dim(_) => true,
        Size::Apply(SizeOp::Div | SizeOp::DivFloor | SizeOp::DivCeil, args) => holds(&args[0]),
        Size::Apply(SizeOp::Min, args) => args.iter().all(holds),
        Size::Apply(SizeOp::Max, args) => args.iter().any(holds),
        _ => false,
    }
}
