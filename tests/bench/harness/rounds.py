"""The race: every peer takes a turn in each round, on the same inputs, because the host's speed drifts."""

import math
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import worker
from harness.limits import limit_ms
from harness.peers import tilekiln
from harness.results import Result, merge
from harness.workloads import WORKLOADS, make_inputs, reference


@dataclass
class Standing:
    """One workload's results over all rounds, fastest first."""

    flops: float
    bytes: int
    tolerance: float
    aim: float
    limit_ms: float  # what the machine allows
    fastest: str | None  # of the libraries that were right
    ratios: dict[str, float]  # its best time over that of each of our variants that was right
    results: list[Result]

    def result(self, peer: str | None) -> Result | None:
        return next((r for r in self.results if r.peer == peer), None)

    def rate(self, milliseconds: float) -> float:
        """In GFLOP/s or, without flops, in GB/s."""
        return (self.flops or self.bytes) / milliseconds / 1e6


@dataclass
class Race:
    cores_used_by_others: float
    versions: dict[str, str]
    workloads: dict[str, Standing]


def race(names: list[str], peers: list[str], sections: list[str], rounds: int, seconds: float) -> Race:
    versions: dict[str, str] = {}
    results: list[Result] = []
    with tempfile.TemporaryDirectory(prefix="tilekiln-bench-") as folder:
        data = Path(folder)
        sizes = {name: prepare(name, data) for name in names}
        os.sync()  # no write-back while timing
        began, others = time.perf_counter(), others_cpu_seconds()
        for peer in peers * rounds:
            start = time.perf_counter()
            if peer == tilekiln.NAME:
                versions[peer], rows = tilekiln.take_turn(names, sections, data, seconds)
            else:
                versions[peer], rows = worker.take_turn(peer, names, data, seconds)
            results += rows
            print(f"{peer}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
        limits = {n: min(limit_ms(data, WORKLOADS[n].flops, *sizes[n]) for _ in range(rounds)) for n in names}
        others = (others_cpu_seconds() - others) / (time.perf_counter() - began)
    standings = {name: rank(name, sum(sizes[name]), limits[name], results) for name in names}
    return Race(round(max(others, 0), 2), versions, standings)


def is_ours(result: Result) -> bool:
    return result.peer.partition("/")[0] == tilekiln.NAME


def prepare(name: str, data: Path) -> tuple[int, int]:
    """Save the reference and the inputs; return the bytes that a kernel must read and write."""
    xs = make_inputs(name)
    want = reference(WORKLOADS[name].op, xs)
    np.savez(data / f"{name}.npz", want, *xs)
    return sum(x.nbytes for x in xs), 4 * want.size


def others_cpu_seconds() -> float:
    """A counter of CPU time used outside this process tree, or stolen by the host."""
    ticks = [int(n) for n in Path("/proc/stat").read_text().split()[1:9]]
    busy = (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK")
    return busy - sum(os.times()[:4])


def rank(name: str, nbytes: int, limit: float, results: list[Result]) -> Standing:
    cases: dict[str, list[Result]] = {}
    for r in results:
        if r.workload == name:
            cases.setdefault(r.peer, []).append(r)
    rows = sorted(map(merge, cases.values()), key=lambda r: r.best_ms or math.inf)
    ours = {r.peer: r.best_ms for r in rows if r.status == "ok" and r.best_ms and is_ours(r)}
    theirs = {r.peer: r.best_ms for r in rows if r.status == "ok" and r.best_ms and not is_ours(r)}
    fastest = next(iter(theirs), None)
    ratios = {peer: theirs[fastest] / best for peer, best in ours.items()} if fastest else {}
    work = WORKLOADS[name]
    return Standing(work.flops, nbytes, work.tolerance, work.aim, limit, fastest, ratios, rows)
