"""Each gradient rule, eager and fused, against finite differences and PyTorch's autograd.

The rules work on the graph, before any device is chosen. So the tables run on the simulator, which
also finds races and reads of unwritten memory, and a sample of them runs at each CPU width.
"""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
import optional
from benchmarks import fused
from gradient_checks import (
    check,
    check_with_differences,
    check_with_torch,
    leaf,
    normal,
    our_gradients,
)

IS_FULL = os.environ.get("LANEWISE_TEST_FULL") == "1"


@pytest.fixture(params=["sim", "cpu"] if IS_FULL else ["sim"])
def anywhere(request):
    with lw.device(request.param):
        yield


@pytest.fixture
def torch():
    """None where it is not installed, and finite differences are the only reference."""
    return optional.find("torch")


def inputs(*shapes):
    return [normal(*shape, seed=at) for at, shape in enumerate(shapes)]


ON_ANY_NUMBER = "negative abs exp exp2 sin cos tan atan sinh cosh tanh erf sigmoid square sign"
FLAT = "floor ceil round trunc"
ON_FRACTIONS = "sqrt rsqrt log log2 log10 asin acos"


@pytest.mark.parametrize("name", f"{ON_ANY_NUMBER} {FLAT} {ON_FRACTIONS}".split())
def test_a_function_of_one_array(anywhere, torch, name):
    x = np.linspace(0.05, 0.95, 7) if name in ON_FRACTIONS.split() else normal(7)
    check(getattr(lw, name), lambda x: getattr(torch, name)(x), [x])


@pytest.mark.parametrize(
    "name", "add subtract multiply divide maximum minimum atan2 copysign fmod remainder pow".split()
)
def test_a_function_of_two_arrays_that_broadcast(anywhere, torch, name):
    x, y = inputs((3, 1, 4), (2, 1))
    arrays = [abs(x) if name == "pow" else x, y]
    check(getattr(lw, name), lambda x, y: getattr(torch, name)(x, y), arrays)


