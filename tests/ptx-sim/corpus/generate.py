"""Regenerate the Triton PTX corpus that calibrates the PTX simulator.

Needs neither a GPU nor torch::

    pip install triton==3.9.0
    python generate.py

Writes one ``.ptx`` file per case and ``manifest.json`` beside this script.
"""

# Triton is not installed for the type check, so it and its decorator are untyped.
# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator"

import json
import math
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gluon_kernels
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel
from triton.experimental.gluon import GluonASTSource

Json = dict[str, Any]

CONVENTIONS = {
    "params": "In PTX parameter order; ptx_type is the declared type.",
    "buffer": (
        "A pointer to a dense row-major array, aligned to 16 bytes. Fill an 'in' "
        "buffer uniformly from its inclusive range, round to its dtype, and compute "
        "the reference from the rounded values in f64 or exact integers. Every "
        "element of an 'out' buffer is written."
    ),
    "null": "A scratch pointer that Triton appends and the kernel never uses: pass 0.",
    "tensor_map": (
        "A 128-byte CUtensorMap passed by value, over a buffer described as above. "
        "'encode' holds the cuTensorMapEncodeTiled arguments, innermost dimension "
        "first. Out-of-bounds elements load as zero and are not stored."
    ),
    "tolerance": "Each element passes if |got - want| <= atol + rtol * |want|.",
}

# Left alone, Triton writes `.version 9.4` for sm_90a, which CUDA 13.0 rejects.
OPTIONS = {"ptx_version": 88, "num_warps": 4}

TRITON_TYPES = {"f32": "fp32", "f16": "fp16", "bf16": "bf16", "i8": "i8", "i32": "i32"}


# Kernels. Their run-time parameter types come from each case's arguments.


@triton.jit
def vector_add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    """Add two vectors."""
    i = tl.program_id(0) * block + tl.arange(0, block)
    live = i < n
    tl.store(out + i, tl.load(x + i, live) + tl.load(y + i, live), live)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, cols: tl.tensor, block: tl.constexpr) -> None:
    """Take the softmax of one row per program."""
    j = tl.arange(0, block)
    at = tl.program_id(0) * cols + j
    row = tl.load(x + at, j < cols, other=-float("inf"))
    weight = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weight / tl.sum(weight, 0), j < cols)


