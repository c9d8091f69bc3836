"""Calls on PyTorch tensors join PyTorch's graph. What it cannot follow is refused."""

import gc
import types
import weakref

import numpy as np
import pytest

import lanewise as lw
import optional

torch = optional.require("torch")
assert_close = torch.testing.assert_close
functional = torch.nn.functional

pytestmark = pytest.mark.usefixtures("sim")


def leaf(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)


def assert_same_gradients(ours, theirs, *inputs):
    """Each result is added to its inputs' sum, so that a dropped term leaves a wrong gradient."""
    found = []
    for function in (ours, theirs):
        result = function(*inputs)
        loss = (result * leaf(*result.shape, seed=7).detach()).sum() + sum(x.sum() for x in inputs)
        found.append((result, torch.autograd.grad(loss, inputs)))
    assert_close(*found)


@lw.kernel
def double_into(X, Out):
    Out[lw.program_id(0)] = 2 * X[lw.program_id(0)]


@lw.fuse
def add_square(out, x):
    out += x * x


ROWS = torch.tensor([2, 0, 2])
CALLS = {
    "operation": (lw.exp, torch.exp, [(3, 4)]),
    "layer": (lw.nn.silu, functional.silu, [(2, 3, 4)]),
    "linear": (lw.nn.linear, functional.linear, [(3, 4), (5, 4), (5,)]),
    "embedding": (lambda w: lw.nn.embedding(ROWS, w), lambda w: w[ROWS], [(400, 4)]),
    "broadcast": (lw.multiply, torch.mul, [(3, 1), (4,)]),
    "same_twice": (lambda x: lw.multiply(x, x), torch.square, [(3,)]),
    "transposed": (
        lambda x, y: lw.multiply(x.permute(2, 0, 1), y),
        lambda x, y: x.permute(2, 0, 1) * y,
        [(2, 3, 4), (4, 2, 3)],
    ),
    "expanded": (
        lambda x: lw.sin(x.expand(3, 4)[:, ::2]),
        lambda x: x.expand(3, 4)[:, ::2].sin(),
        [(4,)],
    ),
    "list": (lambda x, y: lw.concat([x, y, x]), lambda x, y: torch.cat([x, y, x]), [(2,), (3,)]),
    "one_of_two_results": (lambda x: lw.fuse(lambda a: (a + 1, a * a))(x)[1], torch.square, [(3,)]),
    "beside_a_tensor": (lambda x: x * lw.full(3, 2.0, lw.Float64), lambda x: x * 2, [(3,)]),
    "beside_numpy": (lambda x: lw.multiply(np.full(3, 2.0), x), lambda x: x * 2, [(3,)]),
    "reshape": (lambda x: lw.reshape(x, (-1,)), torch.flatten, [(2, 3)]),
    "permute_dims": (lambda x: lw.permute_dims(x, (1, 0)), torch.t, [(2, 3)]),
    "squeeze": (lambda x: lw.squeeze(lw.expand_dims(x, 0), 0), torch.clone, [(2,)]),
    "broadcast_to": (lambda x: lw.broadcast_to(x, (3, 2)), lambda x: x.expand(3, 2), [(2,)]),
    "std": (lambda x: lw.std(x - x.detach()), lambda x: (x - x.detach()).std(correction=0), [(3,)]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_has_pytorchs_gradient(name):
    ours, theirs, shapes = CALLS[name]
    assert_same_gradients(ours, theirs, *(leaf(*shape) for shape in shapes))


def test_a_captured_parameter_gets_its_gradient():
    weight = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
    scaled = lw.fuse(lambda x: x * weight)
    for x in (torch.ones(2), lw.ones(2)):
        scaled(x).sum().backward()
    lw.fuse(lambda x: lw.multiply(x, weight))(np.ones(2, np.float32)).sum().backward()
    assert weight.grad.tolist() == [3, 3]


@pytest.mark.parametrize("part", [lambda y: y, lambda y: y.T, lambda y: y[1:, ::2]])
@pytest.mark.parametrize("target", [torch.sin, torch.ones_like])
def test_autograd_follows_what_a_fused_function_writes(part, target):
    def write(function):
        def run(x):
            y = target(x)
            function(part(y), part(x))
            return y

        return run

    assert_same_gradients(write(add_square), write(lambda out, x: out.add_(x * x)), leaf(3, 4))


def test_a_value_that_is_overwritten_is_saved_first():
    def square_in_place(x):
        y = x + 0
        lw.fuse(lambda a: a.__imul__(a))(y)
        return y

    assert_same_gradients(square_in_place, torch.square, leaf(3))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lw.no_grad])
