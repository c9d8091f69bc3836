"""PyTorch's hooks and checkpoints see a fused function as they see the plain one."""

import pytest

import lanewise as lw
import optional

torch = optional.require("torch")
checkpoint = optional.require("torch.utils.checkpoint").checkpoint
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.usefixtures("sim")


def leaf():
    return torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)


def returned(a):
    h = a * 2
    return h, (h * h).sum()


def view_of_result(a):
    h = (a * 2).T
    return h, (h[0] * h[1]).sum()


def view_of_argument(a):
    h = a.T
    return h, (h * h).sum()


def written(a):
    a *= 3
    return a, (a * a).sum()


def carried(a):
    h, total = a * 2, a * 0
    for _ in lw.chunks(0, 3):
        total += h * 3
        h += a
    return total, (total * total).sum()


def nested(a):
    h, loss = lw.fuse(returned)(a)
    return h, loss * 2


def observe(function):
    a = leaf()
    h, loss = function(a * 1)
    (by_h,) = torch.autograd.grad(loss + 0.1 * h.sum(), h, retain_graph=True)
    h.retain_grad()
    h.register_hook(lambda gradient: gradient.clamp(-5, 5))
    loss.backward()
    return h, loss, by_h, h.grad, a.grad


@pytest.mark.parametrize(
    "function", [returned, view_of_result, view_of_argument, written, carried, nested]
)
def test_a_result_that_feeds_another_gets_its_gradient(function):
    fused = lw.fuse(function)
    fused(leaf().detach())
    for _ in range(2):
        assert_close(observe(fused), observe(function))


def test_so_does_one_that_is_kept_and_pythons_effects_happen_once():
    kept = []

    def keep(a):
        kept.append(a * torch.rand(2))
        return (kept[-1] * kept[-1]).sum()

    found = []
    for function in (keep, lw.fuse(keep)):
        torch.manual_seed(0)
        function(leaf()).backward(inputs=kept[-1:])
        found.append((kept[-1].grad, torch.rand(1)))
    assert len(kept) == 2
    assert_close(*found)
    assert_close(kept[1].grad, 2 * kept[1])


def is_unfused(function, *arguments):
    is_one_node = "LanewiseCall" in function(*arguments)[-1].grad_fn.name()
    assert ("the plain function runs" in function.compile(*arguments).explain()) != is_one_node
    return not is_one_node


def test_only_a_recorded_edge_costs_the_fusion():
    @lw.fuse
    def chain(a, b):
        h = a * 2
        return h, h * b

    @lw.fuse
    def apart(a):
        h = a * 2
        mask, largest = h > 3, h.detach().sum()
        return a, mask, largest, h + 1, h * mask * largest

    assert is_unfused(chain, leaf(), leaf().detach())
    assert not is_unfused(chain, leaf().detach(), leaf())
    assert not is_unfused(apart, leaf())
    with torch.no_grad():
        assert "plain function" not in chain.compile(leaf(), leaf()).explain()


def test_a_function_that_cannot_run_unfused_is_refused_unless_it_is_an_operator():
    @lw.fuse
    def convert(a):
        h = a.astype(lw.Float32) * 2
        return h, h.sum()

    a = leaf()
    with pytest.raises(lw.GradientError, match=r"h\.sum\(\)(.|\n)*astype(.|\n)*lw\.torch\.op"):
        convert(a)
    lw.torch.op(convert, returns=2)(a)[1].backward()
    assert_close(a.grad, torch.full((2, 2), 2.0))


def test_an_effect_that_cannot_be_undone_is_not_repeated(tmp_path):
    with (tmp_path / "log").open("w") as log:

        @lw.fuse
        def logged(a):
            log.write("called")
            return returned(a)

        with pytest.raises(lw.GradientError, match="would run twice"):
            logged(leaf())
    assert (tmp_path / "log").read_text() == "called"


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        lambda x, t: x * t.exp(),
        lambda x, t: x + t.exp(),
        lambda x, t: (x * t.exp()) * (x + torch.sin(t)) * t,
        lambda x, t: returned(x * t.exp()),
    ],
)
def test_a_checkpoint_may_hold_a_function_that_computes_on_a_parameter(body, is_reentrant):
    t = torch.tensor(0.1, requires_grad=True)

    def scale(x):
        return body(x, t)

    found, fused = [], lw.fuse(scale)
    for function in (scale, fused, fused):
        x, t.grad = leaf(), None
        sum(checkpoint(function, x, use_reentrant=is_reentrant)[0]).sum().backward()
        found.append((x.grad, t.grad))
    assert_close(found[1:], [found[0]] * 2)


