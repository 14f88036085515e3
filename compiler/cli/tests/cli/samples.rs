//! Kernels for the commands that inspect and export: each has what those of `kernels.rs` lack.

use tilekiln::kernel::*;

use crate::kernels::{matmul, softmax};

/// Three grids, of which two fuse, with a temp between the rest.
#[kernel]
pub fn classify(x: &Tensor<f32, M, K>, w: &Tensor<f32, K, N>, bias: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    let mut product = temp::<f32>((M, N));
    let mut scores = temp::<f32>((M, N));
    matmul(x, w, &mut product);
    for (m, n) in grid((M, N)) {
        scores.store((m, n), product.load((m, n)) + bias.load(n));
    }
    softmax(&scores, y);
}

/// A temp that must start as zeros, an assertion, bools, and text that means something to HTML and to C.
#[kernel]
pub fn occurs(keys: &Tensor<i32, N>, seen: &mut Tensor<bool, B>) {
    let mut counts = temp::<i32>(B);
    for n in grid(each(N)) {
        let key = keys.load(n); // </script><img src=x onerror="document.title='run'"> */
        assert!(key >= 0, "a \"key\" is <negative> */ 100%s ??/ \\");
        counts.atomic_add(key, 1);
    }
    for b in grid(B) {
        seen.store(b, counts.load(b) > 0);
    }
}

/// A flag, a named variant, a keyword of C, and axes that are first used out of their order.
#[kernel(negate = [false, true], body(turn_slowly, variant = "slowly"))]
pub fn turn(x: &Tensor<i32, N, 4, 2>, negate: bool, int: i32, y: &mut Tensor<i32, N, 2, 4>) {
    for n in grid(N) {
        let (i, j) = (whole(2), whole(4));
        let turned = x.load((n, j, i)) + int;
        y.store((n, i, j), if negate { -turned } else { turned });
    }
}

#[kernel(negate = [false, true], tile(n = 1))]
fn turn_slowly(x: &Tensor<i32, N, 4, 2>, negate: bool, int: i32, y: &mut Tensor<i32, N, 2, 4>) {
    turn(x, negate, int, y);
}

/// A log, a derived size and a computed range: it sums under the diagonal, in the first half of the rows.
#[kernel]
pub fn lower(x: &Tensor<f32, N, N>, y: &mut Tensor<f32, { N / 2 }>) {
    println!("{N} rows");
    for i in grid(each(N / 2)) {
        let mut sum = zeros::<f32>(());
        for j in tiles(0..i.index()) {
            sum += x.load((i, j)).sum(j);
        }
        y.store(i, sum);
    }
}
