//! Attention with grouped queries: `H / G` neighbouring query heads share each of the `G` heads of keys and values.

use tilekiln::kernel::*;

/// The keys of one part of a [`decode`].
const CHUNK: i32 = 1024;

/// Rotates each head of each token by its position, which starts at `start`. Element `i` pairs with `i + D / 2`.
#[kernel(T = [f32, f16])]
pub fn rope<T: Float>(x: &mut Tensor<T, S, H, D>, frequencies: &Tensor<f32, { D / 2 }>, start: &Tensor<i32, 1>) {
    for (s, h, low) in grid((S, H, D / 2)) {
        let high = low.index() + D / 2;
        let angle = (s.index() + start.load(0)).cast::<f32>() * frequencies.load(low);
        let (a, b) = (x.load((s, h, low)).cast::<f32>(), x.load((s, h, high)).cast::<f32>());
        x.store((s, h, low), (a * angle.cos() - b * angle.sin()).cast());
        x.store((s, h, high), (a * angle.sin() + b * angle.cos()).cast());
    }
}

/// The queries are the last `S` of `L` tokens, and each sees the keys up to its own.
#[kernel(T = [f32, f16], D = [64, 128])]
pub fn causal<T: Float>(
    q: &Tensor<T, H, S, D>,
    k: &Tensor<T, G, L, D>,
    v: &Tensor<T, G, L, D>,
    scale: f32,
    o: &mut Tensor<T, H, S, D>,
) {
    for (h, i) in grid((each(H), S)) {
        let (query, g) = (q.load((h, i, D)), h.index() / (H / G));
        let mut state = nothing_seen(i, D);
        for j in tiles(0..(i.end() + (L - S)).minimum(L)) {
            let score = dot(query, k.load((g, j, D)), D) * scale;
            let score = select(j.index() <= i.index() + (L - S), score, f32::NEG_INFINITY);
            state = absorb(state, score, v.load((g, j, D)), j);
        }
        o.store((h, i, D), (state.2 / state.1).cast());
    }
}

/// One token's attention to the first `length` keys. Chunks of keys run in parallel, and are then merged.
#[kernel(T = [f32, f16], D = [64, 128])]
pub fn decode<T: Float>(
    q: &Tensor<T, H, D>,
    k: &Tensor<T, G, L, D>,
    v: &Tensor<T, G, L, D>,
    length: &Tensor<i32, 1>,
    scale: f32,
    o: &mut Tensor<T, H, D>,
) {
    let (chunks, group) = (L.div_ceil(CHUNK), H / G);
    let (mut maxes, mut sums) = (temp::<f32>((G, group, chunks)), temp::<f32>((G, group, chunks)));
    let mut parts = temp::<f32>((G, group, chunks, D));
    for (g, r, c) in grid((each(G), group, each(chunks))) {
        let query = q.load((g.index() * group + r.index(), D));
        let mut state = nothing_seen(r, D);
        for j in tiles(c.index() * CHUNK..(c.index() * CHUNK + CHUNK).minimum(length.load(0)).minimum(L)) {
            state = absorb(state, dot(query, k.load((g, j, D)), D) * scale, v.load((g, j, D)), j);
        }
        maxes.store((g, r, c), state.0);
        sums.store((g, r, c), state.1);
        parts.store((g, r, c, D), state.2);
    }
    for (g, r) in grid((each(G), group)) {
        let max = maxes.load((g, r, chunks));
        let fade = (max - max.max(chunks)).exp();
        let total = (sums.load((g, r, chunks)) * fade).sum(chunks);
        o.store((g.index() * group + r.index(), D), (dot(parts.load((g, r, chunks, D)), fade, chunks) / total).cast());
    }
}

/// For each query, over the keys so far: the greatest score, and the sums of the weights and of the weighted values.
type State = (Tile<f32>, Tile<f32>, Tile<f32>);

fn nothing_seen(queries: Span, width: Dim) -> State {
    (full(queries, f32::MIN), zeros(queries), zeros((queries, width)))
}

/// One span of an online softmax.
fn absorb<T: Float>((max, sum, mixed): State, score: Tile<f32>, values: Tile<T>, keys: Span) -> State {
    let new_max = max.maximum(score.max(keys));
    let (weight, fade) = ((score - new_max).exp(), (max - new_max).exp());
    (new_max, sum * fade + weight.sum(keys), mixed * fade + dot(weight.cast::<T>(), values, keys))
}
