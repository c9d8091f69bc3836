"""The workloads of families.py on Lanewise: as operations on arrays, and as thread kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks import families, kernels
from benchmarks.harness import Trial
from examples import layer_norm


@lw.fuse
def _swiglu(gate: Any, up: Any) -> Any:
    return lw.nn.silu(gate) * up


@lw.fuse
def _diffuse(plate: Any) -> Any:
    inner = plate[1:-1, 1:-1]
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    changed = inner + families.RATE * (around - 4 * inner)
    middle = lw.concat([plate[1:-1, :1], changed, plate[1:-1, -1:]], 1)
    return lw.concat([plate[:1], middle, plate[-1:]], 0)


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "layer_norm": lambda x, gain, bias: lw.nn.layer_norm(x, gain.shape, gain, bias),
    "swiglu": _swiglu,
    "attention": lw.nn.attention,
    "int8_matvec": lambda weights, x, scales: lw.nn.linear_int8(x, weights, scales),
    "conv2d": partial(lw.nn.conv2d, padding=1),
    "transpose": lambda x: x.T.contiguous(),
    "stencil": _diffuse,
}

_IN_THREADS: dict[str, Callable[..., Any]] = {
    "layer_norm": layer_norm.layer_norm,
    "swiglu": lambda gate, *others: kernels.swiglu[gate.size](gate, *others),
    "int8_matvec": lambda w, *others: kernels.int8_matvec[len(w)](w, *others, COLS=w.shape[1]),
}


def in_threads(name: str, arrays: list[np.ndarray]) -> Trial | None:
    """The other workloads have their thread kernels in classics/."""
    if name not in _IN_THREADS:
        return None
    out = families.output(name)
    return Trial(partial(_IN_THREADS[name], *arrays, out), out)


def prepare(name: str, arrays: list[np.ndarray]) -> Trial:
    return Trial(partial(_ON_ARRAYS[name], *map(lw.tensor, arrays)))
