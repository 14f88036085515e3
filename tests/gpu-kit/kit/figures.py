"""Turns times into rates, and sets each beside its aim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kit import machine
from kit.batch import Outcome
from kit.workloads import LAUNCH_AIM, Workload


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
    """The copy and the launch, then each workload with its fastest first, and a figure for each of its aims."""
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

    sums = [workload.work / row[0] for workload, rows in times.items() for row in rows if workload.kernel == "sum"]
    for workload, rows in times.items():
        scale, unit = (1e9, "GB/s") if workload.memory_bound else (1e12, "TFLOP/s")
        # A peer's baseline is its fastest choice. PyTorch's choices are baselines of their own.
        bases = {"copy": copy_rate, "read": max(sums, default=None)}
        for seconds, who, choice in sorted(rows, reverse=True):
            bases[choice if who == "pytorch" else who] = workload.work / seconds
        for seconds, who, choice in sorted(rows):
            rate, ours = workload.work / seconds, who in machine.RUNGS
            plain = Figure(str(workload), f"tilekiln {who}" if ours else who, choice, seconds * 1e6, rate / scale, unit)
            aims = workload.aims(who) if ours else {}
            found += [] if aims else [plain]
            for baseline, least in aims.items():
                ratio = rate / base if (base := bases.get(baseline)) else None
                met = verdict(None if ratio is None else ratio >= least)
                found.append(replace(plain, ratio=ratio, baseline=baseline, aim=f">= {least}", verdict=met))
    return found
