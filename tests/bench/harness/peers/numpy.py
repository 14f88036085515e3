"""NumPy, over OpenBLAS, writing into buffers that it is given."""

import math
from functools import partial
from typing import Any

import numpy as np

from harness.peers.variants import Variants, aligned, then
from harness.workloads import EPS, GELU_A, GELU_B, Array


def numpy_peer(op: str, xs: list[Array], out: Array) -> Variants:
    x, last = xs[0], xs[-1]

    def bias_gelu(src: Array, tmp: Array) -> Array:
        np.add(src, last, out=tmp)
        np.multiply(tmp, tmp, out=out)
        np.multiply(out, GELU_A * GELU_B, out=out)
        np.add(out, GELU_A, out=out)
        np.tanh(np.multiply(out, tmp, out=out), out=out)
        np.multiply(np.add(out, 1, out=out), tmp, out=out)
        return np.multiply(out, 0.5, out=out)

    def softmax(src: Array, dst: Array) -> Any:
        np.exp(np.subtract(src, src.max(-1, keepdims=True), out=dst), out=dst)
        return np.multiply(dst, 1 / dst.sum(-1, keepdims=True), out=dst)

    def rms_norm() -> Any:
        scale = 1 / np.sqrt(np.vecdot(x, x) / x.shape[1] + EPS)
        return np.multiply(np.multiply(x, scale[:, None], out=out), last, out=out)

    def attend(s: Array, mask: Array | None) -> Array:
        for h in np.ndindex(x.shape[:-2]):  # a head at a time keeps `s` in cache
            np.matmul(x[h] / math.sqrt(x.shape[-1]), xs[1][h].T, out=s)
            if mask is not None:
                s += mask
            np.matmul(softmax(s, s), last[h], out=out[h])
        return out

    match op:
        case "add":
            yield "", partial(np.add, *xs, out=out)
        case "bias_gelu":
            yield "", partial(bias_gelu, x, aligned(out))
        case "softmax":
            yield "", partial(softmax, x, out)
        case "rms_norm":
            yield "", rms_norm
        case "sum":
            yield "", x.sum
            rows = x.reshape(-1, 4096)
            ones = np.ones(4096, np.float32)
            yield "gemv", lambda: (rows @ ones).sum()
        case "transpose":
            yield "", then(out, partial(np.copyto, out, x.T))
        case "matmul":
            yield "", partial(np.matmul, *xs, out=out)
        case "linear_gelu":
            tmp = aligned(out)
            yield "", lambda: bias_gelu(np.matmul(x, xs[1], out=tmp), tmp)
        case "attention" | "gqa":
            s = aligned(np.zeros((x.shape[-2], last.shape[-2]), np.float32))
            mask = np.triu(s - np.inf, 1) if op == "attention" else None
            yield "", partial(attend, s, mask)


def numpy_version() -> str:
    from threadpoolctl import threadpool_info

    keys = ("internal_api", "version", "architecture")
    blas = " ".join(str(lib.get(k)) for lib in threadpool_info() for k in keys)
    return f"{np.__version__} ({blas})"
