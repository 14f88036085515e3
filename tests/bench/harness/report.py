"""The report, and its form as tables."""

import math
import statistics
from dataclasses import dataclass, field

from harness.costs import Cost
from harness.llm import JOBS, MEMORY_AIM, SPEED_AIM, Generation
from harness.peers.tilekiln import CRANELIFT_RUNG, NAME, ONE_CORE, RUNGS
from harness.results import Result
from harness.rounds import Race, Standing, is_ours
from harness.workloads import HEADLINE, HEADLINE_AIM

CRANELIFT_AIM = 30  # GFLOP/s a core, on matmul
NOISY_CORES = 0.1


@dataclass
class Report:
    threads: int
    race: Race | None = None
    cliffs: Race | None = None
    costs: list[Cost] = field(default_factory=list)
    llm: list[Generation] = field(default_factory=list)
    ptx: str = ""
    errors: list[str] = field(default_factory=list)

    def failed(self) -> bool:
        """Whether something broke, or one of our results was wrong. A missed aim is no failure: timings vary."""
        races = filter(None, [self.race, self.cliffs])
        rows = [r for race in races for standing in race.workloads.values() for r in standing.results]
        return bool(self.errors) or any(r.status == "failed" or (r.status == "inexact" and is_ours(r)) for r in rows)


def print_report(report: Report) -> None:
    print(f"threads: {report.threads}")
    if race := report.race:
        noisy = " (NOISY: rerun on a quiet machine)" if race.cores_used_by_others > NOISY_CORES else ""
        print(f"other processes used {race.cores_used_by_others:.2f} cores{noisy}")
        for peer, about in race.versions.items():
            print(f"  {peer:<14} {about}")
        for name, standing in race.workloads.items():
            print_standing(name, standing)
        print_summary(race)
        print_cranelift(race)
    if report.cliffs:
        print_summary(report.cliffs)
    if report.costs:
        print()
    for cost in report.costs:
        aim = f"{'' if cost.is_floor else 'under '}{cost.limit:g}" if cost.limit else "none"
        judged = "" if cost.limit is None else f"aim: {aim:<12}{verdict(cost.met())}"
        print(f"{cost.what:<52}{cost.value:>9.4g} {cost.unit:<14}{judged}".rstrip())
    if report.llm:
        print_generations(report.llm)
    if report.ptx:
        print(f"\n{report.ptx.rstrip()}")
    for error in report.errors:
        print(f"\nFAILED: {error}")


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_standing(name: str, standing: Standing) -> None:
    unit = "GFLOP/s" if standing.flops else "GB/s"
    print(f"\n{name:<34}{'best ms':>10}{'median ms':>11}{unit:>9}{'error':>9}{'ratio':>8}")
    for r in standing.results:
        if r.best_ms is None:
            print(f"  {r.peer:<32}{r.status:>10} {r.note}".rstrip())
            continue
        error = math.nan if r.error is None else r.error
        times = f"{r.best_ms:>10.3f}{r.median_ms:>11.3f} {standing.rate(r.best_ms):>8.1f}"
        print(f"  {r.peer:<32}{times}{error:>9.0e}{remark(r, standing)}")


def remark(result: Result, standing: Standing) -> str:
    if result.status != "ok":
        return "  over tolerance: not ranked"
    ratio = standing.ratios.get(result.peer)
    if ratio is None:
        return ""
    # A rung is forced, so the aim is not its aim; every spelling and the debug build are held to it.
    aimless = result.peer.partition("/")[2] in (*RUNGS, ONE_CORE)
    return f"{ratio:>8.2f}" + ("" if aimless else f"  {verdict(ratio >= standing.aim)}")


def print_summary(race: Race) -> None:
    lines = []
    for name, standing in race.workloads.items():
        ours, theirs = standing.result(NAME), standing.result(standing.fastest)
        if not (ours and theirs):
            continue
        peer = f"  {theirs.peer:<28}{theirs.best_ms:>9.3f}"
        if ratio := standing.ratios.get(NAME):
            limit = f"{standing.limit_ms:>10.3f}{standing.limit_ms / (ours.best_ms or math.nan):>7.0%}"
            outcome = f"{ratio:>8.2f}{standing.aim:>7.2f}  {verdict(ratio >= standing.aim):<7}{limit}"
            lines.append(f"{name:<18}{ours.best_ms:>12.3f}{peer}{outcome}")
        else:
            lines.append(f"{name:<18}{ours.status:>12}{peer}")
    ratios = [race.workloads[name].ratios.get(NAME, 0) for name in HEADLINE if name in race.workloads]
    if len(ratios) == len(HEADLINE) and all(ratios):
        mean = statistics.geometric_mean(ratios)
        lines.append(f"{'geometric mean':<69}{mean:>8.2f}{HEADLINE_AIM:>7.2f}  {verdict(mean >= HEADLINE_AIM)}")
    if lines:
        peer = f"{'fastest peer':<28}{'ms':>9}{'ratio':>8}{'aim':>7}"
        print(f"\n{'best times':<18}{'tilekiln ms':>12}  {peer}{'limit ms':>19}{'share':>7}")
        print(*lines, sep="\n")


def print_cranelift(race: Race) -> None:
    lines = []
    for name, standing in race.workloads.items():
        r = standing.result(f"{NAME}/{ONE_CORE}")
        if r and r.status == "ok" and r.best_ms:
            rate = standing.rate(r.best_ms)
            figure = f"{rate:>9.1f} {'GFLOP/s a core':<15}aim: {CRANELIFT_AIM:<11}{verdict(rate >= CRANELIFT_AIM)}"
            lines.append(f"{f'Cranelift rung ({CRANELIFT_RUNG}), {name}':<52}{figure}")
    if lines:
        print("", *lines, sep="\n")


def print_generations(generations: list[Generation]) -> None:
    print(f"\n{'tokens/s':<14}{'tilekiln':>10}{'llama.cpp':>11}{'ratio':>8}{'aim':>7}")
    for one in generations:
        for job in JOBS:
            ratio = one.ours[job] / one.theirs[job]
            outcome = f"{ratio:>8.2f}{SPEED_AIM:>7.2f}  {verdict(ratio >= SPEED_AIM)}"
            print(f"{one.format:<6}{job:<8}{one.ours[job]:>10.0f}{one.theirs[job]:>11.0f}{outcome}")
    for one in generations:
        aim = f"aim {MEMORY_AIM}: {verdict(one.loaded <= MEMORY_AIM)}"
        memory = f"{one.loaded:.2f} times the weights and cache ({aim}), and {one.working:.2f} at work"
        print(f"{one.format:<6}perplexity {one.perplexity:.2f}; memory {memory}")
