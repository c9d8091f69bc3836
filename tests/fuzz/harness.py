"""Runs one case on `sim` and on each CPU width or other device, and says whether they agree.

It needs only NumPy and Lanewise, because a failure's script holds a copy of it.
"""

import contextlib
import ctypes
import io
import mmap
import os
import warnings
from dataclasses import dataclass

import numpy as np

import lanewise as lw

# Transcendental functions are within 4 ulp of the truth, and the simulator within 1.
TOLERATED_ULPS = 5
CPU_WIDTHS = ("avx512", "avx2", "sse", "neon")


@dataclass
class Storage:
    """An allocation. A fence is a page that cannot be touched, flush "before" or "after" it."""

    dtype: str
    size: int
    fill: str
    seed: int
    fence: str | None = None
    approximate: bool = False


@dataclass
class View:
    """A tensor argument. Its offset and strides count elements."""

    storage: str
    offset: int
    shape: tuple
    strides: tuple


@dataclass
class Launch:
    grid: tuple
    threads: tuple
    storages: dict
    arguments: dict


@dataclass
class Case:
    source: str  # Defines `kernel`, and any helpers.
    math: str
    bounds: str
    launches: list
    may_raise: str | None = None  # The class of the error that it was written to provoke.


@dataclass
class Verdict:
    """`kind` is "agree" or "unsupported", or says what went wrong."""

    kind: str
    device: str = ""
    detail: str = ""


@dataclass
class _Outcome:
    error: Exception | None
    memory: dict
    printed: list


def _is_float(dtype):
    return dtype.kind not in "biu"


def _edge_values(dtype):
    if not _is_float(dtype):
        limits = np.iinfo(dtype)
        near = [0, 1, -1, 2, 255, 256, 2**15, 2**24 + 1, 2**31 - 1, 2**31, -(2**31), 2**32, 2**63]
        near += [limits.min, limits.min + 1, limits.max, limits.max - 1]
        return np.array([each for each in near if limits.min <= each <= limits.max], dtype)
    sizes = [0.0, 0.5, 1.0, 1.5, 2.5, 6e-8, 1e-40, 5e-324, 65504.0, 65520.0, 2.0**24, 2.0**31]
    sizes += [2.0**32, 2.0**63, 2.0**64, 3.4e38, 1.7e308, np.inf, np.nan]
    return np.array([*sizes, *(-each for each in sizes)]).astype(dtype)


def _contents(storage):
    dtype, size = getattr(lw, storage.dtype).numpy, storage.size
    random = np.random.default_rng(storage.seed)
    if storage.fill == "zero":
        return np.zeros(size, dtype)
    if dtype.kind == "b":
        return random.random(size) < 0.5
    if storage.fill == "small":
        return random.integers(0 if dtype.kind == "u" else -8, 9, size).astype(dtype)
    if _is_float(dtype):
        values = (random.standard_normal(size) * 4.0 ** random.integers(-1, 4, size)).astype(dtype)
    else:
        values = (random.integers(-(2**63), 2**63, size) >> random.integers(0, 64, size)).astype(
            dtype
        )
    if storage.fill == "edges":
        edges = _edge_values(dtype)
        chosen = random.random(size) < random.choice([0.02, 0.3])
        values[chosen] = edges[random.integers(len(edges), size=chosen.sum())]
    return values


