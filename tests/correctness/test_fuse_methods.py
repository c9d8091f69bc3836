"""In a fused function, the methods of NumPy's and PyTorch's arrays mean what theirs do."""

import copy
import functools
import math

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = [
    pytest.mark.usefixtures("sim"),
    pytest.mark.filterwarnings("ignore::lanewise.DivisionByZeroWarning"),
]

UNARY = """exp exp2 log log2 log10 sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh erf sigmoid
abs ceil floor round trunc neg square reciprocal relu isnan isinf isfinite logical_not arcsin
float half bfloat16 bool""".split()
BINARY = """atan2 copysign fmod maximum minimum clamp_min clamp_max logical_and logical_or
logical_xor add sub mul div floor_divide remainder eq ne lt le gt ge""".split()
FLOATS = [-2.5, -1.0, -0.5, 0.0, 0.5, 1.5, 2.5, math.inf, math.nan]


def check(function, *arguments):
    torch = optional.require("torch")
    try:
        expected = function(*arguments)
    except (RuntimeError, TypeError):
        with pytest.raises(lw.CompileError):
            lw.fuse(function)(*arguments)
    else:
        torch.testing.assert_close(lw.fuse(function)(*arguments), expected, equal_nan=True)


@pytest.mark.parametrize("name", UNARY)
def test_a_unary_method_has_pytorchs_values_and_dtype(name):
    torch = optional.require("torch")
    floats = torch.tensor(FLOATS)
    for x in (floats, floats.double(), floats.half(), torch.arange(-2, 3), floats > 0):
        check(lambda x: getattr(x, name)(), x)


@pytest.mark.parametrize("name", BINARY)
def test_so_has_a_binary_one(name):
    torch = optional.require("torch")
    floats, integers = torch.tensor(FLOATS[:-2]), torch.tensor([3, -2, 1, 5, -1, 2, 7])
    for x, y in [(floats, integers), (integers, integers.flip(0).int()), (integers, 2.5)]:
        check(lambda x, y: getattr(x, name)(y), x, y)
    check(lambda x: getattr(x, name)(integers), floats)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.relu() + x.abs() + x.sigmoid().sqrt(),
        lambda x: x.clamp(-1, 0.5) + x.clamp(min=0) + x.clip(max=0),
        lambda x: x.softmax(0) * x.log_softmax(dim=-1),
        lambda x: x.pow(2).matmul(x.tanh()).float() + x.long() + x.int(),
    ],
)
def test_their_gradients_are_pytorchs(function):
    torch = optional.require("torch")
    x = torch.tensor(FLOATS[:-2], requires_grad=True)
    check(function, x)
    got, expected = (torch.autograd.grad(f(x).sum(), x) for f in (lw.fuse(function), function))
    torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("bounds", [(0, 2), (None, 1.5), (np.zeros(5, np.float32), None), (2, 0)])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_clip_has_numpys_values_and_dtype(dtype, bounds):
    x = np.arange(-2, 3, dtype=dtype)
    np.testing.assert_array_equal(
        lw.fuse(lambda x: x.clip(*bounds))(x), x.clip(*bounds), strict=True
    )


@pytest.mark.parametrize(
    ("function", "hint"),
    [
        (lambda x: x.view(-1), r"x\.reshape"),
        (lambda x: x.masked_fill(x > 0, 0), r"lw\.where"),
        (lambda x: x.index_select(0, x.long()), r"lw\.take"),
        (lambda x: x.exp_(), "in place"),
        (lambda x: x.add(x, alpha=2), r"x\.add\(y\)"),
        (lambda x: x.sort(), "outside the fused function"),
    ],
)
def test_another_method_is_refused_with_its_alternative(function, hint):
    with pytest.raises(lw.CompileError, match=f"(?s)test_fuse_methods.py.*{hint}"):
        lw.fuse(function)(optional.require("torch").zeros(2))


def is_size_by_pattern(shape, torch):
    match shape:
        case torch.Size():
            return True
    return False


