"""A timed case, and the one check that every peer's output must pass."""

import math
import statistics
from dataclasses import dataclass, replace

import numpy as np

from harness.workloads import WORKLOADS, Array


@dataclass
class Result:
    workload: str
    peer: str
    status: str  # ok, inexact (over tolerance), failed, or absent (no such kernel or rung)
    best_ms: float | None = None
    median_ms: float | None = None
    reps: int = 0
    error: float | None = None  # None if the output is not finite
    note: str = ""


def judge(name: str, peer: str, times: list[float], got: Array, want: Array) -> Result:
    """The result of a case that took `times`, in ms. It counts if max|got - want| / max|want| is within tolerance."""
    error = float(np.abs(got.reshape(want.shape) - want).max() / np.abs(want).max())
    status = "ok" if error <= WORKLOADS[name].tolerance else "inexact"
    finite = error if math.isfinite(error) else None
    return Result(name, peer, status, min(times), statistics.median(times), len(times), finite)


def merge(rounds: list[Result]) -> Result:
    """One case over all rounds: its lowest times, and its worst status and error."""
    if bad := [r for r in rounds if r.status != "ok"]:
        return bad[0]
    return replace(
        rounds[0],
        best_ms=min(r.best_ms or math.inf for r in rounds),
        median_ms=min(r.median_ms or math.inf for r in rounds),
        reps=sum(r.reps for r in rounds),
        error=max(r.error or 0 for r in rounds),
    )
