//! The five kernels of the README, on aligned, ragged and empty sizes.

use crate::check::{check, fixture};

#[test]
fn softmax() {
    check(&fixture("softmax"), &[&[3, 1000], &[2, 4100], &[1, 9001], &[5, 1], &[0, 4], &[2, 0]], 1e-6);
}

#[test]
fn bias_gelu() {
    check(&fixture("bias_gelu"), &[&[9, 260], &[3, 7], &[0, 0]], 1e-6);
}

#[test]
fn linear_gelu() {
    check(&fixture("linear_gelu"), &[&[10, 36, 20], &[3, 5, 7]], 1e-5);
}

const MATMULS: &[&[i64]] = &[&[130, 72, 24], &[9, 264, 136], &[5, 7, 3], &[2, 0, 8]];

#[test]
fn matmul_f32() {
    check(&fixture("matmul"), MATMULS, 1e-5);
}

#[test]
fn matmul_f16() {
    check(&fixture("matmul_f16"), MATMULS, 1e-3);
}

#[test]
fn matmul_bf16() {
    check(&fixture("matmul_f16").replace("f16", "bf16"), &MATMULS[1..], 8e-3);
}

#[test]
fn attention_f32() {
    check(&fixture("attention"), &[&[2, 70]], 1e-5);
    check(&fixture("attention").replace("64", "128"), &[&[1, 37]], 1e-5);
}

#[test]
fn attention_f16() {
    check(&fixture("attention_f16"), &[&[1, 200], &[2, 3], &[1, 0]], 1e-3);
    check(&fixture("attention_f16").replace("64", "128"), &[&[1, 70]], 1e-3);
}
