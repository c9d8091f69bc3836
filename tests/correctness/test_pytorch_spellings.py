"""`dim=` and `keepdim=` mean what they mean in PyTorch, eagerly and in fused functions."""

import numpy as np
import pytest

import lanewise as lw
import optional

X = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)


@pytest.fixture(params=["eager", "fused"])
def run(request):
    wrap = lw.fuse if request.param == "fused" else lambda function: function
    return lambda function, x=X: wrap(function)(lw.tensor(x))


def close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", "sum mean max min argmax argmin any all".split())
def test_reductions_take_dim_and_keepdim(run, name):
    reference = getattr(np, name)
    close(run(lambda x: getattr(x, name)(dim=1)), reference(X, 1))
    close(run(lambda x: getattr(x, name)(-1, keepdim=True)), reference(X, -1, keepdims=True))
    kept = run(lambda x: getattr(lw, name)(x, dim=-1, keepdim=True))
    close(kept, reference(X, -1, keepdims=True))


@pytest.mark.parametrize("name", ["var", "std"])
def test_variance_by_dim_has_pytorchs_correction(run, name):
    reference = getattr(np, name)
    close(run(lambda x: getattr(x, name)(dim=1)), reference(X, 1, ddof=1))
    close(run(lambda x: getattr(x, name)(1, keepdim=False)), reference(X, 1, ddof=1))
    close(run(lambda x: getattr(x, name)(dim=1, unbiased=False)), reference(X, 1))
    close(run(lambda x: getattr(x, name)(dim=1, correction=0)), reference(X, 1))
    close(run(lambda x: getattr(x, name)(axis=1)), reference(X, 1))


def test_max_by_dim_gives_values_and_indices(run):
    values, indices = run(lambda x: x.max(dim=1))  # The first axis also has two elements.
    close(values, X.max(1))
    close(indices, X.argmax(1))
    close(run(lambda x: x.min(1, keepdim=True)[0]), X.min(1, keepdims=True))
    close(run(lambda x: lw.min(x, dim=2).indices), X.argmin(2))
    close(run(lambda x: x.amax(dim=(0, 2))), X.max((0, 2)))
    close(run(lambda x: x.amin(1, True)), X.min(1, keepdims=True))


def test_values_and_indices_are_the_values_in_arithmetic(run):
    greatest = X.max(-1, keepdims=True)
    close(run(lambda x: x - x.max(dim=-1, keepdim=True)), X - greatest)
    close(run(lambda x: x == x.max(dim=-1, keepdim=True)), X == greatest)
    close(run(lambda x: 2 * x.max(dim=-1) + x.min(dim=-1)), 2 * X.max(-1) + X.min(-1))
    close(run(lambda x: x.max(dim=-1).sum()), X.max(-1).sum())


def test_gradient_passes_through_the_values():
    x = lw.tensor([[1.0, 3.0], [4.0, 2.0]], requires_grad=True)
    x.max(dim=1).values.sum().backward()
    assert x.grad.numpy().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.max(dim=1).values,
        lambda x: x.min(dim=-1, keepdim=True)[0],
        lambda x: x.max(dim=0).values,
        lambda x: x[:4].amax(1),
        lambda x: x[:4].max(),
    ],
)
def test_ties_get_the_gradient_that_pytorch_gives(function):
    torch = optional.require("torch")
    rows = [[2, 2, 0], [-0.0, -0.0, -0.0], [-np.inf] * 3, [2, 1, 1], [1, np.nan, np.nan]]
    plain, fused = (torch.tensor(rows, requires_grad=True) for _ in range(2))
    eager = lw.tensor(np.float32(rows), requires_grad=True)
    results = [function(plain), lw.fuse(function)(fused), function(eager)]
    for result, x in zip(results, (plain, fused, eager), strict=True):
        result.sum().backward()
        assert repr(result.detach().numpy().tolist()) == repr(results[0].tolist())
        assert x.grad.numpy().tolist() == plain.grad.tolist()


def test_joins_and_views_take_dim(run):
    close(run(lambda x: lw.concat([x, x], dim=-1)), np.concatenate([X, X], -1))
    close(run(lambda x: lw.stack([x, x], dim=1)), np.stack([X, X], 1))
    close(run(lambda x: lw.take(x, np.array([2, 0]), dim=1)), X[:, [2, 0]])
    close(run(lambda x: x.unsqueeze(dim=1)), X[:, None])
    close(run(lambda x: lw.expand_dims(x, dim=-1)), X[..., None])
    close(run(lambda x: lw.squeeze(x[:1, :1], dim=1)), X[:1, 0])
    close(run(lambda x: x.squeeze(dim=1)), X)


def test_conflicting_spellings_are_refused(run):
    with pytest.raises(lw.CompileError, match="both are given"):
        run(lambda x: x.sum(0, dim=1))
    with pytest.raises(lw.CompileError, match="empty `dim`"):
        run(lambda x: x.sum(dim=()))
    with pytest.raises(lw.CompileError, match="both given"):
        run(lambda x: x.var(correction=1, unbiased=True))
