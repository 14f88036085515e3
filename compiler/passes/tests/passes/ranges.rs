//! Bounds on the lengths of computed ranges.

use tilekiln_passes::length_bound;

use crate::oracle::whole_axes;
use crate::parse;

/// `body` defines the i32 scalars `%low` and `%high` from `%c`, `%len` and `%first`, which is `%c * 256`.
#[track_caller]
fn check(body: &str, expect: Option<u64>) {
    let kernel = parse(&format!(
        "kernel bound(x: &f32[L], len: i32, y: &mut f32[C]) {{
           check C fits_i32 \"index\"; check L fits_i32 \"size\"
           grid c = each(C) {{
             %c = index c; %len = scalar len; %first = mul %c, 256
             {body}
             %start: i64 = cast %low; %end: i64 = cast %high; j = whole(%start..%end)
             %x = load x[j]; %sum = reduce add %x over j; store y[c] = %sum
           }}
         }}"
    ));
    assert_eq!(length_bound(&kernel, whole_axes(&kernel)[0]), expect);
}

#[test]
fn a_chunk_is_bounded_by_its_size() {
    check("%low = add %first, 0; %next = add %first, 256; %high = min %next, %len", Some(256));
    check("%low = add %first, 0; %d = add %c, 1; %next = mul %d, 256; %high = min %len, %next", Some(256));
    check("%low = max %first, %len; %high = add 7, %first", Some(7));
    check("%low = const 3; %high = min %len, 40", Some(37));
    check("%low = const 0; %high = and %len, 15", Some(15));
    check("%size = size L; %low = add %size, %len; %end4 = add %size, 4; %high = add %len, %end4", Some(4));
}

#[test]
fn a_range_that_can_grow_is_not() {
    check("%low = add %first, 0; %next = add %first, 256; %high = max %next, %len", None);
    check("%low = min %first, %len; %high = add %first, 256", None);
    check("%low = add %len, 0; %high = const 40", None);
}

#[test]
fn wrapping_is_taken_into_account() {
    // At `len = i32::MIN` the end wraps to the top, and the range has almost 2^32 positions.
    check("%low = add %len, 0; %high = sub %len, 1", None);
    // Here `len + 8` may wrap below the start, which only empties the range.
    check("%low = add %len, 0; %high = add %len, 8", Some(8));
    // The sum wraps after the minimum has been taken, so the minimum no longer bounds it.
    check("%low = const 0; %least = min %len, 8; %high = sub %least, 1", None);
}
