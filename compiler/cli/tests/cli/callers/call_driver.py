"""Launches exported PTX through the CUDA driver, knowing only what the description says, and compares it with NumPy."""

import ctypes
import json
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

DIMS = {"M": 24, "K": 16, "N": 32}
OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "div_floor": operator.floordiv,
    "div_ceil": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
}
driver = ctypes.CDLL("libcuda.so")


def cuda(function: str, *args: Any) -> None:
    assert getattr(driver, function)(*args) == 0, function


def made(function: str, *args: Any) -> ctypes.c_uint64:
    handle = ctypes.c_uint64()
    cuda(function, ctypes.byref(handle), *args)
    return handle


def evaluate(size: Any) -> int:
    if isinstance(size, list):
        return OPERATIONS[size[0]](evaluate(size[1]), evaluate(size[2]))
    return DIMS[size] if isinstance(size, str) else int(size)


def launch(instance: Any, artifact: Any) -> None:
    random, arrays, addresses = np.random.default_rng(1), {}, {}
    for tensor in instance["params"] + artifact["temps"]:
        array = random.uniform(-1, 1, [evaluate(size) for size in tensor["shape"]]).astype(np.float32)
        size = ctypes.c_size_t(array.nbytes)
        arrays[tensor["name"]], addresses[tensor["name"]] = array, made("cuMemAlloc_v2", size)
        cuda("cuMemcpyHtoDAsync_v2", addresses[tensor["name"]], ctypes.c_void_p(array.ctypes.data), size, None)

    def value(word: Any) -> int:
        if word["kind"] == "stride":
            return math.prod(arrays[word["tensor"]].shape[word["axis"] + 1 :])
        return addresses[word["tensor"]].value if word["kind"] == "address" else evaluate(word["size"])

    for grid in artifact["grids"]:
        module = made("cuModuleLoadDataEx", Path("export", grid["file"]).read_bytes(), 0, None, None)
        function = made("cuModuleGetFunction", module, grid["entry"].encode())
        cuda("cuFuncSetAttribute", function, 8, grid["shared_bytes"])
        words = [ctypes.c_uint64(value(word)) for word in grid["words"]]
        pointers = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
        extents = (evaluate(grid["workgroups"]), 1, 1, grid["threads"], 1, 1)
        cuda("cuLaunchKernel", function, *extents, grid["shared_bytes"], None, pointers, None)
    y = arrays["y"]
    cuda("cuMemcpyDtoHAsync_v2", ctypes.c_void_p(y.ctypes.data), addresses["y"], ctypes.c_size_t(y.nbytes), None)
    cuda("cuStreamSynchronize", None)
    powers = np.exp(arrays["x"].astype(np.float64) @ arrays["w"] + arrays["bias"])
    np.testing.assert_allclose(y, powers / powers.sum(axis=1, keepdims=True), rtol=1e-4)
    print(artifact["name"], "is right")


cuda("cuInit", 0)
cuda("cuCtxPushCurrent_v2", made("cuDevicePrimaryCtxRetain", 0))
classify = json.loads(Path("export/kernels.ptx.json").read_text())["kernels"][0]["instances"][0]
for one in classify["artifacts"]:
    if all(evaluate(guard["size"]) <= guard["value"] for guard in one["guards"] if guard["kind"] == "at_most"):
        launch(classify, one)
