"""Says on a terminal that kernels are compiling, once that has gone on for a second."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from lanewise._values import terminal

_QUIET_SECONDS = 1.0
_PAUSE_SECONDS = 0.5  # Compilations that follow more closely are one wait.


class _Wait:
    start = end = -_PAUSE_SECONDS
    kernels = 0


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Around one kernel. The line is gone afterwards, as the program may print."""
    if not terminal.is_watched():
        yield
        return
    if time.monotonic() - _Wait.end > _PAUSE_SECONDS:
        _Wait.start, _Wait.kernels = time.monotonic(), 0
    _Wait.kernels += 1
    is_done = threading.Event()

    def report() -> None:
        delay, is_shown = _Wait.start + _QUIET_SECONDS - time.monotonic(), False
        while not is_done.wait(max(delay, 0)):
            seconds, delay, is_shown = time.monotonic() - _Wait.start, _PAUSE_SECONDS / 2, True
            _Wait.end = time.monotonic()
            terminal.show_line(
                f"lanewise: compiling kernel {_Wait.kernels}, {seconds:.0f} s so far"
            )
        if is_shown:
            terminal.show_line("")

    reporter = threading.Thread(target=report, name="lanewise-progress", daemon=True)
    with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
        reporter.start()
    _Wait.end = time.monotonic()
    try:
        yield
    finally:
        is_done.set()
        if reporter.is_alive():
            reporter.join()
        _Wait.end = time.monotonic()
