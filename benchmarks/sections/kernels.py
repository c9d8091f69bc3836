"""benchmarks/kernels.py, fused.py and matmul, beside every other way to compute the same."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.contenders import frameworks, hand_tuned, numba_loops, ours, pocl
from benchmarks.harness import Section, Trial, check_and_time

Prepare = Callable[[str, list[np.ndarray]], Trial | None]

_CONTENDERS: dict[str, Prepare] = {
    "lanewise": ours.prepare,
    "torch_eager": frameworks.torch_eager,
    "torch_compile": frameworks.torch_compile,
    "jax_jit": frameworks.jax_jit,
    "numpy": frameworks.numpy_plain,
    "numba": numba_loops.prepare,
    "pocl": pocl.prepare,
    "hand_tuned": hand_tuned.prepare,
}


def _measure(prepare: Prepare, name: str) -> float | None:
    arrays = workloads.inputs(name, workloads.SIZES[name])
    trial = prepare(name, arrays)
    return None if trial is None else check_and_time(trial, workloads.expected(name, arrays))


SECTION = Section(
    title="a launch of 16 elements, thread kernels with bounds checks on, and array programs",
    unit="us",
    rows=list(workloads.SIZES),
    contenders={name: partial(_measure, prepare) for name, prepare in _CONTENDERS.items()},
)
