"""Time tilekiln beside the CPU peers, on the same seeded f32 inputs, and check all against float64.

Compiling and packing constant weights are not timed. Best and median are each the lowest of any round.
"""

import argparse
import json
import math
import os
import sys
from dataclasses import asdict

from harness import llm, ptx
from harness.costs import COSTS
from harness.peers import tilekiln
from harness.peers.libraries import LIBRARIES
from harness.peers.variants import threads
from harness.report import Report, print_report
from harness.rounds import race
from harness.workloads import HEADLINE, SWEEPS, WORKLOADS

PEERS = [tilekiln.NAME, *LIBRARIES]
RACED = ["speed", "spellings", "rungs", "debug"]
SECTIONS = [*RACED, "cliffs", *COSTS, "llm", "ptx"]
SWEEP_PEERS = [tilekiln.NAME, "numpy", "onnxruntime"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/run bench", description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        action="append",
        default=[],
        choices=[*WORKLOADS, *PEERS, *SECTIONS],
        metavar="NAME",
        help=f"may be repeated, and narrows only its own kind. Workloads: {', '.join(WORKLOADS)}. "
        f"Peers: {', '.join(PEERS)}. Sections: {', '.join(SECTIONS)}.",
    )
    add("--threads", type=int, default=threads(), metavar="N", help="default: all")
    add("--seconds", type=float, default=0.5, help="per case and round (default 0.5)")
    add("--rounds", type=int, default=2, help="turns for each peer (default 2)")
    add("--json", action="store_true", help="print JSON instead of tables")
    args = parser.parse_args()
    if not 1 <= args.threads <= threads():
        parser.error(f"--threads must be from 1 to {threads()} here")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 <= args.seconds < math.inf:
        parser.error("--seconds must be finite, and not negative")
    args.workloads = [name for name in WORKLOADS if name in args.only] or HEADLINE
    args.peers = [peer for peer in PEERS if peer in args.only] or PEERS
    args.sections = [section for section in SECTIONS if section in args.only]
    if tilekiln.NAME in args.peers:
        # `building` makes five cold builds, so it runs only when it is named.
        args.sections = args.sections or [section for section in SECTIONS if section != "building"]
    elif set(args.sections) - {"speed"}:
        parser.error(f"every section but speed measures {tilekiln.NAME}: add --only {tilekiln.NAME}")
    else:
        args.sections = ["speed"]
    return args


def main() -> int:
    args = parse_arguments()
    # Every build ends before the first timing begins.
    if tilekiln.NAME in args.peers and set(args.sections) - {"rebuild", "scaling", "building", "llm", "ptx"}:
        tilekiln.binary("release")
    if "debug" in args.sections:
        tilekiln.binary("dev")

    # Child processes inherit the affinity, which is also the only limit that XLA obeys.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    report = Report(args.threads)
    if any(section in RACED for section in args.sections):
        report.race = race(args.workloads, args.peers, args.sections, args.rounds, args.seconds)
    for section in args.sections:
        try:
            if section in COSTS:
                report.costs += COSTS[section](args.workloads, args.rounds)
            elif section == "cliffs":
                report.cliffs = race(list(SWEEPS), SWEEP_PEERS, ["speed"], args.rounds, args.seconds / 2)
            elif section == "llm":
                report.llm = llm.race(args.rounds)
            elif section == "ptx":
                report.ptx = ptx.figures()
        except tilekiln.BenchError as error:
            report.errors.append(f"{section}: {error}")

    if args.json:
        print(json.dumps(asdict(report), indent=1))
    else:
        print_report(report)
    return int(report.failed())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tilekiln.BenchError as error:
        sys.exit(f"tests/run bench: {error}")
