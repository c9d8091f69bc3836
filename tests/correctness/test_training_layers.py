"""Batch norm, pooling, resampling and the clipping of gradients, against PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
import optional
from gradient_checks import check_with_differences, check_with_torch, leaf, normal

IMAGES, LINES = (2, 4, 7, 10), (2, 4, 23)
CASES = [
    ("max_pool2d", [IMAGES], {"kernel_size": 2}),
    ("max_pool2d", [IMAGES], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("max_pool2d", [IMAGES[1:]], {"kernel_size": (2, 9), "stride": 1, "dilation": (3, 1)}),
    ("max_pool1d", [LINES], {"kernel_size": 10, "stride": 4, "padding": 3, "ceil_mode": True}),
    ("avg_pool2d", [IMAGES], {"kernel_size": 2}),
    ("avg_pool2d", [IMAGES], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("avg_pool1d", [LINES], {"kernel_size": 9, "padding": 4, "count_include_pad": False}),
    ("adaptive_avg_pool2d", [IMAGES], {"output_size": 1}),
    ("adaptive_avg_pool2d", [IMAGES], {"output_size": (3, 13)}),
    ("interpolate", [IMAGES], {"scale_factor": 2}),
    ("interpolate", [IMAGES], {"scale_factor": (0.6, 1.7)}),
    ("interpolate", [IMAGES], {"size": (9, 4)}),
    ("interpolate", [IMAGES], {"scale_factor": 2.0, "mode": "bilinear"}),
    ("interpolate", [IMAGES], {"scale_factor": (1.1, 0.5), "mode": "bilinear"}),
    ("interpolate", [IMAGES], {"size": (1, 15), "mode": "bilinear", "align_corners": True}),
    ("interpolate", [LINES], {"size": 30, "mode": "linear"}),
    ("conv1d", [LINES, (6, 2, 3), (6,)], {"stride": 2, "padding": 2, "groups": 2}),
    ("conv1d", [LINES[1:], (3, 4, 3)], {"padding": "same", "dilation": 2}),
    ("conv_transpose1d", [LINES, (4, 3, 4), (3,)], {"stride": 2, "padding": 1}),
    ("conv_transpose2d", [IMAGES[1:], (4, 3, 2, 2)], {"stride": 2}),
    (
        "conv_transpose2d",
        [IMAGES, (4, 3, 3, 2), (6,)],
        {"stride": (2, 3), "padding": 1, "output_padding": (1, 2), "groups": 2, "dilation": (1, 2)},
    ),
    ("batch_norm", [IMAGES, (4,), (4,)], {}),
    ("batch_norm", [(5, 4)], {}),
]


def call(module, name, options, x, *others):
    if name == "batch_norm":
        return module.batch_norm(x, None, None, *others, training=True)
    return getattr(module, name)(x, *others, **options)


@pytest.mark.parametrize(("name", "shapes", "options"), CASES)
def test_a_layer_is_pytorchs(name, shapes, options):
    torch = optional.require("torch")
    arrays = [np.round(normal(*shape) * 2) for shape in shapes]  # With ties.

    def theirs(*arrays):
        return call(torch.nn.functional, name, options, *arrays)

    def ours(*arrays):
        return call(lw.nn, name, options, *arrays)

    for form in (ours, lw.fuse(ours)):
        assert_allclose(form(*arrays), theirs(*map(torch.tensor, arrays)), atol=1e-12, strict=True)
        check_with_torch(form, theirs, arrays)


@pytest.mark.parametrize(("name", "shapes", "options"), CASES)
def test_a_layers_gradient_matches_differences(sim, name, shapes, options):
    arrays = [normal(*shape) for shape in shapes]
    check_with_differences(lambda *arrays: call(lw.nn, name, options, *arrays), arrays)


def test_batch_norm_keeps_running_statistics(device):
    x, mean, variance = leaf(normal(*LINES)), lw.zeros(4, lw.Float64), lw.ones(4, lw.Float64)
    lw.nn.batch_norm(x, mean, variance, training=True, momentum=0.25).sum().backward()
    assert not mean.requires_grad
    assert_allclose(mean.numpy(), 0.25 * x.numpy().mean((0, 2)))
    assert_allclose(variance.numpy(), 0.75 + 0.25 * x.numpy().var((0, 2), ddof=1))
    expected = (x.numpy() - mean.numpy()[:, None]) / np.sqrt(variance.numpy()[:, None] + 1e-5)
    assert_allclose(lw.nn.batch_norm(x, mean, variance).numpy(), expected)


def test_gradients_are_clipped_together(device):
    a, b, unused, frozen = leaf([0.0]), leaf([[0.0, 0.0]]), leaf([9.0]), lw.full(1, 9)
    (3 * a + (b * lw.tensor([0.0, -4.0])).sum()).backward()
    assert lw.optim.clip_grad_norm([a, b, unused, frozen], 10).item() == 5
    assert a.grad.item() == 3
    assert lw.optim.clip_grad_norm({"a": a, "b": b}, 1).item() == 5
    assert_allclose([a.grad.item(), b.grad[0, 1].item(), frozen.item()], [0.6, -0.8, 9], rtol=1e-6)
    gradients = [lw.tensor([3.0, -0.25, -4.0])]
    for mistaken in (gradients, [b[0, :1]]):
        with pytest.raises(lw.GradientError):
            lw.optim.clip_grad_value(mistaken, 0.5)
    lw.optim.clip_grad_value(gradients, 0.5, are_gradients=True)
    assert gradients[0].numpy().tolist() == [0.5, -0.25, -0.5]
