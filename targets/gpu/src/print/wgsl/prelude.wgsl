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
