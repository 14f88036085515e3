"""examples/llm beside llama.cpp, which take turns on the same model in each format."""

import sys
import tempfile
from dataclasses import dataclass

from harness.peers import tilekiln

FORMATS = ("f16", "q8_0", "q4_0")
JOBS = ("prompt", "decode")
SPEED_AIM = 1.1
MEMORY_AIM = 1.3
PASSAGE = tilekiln.ROOT / "examples/llm/tests/llm/passage.txt"


@dataclass
class Generation:
    format: str
    ours: dict[str, float]  # tokens a second, by job
    theirs: dict[str, float]
    loaded: float  # the process's memory, over the weights and the cache
    working: float  # the same after the jobs
    perplexity: float


def race(rounds: int) -> list[Generation]:
    program = tilekiln.binary("release", "llm", "llm-bench")
    generations = []
    for name in FORMATS:
        ours, theirs = [], []
        with tempfile.TemporaryDirectory(prefix="tilekiln-bench-") as folder:
            for number in range(rounds):
                scoring = ["--perplexity", str(PASSAGE)] if number == 0 else []
                ours.append(tilekiln.answer([program, name, *scoring]))
                peer = (sys.executable, "-P", "-m", "harness.peers.llama")
                theirs.append(tilekiln.answer([*peer, ours[0]["folder"], name, f"{folder}/model.gguf"]))
        best = [{job: max(turn[job] for turn in turns) for job in JOBS} for turns in (ours, theirs)]
        memory = [max(turn[key] / turn["needed_bytes"] for turn in ours) for key in ("loaded_bytes", "resident_bytes")]
        generations.append(Generation(name, best[0], best[1], memory[0], memory[1], ours[0]["perplexity"]))
    return generations
