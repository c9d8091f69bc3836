"""The workloads of families.py in PyTorch, JAX and NumPy, by their own operators where they can."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import frameworks
from benchmarks.families import RATE
from benchmarks.harness import Trial, require
from examples.layer_norm import EPSILON

Functions = dict[str, Callable[..., Any]]


def _change(plate: Any) -> Any:
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    return RATE * (around - 4 * plate[1:-1, 1:-1])


def _formulas(library: Any) -> Functions:
    """`library` is numpy or jax.numpy."""

    def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        return centred / library.sqrt(variance + EPSILON) * gain + bias

    def attention(q: Any, k: Any, v: Any) -> Any:
        scores = q * q.shape[-1] ** -0.5 @ k.swapaxes(1, 2)
        weights = library.exp(scores - scores.max(-1, keepdims=True))
        return weights @ v / weights.sum(-1, keepdims=True)

    return {
        "layer_norm": layer_norm,
        "swiglu": lambda gate, up: gate / (1 + library.exp(-gate)) * up,
        "attention": attention,
        "int8_matvec": lambda weights, x, scales: weights.astype(np.float32) @ x * scales,
        "stencil": lambda plate: plate + library.pad(_change(plate), 1),
    }


def _torch_functions() -> Functions:
    torch = require("torch")
    nn = torch.nn.functional
    return {
        "layer_norm": lambda x, gain, bias: nn.layer_norm(x, gain.shape, gain, bias, EPSILON),
        "swiglu": lambda gate, up: nn.silu(gate) * up,
        # Its fused kernel needs four axes.
        "attention": lambda q, k, v: nn.scaled_dot_product_attention(q[None], k[None], v[None]),
        "int8_matvec": lambda weights, x, scales: (weights.float() * x).sum(-1) * scales,
        "conv2d": lambda image, filters: nn.conv2d(image, filters, padding=1),
        "transpose": lambda x: x.T.contiguous(),
        "stencil": lambda plate: plate + nn.pad(_change(plate), (1, 1, 1, 1)),
    }


def torch_eager(name: str, arrays: list[np.ndarray]) -> Trial:
    functions = _torch_functions()
    functions["int8_matvec"] = lambda weights, x, scales: weights.float() @ x * scales
    return frameworks.call_torch(functions[name], arrays)


def torch_compile(name: str, arrays: list[np.ndarray]) -> Trial:
    return frameworks.call_torch_compiled(_torch_functions()[name], arrays)


def jax_jit(name: str, arrays: list[np.ndarray]) -> Trial:
    jax = require("jax")
    functions: Functions = {
        **_formulas(jax.numpy),
        "conv2d": lambda image, filters: jax.lax.conv(image[None], filters, (1, 1), "SAME"),
        "transpose": lambda x: x.T,
    }
    return frameworks.call_jax(functions[name], arrays)


def _convolve(image: np.ndarray, filters: np.ndarray) -> np.ndarray:
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, image.shape[1:], (1, 2))
    return np.tensordot(filters, windows, 3)


def numpy_plain(name: str, arrays: list[np.ndarray]) -> Trial:
    functions: Functions = {
        **_formulas(np),
        "conv2d": _convolve,
        "transpose": lambda x: np.ascontiguousarray(x.T),
    }
    return Trial(partial(functions[name], *arrays))