def test_floor_division_is_flat(anywhere):
    assert not np.any(our_gradients(lambda x, y: x // y, inputs((4,), (4,))))


# The same text serves both libraries: `m` is the module.
PROGRAMS = {
    "reuse": (lambda m, x: x * x + m.sin(x) * x, (5,)),
    "constants": (lambda m, x: (2 - x) / 3 + 1 / (x * x + 1) + x**3 + 2.0**x, (5,)),
    "no_axes": (lambda m, x, y: x * y, (), (2, 3)),
    "where": (lambda m, x, y: m.where(x > y, x * y, y), (3, 4), (4,)),
    "sum": (lambda m, x: (x.sum(), x.sum(1), x.sum((0, 2), keepdims=True)), (2, 3, 11)),
    "mean": (lambda m, x: x - x.mean(-1, keepdims=True), (3, 11)),
    "variance": (lambda m, x: (x.var(0, correction=1), x.std(1, correction=0)), (4, 9)),
    "transpose": (lambda m, x: x.T * x, (3, 3)),
    "permute": (lambda m, x: m.exp(x.permute(2, 0, 1)), (2, 3, 4)),
    "reshape": (lambda m, x: x.reshape(4, 6)[1:, 2], (2, 3, 4)),
    "reshape_turned": (lambda m, x: x.T.reshape(2, 3) * x, (2, 3)),
    "reshape_slice": (lambda m, x: x[:, 1:4].reshape(-1)[1:], (3, 5)),
    "reshape_broadcast": (lambda m, x: m.broadcast_to(x, (4, 3)).reshape(6, 2)[1:], (3,)),
    "slices_overlap": (lambda m, x: x[1:] * x[:-1] + x[0], (6, 2)),
    "slices_tile": (lambda m, x: x[:, :2] * m.sin(x[:, 2:]), (3, 4)),
    "slices_interleave": (lambda m, x: x[::2] * x[1::2], (6,)),
    "slice_of_a_value": (lambda m, x: m.exp(x)[1:5:2, None, -1], (6, 3)),
    "empty_slice": (lambda m, x: x[3:3].sum() + x[:2].sum(), (3,)),
    "empty": (lambda m, x, y: (x * y).sum(0), (0, 3), (3,)),
    "broadcast": (lambda m, x: m.broadcast_to(x[:, 1:2], (2, 3, 4)), (3, 2)),
    "concat": (lambda m, x, y: m.concat([x, y * y, x], 1), (2, 3), (2, 1)),
    "full": (lambda m, x: lw.full((2, 3), x, x.dtype) if m is lw else x.expand(2, 3), ()),
    "stack": (lambda m, x, y: m.stack([x, y], 1), (3,), (3,)),
    "matmul": (lambda m, x, y: x @ y, (3, 10), (10, 9)),
    "matmul_vectors": (lambda m, x, y: (x @ y, y @ x.T, y @ y), (3, 10), (10,)),
    "matmul_shared": (lambda m, x, y: x @ y.T, (2, 5, 3), (4, 3)),
    "matmul_batches": (lambda m, x, y: x @ y, (2, 1, 3, 4), (3, 4, 2)),
    "matmul_square": (lambda m, x: x @ x, (3, 3)),
}


def assigns(m, x, y):
    z = x * 2
    z[1] = y
    z[:, 0] *= z[:, 2].sum()
    z[2:] += m.sin(+z[:2] * 1)
    z[0, 1] = 5.0
    return z * z


def assigns_to_zeros(m, x, y):
    z = m.zeros_like(x)
    top = z[:2]
    z[1:] = x[1:] * y
    z[1, :2] = y[1:]
    return top * 3, z


def updates_whole(m, x, y):
    z = x * y
    z += x
    z *= y
    return z


def sequential(function):
    """PyTorch refuses an input that is changed after use, so its programs work on copies."""

    def reference(m, *arrays):
        with m.autograd.graph.saved_tensors_hooks(lambda each: each.clone(), lambda each: each):
            return function(m, *arrays)

    return reference


PROGRAMS |= {
    each.__name__: (each, (4, 3), (3,)) for each in (assigns, assigns_to_zeros, updates_whole)
}


@pytest.mark.parametrize("is_fused", [False, True], ids=["eager", "fused"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program(anywhere, torch, name, is_fused):
    program, *shapes = PROGRAMS[name]

    def ours(*arrays):
        return program(lw, *arrays)

    def theirs(*arrays):
        return sequential(program)(torch, *arrays)

    check(lw.fuse(ours) if is_fused else ours, theirs, inputs(*shapes))


@pytest.mark.parametrize("is_fused", [False, True], ids=["eager", "fused"])
def test_slices_that_run_backward(anywhere, is_fused):
    def ours(x):
        return x[::-1] * x[:, ::-2].sum()

    def theirs(x):
        return x.flip(0) * x[:, ::2].sum()

    check(lw.fuse(ours) if is_fused else ours, theirs, inputs((3, 5)))


def test_fma(anywhere):
    check(lw.fma, lambda a, b, c: a * b + c, inputs((4,), (4,), (2, 4)))


@pytest.mark.parametrize("axis", [0, 1])
def test_take_sums_over_repeated_indices(anywhere, axis):
    indices = np.array([[2, 0, 2], [-1, 2, 0]])
    check(
        lambda x: lw.take(x, lw.tensor(indices), axis),
        lambda x: x[indices] if axis == 0 else x[:, indices],
        inputs((4, 5)),
    )


@pytest.mark.parametrize(("shape", "axis"), [((20, 70), 0), ((2, 20, 3), 1), ((4, 5), None)])
def test_take_from_a_large_table(device, shape, axis):
    indices = np.array([[19, 0, 7], [-1, 7, 7]])

    @lw.fuse
    def ours(table):
        return lw.sin(lw.take(table, indices, axis)) + table.sum(), lw.take(table, indices[0], axis)

    def theirs(table):
        source = table.flatten() if axis is None else table
        rows = source[:, indices] if axis == 1 else source[indices]
        return rows.sin() + table.sum(), rows.select(axis or 0, 0)

    check(ours, theirs, inputs(shape))


def test_an_embeddings_gradient_is_summed_wide_and_costs_no_more_than_its_table(sim):
    table = leaf(np.zeros((200, 1)), dtype=lw.BFloat16)
    rows = lw.nn.embedding(lw.full(1024, 3, lw.Int32), table)
    with lw.OperationCounts() as counts:
        rows.backward(lw.ones((1024, 1)))
    assert_array_equal(table.grad.numpy()[2:5, 0].astype(float), [0, 1024, 0])
    assert counts.float_operations < 200 * 1024 / 10


def test_ties_and_corners_are_as_in_pytorch(anywhere):
    torch = optional.require("torch")
    x = np.array([[0.0, 1.0, 1.0, -1.0], [2.0, 2.0, 2.0, 0.0]])
    y = np.array([0.0, 1.0, 2.0, 0.0])
    pairs = [
        (lw.maximum, torch.maximum),
        (lw.minimum, torch.minimum),
        (lambda x, y: x.max(1), lambda x, y: x.amax(1)),
        (lambda x, y: (x.max(), y.min()), lambda x, y: (x.max(), y.min())),
        (lambda x, y: abs(x), lambda x, y: abs(x)),
        (lambda x, y: lw.nn.relu(x), lambda x, y: x.relu()),
        (lambda x, y: lw.clip(x, 0, 1), lambda x, y: x.clamp(0, 1)),
        (lambda x, y: lw.clip(x, max=y), lambda x, y: x.clamp(max=y)),
        (lambda x, y: y**y, lambda x, y: y**y),
        (lw.copysign, torch.copysign),
        (lw.atan2, torch.atan2),
    ]
    for ours, theirs in pairs:
        check_with_torch(ours, theirs, [x, y])


def test_detach_stops_a_gradient(anywhere):
    def function(x):
        return x * x.detach()

    for each in (function, lw.fuse(function)):
        x = leaf([3.0, -2.0])
        each(x).sum().backward()
        assert_array_equal(x.grad, [3, -2])


@pytest.mark.parametrize("dtype", [lw.Float16, lw.BFloat16, lw.Float32], ids=str)
def test_a_gradient_has_its_tensors_dtype(device, dtype):
    x = leaf(np.full(3000, 2.0), dtype=dtype)
    scale = leaf(0.5, dtype=dtype)
    lw.fuse(lambda x, scale: (x * scale).astype(lw.Float64).sum())(x, scale).backward()
    assert x.grad.dtype is dtype and x.grad.device == device
    assert_array_equal(x.grad.numpy().astype(float), 0.5)
    # Summed as halves, it would stop far short.
    assert_allclose(float(scale.grad), 6000, rtol=4e-3)


CLASSES = np.array([2, 0, -100, 4])
MASK = np.array([True, False, True, True, True])
LAYERS = {
    "relu": (lambda nn, t, x: nn.relu(x), (7,)),
    "silu": (lambda nn, t, x: nn.silu(x), (7,)),
    "gelu": (lambda nn, t, x: (nn.gelu(x), nn.gelu(x, approximate="tanh")), (7,)),
    "softmax": (lambda nn, t, x: (nn.softmax(x, 0), nn.log_softmax(x, -1)), (3, 11)),
    "rms_norm": (lambda nn, t, x, w: nn.rms_norm(x, (11,), w, 1e-5), (3, 11), (11,)),
    "layer_norm": (lambda nn, t, *a: nn.layer_norm(a[0], (11,), *a[1:]), (2, 3, 11), (11,), (11,)),
    "group_norm": (lambda nn, t, x, w, b: nn.group_norm(x, 2, w, b), (2, 4, 3, 2), (4,), (4,)),
    "linear": (lambda nn, t, *a: nn.linear(*a), (2, 5, 9), (3, 9), (3,)),
    "embedding": (lambda nn, t, w: nn.embedding(t(np.array([[1, 3], [1, 0]])), w), (5, 3)),
    "cross_entropy": (lambda nn, t, x: nn.cross_entropy(x, t(CLASSES)), (4, 5)),
    "cross_entropy_soft": (
        lambda nn, t, x, p: nn.cross_entropy(x, p, reduction="sum", label_smoothing=0.25),
        (4, 5),
        (4, 5),
    ),
    "conv2d": (lambda nn, t, *a: nn.conv2d(*a, padding=1), (2, 2, 4, 5), (3, 2, 3, 2), (3,)),
    "conv2d_strided": (
        lambda nn, t, *a: nn.conv2d(*a, stride=2, dilation=(1, 2), groups=2),
        (1, 4, 5, 7),
        (2, 2, 3, 2),
    ),
    "attention": (lambda nn, t, *a: attend(nn, *a), (2, 3, 4), (2, 5, 4), (2, 5, 3), (3, 5)),
    "attention_masked": (lambda nn, t, *a: attend(nn, *a, t(MASK[None])), (3, 4), (5, 4), (5, 3)),
    "attention_causal": (lambda nn, t, *a: attend(nn, *a, is_causal=True), *[(1, 2, 70, 2)] * 3),
}


def attend(nn, *arrays, **options):
    return (nn.attention if nn is lw.nn else nn.scaled_dot_product_attention)(*arrays, **options)


def check_layer(torch, name):
    layer, *shapes = LAYERS[name]
    check(
        lambda *arrays: layer(lw.nn, lw.tensor, *arrays),
        lambda *arrays: layer(torch.nn.functional, torch.tensor, *arrays),
        inputs(*shapes),
    )


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(anywhere, torch, name):
    check_layer(torch, name)


@pytest.mark.parametrize("name", ["rms_norm", "cross_entropy", "linear"])
def test_a_layer_at_each_cpu_width(cpu, torch, name):
    check_layer(torch, name)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope(anywhere, interleaved):
    arrays = inputs((2, 3, 4), (3, 2), (3, 2))
    check_with_differences(lambda *each: lw.nn.rope(*each, interleaved=interleaved), arrays)


def test_quantized_products_have_gradients_by_their_inputs_and_scales(anywhere):
    levels = np.random.default_rng(0).integers(0, 128, (3, 4))
    bytes8, bytes4 = lw.tensor(levels, lw.Int8), lw.tensor(levels[:, :2], lw.UInt8)
    arrays = inputs((2, 4), (3, 2))
    check_with_differences(lambda x, scales: lw.nn.linear_int8(x, bytes8, scales), arrays)
    check_with_differences(lambda x, scales: lw.nn.linear_int4(x, bytes4, scales), arrays)


# Each takes `chunks`, which for PyTorch is a plain Python loop.
def rows_apart(m, chunks, x, w):
    out = m.zeros_like(x)
    for start, rows in chunks(0, x.shape[0], sizes=[4, 2]):
        out[start : start + rows] = m.tanh(x[start : start + rows] @ m.sin(w))
    return out


def means_of_chunks(m, chunks, x, w):
    out = m.zeros_like(x)
    for start, rows in chunks(1, x.shape[0], sizes=[4]):
        part = x[start : start + rows] * w[0]
        part[:, 0] = part[:, 1] * 2
        out[start : start + rows] = part * part.mean(0)
    return out


def running_total(m, chunks, x, w):
    total = w * 1
    for start, rows in chunks(0, x.shape[0], sizes=[2]):
        total += m.sin(total) * x[start : start + rows].sum(0)
    return total


def recurrence(m, chunks, x, w):
    states = x * 1
    for step, _ in chunks(1, x.shape[0], sizes=[1]):
        states[step] = m.tanh(states[step - 1] @ w + states[step])
    return states


def overlapping_windows(m, chunks, x, w):
    out = m.zeros_like(x)
    for start, _ in chunks(0, x.shape[0] - 2, sizes=[1]):
        out[start : start + 3] = out[start : start + 3] * 0.5 + x[start : start + 3] * w
    return out


def nested(m, chunks, x, w):
    out = m.zeros_like(x)
    for start, rows in chunks(0, x.shape[0], sizes=[3]):
        state = x[start : start + rows] * 1
        for step, _ in chunks(0, w.shape[0], sizes=[1]):
            state[...] = m.cos(state * w[step]) + state
        out[start : start + rows] = state
    return out


def growing_prefix(m, chunks, x, w):
    out = m.zeros_like(x)
    for row, _ in chunks(0, x.shape[0], sizes=[1]):
        out[row] = (x[: row + 1] * x[row]).sum(0) @ w
    return out


def overwritten_afterwards(m, chunks, x, w):
    scale, out = w[0] * 2, m.zeros_like(x)
    for start, rows in chunks(0, x.shape[0], sizes=[2]):
        out[start : start + rows] = x[start : start + rows] * scale * scale
    scale[1] = w[1, 1]
    return out * scale


def python_chunks(start, stop, sizes):
    for size in [*sizes, 1]:
        while stop - start >= size:
            yield start, size
            start += size


LOOPS = [
    rows_apart,
    means_of_chunks,
    running_total,
    recurrence,
    overlapping_windows,
    nested,
    growing_prefix,
    overwritten_afterwards,
]


def check_loop(torch, loop, counts):
    ours = lw.fuse(lambda x, w: loop(lw, lw.chunks, x, w))
    for rows in counts:
        arrays = inputs((rows, 3), (3, 3))
        check(ours, lambda x, w: sequential(loop)(torch, python_chunks, x, w), arrays)


@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
def test_a_gradient_through_a_loop(anywhere, torch, loop):
    check_loop(torch, loop, (7, 11, 3))


def test_a_gradient_through_a_loop_at_each_cpu_width(cpu, torch):
    check_loop(torch, recurrence, (7,))


def test_take_in_a_loop(anywhere):
    indices = lw.tensor(np.array([2, 0, 2, 1, 2]))

    @lw.fuse
    def gather(table, x):
        out = lw.zeros((5, 3), table.dtype)
        for start, rows in lw.chunks(0, 5, sizes=[2]):
            part = slice(start, start + rows)
            columns = lw.take(x[part], indices[:3], 1)
            out[part] = lw.take(table, indices[part], 1).T * columns
        return out

    check_with_differences(gather, inputs((3, 4), (5, 3)))


def test_a_position_at_run_time(anywhere):
    @lw.fuse
    def window(x, at: int, scale: float):
        return x[at : at + 2] * x[at] * scale

    for at in (0, 3):
        check(
            lambda x, at=at: window(x, at, 1.5),
            lambda x, at=at: x[at : at + 2] * x[at] * 1.5,
            inputs((5,)),
        )


def test_a_fused_function_that_assigns_into_its_arguments(anywhere, torch):
    def step(*arrays):
        outputs = [lw.empty((5, 4), lw.Float64) for _ in range(2)]
        fused.sum_lstm(*arrays, *outputs)
        return outputs

    def reference(states, extra, cell, cell_gain, cell_bias, state_gain, state_bias):
        def activate(x, gain, bias):
            x = x / ((x * x).mean(-1, keepdims=True) + 1e-6).sqrt() * gain + bias
            return x * (1.702 * x).sigmoid()

        forget, admit, emit, candidate = (states + 0.1 * extra).chunk(4, 1)
        kept = cell * forget.sigmoid() + activate(candidate, cell_gain, cell_bias) * admit.sigmoid()
        return activate(kept, state_gain, state_bias) * emit.sigmoid(), kept

    # It computes in Float32, so differences need a long step.
    arrays = inputs((5, 16), (5, 16), (5, 4), *[(4,)] * 4)
    check_with_differences(step, arrays, step=2e-3, tolerance=1e-2)
    if torch:
        check_with_torch(step, reference, arrays, 1e-4)


def test_a_fused_backward_pass_is_few_launches(device):
    x, w = (leaf(each, dtype=lw.Float32) for each in inputs((8, 16), (16,)))
    y, seed = lw.nn.rms_norm(x, weight=w), lw.ones((8, 16))
    before = device.stats()["launches"]
    y.backward(seed)
    assert device.stats()["launches"] - before <= 2
