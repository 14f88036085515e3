"""examples/llm beside llama.cpp, which take turns on the same model in each format."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.peers import tilekiln
from harness.peers.variants import threads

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


def answer(*command: str | Path) -> Any:
    env = os.environ | {"TILEKILN_DEVICE": "cpu", "TILEKILN_THREADS": str(threads())}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise tilekiln.BenchError(f"exit {done.returncode}: {done.stderr.strip()[-300:]}")
    return json.loads(done.stdout)


def race(rounds: int) -> list[Generation]:
    program = tilekiln.binary("release", "llm", "llm-bench")
    generations = []
    for name in FORMATS:
        ours, theirs = [], []
        with tempfile.TemporaryDirectory(prefix="tilekiln-bench-") as folder:
            for _ in range(rounds):
                ours.append(answer(program, name, "--perplexity", PASSAGE))
                peer = (sys.executable, "-P", "-m", "harness.peers.llama")
                theirs.append(answer(*peer, ours[0]["folder"], name, Path(folder) / "model.gguf"))
        best = [{job: max(turn[job] for turn in turns) for job in JOBS} for turns in (ours, theirs)]
        memory = [max(turn[key] / turn["needed_bytes"] for turn in ours) for key in ("loaded_bytes", "resident_bytes")]
        generations.append(Generation(name, best[0], best[1], memory[0], memory[1], ours[0]["perplexity"]))
    return generations


def print_generations(generations: list[Generation]) -> None:
    print(f"\n{'tokens/s':<14}{'tilekiln':>10}{'llama.cpp':>11}{'ratio':>8}{'aim':>7}")
    for one in generations:
        for job in JOBS:
            ratio = one.ours[job] / one.theirs[job]
            outcome = f"{ratio:>8.2f}{SPEED_AIM:>7.2f}  {'met' if ratio >= SPEED_AIM else 'MISSED'}"
            print(f"{one.format:<6}{job:<8}{one.ours[job]:>10.0f}{one.theirs[job]:>11.0f}{outcome}")
    for one in generations:
        verdict = f"aim {MEMORY_AIM}: {'met' if one.loaded <= MEMORY_AIM else 'MISSED'}"
        memory = f"{one.loaded:.2f} times the weights and cache ({verdict}), and {one.working:.2f} at work"
        print(f"{one.format:<6}perplexity {one.perplexity:.2f}; memory {memory}")
