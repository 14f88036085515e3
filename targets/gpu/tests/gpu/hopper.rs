//! What sm_90a adds: which loads the producer takes, which dots wgmma takes, and that their answers are right.

use tilekiln_bundle::{Arch, Artifact, Code, Word};
use tilekiln_ptx_report::Host;

use crate::check::{check, fixture, parse, sample};
use crate::dots::matmul;

fn main_variant(text: &str) -> Artifact {
    let artifacts = tilekiln_gpu::compile(&parse(text).1, Arch::Sm90a).unwrap();
    artifacts.into_iter().find(|artifact| artifact.variant == "main").unwrap()
}

/// Checks a kernel's answers, and what its `main` variant uses: the letters for **l**oads and **s**tores by the
/// accelerator, **c**p.async, **w**gmma, wgmma left in **f**light, and **m**ma.sync.
#[track_caller]
fn uses(text: &str, expected: &str, sizes: &[&[i64]], tolerance: f64) {
    let Code::Ptx { grids, .. } = main_variant(text).code else { panic!("sm_90a is PTX") };
    let signs = [
        ('l', "d.shared::cluster.global"),
        ('s', "d.global.shared::cta"),
        ('c', "cp.async.cg"),
        ('w', "wgmma.mma_async"),
        ('f', "wgmma.wait_group.sync.aligned 1"),
        ('m', "\tmma.sync"),
    ];
    let found = signs.iter().filter(|(_, sign)| grids[0].source.contains(sign)).map(|(letter, _)| letter);
    assert_eq!(found.collect::<String>(), expected);
    assert_eq!(grids[0].words.contains(&Word::Resident), expected.contains('l'));
    check(text, sizes, tolerance);
}

/// The f16 matmul, with the tile of its `wide` variant at every size.
pub fn wide_matmul() -> String {
    fixture("matmul_f16").replace("span(N)", "span(N, tile 256)")
}

#[test]
fn the_widest_tile_runs_round_its_ring_and_on_into_the_next_tile() {
    uses(&wide_matmul(), "lswf", &[&[136, 328, 264]], 1e-3);
}

#[test]
fn the_wide_variant_takes_products_that_fill_the_card() {
    let (kernel, fused) = parse(&fixture("matmul_f16"));
    let artifacts = tilekiln_gpu::compile(&fused, Arch::Sm90a).unwrap();
    let chosen = |size: &[i64]| {
        let sample = &sample(&kernel, size);
        artifacts.iter().find(|&artifact| Host { artifact, sample }.is_admitted()).unwrap()
    };
    let names =
        [[16, 8, 20_000], [128 * 66, 8, 8], [128 * 67, 8, 8], [128 * 67, 7, 8]].map(|size| &*chosen(&size).variant);
    assert_eq!(names, ["thin", "main", "wide", "any"]);
    assert_eq!(chosen(&[128 * 67, 8, 8]).code, main_variant(&wide_matmul()).code);
    // Sums that are not made in place would need twice the registers.
    let scaled = fixture("matmul_f16").replace("add %acc, %product", "mul_add %product, 0.5, %acc");
    assert!(tilekiln_gpu::compile(&parse(&scaled).1, Arch::Sm90a).unwrap().iter().all(|one| one.variant != "wide"));
}

#[test]
fn operands_of_16_bits_lie_either_way_in_rows_of_any_width() {
    for (orders, tiles) in [
        (["m, k", "n, k", "m, n"], [64, 8, 16]),
        (["k, m", "k, n", "m, n"], [128, 16, 32]),
        (["k, m", "n, k", "m, n"], [128, 32, 32]),
        (["m, k", "k, n", "m, n"], [256, 32, 128]),
    ] {
        uses(&matmul(["bf16", "bf16", "f32"], orders, tiles), "lwf", &[&[136, 80, 40]], 1e-5);
    }
}

#[test]
fn bytes_need_both_operands_along_the_contracted_axis_and_one_sign() {
    let sizes: &[&[i64]] = &[&[80, 144, 48]];
    uses(&matmul(["i8", "i8", "i32"], ["m, k", "n, k", "m, n"], [64, 64, 64]), "lwf", sizes, 0.0);
    uses(&matmul(["u8", "i8", "i32"], ["m, k", "n, k", "m, n"], [64, 64, 64]), "lm", sizes, 0.0);
}

#[test]
fn attention_keeps_its_weights_in_registers() {
    let text = fixture("attention_f16");
    uses(&text, "lsw", &[&[2, 264]], 4e-3);
    let Code::Ptx { grids, .. } = main_variant(&text).code else { panic!("sm_90a is PTX") };
    assert!(!grids[0].source.contains("st.shared") && !grids[0].source.contains("ldmatrix"));
}

/// A product over the range `0..END`, of which the tensors have more.
fn ending(end: &str) -> String {
    let text = matmul(["f16", "f16", "f32"], ["m, k", "k, n", "m, n"], [64, 32, 32]);
    let length = "%length = load length[0]; %tens = mul %length, 10; %end: i64 = cast %tens; %zeros =";
    text.replace("span(K,", &format!("span(0..{end},"))
        .replace("%zeros =", length)
        .replace("c: &", "length: &i32[1], c: &")
}

#[test]
fn a_range_that_a_launch_knows_is_the_edge_of_the_map() {
    uses(&ending("K - 24"), "lwf", &[&[72, 80, 40], &[72, 24, 40]], 1e-5);
}

#[test]
fn a_range_that_may_end_anywhere_is_copied_by_the_threads() {
    let text = ending("%end").replace("f16[M, K]", "f16[K, M]").replace("a[m, k]", "a[k, m]");
    uses(&text, "cw", &[&[72, 104, 40]], 1e-5);
}

#[test]
fn the_producer_follows_a_table_of_pages_and_a_branch() {
    let text = "kernel paged<M, P, G, N>(a: &f16[M, P, 32], pages: &i32[P], b: &f16[G, 32, N], c: &mut f32[M, N]) {
      grid m = span(M, tile 64), n = span(N, tile 32) {
        j = whole(32)
        %zeros = broadcast 0.0 over m, n
        %sum = for p = each(P) carry(%acc = %zeros) {
          %page = load pages[p]; %wanted = ne %page, 3
          %next = if %wanted {
            %a = load a[m, p, j]; %b = load b[%page, j, n]; %more = dot %a, %b over j plus %acc
            yield %more
          } else { yield %acc }
          yield %next
        }
        store c[m, n] = %sum
      }
    }";
    uses(text, "lw", &[&[136, 17, 6, 40]], 1e-5);
}

#[test]
fn a_grid_that_may_fail_has_no_producer() {
    let text = matmul(["f16", "f16", "f32"], ["m, k", "k, n", "m, n"], [64, 32, 32]);
    let text = text.replace("%zeros =", "%size: i32 = size K; %some = gt %size, 0; assert %some, \"empty\"; %zeros =");
    uses(&text, "cw", &[&[72, 80, 40]], 1e-5);
}

#[test]
fn stages_follow_the_hint_as_far_as_they_fit() {
    for (hint, stages) in [(1, 2), (3, 3), (7, 4)] {
        let text = wide_matmul().replacen("{\n", &format!("{{\nstages {hint}\n"), 1);
        let Code::Ptx { grids, .. } = main_variant(&text).code else { panic!("sm_90a is PTX") };
        let tile = format!("// Tile: m = 128, n = 256, k = 64, stages = {stages}");
        assert_eq!(grids[0].source.lines().next(), Some(&*tile));
    }
}
