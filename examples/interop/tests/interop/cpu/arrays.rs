//! Slices and `ndarray`'s views.

use interop::{accesses, arrays, kernels, slices};
use ndarray::{Array2, ArrayView, ShapeBuilder, array, s};
use tilekiln::{Device, Result, Tensor, View, ViewMut};

use crate::invalid;

#[test]
fn the_example_of_slices() -> Result<()> {
    let mut c = vec![9.0; 2];
    slices::matmul([2, 3, 1], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[1.0, 10.0, 100.0], &mut c)?;
    assert_eq!(c, [321.0, 654.0]);
    invalid(
        slices::matmul([2, 3, 1], &[0.0; 5], &[0.0; 3], &mut c),
        "shape [2, 3] has 6 elements, but the slice has 5",
    );
    Ok(())
}

#[test]
fn the_example_of_arrays() -> Result<()> {
    let (a, b) = (array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]], array![[1.0], [10.0], [100.0]]);
    let mut c = Array2::from_elem((3, 4), 9.0);
    arrays::matmul(a.t(), b.broadcast((3, 2)).unwrap(), c.slice_mut(s![1.., 1..;2]))?;
    assert_eq!(c, array![[9.0, 9.0, 9.0, 9.0], [9.0, 321.0, 9.0, 321.0], [9.0, 654.0, 9.0, 654.0]]);
    Ok(())
}

#[test]
fn an_axis_that_runs_backwards_is_refused_unless_it_is_never_stepped_along() -> Result<()> {
    let mut x = array![[1, 2, 3], [4, 5, 6]];
    let expect = "axis 1 of an array of shape [2, 3] has the negative stride -1: turn it round with `invert_axis`, or \
                  copy it with `as_standard_layout`";
    invalid(View::from_ndarray(x.slice(s![.., ..;-1])), expect);
    invalid(ViewMut::from_ndarray(x.slice_mut(s![.., ..;-1])), expect);
    let mut row = x.slice(s![1.., ..]);
    row.invert_axis(ndarray::Axis(0));
    assert_eq!(View::from_ndarray(row)?.to_vec()?, [4, 5, 6]);
    assert_eq!(View::from_ndarray(x.slice(s![..0, ..;-1]))?.shape(), [0, 3]);
    Ok(())
}

#[test]
fn strides_that_overlap_are_read() -> Result<()> {
    let series = vec![1.0f32, 4.0, 2.0, 8.0];
    let windows = View::from_ndarray(ArrayView::from_shape((3, 2).strides((1, 1)), &series).unwrap())?;
    assert_eq!(windows.to_vec()?, [1.0, 4.0, 4.0, 2.0, 2.0, 8.0]);
    for device in ["cpu", "reference"] {
        let mut y = Tensor::zeros(&Device::by_name(device)?, [3, 2])?;
        kernels::below_max(&windows, &mut y)?;
        assert_eq!(y.to_vec()?, [-3.0, 0.0, 0.0, -2.0, -6.0, 0.0]);
    }
    invalid(windows.flatten(), "cannot reshape [3, 2] with strides [1, 1] to [6] without a copy");
    Ok(())
}

#[test]
fn an_output_may_not_interleave_with_an_input() -> Result<()> {
    let mut x = array![[1u8, 2], [3, 4]];
    let (left, right) = x.multi_slice_mut((s![.., ..1], s![.., 1..]));
    invalid(
        accesses::copy(&ViewMut::from_ndarray(left)?, &mut ViewMut::from_ndarray(right)?),
        "kernel `accesses::copy`: `y` is written to, but shares memory with `x`",
    );
    assert_eq!(x, array![[1, 2], [3, 4]]);
    Ok(())
}

#[test]
fn threads_write_the_interleaved_parts_of_one_array() -> Result<()> {
    for device in ["cpu", "reference"] {
        let (device, mut flags) = (Device::by_name(device)?, Array2::from_elem((3, 70), false));
        let parts = flags.multi_slice_mut((s![.., ..;2], s![.., 1..;2]));
        let fill = |part, last: bool| -> Result<()> {
            let mut part = ViewMut::from_ndarray(part)?;
            [!last, last].repeat(5).into_iter().try_for_each(|flag| {
                accesses::copy(&Tensor::from_slice(&device, [3, 35], &[flag; 105])?, &mut part)?;
                assert_eq!(part.to_vec()?, [flag; 105]);
                Ok(())
            })
        };
        std::thread::scope(|scope| {
            let other = scope.spawn(|| fill(parts.0, true));
            fill(parts.1, false).and(other.join().unwrap())
        })?;
        assert_eq!(flags, Array2::from_shape_fn((3, 70), |(_, column)| column % 2 == 0));
    }
    Ok(())
}

#[test]
fn a_plan_keeps_no_array() -> Result<()> {
    let (device, x) = (Device::cpu()?, array![[1.0f32]]);
    let mut y = Tensor::zeros(&device, [1, 1])?;
    invalid(
        device.record(|| kernels::below_max(&View::from_ndarray(x.view())?, &mut y)),
        "kernel `kernels::below_max`: `x` is a borrowed slice, which a plan cannot keep: copy it to a tensor",
    );
    Ok(())
}
