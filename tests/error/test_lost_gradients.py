"""A way out of the tape that would give a wrong gradient in silence is an error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim")


def assigned(x):
    result = lw.zeros(2)
    result[:] = [x[0], x[1]]
    return result


ESCAPES = [
    (np.exp, "NumPy's element-wise", np.exp([1, 2])),
    (lambda x: np.maximum(lw.zeros(2), x), "NumPy's element-wise", [1, 2]),
    (lambda x: np.concatenate([x[1:], x[:1]]), "NumPy's concatenate", [2, 1]),
    (np.mean, "NumPy's mean", 1.5),
    (lambda x: lw.tensor([x[1], x[0]]), "a list of tensors", [2, 1]),
    (assigned, "a list of tensors", [1, 2]),
]


@pytest.mark.parametrize(("escape", "cause", "value"), ESCAPES)
def test_leaving_the_tape_is_refused_only_while_it_records(escape, cause, value):
    x = lw.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(lw.GradientError, match=f"test_lost_gradients.py(.|\n)*through {cause}"):
        lw.grad(lambda a: (a * escape(a)).sum())(x)
    assert_allclose(escape(x.detach()), value, rtol=1e-6)
    with lw.no_grad():
        assert_allclose(escape(x), value, rtol=1e-6)


def test_numpy_may_inspect_a_recorded_tensor():
    x = lw.tensor([1.0, 2.0], requires_grad=True)
    assert np.isfinite(x).all()
    assert np.allclose(x, [1, 2])
    assert np.zeros_like(x).tolist() == [0, 0]
    assert (np.ones(2, np.float32) * x).requires_grad
