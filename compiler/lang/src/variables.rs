//! The outer variables of a loop or a branch.
//!
//! The macros cannot tell whether `for` or `if` happens at capture or at run time, so they list the variables either
//! way, and the construct's [`Stage`] decides. At run time, one that is assigned must consist of tiles, and one that a
//! method might change is borrowed throughout, so that rustc refuses the change.

use std::marker::PhantomData;
use std::ops::Deref;

use crate::number::for_tuples;
use crate::recorder::{self, Handle, Recorder};
use crate::tensor::Tensor;
use crate::tile::Tile;

/// When a loop or a branch happens.
pub trait Stage {
    /// Keeps a variable borrowed, at run time only.
    type Held<'a>: Default;
    const RUN_TIME: bool;
}

/// While the kernel is captured: this is ordinary Rust.
pub enum Unrolled {}
/// When the kernel runs.
pub enum RunTime {}

impl Stage for Unrolled {
    type Held<'a> = ();
    const RUN_TIME: bool = false;
}

impl Stage for RunTime {
    type Held<'a> = PhantomData<&'a ()>;
    const RUN_TIME: bool = true;
}

/// One part of a variable.
pub enum Slot<'a> {
    Tile(&'a mut Handle),
    /// A tensor, whose elements may change but which must stay the same tensor.
    Tensor(Handle),
}

/// A variable that a loop or a branch may assign.
pub struct Variable<'a> {
    name: &'static str,
    slots: Vec<Slot<'a>>,
}

/// What a loop or a branch of stage `S` can assign.
#[diagnostic::on_unimplemented(
    message = "a run-time loop or branch cannot change a `{Self}` from outside it",
    label = "changed here",
    note = "its Rust runs once, on the build machine, so only tiles, and tuples and arrays of tiles, can change",
    note = "for a run-time counter, start from `full((), 0)`"
)]
pub trait Carry<S> {
    fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>);
}

impl<V: ?Sized> Carry<Unrolled> for V {
    fn slots<'a>(&'a mut self, _: &mut Vec<Slot<'a>>) {}
}

impl<T> Carry<RunTime> for Tile<T> {
    fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>) {
        slots.push(Slot::Tile(&mut self.handle));
    }
}

impl<T> Carry<RunTime> for Tensor<T> {
    fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>) {
        slots.push(Slot::Tensor(self.handle));
    }
}

impl<T> Carry<RunTime> for Vec<Tensor<T>> {
    fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>) {
        slots.extend(self.iter().map(|tensor| Slot::Tensor(tensor.handle)));
    }
}

impl Carry<RunTime> for () {
    fn slots<'a>(&'a mut self, _: &mut Vec<Slot<'a>>) {}
}

impl<V: Carry<RunTime>> Carry<RunTime> for [V] {
    fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>) {
        self.iter_mut().for_each(|part| part.slots(slots));
    }
}

impl<V: Carry<RunTime>, const COUNT: usize> Carry<RunTime> for [V; COUNT] {
    fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>) {
        self.iter_mut().for_each(|part| part.slots(slots));
    }
}

macro_rules! tuple {
    ($($type:ident $field:tt)*) => {
        impl<$($type: Carry<RunTime>),*> Carry<RunTime> for ($($type,)*) {
            fn slots<'a>(&'a mut self, slots: &mut Vec<Slot<'a>>) {
                $(self.$field.slots(slots);)*
            }
        }
    };
}
for_tuples!(tuple);

/// Lists a variable that is assigned.
pub fn carry<'a, S, V: Carry<S> + ?Sized>(_: PhantomData<S>, name: &'static str, value: &'a mut V) -> Variable<'a> {
    let mut slots = Vec::new();
    value.slots(&mut slots);
    Variable { name, slots }
}

/// Borrows a variable until [`release`], if the stage is run time.
pub fn hold<'a, S: Stage, V: ?Sized>(_: PhantomData<S>, _: &'a V) -> S::Held<'a> {
    Default::default()
}

/// Ends what [`hold`] began.
pub fn release<H>(_: &H) {}

