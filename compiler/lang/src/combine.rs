//! Reductions and scans by a user's function.
//!
//! The function runs once, on scalars that stand for any two tuples. What it computes from them becomes a [`Combiner`],
//! and whatever else it computes moves out to where it was called.

use std::collections::{HashMap, HashSet};

use tilekiln_ir::{Axes, BinaryOp, Block, Combiner, Const, Diagnostic, Element, ExitKind, Op, Stmt, Value};

use crate::number::Operand;
use crate::recorder::{Handle, Recorder, RegionKind, refuse, with};
use crate::span::{AxisList, IntoSpan, Span};
use crate::tile::Tile;

/// A tile, or a tuple or an array of tiles that fold together. They broadcast to one shape first.
///
/// The function takes two of them, as single elements. It must be associative, and leave the other unchanged if one is
/// `identity`, which is made of constants. It may use arithmetic, `select`, `if`, and tiles from around it that
/// lack the folded axes.
pub trait Tiles: Copy {
    /// Folds an axis or a tuple of axes away, in any order: `combine` must be commutative too.
    ///
    /// ```
    /// #[kernel]
    /// pub fn parity(x: &Tensor<u32, R, C>, y: &mut Tensor<u32, R>) {
    ///     for r in grid(R) {
    ///         y.store(r, x.load((r, C)).reduce(C, 0, |a, b| a ^ b));
    ///     }
    /// }
    ///
    /// // On the host:
    /// let x = Tensor::from_slice(&device, [1, 3], &[1, 3, 8])?;
    /// let mut y = Tensor::zeros(&device, [1])?;
    /// parity(&x, &mut y)?;
    /// assert_eq!(y.to_vec()?, [10]);
    /// ```
    #[track_caller]
    fn reduce(
        self,
        axes: impl AxisList,
        identity: impl Identity<Self>,
        combine: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        fold(self, &axes.spans(), false, identity.tiles(), combine)
    }

    /// The running fold along a whole axis, which includes each position's own element. `combine` takes the earlier
    /// side first.
    ///
    /// ```
    /// /// `y[n] = y[n - 1] / 2 + x[n]`
    /// #[kernel]
    /// pub fn decay(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    ///     for () in grid(()) {
    ///         let steps = (full(N, 0.5f32), x.load(N));
    ///         let (_, state) = steps.scan(N, (1.0, 0.0), |early, late| (early.0 * late.0, early.1 * late.0 + late.1));
    ///         y.store(N, state);
    ///     }
    /// }
    ///
    /// // On the host:
    /// let x = Tensor::from_slice(&device, [3], &[4.0, 0.0, 1.0])?;
    /// let mut y = Tensor::zeros(&device, [3])?;
    /// decay(&x, &mut y)?;
    /// assert_eq!(y.to_vec()?, [4.0, 2.0, 2.0]);
    /// ```
    #[track_caller]
    fn scan(
        self,
        axis: impl IntoSpan,
        identity: impl Identity<Self>,
        combine: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        fold(self, &[axis.into_span()], true, identity.tiles(), combine)
    }

    #[doc(hidden)]
    fn members(&mut self) -> Vec<&mut Handle>;
}

/// What stands for tiles of type `V`: an operand for each.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an identity for `{V}`",
    note = "give a constant for each tile"
)]
pub trait Identity<V> {
    #[track_caller]
    fn tiles(self) -> V;
}

impl<T: Element> Tiles for Tile<T> {
    fn members(&mut self) -> Vec<&mut Handle> {
        vec![&mut self.handle]
    }
}

impl<T, I: Operand<T>> Identity<Tile<T>> for I {
    fn tiles(self) -> Tile<T> {
        self.into_tile()
    }
}

impl<V: Tiles, const COUNT: usize> Tiles for [V; COUNT] {
    fn members(&mut self) -> Vec<&mut Handle> {
        self.iter_mut().flat_map(V::members).collect()
    }
}

impl<V, I: Identity<V>, const COUNT: usize> Identity<[V; COUNT]> for [I; COUNT] {
    fn tiles(self) -> [V; COUNT] {
        self.map(I::tiles)
    }
}

macro_rules! tuples {
    ($(($($type:ident $identity:ident $field:tt)*))*) => {$(
        impl<$($type: Tiles),*> Tiles for ($($type,)*) {
            fn members(&mut self) -> Vec<&mut Handle> {
                [$(self.$field.members()),*].into_iter().flatten().collect()
            }
        }

        impl<$($type, $identity: Identity<$type>),*> Identity<($($type,)*)> for ($($identity,)*) {
            fn tiles(self) -> ($($type,)*) {
                ($(self.$field.tiles(),)*)
            }
        }
    )*};
}

tuples! {
    (A U 0 B V 1)
    (A U 0 B V 1 C W 2)
    (A U 0 B V 1 C W 2 D X 3)
    (A U 0 B V 1 C W 2 D X 3 E Y 4)
    (A U 0 B V 1 C W 2 D X 3 E Y 4 F Z 5)
}

