"""A line of progress, which only a terminal shows."""

from __future__ import annotations

import contextlib
import sys


def is_watched() -> bool:
    # The stream may be missing or closed.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        return sys.stderr.isatty()
    return False


def show_line(line: str) -> None:
    """It takes the place of the one before. An empty one clears that."""
    if is_watched():
        import shutil

        from lanewise._values.quantities import printable

        text = printable(line)[: shutil.get_terminal_size().columns - 1]
        with contextlib.suppress(OSError, ValueError):
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
