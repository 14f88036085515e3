//! The CPU's own limits on a kernel, and grids so large that they are compiled in parts.

use tilekiln_fuzz::{Case, Lane, Verdict, Worker};

use crate::check;

#[track_caller]
fn verdict(text: &str) -> Verdict {
    let case = format!("// run 1 N=1\n{text}").parse().unwrap();
    Worker::new(env!("CARGO_BIN_EXE_tilekiln-fuzz")).check(Lane::named("x86-64-v2").unwrap(), &case)
}

/// A kernel whose loop carries a tile of two whole axes.
fn carrying(rows: u32, columns: u32) -> String {
    format!(
        "kernel k(y: &mut i32[N]) {{ grid {{ i = whole({rows}); j = whole({columns}); %ones = broadcast 1 over i, j
            %last = for n = each(N) carry(%x = %ones) {{ %next = add %x, %x; yield %next }}
            %sum = reduce add %last over i, j; store y[0] = %sum }} }}"
    )
}

#[test]
fn a_carried_axis_has_a_longest_length() {
    assert_eq!(verdict(&carrying(1, 65_536)), Verdict::Agreed);
    let expect =
        "this tile has the whole axis `j`, which may be too long for one tile, so it cannot be carried round a loop";
    assert_eq!(verdict(&carrying(1, 65_537)), Verdict::Refused(expect.into()));
}

#[test]
fn scratch_has_a_largest_size() {
    assert_eq!(verdict(&carrying(700, 1024)), Verdict::Agreed);
    let Verdict::Refused(refusal) = verdict(&carrying(800, 1024)) else { panic!("3.1 MiB of tiles were accepted") };
    assert!(
        refusal.starts_with("this grid needs ") && refusal.ends_with("scratch, and the limit is 3145728"),
        "{refusal}"
    );
}

/// Its parts return an assertion's status, break out of a loop, update an atomic, and split a long sum of loads.
#[test]
fn a_large_grid_is_right_in_parts() {
    let tap = |n| format!("%i{n} = add %n, {n}; %x{n} = load x[%i{n}]; %s{} = add %s{n}, %x{n}\n", n + 1);
    let taps: String = (0..70).map(tap).collect();
    let text = format!(
        "// run 1 N=300 M=3\n// run 2 N=7 M=40\n// run 3 N=70 M=9
        kernel k(x: &i32[N], stops: &i32[M], y: &mut i32[N], z: &mut i32[N]) {{ grid n = span(N) {{
            %n = index n; %s0 = load x[n]\n{taps}
            %last = for m = each(M) carry(%t = %s70) {{
                %stop = load stops[m]; %ends = eq %stop, 9; %m = index m; %short = lt %m, 4
                if %ends {{ break %t }}
                assert %short, \"no stop came\"
                %u = mul %t, 3; yield %u
            }}
            store y[n] = %last; atomic max z[n] = %last }} }}"
    );
    for lane in ["x86-64-v2", "x86-64-v3"] {
        let case: Case = text.parse().unwrap();
        check(Lane::named(lane).unwrap(), [("parts".to_owned(), case)]).inspect(|tally| assert_eq!(tally.agreed, 1));
    }
}
