"""`locomp.profile`, over Lanewise's profiles. Times are in milliseconds."""

from __future__ import annotations

from typing import Any

import lanewise as lw
from lanewise._values.quantities import printable, show_table

__all__ = ["ProfileResult", "Profiler", "profile"]

_TIMES = ("total_ms", "avg_ms", "min_ms", "max_ms")


class _Record(dict[str, Any]):
    """Its fields are both keys and attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no field '{name}', only {', '.join(self)}")
        return self[name]


def _without_spare_axes(grid: tuple[int, ...]) -> tuple[int, ...]:
    return _without_spare_axes(grid[:-1]) if len(grid) > 1 and grid[-1] == 1 else grid


class ProfileResult:
    """The launches of a profile. Each of the `entries` has a `name`, a `grid` and `ms`."""

    def __init__(self, entries: list[Any] | None = None) -> None:
        self.entries = entries or []

    def total_ms(self) -> float:
        """The time of all launches."""
        return float(sum(entry.ms for entry in self.entries))

    def by_kernel(self) -> dict[str, _Record]:
        """For each kernel's name, its `calls`, `total_ms`, `avg_ms`, `min_ms` and `max_ms`."""
        times: dict[str, list[float]] = {}
        for entry in self.entries:
            times.setdefault(entry.name, []).append(entry.ms)
        return {
            name: _Record(
                calls=len(each),
                total_ms=sum(each),
                avg_ms=sum(each) / len(each),
                min_ms=min(each),
                max_ms=max(each),
            )
            for name, each in times.items()
        }

    def report(self) -> str:
        """A row for each kernel, from the most time to the least, and one for the TOTAL."""
        kernels = sorted(self.by_kernel().items(), key=lambda pair: -pair[1].total_ms)
        rows = [
            [printable(name), str(totals.calls), *(f"{totals[time]:.3f}" for time in _TIMES)]
            for name, totals in kernels
        ]
        total = ["TOTAL", str(len(self.entries)), f"{self.total_ms():.3f}", "", "", ""]
        return show_table([["Kernel", "Calls", *_TIMES], *rows, total])

    __str__ = report


class Profiler:
    """Records the launches within a `with` block."""

    def __init__(self) -> None:
        self._profile = lw.profile()

    def __enter__(self) -> Profiler:
        self._profile.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._profile.__exit__(kind)

    @property
    def result(self) -> ProfileResult:
        """What has been recorded so far."""
        return ProfileResult(
            [
                _Record(name=each.name, grid=_without_spare_axes(each.grid), ms=each.seconds * 1e3)
                for each in self._profile.launches
            ]
        )

    def report(self) -> str:
        """The same as `result.report()`."""
        return self.result.report()

    __str__ = report


def profile() -> Profiler:
    """For `with locomp.profile() as p:`."""
    return Profiler()
