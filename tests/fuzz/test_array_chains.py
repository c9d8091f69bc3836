"""Random chains of array operations, eager and fused, on `cpu` and `sim`, against NumPy.

Elements are small whole numbers, NaNs and infinities, and a step whose result a dtype could not
hold exactly is left out. So every result must equal NumPy's, whatever the order of a sum.
"""

import operator
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise._values.dtypes import BY_CODE, FLOAT8

EXAMPLES = 1000 if os.environ.get("LANEWISE_TEST_FULL") else 60
LARGEST_EXACT = 256  # In BFloat16, which has the fewest digits.

BINARY = [operator.add, operator.sub, operator.mul, operator.lt, operator.eq, operator.ge]
ON_INTEGERS = [operator.and_, operator.xor, operator.floordiv, operator.mod]
SIZES = st.sampled_from([0, 1, 1, 2, 2, 3, 3, 5, 17])
DTYPES = st.sampled_from([dtype.numpy for dtype in BY_CODE if dtype not in FLOAT8])


def is_float(dtype):
    return dtype.kind not in "biu"


@st.composite
def arrays(draw, shape):
    """A view, in any order and with any steps, of a larger array."""
    dtype = draw(DTYPES)
    random = np.random.default_rng(draw(st.integers(0, 9)))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    order = draw(st.permutations(range(len(shape)))) if draw(st.booleans()) else range(len(shape))
    whole = [shape[axis] * abs(steps[axis]) for axis in order]
    base = np.asarray(random.integers(0 if dtype.kind in "bu" else -3, 4, whole)).astype(dtype)
    if is_float(dtype) and base.size and draw(st.booleans()):
        base.flat[random.integers(base.size)] = draw(st.sampled_from([np.nan, np.inf, -np.inf]))
    return base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


def draw_partner(draw, x, inputs, shape=None):
    """Adds an input that broadcasts with `x`, and gives its position."""
    if shape is None:
        kept = x.shape[draw(st.integers(0, x.ndim)) :]
        shape = [draw(SIZES) if size == 1 else draw(st.sampled_from([size, 1])) for size in kept]
    partner = draw(arrays(shape))
    # The rules of promotion for BFloat16 are not NumPy's own, and differ from ours.
    is_mixed = "bfloat16" in (x.dtype.name, partner.dtype.name)
    inputs.append(partner.astype(x.dtype) if is_mixed else partner)
    return len(inputs) - 1


def draw_elementwise(draw, x, inputs):
    kind = draw(st.sampled_from(["binary", "binary", "number", "extreme", "where", "cast", "abs"]))
    if kind == "cast":
        dtype = draw(DTYPES)
        is_defined = not is_float(x.dtype) or is_float(dtype) or ((x >= 0) & (x < 100)).all()
        return f"astype {dtype}", lambda xp, x, _: x.astype(dtype if is_defined else x.dtype)
    if kind == "abs":
        return "abs", lambda xp, x, _: abs(x)
    if kind == "number":
        apply, number = draw(st.sampled_from(BINARY)), draw(st.integers(0, 3))
        return f"{number} {apply.__name__}", lambda xp, x, _: apply(number, x)
    at = draw_partner(draw, x, inputs)
    if kind == "where":
        return "where", lambda xp, x, inputs: xp.where(x > 0, x, inputs[at])
    if kind == "extreme":
        name = draw(st.sampled_from(["maximum", "minimum"]))
        return name, lambda xp, x, inputs: getattr(xp, name)(x, inputs[at])
    apply = draw(st.sampled_from(BINARY + (ON_INTEGERS if x.dtype.kind in "iu" else [])))
    return apply.__name__, lambda xp, x, inputs: apply(x, inputs[at])


def draw_view(draw, x, inputs):
    kind = draw(st.sampled_from(["subscript", "permute", "reshape"]))
    if kind == "permute":
        order = draw(st.permutations(range(x.ndim)))
        return f"permute {order}", lambda xp, x, _: xp.permute_dims(x, order)
    if kind == "reshape":
        shape = draw(st.sampled_from([(x.size,), x.shape[::-1], (*x.shape[1:], *x.shape[:1], 1)]))
        return f"reshape {shape}", lambda xp, x, _: x.reshape(shape)
    key = [draw(st.slices(size) | st.integers(-size, max(size - 1, 0))) for size in x.shape]
    key.insert(draw(st.integers(0, x.ndim)), draw(st.sampled_from([None, ...])))
    return f"subscript {key}", lambda xp, x, _: x[tuple(key)]


def draw_along_axis(draw, x, inputs):
    axis = draw(st.integers(-x.ndim, x.ndim - 1))
    kind = draw(st.sampled_from("sum sum max min argmax argmin concat take matmul assign".split()))
    if kind == "concat":
        return f"concat {axis}", lambda xp, x, _: xp.concat([x, x[::-1]], axis=axis)
    if kind == "take":
        size = x.shape[axis]
        inputs.append(np.array(draw(st.lists(st.integers(-size, size), max_size=4)), np.int64))
        at = len(inputs) - 1
        return f"take {axis}", lambda xp, x, inputs: xp.take(x, inputs[at], axis=axis)
    if kind == "matmul":
        at = draw_partner(draw, x, inputs, (x.shape[-1], draw(SIZES)))
        return "matmul", lambda xp, x, inputs: x @ inputs[at]
    if kind == "assign":
        return "assign", shift_in_place
    keep = draw(st.booleans())
    axis = draw(st.sampled_from([axis, axis, None]))
    return f"{kind} {axis} {keep}", lambda xp, x, _: getattr(xp, kind)(x, axis=axis, keepdims=keep)


def shift_in_place(xp, x, inputs):
    copy = x.astype(x.dtype)
    copy[1:] = copy[:-1]
    return copy


def numpy_step(step, x, inputs):
    """NumPy's result, or None if it has none or if rounding could change it."""
    try:
        result = np.asarray(step(np, x, inputs))
    except (TypeError, ValueError, IndexError):
        return None
    if x.dtype.name == "bfloat16" and result.dtype == np.float32:
        return None
    finite = np.abs(np.nan_to_num(result.astype(np.float64), posinf=0, neginf=0))
    is_exact = not is_float(result.dtype) or finite.sum() <= LARGEST_EXACT
    return result if is_exact and result.size <= 5000 and result.ndim <= 5 else None


@st.composite
def chains(draw):
    inputs = [draw(arrays(draw(st.lists(SIZES, max_size=3))))]
    x, steps = inputs[0], []
    for _ in range(draw(st.integers(1, 6))):
        families = [draw_elementwise, draw_view] + [draw_along_axis] * (x.ndim > 0)
        label, step = draw(st.sampled_from(families))(draw, x, inputs)
        result = numpy_step(step, x, inputs)
        if result is not None:
            x = result
            steps.append((label, step))
    return inputs, steps, x


@pytest.mark.usefixtures("special_values")
@pytest.mark.parametrize("device_name", ["sim", "cpu"])
@pytest.mark.parametrize("mode", ["eager", "fused"])
@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(chains())
def test_a_chain_of_operations_gives_numpys_result(mode, device_name, chain):
    inputs, steps, expected = chain

    def run(*arrays):
        x = arrays[0]
        for _, step in steps:
            x = step(lw, x, arrays)
        return x

    tensors = [lw.from_dlpack(array, device=device_name) for array in inputs]
    result = (run if mode == "eager" else lw.fuse(run))(*tensors).numpy()
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if is_float(expected.dtype):
        result, expected = result.astype(np.float64), expected.astype(np.float64)
    assert_array_equal(result, expected)
