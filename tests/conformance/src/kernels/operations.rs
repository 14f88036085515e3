//! Each pointwise operation. A kernel stores one result in each row, so that few instances cover them all.

use tilekiln::kernel::*;

#[kernel(T = [i8, u8, i16, u16, i32, u32, i64, u64])]
pub fn integers<T: Integer>(a: &Tensor<T, N>, b: &Tensor<T, N>, y: &mut Tensor<T, 18, N>) {
    for n in grid(N) {
        let (a, b) = (a.load(n), b.load(n));
        let order = comparisons(a, b).cast();
        let arithmetic = [a + b, a - b, a * b, a / b, a % b, a.div_ceil(b), -a, a.abs(), a.maximum(b), a.minimum(b)];
        let bits = [a & b, a | b, a ^ b, !a, a << b, a >> b, select(a < b, a, !b), order];
        for (row, result) in arithmetic.into_iter().chain(bits).enumerate() {
            y.store((row, n), result);
        }
    }
}

/// One bit for each comparison.
fn comparisons<T: Element>(a: Tile<T>, b: Tile<T>) -> Tile<i32> {
    let results = [a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b)];
    results.into_iter().fold(zeros::<i32>(()), |bits, result| bits * 2 + result.cast::<i32>())
}

#[kernel]
pub fn logic(a: &Tensor<bool, N>, b: &Tensor<bool, N>, y: &mut Tensor<bool, 6, N>) {
    for n in grid(N) {
        let (a, b) = (a.load(n), b.load(n));
        for (row, result) in [a & b, a | b, a ^ b, !a, a == b, select(a, b, !b)].into_iter().enumerate() {
            y.store((row, n), result);
        }
    }
}

/// The operations whose results are exact.
macro_rules! exact {
    ($a:ident, $b:ident, $c:ident) => {
        [
            $a + $b,
            $a - $b,
            $a * $b,
            $a / $b,
            $a.abs().sqrt(),
            $a * $b + $c,
            $a.mul_add($b, $c),
            $a % $b,
            -$a,
            $a.maximum($b),
            $a.minimum($b),
            $a.floor(),
            $a.ceil(),
            $a.trunc(),
            $a.round(),
            $a.round_ties_even(),
            $a.is_nan().cast(),
            comparisons($a, $b).cast(),
        ]
    };
}

#[kernel(T = [f32, f16, bf16])]
pub fn floats<T: Float>(x: &Tensor<T, 3, N>, y: &mut Tensor<T, 18, N>) {
    for n in grid(N) {
        let (a, b, c) = (x.load((0, n)), x.load((1, n)), x.load((2, n)));
        for (row, result) in exact!(a, b, c).into_iter().enumerate() {
            y.store((row, n), result);
        }
    }
}

#[kernel]
pub fn doubles(x: &Tensor<f64, 3, N>, y: &mut Tensor<f64, 18, N>) {
    for n in grid(N) {
        let (a, b, c) = (x.load((0, n)), x.load((1, n)), x.load((2, n)));
        for (row, result) in exact!(a, b, c).into_iter().enumerate() {
            y.store((row, n), result);
        }
    }
}

#[kernel]
pub fn functions(x: &Tensor<f32, N>, y: &mut Tensor<f32, 10, N>) {
    for n in grid(N) {
        let x = x.load(n);
        let positive = [x.abs().log(), x.abs().log2(), x.abs().rsqrt()];
        let any = [x.exp(), x.exp2(), x.sigmoid(), x.tanh(), x.erf(), x.sin(), x.cos()];
        for (row, result) in positive.into_iter().chain(any).enumerate() {
            y.store((row, n), result);
        }
    }
}

#[kernel]
pub fn power(base: &Tensor<f32, N>, exponent: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, base.load(n).pow(exponent.load(n)));
    }
}

/// Casts to each type of at most 32 bits, with the results as bits. Every NaN gives the same ones.
fn narrow_casts<T: Element>(x: Tile<T>) -> [Tile<u32>; 10] {
    let float = |is_nan: Tile<bool>, bits: Tile<u32>| select(is_nan, 0x7777, bits);
    [
        x.cast::<bool>().cast(),
        x.cast::<i8>().cast(),
        x.cast::<u8>().cast(),
        x.cast::<i16>().cast(),
        x.cast::<u16>().cast(),
        x.cast::<i32>().cast(),
        x.cast::<u32>(),
        float(x.cast::<f16>().is_nan(), x.cast::<f16>().bitcast::<u16>().cast()),
        float(x.cast::<bf16>().is_nan(), x.cast::<bf16>().bitcast::<u16>().cast()),
        float(x.cast::<f32>().is_nan(), x.cast::<f32>().bitcast()),
    ]
}

/// Reads each word as each type of at most 32 bits, and casts that to each of them.
#[kernel]
pub fn casts(words: &Tensor<u32, N>, y: &mut Tensor<u32, 10, 10, N>) {
    for n in grid(N) {
        let word = words.load(n);
        let (byte, half) = (word.cast::<u8>(), word.cast::<u16>());
        let sources = [
            narrow_casts((word & 1).cast::<bool>()),
            narrow_casts(byte.bitcast::<i8>()),
            narrow_casts(byte),
            narrow_casts(half.bitcast::<i16>()),
            narrow_casts(half),
            narrow_casts(word.bitcast::<i32>()),
            narrow_casts(word),
            narrow_casts(half.bitcast::<f16>()),
            narrow_casts(half.bitcast::<bf16>()),
            narrow_casts(word.bitcast::<f32>()),
        ];
        for (source, results) in sources.into_iter().enumerate() {
            for (target, result) in results.into_iter().enumerate() {
                y.store((source, target, n), result);
            }
        }
    }
}

fn wide_results<T: Element>(x: Tile<T>) -> [Tile<u64>; 6] {
    let double = select(x.cast::<f64>().is_nan(), 0x7777, x.cast::<f64>().bitcast::<u64>());
    let narrow = narrow_casts(x);
    [narrow[5].cast(), narrow[6].cast(), narrow[9].cast(), x.cast::<i64>().cast(), x.cast(), double]
}

/// The same among the types of 32 and 64 bits.
#[kernel]
pub fn wide_casts(words: &Tensor<u64, N>, y: &mut Tensor<u64, 6, 6, N>) {
    for n in grid(N) {
        let word = words.load(n);
        let low = word.cast::<u32>();
        let sources = [
            wide_results(low.bitcast::<i32>()),
            wide_results(low),
            wide_results(low.bitcast::<f32>()),
            wide_results(word.bitcast::<i64>()),
            wide_results(word),
            wide_results(word.bitcast::<f64>()),
        ];
        for (source, results) in sources.into_iter().enumerate() {
            for (target, result) in results.into_iter().enumerate() {
                y.store((source, target, n), result);
            }
        }
    }
}
