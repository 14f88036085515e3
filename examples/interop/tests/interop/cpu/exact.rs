//! Each way of reaching memory, at ragged sizes, on heap blocks that end where the elements do.
//!
//! The values are checked in any run. Under valgrind, so is every access: nothing may touch a byte outside a block, or
//! in the gaps of a strided array.

use std::fmt::Debug;

use interop::{accesses, kernels};
use ndarray::{Array1, Array2, ArrayView, ArrayViewMut, Dimension, ShapeBuilder};
use tilekiln::{Device, Element, Result, Tensor, View, ViewMut, f16};

/// Less than a vector, around one, and past the unrolled loops.
const LENGTHS: [usize; 8] = [0, 1, 3, 7, 8, 17, 33, 71];

/// Where a matrix's elements lie.
#[derive(Clone, Copy, Debug)]
enum Order {
    Rows,
    Columns,
    PaddedRows,
    EveryOther,
}

/// A matrix in a block of its own. Its gaps are out of bounds to valgrind.
struct Exact<T> {
    block: Box<[T]>,
    shape: (usize, usize),
    strides: (usize, usize),
}

impl<T: Element> Exact<T> {
    fn new(values: &Array2<T>, order: Order) -> Exact<T> {
        let shape @ (rows, columns) = values.dim();
        let strides = match order {
            _ if values.is_empty() => (0, 0),
            Order::Rows => (columns, 1),
            Order::Columns => (1, rows),
            Order::PaddedRows => (columns + 5, 1),
            Order::EveryOther => (2 * columns, 2),
        };
        let length = if values.is_empty() { 0 } else { (rows - 1) * strides.0 + (columns - 1) * strides.1 + 1 };
        let mut exact = Exact { block: vec![T::default(); length].into(), shape, strides };
        exact.array().assign(values);
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        {
            crate::valgrind::forbid(&exact.block);
            exact.array().iter().for_each(crate::valgrind::allow);
        }
        exact
    }

    fn array(&mut self) -> ndarray::ArrayViewMut2<'_, T> {
        ArrayViewMut::from_shape(self.shape.strides(self.strides), &mut self.block).unwrap()
    }

    fn view(&mut self) -> Result<ViewMut<'_, T>> {
        ViewMut::from_ndarray(self.array())
    }
}

/// Calls `case` with each rung that the processor has, and each size and order.
fn each(case: impl Fn(&Device, usize, usize, Order) -> Result<()>) -> Result<()> {
    let names = ["cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64"];
    let rungs: Vec<_> = names.into_iter().filter_map(|name| Device::by_name(name).ok()).collect();
    assert!(!rungs.is_empty());
    for device in rungs {
        for (rows, columns) in LENGTHS.into_iter().zip([3, 71, 0, 33, 8, 17, 7, 1]).chain([(19, 37)]) {
            let orders = [Order::Rows, Order::Columns, Order::PaddedRows, Order::EveryOther];
            orders.into_iter().try_for_each(|order| case(&device, rows, columns, order))?;
        }
    }
    Ok(())
}

/// Small whole numbers, so that every result is exact.
fn numbers<T>(shape: (usize, usize), element: impl Fn(u8) -> T) -> Array2<T> {
    Array2::from_shape_fn(shape, |(row, column)| element(((row * 7 + column * 3) % 11) as u8))
}

/// A tensor over an exact block. It puts a launch on `device`, where views alone would run on the best rung.
fn owned<T: Element, D: Dimension>(device: &Device, values: ArrayView<'_, T, D>) -> Result<Tensor<T>> {
    let elements: Vec<T> = values.iter().copied().collect();
    // SAFETY: elements have no padding.
    let bytes = unsafe { std::slice::from_raw_parts(elements.as_ptr().cast::<u8>(), size_of_val(&*elements)) };
    Tensor::from_owner(device, values.shape(), Box::<[u8]>::from(bytes), 0)
}

/// Copies from a tensor to a view, and from a view to a tensor.
fn copies<T: Element + Debug + accesses::copy::Instance>(element: fn(u8) -> T) -> Result<()> {
    each(|device, rows, columns, order| {
        let values = numbers((rows, columns), element);
        let mut exact = Exact::new(&Array2::default((rows, columns)), order);
        accesses::copy(&owned(device, values.view())?, &mut exact.view()?)?;
        assert_eq!(exact.array(), values, "{device} {order:?}");
        let mut back = Tensor::zeros(device, [rows, columns])?;
        accesses::copy(&exact.view()?, &mut back)?;
        assert_eq!(back.to_vec()?, values.as_slice().unwrap(), "{device} {order:?}");
        Ok(())
    })
}

#[test]
fn copies_of_words() -> Result<()> {
    copies(f32::from).and(copies(i64::from))
}

#[test]
fn copies_of_narrow_elements() -> Result<()> {
    copies(|value| value).and(copies(f16::from)).and(copies(|value| value > 4))
}

