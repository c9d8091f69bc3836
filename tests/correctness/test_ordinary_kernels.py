"""None for an optional tensor, the names of array operations, and help with other names."""

import math
import pickle
from typing import Optional

import numpy as np
import pytest

import lanewise as lw
from lanewise._arrays import elementwise, function


@lw.kernel
def shift(X: lw.Tensor, Bias: lw.Tensor | None, Out: lw.Tensor, by: float | None, N: lw.constexpr):
    i = lw.program_id(0)
    value = X[i] + Bias[i] if Bias is not None else X[i]
    Out[i] = value if by is None else value * by


@pytest.mark.parametrize(
    "parameter",
    [
        "B",
        "B=None",
        "B: lw.Tensor",
        "B: lw.Tensor = None",
        "B: lw.Tensor | None",
        "B: Optional[lw.Tensor]",
        "B: lw.Float32",
        "B: None | lw.Float32",
        "B: 'absent.Tensor | None'",
        "B: 'Optional[absent.Tensor]'",
    ],
)
def test_a_tensor_may_be_none(sim, parameter):
    text = f"def k(Out, {parameter}):\n    Out[0] = 1\n    if B is not None:\n        Out[0] = B[0]"
    kernel = lw.kernel_from_source(text, {"Optional": Optional})
    out = np.zeros(1, np.float32)
    for given, expected in ((None, 1), (np.full(1, 5, np.float32), 5), (None, 1)):
        kernel[1](out, given)
        assert out[0] == expected


@pytest.mark.parametrize("use", ["B[0]", "lw.load(B + 1)", "B.shape[0]", "len(B)", "B[0] = 1"])
def test_using_a_none_is_an_error_at_its_line(use):
    kernel = lw.kernel_from_source(f"def k(Out, B: lw.Tensor):\n    pass\n    Out[0] = {use}")
    with pytest.raises(lw.CompileError, match="is not None") as caught:
        kernel[1](np.zeros(1), None)
    assert caught.value.line == 3


def test_none_in_graphs_tuning_pickles_and_exports(tmp_path):
    x, other, out = lw.ones(2), lw.full(2, 3.0), lw.zeros(2)
    with lw.graph() as graph:
        shift[2](x, None, out, None, 1)
    graph.replace(x, other)
    graph.run()
    assert out.numpy().tolist() == [3, 3]

    tuned = lw.autotune([lw.Config(N=1), lw.Config(N=2)], key=["Bias"])(shift)
    for bias, expected in ((None, 2), (other, 8)):
        tuned[2](x, bias, out, 2.0)
        assert out.numpy().tolist() == [expected] * 2

    text = "def k(Out, B: 'lw.Tensor | None', by: 'int | None'):\n    Out[0] = B is by"
    pickle.loads(pickle.dumps(lw.kernel_from_source(text)))[1](x, None, None)
    pickle.loads(pickle.dumps(shift))[2](x, None, out, None, 1)
    assert out.numpy().tolist() == [1, 1]

    shift[2].compile(x, None, out, None, 1).export(tmp_path)
    assert "Bias" not in (tmp_path / "lw_shift.h").read_text().partition("lw_shift(")[2]


ELEMENTWISE = [
    name
    for name, value in vars(elementwise).items()
    if getattr(lw, name, None) is value and isinstance(value, function.ArrayFunction)
]
FLOATS = [-2.5, -0.0, 0.0, 3.75, math.inf, -math.inf, math.nan, 1.0]
INTS = [-7, 0, 1, 12, 3, -1, 5, 2]


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("index", ["lw.program_id(0)", "lw.arange(8)"])
def test_array_names_work_on_scalars_and_blocks(sim, name, index):
    reference = getattr(np, name)
    call = f"lw.{name}({'A[i], B[i]' if reference.nin == 2 else 'A[i]'})"
    kernel = lw.kernel_from_source(f"def k(A, B, Out):\n    i = {index}\n    Out[i] = {call}")
    for values in (INTS,) if name.startswith("bitwise") else (INTS, FLOATS):
        a, b, out = np.array(values), np.array([3, 2, 1, 5, 1, 4, 2, 2]), np.zeros(8)
        kernel[1 if "arange" in index else 8](a, b, out)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(out, reference(*(a, b)[: reference.nin]))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("lw.sum(lw.clip(x, 1, 2))", 6),
        ("lw.sum(lw.clip(x, max=1))", 3),
        ("lw.sum(lw.astype(x * 0.6, lw.Int32))", 2),
        ("lw.any(x > 2) + 2 * lw.all(x)", 1),
        ("lw.sign(lw.UInt32(7)) + lw.maximum(2, 5) + lw.bitwise_invert(True)", 6),
    ],
)
def test_array_names_with_options(device, expression, expected):
    out = np.zeros(1)
    lw.kernel_from_source(f"def k(Out):\n    x = lw.arange(4)\n    Out[0] = {expression}")[1](out)
    assert out[0] == expected


@pytest.mark.parametrize(
    ("callee", "offer"),
    [
        ("np.exp", "Use lw.exp."),
        ("np.maximum", "Use lw.maximum."),
        ("np.arctan", "Use lw.atan."),
        ("np.arcsinh", "Use math.asinh."),
        ("np.clip", "Use lw.clip."),
        ("lw.log1p", "Use math.log1p."),
        ("math.sigmoid", "Use lw.sigmoid."),
        ("lw.relu", "Write lw.maximum(x, 0)."),
        ("lw.nn.relu", "Write lw.maximum(x, 0)."),
        ("relu", "Write lw.maximum(x, 0)."),
        ("lw.nn.softmax", "e / lw.sum(e)"),
        ("lw.nn.attention", "Call it outside the kernel"),
        ("lw.maxmum", "Did you mean 'maximum'"),
        ("lw.syncthreads", "Use lw.barrier."),
        ("X[0].exp", "Use lw.exp."),
    ],
)
def test_an_unknown_function_gets_the_real_alternative(callee, offer):
    kernel = lw.kernel_from_source(f"def k(X):\n    X[0] = {callee}(X[0])", {"np": np})
    with pytest.raises(lw.CompileError) as caught:
        kernel[1](np.zeros(1))
    assert offer in caught.value.mend
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("name", "offer"),
    [
        ("relu", "Use lw.nn.relu."),
        ("AdamW", "Use lw.optim.AdamW."),
        ("cat", "Use lw.concat."),
        ("transpose", "x.transpose"),
        ("float32", "Did you mean 'Float32'"),
        ("kernal", "Did you mean 'kernel'"),
    ],
)
def test_an_unknown_attribute_gets_the_real_alternative(name, offer):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'") as caught:
        getattr(lw, name)
    assert offer in str(caught.value)


def test_a_blocks_reduction_may_name_its_axis(device):
    @lw.kernel
    def reduce(X, Out):
        x = X[lw.arange(0, 4)]
        Out[0] = lw.sum(x, dim=0) + lw.sum(x, -1) + lw.sum(x, axis=0, keepdims=True)
        Out[1] = lw.max(x, axis=-1) - lw.min(x, keepdim=False)

    @lw.kernel
    def second_axis(X, Out):
        Out[0] = lw.sum(X[lw.arange(0, 4)], dim=1)

    out = lw.zeros(2)
    reduce[1](lw.tensor([1.0, 2.0, 3.0, 7.0]), out)
    assert out.numpy().tolist() == [39, 6]
    with pytest.raises(lw.CompileError, match="one axis"):
        second_axis[1](lw.ones(4), out)
