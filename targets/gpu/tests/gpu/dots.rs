//! Dots of every type, orientation and method.

use tilekiln_bundle::{Arch, Code};
use tilekiln_ir::interpreter::Sample;

use crate::check::{Compiled, check, fixture, parse, sample, wgsl};

/// A matmul with the given types and orders of dimensions.
pub fn matmul([a, b, c]: [&str; 3], orders: [&str; 3], tiles: [u32; 3]) -> String {
    let ([x, y, z], [m, n, k]) = (orders.map(str::to_uppercase), tiles);
    let ([i, j, o], zero) = (orders, format!("{c}(0)"));
    format!(
        "kernel matmul<M, K, N>(a: &{a}[{x}], b: &{b}[{y}], c: &mut {c}[{z}]) {{
           grid m = span(M, tile {m}), n = span(N, tile {n}) {{
             %zeros = broadcast {zero} over m, n
             %sum = for k = span(K, tile {k}) carry(%acc = %zeros) {{
               %a = load a[{i}]; %b = load b[{j}]; %next = dot %a, %b over k plus %acc
               yield %next
             }}
             store c[{o}] = %sum
           }}
         }}"
    )
}

const SIZES: &[&[i64]] = &[&[48, 144, 16], &[3, 5, 7]];

#[test]
fn either_operand_and_the_result_may_be_transposed() {
    check(&matmul(["f16", "f16", "f32"], ["m, k", "n, k", "m, n"], [32, 32, 32]), SIZES, 1e-5);
    check(&matmul(["f16", "f16", "f32"], ["k, m", "k, n", "n, m"], [64, 16, 16]), SIZES, 1e-5);
    check(&matmul(["f32", "f32", "f32"], ["k, m", "n, k", "m, n"], [32, 32, 8]), SIZES, 1e-5);
}

#[test]
fn bytes_of_either_sign() {
    check(&matmul(["i8", "i8", "i32"], ["m, k", "n, k", "m, n"], [32, 32, 64]), SIZES, 0.0);
    check(&matmul(["u8", "i8", "i32"], ["m, k", "k, n", "m, n"], [16, 16, 32]), SIZES, 0.0);
    check(&matmul(["u8", "u8", "i32"], ["k, m", "k, n", "m, n"], [64, 64, 64]), SIZES, 0.0);
    check(&matmul(["i8", "u8", "i32"], ["m, k", "n, k", "m, n"], [1, 8, 128]), SIZES, 0.0);
}

#[test]
fn wgsl_multiplies_blocks_from_vectors_in_workgroup_memory() {
    for arch in crate::check::WGSL {
        let code = wgsl(&fixture("matmul"), arch, "main");
        assert!(code.contains("tiles: array<vec4u") && !code.contains("array<u32"), "{code}");
        assert_eq!(["fma(", "= load128_tiles"].map(|word| code.matches(word).count()), [64, 8]);
    }
    for orders in [["m, k", "n, k", "m, n"], ["m, k", "k, n", "m, n"]] {
        let code = wgsl(&matmul(["i8", "i8", "i32"], orders, [64, 64, 64]), Arch::WgslSubgroups, "main");
        assert_eq!(code.matches("dot4I8Packed").count(), 64);
    }
}

#[test]
fn tiles_smaller_than_a_fragment() {
    for tiles in [[8, 16, 16], [4, 4, 2], [1, 16, 16], [16, 2, 4]] {
        check(&matmul(["f16", "f16", "f32"], ["m, k", "k, n", "m, n"], tiles), &[&[17, 24, 8]], 1e-5);
    }
}

#[test]
fn tf32_is_used_only_on_request() {
    let [exact, cut] = ["dot", "dot_tf32"].map(|op| fixture("matmul").replace("dot", op));
    assert!(!main_loop(&exact, Arch::Sm80).contains("mma") && main_loop(&cut, Arch::Sm80).contains("tf32"));
    let attention = fixture("attention").replace("dot", "dot_tf32");
    assert!(!main_loop(&attention, Arch::Sm80).contains("st.shared"));
    // Eighths have few bits, so that cutting them changes nothing. Only attention's weights, at most 1, lose 2^-10.
    let eighths: Vec<f64> = (0..101).map(|at| f64::from(at * at % 17 - 8) / 8.0).collect();
    for (text, size, inputs, tolerance) in [(cut, &[40, 72, 24][..], "ab", 0.0), (attention, &[1, 70], "qkv", 1e-3)] {
        let compiled = Compiled::new(&text);
        let fill = |sample: Sample, name: char| sample.with(&name.to_string(), &eighths);
        compiled.check(&inputs.chars().fold(sample(&compiled.kernel, size), fill), tolerance);
    }
}

#[test]
fn doubles() {
    check(&matmul(["f64", "f64", "f64"], ["m, k", "k, n", "m, n"], [16, 16, 8]), SIZES, 1e-13);
}

