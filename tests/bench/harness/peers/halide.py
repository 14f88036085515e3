"""Halide, with a schedule written for each workload."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from harness.peers.variants import Variants, then
from harness.workloads import EPS, GELU_A, GELU_B, Array


def halide_attention(hl: Any, q: Any, k: Any, v: Any) -> Any:
    """Queries lie across the lanes. A task is 16 causal queries of one head or,
    when decoding, all the heads on 512 keys (merged at the end: flash decoding)."""
    causal, dim, keys = q.dimensions() == 3, q.width(), k.height()
    lanes, span, rows = (16, keys, 4) if causal else (q.height(), 512, 8)
    i, j, d, t, h, inner = (hl.Var(name) for name in ("i", "j", "d", "t", "h", "u"))
    qt, dots, score, top, p, total, pv, mixed, f = (hl.Func() for _ in range(9))
    rd, r = hl.RDom([(0, dim)]), hl.RDom([(0, span)])
    task = (t, h) if causal else (t,)
    key = r.x
    if causal:
        r.where(r.x < (t + 1) * lanes)
        key = hl.min(r.x, (t + 1) * lanes - 1)  # bounds inference reads this

    def at(m: Any, column: Any, row: Any) -> Any:
        return m[column, row, h] if causal else m[column, t * span + row]

    query = q[d, t * lanes + i, h] if causal else q[d, i]
    qt[i, d, *task] = query * hl.f32(1 / math.sqrt(dim))
    dots[i, j, *task] = total[i, *task] = pv[i, d, *task] = 0.0
    dots[i, j, *task] += qt[i, rd.x, *task] * at(k, rd.x, j)
    visible = j <= t * lanes + i if causal else True
    score[i, j, *task] = hl.select(visible, dots[i, j, *task], -1e4)
    top[i, *task] = -1e4
    top[i, *task] = hl.max(top[i, *task], score[i, key, *task])
    p[i, j, *task] = hl.exp(hl.max(score[i, j, *task] - top[i, *task], -80.0))
    total[i, *task] += p[i, key, *task]
    pv[i, d, *task] += p[i, key, *task] * at(v, d, key)
    mixed[i, d, *task] = pv[i, d, *task]

    if causal:
        lane, block = j % lanes, j // lanes
        f[d, j, h] = mixed[lane, d, block, h] / total[lane, block, h]
        f.split(j, t, j, lanes).vectorize(d, 8).parallel(h)
        level = hl.LoopLevel(f, t)
    else:  # rows `dim` and `dim + 1` of a task's output carry its sum and maximum
        part, c = hl.Func(), hl.RDom([(0, keys // span)])
        stats = hl.select(d == dim, total[i, t], top[i, t])
        part[i, d, t] = hl.select(d < dim, mixed[i, hl.min(d, dim - 1), t], stats)
        part.compute_root().vectorize(i).parallel(t)
        peak, weight, merged = hl.Func(), hl.Func(), hl.Func()
        peak[i] = hl.maximum(part[i, dim + 1, c.x])
        weight[i, t] = hl.exp(part[i, dim + 1, t] - peak[i])
        merged[i, d] = 0.0
        merged[i, d] += part[i, d, c.x] * weight[i, c.x]
        for stage in (peak, weight, merged):
            stage.compute_root().vectorize(i, 8)
        merged.update().reorder(i, d, c.x).vectorize(i, 8)
        f[d, i] = merged[i, d] / merged[i, dim]
        level = hl.LoopLevel(part, t)
    for stage in (qt, score, top, p, total, mixed):
        stage.compute_at(level).vectorize(i)
    for stage in (top, total):
        stage.update().reorder(i, r.x).vectorize(i)
    for outer, stage, var, axis in ((score, dots, j, rd), (mixed, pv, d, r)):
        outer.split(var, var, inner, rows).unroll(inner)
        stage.compute_at(outer, var).vectorize(i).unroll(var)
        stage.update().reorder(i, var, axis.x).vectorize(i).unroll(var)
    return f


def halide_peer(op: str, xs: list[Array], out: Array) -> Variants:
    """Hand schedules for 8-lane vectors: reasonable ones, not a tuned best."""
    if op == "q4":
        return
    import halide

    hl: Any = halide
    a, b, c = (hl.Buffer(xs[min(i, len(xs) - 1)]) for i in range(3))
    x, y, xi, yi, xo, yo = (hl.Var(n) for n in ("x", "y", "xi", "yi", "xo", "yo"))
    f, acc = hl.Func("f"), hl.Func("acc")
    width = xs[0].shape[-1]

    def activate(v: Any) -> Any:  # 0.5 (1 + tanh u) = 1 / (1 + exp(-2u))
        k1, k3 = hl.f32(-2 * GELU_A), hl.f32(-2 * GELU_A * GELU_B)
        return v / (1.0 + hl.exp(v * (k1 + k3 * v * v)))

    def per_row(term: Callable[[Any], Any], fold: Any, zero: float, n: int) -> Any:
        """fold(term(0), ..., term(n - 1)) for row y, in 32 independent lanes."""
        lanes, total = hl.Func(), hl.Func()
        r, s = hl.RDom([(0, n // 32)]), hl.RDom([(0, 32)])
        lanes[x, y] = total[y] = hl.f32(zero)
        lanes[x, y] = fold(lanes[x, y], term(r.x * 32 + x))
        total[y] = fold(total[y], lanes[s.x, y])
        lanes.compute_at(total, y).vectorize(x).update().reorder(x, r.x).vectorize(x)
        return total

    def plus(p: Any, q: Any) -> Any:
        return p + q

    match op:
        case "add":
            f[x] = a[x] + b[x]
            f.split(x, xo, x, 1 << 16).parallel(xo).vectorize(x, 16)
        case "bias_gelu":
            f[x, y] = activate(a[x, y] + b[x])
            f.vectorize(x, 16).parallel(y, 32)
        case "softmax":
            top = per_row(lambda i: a[i, y], hl.max, -3e38, width)
            acc[x, y] = hl.exp(a[x, y] - top[y])
            total = per_row(lambda i: acc[i, y], plus, 0, width)
            f[x, y] = acc[x, y] * hl.strict_float(1.0 / total[y])
            f.split(y, yo, y, 32).parallel(yo).vectorize(x, 16)
            for stage in (top, total, acc.vectorize(x, 16)):
                stage.compute_at(f, y)
        case "rms_norm":
            total = per_row(lambda i: a[i, y] * a[i, y], plus, 0, width)
            acc[y] = 1.0 / hl.sqrt(total[y] / width + hl.f32(EPS))
            f[x, y] = a[x, y] * acc[y] * b[x]
            f.split(y, yo, y, 32).parallel(yo).vectorize(x, 16)
            for stage in (total, acc):
                stage.compute_at(f, y)
        case "sum":
            chunk = 1 << 16
            total = per_row(lambda i: a[y * chunk + i], plus, 0, chunk)
            total.compute_root().update().parallel(y)
            f[()] = hl.sum(total[hl.RDom([(0, width // chunk)]).x])
        case "transpose":  # 8x8 register transposes in 64x64 tiles
            acc[x, y] = a[x, y]
            f[x, y] = acc[y, x]
            f.tile(x, y, xo, yo, x, y, 64, 64).tile(x, y, xi, yi, 8, 8)
            f.vectorize(xi).unroll(yi).parallel(yo)
            acc.compute_at(f, x).vectorize(x).unroll(y)
            flip = acc.in_(f).reorder_storage(y, x)
            flip.compute_at(f, x).vectorize(x).unroll(y)
        case "attention" | "gqa":
            f = halide_attention(hl, a, b, c)
        case _:  # 6x16 register tiles over 16-column panels of B, packed per call
            panel, r = hl.Func("panel"), hl.RDom([(0, width)])
            panel[x, y] = b[x, y]
            acc[x, y] = 0.0
            acc[x, y] += a[r.x, y] * panel[x, r.x]
            f[x, y] = acc[x, y] if op == "matmul" else activate(acc[x, y] + c[x])
            f.tile(x, y, xo, yo, xi, yi, 16, 6).reorder(xi, yi, yo, xo)
            f.vectorize(xi, 8).unroll(xi).unroll(yi).parallel(xo)
            panel.compute_at(f, xo).vectorize(x)
            acc.compute_at(f, yo).vectorize(x, 8).unroll(x).unroll(y)
            update = acc.update().reorder(x, y, r.x)
            update.vectorize(x, 8).unroll(x).unroll(y)
    for var, extent in zip(f.args(), reversed(out.shape), strict=True):
        f.bound(var, 0, extent)
    compiled = f.compile_to_callable([], hl.get_host_target())
    yield "", then(out, partial(compiled, hl.Buffer(out)))
