"""ONNX Runtime's CPU provider, with its fused operators."""

import math
from functools import partial
from typing import Any

import numpy as np

from harness.peers.variants import Run, Variants, aligned, then, threads
from harness.workloads import EPS, Array, q4_codes


def ort_run(nodes: list[Any], feeds: dict[str, Array], out: Array, **constants: Array) -> Run:
    """A session for `nodes`, with `feeds` and the output "y" bound in place."""
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    def info(name: str, x: Array) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape)

    graph = helper.make_graph(
        nodes,
        "peer",
        [info(*feed) for feed in feeds.items()],
        [info("y", out)],
        [numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads()
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    io = session.io_binding()
    for name, x in feeds.items():
        io.bind_input(name, "cpu", 0, np.float32, x.shape, x.ctypes.data)
    io.bind_output("y", "cpu", 0, np.float32, out.shape, out.ctypes.data)

    def run(_keep_alive: object = feeds) -> Array:
        session.run_with_iobinding(io)
        return out

    return run


def ort_peer(op: str, xs: list[Array], out: Array) -> Variants:
    from onnx import helper

    def node(kind: str, inputs: str, output: str = "y", **attrs: Any) -> Any:
        return helper.make_node(kind, list(inputs), [output], **attrs)

    contrib = partial(node, domain="com.microsoft")
    feeds = dict(zip("abc", xs, strict=False))
    single = {
        "add": node("Add", "ab"),
        "bias_gelu": contrib("FastGelu", "ab"),
        "softmax": node("Softmax", "a"),
        "rms_norm": node("RMSNormalization", "ab", epsilon=EPS),
        "sum": node("ReduceSum", "a", keepdims=0),
        "transpose": node("Transpose", "a"),
        "matmul": node("MatMul", "ab"),
    }
    match op:
        case "linear_gelu":
            nodes = [node("MatMul", "ab", "t"), contrib("FastGelu", "tc")]
            yield "", ort_run(nodes, {"a": xs[0]}, out, b=xs[1], c=xs[2])
        case "attention":
            batch = {name: x[None] for name, x in feeds.items()}
            yield "", ort_run([node("Attention", "abc", is_causal=1)], batch, out[None])
            # The operator that exported LLMs use; it is laid out [token, head * d].
            count, tokens, d = out.shape
            rows = out.reshape(1, tokens, count * d)
            batch = {name: aligned(x.swapaxes(0, 1)).reshape(rows.shape) for name, x in feeds.items()}
            fused = helper.make_node(
                "GroupQueryAttention",
                [*"abc", "", "", *"nt"],
                [*"ykv"],
                domain="com.microsoft",
                num_heads=count,
                kv_num_heads=count,
            )
            total = np.array(tokens, np.int32)
            run = ort_run([fused], batch, rows, n=total[None] - 1, t=total)
            yield "gqa-op", then(rows.reshape(tokens, count, d).swapaxes(0, 1), run)
        case "gqa":
            scale = 1 / math.sqrt(xs[0].shape[-1])
            scores = node("Gemm", "ab", "s", transB=1, alpha=scale)
            nodes = [scores, node("Softmax", "s", "p"), node("MatMul", "pc")]
            yield "matmuls", ort_run(nodes, feeds, out)
            heads = {"a": xs[0][None, :, None], "b": xs[1][None, None]}
            heads["c"] = xs[2][None, None]
            nodes = [node("Attention", "abc")]
            yield "attention", ort_run(nodes, heads, out[None, :, None])
        case "q4":  # the same codes and scales, in MatMulNBits' nibble order
            codes = q4_codes(xs[0])
            packed = codes[..., ::2] | (codes[..., 1::2] << 4)
            scales = xs[0]["d"].astype(np.float32)
            nbits = partial(contrib, N=len(out), K=len(xs[1]), bits=4, block_size=32)
            for label, level in (("int8-activations", 4), ("f32-activations", 1)):
                nodes = [nbits("MatMulNBits", "aws", accuracy_level=level)]
                row = {"a": xs[1][None]}
                yield label, ort_run(nodes, row, out[None], w=packed, s=scales)
        case _:
            yield "", ort_run([single[op]], feeds, out)
