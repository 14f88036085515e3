//! A checked call that owns its arguments.

use std::sync::Arc;

use tilekiln_ir::Const;

use crate::launch::{Arg, Call, Instance, Kind};
use crate::tensor::{Claim, Kept, Layout, Memory, Operand};

/// One launch of a plan.
#[derive(Clone)]
pub(super) struct Node {
    instance: &'static Instance,
    args: Arc<[Owned]>,
    dims: Vec<i64>,
    variant: Option<&'static str>,
    denied: Option<u64>,
    /// Whether it runs on the CPU, because the plan's device refused it.
    pub detoured: bool,
}

enum Owned {
    Tensor { kept: Kept, layout: Box<Layout>, write: bool },
    Scalar(Const),
}

impl Node {
    /// Takes hold of the tensors of a call, none of which is borrowed memory.
    pub fn new(call: &Call<'_>, detoured: bool) -> Node {
        let own = |arg: &Arg<'_>| match &arg.0 {
            Kind::Scalar(value) => Owned::Scalar(*value),
            kind @ (Kind::Read(operand) | Kind::Write(operand)) => Owned::Tensor {
                kept: Kept::new(operand.buffer().expect("a plan admits no borrowed memory")),
                layout: Box::new(operand.layout.clone()),
                write: matches!(kind, Kind::Write(_)),
            },
        };
        Node {
            instance: call.instance,
            args: call.args.iter().map(own).collect(),
            dims: call.dims.to_vec(),
            variant: call.variant,
            denied: call.denied,
            detoured,
        }
    }

    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        self.args.iter().filter_map(|arg| match arg {
            Owned::Tensor { kept, write, .. } => Some((Arc::clone(kept.buffer()), *write)),
            Owned::Scalar(_) => None,
        })
    }

    pub fn args(&self) -> Vec<Arg<'_>> {
        let kinds = self.args.iter().map(|arg| match arg {
            Owned::Scalar(value) => Kind::Scalar(*value),
            Owned::Tensor { kept, layout, write } => {
                let operand = Operand { memory: Memory::Owned(kept.buffer()), layout };
                if *write { Kind::Write(operand) } else { Kind::Read(operand) }
            }
        });
        kinds.map(Arg).collect()
    }

    /// The call, given its [`Node::args`]. It may run only during a turn on its claims.
    pub fn call<'a>(&'a self, args: &'a [Arg<'a>]) -> Call<'a> {
        let Node { instance, ref dims, variant, denied, .. } = *self;
        Call { instance, args, dims, variant, denied, preload: false }
    }
}
