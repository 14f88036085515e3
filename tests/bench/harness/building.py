"""What it costs to depend on tilekiln: the quickstart's builds and size, with and without GPU features."""

import resource
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from harness.rebuild import Scratch

# Cargo builds what comes from a registry or from git without incremental state, and so must these path dependencies.
AS_IF_FETCHED = '[profile.dev.package."*"]\nincremental = false\n'
OPTIMISED = "[profile.dev.build-override]\nopt-level = 1\n"


def cpu_seconds(work: Callable[[], object]) -> float:
    """The user and system time of the processes that `work` runs."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def figures(rounds: int) -> Iterator[tuple[str, float, str, float | None]]:
    """Each figure's name, value, unit and aim."""
    for name, gpus, profile in [
        ("CPU only", False, ""),
        ("default", True, ""),
        ("default, optimised", True, OPTIMISED),
    ]:
        scratch = Scratch("bench-building", gpus, AS_IF_FETCHED + profile)
        shutil.rmtree(scratch.folder / "target", ignore_errors=True)
        yield f"{name}: cold build", cpu_seconds(scratch.build), "CPU s", None if gpus else 150
        edits: dict[str, Callable[[], float]] = {
            "softmax": partial(scratch.edit_and_build, "softmax"),
            "the host": scratch.edit_host,
        }
        for edit, work in edits.items():
            yield f"{name}: after editing {edit}", min(cpu_seconds(work) for _ in range(rounds)), "CPU s", None
        if not profile:
            yield f"{name}: cold release build", cpu_seconds(partial(scratch.build, "--release")), "CPU s", None
            program = scratch.folder / "target" / "release" / "quickstart"
            subprocess.run(["strip", program], check=True)
            yield f"{name}: stripped release program", program.stat().st_size / 1e6, "MB", None if gpus else 1.5
        shutil.rmtree(scratch.folder)
