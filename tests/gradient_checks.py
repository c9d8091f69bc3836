"""Compares Lanewise's gradients with finite differences and with PyTorch's autograd, in Float64."""

import numpy as np
from numpy.testing import assert_allclose

import lanewise as lw
import optional


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def leaf(array, **keywords):
    return lw.tensor(array, requires_grad=True, **keywords)


def _listed(returned):
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def _weights(results):
    return [normal(*result.shape, seed=100 + at) for at, result in enumerate(results)]


def our_gradients(function, arrays):
    """Those of the sum of the results, with a random weight for each element."""
    leaves = [leaf(array) for array in arrays]
    results = _listed(function(*leaves))
    loss = sum(
        (result.flatten() * lw.tensor(weight).flatten()).sum()
        for result, weight in zip(results, _weights(results), strict=True)
    )
    loss.backward()
    return [np.zeros(each.shape) if each.grad is None else each.grad.numpy() for each in leaves]


def check_with_torch(function, reference, arrays, tolerance=1e-9):
    torch = optional.require("torch")
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    results = _listed(reference(*leaves))
    weights = [torch.tensor(weight) for weight in _weights(results)]
    expected = torch.autograd.grad(results, leaves, weights, materialize_grads=True)
    for ours, theirs in zip(our_gradients(function, arrays), expected, strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs.numpy(), rtol=tolerance, atol=tolerance / 10)


def check_with_differences(function, arrays, step=1e-6, tolerance=1e-5):
    """Along two random directions for each input, which a fault in any one element disturbs."""

    def loss(inputs):
        results = [each.numpy() for each in _listed(function(*map(lw.tensor, inputs)))]
        return sum((a * b).sum() for a, b in zip(results, _weights(results), strict=True))

    for at, gradient in enumerate(our_gradients(function, arrays)):
        for seed in (1, 2):
            direction = normal(*gradient.shape, seed=seed)
            ahead, behind = (
                loss([*arrays[:at], np.asarray(arrays[at] + move * direction), *arrays[at + 1 :]])
                for move in (step, -step)
            )
            slope = (ahead - behind) / (2 * step)
            assert_allclose(
                (gradient * direction).sum(), slope, rtol=tolerance, atol=tolerance / 10
            )


def check(function, reference, arrays):
    """`reference` takes PyTorch's tensors, and is called only if that is installed."""
    check_with_differences(function, arrays)
    if optional.find("torch"):
        check_with_torch(function, reference, arrays)
