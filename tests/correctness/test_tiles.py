"""Blocks of several axes mean what NumPy's arrays do."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw

ROWS, COLUMNS = 6, 20
LIKE_LANEWISE = types.SimpleNamespace(
    **{
        **vars(np),
        "dot": lambda a, b, acc=0: acc + a @ b,
        "Float32": np.float32,
        "Int64": np.int64,
    }
)


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def run(body, *arrays, shape, dtype=np.float64, **options):
    """The body has each array as a block, `x`, `y` and so on, and assigns `result`."""
    names = "xyz"[: len(arrays)]
    lines = [f"def kernel(Out, {', '.join(names.upper())}):"]
    for name, array in zip(names, arrays, strict=True):
        lines += [f"    {name} = {name.upper()}[lw.arange({array.size}).reshape({array.shape})]"]
    lines += [f"    {line}" for line in body.split("\n")]
    lines += [f"    assert lw.zeros_like(result)[None].shape == {(1, *shape)}"] if shape else []
    lines += [f"    Out[lw.arange({int(np.prod(shape))}).reshape({shape})] = result"]
    out = np.full(shape or 1, 77, dtype)
    lw.kernel_from_source("\n".join(lines), **options)[1](out, *arrays)
    return out.reshape(shape)


EXPRESSIONS = """\
x.T; x + x[0]; x - x[:, :1]; x[:, None, :] * x[None, 1:3]; x[::-1, 3:17:4]; x[2]; x[-1, -2]
x[..., 5]; x.reshape(4, 5, 6).T; x.reshape(-1, 3)[:, 1]; x.T.reshape(8, 15).T; (x * x).T @ x
x[1:2, 3:4]; lw.permute_dims(x.reshape(2, 3, 4, 5), (2, 0, 3, 1)) + 1
lw.broadcast_to(x[0], (3, 2, 20)); lw.flip(x); lw.expand_dims(x, 1); lw.squeeze(x[:, :1])
lw.flip(x * x, 1) - x; lw.concat((x, x[:2] * 2, x[:1])); lw.stack((x, -x), -1)
lw.concat((x[:, :7], x), 1); lw.where(x[0] > 0, x, x[:, :1]); x.mT.flatten(); x.sum(); x.sum(0)
x.sum(1); x.max(-1, keepdims=True) - x; lw.min(x, axis=0); x.mean(1); lw.sum(x > 0, 1)
x.reshape(2, 3, 20).sum(1); x.reshape(2, 3, 20).max((0, 2)); lw.any(x > 8, 1); lw.all(x > -9, 0)
lw.argmax(x, 1); lw.argmin(x, 0); x.argmax(); x.argmin(1, keepdims=True); x[:, :1].sum(1)
x[:1].sum(1); lw.cumsum(x, 1); lw.cumsum(x, 0); lw.cumsum(x[0] > 0, 0); lw.sort(x, 1)
lw.sort(x, 0); lw.sort(x[:1, :1]); x @ x.T; x[0] @ x.T; x @ x[1]; x[0] @ x[1]; x[:, :1] @ x[:1]
x.reshape(2, 3, 20) @ x.T; x.reshape(2, 1, 3, 20) @ x.reshape(3, 20, 2); lw.dot(x.T, x, x[0])
x[0] + x.T @ x; (x > 0) * 1 @ x.T; lw.take(x, lw.argmax(x, 1), axis=1)
lw.take(x, lw.argmin(x, 0).reshape(4, 5) - 6, axis=0)
lw.take_along_axis(x, lw.argmax(x, 1)[:, None], 1); x[x.argmax() % 6]; x[:, x.argmin(1)]
x[0][x.argmax() % 20]; lw.zeros((3, 20)) + x[0]; lw.full((2, 2), 1.5) * x[0, 0]
lw.ones_like(x) + lw.zeros((6, 1), lw.Int64); (x > 5) @ (x > 0).T; (x[0] > 0) @ (x[1] > 0)
lw.dot(x > 5, x.T > 0, x[:, :1])"""


@pytest.mark.parametrize("expression", EXPRESSIONS.replace("\n", "; ").split("; "))
def test_an_expression_gives_what_numpy_does(device, expression):
    x = whole_numbers(ROWS, COLUMNS)
    expected = np.asarray(eval(expression, {"lw": LIKE_LANEWISE, "x": x}))
    assert_allclose(run(f"result = {expression}", x, shape=expected.shape), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "step",
    [
        "x = x.T + 1",
        "x, y = y.T, x - y[0]",
        "x, line = x + line[:, None], line + x.max(0)",
        "x, line = x - line, lw.flip(line)",
        "x = x @ y - x",
        "x, y = lw.dot(y, y, x), x",
        "x += y @ y.T\n    y = y[::-1]",
        "x = lw.dot(x, x.T, x) % 7",
        "if turn == 1:\n        x, line = x.T * line, x[0]",
    ],
)
def test_a_loop_may_read_any_lane_of_what_it_carries(device, step):
    loop = f"line = x[1] * 1\nfor turn in range(TURNS):\n    {step}\nresult = x + 2 * y + 3 * line"
    x, y = whole_numbers(2, 18, 18, dtype=np.int64) % 3
    scope = {"lw": LIKE_LANEWISE, "x": x.copy(), "y": y.copy(), "TURNS": 3}
    exec(loop, scope)
    result = run(loop.replace("TURNS", "X.shape[0] - 15"), x, y, shape=x.shape, dtype=np.int64)
    assert_array_equal(result, scope["result"])


@lw.kernel
def matmul(A, B, C, M: lw.constexpr, N: lw.constexpr, K: lw.constexpr):
    rows, columns = lw.program_id(1) * M + lw.arange(M), lw.program_id(0) * N + lw.arange(N)
    is_row, is_column = rows[:, None] < C.shape[0], columns < C.shape[1]
    left = A + rows[:, None] * A.shape[1] + lw.arange(K)
    total = lw.zeros((M, N))
    for first in range(0, A.shape[1], K):
        k = first + lw.arange(K)
        a = lw.load(left, mask=is_row & (k < A.shape[1]))
        b = lw.load(
            B + k[:, None] * B.shape[1] + columns, mask=(k < A.shape[1])[:, None] & is_column
        )
        total += a @ b
        left += K
    lw.store(C + rows[:, None] * C.shape[1] + columns, total, mask=is_row & is_column)


@pytest.mark.parametrize("tile", [(32, 64, 16), (7, 83, 5), (1, 16, 8), (16, 1, 1), (1, 1, 4)])
@pytest.mark.parametrize("dtype", ["Float32", "Float16", "Int8"])
def test_a_tiled_product_covers_ragged_edges(device, tile, dtype):
    a, b = (whole_numbers(*shape, dtype=getattr(lw, dtype).numpy) for shape in ((35, 21), (21, 90)))
    out = np.zeros((35, 90), np.float32)
    matmul[(-(-90 // tile[1]), -(-35 // tile[0])), 1](a, b, out, *tile)
    assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))


def test_a_strict_product_adds_its_terms_in_order(device):
    a, b, c = np.random.default_rng(0).standard_normal((3, 20, 20), np.float32)
    expected = np.zeros_like(c)
    for k in range(20):
        expected += a[:, k, None] * b[k]
    assert_array_equal(
        run("result = z + x @ y", a, b, c, shape=c.shape, math="strict"), c + expected
    )


def test_a_weak_float_keeps_its_digits_as_it_is_broadcast(device):
    x = whole_numbers(4, 4, dtype=np.float64)
    result = run("result = lw.where(x[0] > 0, 0.1, 0.7)[:, None] * x", x, shape=x.shape)
    assert_array_equal(result, np.where(x[0] > 0, 0.1, 0.7)[:, None] * x)


@pytest.mark.parametrize("filled", ["lw.full((2,), 0.1)", "lw.full_like(lw.arange(2) * 0.5, 0.1)"])
def test_a_block_filled_with_a_weak_float_is_weak(device, filled):
    assert_array_equal(run(f"result = x * {filled}", np.ones(2), shape=(2,)), 0.1)


@pytest.mark.parametrize("x", [np.full((2, 4), 3e9, np.uint32), np.full((2, 4), 2**62)])
def test_the_mean_of_integers_does_not_wrap(device, x):
    assert_array_equal(run("result = x.mean(1) + x.mean()", x, shape=(2,)), 2.0 * x[0, 0])


def test_a_nan_is_the_extreme_and_sorts_last(device):
    x = whole_numbers(3, 11)
    x[0, 4] = x[1, 0] = x[1, 7] = np.nan
    assert_array_equal(run("result = lw.argmin(x, 1)", x, shape=(3,)), np.argmin(x, 1))
    assert_array_equal(run("result = x.max(1)", x, shape=(3,)), x.max(1))
    falling = run("result = lw.sort(x, descending=True)", x, shape=x.shape)
    assert_array_equal(falling, np.sort(x)[:, ::-1])


def compose(first_gain, first_bias, gain, bias):
    return first_gain * gain, first_bias * gain + bias


@pytest.mark.parametrize("length", [1, 2, 13, 32])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_combiner_that_does_not_commute_meets_the_elements_in_order(device, length, reverse):
    @lw.kernel
    def recur(Gains, Biases, States, Last, N: lw.constexpr, REVERSE: lw.constexpr):
        at = lw.arange(3)[:, None] * N + lw.arange(N)
        States[at] = lw.associative_scan((Gains[at], Biases[at]), 1, compose, REVERSE)[1]
        Last[lw.arange(3)] = lw.reduce((Gains[at], Biases[at]), -1, compose)[1]

    def states_of(gains, biases):
        state = np.zeros(3, np.int64)
        return np.stack([state := state * g + b for g, b in zip(gains.T, biases.T, strict=True)], 1)

    gains, biases = whole_numbers(2, 3, length, dtype=np.int64) % 3 + 1
    states, last = np.zeros_like(gains), np.zeros(3, np.int64)
    recur[1](gains, biases, states, last, length, reverse)
    order = np.s_[:, ::-1] if reverse else np.s_[:, :]
    assert_array_equal(states, states_of(gains[order], biases[order])[order])
    assert_array_equal(last, states_of(gains, biases)[:, -1])


def test_atomics_on_a_block_give_each_lane_its_own_old_element(device):
    @lw.kernel
    def count(Keys, Counts, Turns, Greatest, Owners):
        at = lw.program_id(0) * 24 + lw.arange(24).reshape(4, 6)
        keys = Keys[at]
        Turns[at] = lw.atomic_add(Counts + keys, 1, mask=keys >= 0)
        lw.reduce_max(at, Greatest + lw.arange(4)[:, None] + 0 * at)
        lw.atomic_cas(Owners + at, at % 2, 5)

    keys = whole_numbers(50 * 24, dtype=np.int32)
    counts, turns, greatest, owners = (np.zeros(n, np.int32) for n in (10, keys.size, 4, keys.size))
    count[50](keys, counts, turns, greatest, owners)
    assert_array_equal(counts, np.bincount(keys[keys >= 0]))
    for key, total in enumerate(counts):
        assert sorted(turns[keys == key]) == list(range(total))
    assert not turns[keys < 0].any()
    assert greatest.tolist() == [1181, 1187, 1193, 1199]
    assert owners.tolist() == [5, 0] * 600


def test_an_update_of_a_tile_is_right_where_programs_collide(device):
    @lw.kernel
    def add(Total):
        Total[lw.arange(5)[:, None], lw.arange(7) // 2] += lw.arange(5)[:, None]

    total = np.zeros((5, 4), np.int32)
    add[300](total)
    assert_array_equal(total, np.arange(5)[:, None] * [600, 600, 600, 300])


def test_philox_gives_its_published_words(device):
    @lw.kernel
    def draw(Out, seed: int):
        Out[0], Out[1], Out[2], Out[3] = lw.philox(seed, 0)

    out = np.zeros(4, np.uint32)
    draw[1](out, 0)
    assert out.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_random_numbers_depend_on_their_seed_and_counter_alone(device):
    @lw.kernel
    def draw(Uniform, Normal, seed: int, BLOCK: lw.constexpr):
        at = lw.program_id(0) * BLOCK + lw.arange(BLOCK)
        Uniform[at], Normal[at] = lw.philox_uniform(seed, at), lw.philox_normal(seed, at + 2**32)

    by_threads, by_blocks, other = np.zeros((3, 2, 4096), np.float32)
    draw[4096](*by_threads, 2**40, 1)
    draw[32](*by_blocks, 2**40, 128)
    draw[32](*other, 2**41, 128)
    assert_allclose(by_threads, by_blocks, rtol=1e-5, atol=1e-6)
    assert abs(np.corrcoef([*by_blocks, *other]) - np.eye(4)).max() < 0.06
    assert 0 <= by_blocks[0].min() and by_blocks[0].max() < 1
    assert_allclose([by_blocks.mean(1), by_blocks.var(1)], [[0.5, 0], [1 / 12, 1]], atol=0.06)


@pytest.mark.parametrize("index", [6, -7])
def test_an_index_beyond_a_block_is_a_bounds_error(device, index):
    with pytest.raises(lw.BoundsError, match="out of bounds"):
        run("result = x[y[0]]", whole_numbers(6, 3), np.array([index, 0]), shape=(3,))


def test_a_tile_that_leaves_its_tensor_is_a_bounds_error(device):
    with pytest.raises(lw.BoundsError, match="index 18"):
        run(
            "result = x @ X[lw.arange(3)[:, None] * 9 + lw.arange(2)]",
            whole_numbers(6, 3),
            shape=(6, 2),
        )


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x + x.T", r"shapes \(6, 20\) and \(20, 6\) do not broadcast"),
        ("x @ x", "the depths 20 and 6 differ"),
        ("x.reshape(7, -1)", r"cannot take the shape \(7, -1\)"),
        ("x.sum(2)", "axis 2 is out of range"),
        ("x[6]", "index 6 is out of range"),
        ("x[0, 0, 0]", "too many indices"),
        ("x[3:3]", "has no elements"),
        ("x[x[:, 0] > 0]", "a mask cannot index"),
        ("x[x[0, 0]]", "must be an integer"),
        ("x.permute(0, 0)", "no order"),
        ("lw.max(x, 1)", "cannot tell an axis from a value"),
        ("x.max(dim=1)", "values and indices"),
        ("lw.min(x, dim=1)", "values and indices"),
        ("lw.cumsum(x)", "needs axis="),
        ("x[::0]", "step cannot be zero"),
        ("lw.stack((x, x.T))", r"not \(6, 20\) and \(20, 6\)"),
        ("lw.sort(x, 1, X[0] > 0)", "descending must be known"),
        ("sum(x)", "only a block of one axis"),
        ("lw.zeros((2048, 1024))", "from 1 to 1048576 elements"),
        ("lw.arange(2048)[:, None] + lw.arange(1024)", "from 1 to 1048576 elements"),
        ("lw.zeros((X.shape[0], 2))", "known at compile time"),
        ("lw.dot(x, x.T, x)", "does not broadcast"),
        ("lw.concat((x, x.T))", "may differ only along axis 0"),
        ("Out[lw.arange(6)[:, None]] = x", "cannot go to places"),
        ("Out[lw.arange(6)[:, None]] += x", "cannot go to places"),
        ("lw.sum(x if X[0] > 0 else x.T)", r"\(6, 20\) on one path"),
        ("lw.reduce((x, x), 0, lw.add)", "takes at most 2"),
    ],
)
def test_a_mistake_of_shape_is_an_error_at_its_line(sim, statement, message):
    with pytest.raises(lw.CompileError, match=message) as caught:
        run(f"{statement}\nresult = 0", whole_numbers(ROWS, COLUMNS), shape=())
    assert statement in str(caught.value)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("rows", "columns"), [(4, 4), (32, 12), (20, 64), (6, 8)])
def test_a_tile_may_be_loaded_across_the_rows_of_its_tensor(device, rows, columns, dtype):
    @lw.kernel
    def kernel(X, Out, Left, Right, width: int, limit: int):
        down, across = lw.arange(rows)[:, None], lw.arange(columns)[None, :]
        tile = lw.load(X + down + across * width, mask=across < limit, other=1)
        Out[down * columns + across] = tile
        again = lw.load(X + down + across * width, mask=across < limit, other=1)
        ones = lw.zeros((columns, columns), lw.Float32) + 1
        Left[down * columns + across] = lw.dot(lw.Float32(again), ones)
        Right[lw.arange(columns * columns).reshape((columns, columns))] = tile.T @ tile

    x = whole_numbers(columns, rows + 3, dtype=dtype)
    out, left = np.zeros((2, rows, columns))
    right = np.zeros((columns, columns))
    kernel[1](x.ravel(), out, left, right, rows + 3, columns - 1)
    expected = np.where(np.arange(columns) < columns - 1, x[:, :rows].T, 1).astype(float)
    assert_array_equal(out, expected)
    assert_array_equal(left, expected @ np.ones((columns, columns)))
    assert_array_equal(right, expected.T @ expected)
