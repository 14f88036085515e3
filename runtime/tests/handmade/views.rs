//! The arithmetic of views.

use tilekiln::{Device, ErrorKind, Result, Tensor, View, ViewMut};

use crate::fixture::fails;

/// `expect` is the shape and elements of a view of 0..12 as [3, 4], or else the error.
#[track_caller]
fn check(view: fn(View<'_, i16>) -> Result<View<'_, i16>>, expect: &str) {
    let data: Vec<i16> = (0..12).collect();
    let found = view(View::from_slice([3, 4], &data).unwrap());
    let found = found.map(|view| format!("{:?} {:?}", view.shape(), view.to_vec().unwrap()));
    assert_eq!(found.unwrap_or_else(|error| error.to_string()), expect);
}

#[test]
fn slice_and_permute() {
    check(|x| x.slice(0, 1..)?.slice(1, 1..=2), "[2, 2] [5, 6, 9, 10]");
    check(|x| x.slice(1, 4..4), "[3, 0] []");
    check(|x| x.permute([1, 0])?.slice(0, 2..), "[2, 3] [2, 6, 10, 3, 7, 11]");
    check(|x| x.slice(1, 2..5), "cannot slice axis 1 of shape [3, 4]: 2..5 is not a range within 0..4");
    check(|x| x.slice(2, ..), "cannot slice axis 2 of shape [3, 4]: there is no such axis");
    check(|x| x.permute([1, 1]), "cannot permute shape [3, 4] by [1, 1]: the order must hold each axis in 0..2 once");
}

#[test]
fn reshape_and_broadcast() {
    check(|x| x.slice(1, 3..)?.flatten(), "[3] [3, 7, 11]");
    check(|x| x.slice(0, 2..)?.slice(1, 3..)?.reshape([]), "[] [11]");
    check(|x| x.slice(1, ..1)?.broadcast([2, 3, 2]), "[2, 3, 2] [0, 0, 4, 4, 8, 8, 0, 0, 4, 4, 8, 8]");
    check(|x| x.reshape([5]), "cannot reshape [3, 4] to [5]: they have 12 and 5 elements");
    check(|x| x.slice(1, ..2)?.flatten(), "cannot reshape [3, 2] with strides [4, 1] to [6] without a copy");
    check(|x| x.broadcast([3, 8]), "cannot broadcast [3, 4] to [3, 8]: axis 1 has extent 4, which is neither 1 nor 8");
    check(|x| x.broadcast([4]), "cannot broadcast [3, 4] to [4]: that has fewer axes");
}

/// A reshape must succeed exactly if some strides give the same elements, and then give them.
#[test]
fn every_reshape_of_every_strided_view() {
    let data: Vec<i32> = (0..48).collect();
    let whole = View::from_slice([2, 4, 6], &data).unwrap();
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for (rows, columns) in (1..=4).flat_map(|rows| (1..=6).map(move |columns| (rows, columns))) {
            let view = whole.clone().slice(1, 4 - rows..).unwrap().slice(2, ..columns).unwrap().permute(order).unwrap();
            let elements = view.to_vec().unwrap();
            let count = elements.len();
            for (b, c) in (1..=count).flat_map(|b| (1..=count).map(move |c| (b, c))) {
                if !count.is_multiple_of(b * c) {
                    continue;
                }
                let stride = |step: usize| elements.get(step).map_or(0, |next| next - elements[0]);
                let at = |n: usize| {
                    [(n / c / b, b * c), (n / c % b, c), (n % c, 1)].map(|(i, step)| i as i32 * stride(step))
                };
                let possible = (0..count).all(|n| elements[n] == elements[0] + at(n).iter().sum::<i32>());
                let found = view.clone().reshape([count / b / c, b, c]).map(|view| view.to_vec().unwrap());
                assert_eq!(found.ok(), possible.then(|| elements.clone()), "{view:?} to [_, {b}, {c}]");
            }
        }
    }
}

#[test]
fn writes() {
    let mut data = [0u8; 6];
    let mut all = ViewMut::from_slice([2, 3], &mut data).unwrap();
    all.view_mut().slice(1, 1..).unwrap().permute([1, 0]).unwrap().write(&[1, 2, 3, 4]).unwrap();
    fails(all.write(&[9]), "shape [2, 3] has 6 elements, but the slice has 1");
    fails(all.read(&mut [9; 7]), "shape [2, 3] has 6 elements, but the slice has 7");
    let repeated = all.broadcast([2, 2, 3]).unwrap().write(&[9; 12]);
    fails(repeated, "cannot write to shape [2, 2, 3] with strides [0, 3, 1]: it overlaps itself");
    assert_eq!(data, [0, 1, 3, 0, 2, 4]);
}

#[test]
fn limits() {
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(&Device::cpu().unwrap(), shape);
    fails(zeros(&[1; 17]), &format!("shape {:?} has 17 axes, over the limit of 16", [1; 17]));
    fails(zeros(&[0, usize::MAX]), "shape [0, 18446744073709551615] has an extent over the limit of 2^40");
    fails(zeros(&[1 << 40, 1 << 40]), "shape [1099511627776, 1099511627776] of f32 is over the limit of 2^48 bytes");
    fails(zeros(&[1 << 23, 1 << 23]), "the host is out of memory for 281474976710656 bytes");
    let empty = zeros(&[1 << 40, 1 << 40, 0, 1 << 40, 1 << 40]).unwrap();
    assert_eq!(empty.view().slice(3, 1 << 39..).unwrap().permute([4, 3, 2, 1, 0]).unwrap().to_vec().unwrap(), []);
    let vast = zeros(&[]).unwrap().view().broadcast([1 << 23, 1 << 23]).unwrap().to_vec();
    assert_eq!(vast.unwrap_err().kind(), ErrorKind::OutOfMemory);
}
