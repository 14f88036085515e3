"""How a library offers its ways to run a workload."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness.workloads import Array

Run = Callable[[], Any]  # one timed call; returns something np.asarray accepts
Variants = Iterator[tuple[str, Run]]  # the ways one peer can run one workload


def aligned(x: Array, dtype: Any = None) -> Array:
    """A copy of `x` on a cache-line boundary."""
    dtype = np.dtype(dtype or x.dtype)
    raw = np.empty(x.size * dtype.itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    out: Array = raw[start : start + raw.size - 64].view(dtype).reshape(x.shape)
    out[...] = x
    return out


def threads() -> int:
    return len(os.sched_getaffinity(0))


def then(result: Any, *steps: Run) -> Run:
    """Run `steps` for their effects and return the buffer that they fill."""

    def run() -> Any:
        for step in steps:
            step()
        return result

    return run
