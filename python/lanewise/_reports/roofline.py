"""This machine's limits, as our own kernels measure them, and where a timed kernel lies."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._arrays.creation import ones, zeros
from lanewise._arrays.language import constexpr, program_id
from lanewise._launch.kernel import kernel
from lanewise._reports.benchmark import benchmark
from lanewise._values.dtypes import Float32
from lanewise._values.quantities import show_amount, show_size, show_time

# Larger than the last cache of most processors.
_MEMORY_BYTES = 256 << 20
_SMALLEST_BYTES = 16 << 10
_FMA_PROGRAMS_PER_THREAD = 4096
_FMA_STEPS = 1024
_REPEATS = 9


@kernel
def _multiply_and_add(Out: Any, factor: float, steps: int, CHAINS: constexpr) -> None:
    start = Out[program_id(0)]
    a, b, c, d, e, f = start, start + 1, start + 2, start + 3, start + 4, start + 5
    for _ in range(steps):
        a, b, c = a * factor + 1, b * factor + 1, c * factor + 1
        if CHAINS == 6:
            d, e, f = d * factor + 1, e * factor + 1, f * factor + 1
    Out[program_id(0)] = (a + b + c + d + e + f) / 16


@kernel
def _scale(In: Any, Out: Any, factor: float) -> None:
    Out[program_id(0)] = In[program_id(0)] * factor


@kernel
def _sum_rows(In: Any, Out: Any, WIDTH: constexpr) -> None:
    total = 0.0
    for column in range(WIDTH):
        total += In[program_id(0) * WIDTH + column]
    Out[program_id(0)] = total


def _shortest(launcher: _core.Launcher, *arguments: object, repeats: int = _REPEATS) -> float:
    return benchmark(launcher, *arguments, warmup=2, repeats=repeats).min


# Both are kept for each target and number of threads, which decide what the launches do.
@functools.cache
def _measure_flops(target: str, threads: int) -> float:
    out = zeros(_FMA_PROGRAMS_PER_THREAD * threads, dtype=Float32, device="cpu")
    launcher = _multiply_and_add[out.size]
    # Too few chains wait for one another, and too many do not fit in the registers.
    return max(
        2
        * chains
        * _FMA_STEPS
        * out.size
        / _shortest(launcher, out, 0.5, _FMA_STEPS, chains, repeats=50)
        for chains in (3, 6)
    )


@functools.cache
def _measure_bandwidth(target: str, threads: int, size: int) -> float:
    data = ones(size // 4, dtype=Float32, device="cpu")
    half, width = data.size // 2, 1024
    sums = zeros(data.size // width, dtype=Float32, device="cpu")
    repeats = max(3, min(200, _MEMORY_BYTES // size))
    return max(
        size / _shortest(_sum_rows[sums.size], data, sums, width, repeats=repeats),
        size / _shortest(_scale[half], data[:half], data[half:], 1.0, repeats=repeats),
        2 * size / _shortest(_scale[data.size], data, data, 1.0, repeats=repeats),
    )


class Roofline(NamedTuple):
    """A timed launch under this machine's limits. Rates are per second."""

    seconds: float
    flops: float
    bytes: float
    peak_flops: float
    """Of multiplying and adding in Float32."""
    peak_bandwidth: float
    """Over `working_set` bytes, which caches may hold."""
    working_set: int
    memory_bandwidth: float

    @property
    def intensity(self) -> float:
        """Flops for each byte."""
        return self.flops / self.bytes if self.bytes else math.inf

    @property
    def limit(self) -> str:
        """Which roof is the lower one here: "bandwidth" or "arithmetic"."""
        is_waiting = self.bytes / self.peak_bandwidth > self.flops / self.peak_flops
        return "bandwidth" if is_waiting else "arithmetic"

    @property
    def efficiency(self) -> float:
        """The time that the lower roof allows, over the time taken."""
        return max(self.bytes / self.peak_bandwidth, self.flops / self.peak_flops) / self.seconds


def place(seconds: float, flops: float, moved: float, touched: float) -> Roofline:
    """Measures the roofs if need be. `touched` is the size of the launch's working set."""
    machine = _core.cpu_target().name, _core.thread_count()
    # Rounding down errs toward a faster cache, and so toward a roof that is not passed.
    working_set = min(2 ** int(math.log2(max(touched, _SMALLEST_BYTES))), _MEMORY_BYTES)
    return Roofline(
        seconds,
        flops,
        moved,
        _measure_flops(*machine),
        _measure_bandwidth(*machine, working_set),
        working_set,
        _measure_bandwidth(*machine, _MEMORY_BYTES),
    )


def describe(roofline: Roofline) -> Iterator[str]:
    """The lines that `explain` ends with."""
    rates = (
        ("arithmetic", roofline.flops, roofline.peak_flops, "flop/s", "in Float32"),
        (
            "bandwidth",
            roofline.bytes,
            roofline.peak_bandwidth,
            "B/s",
            f"over {show_size(roofline.working_set)}",
        ),
    )
    yield f"In {show_time(roofline.seconds)}, against this machine's measured peaks:"
    for name, amount, peak, unit, condition in rates:
        rate = amount / roofline.seconds
        bar = "#" * min(20, round(20 * rate / peak))
        figures = f"{show_amount(rate, unit)} of {show_amount(peak, unit)} {condition}"
        yield f"  {name:<10} [{bar:<20}] {rate / peak:4.0%}  {figures}"
    yield f"The lower roof is {roofline.limit}; the launch reaches {roofline.efficiency:.0%} of it."
    yield f"From main memory the bandwidth is {show_amount(roofline.memory_bandwidth, 'B/s')}."
