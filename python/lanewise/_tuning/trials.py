"""Times configs against one another, on copies of the tensors that they write."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._values.errors import LaunchError
from lanewise._values.quantities import show_time
from lanewise._values.terminal import show_line

# A config whose repeats are not given runs for about this long, within these limits.
_SECONDS_PER_CONFIG = 0.025
_FEWEST_REPEATS = 3
_MOST_REPEATS = 200
_TOO_LONG_TO_REPEAT_SECONDS = 1.0

_QUIET_SECONDS = 0.5


class Effort(NamedTuple):
    """The untimed and the timed runs of each config."""

    warmup: int
    repeats: int | None
    budget: float = math.inf
    """Seconds after which no config is begun, once one has been timed."""


class Request(NamedTuple):
    """A launch that needs a config."""

    origin: _core.Origin
    device: str
    types: list[Any]
    """What the reader would be told, and None for a tuned parameter."""
    key: list[object]

    def bind(self, position: int) -> _core.BoundLaunch:
        """The launch under the config at that position."""
        return self.origin.bind(self.device, position)


class EmptyGridError(LaunchError):
    """A config that launches nothing must not win by that."""


class NotTried(Exception):
    """A config that was left out, through no fault of its own."""


class _Progress:
    """One line on a terminal, which appears once tuning has taken a while and goes at its end."""

    def __init__(self, name: str, configs: Sequence[object]) -> None:
        self._name = name
        self._configs = configs
        self._start = time.monotonic()
        self._is_shown = False

    def show(self, position: int, times: Sequence[float]) -> None:
        if time.monotonic() - self._start >= _QUIET_SECONDS:
            best = f", best {show_time(min(times))}" if times else ""
            count = f"{position + 1}/{len(self._configs)}"
            show_line(f"tuning {self._name}: {count}{best}, now {self._configs[position]}")
            self._is_shown = True

    def close(self) -> None:
        if self._is_shown:
            show_line("")


def _time(trial: _core.Trial, effort: Effort) -> float:
    if trial.is_empty():
        raise EmptyGridError("its grid is empty")
    for _ in range(effort.warmup):
        trial.run()
    if effort.repeats is not None:
        return statistics.median(trial.run() for _ in range(effort.repeats))
    end = time.perf_counter() + _SECONDS_PER_CONFIG
    samples = [trial.run()]
    fewest = 1 if samples[0] > _TOO_LONG_TO_REPEAT_SECONDS else _FEWEST_REPEATS
    while len(samples) < fewest or (len(samples) < _MOST_REPEATS and time.perf_counter() < end):
        samples.append(trial.run())
    return statistics.median(samples)


def time_configs(
    name: str, configs: Sequence[object], bind: Callable[[int], _core.BoundLaunch], effort: Effort
) -> list[float | Exception]:
    """Each config's median time, or what went wrong with it."""
    outcomes: list[float | Exception] = []
    end = time.monotonic() + effort.budget
    with contextlib.closing(_Progress(name, configs)) as progress:
        for position in range(len(configs)):
            times = [each for each in outcomes if isinstance(each, float)]
            if times and time.monotonic() >= end:
                outcomes.append(NotTried("the time for tuning is over"))
                continue
            progress.show(position, times)
            try:
                outcomes.append(_time(_core.Trial(bind(position)), effort))
            except Exception as error:  # A grid function may raise anything.
                # Its frames would keep the trial's copies alive.
                outcomes.append(error.with_traceback(None))
    return outcomes
