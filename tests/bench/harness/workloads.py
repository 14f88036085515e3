"""The workloads: their shapes, seeded inputs and float64 references."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SEED = 0
EPS = 1e-5
GELU_A = math.sqrt(2 / math.pi)
GELU_B = 0.044715
Q4_BLOCK = np.dtype([("d", "<f2"), ("qs", "u1", 16)])  # ggml's block_q4_0
ROW_COUNTS = (1, 2, 3, 4, 8, 9, 16, 17, 32, 64, 256, 4096)
ROW_LENGTHS = (8, 16, 17, 32, 64, 256, 4096, 1 << 14, 1 << 16, 1 << 20)


@dataclass(frozen=True)
class Workload:
    op: str
    shapes: tuple[tuple[int, ...], ...]
    flops: float = 0  # if 0, the rate is bytes of inputs plus output per second
    tolerance: float = 1e-4
    aim: float = 1.0  # the fastest peer's time over ours


WORKLOADS = {
    "softmax": Workload("softmax", ((4096, 1024),)),
    "bias_gelu": Workload("bias_gelu", ((4096, 4096), (4096,)), aim=1.1),
    "matmul_256": Workload("matmul", ((256, 256),) * 2, 2 * 256**3),
    "matmul_1024": Workload("matmul", ((1024, 1024),) * 2, 2 * 1024**3),
    "matmul_ragged": Workload("matmul", ((1000, 777), (777, 1023)), 2 * 1000 * 777 * 1023),
    "linear_gelu": Workload("linear_gelu", ((512, 768), (768, 3072), (3072,)), 2 * 512 * 768 * 3072),
    # Only the unmasked half of the two products counts as useful work.
    "attention_causal": Workload("attention", ((12, 1024, 64),) * 3, 2 * 12 * 1024 * 1025 * 64, aim=1.25),
    "add_16m": Workload("add", ((1 << 24,), (1 << 24,)), aim=1.2),
    "rms_norm": Workload("rms_norm", ((4096, 4096), (4096,)), aim=1.15),
    "sum_16m": Workload("sum", ((1 << 24,),)),
    "transpose": Workload("transpose", ((4096, 4096),), aim=1.5),
    "gqa_decode": Workload("gqa", ((8, 128), (131072, 128), (131072, 128)), aim=2.0),
    # The fast kernels round the activations to int8, hence the tolerance.
    "matvec_q4": Workload("q4", ((14336, 4096), (4096,)), tolerance=2e-2, aim=1.2),
}

# Sizes at which a kernel might fall off a cliff. Each is held to the faster of OpenBLAS and ONNX Runtime.
SWEEPS = {
    **{f"rows_{m}": Workload("matmul", ((m, 1024), (1024, 1024)), 2 * m << 20, aim=0.8) for m in ROW_COUNTS},
    **{f"columns_{c}": Workload("softmax", (((1 << 22) // c, c),), aim=0.8) for c in ROW_LENGTHS},
}
HEADLINE = list(WORKLOADS)
HEADLINE_AIM = 1.2  # of their geometric mean
WORKLOADS |= SWEEPS


def quantize_q4(w: Array) -> Array:
    """ggml's reference Q4_0 rounding: [rows, k] floats to [rows, k / 32] blocks."""
    x = w.reshape(len(w), -1, 32)
    d = np.take_along_axis(x, np.abs(x).argmax(-1, keepdims=True), -1) / -8
    q = np.minimum(x * (1 / d) + 8.5, 15).astype(np.uint8)
    blocks = np.empty(x.shape[:2], Q4_BLOCK)
    blocks["d"] = d[..., 0]
    blocks["qs"] = q[..., :16] | (q[..., 16:] << 4)
    return blocks


def q4_codes(blocks: Array) -> Array:
    return np.concatenate([blocks["qs"] & 15, blocks["qs"] >> 4], -1)


def make_inputs(name: str) -> list[Array]:
    work = WORKLOADS[name]
    rng = np.random.default_rng([SEED, zlib.crc32(name.encode())])
    if work.op == "sum":  # positive terms, so that a relative error has meaning
        return [rng.random(work.shapes[0], np.float32)]
    xs: list[Array] = [rng.standard_normal(s, np.float32) for s in work.shapes]
    if work.op == "linear_gelu":  # keep gelu's argument out of saturation
        xs[1] /= math.sqrt(len(xs[1]))
    if work.op == "q4":
        xs[0] = quantize_q4(xs[0])
    return xs


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(GELU_A * (x + GELU_B * x * x * x)))


def formula(xp: Any, op: str) -> Callable[..., Any]:
    """The plain definition of `op`, for numpy or jax.numpy as `xp`."""

    def softmax(x: Any) -> Any:
        e = xp.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    def attend(q: Any, k: Any, v: Any) -> Any:
        s = q @ k.mT / math.sqrt(q.shape[-1])
        if op == "attention":
            s = xp.where(xp.tri(s.shape[-1], dtype=bool), s, -xp.inf)
        return softmax(s) @ v

    table: dict[str, Callable[..., Any]] = {
        "add": lambda a, b: a + b,
        "bias_gelu": lambda x, b: gelu(xp, x + b),
        "softmax": softmax,
        "rms_norm": lambda x, w: x * (1 / xp.sqrt((x * x).mean(-1, keepdims=True) + EPS)) * w,
        "sum": lambda x: x.sum(),
        "transpose": lambda x: x.T,
        "matmul": lambda a, b: a @ b,
        "linear_gelu": lambda x, w, b: gelu(xp, x @ w + b),
        "attention": attend,
        "gqa": attend,
    }
    return table[op]


def reference(op: str, xs: list[Array]) -> Array:
    if op == "q4":
        w = (q4_codes(xs[0]) - 8.0) * xs[0]["d"][..., None]
        return np.asarray(w.reshape(len(w), -1) @ xs[1].astype(np.float64))
    want = formula(np, op)(*(x.astype(np.float64) for x in xs))
    return np.asarray(want, order="C")