@pytest.mark.parametrize(
    "expression",
    [
        "x.shape, x.size(), x.shape[1:], x.shape[0], {x.shape: [x.shape]}",
        "isinstance(x.shape, torch.Size), isinstance(x.size()[:1], torch.Size)",
        "type(x.shape), x.shape.__class__, is_size_by_pattern(x.shape, torch)",
        "str(x.shape), f'{x.size()} {x.shape[1:]!r}', '{}'.format(x.shape), str([x.shape])",
        "x.shape.numel(), x.shape[:0].numel(), (x / x.shape.numel()).sum().shape",
        "x.shape + (1,), (1,) + x.shape, x.shape + x.shape, x.shape * 2, 2 * x.shape",
        "tuple(x.shape), x.shape == (2, 3), x.shape == torch.Size([2, 3]), copy.copy(x.shape)",
        "torch.zeros(x.shape).shape, x.reshape(x.shape[::-1]).shape, hasattr(x.shape, 'of')",
    ],
)
def test_a_pytorch_tensors_shape_is_a_size(expression):
    torch = optional.require("torch")
    scope = {"torch": torch, "copy": copy, "is_size_by_pattern": is_size_by_pattern}
    function = eval(f"lambda x: ({expression})", scope)
    fused = lw.fuse(function)
    for rows in (2, 4, 5, 2):
        assert repr(fused(torch.ones(rows, 3))) == repr(function(torch.ones(rows, 3)))


def test_a_kept_shape_is_a_size():
    torch, kept = optional.require("torch"), []
    lw.fuse(lambda x: kept.append(x.shape))(torch.ones(2))
    assert repr(kept) == "[torch.Size([2])]"


def test_a_shape_fixes_no_size_and_may_be_a_caches_key(monkeypatch):
    torch, first = optional.require("torch"), functools.cache(lambda shape: shape[0])
    fused = lw.fuse(
        lambda x: x.reshape(x.shape[:1] + x.shape[1:]) / x.shape.numel() * first(x.shape[1:])
    )
    for rows in (2, 3):
        fused(torch.ones(rows, 3))
    monkeypatch.setattr(type(fused), "_trace", lambda *_: pytest.fail("traced again"))
    assert fused(torch.ones(4, 3)).tolist() == [[0.25] * 3] * 4


@pytest.mark.parametrize(
    ("library", "statement", "message"),
    [
        ("torch", "x.swapaxes(0, 1)", r"x.transpose\(a, b\)"),
        ("numpy", "x.view(np.int32)", "Use it outside"),
        ("torch", "x.view(-1)", r"For a new shape, write x.reshape"),
        ("numpy", "np.meshgrid(x, x)", "Use lw.meshgrid"),
        ("numpy", "np.linalg.inv(x)", "Use it outside"),
        ("torch", "torch.tanh(x)", "Use lw.tanh"),
        ("torch", "torch.var(x)", "own method, x.var"),
        ("torch", "torch.nn.functional.gelu(x)", "Use lw.nn.gelu"),
        ("torch", "x.data = x * 2", r"(?s)attribute 'data'.*x\[...\] = value"),
        ("torch", "(x * 2).requires_grad = True", "cannot change the attribute 'requires_grad'"),
        ("numpy", "(x * 2).shape = (4,)", r"x = x.reshape\(shape\)"),
        ("numpy", "x.flatten('F')", r"no other arguments than in x.flatten\(\)"),
        ("numpy", "x.reshape(4, order='F')", r"no other arguments than in x.reshape\(shape\)"),
        ("numpy", "x.copy(order='F')", r"no other arguments than in x.copy\(\)"),
        ("numpy", "divmod(x, 4)", "x // y, x % y"),
        ("numpy", "divmod(4, x)", "x // y, x % y"),
        ("numpy", "round(x.sum())", "use lw.round"),
    ],
)
def test_a_refusal_says_what_to_write_in_that_library(library, statement, message):
    module = optional.require(library)
    scope = {"np": np, library: module}
    exec(f"def function(x):\n    {statement}", scope)
    with pytest.raises(lw.CompileError, match=message) as caught:
        lw.fuse(scope["function"])(module.ones((2, 2)))
    assert "Traced" not in str(caught.value)


def test_a_negative_run_time_index_counts_from_the_end():
    def pick(x, k: int):
        x[k, 0] += 1
        return x[k], x[None, ..., k], x[:, k, None]

    fused, ours, theirs = lw.fuse(pick), *np.arange(12.0).reshape(1, 3, 4).repeat(2, 0)
    for k in (1, -1, 0, -3, 2, -2):
        assert repr(fused(ours, k)) == repr(pick(theirs, k))
    with pytest.raises(lw.BoundsError):
        fused(ours, -4)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_a_float_that_an_integer_can_hold_is_cast_as_by_numpy(source):
    numbers = [-0.9, 1.9, 127.9, -128.9, 255.9, 2**31 - 128, -(2**31), 2**32 - 256, 2**63, -(2**63)]
    fused = lw.fuse(lambda x, dtype: x.astype(dtype))
    for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64):
        with np.errstate(over="ignore"):
            x, limits = np.array(numbers, np.float64).astype(source), np.iinfo(dtype)
        x = x[[np.isfinite(each) and limits.min <= int(each) <= limits.max for each in x]]
        np.testing.assert_array_equal(fused(x, dtype), x.astype(dtype), strict=True)
