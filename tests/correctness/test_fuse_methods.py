"""In a fused function, the methods of NumPy's and PyTorch's arrays mean what theirs do."""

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
