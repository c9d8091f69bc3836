"""Inputs for the kernels of kernels.py, and one formula each for NumPy, PyTorch and JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import aligned

EPSILON = 1e-5

SIZES = {
    "launch": (16,),
    "add": (1 << 24,),
    "gelu": (1 << 22,),
    "rms_norm": (128, 4096),
    "softmax": (256, 1024),
    "rope": (32, 256, 128),  # heads, tokens, a head's width
    "int4_matvec": (4096, 4096, 128),  # rows, columns, columns that share a scale
}


def inputs(name: str, size: tuple[int, ...]) -> list[np.ndarray]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    match name:
        case "launch" | "add":
            arrays = [normal(*size), normal(*size)]
        case "gelu" | "softmax":
            arrays = [normal(*size)]
        case "rms_norm":
            arrays = [normal(*size), normal(size[1])]
        case "rope":
            angle = normal(size[1], size[2] // 2)
            arrays = [normal(*size), np.cos(angle), np.sin(angle)]
        case "int4_matvec":
            rows, cols, group = size
            packed = random.integers(0, 256, (rows, cols // 2), np.uint8)
            arrays = [packed, normal(cols), normal(rows, cols // group) * 0.02]
        case _:
            raise KeyError(name)
    return [aligned(array) for array in arrays]


def output(name: str, arrays: list[np.ndarray]) -> np.ndarray:
    """Room for the result, holding NaN so that an element left unwritten fails the check."""
    shape = arrays[0].shape[:1] if name == "int4_matvec" else arrays[0].shape
    return aligned(np.full(shape, np.nan, np.float32))


def formula(name: str, library: Any, to_float: Callable[[Any], Any]) -> Callable[..., Any]:
    """`library` is numpy, torch or jax.numpy, and `to_float` converts one of its arrays."""

    def add(a: Any, b: Any) -> Any:
        return a + b

    def gelu(x: Any) -> Any:
        return 0.5 * x * (1 + library.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    def rms_norm(x: Any, gain: Any) -> Any:
        return x / library.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gain

    def softmax(x: Any) -> Any:
        weights = library.exp(x - library.amax(x, -1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def rope(q: Any, cos: Any, sin: Any) -> Any:
        half = q.shape[-1] // 2
        low, high = q[..., :half], q[..., half:]
        return library.concatenate([low * cos - high * sin, low * sin + high * cos], -1)

    def int4_matvec(packed: Any, vector: Any, scales: Any) -> Any:
        even = (to_float(packed & 15) - 8) * vector[0::2]
        odd = (to_float(packed >> 4) - 8) * vector[1::2]
        return ((even + odd).reshape(*scales.shape, -1).sum(-1) * scales).sum(-1)

    formulas: list[Callable[..., Any]] = [add, gelu, rms_norm, softmax, rope, int4_matvec]
    return ({"launch": add} | {each.__name__: each for each in formulas})[name]


def expected(name: str, arrays: list[np.ndarray]) -> np.ndarray:
    """The result in float64."""
    wide = [array if array.dtype == np.uint8 else array.astype(np.float64) for array in arrays]
    return np.asarray(formula(name, np, lambda array: array.astype(np.float64))(*wide))
