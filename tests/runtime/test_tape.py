"""The tape, lw.grad and lw.custom_gradient: what they record, free and refuse."""

import dataclasses
import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from gradient_checks import check_with_differences, leaf

pytestmark = pytest.mark.usefixtures("sim")


@lw.kernel
def cube_kernel(X: lw.Tensor, Out: lw.Tensor):
    i = lw.program_id(0)
    Out[i] = X[i] * X[i] * X[i]


@lw.kernel
def cube_backward_kernel(Gradient: lw.Tensor, X: lw.Tensor, Out: lw.Tensor):
    i = lw.program_id(0)
    Out[i] = 3 * X[i] * X[i] * Gradient[i]


def cube_forward(x):
    out = lw.empty_like(x)
    cube_kernel[x.size](x, out)
    return out


def cube_backward(gradient, result, x):
    out = lw.empty_like(x)
    cube_backward_kernel[x.size](gradient, x, out)
    return out


cube = lw.custom_gradient(cube_forward, cube_backward)


def refused(pattern):
    return pytest.raises(lw.GradientError, match=pattern)


def test_gradients_accumulate_until_they_are_cleared(device):
    x = leaf([1.0, 2.0])
    assert x.grad is None
    for _ in range(2):
        (x * x).sum().backward()
    assert x.grad.device == device and not x.grad.requires_grad
    assert_array_equal(x.grad, [4, 8])
    x.grad = np.array([10.0, 20.0])
    x.sum().backward()
    assert_array_equal(x.grad, [11, 21])
    lw.zero_grad({"x": [x]})
    assert x.grad is None


def test_two_gradients_never_share_memory():
    x, y, seed = leaf([1.0]), leaf([1.0]), lw.ones(1)
    (x + y).backward(seed)
    x.backward(seed)
    assert (x.grad.item(), y.grad.item(), seed.item()) == (2, 1, 1)


def test_a_given_gradient_is_neither_changed_nor_kept():
    x, seed = leaf([1.0, 2.0]), lw.ones(2)
    y = x * 2
    y[0] = 0.0
    doubled = x * 2
    lw.backward([x, y, doubled, doubled * 3], [seed] * 4)
    assert_array_equal(seed, [1, 1])
    assert_array_equal(x.grad, [9, 11])
    x.grad = None
    x.backward(seed)
    seed += 1
    assert_array_equal(x.grad, [1, 1])


def test_only_what_depends_on_a_leaf_is_recorded():
    x, unused = leaf([1.0, 2.0]), leaf([3.0])
    doubled, constant, signs = lw.fuse(lambda x, y, _: (x * 2, y + 1, x > 0))(x, lw.ones(2), unused)
    assert [each.requires_grad for each in (doubled, constant, signs)] == [True, False, False]
    doubled.sum().backward()
    assert unused.grad is None and doubled.grad is None


def test_a_result_that_the_loss_ignores_gets_no_gradient():
    x = leaf([0.0, 1.0])
    doubled, _ = lw.fuse(lambda x: (x * 2, lw.log(x)))(x)
    doubled.sum().backward()
    assert_array_equal(x.grad, [2, 2])


def test_a_captured_tensor_gets_its_gradient():
    w = leaf([1.0, 2.0])
    lw.fuse(lambda x: (x * w).sum())(np.array([3, 4], np.float32)).backward()
    assert_array_equal(w.grad, [3, 4])


def test_a_view_can_be_a_leaf():
    base = lw.arange(12).reshape(3, 4)
    x = base.T[::-2]
    x.requires_grad = True
    (x * x).sum().backward()
    assert not base.requires_grad
    assert_array_equal(x.grad, 2 * x.numpy())


def test_no_grad_nests_decorates_and_survives_errors():
    x = leaf([1.0])
    assert not lw.no_grad()(lambda: x * 2)().requires_grad
    with pytest.raises(ZeroDivisionError), lw.no_grad():
        with lw.no_grad():
            x -= 1
        assert not (x * 2).requires_grad
        raise ZeroDivisionError
    assert (x * 2).requires_grad and x.item() == 0


def test_a_gradient_comes_back_from_another_device():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    moved = x.T.to("cpu")
    (moved[0] * moved[0]).sum().backward()
    assert x.grad.device == "sim"
    assert_array_equal(x.grad, [[2, 0], [6, 0]])


def test_assigned_host_data_has_no_gradient():
    x = leaf([1.0, 2.0, 3.0])
    y = x * 2
    y[:2] = np.zeros(2)
    y.sum().backward()
    assert_array_equal(x.grad, [0, 0, 2])


def test_two_parts_of_one_tensor_are_written_in_one_call():
    @lw.fuse
    def fill(x, first, second):
        first[...], second[...] = x * 2, x * 3

    x = leaf([1.0, 2.0])
    out = lw.broadcast_to(x, (3, 2)) * 10
    fill(x, out[0], out[2])
    out.sum().backward()
    assert_array_equal(x.grad, [15, 15])