@triton.jit
def layer_norm(
    x: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    cols: tl.tensor,
    eps: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Normalise one f16 row per program, computing in f32."""
    j = tl.arange(0, block)
    live = j < cols
    at = tl.program_id(0) * cols + j
    row = tl.load(x + at, live, other=0.0).to(tl.float32)
    centred = tl.where(live, row - tl.sum(row, 0) / cols, 0.0)
    unit = centred * tl.rsqrt(tl.sum(centred * centred, 0) / cols + eps)
    tl.store(out + at, unit * tl.load(gain + j, live) + tl.load(bias + j, live), live)


@triton.jit
def int_ops(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    """Write one output row per integer operation."""
    i = tl.program_id(0) * block + tl.arange(0, block)
    live = i < n
    a = tl.load(x + i, live, other=0)
    b = tl.load(y + i, live, other=1) | 1
    ua, ub, shift = a.to(tl.uint32), b.to(tl.uint32), (b >> 1) & 31
    tl.store(out + i, a // b, live)
    tl.store(out + n + i, a % b, live)
    tl.store(out + 2 * n + i, ua // ub, live)
    tl.store(out + 3 * n + i, ua % ub, live)
    tl.store(out + 4 * n + i, a << shift, live)
    tl.store(out + 5 * n + i, a >> shift, live)
    tl.store(out + 6 * n + i, ua >> shift.to(tl.uint32), live)
    tl.store(out + 7 * n + i, a // 7, live)
    tl.store(out + 8 * n + i, (a.to(tl.int64) * b) >> 16, live)
    tl.store(out + 9 * n + i, tl.minimum(a, b) ^ tl.abs(a), live)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile: tl.constexpr,
    depth: tl.constexpr,
    b_transposed: tl.constexpr,
) -> None:
    """Multiply matrices through masked pointer loads."""
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    cols = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    acc = tl.zeros((tile, tile), c.dtype.element_ty)
    for start in range(0, k, depth):
        step = start + tl.arange(0, depth)
        across, down = step[None, :], step[:, None]
        b_at = cols * k + down if b_transposed else down * n + cols
        lhs = tl.load(a + rows * k + across, (rows < m) & (across < k), other=0)
        rhs = tl.load(b + b_at, (down < k) & (cols < n), other=0)
        acc = tl.dot(lhs, rhs, acc, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + cols, acc, (rows < m) & (cols < n))


@triton.jit
def matmul_tma(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    k: tl.tensor,
    tile: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """Multiply matrices through host-built TMA descriptors."""
    row, col = tl.program_id(0) * tile, tl.program_id(1) * tile
    acc = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, depth):
        acc = tl.dot(a.load([row, start]), b.load([start, col]), acc)
    c.store([row, col], acc.to(tl.float16))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    seq: tl.tensor,
    scale: tl.tensor,
    queries: tl.constexpr,
    keys: tl.constexpr,
    dim: tl.constexpr,
) -> None:
    """Compute causal attention with an online softmax."""
    first = tl.program_id(0) * queries
    i = (first + tl.arange(0, queries))[:, None]
    base = tl.program_id(1) * seq * dim + tl.arange(0, dim)[None, :]
    query = tl.load(q + base + i * dim, i < seq, other=0.0)
    peak = tl.full((queries,), -float("inf"), tl.float32)
    total = tl.zeros((queries,), tl.float32)
    acc = tl.zeros((queries, dim), tl.float32)
    for start in range(0, tl.minimum(seq, first + queries), keys):
        j = start + tl.arange(0, keys)
        at, live = base + j[:, None] * dim, j[:, None] < seq
        score = tl.dot(query, tl.trans(tl.load(k + at, live, other=0.0))) * scale
        score = tl.where(j[None, :] <= i, score, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        decay = tl.exp(peak - new_peak)
        weight = tl.exp(score - new_peak[:, None])
        total = total * decay + tl.sum(weight, 1)
        value = tl.load(v + at, live, other=0.0)
        acc = tl.dot(weight.to(tl.float16), value, acc * decay[:, None])
        peak = new_peak
    tl.store(out + base + i * dim, acc / total[:, None], i < seq)


@dataclass(frozen=True)
class Scalar:
    """A by-value argument: i32 for an int, f32 for a float."""

    name: str
    value: int | float


@dataclass(frozen=True)
class Buffer:
    """An array argument: an input if it has a `fill` range, else an output.

    With a `box` it is passed as a TMA descriptor instead of a pointer. For a
    kernel in Gluon it then has a `swizzle` too, in bytes.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]
    fill: tuple[float, float] | None = None
    box: tuple[int, ...] | None = None
    swizzle: int | None = None


@dataclass(frozen=True)
class Case:
    """One kernel, one target and one test problem."""

    name: str
    arch: int
    kernel: Any
    args: list[Scalar | Buffer]
    constants: dict[str, int]
    grid: tuple[int, int, int]
    computes: str
    atol: float = 0.0
    rtol: float = 0.0
    options: dict[str, int] = field(default_factory=dict)


def simt_cases() -> Iterator[Case]:
    """Yield the cases that use no tensor cores."""
    n = 1000
    yield Case(
        "vector_add",
        80,
        vector_add,
        [
            Buffer("x", "f32", (n,), (-1, 1)),
            Buffer("y", "f32", (n,), (-1, 1)),
            Buffer("out", "f32", (n,)),
            Scalar("n", n),
        ],
        {"block": 256},
        (4, 1, 1),
        "out[i] = x[i] + y[i], rounded to nearest even in f32.",
    )
    yield Case(
        "int_ops",
        80,
        int_ops,
        [
            Buffer("x", "i32", (n,), (-(2**31) + 1, 2**31 - 1)),
            Buffer("y", "i32", (n,), (-1000, 1000)),
            Buffer("out", "i32", (10, n)),
            Scalar("n", n),
        ],
        {"block": 128},
        (8, 1, 1),
        "With a = x[i], b = y[i] | 1 and s = (b >> 1) & 31, out[0..10, i] are: a / b "
        "truncated; a % b with the sign of a; a / b as u32; a % b as u32; a << s; "
        "a >> s arithmetic; a >> s logical; a / 7 truncated; the low 32 bits of "
        "(i64(a) * i64(b)) >> 16; min(a, b) xor abs(a).",
    )
    rows, cols = 5, 203
    yield Case(
        "softmax",
        80,
        softmax,
        [
            Buffer("x", "f32", (rows, cols), (-4, 4)),
            Buffer("out", "f32", (rows, cols)),
            Scalar("cols", cols),
        ],
        {"block": 256},
        (rows, 1, 1),
        "out[r, j] = exp(x[r, j]) / sum over t of exp(x[r, t]).",
        rtol=1e-5,
    )
    yield Case(
        "layer_norm",
        80,
        layer_norm,
        [
            Buffer("x", "f16", (rows, cols), (-1, 3)),
            Buffer("gain", "f32", (cols,), (0.5, 1.5)),
            Buffer("bias", "f32", (cols,), (-1, 1)),
            Buffer("out", "f32", (rows, cols)),
            Scalar("cols", cols),
            Scalar("eps", 1e-5),
        ],
        {"block": 256},
        (rows, 1, 1),
        "out[r, j] = (x[r, j] - mean) / sqrt(var + eps) * gain[j] + bias[j], with the "
        "mean and the population variance (divisor cols) of row r.",
        atol=1e-5,
    )


