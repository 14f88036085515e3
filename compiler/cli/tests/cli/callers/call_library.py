"""Calls the exported library through ctypes, on each rung that the arguments name, and compares it with NumPy."""

import ctypes
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TYPES = {"bool": 0, "int32": 5, "float16": 9, "float32": 11}
library = ctypes.CDLL("./libtk.so")
library.tk_error.restype = library.tk_last_artifact.restype = ctypes.c_char_p
random = np.random.default_rng(1)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


def view(array: Array) -> Any:
    numbers = ctypes.c_int64 * array.ndim
    strides = numbers(*(stride // array.itemsize for stride in array.strides))
    return ctypes.byref(Tensor(array.ctypes.data, TYPES[array.dtype.name], array.ndim, numbers(*array.shape), strides))


def call(kernel: str, *args: Any) -> str:
    """Returns the artifact that ran."""
    status = getattr(library, f"tk_{kernel}")(*(view(arg) if isinstance(arg, np.ndarray) else arg for arg in args))
    assert status == 0, library.tk_error()
    return str(library.tk_last_artifact().decode())


def floats(*shape: int) -> Array:
    return random.uniform(-1, 1, shape).astype(np.float32)


def softmax(x: Array) -> Array:
    powers: Array = np.exp(x.astype(np.float64))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def check_softmax(x: Array) -> str:
    padded = np.full((x.shape[0], x.shape[1] + 2), np.nan, np.float32)
    artifact = call("softmax", x, padded[:, 1:-1])
    np.testing.assert_allclose(padded[:, 1:-1], softmax(x), rtol=1e-4)
    assert np.isnan(padded[:, [0, -1]]).all()
    return artifact


def check_rung(rung: str) -> None:
    assert library.tk_set_rung(rung.encode()) == 0, library.tk_error()
    assert check_softmax(floats(300, 777)) == f"{rung}/main"
    assert check_softmax(floats(3, 200_001)) == f"{rung}/any", "a guard fails"
    assert check_softmax(floats(50, 777)) == f"{rung}/any", "a measurement covers these rows"
    for x in (floats(100, 9).T, floats(9, 300)[::2, ::3], np.broadcast_to(floats(70), (5, 70)), floats(1, 1)):
        check_softmax(x)

    for m, k, n in ((1, 1, 1), (4, 33, 65), (257, 130, 300), (2, 0, 3)):
        x, w, bias, y = floats(m, k), floats(n, k).T, floats(n), floats(m, n)
        call("classify", x, w, bias, y)
        np.testing.assert_allclose(y, softmax(x.astype(np.float64) @ w + bias), rtol=1e-4)

    # The longest is stored past the cache.
    for dtype, length in ((np.float32, 1001), (np.float16, 1001), (np.float32, (1 << 22) + 3)):
        x, y = floats(length).astype(dtype), np.zeros(length, dtype)
        call("scale", x, ctypes.c_float(1.7), y)
        np.testing.assert_array_equal(y, (x.astype(np.float32) * np.float32(1.7)).astype(dtype))

    # The second launch finds the first one's counts in the workspace, unless the temp is zeroed.
    for keys in (random.integers(0, 99, 60, np.int32), np.array([3], np.int32)):
        seen = np.ones(99, np.bool_)
        call("occurs", keys, seen)
        np.testing.assert_array_equal(seen.view(np.uint8), np.isin(np.arange(99), keys))

    for negate in (False, True):
        x, y = random.integers(-9, 9, (37, 4, 2), np.int32), np.zeros((37, 2, 4), np.int32)
        assert call("turn", x, ctypes.c_bool(negate), ctypes.c_int32(-5), y) == f"{rung}/main"
        np.testing.assert_array_equal(y, (x.transpose(0, 2, 1) - 5) * (-1 if negate else 1))

    x, y = random.integers(-9, 9, (90, 90)).astype(np.float32), floats(45)
    call("lower", x, y)
    np.testing.assert_array_equal(y, np.tril(x, -1).sum(axis=1)[:45])


for threads in (1, 5):
    assert library.tk_set_threads(threads) == 0
    for name in sys.argv[1:]:
        check_rung(name)
print("right on", ", ".join(sys.argv[1:]))
