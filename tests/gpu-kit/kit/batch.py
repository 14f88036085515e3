"""Runs a list of items in as few processes as possible, so that no item can stop the others.

A worker does its items in order and prints a line for each. When one fails, crashes or hangs, the process is ended and
a new one takes the rest: a CUDA fault spoils everything after it in its process.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

CUT = "cut by the time budget"


@dataclass(frozen=True)
class Outcome:
    """How one item ended."""

    item: str
    status: Literal["passed", "failed", "not run"]
    reason: str = ""
    result: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Limits:
    """When to stop, on the monotonic clock, and the seconds after which an item has hung."""

    deadline: float
    patience: float


def read_record(record: dict[str, Any]) -> Outcome | None:
    """Read a line of the timer or of the peers' worker."""
    if "item" not in record:
        return None
    if "failure" in record:
        return Outcome(record["item"], "failed", record["failure"])
    return Outcome(record["item"], "passed", result=record["result"])


@dataclass(frozen=True)
class Worker:
    """How to start a process for some items, and how to read its lines of JSON."""

    command: Callable[[Sequence[str]], list[str]]
    environment: Mapping[str, str] = field(default_factory=dict)
    read: Callable[[dict[str, Any]], Outcome | None] = read_record


def run(worker: Worker, items: Sequence[str], limits: Limits) -> list[Outcome]:
    """Give an outcome for every item, in order."""
    outcomes: list[Outcome] = []
    while len(outcomes) < len(items):
        outcomes += attempt(worker, items[len(outcomes) :], limits)
    return outcomes


def not_run(items: Sequence[str], reason: str) -> list[Outcome]:
    return [Outcome(item, "not run", reason) for item in items]


def attempt(worker: Worker, items: Sequence[str], limits: Limits) -> list[Outcome]:
    """Run one process up to its first failure. At least one item gets an outcome."""
    if time.monotonic() >= limits.deadline:
        return not_run(items, CUT)
    try:
        process = subprocess.Popen(
            worker.command(items),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **worker.environment},
            start_new_session=True,
        )
    except OSError as error:
        return [Outcome(item, "failed", f"could not start: {error}") for item in items]
    try:
        return _follow(process, worker, items, limits)
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            # A process that is stuck in the driver may outlast even this signal.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
        if process.stdout:
            process.stdout.close()


def _follow(process: "subprocess.Popen[bytes]", worker: Worker, items: Sequence[str], limits: Limits) -> list[Outcome]:
    outcomes: list[Outcome] = []
    said: list[str] = []
    since = time.monotonic()

    def seconds_left() -> float:
        return min(limits.deadline, since + limits.patience) - time.monotonic()

    # The last item also answers for how the process ends.
    def before_current() -> list[Outcome]:
        return outcomes[: len(items) - 1]

    def failure(reason: str) -> list[Outcome]:
        shown = said if len(said) <= 30 else [*said[:15], "...", *said[-15:]]
        return [*before_current(), Outcome(items[len(before_current())], "failed", "\n".join([reason, *shown]))]

    try:
        for line in _lines(process, seconds_left):
            record = _record(line)
            if record is None:
                said.append(line)
            elif outcome := worker.read(record):
                if len(outcomes) == len(items) or outcome.item != items[len(outcomes)]:
                    return failure(f"the process answered for {outcome.item} instead")
                if outcome.status == "failed":
                    return failure(outcome.reason)
                outcomes.append(outcome)
                since = time.monotonic()
                if len(outcomes) < len(items):
                    said.clear()
        status = process.wait(max(seconds_left(), 0))
    except (TimeoutError, subprocess.TimeoutExpired):
        if since + limits.patience < limits.deadline:
            return failure(f"hung: no answer in {limits.patience:g} s")
        return before_current() + not_run(items[len(before_current()) :], CUT)
    if status < 0:
        return failure(f"crashed: {signal.strsignal(-status)}")
    if status > 0 or len(outcomes) < len(items):
        return failure(f"the process ended with status {status}")
    return outcomes


def _lines(process: "subprocess.Popen[bytes]", seconds_left: Callable[[], float]) -> Iterator[str]:
    assert process.stdout
    pending = b""
    while (left := seconds_left()) > 0 and select.select([process.stdout], [], [], left)[0]:
        chunk = os.read(process.stdout.fileno(), 1 << 16)
        *lines, pending = (pending + (chunk or b"\n")).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines if line.strip())
        if not chunk:
            return
    raise TimeoutError


def _record(line: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    return None
