"""Workloads of other families than those of workloads.py: inputs, results and work."""

from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.workloads import FLOPS_OF_A_FUNCTION, Prepare
from examples import conv2d, flash_attention, layer_norm, stencil

RATE = 0.2  # Of the stencil's diffusion.

SHAPES: dict[str, list[tuple[int, ...]]] = {
    "layer_norm": [(256, 4096), (4096,), (4096,)],
    "swiglu": [(128, 11008), (128, 11008)],
    "attention": [(4, 512, 64)] * 3,
    "int8_matvec": [(4096, 4096), (4096,), (4096,)],  # weights, a vector, a scale for each row
    "conv2d": [(16, 128, 128), (16, 16, 3, 3)],
    "transpose": [(1500, 2000)],
    "stencil": [(1500, 2000)],
}


def inputs(name: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    first, *others = SHAPES[name]
    data: np.ndarray
    if name == "int8_matvec":
        data = random.integers(-128, 128, first, np.int8)
    else:
        data = harness.normal(random, *first)
    arrays = [data, *(harness.normal(random, *shape) for shape in others)]
    return [harness.aligned(array) for array in arrays]


def expected(name: str, arrays: list[np.ndarray]) -> Any:
    first, *others = arrays
    match name:
        case "layer_norm":
            return layer_norm.reference(*arrays)
        case "swiglu":
            return first / (1 + np.exp(-first.astype(np.float64))) * others[0]
        case "attention":
            return flash_attention.reference(*arrays)
        case "int8_matvec":
            return first.astype(np.float64) @ others[0] * others[1]
        case "conv2d":
            return conv2d.reference(*arrays)
        case "transpose":
            return first.T
        case "stencil":
            return stencil.reference(first, RATE)
    raise KeyError(name)


def output(name: str) -> np.ndarray:
    """Room for the result, holding what fails the check."""
    first = SHAPES[name][0]
    shape = {"int8_matvec": first[:1], "transpose": first[::-1]}.get(name, first)
    return harness.aligned(np.full(shape, np.nan, np.float32))


def measure(prepare: Prepare, name: str) -> float | None:
    arrays = inputs(name)
    trial = prepare(name, arrays)
    if trial is None:
        return None
    return harness.check_and_time(trial, harness.remembered(name, lambda: expected(name, arrays)))


def work(name: str) -> tuple[float, float]:
    """The formula's arithmetic, and the bytes that it must read and write."""
    arrays = inputs(name)
    shape = arrays[0].shape
    for_each_element = {
        "layer_norm": 8,
        "swiglu": 2 + FLOPS_OF_A_FUNCTION,
        "attention": 4 * SHAPES["attention"][0][1],
        "int8_matvec": 2,
        "conv2d": 2 * arrays[-1].size // shape[0],
        "stencil": 7,
    }.get(name, 0)
    moved = sum(array.nbytes for array in (*arrays, output(name)))
    return for_each_element * arrays[0].size, moved
