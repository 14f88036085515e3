"""Checks and times the peers, as the timer does our kernels: `worker.py DEVICE SECONDS ITEM...`."""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from kit.workloads import Workload

ROUNDS = 7
MOST_LAUNCHES = 200


def measure(work: Callable[[], object], device: str, seconds: float) -> dict[str, Any]:
    """The method of `on_device` in the timer's measure.rs."""
    import torch

    def one_round(count: int) -> float:
        work()
        if device == "cpu":
            began = time.perf_counter()
            work()
            return time.perf_counter() - began
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / count

    rounds = [one_round(1)]
    if seconds > 0:
        count = int(min(max(seconds / ROUNDS / rounds[0], 1), MOST_LAUNCHES))
        rounds = [one_round(count) for _ in range(ROUNDS)]
    return {"seconds": statistics.median(rounds), "rounds": rounds}


def run(item: str, device: str, seconds: float) -> dict[str, Any]:
    # The imports are here so that a missing peer is an item's failure.
    from kit.peers import pytorch

    if item.startswith("version/"):
        module = item.removeprefix("version/")
        # This fails if PyTorch cannot use the device.
        pytorch.prepare(Workload("softmax", "f32", (1, 1)), device)
        return {module: importlib.import_module(module).__version__}
    workload, (who, choice) = Workload.of(item), item.split("/")[3:]
    prepared = pytorch.prepare(workload, device)
    if who == "pytorch":
        work = pytorch.operation(workload, prepared.inputs)
    else:
        from kit.peers import triton_launch

        work = triton_launch.operation(workload, prepared, choice, forced=who == "triton-sm_80")
    with pytorch.backend(choice):
        error = prepared.check(work())
        return {**measure(work, device, seconds), "error": error}


def main() -> int:
    device, seconds, *items = sys.argv[1:]
    for item in items:
        try:
            record = {"item": item, "result": run(item, device, float(seconds))}
        except Exception as error:  # noqa: BLE001 (a peer may raise anything)
            print(json.dumps({"item": item, "failure": f"{type(error).__name__}: {error}"[:2000]}), flush=True)
            return 1
        print(json.dumps(record), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
