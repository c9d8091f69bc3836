"""NumPy arrays at odd addresses, as Dask delivers them."""

import dataclasses

import numpy as np
import pytest

import lanewise as lw


def misaligned(values):
    array = np.zeros(4 * len(values) + 1, np.uint8)[1:].view(np.float32)
    array[:] = values
    assert not array.flags.aligned
    return array


@lw.kernel
def add(A, B, Out):
    i = lw.program_id(0)
    Out[i] = A[i] + B[i]


@lw.fuse
def scale_into(x, out):
    out[...] = 2 * x


def test_a_kernel_reads_them(device):
    x, out = misaligned([1, 2, 4]), np.zeros(2, np.float32)
    add[2](x[1:], Out=out, B=x[::-2])
    assert out.tolist() == [6, 5]


def test_a_fused_function_reads_them_and_returns_an_argument_itself():
    x = misaligned([1, 2])
    doubled, same = lw.fuse(lambda parts: (parts["x"] * 2, parts["x"]))(parts={"x": x})
    assert isinstance(doubled, np.ndarray)
    assert doubled.tolist() == [2, 4]
    assert same is x
    assert (lw.ones(2) + x).numpy().tolist() == [2, 3]


def test_writing_to_one_is_refused():
    out = misaligned([1, 2])
    with pytest.raises(lw.LaunchError, match="misaligned array counts as read-only") as caught:
        scale_into(np.ones(2, np.float32), out)
    assert caught.value.file == __file__
    assert out.tolist() == [1, 2]


def test_they_are_refused_where_a_copy_could_go_stale():
    x, out = misaligned([1, 2]), np.zeros(2, np.float32)
    with pytest.raises(lw.LaunchError, match="misaligned"):
        add[2](x, x, x.view(np.uint8))
    with pytest.raises(lw.LaunchError, match="misaligned"), lw.graph():
        add[2](x, x, out)
    with pytest.raises(lw.LaunchError, match="misaligned"), lw.graph():
        scale_into(x, out)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:],
        lambda x: x.T[::-1],
        lambda x: x.reshape(-1)[:2],
        lambda x: x[0].reshape(2, 1),
    ],
)
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_view_of_a_strided_one_is_numpys(view, is_captured):
    x = misaligned(range(15)).reshape(3, 5)[::-1, 1::2]
    found = lw.fuse(lambda: view(x))() if is_captured else lw.fuse(view)(x)
    expected = view(x)
    x += 1
    assert found.tolist() == expected.tolist()
    assert found.flags.writeable


def test_a_function_that_keeps_one_keeps_the_array_itself():
    x, kept = misaligned(range(4))[::2], []
    lw.fuse(lambda x: kept.extend([x, x[1:]]))(x)
    x[1] = 9
    assert kept[0] is x
    assert kept[1].tolist() == [9]


def test_a_container_that_holds_one_is_returned_and_changed_as_any_other():
    x = misaligned([1, 2])
    parts = {"x": x, "rows": [x]}
    rows = parts["rows"]
    assert lw.fuse(lambda parts: parts)(parts) is parts

    @lw.fuse
    def extend(parts):
        parts.update(y=parts["x"] * 2, same=parts["rows"])
        parts["rows"].insert(0, parts["x"] + 1)

    for count in (2, 3):
        extend(parts)
        assert parts["x"] is rows[-1] is x
        assert parts["rows"] is parts["same"] is rows
        assert (len(rows), rows[0].tolist(), parts["y"].tolist()) == (count, [2, 3], [2, 4])
        del parts["same"]


def test_an_object_that_holds_one_is_changed_as_any_other():
    @dataclasses.dataclass
    class State:
        x: np.ndarray
        steps: int = 0

    @lw.fuse
    def step(state):
        state.x, state.steps = state.x * 2, state.steps + 1

    state = State(misaligned([1, 2]))
    step(state)
    assert (state.x.tolist(), state.steps) == ([2, 4], 1)


def test_a_change_to_such_a_container_under_two_names_is_refused_before_it_is_made():
    parts, calls = {"x": misaligned([1, 2])}, []

    @lw.fuse
    def change(given):
        calls.append(1)
        given["y"] = given["x"] * 2
        return len(parts)

    with pytest.raises(lw.CompileError, match="by another name"):
        change(parts)
    assert (list(parts), calls) == (["x"], [])
