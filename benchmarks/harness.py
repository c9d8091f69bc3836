"""What a section of the benchmark is, and how one figure is taken."""

import importlib
import importlib.util
import math
import os
import pickle
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

_HALF_TOLERANCES = {"float16": 3e-3, "bfloat16": 1e-2}
_CHECKED_AT_ONCE = 1 << 16
_MOST_RANDOM_NUMBERS = 4_194_319  # A prime, so that no two rows repeat each other.

# What a run tells the processes of its contenders.
SECONDS_VARIABLE = "LANEWISE_BENCH_SECONDS"
FOLDER_VARIABLE = "LANEWISE_BENCH_FOLDER"

# Checks the result of a row and gives its time in seconds, or None if it does not take part.
Contender = Callable[[str], float | None]


@dataclass(frozen=True)
class Section:
    """A table of times. The first contender is the one that the others are compared with."""

    title: str
    unit: str  # "us", "ms" or "s", "MB" for a table of bytes, or "%" for one of shares
    rows: Sequence[str]
    contenders: Mapping[str, Contender]
    # Otherwise a contender has one process for all its rows. Each process has an empty cache.
    process_per_row: bool = False
    geometric_mean: bool = False
    # A last column gives the least of these contenders' figures, over that of the first contender.
    peers: Sequence[str] = ()
    environments: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By contender.
    units: Mapping[str, str] = field(default_factory=dict)  # Of contenders that have their own.
    groups: Mapping[str, str] = field(default_factory=dict)  # By row. Each has a geometric mean.
    # A column says which peer the lead is over. On the page it stands for the peers' own columns.
    names_fastest: bool = False
    spread: bool = False  # A last column gives each row's largest figure over its least.

    def unit_of(self, contender: str) -> str:
        return self.units.get(contender, self.unit)


class UnavailableError(Exception):
    """A contender cannot run on this machine. That leaves a gap in the table, but is no failure."""


def require(package: str, command: str = "") -> Any:
    """Import a peer's package, which need not be installed."""
    if importlib.util.find_spec(package.partition(".")[0]) is None:
        raise UnavailableError(f"not installed: {command or f'pip install {package}'}")
    return importlib.import_module(package)


@dataclass(frozen=True)
class Trial:
    """Work that is ready to time. Its result is `output`, or without one, what `run` returns."""

    run: Callable[[], Any]
    output: Any = None

    def result(self) -> Any:
        """Run once, and give the result, or a tuple of them, as NumPy's."""
        returned = self.run()
        return _as_numpy(returned if self.output is None else self.output)


def _as_numpy(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_as_numpy, result))
    if str(result.dtype) == "torch.bfloat16":  # It has no `numpy()`.
        return result.float().numpy().astype(ml_dtypes.bfloat16)
    return np.asarray(result.numpy() if hasattr(result, "numpy") else result)


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, so that the allocator's luck favours no contender."""
    raw = np.empty(array.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def normal(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Float32 noise. Millions of elements repeat the first few, as drawing them all is slow."""
    count = math.prod(shape)
    drawn = random.standard_normal(min(count, _MOST_RANDOM_NUMBERS), np.float32)
    return np.resize(drawn, shape)


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """An expected result, which only the first contender of a run has to compute."""
    if FOLDER_VARIABLE not in os.environ:
        return compute()
    path = Path(os.environ[FOLDER_VARIABLE], key)
    if not path.exists():
        partial = path.with_name("partial")
        with partial.open("wb") as file:
            pickle.dump(_narrowed(compute()), file, pickle.HIGHEST_PROTOCOL)
        partial.replace(path)
    with path.open("rb") as file:
        return pickle.load(file)


def _narrowed(expected: Any) -> Any:
    if isinstance(expected, tuple):
        return tuple(map(_narrowed, expected))
    return expected.astype(np.float32) if expected.dtype == np.float64 else expected


def check(result: Any, expected: Any, outliers: float = 0) -> None:
    """Integers must be equal, and floats within 1e-4 of the largest expected value, or for halves
    within their rounding. Both may be tuples. `outliers` is the share that may be further off."""
    if isinstance(expected, tuple):
        for part, expected_part in zip(result, expected, strict=True):
            check(part, expected_part, outliers)
        return
    share = _HALF_TOLERANCES.get(result.dtype.name, 1e-4)
    largest = max(expected.max(), -expected.min()) if expected.dtype.kind == "f" else 0
    tolerance = share * largest
    flat, wanted = result.reshape(expected.shape).ravel(), expected.ravel()
    parts = (slice(at, at + _CHECKED_AT_ONCE) for at in range(0, flat.size, _CHECKED_AT_ONCE))
    error, wrong = 0.0, 0
    for part in parts:
        errors = np.abs(flat[part].astype(np.float64) - wanted[part])
        error = np.maximum(error, errors.max())
        is_wrong = errors > tolerance if tolerance else flat[part] != wanted[part]
        wrong += int(np.count_nonzero(is_wrong))
    if np.isnan(error) or wrong > outliers * flat.size:
        raise AssertionError(f"wrong result: off by {error:.3g}, where {tolerance:.3g} is allowed")


def time_once(run: Callable[[], object], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def median_time(run: Callable[[], object]) -> float:
    """The median time of a call. Brief calls are timed in batches, to hide the clock's own cost."""
    first = time_once(run)
    calls = 200 if first < 1e-3 and min(first, time_once(run)) < 2e-5 else 1
    times: list[float] = []
    end = time.perf_counter() + float(os.environ.get(SECONDS_VARIABLE, "0.25"))
    while time.perf_counter() < end or len(times) < (3 if first > 0.1 else 5):
        times.append(time_once(run, calls))
    return statistics.median(times)


def check_and_time(trial: Trial, expected: Any, outliers: float = 0) -> float:
    check(trial.result(), expected, outliers)
    time.sleep(0.1)  # The BLAS threads that computed `expected` spin for a while.
    return median_time(trial.run)


def compile_time(trial: Trial, expected: np.ndarray, outliers: float = 0) -> float:
    """How much longer the first run takes than the second."""
    start = time.perf_counter()
    result = trial.result()
    first = time.perf_counter() - start
    check(result, expected, outliers)
    return first - time_once(trial.run)
