//! AVX-512's intrinsics in terms of AVX2's.
//!
//! They go into the source that the x86-64-v4 rung prints, where they hide the real ones. So all of that rung runs but
//! for the instructions themselves. One that is missing here leaves the real one with the wrong types, and rustc objects.

/// Those that do to each half what their 256-bit namesake does: the parameters, the result, and the names.
const HALFWISE: &[(&str, &str, &str)] = &[
    ("a: __m512", "__m512", "sqrt_ps"),
    ("a: __m512", "__m512i", "cvttps_epi32"),
    ("a: __m512i", "__m512", "cvtepi32_ps"),
    ("a: __m512, b: __m512", "__m512", "add_ps sub_ps mul_ps div_ps max_ps min_ps"),
    ("a: __m512, b: __m512, c: __m512", "__m512", "fmadd_ps"),
    ("a: __m512d, b: __m512d", "__m512d", "div_pd"),
    (
        "a: __m512i, b: __m512i",
        "__m512i",
        "add_epi32 sub_epi32 mullo_epi32 max_epi32 min_epi32 sllv_epi32 srav_epi32 srlv_epi32 and_si512 or_si512 \
         xor_si512 mul_epu32 add_epi64 add_epi8 sub_epi8 madd_epi16 maddubs_epi16 unpacklo_epi32 unpackhi_epi32",
    ),
];

/// Those that widen each half of a 256-bit vector: the result, and the names.
const WIDENING: &[(&str, &str)] =
    &[("__m512i", "cvtepi16_epi32 cvtepu16_epi32 cvtepu32_epi64"), ("__m512", "cvtph_ps"), ("__m512d", "cvtepi32_pd")];

/// Their source, in the form of the wide printer's preludes.
pub fn intrinsics() -> String {
    let mut source = include_str!("pairs.rs.in").to_owned();
    let mut define = |name: &str, params: &str, result: &str, halves: [String; 2]| {
        let [low, high] = halves.map(|arguments| format!("_mm256_{}({arguments})", name.replace("512", "256")));
        source +=
            &format!("#[inline(always)] unsafe fn _mm512_{name}({params}) -> {result} {{ {result}({low}, {high}) }}\n");
    };
    for (params, result, names) in HALFWISE {
        let half = |half| Vec::from_iter(params.split(", ").map(|param| format!("{}.{half}", &param[..1]))).join(", ");
        names.split(' ').for_each(|name| define(name, params, result, [0, 1].map(half)));
    }
    for (result, names) in WIDENING {
        let half = |half| format!("_mm256_extracti128_si256::<{half}>(a)");
        names.split(' ').for_each(|name| define(name, "a: __m256i", result, [0, 1].map(half)));
    }
    source
}

/// Whether this processor has the instructions that they use.
pub fn can_run() -> bool {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::is_x86_feature_detected as has;
            has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2")
        }
        _ => { false }
    }
}
