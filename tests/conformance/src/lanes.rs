//! What a case knows of the lane that it runs on.

use std::cell::Cell;

use tilekiln::Device;

use crate::Outcome;
use crate::array::{Array, Placement};
use crate::number::Number;
use crate::value::Value;

/// One case on one lane. It makes the case's arrays, each between guard elements.
pub struct Run {
    pub device: Device,
    /// The placements that new arrays take in turn.
    placements: &'static [Placement],
    made: Cell<usize>,
    random: Cell<u64>,
}

impl Run {
    pub fn new(device: Device) -> Run {
        Run { device, placements: &[Placement::Dense], made: Cell::new(0), random: Cell::new(1) }
    }

    /// Whether float arithmetic has only the accuracy that WGSL promises.
    pub fn is_wgsl(&self) -> bool {
        self.device.name().starts_with("wgpu")
    }

    /// Runs `case` with every array in each placement but the dense one, and then with the placements mixed.
    pub fn each_view(&self, case: impl Fn(&Run) -> Outcome) -> Outcome {
        use Placement::*;
        let plans: [&[Placement]; 7] = [
            &[Offset],
            &[Padded],
            &[Reversed],
            &[Strided],
            &[Broadcast],
            &[Dense, Reversed, Padded],
            &[Reversed, Dense, Dense, Strided],
        ];
        plans.into_iter().try_for_each(|placements| {
            case(&Run { placements, ..Run::new(self.device.clone()) })
                .map_err(|error| format!("{error}\nwith the arrays placed as {placements:?}").into())
        })
    }

    /// A seeded number in 0..1.
    pub fn draw(&self) -> f64 {
        self.random.set(self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        (self.random.get() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// An input of seeded numbers in -1..1.
    pub fn input<T: Value>(&self, shape: impl AsRef<[usize]>) -> Outcome<Array<T>> {
        self.input_in(shape, -1.0, 1.0)
    }

    /// An input of seeded numbers in `low..high`.
    pub fn input_in<T: Value>(&self, shape: impl AsRef<[usize]>, low: f64, high: f64) -> Outcome<Array<T>> {
        Array::new(self, shape.as_ref(), self.next_placement(), &|_| T::from_f64(low + (high - low) * self.draw()))
    }

    /// An array that repeats `elements` in row-major order. It may be written to.
    pub fn array<T: Value>(&self, shape: impl AsRef<[usize]>, elements: &[T]) -> Outcome<Array<T>> {
        let placement = Some(self.next_placement()).filter(|&placement| placement != Placement::Broadcast);
        Array::new(self, shape.as_ref(), placement.unwrap_or(Placement::Dense), &|at| elements[at % elements.len()])
    }

    /// An array of one dimension.
    pub fn list<T: Value>(&self, elements: &[T]) -> Outcome<Array<T>> {
        self.array([elements.len()], elements)
    }

    /// An output, poisoned so that an element that no store reaches shows.
    pub fn output<T: Value>(&self, shape: impl AsRef<[usize]>) -> Outcome<Array<T>> {
        self.array(shape, &[T::poison()])
    }

    /// A number that the kernel is given exactly.
    pub fn exact(&self, value: impl Into<f64>) -> Number {
        Number::exact(value.into(), self.is_wgsl())
    }

    fn next_placement(&self) -> Placement {
        self.placements[self.made.replace(self.made.get() + 1) % self.placements.len()]
    }
}
