//! What holds on every GPU, given its code for `to += from`.

use std::thread;

use tilekiln::__private::Arg;
use tilekiln::{Device, Tensor, View, f16};
use tilekiln_bundle::{Artifact, GpuGrid, Instance, Temp, Word};
use tilekiln_ir::DType;

use crate::fixture::*;

/// A grid of `to += from` with one thread a workgroup. A negative element sets the status to 1.
pub fn add_grid(source: &str, from: u32, to: u32) -> GpuGrid {
    let [from, to] = [from, to].map(|id| [Word::Address(tensor(id)), Word::Stride(tensor(id), 0)]);
    let words = [from, to, [Word::Size(dim(0)), Word::Status]].concat();
    GpuGrid { source: source.to_owned().into(), entry: "add".into(), words, groups: dim(0), threads: 1, shared: 0 }
}

/// `k(x, z, y)` on vectors of i32.
pub fn kernel(mut artifacts: Vec<Artifact>) -> Built {
    for artifact in &mut artifacts {
        artifact.temps.push(Temp { id: tensor(3), dtype: DType::I32, shape: vec![dim(0)], zeroed: true, region: 0 });
        artifact.assertions = vec!["src/k.rs:7:9: negative".into()];
    }
    let shape = [dim(0)];
    let instance = Instance { artifacts, ..instance(DType::I32, &[("x", &shape), ("z", &shape), ("y", &shape)]) };
    Built::new(vec![instance], &[("add", add)])
}

/// From and to, for each grid of `y += x + z` through a temp.
pub const SUM: [(u32, u32); 3] = [(0, 3), (1, 3), (3, 2)];

/// Launches on `data` as both inputs, and zeros as the output.
pub fn double(device: &Device, kernel: Built, data: &[i32]) -> tilekiln::Result<Vec<i32>> {
    let (x, mut y) = (Tensor::from_slice(device, [data.len()], data)?, Tensor::<i32>::zeros(device, [data.len()])?);
    kernel.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)])?;
    y.to_vec()
}

pub fn check_launches(device: &Device, sum: Built) {
    // Overlapping inputs, and a strided output, at offsets that are not multiples of 256 bytes.
    let x = Tensor::from_slice(device, [100], &(0..100).collect::<Vec<i32>>()).unwrap();
    let mut y = Tensor::from_slice(device, [40, 2], &[-1; 80]).unwrap();
    let [low, high] = [70..73, 71..74].map(|range| x.view().slice(0, range).unwrap());
    let mut column = y.view_mut().slice(0, 36..39).unwrap().slice(1, 1..).unwrap().flatten().unwrap();
    device.preload(|| sum.launch(&[Arg::read(&low), Arg::read(&high), Arg::write(&mut column)])).unwrap();
    sum.launch(&[Arg::read(&low), Arg::read(&high), Arg::write(&mut column)]).unwrap();
    assert_eq!(device.last_launch().map(|launch| (launch.grids, launch.temp_bytes)), Some((3, 12)));
    let borrowed = View::from_slice([3], &[0; 3]).unwrap();
    let apart = format!("kernel `k`: `z` is a slice of the host's memory, but `x` is on {}", device.name());
    fails(sum.launch(&[Arg::read(&low), Arg::read(&borrowed), Arg::write(&mut column)]), &apart);
    device.sync().unwrap();
    assert_eq!(y.to_vec().unwrap(), [&[-1; 73][..], &[140, -1, 142, -1, 144, -1, -1]].concat());

    assert_eq!(double(device, sum, &[]).unwrap(), []);
    thread::scope(|scope| {
        for number in 1..4 {
            scope.spawn(move || {
                for length in 1..12 {
                    assert_eq!(double(device, sum, &vec![number; length]).unwrap(), vec![2 * number; length]);
                    fails(double(device, sum, &[1, -number]), "kernel `k`: src/k.rs:7:9: negative");
                }
            });
        }
    });
}

pub fn check_copies(device: &Device) {
    for (start, end) in (0..=11).flat_map(|start| (start..=11).map(move |end| (start, end))) {
        let (mut expect, part): (Vec<u8>, Vec<u8>) = ((1..=11).collect(), (100..).take(end - start).collect());
        let mut bytes = Tensor::from_slice(device, [11], &expect).unwrap();
        bytes.view_mut().slice(0, start..end).unwrap().write(&part).unwrap();
        expect[start..end].copy_from_slice(&part);
        assert_eq!(bytes.to_vec().unwrap(), expect);
        assert_eq!(bytes.view().slice(0, start..end).unwrap().to_vec().unwrap(), part);
    }
    let mut halves = Tensor::from_slice(device, [3, 3], &[f16::ONE; 9]).unwrap();
    halves.view_mut().slice(1, 1..2).unwrap().write(&[2.0, 3.0, 4.0].map(f16::from_f32)).unwrap();
    let transposed = halves.view().permute([1, 0]).unwrap().to_vec().unwrap();
    assert_eq!(transposed, [1.0, 1.0, 1.0, 2.0, 3.0, 4.0, 1.0, 1.0, 1.0].map(f16::from_f32));
    drop(halves);
    assert_eq!(Tensor::<bool>::zeros(device, [17]).unwrap().to_vec().unwrap(), [false; 17]);
}
