"""Lays a section's figures out as a Markdown table."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.harness import Section

Values = Mapping[tuple[str, str], float]  # Seconds, bytes or shares, by row and contender.

_SCALES = {"us": 1e6, "ms": 1e3, "s": 1.0, "MB": 1e-6, "%": 100.0}


def lead(section: Section, values: Values, row: str) -> tuple[float, str] | None:
    """The fastest peer's figure over the first contender's, and that peer's name."""
    ours = values.get((row, next(iter(section.contenders))))
    peers = [(values[row, name], name) for name in section.peers if (row, name) in values]
    if ours is None or not peers:
        return None
    figure, name = min(peers)
    return figure / ours, name


def _cell(unit: str, value: float | None) -> str:
    if value is None:
        return ""
    figure = value * _SCALES[unit]
    return f"{figure:,.0f}" if figure >= 10 else f"{figure:.2g}"


def _add_leads(lines: list[list[str]], section: Section, values: Values) -> None:
    """A loss is bold."""
    heading, *rows = lines
    heading += ["Fastest peer", "Lead"] if section.names_fastest else ["Lead"]
    ratios: dict[str, list[float]] = {"Geometric mean": []}
    for line in rows:
        found = lead(section, values, line[0])
        if section.names_fastest:
            line.append(found[1] if found else "")
        text = "" if found is None else f"{found[0]:.2f}"
        line.append(f"**{text}**" if text and float(text) < 1 else text)
        if found:
            ratios["Geometric mean"].append(found[0])
            if group := section.groups.get(line[0]):
                ratios.setdefault(f"Geometric mean, {group}", []).append(found[0])
    if section.geometric_mean:
        for label, each in ratios.items():
            mean = f"{statistics.geometric_mean(each):.2f}"
            lines.append([label, *[""] * (len(heading) - 2), mean])


def _add_spreads(lines: list[list[str]], contenders: Sequence[str], values: Values) -> None:
    heading, *rows = lines
    heading.append("Worst / best")
    for line in rows:
        figures = [values[line[0], name] for name in contenders if (line[0], name) in values]
        line.append(f"{max(figures) / min(figures):.2f}")


def render(section: Section, rows: Sequence[str], contenders: Sequence[str], values: Values) -> str:
    rows = [row for row in rows if any((row, name) in values for name in contenders)]
    present = [name for name in contenders if any((row, name) in values for row in rows)]
    titles = [
        f"{name}, {section.units[name]}" if name in section.units else name for name in present
    ]
    lines = [[section.unit.replace("us", "µs"), *titles]]
    for row in rows:
        cells = [_cell(section.unit_of(name), values.get((row, name))) for name in present]
        lines.append([row, *cells])
    if section.spread:
        _add_spreads(lines, present, values)
    if any(lead(section, values, row) for row in rows):
        _add_leads(lines, section, values)

    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    text = []
    for label, *cells in lines:
        padded = [label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
        text.append(f"| {' | '.join(padded)} |")
    return "\n".join(text)