def test_an_output_that_is_overwritten_whole_forgets_its_history():
    x, out = leaf([1.0, 2.0]), lw.empty(2)
    for _ in range(2):
        out[...] = x * x
        out.sum().backward()
    assert_array_equal(x.grad, [4, 8])


# What is refused.


def test_a_loss_must_be_one_float_that_depends_on_a_leaf():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match=r"must be a scalar.*\(2,\)") as raised:
        (x * 2).backward()
    assert raised.value.file == __file__ and "(x * 2).backward()" in str(raised.value)
    with refused("only floats.*Int64"):
        x.argmax().backward()
    with refused("does not depend"):
        lw.ones(1).backward()
    with refused(r"shape \(2,\), not \(3,\)"):
        x.backward(lw.ones(3))


def test_integers_have_no_gradient():
    with refused("only floats.*Int64"):
        lw.tensor([1, 2], requires_grad=True)
    with refused("argument 0 of '<lambda>' holds Int32"):
        lw.grad(lambda x: x.sum())(lw.zeros(2, lw.Int32))
    with refused("is an int"):
        lw.grad(lambda x: x * x)(3)


def test_a_second_backward_needs_a_retained_tape():
    x = leaf([1.0, 2.0])
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with refused("freed by an earlier backward"):
        loss.backward()
    assert_array_equal(x.grad, [4, 8])


def replay(tensor):
    with lw.graph() as graph:
        cube_kernel[2](lw.ones(2), tensor)
    graph.run()


