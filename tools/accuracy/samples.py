"""Seeded inputs that reach every path of the math functions."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from .errors import Floats
from .functions import Function

FloatType: TypeAlias = type[np.floating[Any]]


def special_values(dtype: FloatType) -> Floats:
    limits = np.finfo(dtype)
    edges = [limits.smallest_subnormal, limits.smallest_normal, limits.max, np.inf, np.nan]
    sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 2**23 + 1, 1e30, *edges], dtype)
    return np.concatenate([sizes, -sizes])


def special_combinations(dtype: FloatType, arity: int) -> list[Floats]:
    return [axis.ravel() for axis in np.meshgrid(*[special_values(dtype)] * arity)]


def mixed_values(random: np.random.Generator, dtype: FloatType, count: int) -> Floats:
    """Any bit pattern, everyday sizes, the range of `exp`, and multiples of pi / 2, shuffled."""
    limits = np.finfo(dtype)
    unit = random.uniform(-1, 1, count)
    kinds = [
        np.frombuffer(random.bytes(count * limits.bits // 8), dtype),
        unit * 1.5,
        unit * 10,
        unit * limits.maxexp * 1.2,
        unit * 2.0 ** random.integers(-30, 30, count),
        np.round(unit * 2.0 ** random.integers(1, 24, count)) * (np.pi / 2),
    ]
    values: Floats = np.choose(random.integers(len(kinds), size=count), kinds).astype(dtype)
    return values


def sample(function: Function, dtype: FloatType, count: int, seed: int = 0) -> list[Floats]:
    """`count` sets of arguments."""
    random = np.random.default_rng(seed)
    arguments = [mixed_values(random, dtype, count) for _ in range(function.arity)]
    if function.name == "pow":
        # Few random powers are finite, so half are aimed, and some of those have whole exponents.
        base, exponent = arguments
        octaves = random.uniform(-1.2, 1.1, count) * np.finfo(base.dtype).maxexp
        exponent[::2] = (octaves / np.log2(np.abs(base)))[::2]
        exponent[::4] = np.round(exponent[::4])
    return arguments