def matmul_case(arch: int, kind: str, *, b_transposed: bool = False) -> Case:
    """Describe a pipelined matmul whose m, n and k all end in a partial tile."""
    dtype, tile, depth, atol = {
        "f16": ("f16", 64, 32, 2e-4),
        "f16_wide": ("f16", 128, 64, 4e-4),
        "bf16": ("bf16", 64, 32, 2e-4),
        "tf32": ("f32", 64, 32, 4e-2),
        "i8": ("i8", 64, 64, 0.0),
    }[kind]
    # n and k are multiples of 16, without which Triton emits no cp.async.
    m, n, k = tile + 6, tile + 16, 4 * depth + 16
    fill, out = ((-128, 127), "i32") if kind == "i8" else ((-1, 1), "f32")
    b_at, b_shape = ("j, t", (n, k)) if b_transposed else ("t, j", (k, n))
    note = " The tensor core keeps 10 mantissa bits of a and b." * (kind == "tf32")
    return Case(
        f"matmul_{kind}{'_bt' if b_transposed else ''}",
        arch,
        matmul,
        [
            Buffer("a", dtype, (m, k), fill),
            Buffer("b", dtype, b_shape, fill),
            Buffer("c", out, (m, n)),
            Scalar("m", m),
            Scalar("n", n),
            Scalar("k", k),
        ],
        {"tile": tile, "depth": depth, "b_transposed": b_transposed},
        (2, 2, 1),
        f"c[i, j] = sum over t of a[i, t] * b[{b_at}], accumulated in {out}.{note}",
        atol=atol,
        options={"num_stages": 3, "num_warps": tile // 16},
    )


def tma_case() -> Case:
    """Describe the Hopper matmul that loads and stores through TMA."""
    m, n, k, tile, depth = 70, 88, 136, 64, 32
    return Case(
        "matmul_f16_tma",
        90,
        matmul_tma,
        [
            Buffer("a", "f16", (m, k), (-1, 1), box=(tile, depth)),
            Buffer("b", "f16", (k, n), (-1, 1), box=(depth, tile)),
            Buffer("c", "f16", (m, n), box=(tile, tile)),
            Scalar("k", k),
        ],
        {"tile": tile, "depth": depth},
        (2, 2, 1),
        "c[i, j] = sum over t of a[i, t] * b[t, j], accumulated in f32, then rounded.",
        atol=2e-4,
        rtol=1e-3,
        options={"num_stages": 3},
    )


def gluon_case(name: str, tile: tuple[int, int, int], swizzle: int, *flags: str) -> Case:
    """Describe a matmul of two batches in Gluon, whose m, n and k all end in a partial tile."""
    specialized = name == "specialized"
    m, n, k = tile[0] + 6, tile[1] + 8, 2 * tile[2] + 8
    constants = {flag: int(flag in flags) for flag in ("a_transposed", "b_transposed", "a_in_registers")}
    a_transposed, b_transposed, _ = constants.values()
    # The inner extent of a tensor map's rows must come to a multiple of 16 bytes.
    m += 2 * a_transposed

    def operand(name: str, shape: tuple[int, int], box: tuple[int, int], transposed: int) -> Buffer:
        order = -1 if transposed else 1
        fill, row = None if name == "c" else (-1, 1), 2 * box[::order][1]
        return Buffer(name, "f16", (2, *shape[::order]), fill, (1, *box[::order]), min(swizzle, row) if row > 16 else 0)

    return Case(
        f"matmul_{name}{'_at' * a_transposed}{'_bt' * b_transposed}",
        90,
        gluon_kernels.matmul_specialized if specialized else gluon_kernels.matmul_staged,
        [
            operand("a", (m, k), (tile[0], tile[2]), a_transposed),
            operand("b", (k, n), (tile[2], tile[1]), b_transposed),
            operand("c", (m, n), (tile[0], tile[1]), 0),
            Scalar("k", k),
        ],
        {} if specialized else constants,
        (2, 2, 1 if specialized else 2),
        f"c[h, i, j] = sum over t of a[h, {'t, i' if a_transposed else 'i, t'}] * "
        f"b[h, {'j, t' if b_transposed else 't, j'}], accumulated in f32, then rounded.",
        atol=2e-4,
        rtol=1e-3,
        options={"num_warps": 8, "maxnreg": 168} if specialized else {},
    )


def attention_case(arch: int) -> Case:
    """Describe a two-head causal flash attention."""
    heads, seq, dim = 2, 77, 32
    shape = (heads, seq, dim)
    return Case(
        "attention",
        arch,
        attention,
        [
            *(Buffer(name, "f16", shape, (-2, 2)) for name in "qkv"),
            Buffer("out", "f16", shape),
            Scalar("seq", seq),
            Scalar("scale", 0.25),
        ],
        {"queries": 64, "keys": 32, "dim": dim},
        (2, heads, 1),
        "out[h, i, :] = sum over j <= i of p[j] * v[h, j, :], where p is the softmax "
        "over j <= i of scale * dot(q[h, i, :], k[h, j, :]).",
        atol=2e-3,
        rtol=1e-3,
        options={"num_stages": 2},
    )


def cases() -> Iterator[Case]:
    """Yield the whole corpus."""
    yield from simt_cases()
    for arch in (80, 90):
        yield matmul_case(arch, "f16")
        yield matmul_case(arch, "f16_wide")
        yield matmul_case(arch, "bf16", b_transposed=True)
        yield matmul_case(arch, "tf32", b_transposed=True)
        yield matmul_case(arch, "i8", b_transposed=True)
        yield attention_case(arch)
    yield tma_case()
    yield gluon_case("specialized", (128, 256, 64), 128)
    yield gluon_case("swizzle128", (64, 16, 128), 128, "a_transposed", "b_transposed")
    yield gluon_case("swizzle32", (64, 16, 32), 32, "a_transposed", "b_transposed")
    yield gluon_case("narrow", (64, 8, 32), 64)
    yield gluon_case("registers", (64, 64, 32), 64, "a_in_registers")


def triton_type(arg: Scalar | Buffer) -> str:
    """Spell an argument's type as a Triton signature does."""
    if isinstance(arg, Scalar):
        return "i32" if isinstance(arg.value, int) else "fp32"
    element = TRITON_TYPES[arg.dtype]
    if arg.swizzle is not None:
        return f"tensordesc<{element}{list(arg.box or ())},NVMMASharedLayout({arg.swizzle}, 16, {len(arg.shape)})>"
    return f"tensordesc<{element}{list(arg.box)}>" if arg.box else f"*{element}"


def multiple_of_16(arg: Scalar | Buffer) -> bool:
    """Say whether Triton's launcher would specialise on divisibility by 16."""
    if isinstance(arg, Scalar):
        return isinstance(arg.value, int) and arg.value % 16 == 0
    return arg.box is None


def compile_case(case: Case) -> CompiledKernel:
    """Compile a case, which includes assembling it with Triton's own ptxas."""
    signature = {arg.name: triton_type(arg) for arg in case.args}
    signature |= dict.fromkeys(case.constants, "constexpr")
    hints = {(index,): [["tt.divisibility", 16]] for index, arg in enumerate(case.args) if multiple_of_16(arg)}
    source = GluonASTSource if case.kernel.is_gluon() else ASTSource
    return triton.compile(
        source(case.kernel, signature, case.constants, hints),
        target=GPUTarget("cuda", case.arch, 32),
        options=OPTIONS | case.options,
    )


def strip(ptx: str) -> str:
    """Drop comments and blank lines, and check that no debug info is left."""
    lines = (line.split("//")[0].rstrip() for line in ptx.splitlines())
    text = "".join(f"{line}\n" for line in lines if line)
    if found := re.search(r"\.(?:loc|file|section)\b|/", text):
        raise ValueError(f"debug info or a path survived: {found[0]}")
    return text


def opcodes(ptx: str) -> list[str]:
    """List the distinct instructions, with their modifiers."""
    body = ptx[ptx.index("\n{") :]
    pattern = r"(?:^|[;{])\s*(?:@!?[%\w]+\s+)?([a-z][\w.:]*\w)(?=[\s;])"
    return sorted(set(re.findall(pattern, body, re.MULTILINE)))


def scalar_param(name: str, dtype: str, value: float) -> Json:
    """Describe a by-value parameter."""
    return {"name": name, "kind": "scalar", "dtype": dtype, "value": value}


def tensor_map_params(arg: Buffer, buffer: Json, layout: Json) -> Iterator[Json]:
    """Expand a descriptor as Triton's launcher does: map, shape, strides."""
    strides = [math.prod(arg.shape[axis + 1 :]) for axis in range(len(arg.shape))]
    encode = {
        "global_dim": arg.shape[::-1],
        "global_strides_bytes": [stride * layout["elem_size"] for stride in strides[-2::-1]],
        "box_dim": list(layout["block_size"])[::-1],
        "element_strides": [1] * len(strides),
        "interleave": "none",
        "swizzle_bytes": (0, 32, 64, 128)[layout["swizzle"]],
        "oob_fill": "zero",
    }
    yield buffer | {"kind": "tensor_map", "encode": encode}
    axes = ("batch", "row", "col")[-len(strides) :]
    for axis, size in zip(axes, arg.shape, strict=True):
        yield scalar_param(f"{arg.name}_{axis}{'es' if axis == 'batch' else 's'}", "i32", size)
    for axis, stride in zip(axes, strides, strict=True):
        yield scalar_param(f"{arg.name}_{axis}_stride", "i64", stride)


def params(case: Case, compiled: CompiledKernel) -> Iterator[Json]:
    """Yield the PTX-level parameters in order, hidden ones included."""
    meta = compiled.metadata
    layouts = iter(meta.tensordesc_meta or ())
    for arg in case.args:
        if isinstance(arg, Scalar):
            dtype = "i32" if isinstance(arg.value, int) else "f32"
            hint = {"multiple_of": 16} if multiple_of_16(arg) else {}
            yield scalar_param(arg.name, dtype, arg.value) | hint
            continue
        buffer: Json = {
            "name": arg.name,
            "kind": "buffer",
            "dtype": arg.dtype,
            "shape": arg.shape,
        }
        buffer |= {"role": "in", "range": arg.fill} if arg.fill else {"role": "out"}
        if arg.box:
            yield from tensor_map_params(arg, buffer, next(layouts))
        else:
            yield buffer
    if meta.global_scratch_size or meta.profile_scratch_size:
        raise ValueError(f"{case.name} needs scratch memory")
    yield {"name": "global_scratch", "kind": "null"}
    yield {"name": "profile_scratch", "kind": "null"}


def emit(case: Case, folder: Path) -> Json:
    """Write one case's PTX and return its manifest entry."""
    compiled = compile_case(case)
    meta, ptx = compiled.metadata, strip(compiled.asm["ptx"])
    (target,) = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)
    (version,) = re.findall(r"^\.version (\S+)", ptx, re.MULTILINE)
    (threads,) = re.findall(r"^\.reqntid (\d+)", ptx, re.MULTILINE)
    declared = re.findall(r"^\s*\.param (?:\.align \d+ )?\.(\w+)", ptx, re.MULTILINE)
    path = folder / f"{case.name}.{target}.ptx"
    path.write_text(ptx, encoding="ascii")
    return {
        "file": path.name,
        "entry": meta.name,
        "target": target,
        "ptx_version": version,
        "grid": case.grid,
        "block": (int(threads), 1, 1),
        "dynamic_shared_bytes": meta.shared,
        "params": [
            param | {"ptx_type": ptx_type} for param, ptx_type in zip(params(case, compiled), declared, strict=True)
        ],
        "computes": case.computes,
        "tolerance": {"atol": case.atol, "rtol": case.rtol},
        "opcodes": opcodes(ptx),
    }


def main() -> None:
    """Rebuild the corpus beside this script."""
    folder = Path(__file__).parent
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
        os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
        entries = [emit(case, folder) for case in cases()]
    manifest = {
        "producer": f"triton {triton.__version__}",
        "conventions": CONVENTIONS,
        "cases": entries,
    }
    text = json.dumps(manifest, indent=2)
    (folder / "manifest.json").write_text(f"{text}\n", encoding="ascii")


if __name__ == "__main__":
    main()
