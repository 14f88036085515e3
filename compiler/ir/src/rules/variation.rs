//! Which values of a grid are provably equal, and which are the same throughout it.

use std::collections::{BTreeSet, HashMap};

use cranelift_entity::SecondaryMap;

use crate::{Axes, Block, DType, Grid, Kernel, Op, Stmt, TensorId, Value};

pub(super) struct Variation<'a> {
    kernel: &'a Kernel,
    /// The tensors that the grid writes. Two loads of one may differ.
    written: BTreeSet<TensorId>,
    /// The depth of each open axis: 0 for the grid's, and one more for each loop.
    open: Vec<Axes>,
    /// The depths of the grid and the loops whose iteration a value depends on, as bits.
    depths: SecondaryMap<Value, u64>,
    first: SecondaryMap<Value, Option<Value>>,
    known: HashMap<(DType, Op), Value>,
}

impl<'a> Variation<'a> {
    pub fn of(kernel: &'a Kernel, grid: &Grid) -> Variation<'a> {
        let stored = |stmt: &Stmt| if let Stmt::Store { tensor, .. } = stmt { Some(*tensor) } else { None };
        let mut variation = Variation {
            kernel,
            written: grid.body.walk().into_iter().filter_map(stored).collect(),
            open: vec![grid.axes.iter().copied().collect()],
            depths: SecondaryMap::new(),
            first: SecondaryMap::new(),
            known: HashMap::new(),
        };
        variation.block(&grid.body);
        variation
    }

    /// Whether `value` is one scalar for every iteration of the grid and of its loops.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.depths[value] == 0 && self.kernel.values[value].axes.is_empty()
    }

    /// The first value that is computed in the same way.
    pub fn first(&self, value: Value) -> Value {
        self.first[value].unwrap_or(value)
    }

    fn depths(&self, values: impl IntoIterator<Item = Value>) -> u64 {
        values.into_iter().fold(0, |depths, value| depths | self.depths[value])
    }

    /// Returns all that the block depends on.
    fn block(&mut self, block: &Block) -> u64 {
        let depths = block.stmts.iter().fold(0, |depths, stmt| depths | self.stmt(stmt));
        depths | self.depths(block.exit.values.iter().copied())
    }

    fn stmt(&mut self, stmt: &Stmt) -> u64 {
        let mut depths = self.depths(stmt.operands());
        match stmt {
            Stmt::Let(value) => depths = self.value(*value),
            Stmt::If { arms, .. } => arms.iter().for_each(|arm| depths |= self.block(arm)),
            Stmt::For { axis, carried, body } => {
                let own = 1 << self.open.len();
                depths |= self.depths(self.kernel.axes[*axis].range.operands());
                carried.iter().for_each(|carried| self.depths[carried.current] = own);
                self.open.push([*axis].into());
                depths |= self.block(body) & !own;
                self.open.pop();
            }
            Stmt::Store { .. } | Stmt::Assert { .. } => return 0,
        }
        stmt.results().into_iter().for_each(|result| self.depths[result] = depths);
        depths
    }

    fn value(&mut self, value: Value) -> u64 {
        let data = &self.kernel.values[value];
        if matches!(data.op, Op::Load { tensor, .. } if self.written.contains(&tensor)) {
            return 1;
        }
        let mut op = data.op.clone();
        op.operands_mut().into_iter().for_each(|operand| *operand = self.first(*operand));
        self.first[value] = Some(*self.known.entry((data.dtype, op)).or_insert(value));
        data.op.named_axes().into_iter().fold(self.depths(data.op.operands()), |depths, axis| {
            let own = self.open.iter().position(|axes| axes.contains(&axis)).map(|depth| 1 << depth);
            depths | own.unwrap_or_else(|| self.depths(self.kernel.axes[axis].range.operands()))
        })
    }
}
