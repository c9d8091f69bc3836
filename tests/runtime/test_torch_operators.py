"""lw.torch.op: kernels and fused functions as PyTorch operators."""

import re
import runpy
import subprocess
import sys
import types
from pathlib import Path
from typing import Optional

import numpy as np
import pytest

import lanewise as lw
import optional

torch = optional.require("torch")
assert_close = torch.testing.assert_close


@lw.torch.op
@lw.fuse
def rms_norm(x, w, eps=1e-6):
    return x * lw.rsqrt((x * x).mean(-1, keepdims=True) + eps) * w


def rms_norm_reference(x, w, eps=1e-6):
    return torch.nn.functional.rms_norm(x, w.shape, w, eps)


@lw.kernel
def scale_kernel(X: lw.Tensor, Out: lw.Tensor, factor: float):
    i = lw.program_id(0)
    Out[i] = X[i] * factor


scale_into = lw.torch.op(scale_kernel, grid=lambda X, Out, factor: X.numel(), mutates=["Out"])


def scale_forward(x, factor: float):
    out = lw.empty_like(x)
    scale_kernel[x.size](x, out, factor)
    return out


scale = lw.torch.op(
    lw.custom_gradient(scale_forward, lambda gradient, _, x, f: scale_forward(gradient, f)),
    like=lambda x, factor: x,
)


@lw.torch.op(returns=3)
@lw.fuse
def summarize(x, bias=None):
    x = x if bias is None else x + bias
    return x, lw.concat([x, x * x]), x.argmax(-1)


def normal(*shape, requires_grad=True):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=requires_grad)


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (rms_norm, (normal(3, 8), normal(8))),
        (scale, (normal(5), 1.5)),
        (scale_into, (normal(5, requires_grad=False), torch.empty(5, dtype=torch.float64), 2.0)),
        (summarize, (normal(2, 3),)),
    ],
    ids=["fused", "kernel_pair", "kernel", "three_results"],
)
def test_opcheck_passes(operator, arguments):
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_gradients_match_differences():
    assert torch.autograd.gradcheck(lambda x, w: rms_norm(x.T, w, 0.5), (normal(8, 3), normal(8)))
    assert torch.autograd.gradcheck(lambda x: scale(x, 1.5), (normal(5),))
    assert torch.autograd.gradcheck(lambda *each: summarize(*each)[:2], (normal(2, 3), normal(3)))


@pytest.mark.parametrize("annotation", [Optional[int], None | int, "Optional[int]"])  # noqa: UP045
def test_an_optional_scalar_may_be_spelled_in_any_way(annotation):
    def scale(x, factor=None):
        return x + 1 if factor is None else x * factor

    scale.__annotations__["factor"] = annotation
    operator, x = lw.torch.op(lw.fuse(scale)), normal(3)
    assert_close(operator(x, 3), x * 3)
    assert_close(operator(x), x + 1)


def test_a_required_keyword_may_follow_a_default():
    @lw.torch.op
    @lw.fuse
    def affine(x, slope: float = 2.0, *, offset: float, power: int = 1):
        return (x * slope + offset) ** power

    x = normal(3)
    assert_close(affine(x, offset=1.0), x * 2 + 1)
    compiled = torch.compile(affine, backend="aot_eager", fullgraph=True)
    assert_close(compiled(x, 3.0, offset=1.0, power=2), (x * 3 + 1) ** 2)


def test_a_default_that_no_schema_can_spell_is_refused():
    with pytest.raises(lw.GradientError, match="'limit' cannot default to inf"):
        lw.torch.op(lw.fuse(lambda x, limit=np.inf: lw.minimum(x, limit)))


