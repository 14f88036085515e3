"""The workloads in Triton, for dense row-major tensors of any size. Like ours, they take their sizes at run time."""

# Triton is not installed for the type check, and it reads a kernel's annotations as its own types.
# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator, no-untyped-def"

import triton
import triton.language as tl


@triton.jit
def gelu(x):
    # Half of 1 + tanh(u) is the sigmoid of 2u.
    return x / (1 + tl.exp(-1.5957691216057308 * (x + 0.044715 * x * x * x)))


@triton.jit
def product(
    a, b, bias, c, rows, depth, columns, m: tl.constexpr, n: tl.constexpr, k: tl.constexpr, fused: tl.constexpr
):
    """A matmul, with the bias and GELU if it is `fused`."""
    # Blocks go down bands of eight tiles, so that those which run together share their operands in the cache.
    per_band = 8 * tl.cdiv(columns, n)
    top, place = tl.program_id(0) // per_band * 8, tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(rows, m) - top, 8)
    row = (top + place % height) * m + tl.arange(0, m)[:, None]
    column = place // height * n + tl.arange(0, n)[None, :]
    step = tl.arange(0, k)
    left, right = a + row * depth + step[None, :], b + step[:, None] * columns + column
    total = tl.zeros((m, n), tl.float32)
    for done in range(0, depth, k):
        x = tl.load(left, (row < rows) & (step[None, :] < depth - done), 0.0)
        y = tl.load(right, (step[:, None] < depth - done) & (column < columns), 0.0)
        total = tl.dot(x, y, total, input_precision="ieee")
        left += k
        right += k * columns
    if fused:
        total = gelu(total + tl.load(bias + column, column < columns, 0.0))
    tl.store(c + row * columns + column, total.to(c.dtype.element_ty), (row < rows) & (column < columns))


@triton.jit
def attend(
    query, k, v, row, state, start, end, length, scale, j: tl.constexpr, width: tl.constexpr, edge: tl.constexpr
):
    """Take in the keys from `start` to `end`. Only those at the `edge` need masks."""
    most, total, output = state
    for first in range(start, end, j):
        key = first + tl.arange(0, j)
        at = key[:, None] * width + tl.arange(0, width)[None, :]
        if edge:
            keys, values = tl.load(k + at, key[:, None] < length, 0.0), tl.load(v + at, key[:, None] < length, 0.0)
        else:
            keys, values = tl.load(k + at), tl.load(v + at)
        score = tl.dot(query, tl.trans(keys))
        if edge:
            score = tl.where(key[None, :] <= row[:, None], score, float("-inf"))
        higher = tl.maximum(most, tl.max(score, 1) * scale)
        weight, fade = tl.exp2(score * scale - higher[:, None]), tl.exp2(most - higher)
        total = total * fade + tl.sum(weight, 1)
        output = tl.dot(weight.to(values.dtype), values, output * fade[:, None])
        most = higher
    return most, total, output


@triton.jit
def attention(q, k, v, o, length, scale, i: tl.constexpr, j: tl.constexpr, width: tl.constexpr):
    """Causal attention, where `j` divides `i` and `scale` includes log2(e)."""
    # The last rows have the most keys, so they start first.
    top, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * i, tl.program_id(1) * length * width
    row = top + tl.arange(0, i)
    at = head + row[:, None] * width + tl.arange(0, width)[None, :]
    query = tl.load(q + at, row[:, None] < length, 0.0)
    state = tl.full((i,), float("-inf"), tl.float32), tl.zeros((i,), tl.float32), tl.zeros((i, width), tl.float32)
    state = attend(query, k + head, v + head, row, state, 0, top, length, scale, j, width, False)
    state = attend(query, k + head, v + head, row, state, top, top + i, length, scale, j, width, True)
    tl.store(o + at, (state[2] / state[1][:, None]).to(o.dtype.element_ty), row[:, None] < length)


@triton.jit
def softmax(x, y, columns, padded: tl.constexpr):
    column = tl.arange(0, padded)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, column < columns, float("-inf"))
    weight = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, weight * (1 / tl.sum(weight, 0)), column < columns)


@triton.jit
def bias_gelu(x, bias, y, rows, columns, m: tl.constexpr, n: tl.constexpr):
    across = tl.cdiv(columns, n)
    row = tl.program_id(0) // across * m + tl.arange(0, m)[:, None]
    column = tl.program_id(0) % across * n + tl.arange(0, n)[None, :]
    at, inside = row * columns + column, (row < rows) & (column < columns)
    tl.store(y + at, gelu(tl.load(x + at, inside, 0.0) + tl.load(bias + column, column < columns, 0.0)), inside)
