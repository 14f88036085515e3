//! Attention over a cache, in which `H / G` neighbouring query heads share each of the `G` heads of keys and values.

use tilekiln::kernel::*;

/// The keys of one part of a single token's attention.
const CHUNK: i32 = 256;

/// Adds the tokens from position `start` to the cache, and attends from each to those up to itself.
///
/// `turns` holds the cosines and the sines of each position's rotation.
#[kernel(S = [1, _], D = [64, 128])]
pub fn attend(
    q: &Tensor<f32, S, H, D>,
    kv: &Tensor<f32, S, 2, G, D>,
    turns: &Tensor<f32, L, 2, { D / 2 }>,
    start: &Tensor<i32, 1>,
    scale: f32,
    keys: &mut Tensor<f16, G, L, D>,
    values: &mut Tensor<f16, G, L, D>,
    o: &mut Tensor<f32, S, H, D>,
) {
    let group = H / G;
    let mut queries = temp::<f16>((G, group, S, D));
    for (s, g) in grid((S, each(G))) {
        let (position, low, r) = (s.index() + start.load(0), whole(D / 2), whole(group));
        let (cos, sin) = (turns.load((position, 0, low)), turns.load((position, 1, low)));
        let (high, h) = (low.index() + D / 2, g.index() * group + r.index());
        let (a, b) = (q.load((s, h, low)), q.load((s, h, high)));
        queries.store((g, r, s, low), (a * cos - b * sin).cast());
        queries.store((g, r, s, high), (a * sin + b * cos).cast());
        let (a, b) = (kv.load((s, 0, g, low)), kv.load((s, 0, g, high)));
        keys.store((g, position, low), (a * cos - b * sin).cast());
        keys.store((g, position, high), (a * sin + b * cos).cast());
        values.store((g, position, D), kv.load((s, 1, g, D)).cast());
    }
    if S.as_static() == Some(1) {
        in_chunks(&queries, (keys, values), start, scale, o);
    } else {
        for (g, r, s) in grid((each(G), each(group), S)) {
            let (d, first) = (whole(D), start.load(0));
            let query = queries.load((g, r, s, d));
            let mut seen = nothing_seen(s, d);
            for j in tiles(0..(s.end() + first).minimum(L)) {
                let score = dot(query, keys.load((g, j, d)), d) * scale;
                let score = select(j.index() <= s.index() + first, score, f32::NEG_INFINITY);
                seen = see(seen, score, values.load((g, j, d)), j);
            }
            let [_, sum, mixed] = seen;
            o.store((s, g.index() * group + r.index(), d), mixed * (1.0 / sum));
        }
    }
}

/// One token has too few queries to keep a device busy, so chunks of the keys run in parallel, and are then merged.
#[helper]
fn in_chunks(
    queries: &Tensor<f16>,
    (keys, values): (&Tensor<f16>, &Tensor<f16>),
    start: &Tensor<i32>,
    scale: Tile<f32>,
    o: &mut Tensor<f32>,
) {
    let (heads, group, width, chunks) = (keys.dim(0), queries.dim(1), keys.dim(2), keys.dim(1).div_ceil(CHUNK));
    let [mut maxes, mut sums] = [(); 2].map(|()| temp::<f32>((heads, group, chunks)));
    let mut parts = temp::<f32>((heads, group, chunks, width));
    for (g, r, c) in grid((each(heads), group, each(chunks))) {
        let (d, first) = (whole(width), c.index() * CHUNK);
        let query = queries.load((g, r, 0, d));
        let mut seen = nothing_seen(r, d);
        for j in tiles(first..(first + CHUNK).minimum(start.load(0) + 1).minimum(keys.dim(1))) {
            let score = dot(query, keys.load((g, j, d)), d) * scale;
            seen = see(seen, score, values.load((g, j, d)), j);
        }
        let [max, sum, mixed] = seen;
        maxes.store((g, r, c), max);
        sums.store((g, r, c), sum);
        parts.store((g, r, c, d), mixed);
    }
    for (g, r) in grid((each(heads), each(group))) {
        let (c, d) = (whole(chunks), whole(width));
        let max = maxes.load((g, r, c));
        let fade = (max - max.max(c)).exp();
        let mixed = dot(parts.load((g, r, c, d)), fade, c) * (1.0 / dot(sums.load((g, r, c)), fade, c));
        o.store((0, g.index() * group + r.index(), d), mixed);
    }
}

/// An online softmax: for each query, the greatest score so far, and the sums of the weights and the weighted values.
type Seen = [Tile<f32>; 3];

fn nothing_seen(queries: Span, width: Span) -> Seen {
    [full(queries, f32::MIN), zeros(queries), zeros((queries, width))]
}

fn see([old, sum, mixed]: Seen, score: Tile<f32>, values: Tile<f16>, keys: Span) -> Seen {
    let max = old.maximum(score.max(keys));
    let (weight, fade) = ((score - max).exp(), (old - max).exp());
    [max, sum * fade + weight.sum(keys), mixed * fade + dot(weight.cast::<f16>(), values, keys)]
}
