"""Checks and times tilekiln on this machine's first NVIDIA GPU.

The exit status is 0 if everything ran and passed, 1 if anything of ours failed, and 3 if something could not run.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from kit import conformance, machine, timing
from kit.batch import Limits, Outcome
from kit.report import Report

# Each stage with its share of the budget. What a stage leaves goes to the later ones.
STAGES: dict[str, tuple[int, Callable[[machine.Run, Limits], list[Outcome]]]] = {
    "conformance": (30, conformance.plain),
    "timing": (25, timing.ours),
    "peers": (28, timing.peers),
    "sanitizer": (17, conformance.sanitized),
}


def seconds(text: str) -> float:
    if not 0 < float(text) <= 86400:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds above 0 and up to a day")
    return float(text)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("gpu-kit-report"), help="the report's folder (default: %(default)s)")
    add("--budget", type=seconds, default=450, help="the seconds for the whole run (default: %(default)s)")
    add("--patience", type=seconds, default=45, help="the seconds after which an item has hung (default: %(default)s)")
    add("--only", action="append", choices=STAGES, help="run this stage; may be repeated")
    add("--match", action="append", default=[], help="run the items whose names hold this text; may be repeated")
    return parser.parse_args()


def main() -> int:
    start, chosen = time.monotonic(), options()
    end = start + chosen.budget
    try:
        chosen.out.mkdir(parents=True, exist_ok=True)
        (chosen.out / "report.txt").touch()
    except OSError as error:
        print(f"cannot write the report: {error}", file=sys.stderr)
        return 2
    gpu, adapter = (machine.open_device(name, Limits(end, chosen.patience)) for name in ("cuda", "wgpu"))
    cores = len(os.sched_getaffinity(0))
    run = machine.Run(gpu, min(cores, 8), chosen.match)
    stages = [name for name in STAGES if name in (chosen.only or STAGES)]
    about = {
        "commit": (machine.ROOT / "commit").read_text().strip(),
        "GPU": gpu.result.get("device") or f"none: {gpu.reason}",
        "WebGPU": adapter.result.get("device") or f"none: {adapter.reason}",
        "cores": str(cores),
        "selected": ", ".join(stages) + (f"; only names with {' or '.join(chosen.match)}" if chosen.match else ""),
    }
    report = Report(run.simulated, about)
    for number, name in enumerate(stages):
        share, stage = STAGES[name]
        now = time.monotonic()
        allowed = max(end - now, 0) * share / sum(STAGES[later][0] for later in stages[number:])
        print(f"{name}: up to {allowed:.0f} s", file=sys.stderr)
        try:
            report.stages[name] = stage(run, Limits(now + allowed, chosen.patience))
        except (OSError, subprocess.SubprocessError) as error:
            report.stages[name] = [Outcome(name, "failed", str(error))]
        about[name] = f"{time.monotonic() - now:.0f} s of the {allowed:.0f} allowed"
        about |= {
            key: outcome.result[key]
            for outcome in report.stages[name]
            for key in ("torch", "triton")
            if key in outcome.result
        }
        # A run that is ended from outside still leaves its finished stages.
        report.write(chosen.out)
    print(f"{report.text()}\nwritten to {chosen.out}/report.txt and report.json")
    counts = report.counts()
    if not counts:
        print("no item's name matches", file=sys.stderr)
        return 2
    return 1 if counts["failed"] else 3 if counts["not run"] else 0


if __name__ == "__main__":
    sys.exit(main())
