"""`lw.benchmark`: how long a launch, a graph or a function takes."""

from __future__ import annotations

import dataclasses
import inspect
import math
import operator
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._launch.graph import Graph, check_launcher
from lanewise._values.quantities import show_time

MAX_REPEATS = 10_000_000

# These shape a measurement whose repeats are not given.
_SECONDS = 0.2
_WARMUP_SECONDS = 0.02
_SHORTEST_SAMPLE_SECONDS = 2e-5  # Reading the clock is then under half a percent of it.
_FEWEST_SAMPLES = 5

# Takes a number of samples and the calls in each. Gives each sample's seconds per call.
_Sampler = Callable[[int, int], list[float]]


@dataclasses.dataclass(frozen=True, repr=False)
class Timing:
    """The seconds that one call takes. `float(timing)` is the median."""

    samples: tuple[float, ...]
    repeats: int
    """The calls that were timed. Brief ones are timed in groups, so there may be fewer samples."""

    @property
    def median(self) -> float:
        """The middle sample."""
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range: how far apart the middle half of the samples lie."""
        if len(self.samples) < 2:
            return 0.0
        lower, _, upper = statistics.quantiles(self.samples, method="inclusive")
        return upper - lower

    @property
    def min(self) -> float:
        """The shortest sample."""
        return min(self.samples)

    @property
    def max(self) -> float:
        """The longest sample."""
        return max(self.samples)

    def __float__(self) -> float:
        return self.median

    def __repr__(self) -> str:
        return (
            f"{show_time(self.median)} (spread {show_time(self.spread)}, "
            f"min {show_time(self.min)}, {self.repeats} repeats)"
        )


def check_count(name: str, count: Any, least: int) -> int | None:
    """A number of runs, or None if it is left to us."""
    if count is None:
        return None
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"{name} must be an int, not {count!r:.60}")
    if not least <= operator.index(count) <= MAX_REPEATS:
        raise ValueError(f"{name} must be from {least} to {MAX_REPEATS:,}")
    return operator.index(count)


def _check_arguments(
    function: Callable[..., object], arguments: Sequence[object], keywords: dict[str, object]
) -> None:
    """What the function does not take was probably meant for `benchmark` itself."""
    try:
        inspect.signature(function, follow_wrapped=False).bind_partial(*arguments, **keywords)
    except ValueError:
        return  # A built-in may have no signature.
    except TypeError as error:
        mend = "Set the number of runs with repeats= and warmup=."
        raise TypeError(
            f"benchmark passes its arguments to the function: {error}. {mend}"
        ) from None


def _function_sampler(
    function: Callable[..., object], arguments: Sequence[object], keywords: dict[str, object]
) -> _Sampler:
    _check_arguments(function, arguments, keywords)

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            function(*arguments, **keywords)
        _core.sync_all()  # What the function has queued is part of its time.
        return (time.perf_counter() - start) / calls

    _core.sync_all()
    return lambda samples, calls: [sample(calls) for _ in range(samples)]


def _sampler(target: Any, arguments: Sequence[object], keywords: dict[str, object]) -> _Sampler:
    if isinstance(target, _core.Launcher | _core.Kernel):
        return Graph().add(check_launcher(target, "benchmark"), *arguments, **keywords)._time
    if isinstance(target, Graph):
        if arguments:
            raise TypeError("a graph takes new arguments only by keyword")
        target.update(**keywords)
        return target._time
    if not callable(target):
        raise TypeError(
            f"benchmark needs a kernel[grid], a graph or a function, but got {target!r:.60}. "
            "Pass the arguments after it, as in lw.benchmark(kernel[grid], x, out)."
        )
    return _function_sampler(target, arguments, keywords)


def _warm_up(sample: _Sampler) -> None:
    sample(1, 1)  # It may compile, which warms nothing.
    end = time.perf_counter() + _WARMUP_SECONDS
    while time.perf_counter() < end:
        sample(1, 1)


def _measure_for_a_while(sample: _Sampler) -> Timing:
    end = time.perf_counter() + _SECONDS
    (first,) = sample(1, 1)
    calls = math.ceil(_SHORTEST_SAMPLE_SECONDS / max(first, 1e-8))
    samples = [first] if calls == 1 else []
    while len(samples) < _FEWEST_SAMPLES or time.perf_counter() < end:
        samples += sample(1, calls)
    return Timing(tuple(samples), len(samples) * calls)


def benchmark(
    target: _core.Launcher | Graph | Callable[..., object],
    /,
    *arguments: object,
    repeats: int | None = None,
    warmup: int | None = None,
    **keywords: object,
) -> Timing:
    """Runs `target(*arguments, **keywords)` many times, and gives the time of one.

    A `kernel[grid]` or a graph is timed on its device, without Python's share of a launch. `warmup`
    untimed runs come before `repeats` timed ones; left out, they take about a fifth of a second.
    """
    repeats, warmup = check_count("repeats", repeats, 1), check_count("warmup", warmup, 0)
    _core.refuse_while_recording("a benchmark")
    sample = _sampler(target, arguments, keywords)
    if warmup is None:
        _warm_up(sample)
    elif warmup > 0:
        sample(1, warmup)
    if repeats is None:
        return _measure_for_a_while(sample)
    return Timing(tuple(sample(repeats, 1)), repeats)