CHANGES = {
    "operator": lambda tensor: tensor.__iadd__(1),
    "view": lambda tensor: tensor[1:].__setitem__(0, 5.0),
    "host_data": lambda tensor: tensor.__setitem__(..., np.zeros(2)),
    "detached": lambda tensor: tensor.detach().__imul__(2),
    "kernel": lambda tensor: cube_kernel[2](lw.ones(2), tensor),
    "queued_kernel": lambda tensor: cube_kernel[2].enqueue(lw.ones(2), tensor),
    "graph": replay,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_saved_input_that_was_changed_in_place_is_an_error(change):
    x, factor = leaf([1.0, 2.0]), lw.tensor([3.0, 4.0])
    loss = (x * factor).sum()
    CHANGES[change](factor)
    with refused("'multiply' needs its input 'x2'.*changed in place"):
        loss.backward()
    assert x.grad is None


def test_an_input_that_is_not_needed_may_change():
    x, term = leaf([1.0, 2.0]), lw.ones(2)
    loss = (x + term).sum()
    term += 1
    loss.backward()
    assert_array_equal(x.grad, [1, 1])


@pytest.mark.parametrize("source", ["numpy", "from_dlpack", "exported_before", "exported_after"])
def test_memory_that_another_library_can_write_is_copied(source):
    x, memory = leaf([1.0, 2.0]), np.array([3, 4], np.float32)
    factor = {"numpy": memory, "from_dlpack": lw.from_dlpack(memory)}.get(source, lw.tensor(memory))
    if source == "exported_before":
        memory = factor.numpy()
    loss = (x * factor).sum()
    if source == "exported_after":
        memory = np.from_dlpack(factor)
    memory[:] = 0
    loss.backward()
    assert_array_equal(x.grad, [3, 4])


def test_a_result_that_was_changed_unrecorded_is_an_error():
    y = leaf([1.0, 2.0]) * 2
    with lw.no_grad():
        y *= 3
    with refused("changed in place by something that is not recorded"):
        y.sum().backward()


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_kernel_is_never_taken_for_a_constant(is_queued):
    x, out = leaf([1.0, 2.0]), lw.empty(2)
    (cube_kernel[2].enqueue if is_queued else cube_kernel[2])(x, out)
    with refused("'cube_kernel'.*\n.*custom_gradient"):
        (out + x).sum().backward()


def test_writes_that_cannot_be_recorded_are_refused_before_they_happen():
    @lw.fuse
    def twice(target, source):
        target += source
        target += source

    x = leaf([1.0, 2.0])
    y = x * 1
    with refused("leaf that requires a gradient"):
        x[0] = 5.0
    with refused("another library's"):
        twice(np.zeros(2, np.float32), x)
    with refused("may share its memory"):
        twice(y, y)
    with refused("graph cannot record"), lw.graph():
        x * 2
    assert_array_equal([x, y], [[1, 2], [1, 2]])


def test_a_loop_may_read_more_of_its_own_results_at_each_turn():
    @lw.fuse
    def feed_back(x):
        states = x * 1
        for row, _ in lw.chunks(1, x.shape[0], sizes=[1]):
            states[row] = lw.sin(states[:row]).sum()
        return states

    check_with_differences(feed_back, [np.array([1.0, 2.0, 3.0, 4.0])])


def test_the_tape_cannot_be_steered_from_inside_a_fused_function():
    for inside in (lw.no_grad()(lambda x: x), lw.grad(lambda x: x.sum()), cube):
        with refused("inside a fused function"):
            lw.fuse(lambda x, inside=inside: inside(x))(lw.ones(2))


# Memory and threads.


def test_forward_passes_that_are_never_differentiated_leak_nothing(sim):
    x = leaf(np.ones(64))

    def forward():
        y = lw.exp(x * x)
        y *= y
        y[1:] += cube(y)[1:]

    gc.collect()
    gc.disable()
    try:
        before = sim.stats()["live"]
        for _ in range(3):
            forward()
        assert sim.stats()["live"] == before
    finally:
        gc.enable()


def test_backward_frees_what_was_saved(sim):
    x = leaf(np.ones(512))
    gc.collect()
    before = sim.stats()["live"]
    loss = lw.exp(lw.exp(x)).sum()
    assert sim.stats()["live"] - before >= 4096
    loss.backward()
    x.grad = None
    assert sim.stats()["live"] - before < 4096


def test_a_long_chain_overflows_no_stack():
    x = leaf(0.0, device="cpu")
    for is_differentiated in (False, True):
        y = x
        for _ in range(100_000):
            y = y + 1.0
        if is_differentiated:
            y.backward()
    assert x.grad.item() == 1


def test_threads_share_no_tape_and_no_mode():
    shared = leaf(np.ones(8), device="cpu")
    found = {}

    def train(number):
        own = leaf(np.ones(8), device="cpu")
        for _ in range(50):
            (own * shared * float(number)).sum().backward()
        found[number] = own.grad.numpy()[0]

    threads = [threading.Thread(target=train, args=(number,)) for number in (1, 2, 3)]
    with lw.no_grad():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert found == {1: 50, 2: 100, 3: 150}
    assert_array_equal(shared.grad, 300)


# lw.grad.


@dataclasses.dataclass
class Line:
    slope: object
    offsets: object
    name: str = "line"


def test_a_gradient_has_the_structure_of_its_argument():
    def loss(line, x):
        return (line.slope * x + line.offsets["used"]).sum()

    line = Line(2.0, {"used": lw.ones(2), "unused": np.ones(3, np.float32)})
    value, (by_line, by_x) = lw.value_and_grad(loss, (0, -1))(line, lw.tensor([3.0, 4.0]))
    assert (value.item(), by_line.slope.item(), by_line.name) == (16, 7, "line")
    assert_array_equal(by_line.offsets["used"], [1, 1])
    assert_array_equal(by_line.offsets["unused"], [0, 0, 0])
    assert_array_equal(by_x, [2, 2])
    assert not value.requires_grad and not by_x.requires_grad


def test_grad_leaves_other_tapes_alone():
    w = leaf([2.0, 3.0])
    squared = w * w
    with lw.no_grad():
        gradient, aux = lw.grad(lambda x: ((x * squared).sum(), {"x": x}), has_aux=True)(lw.ones(2))
    assert_array_equal(gradient, [4, 9])
    assert w.grad is None and not aux["x"].requires_grad
    squared.sum().backward()
    assert_array_equal(w.grad, [4, 6])


def test_backward_through_a_result_of_grad_is_an_error_and_not_zero():
    w = leaf(3.0)
    with refused("only another of those"):
        (lw.grad(lambda x: x * w)(1.0) + w).backward()


def test_grad_refuses_what_is_no_loss():
    with refused(r"scalar.*\(2,\)"):
        lw.grad(lambda x: x)(lw.ones(2))
    with refused("returned a float"):
        lw.grad(lambda x: x.item())(1.0)
    with refused("argument 1, but the call has 1"):
        lw.grad(lambda x: x, 1)(1.0)


# lw.custom_gradient.


def test_two_kernels_make_a_differentiable_function(device):
    x = leaf([1.0, 2.0, 3.0])
    (cube(x=x[1:] * 2) * lw.tensor([1.0, 0.5])).sum().backward()
    assert_allclose(x.grad, [0, 96, 108])


def test_a_custom_gradient_takes_several_arguments_and_results():
    def backward(gradients, results, x, y, factor):
        assert gradients[2] is None and factor == 2
        return gradients[0] * factor + gradients[1], None

    split = lw.custom_gradient(lambda x, y, factor=2: (x * factor, x + y, x > 0), backward)
    x, y = leaf([1.0]), leaf([1.0])
    split(x, y)[0].backward()
    assert x.grad.item() == 2 and y.grad is None


def test_a_custom_gradient_is_checked():
    x, w = leaf([1.0, 2.0]), leaf([1.0, 2.0])
    with refused(r"argument 0 of 'cube_forward' must have the shape \(2,\), not \(3,\)"):
        lw.custom_gradient(cube_forward, lambda *_: lw.ones(3))(x).sum().backward()
    with refused("returned 2 gradients for 1"):
        lw.custom_gradient(cube_forward, lambda *_: (x, x))(x).sum().backward()
    with refused("not one of its arguments"):
        lw.custom_gradient(lambda x: x * w, cube_backward)(x)
    with refused("two functions, not a Kernel"):
        lw.custom_gradient(cube_kernel, cube_backward_kernel)
    loss = cube(x).sum()
    with lw.no_grad():
        x += 1
    with refused("'cube_forward' needs one of its arguments.*changed in place"):
        loss.backward()