def chain(a):
    h = a * 2
    g = h * h / 50
    return lw.exp(g), h, g


def as_pypto_kernel(make=lambda: torch.zeros(2, 2)):
    from lanewise.compat import pypto

    @pypto.frontend.jit
    def kernel(a: pypto.Tensor(), last: pypto.Tensor(), h: pypto.Tensor(), g: pypto.Tensor()):
        h[:] = a * 2.0
        g[:] = h * h / 50.0
        last[:] = pypto.exp(g)

    def call(a):
        results = [make() for _ in range(3)]
        kernel(a, *results)
        return results

    return call


ONE_NODE = {
    "fused": lambda: lw.torch.op(lw.fuse(chain), returns=3),
    "unfused": lambda: lw.torch.op(chain, returns=3, like=lambda a: (a, a, a)),
    "pypto": as_pypto_kernel,
}


@pytest.mark.parametrize("name", ONE_NODE)
@pytest.mark.parametrize("used", [[0], [1], [0, 1], [0, 1, 2]])
def test_a_call_that_is_one_node_gives_its_inputs_their_gradients(name, used):
    found = []
    for function in (chain, ONE_NODE[name]()):
        a, seen = leaf(), []
        results = function(a)
        results[0].register_hook(lambda gradient, seen=seen: seen.append(gradient.sum()))
        with torch.autograd.set_detect_anomaly(True):
            sum(results[at].sum() * (at + 1) for at in used).backward()
        found.append((a.grad, seen))
    assert_close(*found)


@pytest.mark.parametrize("name", ONE_NODE)
@pytest.mark.parametrize("feeder", [1, 2])
@pytest.mark.parametrize(
    "look",
    [
        lambda loss, h: (h.register_hook(lambda gradient: gradient * 2), loss.backward()),
        lambda loss, h: (h.register_hook(lambda _: torch.zeros(2, 2)), loss.backward()),
        lambda loss, h: (h.register_hook(lambda g: torch.add(g, g)), loss.backward()),
        lambda loss, h: (h.register_hook(lambda g: print(g.isnan())), loss.backward()),
        lambda loss, h: torch.autograd.grad(loss, [h])[0].tolist(),
        lambda loss, h: (h.retain_grad(), loss.backward()),
        lambda loss, h: torch.autograd.grad(loss, [h])[0].sum(),
    ],
)
def test_but_refuses_to_show_a_part_of_a_results_own_gradient(name, feeder, look):
    results = ONE_NODE[name]()(leaf())
    with pytest.raises(lw.GradientError, match="feeds another result"):
        look(results[0].sum() + results[feeder].sum(), results[feeder])


@pytest.mark.parametrize(
    "make",
    [
        lambda: as_pypto_kernel(lambda: torch.zeros(4).view(2, 2)),
        lambda: lw.torch.op(lambda a: ((h := a * 2).T, h), returns=2, like=lambda a: (a, a)),
    ],
)
def test_so_it_does_where_a_result_is_a_view(make):
    results = make()(leaf())
    with pytest.raises(lw.GradientError, match="feeds another result"):
        torch.autograd.grad(results[0].sum() + results[1].sum(), [results[1]])[0].sum()


@pytest.mark.parametrize("wrap", [lambda function: function, lw.torch.op])
def test_a_result_may_receive_a_sparse_gradient(wrap):
    def square(a: lw.Tensor):
        return a * a

    a = leaf()
    result = wrap(lw.fuse(square))(a)
    torch.nn.functional.embedding(torch.tensor([1]), result, sparse=True).sum().backward()
    assert a.grad.tolist() == [[0, 0], [6, 8]]
