"""Writes what a run found, as a table and as JSON."""

import json
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kit.batch import CUT, Outcome
from kit.figures import Figure, figures

SIMULATED = "SIMULATED: the GPU is the PTX simulator, so every time and rate here is meaningless."


@dataclass
class Report:
    """The outcomes of the stages so far. `about` describes the machine and the run."""

    simulated: bool
    about: dict[str, str]
    stages: dict[str, list[Outcome]] = field(default_factory=dict)

    def counts(self) -> Mapping[str, int]:
        return Counter(outcome.status for outcomes in self.stages.values() for outcome in outcomes)

    def figures(self) -> list[Figure]:
        return figures([*self.stages.get("timing", []), *self.stages.get("peers", [])], self.simulated)

    def write(self, folder: Path) -> None:
        data = {**asdict(self), "figures": [asdict(figure) for figure in self.figures()]}
        if self.simulated:
            data = {"warning": SIMULATED, **data}
        (folder / "report.json").write_text(json.dumps(data, indent=1) + "\n")
        (folder / "report.txt").write_text(self.text())

    def text(self) -> str:
        """The summary comes last, where the tail of a log shows it."""
        warning = SIMULATED if self.simulated else ""
        parts = [warning, self._times(), *self._troubles(), _table(list(self.about.items())), self._tally(), warning]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _times(self) -> str:
        rows = [("workload", "who", "choice", "us", "rate", "ratio", "aim (for an H100)")]
        for figure in self.figures():
            rate = "" if figure.rate is None else f"{figure.rate:.1f} {figure.unit}"
            ratio = "" if figure.ratio is None else f"{figure.ratio:.2f} of {figure.baseline}"
            aim = f"{figure.aim}: {figure.verdict}" if figure.aim else ""
            rows.append((figure.workload, figure.who, figure.choice, f"{figure.microseconds:.2f}", rate, ratio, aim))
        return _table(rows) if len(rows) > 1 else ""

    def _troubles(self) -> list[str]:
        groups: dict[tuple[str, str, str], list[str]] = {}
        for stage, outcomes in self.stages.items():
            for outcome in outcomes:
                if outcome.status != "passed":
                    groups.setdefault((outcome.status, stage, outcome.reason), []).append(outcome.item)
        parts = []
        for (status, stage, reason), items in sorted(groups.items(), reverse=True):
            if status == "not run" and len(items) > 6:
                items = [f"{count} of {group}" for group, count in Counter(map(_group, items)).items()]
            parts.append(f"{status.upper()} in {stage}: {', '.join(items)}\n{textwrap.indent(reason, '    ')}")
        return parts

    def _tally(self) -> str:
        tallies: dict[tuple[str, str], Counter[str]] = {}
        for stage, outcomes in self.stages.items():
            for outcome in outcomes:
                tally = tallies.setdefault((stage, _group(outcome.item)), Counter())
                tally["cut" if outcome.reason == CUT else outcome.status] += 1
        columns = ("passed", "failed", "not run", "cut")
        rows = [(*key, *(str(tally[column]) for column in columns)) for key, tally in tallies.items()]
        return _table([("stage", "of", *columns), *rows])


def _group(item: str) -> str:
    """A case's lane, or who is timed."""
    parts = item.split("/")
    return parts[3] if len(parts) == 5 else parts[0].split("::")[0]


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
