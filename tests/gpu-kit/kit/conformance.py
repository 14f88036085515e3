"""Runs the conformance suite on each lane, plainly and under compute-sanitizer."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from kit import batch, machine
from kit.batch import Limits, Outcome

CPU_RUNGS = ("cpu:x86-64-v4", "cpu:x86-64-v3", "cpu:x86-64-v2")
CUDA_LANES = tuple(f"cuda:{rung}" for rung in machine.RUNGS)
WGSL_LANES = ("wgpu:subgroups", "wgpu:core")
TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")

# The cases that share a process, and so its start of the driver.
CHUNK = 10


class Suite:
    """The suite's program, whose tests are named `LANE::GROUP::CASE`."""

    def __init__(self, run: machine.Run, limits: Limits) -> None:
        self.run, self.limits, self.program = run, limits, machine.program("conformance")
        # Several processes run at once, and each would otherwise take every core.
        threads = os.environ.get("TILEKILN_THREADS", "4")
        self.environment = {"TILEKILN_THREADS": threads, "TILEKILN_SUBGROUPS": "any", **machine.environment()}
        listed = subprocess.check_output(
            [self.program, "--list"], env=os.environ | self.environment, text=True, timeout=20
        )
        self.names = [line.removesuffix(": test") for line in listed.splitlines()]

    def cases(self, lane: str) -> list[str]:
        """The lane's selected cases, even if this machine lacks the lane."""
        first = lane if any(name.startswith(f"{lane}::") for name in self.names) else CUDA_LANES[0]
        return self.run.select([lane + name[len(first) :] for name in self.names if name.startswith(f"{first}::")])

    def worker(self, wrapper: Sequence[str] = ()) -> batch.Worker:
        def command(items: Sequence[str]) -> list[str]:
            # The program takes one name to run, but any number to skip.
            skips = [f"--skip={name}" for name in self.names if name not in items]
            return [*wrapper, self.program, "--format=json", "--test-threads=1", "--exact", *skips]

        return batch.Worker(command, self.environment, _read)

    def on_lanes(self, lanes: Sequence[str], work: Callable[[Sequence[str]], list[Outcome]]) -> list[Outcome]:
        """Share out the lanes' cases. The lanes take turns, so that a cut leaves none of them wholly out."""
        outcomes: list[Outcome] = []
        chunks = []
        for lane in lanes:
            if not (cases := self.cases(lane)):
                continue
            opened = machine.open_device(lane, self.limits)
            if opened.status != "passed":
                outcomes += batch.not_run(cases, opened.reason)
            elif cases[0] not in self.names:
                outcomes += batch.not_run(cases, "the suite does not offer this lane here")
            else:
                chunks.append([cases[start : start + CHUNK] for start in range(0, len(cases), CHUNK)])
        turns = [chunk for turn in itertools.zip_longest(*chunks) for chunk in turn if chunk]
        with ThreadPoolExecutor(self.run.jobs) as pool:
            return outcomes + [outcome for done in pool.map(work, turns) for outcome in done]

    def sanitize(self, sanitizer: str, tool: str) -> list[Outcome]:
        # Some cases provoke the driver's errors on purpose.
        wrapper = [sanitizer, "--tool", tool, "--error-exitcode", "99", "--report-api-errors", "no"]
        probe = machine.open_device("cuda", self.limits, wrapper) if self.run.gpu.status == "passed" else self.run.gpu
        if probe.status != "passed":
            reason = probe.reason if probe.reason == batch.CUT else f"{tool} does not work here: {probe.reason}"
            return batch.not_run([case for lane in CUDA_LANES for case in self.cases(lane)], reason)
        worker = self.worker(wrapper)

        def work(cases: Sequence[str]) -> list[Outcome]:
            # The sanitizer's verdict is the status of the whole process, so only a case that ran alone can be blamed.
            together = batch.attempt(worker, cases, self.limits)
            if len(cases) == 1 or together[-1].status == "passed":
                return together
            alone = [batch.run(worker, [case], self.limits)[0] for case in cases]
            if together[-1].status == "failed" and all(outcome.status != "failed" for outcome in alone):
                reason = f"this case, or one since {cases[0]} in its process: {together[-1].reason}"
                alone[len(together) - 1] = replace(together[-1], reason=reason)
            return alone

        return self.on_lanes(CUDA_LANES, work)


def plain(run: machine.Run, limits: Limits) -> list[Outcome]:
    suite = Suite(run, limits)
    worker = suite.worker()
    return suite.on_lanes([*CUDA_LANES, *WGSL_LANES, *CPU_RUNGS], lambda cases: batch.run(worker, cases, limits))


def sanitized(run: machine.Run, limits: Limits) -> list[Outcome]:
    """Items are named `TOOL LANE::GROUP::CASE`."""
    suite = Suite(run, limits)
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
    absent = batch.not_run([case for lane in CUDA_LANES for case in suite.cases(lane)], "no compute-sanitizer is here")
    return [
        replace(outcome, item=f"{tool} {outcome.item}")
        for tool in TOOLS
        for outcome in (suite.sanitize(sanitizer, tool) if sanitizer else absent)
    ]


def _read(record: dict[str, Any]) -> Outcome | None:
    if record.get("type") != "test" or record["event"] == "started":
        return None
    if record["event"] == "ok":
        return Outcome(record["name"], "passed")
    return Outcome(record["name"], "failed", record.get("stdout", record["event"]).strip())
