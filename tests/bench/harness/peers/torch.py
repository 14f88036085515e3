"""PyTorch, eager and through torch.compile."""

import math
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from harness.peers.variants import Variants, then
from harness.workloads import EPS, Array


def torch_formula(op: str) -> Callable[..., Any]:
    from torch.nn import functional as nn

    sdpa = nn.scaled_dot_product_attention
    table: dict[str, Callable[..., Any]] = {
        "add": lambda a, b: a + b,
        "bias_gelu": lambda x, b: nn.gelu(x + b, approximate="tanh"),
        "softmax": lambda x: x.softmax(-1),
        "rms_norm": lambda x, w: nn.rms_norm(x, w.shape, w, EPS),
        "sum": lambda x: x.sum(),
        "transpose": lambda x: x.T.contiguous(),
        "matmul": lambda a, b: a @ b,
        "linear_gelu": lambda x, w, b: nn.gelu(b.addmm(x, w), approximate="tanh"),
        "attention": lambda q, k, v: sdpa(q[None], k[None], v[None], is_causal=True),
        "gqa": lambda q, k, v: (q / math.sqrt(q.shape[-1]) @ k.T).softmax(-1) @ v,
    }
    return table[op]


def torch_peer(op: str, xs: list[Array], out: Array) -> Variants:
    if op == "q4":
        return
    import torch

    torch.set_grad_enabled(False)
    ts, o = [torch.from_numpy(x) for x in xs], torch.from_numpy(out)
    x, last = ts[0], ts[-1]
    gelu_ = partial(torch.ops.aten.gelu_, o, approximate="tanh")
    match op:
        case "add":
            yield "", lambda: torch.add(x, last, out=o)
        case "bias_gelu":
            yield "", then(o, lambda: torch.add(x, last, out=o), gelu_)
        case "softmax":
            yield "", lambda: torch.softmax(x, -1, out=o)
        case "transpose":
            yield "", lambda: o.copy_(x.T)
        case "matmul":
            yield "", lambda: torch.mm(x, last, out=o)
        case "linear_gelu":
            yield "", then(o, lambda: torch.addmm(last, x, ts[1], out=o), gelu_)
            dnn = torch.ops.mkldnn
            w = dnn._reorder_linear_weight(ts[1].T.contiguous(), len(x))
            yield ("onednn", partial(dnn._linear_pointwise, x, w, last, "gelu", [], "tanh"))
        case "gqa":
            yield "matmuls", partial(torch_formula(op), *ts)
            sdpa = torch.nn.functional.scaled_dot_product_attention
            q, k, v = (t[None, None] for t in ts)
            yield "sdpa-gqa", partial(sdpa, q.transpose(1, 2), k, v, enable_gqa=True)
            yield "sdpa-heads-as-rows", partial(sdpa, q, k, v)
        case _:  # no out= form
            yield "", partial(torch_formula(op), *ts)


def torch_compile_peer(op: str, xs: list[Array], _out: Array) -> Variants:
    if op == "q4":
        return
    import torch

    torch.set_grad_enabled(False)
    torch.compiler.reset()
    ts = [torch.from_numpy(x) for x in xs]
    jit = partial(torch.compile, fullgraph=True, dynamic=False)
    yield "", partial(jit(torch_formula(op)), *ts)
    if op == "bias_gelu":
        options = {"cpp.use_decompose_tanh": True}
        yield "tanh-from-exp", partial(jit(torch_formula(op), options=options), *ts)
    if op == "linear_gelu":  # Inductor's own GEMM template needs frozen weights
        linear = torch.nn.Linear(*xs[1].shape)
        linear.weight.copy_(ts[1].T)
        linear.bias.copy_(ts[2])
        model = torch.nn.Sequential(linear, torch.nn.GELU("tanh")).eval()
        with torch._inductor.config.patch(freezing=True, max_autotune=True):
            yield "max-autotune", partial(jit(model), ts[0])


def torch_compile_version() -> str:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    return f"{version('torch')} ({pick_vec_isa() or 'SCALAR CODE: not a fair peer'})"
