fn from_half(word: u32) -> u32 {
    let magnitude = word & 0x7fffu;
    let normal = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
    return select(normal, subnormal, magnitude < 0x400u) | ((word & 0x8000u) << 16u);
}

fn round_f16(word: u32) -> u32 {
    let magnitude = word & 0x7fffffffu;
    let tiny = magnitude < 0x38800000u;
    let shift = select(13u, min(126u - (magnitude >> 23u), 25u), tiny);
    let digits = select(magnitude - 0x38000000u, (magnitude & 0x7fffffu) | 0x800000u, tiny);
    let rounded = (digits + (1u << (shift - 1u)) - 1u + ((digits >> shift) & 1u)) >> shift;
    return select(min(rounded, 0x7c00u), 0x7e00u, magnitude > 0x7f800000u) | ((word >> 16u) & 0x8000u);
}

fn add_wide(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn sub_wide(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn mul_high(a: u32, b: u32) -> u32 {
    let inner = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let outer = (a & 0xffffu) * (b >> 16u) + (inner & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (inner >> 16u) + (outer >> 16u);
}

fn mul_wide(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x * b.x, mul_high(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn below_wide(a: vec2u, b: vec2u, top: u32) -> bool {
    return select((a.y ^ top) < (b.y ^ top), a.x < b.x, a.y == b.y);
}

fn shl_wide(a: vec2u, n: u32) -> vec2u {
    let near = vec2u(a.x << (n & 31u), (a.y << (n & 31u)) | ((a.x >> 1u) >> (~n & 31u)));
    return select(near, vec2u(0u, near.x), n >= 32u);
}

fn shr_wide(a: vec2u, n: u32, top: u32) -> vec2u {
    let fill = select(0u, 0xffffffffu, (a.y & top) != 0u);
    let near = (a >> vec2u(n & 31u)) | ((vec2u(a.y, fill) << vec2u(1u)) << vec2u(~n & 31u));
    return select(near, vec2u(near.y, fill), n >= 32u);
}

fn div_wide(a: vec2u, b: vec2u, top: u32) -> vec2u {
    var quotient = select(a, sub_wide(vec2u(), a), (a.y & top) != 0u);
    let divisor = select(b, sub_wide(vec2u(), b), (b.y & top) != 0u);
    var rest = vec2u();
    for (var step = 0u; step < 64u; step++) {
        let carry = (rest.y >> 31u) != 0u;
        rest = shl_wide(rest, 1u) | vec2u(quotient.y >> 31u, 0u);
        let fits = carry | !below_wide(rest, divisor, 0u);
        rest = select(rest, sub_wide(rest, divisor), fits);
        quotient = shl_wide(quotient, 1u) | vec2u(u32(fits), 0u);
    }
    return select(quotient, sub_wide(vec2u(), quotient), ((a.y ^ b.y) & top) != 0u);
}

fn wide_to_f32(a: vec2u, top: u32) -> f32 {
    let magnitude = select(a, sub_wide(vec2u(), a), (a.y & top) != 0u);
    let shift = 32u - countLeadingZeros(magnitude.y);
    let head = shr_wide(magnitude, shift, 0u).x;
    // The lowest bit stands for all that was shifted out, so that the value is rounded once.
    let inexact = any(shl_wide(vec2u(head, 0u), shift) != magnitude);
    return bitcast<f32>((bitcast<u32>(f32(head | u32(inexact))) + (shift << 23u)) | (a.y & top));
}

fn wide_to_f64(a: vec2u, top: u32) -> f64 {
    return select(f64(a.y), f64(bitcast<i32>(a.y)), top != 0u) * 4294967296lf + f64(a.x);
}

fn scale_digits(digits: vec2u, places: i32, head: u32) -> vec2u {
    let magnitude = select(shl_wide(digits, u32(places) & 63u), shr_wide(digits, min(u32(-places), 63u), 0u), places < 0);
    return select(magnitude, sub_wide(vec2u(), magnitude), head >= 0x80000000u);
}

fn truncate_f32(a: u32) -> vec2u {
    return scale_digits(vec2u((a & 0x7fffffu) | 0x800000u, 0u), i32((a >> 23u) & 0xffu) - 150, a);
}

fn truncate_f64(a: vec2u) -> vec2u {
    return scale_digits(vec2u(a.x, (a.y & 0xfffffu) | 0x100000u), i32((a.y >> 20u) & 0x7ffu) - 1075, a.y);
}

fn join_u64(a: vec2u) -> u64 {
    return u64(a.x) | (u64(a.y) << 32u);
}

fn split_u64(a: u64) -> vec2u {
    return vec2u(u32(a), u32(a >> 32u));
}

fn join_f64(a: vec2u) -> f64 {
    return bitcast<f64>(join_u64(a));
}

fn split_f64(a: f64) -> vec2u {
    return split_u64(bitcast<u64>(a));
}

fn trunc_f64(a: f64) -> f64 {
    // lavapipe rounds an f64 wrongly where its vectors are wider than the processor's, so this reads the bits.
    let exponent = u32(bitcast<u64>(a) >> 52u) & 0x7ffu;
    let dropped = select(1075u - min(exponent, 1075u), 63u, exponent < 1023u);
    return bitcast<f64>((bitcast<u64>(a) >> dropped) << dropped);
}

fn floor_f64(a: f64) -> f64 {
    let whole = trunc_f64(a);
    return select(whole, whole - 1lf, whole > a);
}

fn ceil_f64(a: f64) -> f64 {
    let whole = trunc_f64(a);
    return select(whole, whole + 1lf, whole < a);
}

fn round_f64(a: f64) -> f64 {
    let whole = trunc_f64(a);
    let gap = abs(a - whole);
    let odd = trunc_f64(whole * 0.5lf) != whole * 0.5lf;
    return select(whole, whole + select(1lf, -1lf, a < 0lf), (gap > 0.5lf) | ((gap == 0.5lf) & odd));
}

fn round_f32(a: f32) -> f32 {
    // Where its vectors are wider than the processor's, lavapipe's `round` takes ties away from zero.
    let whole = trunc(a);
    let gap = abs(a - whole);
    let odd = trunc(whole * 0.5) != whole * 0.5;
    return select(whole, whole + sign(a), (gap > 0.5) | ((gap == 0.5) & odd));
}

fn narrow_f64(a: f64) -> u32 {
    // A driver may flush a subnormal f32, whose bits count steps of 2^-149.
    let subnormal = u32(round_f64(abs(a) * 7.1362384635298e44lf)) | (split_f64(a).y & 0x80000000u);
    return select(bitcast<u32>(f32(a)), subnormal, abs(a) < 1.1754943508222875e-38lf);
}

fn widen_f32(a: u32) -> f64 {
    let steps = f64(a & 0x7fffffu) * 1.401298464324817e-45lf;
    let subnormal = select(steps, -steps, a >= 0x80000000u);
    return select(f64(bitcast<f32>(a)), subnormal, (a & 0x7fffffffu) - 1u < 0x7fffffu);
}