def test_nothing_is_recorded_without_gradients(mode):
    x = leaf(3)
    before = x.detach().clone()
    with mode():
        out = torch.zeros(3, dtype=torch.float64)
        double_into[3](x, out)
        assert not lw.exp(x).requires_grad and not out.requires_grad
        add_square(x, out)
    assert_close(x.detach(), before + 4 * before**2)


def test_the_backward_pass_uses_what_the_forward_pass_used():
    state = types.SimpleNamespace(number=2.0, array=np.full(1, 3.0))
    x = leaf(1)
    y = lw.fuse(lambda a: a * state.number * state.array)(x)
    state.number, state.array[0] = 5.0, 7
    y.backward()
    assert x.grad.item() == 6


def give_another_shape(w):
    w.data = torch.ones(1, dtype=w.dtype)


@pytest.mark.parametrize(
    "change",
    [
        torch.Tensor.zero_,
        lambda w: double_into[3](w, w),
        lambda w: lw.from_dlpack(w).__setitem__(..., 7),
        lambda w: lw.from_dlpack(w).__setitem__(..., [1, 2, 3]),
        lambda w: double_into[3](np.ones(3), lw.from_dlpack(w)),
        lambda w: w.untyped_storage().resize_(8),
        give_another_shape,
    ],
)
def test_a_saved_tensor_that_has_changed_is_refused(change):
    w = leaf(3).detach()
    loss = lw.multiply(leaf(3), w).sum()
    change(w)
    with pytest.raises(
        (RuntimeError, lw.LaunchError), match=r"inplace|outside its memory|another shape"
    ):
        loss.backward()


def test_hooks_may_replace_saved_tensors():
    def relaid(tensor):
        return tensor.mT.contiguous().mT

    with torch.autograd.graph.saved_tensors_hooks(relaid, lambda tensor: tensor):
        assert_same_gradients(lw.sin, torch.sin, leaf(3, 4))


def test_the_graph_lets_go_of_what_it_saved():
    hidden = leaf(3) * 2
    reference = weakref.ref(hidden.untyped_storage())
    loss = lw.sin(hidden).sum()
    del hidden
    loss.backward()
    gc.collect()
    assert reference() is None


def run_in_graph(x, out):
    lw.graph().add(double_into[3], x, out).run()


def run_queued(x, out):
    double_into[3].enqueue(x, out)
    lw.sync()


@pytest.mark.parametrize("launch", [double_into[3], run_in_graph, run_queued])
def test_no_gradient_goes_through_or_round_a_kernel(launch):
    x = leaf(3)
    fresh, whole, activation = torch.zeros(3), torch.zeros(6), x + 0
    launch(x, fresh)
    launch(x, whole[:3])
    launch(torch.ones(3), activation)
    assert_close(fresh.detach(), 2 * x.detach().float())
    for written in (fresh, whole, activation):
        with pytest.raises(lw.GradientError, match=r"'double_into' .* no gradient of its own"):
            torch.autograd.grad(written.sum() + x.sum(), x)


def test_a_buffer_that_a_kernel_keeps_writing_grows_no_history():
    x, out = leaf(3), torch.zeros(3)
    double_into[3](x, out)
    first = out.grad_fn
    double_into[3](x, out)
    assert out.grad_fn is first


def tensor_from_kernel(x):
    out = lw.zeros(3)
    double_into[3](x, out)
    return x + out


def shared_parameter():
    return lw.from_dlpack(torch.nn.Parameter(leaf(3)))


def record(x):
    with lw.graph():
        lw.exp(x)


def dual(x):
    with torch.autograd.forward_ad.dual_level():
        lw.exp(torch.autograd.forward_ad.make_dual(x.detach(), torch.ones_like(x)))