def test_a_default_gives_its_type_where_the_annotation_does_not():
    x, labels = normal(3, 4), torch.tensor([0, 3, 1])
    images, filters = normal(1, 2, 5, 5), normal(3, 2, 2, 2)
    calls = {
        "softmax": lambda layer: layer(x, 0),
        "cross_entropy": lambda layer: layer(x, labels, reduction="sum", label_smoothing=0.5),
        "conv2d": lambda layer: layer(images, filters, stride=2),
    }
    for name, call in calls.items():
        assert_close(
            call(lw.torch.op(getattr(lw.nn, name))), call(getattr(torch.nn.functional, name))
        )


def test_a_kernel_writes_pytorchs_own_memory():
    out = torch.zeros(6)
    scale_into(torch.ones(3), out[::2], 2.0)
    assert out.tolist() == [2, 0, 2, 0, 2, 0]


class Model(torch.nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm
        self.weight = torch.nn.Parameter(normal(8, 8).detach())
        self.gain = torch.nn.Parameter(normal(8).detach())

    def forward(self, x):
        return (self.norm(x @ self.weight, self.gain) - x).square().mean()


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_it_trains_inside_a_module(is_compiled):
    ours, theirs = Model(rms_norm), Model(rms_norm_reference)
    # Inductor takes the same graph from here, but needs half a minute to start.
    run = torch.compile(ours, fullgraph=True, backend="aot_eager") if is_compiled else ours
    for model, forward in ((ours, run), (theirs, theirs)):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        # More sizes than PyTorch would compile for, were the batch not left a symbol.
        for batch in range(2, 14):
            optimizer.zero_grad()
            forward(normal(batch, 8, requires_grad=False)).backward()
            optimizer.step()
    assert not torch.equal(ours.gain, normal(8))
    assert_close(ours.state_dict(), theirs.state_dict())


def test_two_functions_of_one_name_stay_apart():
    double, triple = (lw.torch.op(lw.fuse(each)) for each in (lambda x: x * 2, lambda x: x * 3))
    assert (double(torch.ones(1)).item(), triple(torch.ones(1)).item()) == (2, 3)


def test_a_tensor_with_no_memory_gives_a_result_with_none():
    result = rms_norm(torch.ones(2, 8, device="meta"), torch.ones(8, device="meta"))
    assert result.is_meta and result.shape == (2, 8)


def test_what_cannot_be_an_operator_is_refused():
    attempts = {
        "needs grid=": lambda: lw.torch.op(scale_kernel),
        "not a tensor parameter": lambda: lw.torch.op(scale_kernel, grid=1, mutates=["factor"]),
        "cannot be inferred": lambda: lw.torch.op(scale_forward),
        "namespace::name": lambda: lw.torch.op(lw.fuse(lambda x: x), name="a(b"),
        "returns=2": lambda: lw.torch.op(lw.fuse(lambda x: (x + 1, x + 2)))(torch.ones(1)),
        "no gradient of its own": lambda: (
            lw.torch.op(scale_forward, like=lambda x, _: x)(normal(2), 2.0).sum().backward()
        ),
    }
    for cause, attempt in attempts.items():
        with pytest.raises(lw.GradientError, match=cause):
            attempt()


def test_gradients_need_no_pytorch():
    script = (
        "import sys; from lanewise import *; grad(lambda x: x * x)(tensor(1.0, device='sim')); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manuals_examples_run(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/guide/gradients.md").read_text()
    script = tmp_path / "manual.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    made = runpy.run_path(str(script))
    assert_close(made["gain"].grad, torch.full((8,), 2.0))
    assert made["torch_product"](torch.ones(2) * 2, torch.ones(2) * 3).tolist() == [6, 6]


def compiled(function):
    torch._dynamo.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


MODES = pytest.mark.parametrize("prepare", [lambda f: f, compiled], ids=["eager", "compiled"])


@MODES
@pytest.mark.parametrize("is_fused", [True, False])
def test_the_backward_pass_uses_what_the_forward_pass_used(prepare, is_fused):
    state = types.SimpleNamespace(number=2.0, array=np.ones(1))

    def scaled(x):
        return x * state.number * state.array

    operator = lw.torch.op(lw.fuse(scaled)) if is_fused else lw.torch.op(scaled, like=lambda x: x)
    run, x = prepare(lambda x: operator(x)), normal(1)
    first = run(x)
    state.number, state.array[0] = 5.0, 3
    second = run(x)
    state.number, state.array[0] = 0.0, 0
    assert [torch.autograd.grad(y, x)[0].item() for y in (first, second)] == [2, 15]


def test_a_captured_parameter_gets_its_gradient_or_is_refused():
    w, x = torch.nn.Parameter(torch.ones(1)), torch.full((1,), 3.0)
    operator = lw.torch.op(lw.fuse(lambda x: x * w))
    operator(x).backward()
    assert w.grad.item() == 3
    ours = lw.tensor([1.0], requires_grad=True)
    for run in (
        compiled(lambda x: operator(x)),
        lw.torch.op(lambda x: x * w, like=lambda x: x),
        lw.torch.op(lambda x: x * ours, like=lambda x: x),
        lw.torch.op(lw.fuse(lambda x: x * ours)),
    ):
        for argument in (x, x.clone().requires_grad_()):
            with pytest.raises(RuntimeError, match=r"captures a tensor|both a Tensor and"):
                run(argument)
        with torch.no_grad():
            assert run(x).item() == 3


def test_a_write_that_a_compiled_graph_would_miss_is_refused():
    count = torch.zeros(1)

    @lw.fuse
    def clear(x):
        x[...] = 0
        return x + 1

    @lw.fuse
    def tally(x):
        count[...] = x
        return x + 1

    @lw.kernel
    def swap(A, B):
        A[0], B[0] = B[0], A[0]

    clears, tallies = lw.torch.op(clear), lw.torch.op(tally)
    swaps, reads = (
        lw.torch.op(swap, grid=1, mutates=["A"]),
        lw.torch.op(lw.fuse(lambda x: x * count)),
    )
    reads_unfused = lw.torch.op(lambda x: x * count, like=lambda x: x)
    attempts = {
        r"mutates=\[.*x": lambda x: (clears(x), x * 2)[1],
        "writes an array that it captures": lambda x: tallies(x),
        "only the tensors that its mutates= names": lambda x: swaps(x * 0, x) or swaps(count, x),
        "graph also uses": lambda x: (count.add_(1), reads(x)),
        "also uses, and the graph": lambda x: (count.add_(1), reads_unfused(x)),
    }
    for cause, attempt in attempts.items():
        x = torch.ones(1)
        with pytest.raises((RuntimeError, lw.LaunchError), match=cause):
            compiled(attempt)(x)
        assert (x.item(), count.item()) == (1, 0)


class Settings:
    def __init__(self):
        self.scale, self.table, self.calls = 1.0, [1.0], 0


OFFSET = 0.0
BREAKS = pytest.mark.filterwarnings("ignore:The .grad attribute")


@BREAKS
@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("place", ["attribute", "item", "global", "cell"])
def test_an_operator_sees_what_the_compiled_function_has_assigned(monkeypatch, is_fused, place):
    settings, shift = Settings(), 0.0
    monkeypatch.setitem(globals(), "OFFSET", 0.0)

    def scaled(x):
        return x * settings.scale * settings.table[0] + OFFSET + shift

    operator = lw.torch.op(lw.fuse(scaled)) if is_fused else lw.torch.op(scaled, like=lambda x: x)

    def model(x):
        global OFFSET
        nonlocal shift
        if place == "attribute":
            settings.scale = 5.0
        elif place == "item":
            settings.table[0] = 5.0
        elif place == "global":
            OFFSET = 4.0
        else:
            shift = 4.0
        return operator(x)

    torch._dynamo.reset()
    assert torch.compile(model, backend="aot_eager")(torch.ones(1)).item() == 5


@BREAKS
def test_a_compiled_graph_drops_no_call_that_counts_itself():
    settings = Settings()

    @lw.torch.op
    @lw.fuse
    def counted(x):
        settings.calls += 1
        return x * settings.calls

    torch._dynamo.reset()
    model = torch.compile(lambda x: (counted(x), counted(x))[1], backend="aot_eager")
    assert model(torch.ones(1)).item() == settings.calls == 2


def test_an_assignment_that_no_operator_can_read_leaves_the_graph_whole():
    settings = Settings()

    def model(x):
        settings.calls += 1
        return scale(rms_norm(x, x), 2.0)

    assert_close(compiled(model)(torch.ones(2)), torch.full((2,), 2.0))
    assert settings.calls == 1


@BREAKS
def test_a_graph_that_may_break_is_right_where_a_whole_one_is_refused():
    w, count = torch.nn.Parameter(torch.full((1,), 2.0)), torch.zeros(1)
    weigh = lw.torch.op(lw.fuse(lambda x: x * w * count))
    double = lw.torch.op(lw.fuse(lambda y: y.__imul__(2) + 0))

    def model(x):
        count.add_(1)
        y = weigh(x)
        double(y)
        return y

    torch._dynamo.reset()
    result = torch.compile(model, backend="aot_eager")(torch.full((1,), 3.0))
    result.backward()
    assert (result.item(), w.grad.item()) == (12, 6)


def test_an_operator_that_writes_has_the_right_gradient_or_is_refused():
    double = lw.torch.op(lw.fuse(lambda y: y.__setitem__(..., y * 2)), mutates=["y"])

    def model(x):
        y = x + 0
        double(y)
        return y.sum()

    x = normal(2)
    assert torch.autograd.grad(model(x), x)[0].tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="gives such an operator no gradient"):
        compiled(model)(x)
    assert_close(compiled(model)(x.detach()), 2 * x.detach().sum())


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*:DeprecationWarning")
@pytest.mark.parametrize("function", [lambda x: rms_norm(x, x), lambda x: scale(x, 2.0)])
def test_other_derivatives_are_refused(function):
    x, forward_ad = normal(3), torch.autograd.forward_ad
    with pytest.raises(lw.GradientError, match=r"torch.func"):
        torch.func.jvp(function, (x,), (x,))
    with pytest.raises(lw.GradientError, match=r"torch.func"):
        torch.func.grad(lambda x: function(x).sum())(x)
    with forward_ad.dual_level(), pytest.raises(lw.GradientError, match="no forward mode"):
        function(forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(lw.GradientError, match="create_graph"):
        torch.autograd.grad(function(x).sum(), x, create_graph=True)


def test_an_operator_can_be_mapped_over_a_batch():
    x, w = normal(2, 3, 8).detach(), normal(8).detach()
    assert_close(torch.vmap(lambda part: rms_norm(part, w))(x), rms_norm_reference(x, w))


def test_a_selective_checkpoint_may_keep_an_operators_result():
    checkpoint = optional.require("torch.utils.checkpoint")
    square, x = lw.torch.op(lw.fuse(lambda a: a * a)), torch.tensor([3.0], requires_grad=True)

    def keep_all():
        return checkpoint.create_selective_checkpoint_contexts(
            lambda *_, **__: checkpoint.CheckpointPolicy.MUST_SAVE
        )

    checkpoint.checkpoint(square, x, use_reentrant=False, context_fn=keep_all).backward()
    assert x.grad.tolist() == [6]


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[1:], lambda x: x.reshape(-1), lambda x: x.T[::2].T]
)
def test_a_returned_view_keeps_its_gradient_in_a_compiled_graph(view):
    def viewed(x):
        return view(x)

    operator = lw.torch.op(lw.fuse(viewed))
    x, plain = (torch.ones(2, 3, requires_grad=True) for _ in range(2))
    torch.library.opcheck(operator, (x,))
    torch.compile(lambda x: x.sum() + operator(x).sum(), backend="aot_eager", fullgraph=True)(
        x
    ).backward()
    (plain.sum() + view(plain).sum()).backward()
    torch.testing.assert_close(x.grad, plain.grad)
