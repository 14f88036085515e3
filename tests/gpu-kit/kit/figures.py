"""Turns times into rates, and sets each beside its aim."""

from collections.abc import Sequence
from dataclasses import dataclass

from kit import machine
from kit.batch import Outcome
from kit.workloads import AIM, LAUNCH_AIM, Workload


@dataclass(frozen=True)
class Figure:
    """One timed item. Its `ratio` is to `baseline`: of speeds for a kernel, and of times for a launch."""

    workload: str
    who: str
    choice: str
    microseconds: float
    rate: float | None = None
    unit: str = ""
    ratio: float | None = None
    baseline: str = ""
    aim: str = ""
    verdict: str = ""


def figures(outcomes: Sequence[Outcome], simulated: bool) -> list[Figure]:
    """The copy and the launch, then each workload with its fastest first."""
    passed = {outcome.item: outcome.result for outcome in outcomes if outcome.status == "passed"}

    def verdict(met: bool | None) -> str:
        return "simulated" if simulated else {None: "no baseline", True: "met", False: "missed"}[met]

    found: list[Figure] = []
    copy_rate = None
    times: dict[Workload, list[tuple[float, str, str]]] = {}
    for item, result in passed.items():
        seconds = result["seconds"]
        match item.split("/"):
            case ["copy", size]:
                copy_rate = 2 * int(size) / seconds
                found.append(Figure(item, "driver", "", seconds * 1e6, copy_rate / 1e9, "GB/s"))
            case ["launch", _]:
                bare, aim = result["seconds_bare"], f"<= {LAUNCH_AIM}"
                found.append(Figure("launch", "driver", "cuLaunchKernel", bare * 1e6))
                for choice, own in ("no current context", seconds), ("context current", result["seconds_in_context"]):
                    met = verdict(own / bare <= LAUNCH_AIM)
                    found.append(
                        Figure("launch", "tilekiln", choice, own * 1e6, None, "", own / bare, "bare", aim, met)
                    )
            case ["llm", _, _]:
                for job, each in ("prompt", result["seconds_in_prompt"]), ("decode", seconds):
                    found.append(Figure(item, "tilekiln", job, each * 1e6, 1 / each, "tokens/s"))
            case [*_, who, tile]:
                choice = f"{tile} ({result['variant']})" if "variant" in result else tile
                times.setdefault(Workload.of(item), []).append((seconds, who, choice))

    for workload, rows in times.items():
        scale, unit = (1e9, "GB/s") if workload.memory_bound else (1e12, "TFLOP/s")
        triton = max((workload.work / seconds for seconds, who, _ in rows if who == "triton-sm_80"), default=None)
        base, baseline = (copy_rate, "copy") if workload.memory_bound else (triton, "triton-sm_80")
        for seconds, who, choice in sorted(rows):
            rate = workload.work / seconds
            ratio = rate / base if base else None
            ours = who in machine.RUNGS
            aimed = ours if workload.memory_bound else who == "sm_80" and workload.kernel != "linear_gelu"
            aim, met = (f">= {AIM}", verdict(None if ratio is None else ratio >= AIM)) if aimed else ("", "")
            name = f"tilekiln {who}" if ours else who
            found.append(
                Figure(str(workload), name, choice, seconds * 1e6, rate / scale, unit, ratio, baseline, aim, met)
            )
    return found
