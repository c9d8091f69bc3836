"""Each of examples/ as a check against `sim`, at a size that an emulator can bear."""

import numpy as np

import lanewise as lw
from examples import (
    conv2d,
    demo,
    flash_attention,
    gpt,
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
from lanewise._selftest.check import Check


def _normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _integers(size, dtype):
    return np.random.default_rng(size).integers(0, 256, size).astype(dtype)


def _call(function, inputs, shape, *options, dtype=np.float32):
    """Each example takes its inputs, then its output, then its options."""

    def program():
        out = np.full(shape, 77, dtype)
        function(*inputs, out, *options)
        return [out]

    return program


# These import Dask and scikit-learn, which take seconds.
SLOW_TO_IMPORT = ("examples.cluster", "examples.digits")


def _cluster_entropy():
    from examples import cluster

    return [cluster.entropy_of_chunk(cluster.make_logits(np.arange(3)))]


def _digits_gradients():
    from examples import digits

    weights = [lw.tensor(each) for each in digits.initial_weights()]
    images, labels = lw.tensor(_normal(5, digits.PIXELS)), lw.tensor(np.arange(5))
    loss, gradients = lw.value_and_grad(digits.loss_of)(weights, images, labels)
    return [loss, *gradients]


def _gpt_gradients():
    lw.random.seed(0)
    weights = gpt.initial_weights(20)
    del weights["layers"][1:]
    loss, gradients = lw.value_and_grad(gpt.loss_of)(weights, lw.random.integers((1, 4), 0, 20))
    return [loss, gradients["tokens"], *lw.topk(gradients["gain"], 3)]


_PROGRAMS = {
    "cluster": _cluster_entropy,
    "conv2d": _call(conv2d.conv2d, [_normal(3, 9, 35), _normal(2, 3, 3, 3)], (2, 9, 35)),
    "demo": _call(demo.gelu[1000], [_normal(1000)], 1000),
    "digits": _digits_gradients,
    "flash_attention": _call(flash_attention.attention, _normal(3, 2, 37, 13), (2, 37, 13)),
    "gpt": _gpt_gradients,
    "histogram": _call(histogram.histogram, [_integers(17_001, np.uint8)], 256, dtype=np.int32),
    "layer_norm": _call(layer_norm.layer_norm, [_normal(3, 257), *_normal(2, 257)], (3, 257)),
    "mandelbrot": _call(mandelbrot.mandelbrot, mandelbrot.axes(37, 9), (9, 37), 30, dtype=np.int32),
    "matmul_matrices": _call(matmul_matrices.matmul, [_normal(7, 37), _normal(37, 41)], (7, 41)),
    "matmul_tiled": _call(matmul_tiled.matmul, [_normal(7, 37), _normal(37, 21)], (7, 21)),
    "online_softmax": _call(online_softmax.softmax, [_normal(3, 257)], (3, 257)),
    "prefix_sum": _call(prefix_sum.prefix_sum, [_integers(601, np.int32)], 601, dtype=np.int32),
    "stencil": _call(stencil.diffuse, [_normal(11, 67)], (11, 67), 0.2),
    "top_k": _call(top_k.top_k, [_normal(2, 257)], (2, 5), dtype=np.int32),
    "transpose": _call(transpose.transpose, [_normal(37, 45)], (45, 37)),
}

CHECKS = tuple(
    Check(f"examples.{name}", program, tolerance=1e-4, slack=1e-5, needs=(), is_large=False)
    for name, program in _PROGRAMS.items()
)
