"""Random numbers. After `seed`, each device draws the same ones, on any number of threads.

A fused function draws new numbers at each call, and its backward pass sees the same again.
"""

from lanewise._operations.distributions import (
    bernoulli,
    categorical,
    integers,
    normal,
    permutation,
    seed,
    state,
    uniform,
)

__all__ = [
    "bernoulli",
    "categorical",
    "integers",
    "normal",
    "permutation",
    "seed",
    "state",
    "uniform",
]
