"""Times our kernels and the peers', one at a time."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from kit import batch, machine
from kit.batch import Limits, Outcome
from kit.workloads import FORMATS, workloads

# The device's time for one figure.
SECONDS = 0.2


def ours(run: machine.Run, limits: Limits) -> list[Outcome]:
    listed = batch.run(machine.timer(), ["tiles"], limits)[0]
    if listed.status != "passed":
        return [listed]
    items = ["copy/4096", "launch/2"] if run.simulated else [f"copy/{1 << 30}", "launch/200"]
    for workload in workloads(run.simulated):
        tiles = [tile for kernel, tile in listed.result[workload.dtype] if kernel == workload.kernel]
        items += [f"{workload}/{rung}/{tile}" for rung in machine.RUNGS for tile in tiles if _suits(tile, rung)]
    items += [f"llm/{weights}/{'tiny' if run.simulated else '135m'}" for weights in FORMATS]
    items = run.select(items)
    if run.gpu.status != "passed":
        return batch.not_run(items, run.gpu.reason)
    outcomes: dict[str, Outcome] = {}
    for rung in machine.RUNGS:
        own = [item for item in items if f"/{rung}/" in item]
        if own and (opened := machine.open_device(f"cuda:{rung}", limits)).status != "passed":
            outcomes |= {outcome.item: outcome for outcome in batch.not_run(own, opened.reason)}
    rest = [item for item in items if item not in outcomes]
    return [*batch.run(machine.timer(0 if run.simulated else SECONDS), rest, limits), *outcomes.values()]


def _suits(tile: str, rung: str) -> bool:
    """Whether a choice is timed on a rung. Those that name their stages are the ones for sm_90a."""
    return tile == "default" or ("_s" in tile) == (rung == "sm_90a")


def peers(run: machine.Run, limits: Limits) -> list[Outcome]:
    """A peer that fails is no fault of ours, so it counts as not run. Beside the simulator, the peers use the CPU."""
    chosen = workloads(run.simulated)
    pytorch = run.select([f"{workload}/pytorch/{choice}" for workload in chosen for choice in workload.pytorch_choices])
    forced, native = (
        run.select([f"{workload}/{who}/{choice}" for workload in chosen for choice in workload.triton_choices])
        for who in ("triton-sm_80", "triton")
    )
    if run.gpu.status != "passed":
        return batch.not_run(pytorch + forced + native, run.gpu.reason)
    outcomes = _peer(run, limits, "torch", pytorch)
    if run.simulated:
        outcomes += batch.not_run(forced, "Triton's interpreter makes no code for sm_80")
        outcomes += _peer(run, limits, "triton", native, TRITON_INTERPRET="1")
    else:
        outcomes += _peer(run, limits, "triton", forced, TRITON_OVERRIDE_ARCH="sm80")
        outcomes += _peer(run, limits, "triton", native)
    return [replace(outcome, status="not run") if outcome.status == "failed" else outcome for outcome in outcomes]


def _peer(run: machine.Run, limits: Limits, module: str, items: list[str], **settings: str) -> list[Outcome]:
    if not items:
        return []
    device = "cpu" if run.simulated else "cuda"
    untimed = machine.peers(device, 0, **settings)
    found = batch.run(untimed, [f"version/{module}"], limits)[0]
    if found.status != "passed":
        return batch.not_run(items, found.reason)
    if module == "triton" and not run.simulated:
        # Compiling takes longer than timing, so several processes first fill Triton's cache.
        halfway = replace(limits, deadline=(time.monotonic() + limits.deadline) / 2)
        with ThreadPoolExecutor(run.jobs) as pool:
            list(pool.map(lambda first: batch.run(untimed, items[first :: run.jobs], halfway), range(run.jobs)))
    timed = batch.run(untimed if run.simulated else machine.peers(device, SECONDS, **settings), items, limits)
    return [replace(outcome, result=outcome.result | found.result) for outcome in timed]