/// A variable that a loop passes on. If it is a `&mut`, the callee could change tiles behind the loop's back.
///
/// Method lookup sorts the types: tensors find `check` here, any other `&mut` in [`Exclusive`], the rest in [`Harmless`].
pub struct Passed<'a, V>(Exclusive<'a, V>);
/// See [`Passed`].
pub struct Exclusive<'a, V>(PhantomData<&'a V>);
/// See [`Passed`].
pub struct Harmless;

/// Starts the check of a variable.
pub fn passed<V>(_: &V) -> Passed<'_, V> {
    Passed(Exclusive(PhantomData))
}

impl<V: Tensors + ?Sized> Passed<'_, &mut V> {
    /// Does nothing.
    pub fn check<S>(&self, _: PhantomData<S>, _: &str) {}
}

impl<V: ?Sized> Exclusive<'_, &mut V> {
    /// Refuses a run-time loop.
    #[track_caller]
    pub fn check<S: Stage>(&self, _: PhantomData<S>, name: &str) {
        if S::RUN_TIME {
            let message = format!("this run-time loop passes on `{name}`, and cannot see what is changed through it");
            recorder::with(|recorder| {
                recorder.refuse(message, format!("write `&mut *{name}`, or `&*{name}` to read it"))
            });
        }
    }
}

impl Harmless {
    /// Does nothing.
    pub fn check<S>(&self, _: PhantomData<S>, _: &str) {}
}

impl<'a, V> Deref for Passed<'a, V> {
    type Target = Exclusive<'a, V>;

    fn deref(&self) -> &Exclusive<'a, V> {
        &self.0
    }
}

impl<V> Deref for Exclusive<'_, V> {
    type Target = Harmless;

    fn deref(&self) -> &Harmless {
        &Harmless
    }
}

/// A tensor, or a list of them.
pub trait Tensors {}
impl<T> Tensors for Tensor<T> {}
impl<V: Tensors + ?Sized> Tensors for &mut V {}
impl<V: Tensors> Tensors for [V] {}
impl<V: Tensors> Tensors for Vec<V> {}
impl<V: Tensors, const COUNT: usize> Tensors for [V; COUNT] {}

/// Borrows an array whether the variable is one or refers to one.
pub trait Place {
    /// The borrow.
    fn __place(&mut self) -> &mut Self {
        self
    }
}

impl<V: ?Sized> Place for V {}

/// What some variables hold at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Each tile, with the name of its variable.
    pub tiles: Vec<(&'static str, Handle)>,
    tensors: Vec<(&'static str, Vec<Handle>)>,
}

impl Snapshot {
    pub fn of(variables: &[Variable<'_>]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for variable in variables {
            let mut tensors = Vec::new();
            for slot in &variable.slots {
                match slot {
                    Slot::Tile(tile) => snapshot.tiles.push((variable.name, **tile)),
                    Slot::Tensor(tensor) => tensors.push(*tensor),
                }
            }
            snapshot.tensors.push((variable.name, tensors));
        }
        snapshot
    }

    /// The same variables, later. They must name the same tensors.
    pub fn again(&self, recorder: &Recorder, variables: &[Variable<'_>]) -> Snapshot {
        let later = Snapshot::of(variables);
        if let Some(((name, _), _)) = self.tensors.iter().zip(&later.tensors).find(|(before, after)| before != after) {
            recorder.refuse(
                format!("`{name}` becomes another tensor inside this run-time loop or branch"),
                "swap tensors between grids, or keep both in one tensor and compute the index",
            );
        }
        later
    }
}

/// Sets the variables' tiles, in the order of a [`Snapshot`].
pub fn assign(variables: &mut [Variable<'_>], tiles: impl IntoIterator<Item = Handle>) {
    let mut tiles = tiles.into_iter();
    for slot in variables.iter_mut().flat_map(|variable| &mut variable.slots) {
        if let Slot::Tile(slot) = slot {
            **slot = tiles.next().expect("the macros list the same variables each time");
        }
    }
}
