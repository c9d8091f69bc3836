"""Check results, then time Lanewise beside each installed peer."""

import argparse
import math
import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import sections, table
from benchmarks.harness import Section
from benchmarks.worker import Outcome, measure_in_process


def _describe_machine() -> str:
    information = Path("/proc/cpuinfo")
    if not information.exists():
        return f"{platform.machine()}, {os.cpu_count()} cores"
    model = re.search(r"model name\s*: (.*)", information.read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def _chosen(names: Iterable[str], wanted: Sequence[str]) -> list[str]:
    return [name for name in names if not wanted or name in wanted]


def _measure(
    name: str, section: Section, rows: Sequence[str], contenders: Sequence[str]
) -> list[tuple[str, Outcome]]:
    batches = [[row] for row in rows] if section.process_per_row else [rows]
    return [
        (contender, outcome)
        for contender in contenders
        for batch in batches
        for outcome in measure_in_process(name, contender, batch)
    ]


def _report(name: str, section: Section, options: argparse.Namespace) -> bool:
    """Print one section, and say whether all that could run was right."""
    rows = _chosen(section.rows, options.rows)
    contenders = _chosen(section.contenders, options.who)
    if not rows or not contenders:
        return True
    print(f"\n## {name}: {section.title}\n", flush=True)

    best: dict[tuple[str, str], float] = {}
    notes = set()
    passed = True
    for _ in range(options.rounds):
        for contender, outcome in _measure(name, section, rows, contenders):
            if outcome.seconds is not None:
                cell = (outcome.row, contender)
                best[cell] = min(outcome.seconds, best.get(cell, math.inf))
            elif outcome.unavailable:
                notes.add(f"{contender}: {outcome.unavailable}")
            elif outcome.failure:
                notes.add(f"FAILED: {contender}, {outcome.row}: {outcome.failure}")
                passed = False
    print(table.render(section, rows, contenders, best), *sorted(notes), sep="\n", flush=True)
    return passed


def _names(text: str) -> list[str]:
    return text.split(",")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections.NAMES)}")
    parser.add_argument("--rows", type=_names, default=[], help="only these rows: a,b")
    parser.add_argument("--who", type=_names, default=[], help="only these contenders: a,b")
    parser.add_argument("--rounds", type=int, default=1, help="keep the best of this many")
    options = parser.parse_args()

    def refuse_unknown(kind: str, wanted: Sequence[str], known: Iterable[str]) -> None:
        choices = sorted(set(known))
        for name in wanted:
            if name not in choices:
                parser.error(f"no {kind} is named '{name}'; there are: {', '.join(choices)}")

    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    refuse_unknown("section", options.sections, sections.NAMES)
    loaded = {name: sections.load(name) for name in options.sections or sections.NAMES}
    tables = loaded.values()
    refuse_unknown("row", options.rows, (row for each in tables for row in each.rows))
    refuse_unknown("contender", options.who, (name for each in tables for name in each.contenders))

    print(f"{_describe_machine()}; Python {platform.python_version()}")
    passed = [_report(name, section, options) for name, section in loaded.items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
