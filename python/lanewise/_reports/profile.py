"""`lw.profile`: which kernels ran, and for how long."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from typing import NamedTuple

from lanewise import _core
from lanewise._values.quantities import printable, show_amount, show_table, show_time


class KernelProfile(NamedTuple):
    """All launches of the kernels with one name. Bytes and flops are the compiler's estimates."""

    name: str
    calls: int
    seconds: float
    shortest: float
    longest: float
    bytes: float
    flops: float

    @property
    def bandwidth(self) -> float:
        """In bytes a second, or 0 on a device that makes no estimate."""
        return self.bytes / self.seconds if self.seconds else 0.0


class ProfiledLaunch(NamedTuple):
    """One launch. It starts so many seconds after the profile was made."""

    name: str
    grid: tuple[int, int, int]
    start: float
    seconds: float
    bytes: float
    thread: int
    """As `threading.get_native_id()` gives it."""


def _row(kernel: KernelProfile, all_seconds: float) -> list[str]:
    times = (kernel.seconds / max(kernel.calls, 1), kernel.shortest, kernel.longest)
    return [
        printable(kernel.name),
        str(kernel.calls),
        show_time(kernel.seconds),
        f"{kernel.seconds / all_seconds:.1%}" if all_seconds else "-",
        *map(show_time, times),
        show_amount(kernel.bandwidth, "B/s") if kernel.bandwidth else "-",
    ]


class Profile:
    """Records the launches of every thread within a `with` block. Entering it again adds more."""

    def __init__(self) -> None:
        self._native = _core.Profile()
        self._thread_names: dict[int | None, str] = {}

    def _note_threads(self) -> None:
        self._thread_names.update((each.native_id, each.name) for each in threading.enumerate())

    def __enter__(self) -> Profile:
        # Queued launches belong to the block in which they were queued.
        _core.drain_all()
        if not self._native.start():
            raise RuntimeError("this profile is already recording; make another with lw.profile()")
        self._note_threads()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None or issubclass(kind, Exception):  # Ctrl-C must not wait.
                _core.drain_all()
        finally:
            self._native.stop()
            self._note_threads()

    @property
    def kernels(self) -> dict[str, KernelProfile]:
        """The totals for each kernel's name, from the most time to the least."""
        totals = [KernelProfile(*row) for row in self._native.totals()]
        return {each.name: each for each in sorted(totals, key=lambda each: -each.seconds)}

    @property
    def launches(self) -> list[ProfiledLaunch]:
        """The first million launches, in the order in which they finished."""
        events = self._native.events()
        totals = self._native.totals()  # Taken second, so that they name every event's kernel.
        return [ProfiledLaunch(totals[row[0]][0], tuple(row[1]), *row[2:]) for row in events]

    def table(self) -> str:
        """A row for each kernel, and one for them all."""
        kernels = self.kernels.values()
        seconds = sum(kernel.seconds for kernel in kernels)
        calls = sum(kernel.calls for kernel in kernels)
        return show_table(
            [
                ["kernel", "calls", "time", "share", "mean", "min", "max", "bandwidth"],
                *(_row(kernel, seconds) for kernel in kernels),
                ["total", str(calls), show_time(seconds), *[""] * 5],
            ]
        )

    def _trace_events(self, launches: list[ProfiledLaunch]) -> Iterator[dict[str, object]]:
        process = os.getpid()
        yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": "Lanewise"}}
        for thread in sorted({launch.thread for launch in launches}):
            name = {"name": self._thread_names.get(thread, f"thread {thread}")}
            yield {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": name}
        for launch in launches:
            yield {
                "ph": "X",
                "cat": "kernel",
                "name": launch.name,
                "pid": process,
                "tid": launch.thread,
                "ts": round(launch.start * 1e6, 3),
                "dur": round(launch.seconds * 1e6, 3),
                "args": {"grid": launch.grid, "bytes": launch.bytes},
            }

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the launches as JSON that Perfetto and Chrome's trace viewer open."""
        launches = self.launches
        left_out = sum(kernel.calls for kernel in self.kernels.values()) - len(launches)
        trace = {
            "traceEvents": list(self._trace_events(launches)),
            "displayTimeUnit": "ns",
            "otherData": {"launches_left_out": left_out},
        }
        with open(os.fspath(path), "w", encoding="ascii") as file:
            file.write(json.dumps(trace))

    def __repr__(self) -> str:
        return self.table()


def profile() -> Profile:
    """For `with lw.profile() as p:`. Afterwards `print(p)` shows a table."""
    return Profile()
