"""tilekiln as a peer: the binary of the crate in tests/bench, run once for each case."""

import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from harness.peers.variants import threads
from harness.results import Result, judge
from harness.workloads import Array

ROOT = Path(__file__).resolve().parents[4]
NAME = "tilekiln"
PLAIN = "plain"  # the spelling of the quickstart
CRANELIFT_RUNG = "x86-64-v2"
RUNGS = ("x86-64-v4", "x86-64-v3", CRANELIFT_RUNG)
ONE_CORE = f"{CRANELIFT_RUNG}-one-core"
NO_DEVICE = 3  # the binary's exit status when the machine lacks the device asked for
TIMEOUT_S = 300


class BenchError(Exception):
    """A build or a run that gave no measurement."""


class NoDeviceError(BenchError):
    """The machine lacks the device asked for."""


@dataclass(frozen=True)
class Variant:
    label: str
    spelling: str = PLAIN
    device: str = "cpu"
    profile: str = "release"
    alone: bool = False  # on one thread


@cache
def binary(profile: str, package: str = "tilekiln-bench", name: str = "tilekiln-bench") -> str:
    """Build one of a crate's binaries, and return its path."""
    command = ["cargo", "build", "--locked", f"--package={package}", f"--bin={name}", f"--profile={profile}"]
    command.append("--message-format=json-render-diagnostics")
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{name} did not build with the {profile} profile")
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    return str(next(message["executable"] for message in messages if message.get("executable")))


def call(*arguments: str, device: str = "cpu", profile: str = "release", alone: bool = False, **settings: str) -> Any:
    """Run the binary as a user would, without the allocator settings that the libraries get, and parse its answer."""
    return answer([binary(profile), "--json", *arguments], device, alone, settings)


def answer(command: list[str], device: str = "cpu", alone: bool = False, settings: dict[str, str] | None = None) -> Any:
    """Run a program on a device, and parse the JSON that it prints."""
    env = (
        os.environ | (settings or {}) | {"TILEKILN_DEVICE": device, "TILEKILN_THREADS": str(1 if alone else threads())}
    )
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired:
        raise BenchError(f"stopped after {TIMEOUT_S} s") from None
    if done.returncode == NO_DEVICE:
        raise NoDeviceError(done.stderr.strip())
    if done.returncode:
        raise BenchError(f"exit {done.returncode}: {done.stderr.strip()[-300:]}")
    return json.loads(done.stdout)


@cache
def spellings(name: str) -> list[str]:
    """The ways in which the crate writes the workload `name`."""
    return [case["spelling"] for case in call("--list") if case["workload"] == name]


def variants(name: str, sections: list[str]) -> Iterator[Variant]:
    yield Variant(NAME)
    if "debug" in sections:
        yield Variant(f"{NAME}/debug-build", profile="dev")
    if "rungs" in sections:
        yield from (Variant(f"{NAME}/{rung}", device=f"cpu:{rung}") for rung in RUNGS)
        if name.startswith("matmul"):
            yield Variant(f"{NAME}/{ONE_CORE}", device=f"cpu:{CRANELIFT_RUNG}", alone=True)
    if "spellings" in sections:
        yield from (Variant(f"{NAME}/{spelling}", spelling) for spelling in spellings(name) if spelling != PLAIN)


def measure(name: str, variant: Variant, data: Path, seconds: float, want: Array) -> Result:
    arguments = (f"{name}/{variant.spelling}", "--seconds", str(seconds), "--data", str(data))
    try:
        times = call(*arguments, device=variant.device, profile=variant.profile, alone=variant.alone)[0]["times_ms"]
    except BenchError as error:
        lacks_rung = isinstance(error, NoDeviceError) and variant.device != "cpu"
        return Result(name, variant.label, "absent" if lacks_rung else "failed", note=str(error))
    output = data / f"{name}.output.f32"
    got = np.fromfile(output, np.float32)
    output.unlink()  # so that the next variant cannot pass on these values
    return judge(name, variant.label, times, got, want)


def take_turn(names: list[str], sections: list[str], data: Path, seconds: float) -> tuple[str, list[Result]]:
    """Time our variants of the workloads `names`, and return our version and results."""
    results = []
    for name in names:
        if not spellings(name):
            results.append(Result(name, NAME, "absent"))
            continue
        with np.load(data / f"{name}.npz") as saved:
            want, *inputs = (saved[key] for key in saved.files)
        for index, x in enumerate(inputs):
            with (data / f"{name}.{index}.f32").open("wb") as file:
                x.tofile(file)
                os.fsync(file)  # no write-back while timing
        results += [measure(name, variant, data, seconds, want) for variant in variants(name, sections)]
    return str(call("--version")), results
