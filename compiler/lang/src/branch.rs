//! `if`. On a `bool` it is ordinary Rust; on a tile, both arms are captured.

use std::marker::PhantomData;

use half::{bf16, f16};
use tilekiln_ir::{DType, Element, Op, Stmt, UnaryOp, Value, f8e4m3, f8e5m2};

use crate::dim::Dim;
use crate::loops::Unfinished;
use crate::number::{Operand, for_tuples};
use crate::recorder::{Handle, Recorder, Region, RegionKind, with};
use crate::tile::Tile;
use crate::variables::{Carry, RunTime, Snapshot, Stage, Unrolled, Variable, assign, carry};

/// What `if` and `while` can test.
#[diagnostic::on_unimplemented(message = "a condition is a `bool` or a `Tile<bool>`, not `{Self}`")]
pub trait Condition: Operand<bool> {
    type Stage: Stage;
    /// The `bool`, or else the tile.
    fn decide(self) -> Result<bool, Handle>;
}

impl Condition for bool {
    type Stage = Unrolled;
    fn decide(self) -> Result<bool, Handle> {
        Ok(self)
    }
}

impl Condition for Tile<bool> {
    type Stage = RunTime;
    fn decide(self) -> Result<bool, Handle> {
        Err(self.handle)
    }
}

impl Recorder {
    pub fn scalar_condition(&self, tile: Handle, keyword: &str) -> Value {
        let value = self.value(tile);
        if !self.shape(value).is_empty() {
            self.refuse(
                format!("`{keyword}` tests a scalar, but this condition has {}", self.spell_axes(self.shape(value))),
                "use `select` to choose for each element, or reduce the condition with `any` or `all`",
            );
        }
        value
    }

    /// The condition's value, if it is a constant scalar.
    pub fn known(&self, value: Value) -> Option<bool> {
        let Op::Const(constant) = self.kernel.values[value].op else { return None };
        Some(constant.bits != 0)
    }
}

/// An `if` in progress.
pub struct Branch<S> {
    fork: Result<bool, Fork>,
    stage: PhantomData<S>,
}

/// Starts an `if`.
#[track_caller]
pub fn branch<C: Condition>(condition: C) -> Branch<C::Stage> {
    let fork = match condition.decide() {
        Ok(holds) => Ok(holds),
        Err(tile) => Fork::start(tile),
    };
    Branch { fork, stage: PhantomData }
}

/// A condition that is known at capture.
#[diagnostic::on_unimplemented(
    message = "a run-time `if` cannot give a variable its first value",
    note = "write `let x = if .. {{ .. }} else {{ .. }};`"
)]
pub trait Known: Into<bool> {}
impl Known for bool {}

/// The condition of an `if` that gives a variable its first value.
pub fn initializing(condition: impl Known) -> bool {
    condition.into()
}

/// A condition that is known at capture, and so can choose a reference.
#[diagnostic::on_unimplemented(
    message = "a run-time `if` cannot choose a `&mut`",
    note = "use the tensor or the tile inside each arm instead"
)]
pub trait Lends: Into<bool> {}
impl Lends for bool {}

/// The condition of an `if` whose value is a `&mut`.
pub fn lending(condition: impl Lends) -> bool {
    condition.into()
}

/// Makes an arm that never ends take the other's type.
pub fn same<V>(_: &Option<V>, _: &Option<V>) {}

impl<S> Branch<S> {
    /// Names the stage for inference.
    pub fn stage(&self) -> PhantomData<S> {
        PhantomData
    }

    /// Whether both arms are being captured.
    pub fn is_forked(&self) -> bool {
        self.fork.is_err()
    }

