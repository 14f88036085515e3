//! An argument of a case: a view into a larger tensor, whose other elements are guards that must not change.

use tilekiln::{Tensor, View, ViewMut};

use crate::Outcome;
use crate::lanes::Run;
use crate::number::Number;
use crate::value::Value;

/// How an array lies in its tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Row-major and well aligned, as a tensor of its own is.
    Dense,
    /// Row-major, one element past a good alignment.
    Offset,
    /// Cut from an array that is one longer along each axis.
    Padded,
    /// Column-major.
    Reversed,
    /// Row-major, with a guard after each element.
    Strided,
    /// With a stride of zero along its first axis.
    Broadcast,
}

/// The guards before and after an array. This many elements keep any alignment that an artifact may ask for.
const GUARDS: usize = 256;

/// Given an element's number, index and value, says what it should have been, if it is wrong.
type Objection<'a, T> = &'a dyn Fn(usize, &[usize], T) -> Option<String>;

pub struct Array<T> {
    tensor: Tensor<T>,
    layout: Layout,
    /// The whole tensor as it was made.
    memory: Vec<T>,
    wgsl: bool,
}

/// Where the elements are, worked out apart from the views that are under test.
struct Layout {
    shape: Vec<usize>,
    placement: Placement,
    /// The dense array from which this one is cut, and where that starts.
    outer: Vec<usize>,
    start: usize,
    strides: Vec<usize>,
}

impl Layout {
    fn new(shape: &[usize], placement: Placement) -> Layout {
        let placement = if shape.contains(&0) || shape.is_empty() { Placement::Dense } else { placement };
        let outer: Vec<usize> = match placement {
            Placement::Dense | Placement::Offset => shape.to_vec(),
            Placement::Padded => shape.iter().map(|extent| extent + 1).collect(),
            Placement::Reversed => shape.iter().rev().copied().collect(),
            Placement::Strided => [shape, &[2]].concat(),
            Placement::Broadcast => [&[1], &shape[1..]].concat(),
        };
        let mut strides: Vec<usize> = (1..=shape.len()).map(|axis| outer[axis..].iter().product()).collect();
        match placement {
            Placement::Reversed => strides.reverse(),
            Placement::Broadcast => strides[0] = 0,
            _ => {}
        }
        Layout {
            shape: shape.to_vec(),
            placement,
            outer,
            start: GUARDS + usize::from(placement == Placement::Offset),
            strides,
        }
    }

    fn end(&self) -> usize {
        self.start + self.outer.iter().product::<usize>()
    }

    fn position(&self, index: &[usize]) -> usize {
        self.start + index.iter().zip(&self.strides).map(|(at, stride)| at * stride).sum::<usize>()
    }

    /// Each index, in row-major order.
    fn indices(&self) -> impl Iterator<Item = Vec<usize>> {
        (0..self.shape.iter().product()).map(|mut number: usize| {
            let mut index = self.shape.clone();
            for at in index.iter_mut().rev() {
                (*at, number) = (number % *at, number / *at);
            }
            index
        })
    }
}

/// Cuts an array out of a view of either kind.
macro_rules! cut {
    ($view:expr, $layout:expr) => {
        $view
            .slice(0, $layout.start..$layout.end())
            .and_then(|view| {
                let Layout { shape, placement, outer, .. } = $layout;
                let view = view.reshape(outer)?;
                match placement {
                    Placement::Dense | Placement::Offset => Ok(view),
                    Placement::Padded => (0..shape.len()).try_fold(view, |view, axis| view.slice(axis, ..shape[axis])),
                    Placement::Reversed => view.permute((0..shape.len()).rev().collect::<Vec<_>>()),
                    Placement::Strided => view.slice(shape.len(), ..1)?.reshape(shape),
                    Placement::Broadcast => view.broadcast(shape),
                }
            })
            .expect("every placement is a valid view")
    };
}

impl<T: Value> Array<T> {
    pub fn new(run: &Run, shape: &[usize], placement: Placement, element: &dyn Fn(usize) -> T) -> Outcome<Array<T>> {
        let layout = Layout::new(shape, placement);
        let mut memory = vec![T::poison(); layout.end() + GUARDS];
        layout.indices().enumerate().for_each(|(number, index)| memory[layout.position(&index)] = element(number));
        let tensor = Tensor::from_slice(&run.device, [memory.len()], &memory)?;
        Ok(Array { tensor, layout, memory, wgsl: run.is_wgsl() })
    }

    pub fn view(&self) -> View<'_, T> {
        cut!(self.tensor.view(), &self.layout)
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        cut!(self.tensor.view_mut(), &self.layout)
    }

    /// An element as it was made.
    pub fn get(&self, index: impl AsRef<[usize]>) -> T {
        self.memory[self.layout.position(index.as_ref())]
    }

    /// The same, for arithmetic.
    pub fn at(&self, index: impl AsRef<[usize]>) -> Number {
        Number::exact(self.get(index).to_f64(), self.wgsl)
    }

    /// The elements as they are now, in row-major order. This fails if a guard has changed.
    pub fn read(&self) -> Outcome<Vec<T>> {
        let mut memory = self.tensor.to_vec()?;
        let take = |index: Vec<usize>| {
            let position = self.layout.position(&index);
            std::mem::replace(&mut memory[position], self.memory[position])
        };
        let elements = self.layout.indices().map(take).collect();
        match memory.iter().zip(&self.memory).position(|(now, before)| now.bits() != before.bits()) {
            Some(at) => Err(self.fault(format!(
                "the guard at {} became {:?}",
                at as isize - self.layout.start as isize,
                memory[at]
            ))),
            None => Ok(elements),
        }
    }

    /// Requires each element to lie within the error of its true value.
    pub fn expect<const RANK: usize>(&self, expected: impl Fn([usize; RANK]) -> Number) -> Outcome {
        self.compare(&|_, index, found| {
            let expected = expected(index.try_into().expect("an index of the array's rank"));
            (!expected.allows(found.to_f64())).then(|| format!("{} ± {:.2e}", expected.value, expected.error))
        })
    }

    /// Requires each element to have just these bits, or to be a NaN where that is expected.
    pub fn expect_exactly<const RANK: usize>(&self, expected: impl Fn([usize; RANK]) -> T) -> Outcome {
        self.compare(&|_, index, found| {
            let expected = expected(index.try_into().expect("an index of the array's rank"));
            (!found.is(expected)).then(|| format!("{expected:?}"))
        })
    }

    /// The same, for `expected` repeated in row-major order.
    pub fn expect_list(&self, expected: &[T]) -> Outcome {
        self.compare(&|number, _, found| {
            let expected = expected[number % expected.len()];
            (!found.is(expected)).then(|| format!("{expected:?}"))
        })
    }

    fn compare(&self, objection: Objection<'_, T>) -> Outcome {
        let elements = self.layout.indices().zip(self.read()?).enumerate();
        let mut faults = elements.filter_map(|(number, (index, found))| {
            objection(number, &index, found).map(|expected| format!("{index:?} is {found:?}, not {expected}"))
        });
        let first: Vec<String> = faults.by_ref().take(4).collect();
        if first.is_empty() {
            Ok(())
        } else {
            Err(self.fault(format!("{}; and {} more", first.join("; "), faults.count())))
        }
    }

    fn fault(&self, message: String) -> Box<dyn std::error::Error> {
        let launch = self.tensor.device().last_launch().map_or(String::new(), |launch| format!("\nafter {launch}"));
        format!("in an array of shape {:?}: {message}{launch}", self.layout.shape).into()
    }
}
