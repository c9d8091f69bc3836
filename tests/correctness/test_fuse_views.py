"""What leaves a fused function shares memory just where the plain function's results do."""

import itertools
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")


@pytest.fixture(params=["numpy", "lanewise", "torch"])
def make(request):
    convert = {"numpy": np.asarray, "lanewise": lw.tensor}.get(request.param)
    convert = convert or optional.require("torch").tensor
    return lambda rows: convert(np.arange(rows * 4, dtype=np.float32).reshape(rows, 4))


def of_sum(function):
    return lambda x: function(x + 1)


def written_then_viewed(x):
    x[0] += 1
    return x[0], x[1:]


VIEWS = {
    "row": lambda x: [x[0]],
    "transposed": lambda x: [x.T],
    "by size": lambda x: [x[: x.shape[0] // 2, 1:], x[x.shape[0] - 1]],
    "reshaped": lambda x: [x.reshape(-1)[1::2], x.T.reshape(-1), x[None, ..., 1]],
    "written": written_then_viewed,
    "result and view": of_sum(lambda y: [y, y[0], y.T]),
    "overlapping": of_sum(lambda y: [y[:-1], y[1:]]),
    "crossing": of_sum(lambda y: [y[0], y[:, -1]]),
    "halves": of_sum(lambda y: [y[:, :2], y[:, 2:]]),
    "first and last": of_sum(lambda y: [y[0], y[-1]]),
    "copy of a copy": of_sum(lambda y: [z := y.T.reshape(-1), z[1:], y[0]]),
    "positive": lambda x: [+x],
    "unbound": of_sum(lambda y: [*y.reshape(2, -1), y[0]]),
}


def sharing(arrays):
    return [np.shares_memory(*pair) for pair in itertools.combinations(map(np.asarray, arrays), 2)]


@pytest.mark.parametrize("has_effect", [False, True])
@pytest.mark.parametrize("name", VIEWS)
def test_results_share_memory_as_the_plain_functions_do(make, name, has_effect):
    kept = types.SimpleNamespace(first=None)

    def function(x):
        first, *others = VIEWS[name](x)
        if not has_effect:
            return [first, *others]
        kept.first = first
        return others

    fused = lw.fuse(function)
    for rows in (2, 4, 6, 4, 1):
        x, plain = make(rows), make(rows)
        results = [x, *fused(x)]
        results[1:1] = [kept.first] if has_effect else []
        expected = [plain, *VIEWS[name](plain)]
        for result, wanted in zip(results, expected, strict=True):
            assert type(result) is type(wanted)
            assert_array_equal(np.asarray(result), np.asarray(wanted), strict=True)
        assert sharing(results) == sharing(expected)


def test_a_view_by_a_changing_size_is_not_traced_again(monkeypatch):
    fused = lw.fuse(lambda x: (x * 2, x[: x.shape[0] // 2]))
    fused(np.ones(4)), fused(np.ones(6))
    monkeypatch.setattr(type(fused), "_trace", None)
    assert [len(fused(np.ones(n))[1]) for n in (8, 11, 50)] == [4, 5, 25]


def test_slices_that_share_nothing_are_contiguous():
    halves = lw.fuse(of_sum(lambda y: (y[:, :2], y[:, 2:])))(lw.ones((3, 4)))
    assert all(half.is_contiguous() for half in halves)


def test_a_view_of_a_captured_array_follows_it():
    table = lw.zeros((3, 2))
    row = lw.fuse(lambda at: table[at])(1)
    table[1] = 5
    assert row.numpy().tolist() == [5, 5]


@pytest.mark.parametrize(
    "view",
    [
        lambda w: w.reshape(-1),
        lambda w: w.reshape(-1)[1:],
        lambda w: w.unsqueeze(0) if hasattr(w, "unsqueeze") else w[None],
        lambda w: lw.reshape(w, (4, 2)),
        lambda w: lw.broadcast_to(w, (2, 2, 4)),
    ],
)
def test_any_view_of_a_captured_array_is_one(make, view):
    captured = make(2)
    fused = lw.fuse(lambda x: (x + 1, view(captured)))
    for _ in range(2):
        assert sharing([captured, fused(lw.ones(1))[1]]) == [True]


def test_contiguous_is_a_view_only_where_pytorchs_is():
    torch, fused = optional.require("torch"), lw.fuse(lambda x: x.T.contiguous())
    for rows in (2, 3, 1, 4):
        x = torch.ones(rows, 4)
        assert sharing([x, fused(x)]) == [rows == 1]


def test_sharing_that_depends_on_numpys_layout_is_refused():
    with pytest.raises(lw.CompileError, match="share memory depends"):
        lw.fuse(lambda x: (y := x.T * 2, y.reshape(-1)))(np.ones((2, 3)))


def test_arrays_of_the_functions_own_share_memory():
    def function(x):
        own = np.zeros(3)
        return x + 1, own, own[1:]

    fused = lw.fuse(function)
    for _ in range(2):
        _, own, tail = fused(np.ones(2))
        assert not own.any()
        own[1] = 7
        assert tail[0] == 7


def test_a_view_of_a_misaligned_array_is_a_view_of_it():
    x = np.frombuffer(bytearray(17), np.float32, 4, 1)
    _, tail = lw.fuse(lambda x: (x + 1, x[1:]))(x)
    tail[0] = 3
    assert x.tolist() == [0, 3, 0, 0]


def test_gradients_flow_through_returned_views():
    x = lw.tensor([1.0, 2.0, 3.0], requires_grad=True)
    head, square, tail = lw.fuse(lambda x: (x[:1], y := x * x, y[1:]))(x)
    (head.sum() + square.sum() + tail.sum()).backward()
    assert x.grad.numpy().tolist() == [3, 8, 12]


def test_a_detached_argument_is_the_same_memory_without_a_gradient():
    x = optional.require("torch").ones(3, requires_grad=True)
    result = lw.fuse(lambda x: x.detach()[1:])(x)
    result += 1
    assert not result.requires_grad and x.tolist() == [1, 2, 2]
