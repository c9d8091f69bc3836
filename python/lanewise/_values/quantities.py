"""Times, sizes and rates as reports show them, and the tables that hold them."""

from __future__ import annotations

from collections.abc import Sequence


def _scaled(value: float, units: Sequence[str], step: int) -> str:
    position = 0
    while value >= 999.5 and position + 1 < len(units):
        value /= step
        position += 1
    figure = f"{value:.3g}" if value < 999.5 else f"{value:.0f}"
    return f"{figure} {units[position]}"


def show_time(seconds: float) -> str:
    """Such as "12.5 us"."""
    return _scaled(seconds * 1e9, ("ns", "us", "ms", "s"), 1000)


def show_size(count: float) -> str:
    """Such as "4 MiB"."""
    return _scaled(count, ("B", "KiB", "MiB", "GiB", "TiB"), 1024)


def show_amount(value: float, unit: str) -> str:
    """Such as "21.3 GB/s", for the unit "B/s"."""
    return _scaled(value, [prefix + unit for prefix in ("", "k", "M", "G", "T")], 1000)


def printable(text: str) -> str:
    """The user's text, with escapes for whatever a terminal would act on or fail to encode."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def show_table(rows: Sequence[Sequence[str]]) -> str:
    """Names go to the left in the first column, and figures to the right in the others."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip()
        for name, *figures in rows
    )
    return "\n".join(lines)
