"""Check results, then time Lanewise beside each installed peer."""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import chart, harness, page, results, sections, table
from benchmarks.harness import Section
from benchmarks.results import Figures
from benchmarks.worker import measure_in_process


def _describe_machine() -> str:
    information = Path("/proc/cpuinfo")
    if not information.exists():
        return f"{platform.machine()}, {os.cpu_count()} cores"
    model = re.search(r"model name\s*: (.*)", information.read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def _chosen(names: Iterable[str], wanted: Sequence[str]) -> list[str]:
    return [name for name in names if not wanted or name in wanted]


def _measure(name: str, section: Section, options: argparse.Namespace) -> Figures:
    rows = _chosen(section.rows, options.rows)
    batches = [[row] for row in rows] if section.process_per_row else [rows]
    figures = Figures(f"{_describe_machine()}; Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        shared = {harness.FOLDER_VARIABLE: folder, harness.SECONDS_VARIABLE: str(options.seconds)}
        for contender in _chosen(section.contenders, options.who) * options.rounds:
            variables = shared | dict(section.environments.get(contender, {}))
            best = max if section.unit_of(contender) == "%" else min
            for batch in filter(None, batches):
                for outcome in measure_in_process(name, contender, batch, variables):
                    figures.record(contender, outcome, best)
    return figures


def _show(name: str, section: Section, figures: Figures, options: argparse.Namespace) -> None:
    rows = _chosen(section.rows, options.rows)
    contenders = _chosen(section.contenders, options.who)
    if rows and contenders:
        print(f"\n## {name}: {section.title}\n\n{figures.machine}\n")
        print(table.render(section, rows, contenders, figures.values))
        print(*figures.notes(), sep="\n", flush=True)


def _names(text: str) -> list[str]:
    return text.split(",")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(sections.NAMES)}")
    parser.add_argument("--rows", type=_names, default=[], help="only these rows: a,b")
    parser.add_argument("--who", type=_names, default=[], help="only these contenders: a,b")
    parser.add_argument("--rounds", type=int, default=1, help="keep the best of this many")
    parser.add_argument("--seconds", type=float, default=0.25, help="time each figure this long")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--save", type=Path, help="add the figures to this JSON file")
    files.add_argument("--load", type=Path, help="measure nothing, and show this file's figures")
    parser.add_argument("--chart", type=Path, help="draw `kernels` and `families` in this SVG file")
    parser.add_argument("--page", type=Path, help="put the tables into this Markdown file")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()

    def refuse_unknown(kind: str, wanted: Sequence[str], known: Iterable[str]) -> None:
        choices = sorted(set(known))
        for name in wanted:
            if name not in choices:
                parser.error(f"no {kind} is named '{name}'; there are: {', '.join(choices)}")

    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    refuse_unknown("section", options.sections, sections.NAMES)
    try:
        source = options.load or (options.save if options.save and options.save.exists() else None)
        known = results.load(source) if source else {}
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if options.load:
        refuse_unknown("saved section", options.sections, known)
    everything = [name for name in sections.NAMES if name in known or not options.load]
    loaded = {name: sections.load(name) for name in options.sections or everything}
    tables = loaded.values()
    refuse_unknown("row", options.rows, (row for each in tables for row in each.rows))
    refuse_unknown("contender", options.who, (name for each in tables for name in each.contenders))

    for name, section in loaded.items():
        if not options.load:
            known[name] = _measure(name, section, options).over(known.get(name))
        if options.save:
            results.save(known, options.save)
        _show(name, section, known[name], options)
    try:
        if options.page:
            page.fill(known, options.page)
        if options.chart:
            chart.draw(known, options.chart)
    except (OSError, ValueError, harness.UnavailableError) as error:
        parser.error(str(error))
    return 1 if any(known[name].failures for name in loaded) else 0


if __name__ == "__main__":
    sys.exit(main())
