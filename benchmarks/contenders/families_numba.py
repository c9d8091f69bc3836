"""The workloads of families.py that are natural as loops, compiled by Numba."""

from collections.abc import Callable

import numpy as np
from numpy import float32, ndarray

from benchmarks import families
from benchmarks.contenders.numba_loops import compile_loop
from benchmarks.families import RATE
from benchmarks.harness import Trial, require
from examples.layer_norm import EPSILON

_TILE = 32


def _loops(prange: Callable[[int], range]) -> dict[str, Callable[..., None]]:
    def layer_norm(x: ndarray, gain: ndarray, bias: ndarray, out: ndarray) -> None:
        for row in prange(x.shape[0]):
            total = squares = float32(0)
            for i in range(gain.size):
                total += x[row, i]
            mean = total / float32(gain.size)
            for i in range(gain.size):
                squares += (x[row, i] - mean) * (x[row, i] - mean)
            factor = float32(1) / np.sqrt(squares / float32(gain.size) + float32(EPSILON))
            for i in range(gain.size):
                out[row, i] = (x[row, i] - mean) * factor * gain[i] + bias[i]

    def swiglu(gate: ndarray, up: ndarray, out: ndarray) -> None:
        for row in prange(gate.shape[0]):
            for i in range(gate.shape[1]):
                out[row, i] = gate[row, i] / (float32(1) + np.exp(-gate[row, i])) * up[row, i]

    def int8_matvec(weights: ndarray, x: ndarray, scales: ndarray, out: ndarray) -> None:
        for row in prange(weights.shape[0]):
            dot = float32(0)
            for i in range(x.size):
                dot += float32(weights[row, i]) * x[i]
            out[row] = dot * scales[row]

    def transpose(x: ndarray, out: ndarray) -> None:
        rows, columns = x.shape
        for tile in prange((columns + _TILE - 1) // _TILE):
            for top in range(0, rows, _TILE):
                for column in range(tile * _TILE, min((tile + 1) * _TILE, columns)):
                    for row in range(top, min(top + _TILE, rows)):
                        out[column, row] = x[row, column]

    def stencil(plate: ndarray, out: ndarray) -> None:
        height, width = plate.shape
        for column in range(width):
            out[0, column], out[-1, column] = plate[0, column], plate[-1, column]
        for row in prange(height - 2):
            above, here, below, new = plate[row], plate[row + 1], plate[row + 2], out[row + 1]
            new[0], new[-1] = here[0], here[-1]
            for i in range(width - 2):
                around = above[i + 1] + below[i + 1] + here[i] + here[i + 2]
                new[i + 1] = here[i + 1] + float32(RATE) * (around - float32(4) * here[i + 1])

    loops: list[Callable[..., None]] = [layer_norm, swiglu, int8_matvec, transpose, stencil]
    return {each.__name__: each for each in loops}


def prepare(name: str, arrays: list[ndarray]) -> Trial | None:
    loop = _loops(require("numba").prange).get(name)
    if loop is None:
        return None
    function, out = compile_loop(loop), families.output(name)
    return Trial(lambda: function(*arrays, out), out)
