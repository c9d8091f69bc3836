"""The workloads as loops that Numba compiles, in parallel and with fast math."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy import float32, ndarray

from benchmarks import workloads
from benchmarks.harness import Trial, require
from benchmarks.workloads import EPSILON


def compile_loop(
    loop: Callable[..., None], parallel: bool = True, cache: bool = False
) -> Callable[..., None]:
    compiler = require("numba").njit(
        parallel=parallel, fastmath=True, error_model="numpy", cache=cache
    )
    return cast(Callable[..., None], compiler(loop))


def _loops(
    prange: Callable[[int], range], half: int, group_bytes: int
) -> dict[str, Callable[..., None]]:
    """Numba treats the two sizes as constants, as Lanewise does its constexpr parameters."""

    def add(x: ndarray, y: ndarray, out: ndarray) -> None:
        for i in prange(x.size):
            out[i] = x[i] + y[i]

    def gelu(x: ndarray, out: ndarray) -> None:
        for i in prange(x.size):
            v = x[i]
            argument = float32(0.7978845608) * (v + float32(0.044715) * v * v * v)
            out[i] = float32(0.5) * v * (float32(1) + np.tanh(argument))

    def rms_norm(x: ndarray, gain: ndarray, out: ndarray) -> None:
        for row in prange(x.shape[0]):
            squares = float32(0)
            for i in range(gain.size):
                squares += x[row, i] * x[row, i]
            factor = float32(1) / np.sqrt(squares / float32(gain.size) + float32(EPSILON))
            for i in range(gain.size):
                out[row, i] = x[row, i] * factor * gain[i]

    def softmax(x: ndarray, out: ndarray) -> None:
        for row in prange(x.shape[0]):
            top = x[row].max()
            total = float32(0)
            for i in range(x.shape[1]):
                out[row, i] = np.exp(x[row, i] - top)
                total += out[row, i]
            for i in range(x.shape[1]):
                out[row, i] /= total

    def rope(q: ndarray, cos: ndarray, sin: ndarray, out: ndarray) -> None:
        for head in prange(q.shape[0]):
            for token in range(q.shape[1]):
                for i in range(half):
                    low, high = q[head, token, i], q[head, token, i + half]
                    out[head, token, i] = low * cos[token, i] - high * sin[token, i]
                    out[head, token, i + half] = low * sin[token, i] + high * cos[token, i]

    def int4_matvec(packed: ndarray, vector: ndarray, scales: ndarray, out: ndarray) -> None:
        for row in prange(packed.shape[0]):
            dot = float32(0)
            for group in range(scales.shape[1]):
                part = float32(0)
                for offset in range(group_bytes):
                    at = group * group_bytes + offset
                    even = float32(packed[row, at] & 15) - float32(8)
                    odd = float32(packed[row, at] >> 4) - float32(8)
                    part += even * vector[2 * at] + odd * vector[2 * at + 1]
                dot += part * scales[row, group]
            out[row] = dot

    loops: list[Callable[..., None]] = [add, gelu, rms_norm, softmax, rope, int4_matvec]
    return {"launch": add} | {each.__name__: each for each in loops}


def prepare(name: str, arrays: list[ndarray]) -> Trial | None:
    if name in workloads.ON_ARRAYS:
        return None
    width = arrays[0].shape[-1]
    loops = _loops(require("numba").prange, width // 2, width // arrays[-1].shape[-1])
    function = compile_loop(loops[name], parallel=name != "launch")
    arguments = (*arrays, workloads.output(name, arrays))
    return Trial(lambda: function(*arguments), arguments[-1])