    /// Whether the Rust of the arm for `outcome` runs. The arm for true is asked about first.
    #[track_caller]
    pub fn enter(&mut self, outcome: bool, variables: &mut [Variable<'_>]) -> bool {
        match &mut self.fork {
            Ok(holds) => *holds == outcome,
            Err(fork) => {
                fork.enter(outcome, variables);
                true
            }
        }
    }

    /// The value of the `if`, from those of the arms that reached their end.
    #[track_caller]
    pub fn join<A, B>(self, yes: Option<A>, no: Option<B>, variables: &mut [Variable<'_>]) -> Option<S::Joined>
    where
        S: Join<A, B>,
    {
        let fork = match self.fork {
            Ok(_) => return S::convert(yes, no).into_iter().flatten().next(),
            Err(fork) => fork.end_arm(variables),
        };
        let mut arms = S::convert(yes, no);
        let values = arms.each_mut().map(|arm| arm.as_mut().map(|value| Snapshot::of(&[S::variable(value)])));
        let mut joined = arms.into_iter().flatten().next();
        let results = fork.join(values, variables);
        if let Some(value) = &mut joined {
            assign(&mut [S::variable(value)], results);
        }
        joined
    }
}

/// The values that two arms can have at this stage.
pub trait Join<A, B> {
    type Joined;
    #[track_caller]
    fn convert(yes: Option<A>, no: Option<B>) -> [Option<Self::Joined>; 2];
    fn variable(value: &mut Self::Joined) -> Variable<'_>;
}

impl<V> Join<V, V> for Unrolled {
    type Joined = V;
    fn convert(yes: Option<V>, no: Option<V>) -> [Option<V>; 2] {
        [yes, no]
    }
    fn variable(value: &mut V) -> Variable<'_> {
        carry(PhantomData::<Unrolled>, "", value)
    }
}

impl<A: ArmValue, B: ArmValue<Tiles = A::Tiles>> Join<A, B> for RunTime {
    type Joined = A::Tiles;
    fn convert(yes: Option<A>, no: Option<B>) -> [Option<A::Tiles>; 2] {
        [yes.map(A::into_tiles), no.map(B::into_tiles)]
    }
    fn variable(value: &mut A::Tiles) -> Variable<'_> {
        carry(PhantomData::<RunTime>, "if", value)
    }
}

/// What an arm of a run-time `if` can give.
#[diagnostic::on_unimplemented(
    message = "a run-time `if` cannot choose a `{Self}`",
    note = "both arms run on the build machine, so it chooses only tiles, numbers, and tuples and arrays of them"
)]
pub trait ArmValue {
    type Tiles: Carry<RunTime>;
    fn into_tiles(self) -> Self::Tiles;
}

impl<T> ArmValue for Tile<T> {
    type Tiles = Tile<T>;
    fn into_tiles(self) -> Tile<T> {
        self
    }
}

impl ArmValue for Dim {
    type Tiles = Tile<i32>;
    fn into_tiles(self) -> Tile<i32> {
        self.size()
    }
}

impl ArmValue for () {
    type Tiles = ();
    fn into_tiles(self) {}
}

impl<V: ArmValue, const COUNT: usize> ArmValue for [V; COUNT] {
    type Tiles = [V::Tiles; COUNT];
    fn into_tiles(self) -> Self::Tiles {
        self.map(V::into_tiles)
    }
}

/// An element type, as a trait of this crate, so that one impl covers a literal whose type is still open.
pub trait Literal: Element {}

impl<T: Literal> ArmValue for T {
    type Tiles = Tile<T>;
    fn into_tiles(self) -> Tile<T> {
        Tile::from(self)
    }
}

macro_rules! literals {
    ($($type:ty),*) => { $(impl Literal for $type {})* };
}
literals!(bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2);

macro_rules! tuple {
    ($($type:ident $field:tt)*) => {
        impl<$($type: ArmValue),*> ArmValue for ($($type,)*) {
            type Tiles = ($($type::Tiles,)*);
            fn into_tiles(self) -> Self::Tiles {
                ($(self.$field.into_tiles(),)*)
            }
        }
    };
}
for_tuples!(tuple);

/// A run-time branch. Outside a grid it has no regions: it guards the grids in its arms, and selects its results.
struct Fork {
    condition: Value,
    before: Snapshot,
    /// For each arm that has ended, its region and the variables at its end.
    arms: Vec<(Option<Region>, Snapshot)>,
    unfinished: Unfinished,
}

impl Fork {
    #[track_caller]
    fn start(tile: Handle) -> Result<bool, Fork> {
        with(|recorder| {
            let condition = recorder.scalar_condition(tile, "if");
            recorder.known(condition).ok_or_else(|| {
                let unfinished = Unfinished(recorder.at.clone());
                Fork { condition, before: Snapshot::default(), arms: Vec::new(), unfinished }
            })
        })
    }