REFUSALS = [
    ("both a Tensor and a PyTorch", lambda x: x * lw.tensor([1.0], requires_grad=True)),
    ("both a Tensor and a PyTorch", tensor_from_kernel),
    ("is a leaf", lambda x: add_square(x, torch.ones(3))),
    ("is a leaf", lambda x: add_square(x[:2], torch.ones(2))),
    (
        "no PyTorch tensor",
        lambda x: lw.fuse(lambda out, x: out.__setitem__(..., x))(np.zeros(3), x),
    ),
    ("no PyTorch tensor", lambda x: lw.zeros(3).__setitem__(..., x)),
    ("no PyTorch tensor", lambda x: lw.full(3, x)),
    ("through from_dlpack", lw.from_dlpack),
    ("through from_dlpack", lambda x: lw.multiply(x, lw.from_dlpack(torch.nn.Parameter(x)))),
    ("through from_dlpack", lambda x: add_square(x.detach(), shared_parameter())),
    ("no gradient of its own", lambda x: (x * doubled(shared_parameter())).sum().backward()),
    ("another that is a leaf", lambda x: double_into[3](leaf(3), x)),
    ("another that is a leaf", lambda x: double_into[2].enqueue(leaf(2) * 2, x[1:])),
    ("another that is a leaf", lambda x: double_into[3](x, lw.tensor(x, requires_grad=True))),
    ("vectorize", lambda x: torch.autograd.functional.jacobian(lw.exp, x, vectorize=True)),
    ("lw.torch.op", lw.custom_gradient(lambda x: lw.zeros(3), print)),
    ("a graph cannot record", record),
    ("no forward mode", dual),
    ("torch.func", lambda x: torch.func.jvp(lw.exp, (x,), (x,))),
    ("torch.func", torch.func.grad(lw.sum)),
    ("torch.func", torch.func.vmap(lw.exp)),
    ("create_graph", lambda x: torch.autograd.grad(lw.sum(x), x, create_graph=True)),
    ("create_graph", lambda x: torch.autograd.functional.hessian(lambda a: lw.exp(a).sum(), x)),
]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*:DeprecationWarning")
@pytest.mark.parametrize(("cause", "attempt"), REFUSALS)
def test_what_would_lose_a_gradient_is_refused(cause, attempt):
    x = leaf(3)
    with pytest.raises(lw.GradientError, match=cause):
        attempt(x)
    assert_close(x, leaf(3))


def test_a_kernel_may_update_a_leaf_as_an_optimizer_does():
    w = leaf(3)
    double_into[3](w, w)
    assert w.is_leaf
    assert_close(w, 2 * leaf(3))


def test_a_shared_parameter_serves_for_inference():
    w, out = shared_parameter(), lw.zeros(3, lw.Float64)
    double_into[3](w, out)
    assert not out.requires_grad
    double_into[3](w, w)
    assert_close(torch.from_dlpack(out + w), 4 * leaf(3).detach())


def doubled(x):
    out = torch.empty(3, dtype=torch.float64)
    double_into[3](x, out)
    return out


def trace_by_fx(function, x, **options):
    return optional.require("torch.fx.experimental.proxy_tensor").make_fx(function, **options)(x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*:DeprecationWarning")
@pytest.mark.parametrize(
    "trace",
    [torch.jit.trace, trace_by_fx, lambda *given: trace_by_fx(*given, pre_dispatch=True)],
)
def test_a_tracer_records_an_operator_and_refuses_a_plain_call(trace):
    x, twice = leaf(3).detach(), lw.fuse(lambda a: a * 2)
    for call in (doubled, lambda a: twice(a), lambda a: torch.from_dlpack(lw.from_dlpack(a) * 2)):
        assert_close(call(x), 2 * x)
        with pytest.raises(lw.LaunchError, match="PyTorch is tracing"):
            trace(call, x)
    operator = lw.torch.op(twice)
    assert_close(trace(lambda a: operator(a), x)(3 * x), 6 * x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*:DeprecationWarning")
def test_a_launch_may_run_where_no_tracer_would_miss_it():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return doubled(x)

    x = leaf(3).detach()
    assert_close(torch.jit.trace(lambda a: Doubled.apply(a), x)(3 * x), 6 * x)
    with optional.require("torch.utils.flop_counter").FlopCounterMode(display=False):
        assert_close(doubled(x), 2 * x)


def test_pytorchs_in_place_operator_does_not_hide_a_refusal():
    total = torch.zeros(1)
    with pytest.raises(lw.Error, match="another library's"):
        total += lw.tensor(1.0, requires_grad=True)


@pytest.mark.filterwarnings("ignore:The .grad attribute", "ignore:Dynamo does not know")
def test_a_compiled_model_that_calls_a_layer_gets_its_gradient():
    compiled = torch.compile(lambda x: x + lw.nn.silu(x * 2), backend="aot_eager")
    assert_same_gradients(compiled, lambda x: x + functional.silu(x * 2), leaf(3))
