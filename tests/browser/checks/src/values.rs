//! Kernels and copies give the right values.

use tilekiln::{Device, Element, Result, Tensor, f16};
use wasm_bindgen::prelude::*;

use crate::{Checked, kernels, log, note, quickstart};

/// Small integers, whose products and sums are exact in every type here.
fn integers(count: usize, seed: usize) -> Vec<i8> {
    (0..count).map(|at| ((at * at + seed * at) % 7) as i8 - 3).collect()
}

fn tensor<T: Element>(device: &Device, shape: &[usize], seed: usize, from: fn(i8) -> T) -> Result<Tensor<T>> {
    Tensor::from_slice(device, shape, &Vec::from_iter(integers(shape.iter().product(), seed).into_iter().map(from)))
}

/// Products on ragged shapes, against plain Rust.
#[wasm_bindgen]
pub async fn products() -> Checked {
    let (device, [m, k, n]) = (Device::best_async().await?, [70, 36, 67]);
    let (a, b) = (integers(m * k, 1), integers(n * k, 2));
    let product = |at: usize| (0..k).map(|step| i32::from(a[at / n * k + step] * b[at % n * k + step])).sum();
    let want: Vec<i32> = (0..m * n).map(product).collect();

    let (a, b, mut c) =
        (tensor(&device, &[m, k], 1, |x| x)?, tensor(&device, &[n, k], 2, |x| x)?, Tensor::zeros(&device, [m, n])?);
    kernels::byte_products(&a, &b, &mut c)?;
    assert_eq!(c.to_vec_async().await?, want);
    assert_eq!(matmul(&device, [m, k, n], f32::from).await?, Vec::from_iter(want.iter().map(|&x| x as f32)));
    let halves = Vec::from_iter(want.iter().map(|&x| f16::from_f32(x as f32)));
    assert_eq!(matmul(&device, [m, k, n], f16::from).await?, halves);
    log("products are exact");
    Ok(())
}

async fn matmul<T: quickstart::matmul::Instance>(
    device: &Device,
    [m, k, n]: [usize; 3],
    from: fn(i8) -> T,
) -> Result<Vec<T>> {
    let (a, b, mut c) =
        (tensor(device, &[m, k], 1, from)?, tensor(device, &[n, k], 2, from)?, Tensor::zeros(device, [m, n])?);
    quickstart::matmul(&a, &b.view().permute([1, 0])?, &mut c)?;
    c.to_vec_async().await
}

/// Kernels that reduce across threads, against the interpreter.
#[wasm_bindgen]
pub async fn reductions() -> Checked {
    let (device, reference) = (Device::best_async().await?, Device::by_name("reference:whole")?);
    for kernel in [softmax, attention] {
        let (got, launch) = (kernel(&device)?, device.last_launch().expect("it has run"));
        let (got, want) = (got.to_vec_async().await?, kernel(&reference)?.to_vec()?);
        let largest = want.iter().fold(0.0f32, |most, value| most.max(value.abs()));
        assert!(largest > 0.0 && got.len() == want.len());
        assert!(got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= 1e-5 * largest), "{got:?}");
        log(&format!("{} is right on {}", launch.kernel, launch.arch));
    }
    Ok(())
}

fn softmax(device: &Device) -> Result<Tensor<f32>> {
    let mut y = Tensor::zeros(device, [5, 333])?;
    quickstart::softmax(&tensor(device, &[5, 333], 3, f32::from)?, &mut y).map(|()| y)
}

fn attention(device: &Device) -> Result<Tensor<f32>> {
    let shape = [2, 19, 64];
    let ([q, k, v], mut o) =
        ([1, 2, 3].map(|seed| tensor(device, &shape, seed, f32::from)), Tensor::zeros(device, shape)?);
    quickstart::attention(&q?, &k?, &v?, 0.03125, &mut o).map(|()| o)
}

/// Copies that are empty, end within a word, or pass in several chunks.
#[wasm_bindgen]
pub async fn copies() -> Checked {
    let device = Device::best_async().await?;
    note("empty", Tensor::<f32>::zeros(&device, [0, 3])?.to_vec_async().await);
    note("bools", Tensor::from_slice(&device, [3], &[true, false, true])?.to_vec_async().await);
    let large = Vec::from_iter(0..1021u32).repeat(9000);
    let back = Tensor::from_slice(&device, [large.len()], &large)?.to_vec_async().await?;
    note("35 MiB come back", Ok(back == large));
    Ok(())
}

/// A caller's device and buffer, which outlives a tensor of it.
#[wasm_bindgen]
pub async fn foreign() -> Checked {
    let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
    let (raw, queue) = adapter.request_device(&Default::default()).await?;
    let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
    let buffer = raw.create_buffer(&wgpu::BufferDescriptor { label: None, size: 12, usage, mapped_at_creation: false });
    let device = Device::from_wgpu(raw, queue);
    let adopt = || Tensor::<i32>::from_wgpu(&device, buffer.clone(), 0, [3]);
    kernels::digits(&Tensor::from_slice(&device, [3], &[1, 4, 255])?, &mut adopt()?)?;
    note("a caller's buffer", adopt()?.to_vec_async().await);
    Ok(())
}
