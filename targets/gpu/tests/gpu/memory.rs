//! Loads, stores and atomics.

use crate::check::check;

#[test]
fn a_transpose_of_each_width() {
    for dtype in ["bool", "i8", "f16", "f32", "f64"] {
        let text = format!(
            "kernel transpose(x: &{dtype}[M, N], y: &mut {dtype}[N, M]) {{
               grid m = span(M), n = span(N) {{ %x = load x[m, n]; store y[n, m] = %x }}
             }}"
        );
        check(&text, &[&[48, 80], &[3, 5]], 0.0);
    }
}

#[test]
fn indices_of_any_type_may_be_out_of_range() {
    for index in ["i8", "u16", "i32", "u32", "i64"] {
        let text = format!(
            "kernel embed(ids: &{index}[S], table: &i16[V, D], y: &mut i16[S, D]) {{
               grid s = span(S), d = span(D) {{ %id = load ids[s]; %row = load table[%id, d] or i16(-5); store y[s, d] = %row }}
             }}"
        );
        check(&text, &[&[20, 7, 16], &[3, 0, 5]], 0.0);
    }
}

#[test]
fn shifted_windows_are_not_read_as_aligned_vectors() {
    let text = "kernel window(x: &f32[N], shift: i32, y: &mut f32[N], z: &mut f32[N]) {
      grid n = span(N) {
        %n = index n; %shift = scalar shift; %left = sub %n, 1; %far = sub %n, 8; %any = add %n, %shift
        %a = load x[%left]; %b = load x[%far]; %c = max %a, %b
        store y[n] = %c; store z[%any] = %b
      }
    }";
    check(text, &[&[2052], &[5]], 0.0);
}

#[test]
fn every_atomic() {
    let kinds = [("u32", "add"), ("i32", "max"), ("u32", "min"), ("i32", "xor"), ("f32", "add"), ("f32", "max")];
    for (dtype, op) in kinds.into_iter().chain([("i64", "min"), ("f64", "min")]) {
        let text = format!(
            "kernel bins(at: &i32[N], x: &{dtype}[N], bins: &mut {dtype}[8], all: &mut {dtype}[]) {{
               grid n = span(N) {{
                 %at = load at[n]; %x = load x[n]; atomic {op} bins[%at] = %x
                 %total = reduce {op} %x over n; atomic {op} all[] = %total
               }}
             }}"
        );
        check(&text, &[&[44]], 1e-5);
    }
}

#[test]
fn a_scatter_of_bytes_keeps_their_neighbours() {
    let text = "kernel mark(at: &i32[N], y: &mut u8[7]) {
      grid n = span(N) { %at = load at[n]; %mark: u8 = cast %at; scatter y[%at] = %mark }
    }";
    check(text, &[&[9]], 0.0);
}

#[test]
fn accesses_to_one_element_keep_their_order() {
    let text = "kernel update(x: &mut i32[R, C], total: &mut i32[R]) {
      grid r = each(R) {
        %before = load total[r]; %x = load x[r, C]; %shifted = add %x, %before; store x[r, C] = %shifted
        %again = load x[r, C]; %sum = reduce add %again over C; store total[r] = %sum
        for step = each(3) { %last = load total[r]; %next = mul %last, 3; store total[r] = %next }
      }
    }";
    check(text, &[&[2, 300]], 0.0);
}

#[test]
fn a_scatter_of_64_bits_is_one_store() {
    let text = "kernel mark(at: &i32[N], y: &mut i64[7]) {
      grid n = span(N) { %at = load at[n]; %wide: i64 = cast %at; %mark = mul %wide, i64(-4294967297); scatter y[%at] = %mark }
    }";
    check(text, &[&[9]], 0.0);
    assert!(crate::check::wgsl(text, tilekiln_bundle::Arch::WgslCore, "any").contains("array<atomic<u64>>"));
}