#[track_caller]
fn fold<V: Tiles>(mut tiles: V, spans: &[Span], scan: bool, mut identity: V, combine: impl FnOnce(V, V) -> V) -> V {
    let (mut earlier, mut later) = (tiles, tiles);
    let sides = earlier.members().into_iter().chain(later.members()).collect();
    let capture = Capture::open(tiles.members(), spans, scan, identity.members(), sides);
    capture.close(combine(earlier, later).members(), tiles.members());
    tiles
}

/// The element of a tile that is arithmetic on constants, such as a literal that is cast to a type parameter.
fn evaluate(recorder: &Recorder, value: Value) -> Option<Const> {
    let (mut known, mut next) = (HashMap::new(), vec![value]);
    while let Some(&value) = next.last() {
        let data = &recorder.kernel.values[value];
        match data.op.operands().into_iter().find(|operand| !known.contains_key(operand)) {
            Some(operand) => next.push(operand),
            None => {
                let element = data.op.eval(data.dtype, |operand| known.get(&operand).copied())?;
                known.insert(value, element);
                next.pop();
            }
        }
    }
    known.remove(&value)
}

/// A combiner whose Rust is running.
struct Capture {
    members: Vec<Value>,
    axes: Axes,
    scan: bool,
    identity: Vec<Const>,
    /// The scalars that stand for the earlier tuple, then the later.
    parameters: Vec<Value>,
    /// The values that depend on those, in order, each with the operation that stands for it.
    steps: Vec<(Value, Op)>,
}

impl Capture {
    /// Points `sides` at the parameters.
    #[track_caller]
    fn open(
        tiles: Vec<&mut Handle>,
        spans: &[Span],
        scan: bool,
        identity: Vec<&mut Handle>,
        sides: Vec<&mut Handle>,
    ) -> Capture {
        with(|recorder| {
            let name = if scan { "scan" } else { "reduce" };
            let values: Vec<Value> = tiles.into_iter().map(|tile| recorder.value(*tile)).collect();
            let shape: Axes = values.iter().flat_map(|&value| recorder.shape(value)).copied().collect();
            let members: Vec<Value> = values.into_iter().map(|value| recorder.broadcast(value, &shape)).collect();
            let Some(&first) = members.first() else {
                recorder.refuse(format!("`{name}` has no tiles"), "give it one or more")
            };
            let axes = match scan {
                true => [recorder.whole_axis_of(first, spans[0], name)].into(),
                false => recorder.axes_of(first, spans, name, "the tile"),
            };
            let constant = |tile: &mut Handle| {
                evaluate(recorder, recorder.value(*tile)).unwrap_or_else(|| {
                    let help = "pass a literal, and combine a starting value with the result afterwards";
                    recorder.refuse(format!("the identity of this `{name}` is not a constant"), help)
                })
            };
            let identity: Vec<Const> = identity.into_iter().map(constant).collect();
            recorder.open(RegionKind::Arm);
            let mut parameters = Vec::new();
            for (side, member) in sides.into_iter().zip(identity.iter().cycle()) {
                parameters.push(recorder.argument(member.dtype, Axes::new()));
                *side = recorder.tile(parameters[parameters.len() - 1]);
            }
            Capture { members, axes, scan, identity, parameters, steps: Vec::new() }
        })
    }

    /// Points `tiles` at the results of the fold.
    #[track_caller]
    fn close(mut self, results: Vec<&mut Handle>, tiles: Vec<&mut Handle>) {
        with(|recorder| {
            let results: Vec<Value> = results.into_iter().map(|result| recorder.value(*result)).collect();
            let body = recorder.close().into_block(Vec::new());
            let mut inside = self.parameters.iter().map(|&parameter| (parameter, parameter)).collect();
            self.flatten(recorder, &body, &mut inside);
            let mut results = results.iter().map(|result| *inside.get(result).unwrap_or(result)).collect();
            self.adopt_tiles(recorder, &mut results);
            let (combiner, scalars) = self.combiner(recorder, &results);
            let operands = [&self.members[..], &scalars].concat();
            for (member, tile) in tiles.into_iter().enumerate().filter(|_| !self.axes.is_empty()) {
                let (part, operands) = combiner.part(member, &operands);
                let op = Op::Combine { combiner: part.into(), operands, axes: self.axes.clone(), scan: self.scan };
                let value = recorder.emit(self.identity[member].dtype, op);
                *tile = recorder.tile(value);
            }
        })
    }