    #[track_caller]
    fn enter(&mut self, outcome: bool, variables: &mut [Variable<'_>]) {
        with(|recorder| {
            if outcome {
                self.before = Snapshot::of(variables);
            } else {
                self.stash(recorder, variables);
                assign(variables, self.before.tiles.iter().map(|&(_, tile)| tile));
            }
            if !recorder.regions.is_empty() {
                recorder.open(RegionKind::Arm);
            } else if outcome {
                recorder.guards.push(self.condition);
            } else {
                let guard = recorder.emit(DType::Bool, Op::Unary(UnaryOp::Not, self.condition));
                recorder.guards.push(guard);
            }
        })
    }

    fn stash(&mut self, recorder: &mut Recorder, variables: &[Variable<'_>]) {
        let after = self.before.again(recorder, variables);
        let region = if recorder.regions.is_empty() { recorder.guards.pop().and(None) } else { Some(recorder.close()) };
        self.arms.push((region, after));
    }

    #[track_caller]
    fn end_arm(mut self, variables: &[Variable<'_>]) -> Fork {
        with(|recorder| self.stash(recorder, variables));
        self
    }

    /// Emits the branch and sets the variables. `values` has an entry for each arm that reached its end.
    #[track_caller]
    fn join(self, values: [Option<Snapshot>; 2], variables: &mut [Variable<'_>]) -> Vec<Handle> {
        with(|recorder| {
            recorder.at = self.unfinished.finish();
            let (mut regions, mut outputs) = (Vec::new(), Vec::new());
            for ((region, after), value) in self.arms.into_iter().zip(values) {
                regions.extend(region);
                outputs.push(value.map(|value| [after.tiles, value.tiles].concat()));
            }
            let mut results = recorder.merge(self.condition, regions, &outputs);
            if outputs.iter().all(Option::is_none) {
                results = self.before.tiles.iter().map(|&(_, tile)| tile).collect();
            }
            let value = results.split_off(self.before.tiles.len());
            assign(variables, results);
            value
        })
    }
}

/// The named tiles that an arm yields, or `None` if it jumps.
pub type Outputs = Option<Vec<(&'static str, Handle)>>;

impl Recorder {
    /// Emits a branch with these arms, or outside a grid a selection, and returns its results.
    pub fn merge(&mut self, condition: Value, regions: Vec<Region>, outputs: &[Outputs]) -> Vec<Handle> {
        let live: Vec<_> = outputs.iter().flatten().collect();
        let mut results = Vec::new();
        if regions.is_empty() {
            for (yes, no) in live[0].iter().zip(live[1]) {
                let (yes, no) = (self.value(yes.1), self.value(no.1));
                let value = self.emit(self.dtype(yes), Op::Select(condition, yes, no));
                results.push(self.tile(value));
            }
            return results;
        }
        let mut arguments = Vec::new();
        for (number, &(name, first)) in live.first().into_iter().copied().flatten().enumerate() {
            let value = |tile| Value::from_u32(self.index(tile) as u32);
            let shape: tilekiln_ir::Axes =
                live.iter().flat_map(|arm| self.shape(value(arm[number].1))).copied().collect();
            if let Some(&axis) = shape.iter().find(|&&axis| !self.sees(axis)) {
                let axis = &self.kernel.axes[axis].name;
                self.refuse(
                    format!("`{name}` takes axis `{axis}` out of the branch that made it"),
                    "make the axis before the `if`, or reduce over it inside",
                );
            }
            let argument = self.argument(self.dtype(value(first)), shape);
            arguments.push(argument);
            results.push(self.tile(argument));
        }
        let mut arms = Vec::new();
        for (region, output) in regions.into_iter().zip(outputs) {
            self.reopen(region);
            let tiles = output.iter().flatten().zip(&arguments);
            let yields = tiles.map(|(tile, &result)| self.broadcast(self.value(tile.1), &self.shape(result).clone()));
            let yields = yields.collect();
            arms.push(self.close().into_block(yields));
        }
        self.push(Stmt::If { condition, arms: arms.try_into().expect("an `if` has two arms"), results: arguments });
        results
    }
}
