//! Statements: the order of values and effects, and structured control flow.

use crate::{Axis, BinaryOp, Coord, Location, TensorId, Value};

/// Statements that run in order. A value is visible from its statement to the end of its block.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// The statements.
    pub stmts: Vec<Stmt>,
    /// Where control goes after them.
    pub exit: Exit,
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    /// Where control goes.
    pub kind: ExitKind,
    /// The values that it takes there, each with exactly the type and shape of the one that it becomes.
    pub values: Vec<Value>,
}

/// Where control goes after a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExitKind {
    /// To the block's own statement: the results of a branch, or the next values of a loop. A grid's body yields none.
    #[default]
    Yield,
    /// From an arm of a branch to the next iteration of the innermost loop, with the values that it carries.
    Continue,
    /// From an arm of a branch out of the innermost loop, with the values that it carries.
    Break,
}

/// One step of a block.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Computes a value.
    Let(Value),
    /// Writes the lanes that are live and in range.
    Store {
        /// How lanes that meet at one element are resolved.
        kind: StoreKind,
        /// The tensor.
        tensor: TensorId,
        /// One coordinate for each of its dimensions.
        index: Vec<Coord>,
        /// A tile of the tensor's type. Unless the store is atomic, it has no axis that the index lacks.
        value: Value,
        /// Where the user wrote it.
        location: Location,
    },
    /// A sequential loop, in rising order.
    For {
        /// A span or `each` axis.
        axis: Axis,
        /// The tiles that pass from one iteration to the next. None has the loop's axis.
        carried: Vec<Carried>,
        /// One iteration. It yields the next value of each carried tile.
        body: Block,
    },
    /// A branch on a scalar.
    If {
        /// A bool with no axes.
        condition: Value,
        /// The arm for true, then the arm for false.
        arms: [Block; 2],
        /// What the arm that ran has yielded.
        results: Vec<Value>,
    },
    /// Unless the condition holds, ends this iteration of the grid and fails the launch.
    Assert {
        /// A bool with no axes.
        condition: Value,
        /// What the error says.
        message: String,
        /// Where the user wrote it.
        location: Location,
    },
}

/// A tile that passes round a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    /// Its value before the loop.
    pub init: Value,
    /// Its value at the start of an iteration, visible in the body.
    pub current: Value,
    /// Its value after the loop.
    pub result: Value,
}

/// How a store resolves lanes that meet at one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoreKind {
    /// They provably never meet.
    Plain,
    /// One of them wins.
    Scatter,
    /// Each is combined into the element: `add`, `max`, `min`, `and`, `or` or `xor`, on a type of 32 or 64 bits.
    Atomic(BinaryOp),
}

impl Stmt {
    /// The blocks directly inside the statement.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Stmt::For { body, .. } => std::slice::from_ref(body),
            Stmt::If { arms, .. } => arms,
            _ => &[],
        }
    }

    /// The same, for changing them.
    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Stmt::For { body, .. } => std::slice::from_mut(body),
            Stmt::If { arms, .. } => arms,
            _ => &mut [],
        }
    }

    /// The values that the statement itself reads: not those of a value's operation, an axis' range or an inner block.
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Stmt::Let(_) => Vec::new(),
            Stmt::Store { index, value, .. } => index.iter().filter_map(|c| c.value()).chain([*value]).collect(),
            Stmt::For { carried, .. } => carried.iter().map(|carried| carried.init).collect(),
            Stmt::If { condition, .. } | Stmt::Assert { condition, .. } => vec![*condition],
        }
    }

    /// The same, for changing them.
    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Stmt::Let(_) => Vec::new(),
            Stmt::Store { index, value, .. } => index.iter_mut().filter_map(Coord::value_mut).chain([value]).collect(),
            Stmt::For { carried, .. } => carried.iter_mut().map(|carried| &mut carried.init).collect(),
            Stmt::If { condition, .. } | Stmt::Assert { condition, .. } => vec![condition],
        }
    }

    /// The values that are visible after the statement.
    pub fn results(&self) -> Vec<Value> {
        match self {
            Stmt::Let(value) => vec![*value],
            Stmt::For { carried, .. } => carried.iter().map(|carried| carried.result).collect(),
            Stmt::If { results, .. } => results.clone(),
            Stmt::Store { .. } | Stmt::Assert { .. } => Vec::new(),
        }
    }
}

impl Block {
    /// Every statement at any depth, in program order, each before those inside it.
    pub fn walk(&self) -> Vec<&Stmt> {
        self.stmts
            .iter()
            .flat_map(|stmt| std::iter::once(stmt).chain(stmt.blocks().iter().flat_map(Block::walk)))
            .collect()
    }
}
