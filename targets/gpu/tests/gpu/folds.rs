//! Reductions, scans and gathers, across registers, lanes and warps.

use crate::check::check;

fn fold(dtype: &str, op: &str) -> String {
    format!(
        "kernel fold(x: &{dtype}[R, C], rows: &mut {dtype}[R], columns: &mut {dtype}[C], sums: &mut {dtype}[R, C]) {{
           grid r = span(R) {{ %x = load x[r, C]; %y = reduce {op} %x over C; store rows[r] = %y }}
           grid c = span(C) {{ %x = load x[R, c]; %y = reduce {op} %x over R; store columns[c] = %y }}
           grid r = span(R) {{ %x = load x[r, C]; %y = scan {op} %x over C; store sums[r, C] = %y }}
         }}"
    )
}

#[test]
fn every_width_folds() {
    for (dtype, op) in [("i32", "add"), ("f16", "max"), ("i8", "min"), ("bool", "xor"), ("u64", "add")] {
        check(&fold(dtype, op), &[&[3, 1104], &[9, 5], &[2, 0]], 0.0);
    }
}

#[test]
fn a_scan_runs_across_the_contiguous_axis() {
    let text = "kernel down(x: &i32[37, C], y: &mut i32[37, C]) {
      grid c = span(C) { r = whole(37); %x = load x[r, c]; %y = scan add %x over r; store y[r, c] = %y }
    }";
    check(text, &[&[44]], 0.0);
}

#[test]
fn a_gather_reads_a_computed_tile() {
    for index in ["i32", "u8", "i64"] {
        let text = format!(
            "kernel pick(x: &f16[R, 9], at: &{index}[R, N], y: &mut f16[R, N], z: &mut f16[R, 9]) {{
               grid r = span(R), n = span(N) {{
                 j = whole(1..9)
                 %x = load x[r, j]; %sums = scan max %x over j; %at = load at[r, n]
                 %y = gather %sums over j at %at; store y[r, n] = %y
               }}
               grid r = span(R) {{
                 j = whole(9)
                 %x = load x[r, j]; %sums = scan min %x over j; %j = index j; %back = sub 7, %j
                 %z = gather %sums over j at %back; store z[r, j] = %z
               }}
             }}"
        );
        check(&text, &[&[5, 300]], 0.0);
    }
}
