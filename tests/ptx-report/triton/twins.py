"""Regenerate the PTX beside this script: Triton's code for the report's kernels, at our tiles and stages on sm_90a.

Needs neither a GPU nor torch::

    pip install triton==3.9.0
    python twins.py

The kernels load through tensor descriptors, which gives Triton its shortest loops.
"""

# Triton is not installed for the type check, and it reads a kernel's annotations as its own types.
# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator, no-untyped-def"

import os
from pathlib import Path
from typing import Any

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def product(a, b, c, bias, depth, fused: tl.constexpr):
    row, column = tl.program_id(0) * 128, tl.program_id(1) * 256
    total = tl.zeros((128, 256), tl.float32)
    for done in range(0, depth, 64):
        total = tl.dot(a.load([row, done]), b.load([done, column]), total)
    if fused:
        x = total + tl.load(bias + column + tl.arange(0, 256)).to(tl.float32)[None, :]
        total = x / (1 + tl.exp(-1.5957691216057308 * (x + 0.044715 * x * x * x)))
    c.store([row, column], total.to(c.dtype))


@triton.jit
def attend(query, k, v, row, state, head, start, end, scale, masked: tl.constexpr, folded: tl.constexpr):
    """Take in the keys from `start` to `end`. A `folded` scale is positive and includes log2(e)."""
    most, total, output = state
    for first in range(start, end, 128):
        score = tl.dot(query, tl.trans(k.load([head + first, 0])))
        if not folded:
            score *= scale
        if masked:
            score = tl.where(first + tl.arange(0, 128)[None, :] <= row[:, None], score, float("-inf"))
        if folded:
            higher = tl.maximum(most, tl.max(score, 1) * scale)
            weight, fade = tl.exp2(score * scale - higher[:, None]), tl.exp2(most - higher)
        else:
            higher = tl.maximum(most, tl.max(score, 1))
            weight, fade = tl.exp(score - higher[:, None]), tl.exp(most - higher)
        total = total * fade + tl.sum(weight, 1)
        output = tl.dot(weight.to(tl.float16), v.load([head + first, 0]), output * fade[:, None])
        most = higher
    return most, total, output


@triton.jit
def attention(q, k, v, o, length, scale, width: tl.constexpr, by_hand: tl.constexpr):
    """Causal attention as the quickstart has it, or with the diagonal split off and the scale folded `by_hand`."""
    top, head = tl.program_id(0) * 128, tl.program_id(1) * length
    query, row = q.load([head + top, 0]), top + tl.arange(0, 128)
    state = tl.full((128,), -3.4028235e38, tl.float32), tl.zeros((128,), tl.float32), tl.zeros((128, width), tl.float32)
    start = 0
    if by_hand:
        state, start = attend(query, k, v, row, state, head, 0, top, scale, False, True), top
    state = attend(query, k, v, row, state, head, start, top + 128, scale, True, by_hand)
    o.store([head + top, 0], (state[2] / state[1][:, None]).to(tl.float16))


def write(name: str, kernel: Any, types: list[str], constants: dict[str, Any], stages: int) -> None:
    """Compile a kernel for two warpgroups, and write its PTX without comments."""
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    source, options = (
        ASTSource(kernel, signature, constants),
        {"num_warps": 8, "num_stages": stages, "ptx_version": 88, "enable_fp_fusion": True},
    )
    ptx = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options).asm["ptx"]
    lines = (line.split("//")[0].rstrip() for line in ptx.splitlines())
    Path(__file__).with_name(f"{name}.ptx").write_text("".join(f"{line}\n" for line in lines if line))


def main() -> None:
    for name, element in (("matmul_f16", "fp16"), ("matmul_bf16", "bf16"), ("linear_gelu_f16", "fp16")):
        maps = [f"tensordesc<{element}{box}>" for box in ([128, 64], [64, 256], [128, 256])]
        write(name, product, [*maps, f"*{element}", "i32"], {"fused": "gelu" in name}, 4)
    for name, width, stages in (("attention_64", 64, 4), ("attention_128", 128, 2), ("attention_128_by_hand", 128, 2)):
        types = [f"tensordesc<fp16[128, {width}]>"] * 4 + ["i32", "fp32"]
        write(name, attention, types, {"width": width, "by_hand": "hand" in name}, stages)


if __name__ == "__main__":
    main()
