"""Equal expressions round alike, wherever they are computed, while dot products still fuse."""

import numpy as np
import pytest

import lanewise as lw

ROWS, WIDTH = 5, 37  # No vector divides a row.
SCALE = 1.3e10  # Half an ulp of a product is then enough to overflow an exponential.
RANDOM = np.random.default_rng(3)
X = RANDOM.uniform(0.1, 1, (ROWS, WIDTH)).astype(np.float32)
B = RANDOM.uniform(-1e9, 1e9, WIDTH).astype(np.float32)
ONE_HOT = np.eye(WIDTH)[X.argmax(1)]


def launch(text, *, threads=1, inputs=(X, B)):
    out = np.full(X.shape, np.nan, np.float32)
    header = "def k(X, B, Out, s: float):\n    r = lw.program_id(0)\n    n = Out.shape[1]"
    lw.kernel_from_source(header + text)[(ROWS,), (threads,)](*inputs, out, SCALE)
    return out


SHIFTS = {
    "a second loop": """
    top = -math.inf
    for j in range(n):
        top = max(top, {score})
    for j in range(n):
        Out[r, j] = {shifted}
""",
    "a search that stores": """
    top = -math.inf
    for j in range(n):
        Out[r, j] = {score}
        if Out[r, j] > top:
            top = Out[r, j]
    for j in range(n):
        Out[r, j] = {shifted}
""",
    "a block": """
    j = lw.arange(37)
    top = lw.max({score})
    Out[r, j] = {shifted}
""",
    "a barrier": """
    j = lw.local_id(0)
    tile = lw.shared_memory(37)
    tile[j] = {score}
    lw.barrier()
    top = tile[0]
    for other in range(n):
        top = max(top, tile[other])
    Out[r, j] = {shifted}
""",
}


@pytest.mark.parametrize("where", SHIFTS)
@pytest.mark.parametrize(
    ("score", "shifted"),
    [
        ("X[r, j] * s", "X[r, j] * s - top"),
        ("X[r, j] * s", "-top + s * X[r, j]"),
        ("X[r, j] * s + B[j]", "X[r, j] * s + B[j] - top"),
        ("X[r, j] * s + B[j] * 0.3", "X[r, j] * s + B[j] * 0.3 - top"),
    ],
)
def test_a_score_less_the_greatest_is_at_most_zero(device, where, score, shifted):
    text = SHIFTS[where].format(score=score, shifted=shifted)
    assert launch(text, threads=WIDTH if where == "a barrier" else 1).max(1).tolist() == [0] * ROWS


def test_a_sum_rounds_alike_where_its_product_has_another_use(device):
    out = launch("""
    for j in range(n):
        product = X[r, j] * s
        Out[r, j] = product + B[j] if product > 0 else 0.0
    for j in range(n):
        Out[r, j] -= X[r, j] * s + B[j]
""")
    assert not out.any()


@pytest.mark.parametrize("zero", ["a * b - a * b", "a * b + -a * b", "-(a * b) + b * a"])
def test_a_product_less_itself_is_zero(device, zero):
    text = f"\n    for j in range(n):\n        a, b = X[r, j], B[j]\n        Out[r, j] = {zero}"
    assert not launch(text).any()
    assert not lw.fuse(eval(f"lambda a, b: {zero}"))(X, B).any()


@pytest.mark.parametrize("top", ["B[r]", "X[r, int(B[r + 5])] * s"])
def test_a_product_cancels_against_the_maximum_that_another_launch_found(device, top):
    found = np.concatenate([(X * np.float32(SCALE)).max(1), X.argmax(1)], dtype=np.float32)
    text = f"\n    for j in range(n):\n        Out[r, j] = X[r, j] * s - {top}"
    assert launch(text, inputs=(X, found)).max(1).tolist() == [0] * ROWS


@pytest.mark.parametrize("depth", [7, 64, 100])
def test_a_dot_product_that_is_computed_in_two_passes_rounds_alike(device, depth):
    keys, queries = (RANDOM.normal(size=(n, depth)).astype(np.float32) for n in (WIDTH, ROWS))
    out = launch(
        f"""
    top = -math.inf
    for j in range(n):
        dot = 0.0
        for d in range({depth}):
            dot += X[r, d] * B[j, d]
        top = max(top, dot * s)
    for j in range(n):
        dot = 0.0
        for d in range(X.shape[1]):
            dot += X[r, d] * B[j, d]
        Out[r, j] = dot * s - top
""",
        inputs=(queries, keys),
    )
    assert out.max(1).tolist() == [0] * ROWS


def top_of(x):
    return x.max(-1, keepdims=True)


FUSED_SHIFTS = {
    "written twice": lambda x, b, s: x * s - top_of(x * s),
    "negated": lambda x, b, s: -top_of(s * x) + x * s,
    "scaled afterwards": lambda x, b, s: x * s - top_of(x) * s,
    "transposed": lambda x, b, s: x * s + b - top_of((x.T * s).T + b),
    "with another use": lambda x, b, s: x * s + b - top_of(lw.where((p := x * s) > 0, p + b, 0)),
    "costly": lambda x, b, s: lw.tanh(x) * s + b - top_of(lw.tanh(x) * s + b),
    "in another stage": lambda x, b, s: x * s + b - (x * s + b).max() + 0 * top_of(x),
    "of a product": lambda x, b, s: x @ x.T * s - top_of(x @ x.T * s),
    "of a short sum": lambda x, b, s: (
        (x[..., None] * b[:4]).sum(-1) - top_of((x[..., None] * b[:4]).sum(-1))
    ),
}


@pytest.mark.parametrize("name", FUSED_SHIFTS)
def test_a_fused_score_less_the_greatest_is_at_most_zero(device, name):
    shifted = lw.fuse(FUSED_SHIFTS[name])(X, B, SCALE)
    assert shifted.max() == 0
    assert name == "in another stage" or not shifted.max(1).any()


def test_sharp_softmaxes_and_their_gradients(device):
    def weights(x):
        e = lw.exp(x * SCALE - top_of(x * SCALE))
        return e / e.sum(-1, keepdims=True)

    def loss(x):
        scores = lw.log(lw.exp(x * SCALE - top_of(x * SCALE)).sum(-1, keepdims=True))
        return (scores + top_of(x * SCALE) - top_of(x) * SCALE).sum()

    np.testing.assert_array_equal(lw.fuse(weights)(X), ONE_HOT)
    np.testing.assert_array_equal(lw.fuse(lambda x: x * SCALE == top_of(x * SCALE))(X), ONE_HOT)
    value, gradient = lw.value_and_grad(loss)(lw.tensor(X))
    assert float(value) == 0
    np.testing.assert_array_equal(gradient, 0)


@pytest.mark.parametrize(
    ("value", "count"),
    [
        ("a * s + b", 1),
        ("((a * 0.3 - 0.7) * a + 0.2) * a", 2),
        ("a * b + X[r, 0] * B[0] + X[r, 1] * B[1]", 2),
        ("a * B[0] - b * s", 1),
        ("b - 4.0 * a", 1),
        ("a * s - b", 0),
    ],
)
def test_products_that_nothing_sees_rounded_still_fuse(value, count):
    text = "def k(X, B, s: float, Out):\n r = lw.program_id(0)\n a, b = X[r, 2], B[r]\n Out[r] = "
    text += value
    source = lw.kernel_from_source(text)[1].compile(X, B, 1.0, B.copy()).source("cuda")
    assert source.count("fmaf(") == count