_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _allocate(contents, fence):
    if fence is None:
        return contents.copy()
    page = mmap.PAGESIZE
    inner = -(-contents.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        if _mprotect(memory.ctypes.data + offset, page, 0) != 0:
            raise OSError("mprotect failed")
    first = page if fence == "before" else page + inner - contents.nbytes
    array = memory[first : first + contents.nbytes].view(contents.dtype)
    array[:] = contents
    return array


def _as_array(view, memory):
    storage = memory[view.storage]
    if 0 in view.shape:
        return storage[:0].reshape(view.shape)
    strides = [stride * storage.itemsize for stride in view.strides]
    offset = view.offset * storage.itemsize
    return np.ndarray(view.shape, storage.dtype, storage.view(np.uint8), offset, strides)


def _run(kernel, launch, contents, device):
    memory = {name: _allocate(contents[name], each.fence) for name, each in launch.storages.items()}
    arguments = {
        name: _as_array(value, memory) if isinstance(value, View) else value
        for name, value in launch.arguments.items()
    }
    if device in CPU_WIDTHS:
        os.environ["LANEWISE_CPU"], device = device, "cpu"
    error, printed = None, io.StringIO()
    try:
        with lw.device(device), contextlib.redirect_stdout(printed):
            kernel[launch.grid, launch.threads](**arguments)
    except Exception as raised:
        error = raised
    return _Outcome(error, memory, sorted(printed.getvalue().splitlines()))


def _differences(expected, actual, math, approximate):
    """Any NaN equals any other. Default math may regroup, which can turn the sign of a zero."""
    bits = f"u{expected.itemsize}"
    differs = expected.view(bits) != actual.view(bits)
    if not _is_float(expected.dtype) or not differs.any():
        return differs
    wanted, got = expected.astype(np.float64), actual.astype(np.float64)
    differs &= ~(np.isnan(wanted) & np.isnan(got))
    if math == "fast":
        differs &= wanted != got
    if approximate:
        distance = np.abs(expected.view(bits).astype(object) - actual.view(bits).astype(object))
        differs &= (distance > TOLERATED_ULPS) | np.isnan(wanted) | np.isnan(got)
    return differs


def _outside_views(launch, name):
    positions = {name: np.arange(launch.storages[name].size)}
    outside = np.ones(launch.storages[name].size, bool)
    for view in launch.arguments.values():
        if isinstance(view, View) and view.storage == name:
            outside[_as_array(view, positions)] = False
    return outside


def _describe(error):
    return "no error" if error is None else f"{type(error).__name__}: {error}"


def _is_beyond(device, case, error):
    """Metal has no doubles, and no atomics on 64 bits."""
    is_refusal = device.startswith("metal") and isinstance(error, lw.DeviceError)
    return is_refusal and any(
        dtype in error.cause and dtype in repr(case) for dtype in ("Float64", "Int64")
    )


def _compare(case, launch, expected, actual):
    """The kind of the disagreement and its details, or None."""
    if type(expected.error) is not type(actual.error):
        return "error", f"got {_describe(actual.error)}\nwhere sim gave {_describe(expected.error)}"
    for name, storage in launch.storages.items():
        wanted, got = expected.memory[name], actual.memory[name]
        differs = _differences(wanted, got, case.math, storage.approximate)
        if expected.error is not None:
            # After an error the outputs are unspecified, but what lies round them is not.
            differs &= _outside_views(launch, name)
        if differs.any():
            positions = np.flatnonzero(differs)
            shown = positions[:8]
            return "mismatch", (
                f"{name} differs in {len(positions)} elements\n"
                f"offsets: {(shown - launch.arguments[name].offset).tolist()}\n"
                f"sim:     {wanted[shown].tolist()}\ngot:     {got[shown].tolist()}"
            )
    if expected.error is None and expected.printed != actual.printed:
        return "mismatch", f"prints differ\nsim: {expected.printed}\ngot: {actual.printed}"
    return None


def check(case, widths, announce=lambda device: None):
    """Calls `announce` with each device before it runs, so that a crash can be laid at its door."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", lw.DivisionByZeroWarning)
        announce("sim")
        kernel = lw.kernel_from_source(case.source, math=case.math, bounds=case.bounds)
        runs = []
        for launch in case.launches:
            contents = {name: _contents(storage) for name, storage in launch.storages.items()}
            expected = _run(kernel, launch, contents, "sim")
            if expected.error is not None and type(expected.error).__name__ != case.may_raise:
                return Verdict("refused", "sim", _describe(expected.error))
            runs.append((launch, contents, expected))

        for width in widths:
            announce(width)
            for number, (launch, contents, expected) in enumerate(runs, 1):
                actual = _run(kernel, launch, contents, width)
                if _is_beyond(width, case, actual.error):
                    return Verdict("unsupported", width, actual.error.cause)
                if found := _compare(case, launch, expected, actual):
                    return Verdict(found[0], width, f"{found[1]}\nin launch {number}")
        errors = {type(expected.error).__name__ for _, _, expected in runs if expected.error}
        return Verdict("agree", detail=" ".join(sorted(errors)))
