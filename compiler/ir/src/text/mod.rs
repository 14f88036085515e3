//! The text form of a kernel: `Display` prints it, and [`Kernel::parse`](crate::Kernel::parse) reads it.
//!
//! ```
//! # tilekiln_ir::Kernel::parse(r#"
//! kernel example(a: &f32[M, K], b: &f32[K, N], scale: f32, causal = true, c: &mut f32[M, N]) {
//!   temp h: f16[M, K / 32]
//!   check K / 32 defined "the shape of `h`"       // or `== SIZE`, or `fits_i32`
//!   stages 3
//!   grid m = span(M, tile 64, capacity 64), n = each(N) @"src/kernels.rs":7:5 {
//!     j = whole(0..16)                            // or `long(..)`; bounds are sizes, or i64 values
//!     %zero = broadcast 0.0 over m @8:9           // the file is the last one named
//!     %sum = for k = span(K) carry(%acc = %zero) {
//!       %a = load a[m, k]
//!       %b = load b[k, n]
//!       %next: f32[m] = dot %a, %b over k plus %acc
//!       yield %next                               // or `continue`, `break`
//!     }
//!     %scale = scalar scale
//!     %positive = gt %scale, 0.0
//!     %out = if %positive {
//!       yield %sum
//!     } else {
//!       yield %zero
//!     }
//!     assert %positive, "the scale must be positive"
//!     store c[m, n] = %out                        // or `scatter`, `atomic add`
//!   }
//! }
//! # "#).unwrap();
//! ```
//!
//! | Operation | Spelling |
//! |---|---|
//! | Leaves | `const 1.5`, `scalar eps`, `size K / 32`, `index m`, `start m`, `end m` |
//! | Pointwise | `exp %a`, `add %a, %b`, `lt %a, %b`, `select %c, %a, %b`, `mul_add %a, %b, %c` |
//! | Conversions | `%h: f16 = cast %a`, `%u: u32 = bitcast %a` |
//! | Shapes | `broadcast %a over m, n`, `mask %a over m with -inf`, `gather %a over j at %i` |
//! | Folds | `reduce max %a over j, k`, `scan add %a over j`, `dot %a, %b over k` or `dot_tf32`, with `plus %acc` or without |
//! | A user's fold | `reduce_with %a, %s over j from 0.0 by (%x, %y, %t) { %z = mul %y, %t; yield %z }`, or `scan_with`. There is a constant for each member, the other operands are scalars, and the names are those of a [`Combiner`](crate::Combiner)'s slots. |
//! | Loads | `load x[m, %i]`, with `or %fill` or without |
//!
//! A constant is `true`, `3` (i32), `0.5`, `-inf` or `nan` (f32), `f16(0.5)`, or bits: `f32(0x7fc00001)`. The word
//! `masked` after the parameters sets [`Kernel::masked`](crate::Kernel::masked), and `<M, K, N>` before them fixes the
//! order of the dimensions. A name that is taken gets a suffix, `m#1`, and one that is no identifier gets quotes.
//! A loop's axis may add `parallel` to its details, and `&log` marks the parameter that `println!` writes.
//! Names of values and axes last to the end of their grid. A statement ends with its line, or at `;`.
//!
//! The printer names axes and numbers values as they appear in each grid, so kernels that differ only in their handles
//! and garbage print alike. It spells everything out, while a writer may leave these to the parser:
//!
//! - locations, and the types and shapes of results (a `size` is i32 unless it says i64);
//! - a constant as an operand, or a size as one bound of a computed range, which becomes a value of its own;
//! - a dimension used as an axis, which declares a whole axis over it.

mod lex;
mod order;
mod parse;
mod parse_body;
mod print;
mod words;
