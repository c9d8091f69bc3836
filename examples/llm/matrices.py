"""Matrices of weights in each format. Those of floats are multiplied by `lw.nn.linear`."""

import functools
from collections.abc import Callable, Iterable
from typing import Annotated

import numpy as np

import lanewise as lw
from examples.llm.layers import Rows
from examples.llm.quantized import QuantizedMatrix

Tokens = Annotated[lw.Tensor, lw.Int64, lw.dynamic]
Fixed = Annotated[lw.Tensor, lw.static, lw.static]


@lw.fuse
def look_up(tokens: Tokens, weights: Fixed, out: Rows) -> None:
    out[...] = lw.nn.embedding(tokens, weights)


@lw.fuse
def project_batch(x: Rows, weights: Fixed, out: Rows, accumulate: bool) -> None:
    out[...] = lw.nn.linear(x, weights, out if accumulate else None)


@lw.fuse
def project_token(x: Fixed, weights: Fixed, out: Fixed, accumulate: bool) -> None:
    """A GPU multiplies one row in another way than many, so it must know the count."""
    project_batch(x, weights, out, accumulate)


class FloatMatrix:
    """`parts` gives its rows, some at a time."""

    def __init__(
        self, parts: Iterable[np.ndarray], rows: int, columns: int, dtype: lw.DType
    ) -> None:
        self._weights = lw.empty((rows, columns), dtype=dtype)
        self.bytes = self._weights.size * self._weights.itemsize
        first = 0
        for part in parts:
            self._weights[first : first + len(part)] = lw.tensor(part)
            first += len(part)

    def look_up(self, tokens: lw.Tensor, out: lw.Tensor) -> None:
        look_up(tokens, self._weights, out)

    def project(self, x: lw.Tensor, out: lw.Tensor, accumulate: bool = False) -> None:
        project = project_token if len(x) == 1 else project_batch
        project(x, self._weights, out, accumulate)


Matrix = FloatMatrix | QuantizedMatrix

FORMATS: dict[str, Callable[[Iterable[np.ndarray], int, int], Matrix]] = {
    "float32": functools.partial(FloatMatrix, dtype=lw.Float32),
    "bfloat16": functools.partial(FloatMatrix, dtype=lw.BFloat16),
    "int8": functools.partial(QuantizedMatrix, bits=8),
    "int4": functools.partial(QuantizedMatrix, bits=4),
}
