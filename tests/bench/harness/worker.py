"""One library's turn, in a process of its own so that no other library's threads or allocator disturb it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from harness.peers.libraries import LIBRARIES
from harness.peers.variants import Run, aligned, threads
from harness.results import Result, judge
from harness.workloads import WORKLOADS, Array

MIN_REPS = 5
WORKER_TIMEOUT_S = 900


def take_turn(peer: str, names: list[str], data: Path, seconds: float) -> tuple[str, list[Result]]:
    """Time `peer` on the workloads `names`, and return its version and results."""
    path = data / f"{peer}.jsonl"
    path.write_text("")  # or a crash would be credited with the last round's lines
    command = [sys.executable, "-P", "-m", "harness.worker", peer, str(data), str(seconds), *names]
    try:
        done = subprocess.run(
            command, env=worker_environment(peer), capture_output=True, text=True, timeout=WORKER_TIMEOUT_S, check=False
        )
        crash = f"exit {done.returncode}: {done.stderr[-300:]}" * bool(done.returncode)
    except subprocess.TimeoutExpired:
        crash = f"stopped after {WORKER_TIMEOUT_S} s"
    lines = path.read_text().splitlines()
    results = [Result(**json.loads(line)) for line in lines[1:]]
    if crash:
        seen = {r.workload for r in results}
        lost = [name for name in names if name not in seen] or names[-1:]
        results += [Result(name, peer, "failed", note=crash) for name in lost]
    return json.loads(lines[0]) if lines else "unknown", results


def worker_environment(peer: str) -> dict[str, str]:
    env = dict(os.environ)
    for key in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        env.pop(key, None)
    for key in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "HL_NUM_THREADS"):
        env[key] = str(threads())
    env["OPENBLAS_NUM_THREADS"] = str(threads() if peer == "numpy" else 1)
    env["JAX_PLATFORMS"] = "cpu"
    env["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # no compile pool while timing
    # A peer that must allocate its output gets back warm huge pages, like those
    # of a preallocated numpy array; otherwise page faults would be what is timed.
    tunables = ("mmap_max=0", f"trim_threshold={1 << 34}", "arena_max=1", "hugetlb=1")
    env.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{t}" for t in tunables))
    return env


def worker(peer: str, names: list[str], data: Path, seconds: float) -> None:
    """Write the peer's version, then a line for each result, to data/PEER.jsonl."""
    with (data / f"{peer}.jsonl").open("w", buffering=1) as sink:
        print(json.dumps(LIBRARIES[peer].version()), file=sink)
        for name in names:
            try:
                for result in time_workload(peer, name, data, seconds):
                    print(json.dumps(asdict(result)), file=sink)
            except Exception as error:  # noqa: BLE001 - reported; the rest still runs
                failed = Result(name, peer, "failed", note=repr(error)[:300])
                print(json.dumps(asdict(failed)), file=sink)


def time_workload(peer: str, name: str, data: Path, seconds: float) -> Iterator[Result]:
    with np.load(data / f"{name}.npz") as saved:
        want, *xs = (aligned(saved[key]) for key in saved.files)
    out = aligned(np.broadcast_to(np.nan, want.shape), np.float32)
    found = False
    for variant, run in LIBRARIES[peer].variants(WORKLOADS[name].op, xs, out):
        found = True
        label = f"{peer}/{variant}" if variant else peer
        yield measure(name, label, run, want, seconds)
        out[...] = np.nan  # so that the next variant cannot pass on these values
        del run  # and its thread pool with it
    if not found:
        yield Result(name, peer, "absent")


def measure(name: str, peer: str, run: Run, want: Array, seconds: float) -> Result:
    run()  # compiles, and touches every page
    run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_REPS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return judge(name, peer, times, np.asarray(run()), want)


if __name__ == "__main__":
    worker(sys.argv[1], sys.argv[4:], Path(sys.argv[2]), float(sys.argv[3]))