    /// Sorts a block's values into steps and statements outside. No value has an effect, so a branch becomes a `select`.
    /// `inside` gives the parameter or the step for each value that depends on the parameters.
    fn flatten(&mut self, recorder: &mut Recorder, block: &Block, inside: &mut HashMap<Value, Value>) {
        let help = "a combiner does arithmetic on its two arguments, and on tiles that are computed before it";
        if block.exit.kind != ExitKind::Yield {
            recorder.refuse("control leaves this combiner", help);
        }
        for stmt in &block.stmts {
            let values = match stmt {
                Stmt::Let(value) => vec![(*value, recorder.kernel.values[*value].op.clone())],
                Stmt::If { condition, arms, results } => {
                    arms.iter().for_each(|arm| self.flatten(recorder, arm, inside));
                    let choice = |at: usize| Op::Select(*condition, arms[0].exit.values[at], arms[1].exit.values[at]);
                    results.iter().enumerate().map(|(at, &result)| (result, choice(at))).collect()
                }
                _ => recorder.refuse("this combiner loops, stores, prints or asserts", help),
            };
            for (value, mut op) in values {
                if !op.operands().iter().any(|operand| inside.contains_key(operand)) {
                    recorder.kernel.values[value].op = op;
                    recorder.value_scopes[value.as_u32() as usize] = recorder.scope();
                    recorder.push(Stmt::Let(value));
                } else if let Op::Broadcast(element, _) = op {
                    inside.insert(value, inside[&element]);
                } else if op.is_arithmetic() {
                    op.operands_mut()
                        .into_iter()
                        .for_each(|operand| *operand = *inside.get(operand).unwrap_or(operand));
                    inside.insert(value, value);
                    self.steps.push((value, op));
                } else {
                    let message = "this is not arithmetic, so it cannot depend on a combiner's arguments";
                    refuse(Diagnostic::new(&recorder.kernel.values[value].location, message).with_help(help));
                }
            }
        }
    }

    /// The values that the function reads from outside.
    fn outside(&self, results: &[Value]) -> Vec<Value> {
        let mut known: HashSet<Value> = self.steps.iter().map(|step| step.0).chain(self.parameters.clone()).collect();
        let read = self.steps.iter().flat_map(|step| step.1.operands()).chain(results.iter().copied());
        read.filter(|&value| known.insert(value)).collect()
    }

    /// Makes members of the tiles with axes that the function reads from outside, after a flag that only the identity
    /// lacks. A step takes each tile's element from a side with the flag. Two identities have none, and give a third.
    fn adopt_tiles(&mut self, recorder: &mut Recorder, results: &mut Vec<Value>) {
        let mut tiles = self.outside(results);
        tiles.retain(|&tile| !recorder.shape(tile).is_empty());
        if tiles.is_empty() {
            return;
        }
        let shape: Axes = tiles.iter().flat_map(|&tile| recorder.shape(tile)).copied().collect();
        let crossed = &shape & &self.axes;
        if !crossed.is_empty() {
            let message = format!("this combiner folds {}, and uses a tile along it", recorder.spell_axes(&crossed));
            recorder.refuse(message, "it sees one element of each side; make that tile a member of the tuple");
        }
        let added = [&[recorder.constant(true.to_const())], &tiles[..]].concat();
        let mut slot = |model: Value| recorder.argument(recorder.dtype(model), Axes::new());
        let [earlier, later] = [(); 2].map(|()| added.iter().map(|&model| slot(model)).collect::<Vec<_>>());
        let flag = slot(added[0]);
        self.steps.insert(0, (flag, Op::Binary(BinaryOp::Or, earlier[0], later[0])));
        let picks = (1..added.len()).map(|at| (added[at], Op::Select(earlier[0], earlier[at], later[at])));
        self.steps.splice(1..1, picks);
        for (result, &identity) in results.iter_mut().zip(&self.identity) {
            let choice = Op::Select(flag, *result, recorder.constant(identity));
            *result = recorder.argument(identity.dtype, Axes::new());
            self.steps.push((*result, choice));
        }
        results.extend([flag].iter().chain(&tiles));

        let count = self.members.len();
        self.parameters.splice(count..count, earlier);
        self.parameters.extend(later);
        self.identity.extend(added.iter().map(|&member| Const::zero(recorder.dtype(member))));
        let shape = &shape | recorder.shape(self.members[0]);
        self.members = self.members.iter().chain(&added).map(|&member| recorder.broadcast(member, &shape)).collect();
    }

    /// The function, and the scalars that it reads from outside.
    fn combiner(&self, recorder: &Recorder, results: &[Value]) -> (Combiner, Vec<Value>) {
        let (mut scalars, mut steps) = (Vec::new(), Vec::new());
        for value in self.outside(results) {
            match recorder.kernel.constant(value) {
                Some(constant) => steps.push((value, Op::Const(constant))),
                None => scalars.push(value),
            }
        }
        steps.extend(self.steps.iter().cloned());
        let order = self.parameters.iter().chain(&scalars).chain(steps.iter().map(|step| &step.0));
        let slots: HashMap<Value, Value> = order.copied().zip((0..).map(Value::from_u32)).collect();
        steps.iter_mut().flat_map(|step| step.1.operands_mut()).for_each(|operand| *operand = slots[operand]);
        let combiner = Combiner {
            identity: self.identity.clone(),
            scalars: scalars.iter().map(|&scalar| recorder.dtype(scalar)).collect(),
            steps: steps.into_iter().map(|(value, op)| (recorder.dtype(value), op)).collect(),
            results: results.iter().map(|result| slots[result]).collect(),
        };
        (combiner, scalars)
    }
}
