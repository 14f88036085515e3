//! The quickstart's kernels at other tile sizes. A caller's `tile(..)` holds for the kernels that it calls.

use tilekiln::kernel::*;

use super::kernels;

macro_rules! products {
    ($($matmul:ident, $linear_gelu:ident: $m:literal, $n:literal, $k:literal;)*) => {$(
        #[kernel(T = [f32, f16, bf16], tile(m = $m, n = $n, k = $k))]
        pub fn $matmul<T: Float + kernels::matmul::Instance>(
            a: &Tensor<T, M, K>, b: &Tensor<T, K, N>, c: &mut Tensor<T, M, N>,
        ) {
            kernels::matmul(a, b, c);
        }

        #[kernel(tile(m = $m, n = $n, k = $k))]
        pub fn $linear_gelu(
            x: &Tensor<f32, M, K>, w: &Tensor<f32, K, N>, bias: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>,
        ) {
            kernels::linear_gelu(x, w, bias, y);
        }
    )*};
}
products! {
    matmul_128x128x32, linear_gelu_128x128x32: 128, 128, 32;
    matmul_128x64x32, linear_gelu_128x64x32: 128, 64, 32;
    matmul_64x64x32, linear_gelu_64x64x32: 64, 64, 32;
}

/// The quickstart's `linear_gelu` for tensors of f16.
#[kernel]
pub fn linear_gelu_half(
    x: &Tensor<f16, M, K>,
    w: &Tensor<f16, K, N>,
    bias: &Tensor<f16, N>,
    y: &mut Tensor<f16, M, N>,
) {
    let mut h = temp::<f16>((M, N));
    kernels::matmul(x, w, &mut h);
    for (m, n) in grid((M, N)) {
        let x = h.load((m, n)).cast::<f32>() + bias.load(n).cast::<f32>();
        y.store((m, n), (0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())).cast());
    }
}

/// Choices for sm_90a, whose names end with their stages.
macro_rules! staged_products {
    ($($matmul:ident, $linear_gelu:ident: $m:literal, $n:literal, $k:literal, $stages:literal;)*) => {$(
        #[kernel(T = [f16, bf16], tile(m = $m, n = $n, k = $k, stages = $stages))]
        pub fn $matmul<T: Float + kernels::matmul::Instance>(
            a: &Tensor<T, M, K>, b: &Tensor<T, K, N>, c: &mut Tensor<T, M, N>,
        ) {
            kernels::matmul(a, b, c);
        }

        #[kernel(tile(m = $m, n = $n, k = $k, stages = $stages))]
        pub fn $linear_gelu(
            x: &Tensor<f16, M, K>, w: &Tensor<f16, K, N>, bias: &Tensor<f16, N>, y: &mut Tensor<f16, M, N>,
        ) {
            linear_gelu_half(x, w, bias, y);
        }
    )*};
}
staged_products! {
    matmul_128x256x64_s3, linear_gelu_128x256x64_s3: 128, 256, 64, 3;
    matmul_256x128x64_s4, linear_gelu_256x128x64_s4: 256, 128, 64, 4;
    matmul_128x128x64_s6, linear_gelu_128x128x64_s6: 128, 128, 64, 6;
    matmul_64x128x64_s4, linear_gelu_64x128x64_s4: 64, 128, 64, 4;
}

macro_rules! attentions {
    ($($name:ident: $i:literal, $j:literal $(, $stages:literal)?;)*) => {$(
        #[kernel(D = [64, 128], tile(i = $i, j = $j $(, stages = $stages)?))]
        pub fn $name(
            q: &Tensor<f16, H, S, D>, k: &Tensor<f16, H, S, D>, v: &Tensor<f16, H, S, D>, scale: f32,
            o: &mut Tensor<f16, H, S, D>,
        ) {
            kernels::attention(q, k, v, scale, o);
        }
    )*};
}
attentions! {
    attention_128x64: 128, 64;
    attention_64x64: 64, 64;
    attention_64x32: 64, 32;
    attention_128x64_s2: 128, 64, 2;
    attention_128x64_s4: 128, 64, 4;
    attention_64x64_s2: 64, 64, 2;
}

macro_rules! softmaxes {
    ($($name:ident: $r:literal;)*) => {$(
        #[kernel(tile(r = $r))]
        pub fn $name(x: &Tensor<f32, R, C>, y: &mut Tensor<f32, R, C>) {
            kernels::softmax(x, y);
        }
    )*};
}
softmaxes! {
    softmax_2: 2;
    softmax_4: 4;
}

macro_rules! bias_gelus {
    ($($name:ident: $m:literal, $n:literal;)*) => {$(
        #[kernel(tile(m = $m, n = $n))]
        pub fn $name(x: &Tensor<f32, M, N>, bias: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
            kernels::bias_gelu(x, bias, y);
        }
    )*};
}
bias_gelus! {
    bias_gelu_1x1024: 1, 1024;
    bias_gelu_4x1024: 4, 1024;
    bias_gelu_16x256: 16, 256;
}
