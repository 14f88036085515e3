"""ggml, from the libraries that llama-cpp-python installs or those in $GGML_LIB_DIR."""

import ctypes
import math
import os
import sysconfig
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.peers.variants import Run, Variants, then, threads
from harness.workloads import EPS, Q4_BLOCK, Array

GGML_DIR = Path(os.environ.get("GGML_LIB_DIR", Path(sysconfig.get_path("platlib")) / "llama_cpp" / "lib"))


class GgmlInit(ctypes.Structure):
    _fields_ = (("mem_size", ctypes.c_size_t), ("mem_buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


@cache
def ggml_library() -> ctypes.CDLL:
    return ctypes.CDLL(str(GGML_DIR / "libggml-cpu.so"))


def gg(name: str, *args: Any, returns: Any = ctypes.c_void_p) -> Any:
    """Call ggml_NAME. Pointers come back as c_void_p; floats are passed as f32."""
    function = ggml_library()[f"ggml_{name}"]
    function.restype = returns
    got = function(*(ctypes.c_float(a) if isinstance(a, float) else a for a in args))
    return ctypes.c_void_p(got) if returns is ctypes.c_void_p else got


def ggml_repack_buffer_type(backend: Any) -> Any:
    """Where llama.cpp keeps weights that it interleaves on load, or None."""
    device = gg("backend_get_device", backend)
    registry = gg("backend_dev_backend_reg", device)
    symbol = b"ggml_backend_dev_get_extra_bufts"
    address = gg("backend_reg_get_proc_address", registry, symbol).value
    signature = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)
    for kind in signature(address)(device):
        if not kind:
            break
        name = gg("backend_buft_name", ctypes.c_void_p(kind), returns=ctypes.c_char_p)
        if name == b"CPU_REPACK" and ggml_library().ggml_cpu_has_avx2():
            return ctypes.c_void_p(kind)
    return None


def ggml_peer(op: str, xs: list[Array], out: Array) -> Variants:
    backend = gg("backend_cpu_init")
    gg("backend_cpu_set_n_threads", backend, threads())
    plain = gg("backend_cpu_buffer_type")
    buffers = []

    def context() -> Any:
        return gg("init", GgmlInit(1 << 20, None, True))

    def tensor(x: Array, buffer_type: Any = plain) -> Any:
        x, own, dims = np.ascontiguousarray(x), context(), list(x.shape[::-1])
        kind = {np.dtype("f4"): 0, np.dtype("f2"): 1, Q4_BLOCK: 2}[x.dtype]
        dims[0] *= 32 if x.dtype == Q4_BLOCK else 1
        t = gg("new_tensor", own, kind, len(dims), (ctypes.c_int64 * 4)(*dims))
        buffers.append(gg("backend_alloc_ctx_tensors_from_buft", own, buffer_type))
        size = ctypes.c_size_t
        gg("backend_tensor_set", t, x.ctypes, size(0), size(x.nbytes))
        return t

    ctx = context()

    def do(name: str, *args: Any) -> Any:
        return gg(name, ctx, *args)

    def flip(t: Any) -> Any:
        return do("cont", do("transpose", t))

    def finish(result: Any, shape: tuple[int, ...] = out.shape) -> tuple[Array, Run]:
        graph = do("new_graph")
        gg("build_forward_expand", graph, result)
        buffers.append(do("backend_alloc_ctx_tensors", backend))
        data = (ctypes.c_float * out.size).from_address(gg("get_data", result).value)
        compute = partial(ggml_library().ggml_backend_graph_compute, backend, graph)
        return np.ctypeslib.as_array(data).reshape(shape), compute

    def run(result: Any) -> Run:
        return then(*finish(result))

    def flash(q: Array, mask: Any = None) -> Any:
        qkv = map(tensor, (q, xs[1], xs[2]))
        return do("flash_attn_ext", *qkv, mask, 1 / math.sqrt(q.shape[-1]), 0.0, 0.0)

    x, last = xs[0], xs[-1]
    match op:
        case "add":  # ggml gives each thread whole rows
            yield "", run(do("add", *(tensor(v.reshape(-1, 4096)) for v in xs)))
        case "bias_gelu":
            yield "", run(do("gelu_inplace", do("add", tensor(x), tensor(last))))
        case "softmax":
            yield "", run(do("soft_max", tensor(x)))
        case "rms_norm":
            yield "", run(do("mul", do("rms_norm", tensor(x), EPS), tensor(last)))
        case "sum":
            yield "", run(do("sum", tensor(x)))
        case "transpose":
            yield "", run(flip(tensor(x)))
        case "matmul":  # mul_mat wants B transposed, which is timed
            yield "", run(do("mul_mat", flip(tensor(last)), tensor(x)))
        case "linear_gelu":
            product = do("mul_mat", tensor(xs[1].T), tensor(x))
            yield "", run(do("gelu_inplace", do("add_inplace", product, tensor(last))))
        case "attention":  # the result is laid out [token, head, d]
            heads, tokens, d = x.shape
            mask = np.triu(np.full((tokens, tokens), -np.inf, np.float16), 1)
            view, compute = finish(flash(x, tensor(mask)), (tokens, heads, d))
            yield "flash", then(view.swapaxes(0, 1), compute)
        case "gqa":
            yield "flash", run(flash(x[:, None]))
        case "q4":
            yield "", run(do("mul_mat", tensor(x), tensor(last)))
            if repack := ggml_repack_buffer_type(backend):
                yield "repacked", run(do("mul_mat", tensor(x, repack), tensor(last)))
    for buffer in buffers:
        gg("backend_buffer_free", buffer)
    gg("backend_free", backend)


def ggml_version() -> str:
    avx2 = "AVX2" if ggml_library().ggml_cpu_has_avx2() else "NO AVX2: not a fair peer"
    return f"{gg('version', returns=ctypes.c_char_p).decode()} ({avx2})"
