"""What surrounds a kernel: launching, replaying, importing, loading and defining it."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks import kernels, workloads
from benchmarks.contenders import ours
from benchmarks.harness import Section, Trial, check, check_and_time, compile_time, require

_SMALL = 16
_GRAPH_LAUNCHES = 100
# Large enough that both libraries use their thread pools.
_ALTERNATING_SIZES = {"alternate_256k": 1 << 18, "alternate_4m": 1 << 22}
_PROCESSES = 5
_CACHED_KERNELS = ("add", "gelu", "rms_norm", "softmax", "rope", "int4_matvec")

_IMPORT_SCRIPT = """
import time, numpy
start = time.perf_counter()
import lanewise
print(time.perf_counter() - start)
"""
_FIRST_LAUNCH_SCRIPT = (
    "from benchmarks.sections import runtime; print(runtime.slowest_first_launch())"
)


def _inputs(size: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.random.default_rng(0).standard_normal((2, size), np.float32)
    return first, second


def _our_add(size: int) -> Trial:
    x, y = map(lw.tensor, _inputs(size))
    out = lw.zeros(size)
    return Trial(lambda: kernels.add[size](x, y, out), out)


def _torch_add(size: int) -> Trial:
    torch = require("torch")
    x, y = map(torch.tensor, _inputs(size))
    out = torch.zeros(size)
    return Trial(lambda: torch.add(x, y, out=out), out)


def _time_add(trial: Trial, size: int = _SMALL) -> float:
    return check_and_time(trial, np.add(*_inputs(size)))


def _tuned_launch() -> float:
    @lw.autotune([lw.Config(BLOCK=4), lw.Config(BLOCK=16)], key=["A"])
    @lw.kernel
    def add(A: Any, B: Any, Out: Any, BLOCK: lw.constexpr) -> None:
        for first in range(0, _SMALL, BLOCK):
            for i in range(first, first + BLOCK):
                Out[i] = A[i] + B[i]

    x, y = map(lw.tensor, _inputs(_SMALL))
    out = lw.zeros(_SMALL)
    return _time_add(Trial(lambda: add[1](x, y, out), out))


def _graph_replay() -> float:
    """A chain in which each launch reads what the one before it wrote, timed from Python."""
    first, step = _inputs(_SMALL)
    addend, current = lw.tensor(step), lw.tensor(first)
    with lw.graph() as graph:
        for _ in range(_GRAPH_LAUNCHES):
            following = lw.zeros(_SMALL)
            kernels.add[_SMALL](current, addend, following)
            current = following
    expected = first + _GRAPH_LAUNCHES * step
    return check_and_time(Trial(graph.run, current), expected) / _GRAPH_LAUNCHES


def _alternating(size: int) -> float:
    our_add, torch_add = _our_add(size), _torch_add(size)
    check(torch_add.result(), np.add(*_inputs(size)))
    both = Trial(lambda: (torch_add.run(), our_add.run()), our_add.output)
    return _time_add(both, size)


def _in_new_processes(script: str) -> float:
    """The median of what the script prints, after one run that fills every cache."""
    command = [sys.executable, "-c", script]
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, whatever this checkout's settings are.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        outputs = [subprocess.check_output(command, env=environment) for _ in range(1 + _PROCESSES)]
    return statistics.median(map(float, outputs[1:]))


def slowest_first_launch() -> float:
    """How much longer than its second a kernel's first launch takes, once LLVM is loaded."""
    ours.start_compiler()
    slowest = 0.0
    for name in _CACHED_KERNELS:
        arrays = workloads.inputs(name, workloads.SIZES[name])
        seconds = compile_time(ours.prepare(name, arrays), workloads.expected(name, arrays))
        slowest = max(slowest, seconds)
    return slowest


def _redefinition() -> float:
    x, y = map(lw.tensor, _inputs(_SMALL))
    out = lw.zeros(_SMALL)

    def define_and_launch() -> None:
        @lw.kernel
        def add(A: Any, B: Any, Out: Any) -> None:
            i = lw.program_id(0)
            Out[i] = A[i] + B[i]

        add[_SMALL](x, y, out)

    return _time_add(Trial(define_and_launch, out))


def _allowed_alternating(size: int) -> float:
    return 1.3 * (_time_add(_our_add(size), size) + _time_add(_torch_add(size), size))


# For each row, the most that it may take, and what it does take.
_ROWS: dict[str, tuple[Callable[[], float], Callable[[], float]]] = {
    "launch": (lambda: _time_add(_torch_add(_SMALL)), lambda: _time_add(_our_add(_SMALL))),
    "tuned_launch": (lambda: _time_add(_torch_add(_SMALL)), _tuned_launch),
    "graph_replay": (lambda: _time_add(_torch_add(_SMALL)) / 4, _graph_replay),
    **{
        row: (partial(_allowed_alternating, size), partial(_alternating, size))
        for row, size in _ALTERNATING_SIZES.items()
    },
    "import": (lambda: 50e-3, lambda: _in_new_processes(_IMPORT_SCRIPT)),
    "second_process": (lambda: 10e-3, lambda: _in_new_processes(_FIRST_LAUNCH_SCRIPT)),
    "redefinition": (lambda: 1e-3, _redefinition),
}

SECTION = Section(
    title="overheads, beside the most that each may take (see docs/internals/development.md)",
    unit="us",
    rows=list(_ROWS),
    contenders={"target": lambda row: _ROWS[row][0](), "lanewise": lambda row: _ROWS[row][1]()},
    process_per_row=True,
)