#[test]
fn batch_axes_and_whole_contractions() {
    let text = "kernel batched(a: &f16[B, M, K], b: &f16[B, K, N], c: &mut f32[B, M, N]) {
      grid b = span(B, tile 4), m = span(M, tile 16), n = span(N, tile 16) {
        %a = load a[b, m, K]; %b = load b[b, K, n]; %c = dot %a, %b over K; store c[b, m, n] = %c
      }
    }";
    check(text, &[&[5, 18, 72, 8]], 1e-5);
}

#[test]
fn a_convolution_contracts_three_axes() {
    let text = "kernel conv(x: &f32[H, W, C], filter: &f32[3, 3, C, O], y: &mut f32[H, W, O]) {
      grid h = span(H), w = span(W), o = span(O) {
        r = whole(3); s = whole(3)
        %h = index h; %w = index w; %r = index r; %s = index s
        %hr = add %h, %r; %row = sub %hr, 1; %ws = add %w, %s; %column = sub %ws, 1
        %patch = load x[%row, %column, C]; %filter = load filter[r, s, C, o]
        %y = dot %patch, %filter over r, s, C
        store y[h, w, o] = %y
      }
    }";
    check(text, &[&[5, 9, 4, 8]], 1e-5);
}

#[test]
fn a_stream_may_compute_its_coordinates_and_count_single_steps() {
    let text = "kernel blocks(a: &f16[M, K], b: &f16[G, 32, N], c: &mut f32[M, N]) {
      grid m = span(M, tile 32), n = span(N, tile 32) {
        j = whole(32)
        %zeros = broadcast 0.0 over m, n
        %sum = for g = each(G) carry(%acc = %zeros) {
          %g = index g; %j = index j; %first = mul %g, 32; %k = add %first, %j
          %a = load a[m, %k]; %b = load b[g, j, n]; %next = dot %a, %b over j plus %acc
          yield %next
        }
        store c[m, n] = %sum
      }
    }";
    check(text, &[&[20, 152, 5, 40], &[20, 32, 1, 8]], 1e-5);
}

#[test]
fn threads_meet_only_after_a_loop_that_accumulates() {
    let text = "kernel matvec(w: &f16[N, K], x: &f16[K], y: &mut f32[N], most: &mut f16[N]) {
      grid n = span(N) {
        %w = load w[n, K]; %x = load x[K]; %y = dot %w, %x over K; store y[n] = %y
        %most = reduce max %w over K; store most[n] = %most
      }
    }";
    check(text, &[&[3, 2504], &[2, 7], &[2, 0]], 1e-4);
    let code = main_loop(text, Arch::Sm80);
    assert!(code.contains("fma") && !code.contains("shfl") && !code.contains("bar.sync"));
}

/// The lines of the loop of the `main` variant.
fn main_loop(text: &str, arch: Arch) -> String {
    let artifacts = tilekiln_gpu::compile(&parse(text).1, arch).unwrap();
    let main = artifacts.iter().find(|artifact| artifact.variant == "main").unwrap();
    let Code::Ptx { grids, .. } = &main.code else { panic!("{arch} is not PTX") };
    grids[0].source.split("$loop").nth(1).unwrap().to_owned()
}

#[test]
fn main_loops_have_one_barrier_and_scores_stay_in_registers() {
    for name in ["matmul_f16", "attention_f16"] {
        let code = main_loop(&fixture(name), Arch::Sm80);
        assert_eq!(code.matches("bar.sync").count(), 1, "{name}");
        assert!(["cp.async.cg", "ldmatrix", "mma.sync"].iter().all(|wanted| code.contains(wanted)), "{name}");
        assert!(!code.contains("st.shared") && !code.contains("ld.shared"), "{name}");
    }
    assert_eq!(main_loop(&fixture("matmul_f16"), Arch::Sm75).matches("bar.sync").count(), 2);
}

/// A loop that is split in two, with these statements in place of its loads and its dot.
fn split(body: &str) -> String {
    let text = matmul(["f16", "f16", "f32"], ["m, k", "k, n", "m, n"], [16, 32, 32]);
    let text = text.replace("%a = load a[m, k]; %b = load b[k, n]; %next = dot %a, %b over k plus %acc", body);
    text.replace("grid m", "check K fits_i32 \"`index()`\"\ngrid m")
}

#[test]
fn a_comparison_is_not_settled_for_a_load_that_runs_ahead() {
    let body = "%k = index k; %early = lt %k, 100; %wrapped = sub %k, 100; %row = select %early, %k, %wrapped
      %a = load a[m, k]; %b = load b[%row, n]; %next = dot %a, %b over k plus %acc";
    check(&split(body), &[&[16, 256, 32]], 1e-5);
}

#[test]
fn the_second_part_of_a_loop_reads_its_own_fragments() {
    let body =
        "%a = load a[m, k]; %b = load b[k, n]; %more = add %a, f16(1.0); %size: i32 = size M; %some = gt %size, 0
      %next = if %some { %dot = dot %more, %b over k plus %acc; yield %dot } else { yield %acc }";
    check(&split(body), &[&[16, 80, 32]], 1e-5);
}
