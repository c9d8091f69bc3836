"""Lays a section's times out as a Markdown table."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.harness import Section

Times = Mapping[tuple[str, str], float]  # Seconds, by row and contender.

_UNITS_PER_SECOND = {"us": 1e6, "ms": 1e3, "s": 1.0, "MB": 1e-6}


def _ratio(times: Times, row: str, contender: str, baseline: str) -> float | None:
    if contender == baseline or (row, contender) not in times or (row, baseline) not in times:
        return None
    return times[row, contender] / times[row, baseline]


def _cell(section: Section, times: Times, row: str, contender: str, baseline: str) -> str:
    if (row, contender) not in times:
        return "-"
    figure = times[row, contender] * _UNITS_PER_SECOND[section.unit]
    text = f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"
    ratio = _ratio(times, row, contender, baseline)
    return text if ratio is None else f"{text} ({ratio:.2f}x)"


def _mean_cell(times: Times, rows: Sequence[str], contender: str, baseline: str) -> str:
    ratios = [ratio for row in rows if (ratio := _ratio(times, row, contender, baseline))]
    return f"{statistics.geometric_mean(ratios):.2f}x over {len(ratios)}" if ratios else ""


def render(section: Section, rows: Sequence[str], contenders: Sequence[str], times: Times) -> str:
    baseline = next(iter(section.contenders))
    lines = [[section.unit, *contenders]]
    for row in rows:
        lines.append([row, *(_cell(section, times, row, name, baseline) for name in contenders)])
    if section.geometric_mean:
        means = [_mean_cell(times, rows, name, baseline) for name in contenders]
        lines.append(["geometric mean", *means])

    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    text = []
    for label, *cells in lines:
        padded = [label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
        text.append(f"| {' | '.join(padded)} |")
    if baseline in contenders and len(contenders) > 1:
        text.append(f"\nA ratio is that figure over the figure of `{baseline}`.")
    return "\n".join(text)
