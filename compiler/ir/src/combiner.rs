//! A user's function for a reduction or a scan.

use crate::{BinaryOp, Const, DType, Op, Value};

/// An associative function of two tuples of elements, as straight-line pointwise code.
///
/// Its values are its own *slots*, not the kernel's. They count from 0: the members of the earlier tuple, those of the
/// later one, the scalars, and then the steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Combiner {
    /// The tuple that changes no other. It gives each member's type.
    pub identity: Vec<Const>,
    /// The types of the scalars that the function reads from around it.
    pub scalars: Vec<DType>,
    /// Constants and arithmetic on earlier slots.
    pub steps: Vec<(DType, Op)>,
    /// The slot of each member of the result.
    pub results: Vec<Value>,
}

impl Combiner {
    /// One of the operations that have an [identity](BinaryOp::identity).
    pub fn of(op: BinaryOp, dtype: DType) -> Combiner {
        let [earlier, later, result] = [0, 1, 2].map(Value::from_u32);
        Combiner {
            identity: vec![op.identity(dtype).expect("the verifier lets only operations with an identity fold")],
            scalars: Vec::new(),
            steps: vec![(dtype, Op::Binary(op, earlier, later))],
            results: vec![result],
        }
    }

    /// The number of members in a tuple.
    pub fn members(&self) -> usize {
        self.identity.len()
    }

    /// The types of the slots that come before the steps.
    pub fn inputs(&self) -> impl Iterator<Item = DType> {
        self.identity.iter().chain(&self.identity).map(|member| member.dtype).chain(self.scalars.iter().copied())
    }

    /// Calls the function on the earlier tuple, the later tuple and the scalars, in whatever form a caller holds
    /// elements. `step` gets an operation, its type, and the type and the element of each of its operands.
    pub fn apply<E: Copy>(&self, inputs: [&[E]; 3], mut step: impl FnMut(&Op, DType, &[(DType, E)]) -> E) -> Vec<E> {
        let mut slots: Vec<(DType, E)> = self.inputs().zip(inputs.into_iter().flatten().copied()).collect();
        for (dtype, op) in &self.steps {
            let operands: Vec<_> = op.operands().into_iter().map(|slot| slots[slot.as_u32() as usize]).collect();
            slots.push((*dtype, step(op, *dtype, &operands)));
        }
        self.results.iter().map(|slot| slots[slot.as_u32() as usize].1).collect()
    }

    /// The function that has `member` first, and only what that depends on, with its share of `operands`: a tile for
    /// each member, then the scalars.
    pub fn part(&self, member: usize, operands: &[Value]) -> (Combiner, Vec<Value>) {
        let (count, first_step) = (self.members(), self.inputs().count());
        let (mut needed, mut next) = (vec![false; first_step + self.steps.len()], vec![member]);
        while let Some(slot) = next.pop() {
            if std::mem::replace(&mut needed[slot], true) {
                continue;
            } else if slot < 2 * count {
                next.extend([slot % count, slot % count + count, self.results[slot % count].as_u32() as usize]);
            } else if let Some(step) = slot.checked_sub(first_step) {
                next.extend(self.steps[step].1.operands().into_iter().map(|slot| slot.as_u32() as usize));
            }
        }
        let kept = |slots: std::ops::Range<usize>| slots.filter(|&slot| needed[slot]).collect::<Vec<_>>();
        let (mut members, scalars, steps) =
            (kept(0..count), kept(2 * count..first_step), kept(first_step..needed.len()));
        members.sort_by_key(|&other| other != member);
        let (later, mut places) =
            (members.iter().map(|member| member + count).collect::<Vec<_>>(), vec![0; needed.len()]);
        [&members[..], &later, &scalars, &steps].concat().into_iter().zip(0..).for_each(|(old, new)| places[old] = new);
        let moved = |slot: Value| Value::from_u32(places[slot.as_u32() as usize]);
        let mut part = Combiner {
            identity: members.iter().map(|&member| self.identity[member]).collect(),
            scalars: scalars.iter().map(|slot| self.scalars[slot - 2 * count]).collect(),
            steps: steps.iter().map(|slot| self.steps[slot - first_step].clone()).collect(),
            results: members.iter().map(|&member| moved(self.results[member])).collect(),
        };
        part.steps.iter_mut().flat_map(|step| step.1.operands_mut()).for_each(|slot| *slot = moved(*slot));
        let places = members.into_iter().chain(scalars.into_iter().map(|slot| slot - count));
        (part, places.map(|place| operands[place]).collect())
    }
}
