"""The examples at sizes worth timing."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.harness import Trial, aligned
from examples import (
    conv2d,
    flash_attention,
    histogram,
    layer_norm,
    mandelbrot,
    matmul_matrices,
    matmul_tiled,
    online_softmax,
    prefix_sum,
    stencil,
    top_k,
    transpose,
)


class Workload:
    """A call of an example's host function: inputs, then the output, then scalars."""

    def __init__(
        self,
        function: Callable[..., None],
        inputs: list[np.ndarray],
        expected: np.ndarray,
        *scalars: float,
    ) -> None:
        dtype = np.float32 if expected.dtype.kind == "f" else np.int32
        self.function = function
        self.expected = expected
        self.output = aligned(np.full(expected.shape, -1, dtype))
        self.arguments = [*map(aligned, inputs), self.output, *scalars]

    def trial(self) -> Trial:
        return Trial(partial(self.function, *self.arguments), self.output)


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def matmul(name: str, side: int = 512) -> Workload:
    function = {"matmul_tiled": matmul_tiled.matmul, "matmul_matrices": matmul_matrices.matmul}[
        name
    ]
    a, b = _normal(2, side, side)
    return Workload(function, [a, b], a.astype(np.float64) @ b)


def _online_softmax() -> Workload:
    x = _normal(256, 4096)
    return Workload(online_softmax.softmax, [x], online_softmax.reference(x))


def _flash_attention() -> Workload:
    q, k, v = _normal(3, 4, 512, 64)
    return Workload(flash_attention.attention, [q, k, v], flash_attention.reference(q, k, v))


def _layer_norm() -> Workload:
    inputs = [_normal(256, 4096), *_normal(2, 4096)]
    return Workload(layer_norm.layer_norm, inputs, layer_norm.reference(*inputs))


def _conv2d() -> Workload:
    inputs = [_normal(16, 128, 128), _normal(16, 16, 3, 3)]
    return Workload(conv2d.conv2d, inputs, conv2d.reference(*inputs))


def _transpose() -> Workload:
    x = _normal(1500, 2000)
    return Workload(transpose.transpose, [x], x.T)


def _histogram() -> Workload:
    data = np.random.default_rng(0).integers(0, histogram.BINS, 1 << 22, np.uint8)
    return Workload(histogram.histogram, [data], np.bincount(data, minlength=histogram.BINS))


def _prefix_sum() -> Workload:
    x = np.random.default_rng(0).integers(-100, 100, 1 << 21, np.int32)
    return Workload(prefix_sum.prefix_sum, [x], np.cumsum(x))


def _top_k() -> Workload:
    x = _normal(128, 4096)
    return Workload(top_k.top_k, [x], top_k.reference(x, 8))


def _stencil() -> Workload:
    plate, rate = _normal(1500, 2000), 0.2
    return Workload(stencil.diffuse, [plate], stencil.reference(plate, rate), rate)


def _mandelbrot() -> Workload:
    (real, imaginary), limit = mandelbrot.axes(640, 480), 200
    expected = mandelbrot.reference(real, imaginary, limit)
    return Workload(mandelbrot.mandelbrot, [real, imaginary], expected, limit)


_MAKERS: dict[str, Callable[[], Workload]] = {
    "matmul_tiled": partial(matmul, "matmul_tiled"),
    "matmul_matrices": partial(matmul, "matmul_matrices"),
    "online_softmax": _online_softmax,
    "flash_attention": _flash_attention,
    "layer_norm": _layer_norm,
    "conv2d": _conv2d,
    "transpose": _transpose,
    "histogram": _histogram,
    "prefix_sum": _prefix_sum,
    "top_k": _top_k,
    "stencil": _stencil,
    "mandelbrot": _mandelbrot,
}
NAMES = list(_MAKERS)


def make(name: str) -> Workload:
    return _MAKERS[name]()