#[test]
fn copies_by_the_host_and_the_interpreter() -> Result<()> {
    let reference = Device::by_name("reference:whole")?;
    let values = numbers((3, 5), |value| value > 4);
    for order in [Order::Rows, Order::Columns, Order::PaddedRows, Order::EveryOther] {
        let (mut from, mut to) =
            (Exact::new(&values.map(|flag| !flag), order), Exact::new(&values.map(|_| false), order));
        from.view()?.write(values.as_slice().unwrap())?;
        let mut between = from.view()?.to(&reference)?;
        accesses::copy(&from.view()?, &mut between)?;
        accesses::copy(&between, &mut to.view()?)?;
        assert_eq!(to.array(), values, "{order:?}");
    }
    Ok(())
}

#[test]
fn rows_and_transposes() -> Result<()> {
    each(|device, rows, columns, order| {
        let x = numbers((rows, columns), f32::from);
        let maxima = x.map_axis(ndarray::Axis(1), |row| row.fold(0.0, |a: f32, &b| a.max(b)));
        let expect = &x - &maxima.insert_axis(ndarray::Axis(1));
        let (mut y, mut dense) = (Exact::new(&x, order), Tensor::zeros(device, [rows, columns])?);
        kernels::below_max(&y.view()?, &mut dense)?;
        kernels::below_max(&owned(device, x.view())?, &mut y.view()?)?;
        assert_eq!((y.array().view(), dense.to_vec()?), (expect.view(), Vec::from_iter(expect.iter().copied())));

        accesses::transpose(&owned(device, x.t())?, &mut y.view()?)?;
        assert_eq!(y.array(), x, "{device} {order:?}");
        Ok(())
    })
}

#[test]
fn dots() -> Result<()> {
    each(|device, m, n, order| {
        let k = (m + n) % 23;
        let (a, b) = (numbers((m, k), i32::from), numbers((k, n), |value| i32::from(value) - 5));
        let expect = a.dot(&b);
        let floats = |matrix: &Array2<i32>| matrix.mapv(|value| value as f32);
        let poison = || Exact::new(&Array2::from_elem((m, n), f32::NAN), order);
        let (mut c, mut again) = (poison(), poison());
        kernels::matmul(&owned(device, floats(&a).view())?, &Exact::new(&floats(&b), order).view()?, &mut c.view()?)?;
        kernels::matmul(
            &Exact::new(&floats(&a), order).view()?,
            &owned(device, floats(&b).view())?,
            &mut again.view()?,
        )?;
        assert_eq!([c.array(), again.array()], [floats(&expect), floats(&expect)], "{device} {order:?}");
        Ok(())
    })
}

#[test]
fn dots_of_narrow_elements() -> Result<()> {
    each(|device, m, n, order| {
        let k = (m + n) % 41;
        let (x, w) = (numbers((m, k), |value| value * 25), numbers((n, k), |value| value as i8 - 5));
        let mut y = Exact::new(&Array2::from_elem((m, n), -1), order);
        accesses::byte_dot(&owned(device, x.view())?, &Exact::new(&w, order).view()?, &mut y.view()?)?;
        assert_eq!(y.array(), x.mapv(i32::from).dot(&w.mapv(i32::from).t()), "{device} {order:?}");
        Ok(())
    })
}

#[test]
fn records_of_narrow_elements() -> Result<()> {
    each(|device, count, _, order| {
        let (records, mut y) = (numbers((count, 18), |value| value), Tensor::zeros(device, [count])?);
        accesses::ends(&Exact::new(&records, order).view()?, &mut y)?;
        assert_eq!(y.to_vec()?, (&records.column(0) + &records.column(17)).mapv(i32::from).to_vec(), "{device}");
        Ok(())
    })
}

fn looks_up<T: Element + Debug + accesses::look_up::Instance>(element: fn(u8) -> T) -> Result<()> {
    each(|device, entries, count, _| {
        let table: Box<[T]> = (1..=entries as u8).map(element).collect();
        // The last entry, and ids past both ends.
        let ids =
            Array1::from_shape_fn(count, |n| entries as i32 - 1 - (n as i32 * 5) % (entries as i32 + 4) + n as i32 % 2);
        let mut y: Box<[T]> = vec![element(99); count].into();
        let mut out = ViewMut::from_slice([count], &mut y)?;
        accesses::look_up(&View::from_slice([entries], &table)?, &owned(device, ids.view())?, &mut out)?;
        let expect = ids.mapv(|id| table.get(id as usize).copied().unwrap_or_default());
        assert_eq!(*y, expect.to_vec(), "{device}");
        Ok(())
    })
}

#[test]
fn gathers_of_words() -> Result<()> {
    looks_up(f32::from)
}

#[test]
fn gathers_of_narrow_elements() -> Result<()> {
    looks_up(|value| value)
}

#[test]
fn launches_that_the_pool_shares_out() -> Result<()> {
    let x = numbers((1031, 259), f32::from);
    let mut y = Exact::new(&Array2::zeros((259, 1031)), Order::Rows);
    accesses::transpose(&owned(&Device::cpu()?, x.view())?, &mut y.view()?)?;
    assert_eq!(y.array(), x.t());
    Ok(())
}
