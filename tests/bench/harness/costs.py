"""What tilekiln costs besides its kernels' time: a launch, memory and builds; and what fusion saves."""

import timeit
from dataclasses import dataclass

from harness.building import figures
from harness.peers import tilekiln
from harness.peers.variants import threads
from harness.rebuild import EDITS, Scratch
from harness.scaling import ratios
from harness.workloads import WORKLOADS


@dataclass
class Cost:
    what: str
    value: float
    unit: str
    limit: float | None  # the aim, if there is one, is to stay under it, or at zero
    is_floor: bool = False  # the aim is to reach it instead

    def met(self) -> bool:
        if self.limit is None:
            return True
        if self.is_floor:
            return self.value >= self.limit
        return self.value < self.limit or self.value == 0


def launch(_names: list[str], _rounds: int) -> list[Cost]:
    measured = tilekiln.call("--launch")
    plan = measured["plan"]
    first = min(timeit.repeat(lambda: tilekiln.call("--first", device=""), number=1, repeat=5))
    return [
        Cost("a process that launches one tiny kernel", 1e3 * first, "ms", 100),
        Cost("tiny launch, median", measured["median_ns"], "ns", 1000),
        Cost(f"allocations in {measured['launches']} tiny launches", measured["allocations"], "", 0),
        Cost("tiny node of a plan, median", plan["median_ns"], "ns", 1000),
        Cost(f"allocations in {plan['launches']} tiny nodes", plan["allocations"], "", 0),
    ]


def fusion(_names: list[str], _rounds: int) -> list[Cost]:
    return [
        Cost(f"fused: {block['name']}", block["apart_ms"] / block["fused_ms"], "times as fast", block["aim"], True)
        for block in tilekiln.call("--fusion")
    ]


def memory(names: list[str], _rounds: int) -> list[Cost]:
    costs = []
    for name in filter(tilekiln.spellings, names):
        # Or glibc would keep the pages of the copies that loading frees.
        extra = tilekiln.call("--memory", f"{name}/{tilekiln.PLAIN}", MALLOC_MMAP_THRESHOLD_="131072")[
            "bytes_beyond_tensors"
        ]
        costs.append(Cost(f"peak memory beyond the tensors, {name}", extra / threads() / 2**20, "MiB a thread", 4))
    return costs


def built() -> Scratch:
    scratch = Scratch()
    scratch.build()
    return scratch


def rebuild(names: list[str], rounds: int) -> list[Cost]:
    kernels = [kernel for kernel in EDITS if any(WORKLOADS[name].op == kernel for name in names)]
    if not kernels:
        return []
    scratch = built()
    best = {kernel: min(scratch.edit_and_build(kernel) for _ in range(rounds)) for kernel in kernels}
    return [Cost(f"rebuild after editing {kernel}", seconds, "s", 3) for kernel, seconds in best.items()]


def scaling(_names: list[str], _rounds: int) -> list[Cost]:
    return [Cost(what, ratio, "times as long", 15) for what, ratio in ratios(built()).items()]


def building(_names: list[str], rounds: int) -> list[Cost]:
    return [Cost(*figure) for figure in figures(rounds)]


COSTS = {
    "launch": launch,
    "fusion": fusion,
    "memory": memory,
    "rebuild": rebuild,
    "scaling": scaling,
    "building": building,
}
