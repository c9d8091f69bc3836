"""A way out of the tape that would give a wrong gradient in silence is an error."""

import builtins
import copy
import io
import logging
import math
import pickle
import statistics
import weakref
from math import exp

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")

WARM = 20  # Enough calls for Python to specialise a function's bytecode.


def assigned(x):
    result = lw.zeros(2)
    result[:] = [x[0], x[1]]
    return result


ESCAPES = [
    (np.exp, "NumPy's element-wise", np.exp([1, 2])),
    (lambda x: np.maximum(lw.zeros(2), x), "NumPy's element-wise", [1, 2]),
    (lambda x: np.concatenate([x[1:], x[:1]]), "NumPy's concatenate", [2, 1]),
    (np.mean, "NumPy's mean", 1.5),
    (lambda x: lw.tensor([x[1], x[0]]), "a list of tensors", [2, 1]),
    (assigned, "a list of tensors", [1, 2]),
]


@pytest.mark.parametrize(("escape", "cause", "value"), ESCAPES)
def test_leaving_the_tape_is_refused_only_while_it_records(escape, cause, value):
    x = lw.tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(lw.GradientError, match=f"test_lost_gradients.py(.|\n)*through {cause}"):
        lw.grad(lambda a: (a * escape(a)).sum())(x)
    assert_allclose(escape(x.detach()), value, rtol=1e-6)
    with lw.no_grad():
        assert_allclose(escape(x), value, rtol=1e-6)


def test_numpy_may_inspect_a_recorded_tensor():
    x = lw.tensor([1.0, 2.0], requires_grad=True)
    assert np.isfinite(x).all()
    assert np.allclose(x, [1, 2])
    assert np.zeros_like(x).tolist() == [0, 0]
    assert (np.ones(2, np.float32) * x).requires_grad


@lw.kernel
def copy_first(X, Out):
    Out[0] = X[0]


def number_squared(x):
    return float(x) ** 2


def scaled(x, scale):
    return x * scale


def through_variables(x):
    number = float(x)
    low, high = number - 1, number + 1
    scale = math.exp(high - low * low)
    return lw.fuse(scaled)(x, scale)


def on_tape(function):
    def differentiate(value):
        x = lw.tensor(value, requires_grad=True)
        function(x).sum().backward()
        return x.grad

    return differentiate


IMPLICIT_ESCAPES = [
    lambda x: x * math.exp(x),
    lambda x: x * math.sqrt((x * x).sum()),
    lambda x: x + lw.tensor(math.sin(x)),
    lambda x: lw.fuse(lambda a, scale: a * scale)(x, math.exp(x)),
    lambda x: x * exp(x) + float(x.size),
]
EXPLICIT_ESCAPES = [
    lambda x: x * float(x),
    lambda x: x * math.exp(float(x)),
    lambda x: x * lw.full(1, float(x) + 1),
    lambda x: x * number_squared(x),
    lambda x: scaled(x, float(x) / 2),
    lambda x: lw.var(lw.stack([x, x * 2]), correction=float(x) / 2),
    through_variables,
    lambda x: x * x.item(),
    lambda x: x * np.exp(x.numpy()),
    lambda x: x * np.asarray(x),
    lambda x: x * np.from_dlpack(x),
    lambda x: lw.tensor(math.exp(x)),
]


@pytest.mark.parametrize(
    "differentiate",
    [*map(on_tape, IMPLICIT_ESCAPES), *map(lw.grad, IMPLICIT_ESCAPES + EXPLICIT_ESCAPES)],
)
def test_a_value_that_leaves_the_tape_and_comes_back_is_refused(differentiate):
    with pytest.raises(lw.GradientError, match="became a plain number"):
        differentiate(1.0)


def test_an_argument_that_is_used_only_as_a_number_is_refused():
    with pytest.raises(lw.GradientError, match="became a plain number"):
        lw.grad(lambda a, b: a * math.exp(b), argnums=(0, 1))(1.0, 2.0)
    a, b = (lw.tensor(1.0, requires_grad=True) for _ in range(2))
    loss = a * math.exp(b)
    for _ in range(2):
        with pytest.raises(lw.GradientError, match="became a plain number"):
            loss.backward()
    (a * math.exp(b.detach())).backward()
    assert_allclose(a.grad, math.e)


class Shadowing:
    float = math.exp

    def by_attribute(self, x):
        return x * self.float(x)

    @staticmethod
    def by_variable(x, float=math.exp):
        return x * float(x)


@pytest.mark.parametrize(
    "function",
    [
        Shadowing().by_attribute,
        Shadowing.by_variable,
        lambda x: x * (float(x) + math.exp(x)),
        lambda x: x * float(math.exp(x)),
        lambda x: x * (math.exp if x else float)(x),
        lambda x: x * math.exp(*[x]),
        lambda x: x * math.fsum(np.array([1.0]).tolist() + [x]),  # noqa: RUF005
        lambda x: x * (7 % math.exp(x)),
        lambda x: x * sum(map(math.exp, [x])),
    ],
)
def test_a_conversion_is_implicit_whatever_else_its_line_names(function):
    for _ in range(WARM):
        with pytest.raises(lw.GradientError, match="became a plain number"):
            on_tape(function)(1.0)


def stored(key):
    def store(x):
        array = np.zeros(2, np.float32)
        array[key] = x * lw.ones(2)[key]
        return array.sum()

    return store


def copied_to(x):
    array = np.zeros(())
    np.copyto(array, x)
    return array


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: np.mean([x * x, x * 3]),
        lambda x: np.sum((x, x)),
        lambda x: np.array([x, x]).sum(),
        lambda x: np.asarray([[x]], dtype=np.float32).sum(),
        lambda x: np.array(*[[x]]).sum(),
        lambda x: np.exp([x, x]).sum(),
        lambda x: np.linalg.norm([x, x]),
        lambda x: np.float32(x),
        lambda x: np.float64(x),
        lambda x: np.fromiter([x], float)[0],
        lambda x: np.full(2, x).sum(),
        lambda x: np.ones(2, np.float32).dot(x * lw.ones(2)),
        lambda x: np.vectorize(math.sqrt)(x),
        lambda x: np.apply_along_axis(lambda _: math.sqrt(x), 0, np.ones(1)),
        lambda x: statistics.fmean([x]),
        lambda x: statistics.NormalDist(x).mean,
        stored(0),
        stored(slice(None)),
        copied_to,
    ],
)
def test_a_conversion_by_a_library_is_implicit_and_names_the_users_line(convert):
    for _ in range(WARM):
        with pytest.raises(lw.GradientError, match="became a plain number") as caught:
            on_tape(lambda x: x * x + float(convert(x)))(1.0)
        assert caught.value.file == __file__


def test_only_from_dlpack_asks_pytorch_for_a_constant():
    torch = optional.require("torch")
    for _ in range(WARM):
        assert on_tape(lambda x: x * torch.from_dlpack(x))(3.0).item() == 3
        assert on_tape(lambda x: x * np.from_dlpack(x))(3.0).item() == 3
        with pytest.raises(lw.GradientError, match="became a plain number"):
            on_tape(lambda x: x * torch.as_tensor(x))(3.0)


def test_numpy_may_not_fill_an_array_with_a_recorded_value():
    x = lw.tensor(1.0, requires_grad=True)
    with pytest.raises(lw.GradientError, match="NumPy's full_like"):
        np.full_like(x, x)


def test_the_error_names_the_conversion_and_its_mend():
    w, data = lw.tensor(1.0, requires_grad=True), lw.ones(2)
    math.exp((w * data).mean())
    loss = (w * data).sum()
    for _ in range(2):
        with pytest.raises(lw.GradientError) as caught:
            loss.backward()
        assert "math.exp((w * data).mean())" in str(caught.value)
        assert "math.exp(x.item())" in caught.value.mend
    math.exp((w * data).mean().item())
    (w * data).sum().backward()
    assert w.grad.item() == 2


def test_numpy_may_average_the_losses_of_finished_steps():
    w, data, means = lw.tensor(1.0, requires_grad=True), lw.tensor([1.0, 2.0]), []
    for _ in range(2):
        losses = []
        for _ in range(2):
            losses.append((w * data).sum())
            losses[-1].backward()
        means.append(np.mean(losses))
    assert (means, w.grad.item()) == ([3, 3], 12)


def under_another_name(x, convert=float):
    return convert(x)


def formatted_in_place(x):
    text = "%f"
    text %= x
    return float(text)


@pytest.mark.parametrize(
    "number",
    [
        lambda x: x.item(),
        lambda x: float(x),
        lambda x: float(*[x]),
        lambda x: builtins.float(x),
        lambda x: float(x if x else -x),
        lambda x: math.exp(math.log(float(x))),
        lambda x: sum([float(each) for each in [x]]),
        lambda x: float("%f" % x),  # noqa: UP031
        lambda x: float(f"{x:.3f}"),
        lambda x: np.array(x, dtype=np.float64).item(),
        lambda x: np.asarray(x if x else -x).item(),
        lambda x: np.mean([x.item(), x.numpy()]).item(),
        lambda x: 3.0 + np.isnan([x, x]).sum().item() + np.allclose([x], [0]),
        lambda x: assert_allclose([x], [3]) or float(x),
        lambda x: np.full_like(x, 3).item(),
        lambda x: 3.0 + math.isnan(x) + math.isinf(x) - math.isfinite(x) + math.isclose(x, 3),
        under_another_name,
        formatted_in_place,
    ],
)
def test_a_number_that_was_asked_for_is_a_constant(number):
    for _ in range(WARM):
        assert_allclose(on_tape(lambda x: x * number(x))(3.0), 3)


@pytest.mark.parametrize(
    "write",
    [
        lambda w: np.save(io.BytesIO(), w),
        lambda w: np.save(io.BytesIO(), [w, w]),
        lambda w: np.savez(io.BytesIO(), w, both=[w, w]),
        lambda w: np.savez_compressed(io.BytesIO(), w=w),
        lambda w: np.savetxt(io.StringIO(), w),
        lambda w: np.savetxt(io.StringIO(), (w, w)),
        lambda w: (np.array2string(w), np.array_str(w), np.array_repr(w), str([w])),
        lambda w: np.format_float_positional(w[0]),
    ],
)
def test_weights_may_be_saved_and_shown(write):
    w = lw.tensor([1.0, 2.0], requires_grad=True)
    for _ in range(WARM):
        w.grad = None
        write(w)
        (w * lw.tensor([3.0, 4.0])).sum().backward()
        assert w.grad.numpy().tolist() == [3, 4]


def test_a_logger_may_format_the_loss(caplog):
    x = lw.tensor(3.0, requires_grad=True)
    logging.getLogger(__name__).warning("%.1f", x)
    (x * lw.full(1, 2.0)).backward()
    assert (caplog.messages, x.grad.item()) == (["3.0"], 2)


def test_formatting_is_never_an_escape():
    log = []

    def loss_of(x):
        log.append(f"{x:.2f} {x} {x[None]:5.1f}")
        return x * lw.full(1, 2.0)

    assert (lw.grad(loss_of)(3.0).item(), log) == (2, ["3.00 3.0   3.0"])


def test_only_one_element_can_be_formatted_as_a_number():
    assert f"{lw.tensor(255):#x} {lw.ones(1)}" == f"0xff {lw.ones(1)!r}"
    with pytest.raises(TypeError, match=r"one element, but its shape is \(2,\)"):
        f"{lw.ones(2):.3f}"


def launch_in_graph(source, out):
    lw.graph().add(copy_first[1], source, out).run()


@pytest.mark.parametrize(
    "launch", [copy_first[1], copy_first[1].enqueue, copy_first[1].timed, launch_in_graph]
)
@pytest.mark.parametrize("share", [np.asarray, lw.from_dlpack])
@pytest.mark.parametrize("library", ["lanewise", "torch"])
def test_a_kernel_may_not_write_a_gradients_values_to_numpy(library, share, launch):
    maker = lw if library == "lanewise" else optional.require("torch")
    x, out = maker.tensor([2.0], requires_grad=True), np.zeros(1, np.float32)
    with pytest.raises(lw.GradientError, match=r"test_lost_gradients.py(.|\n)*detach.*no_grad"):
        launch(x, share(out))
    lw.sync()
    assert out[0] == 0
    launch(x.detach(), share(out))
    with maker.no_grad():
        launch(x * 2, share(out))
    integers = np.zeros(1, np.int32)
    launch(x, integers)
    lw.sync()
    assert (out[0], integers[0]) == (4, 2)


def test_a_kernel_may_not_write_a_tensors_values_to_pytorch():
    out = optional.require("torch").zeros(1)
    with pytest.raises(lw.GradientError, match="another library's array"):
        copy_first[1](lw.tensor([2.0], requires_grad=True), out)


def test_a_training_loop_may_log_what_it_likes():
    w, data, scale, log = lw.tensor(1.0, requires_grad=True), lw.tensor([1.0, 2.0]), 0.5, []
    for step in range(4):
        log += [float(w), w.item(), w.numpy().copy(), "%.1f" % w]  # noqa: UP031
        log.append(np.array(w))
        error = (w * data).sum()
        log.append(float(error))
        loss = error * scale
        if math.isnan(loss) or step == 1:
            continue
        log.append(math.exp(loss))
        (loss / 3).backward()
        log.append(math.exp(loss))
    assert w.grad.item() == 1.5


def test_a_training_loop_may_evaluate_between_its_steps():
    w, data, scale, log = lw.tensor(1.0, requires_grad=True), lw.tensor([1.0, 2.0]), 0.5, []

    def evaluate():
        total = 0.0
        for _ in range(2):
            total += float((w * data).sum()) * scale
        return math.exp(total)

    for _ in range(2):
        loss = evaluate()
        log.append(loss)
        loss = (w * data).sum()
        log.append(math.sqrt(float(loss)))
        (loss * scale).backward()
    assert_allclose(log, [math.exp(3), math.sqrt(3)] * 2)
    assert w.grad.item() == 3


@pytest.mark.parametrize(
    "log",
    [
        lambda loss: print(f"perplexity {math.exp(loss):.2f}"),
        lambda loss: print("perplexity", math.exp(loss), len("step") + 1, end=""),
        lambda loss: logging.getLogger().debug("perplexity %f", math.exp(loss)),
        lambda loss: "%f" % exp(loss),  # noqa: UP031
        lw.no_grad()(lambda loss: [math.exp(loss)]),
    ],
)
def test_it_may_show_a_function_of_a_loss_that_has_no_backward_pass(log):
    w, data = lw.tensor(1.0, requires_grad=True), lw.tensor([1.0, 2.0])
    for _ in range(WARM):
        log((w * data).mean())
        (w * data).sum().backward()
    assert w.grad.item() == 3 * WARM


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (print(scale := math.exp(x)), x * scale)[1],
        lambda x: (kept := [], print(kept.append(math.exp(x))), x * kept[0])[2],
        lambda x: x * (math.exp(x), f"{1}")[0],
        lambda x: x * (math.exp(x) * len(f"{x}")),
    ],
)
def test_but_not_one_that_it_also_computes_with(function):
    with pytest.raises(lw.GradientError, match="became a plain number"):
        function(lw.tensor(1.0, requires_grad=True)).backward()


def test_a_kernel_may_update_a_leaf_but_not_pass_it_a_gradient():
    x, w = (lw.tensor([value], requires_grad=True) for value in (1.0, 2.0))
    for source in (x, x * 1):
        with pytest.raises(lw.GradientError, match="another that is a leaf"):
            copy_first[1](source, w)
    assert w.item() == 2
    copy_first[1](w, w)
    copy_first[1](x.detach(), w)
    assert w.item() == 1


def test_a_function_under_grad_may_log_its_terms():
    log = []

    def loss_of(x):
        square = x * x
        log.append(square.item())
        loss = square + 0.5 * x
        log.append(float(loss))
        return loss

    assert lw.grad(loss_of)(3.0).item() == 6.5
    assert log == [9, 10.5]


@pytest.mark.parametrize(
    "elements", [lw.Tensor.numpy, np.from_dlpack, lambda y: y.detach()[:1].numpy()]
)
def test_a_write_by_another_library_to_a_result_is_refused(elements):
    x = lw.tensor([1.0, 2.0], requires_grad=True)
    y = x * 2
    array = elements(y)
    y.sum().backward(retain_graph=True)
    assert x.grad.numpy().tolist() == [2, 2]
    array[0] = 0
    with pytest.raises(lw.GradientError, match="changed in place"):
        y.sum().backward()


def test_so_is_one_through_an_array_that_is_older_than_the_result():
    y = lw.zeros(2)
    array = y.numpy()
    y[...] = lw.tensor([1.0, 2.0], requires_grad=True)
    y *= 2
    y.sum().backward(retain_graph=True)
    array[0] = 0
    with pytest.raises(lw.GradientError, match="changed in place"):
        y.sum().backward()


def test_a_graph_does_not_hide_that_its_kernel_has_no_gradient():
    x, out = lw.tensor([1.0], requires_grad=True), lw.zeros(1)
    lw.graph().add(copy_first[1], x, out).run()
    with pytest.raises(lw.GradientError, match="no gradient of its own"):
        (out + x).backward()


def test_an_in_place_operator_of_numpys_does_not_drop_a_gradient():
    total = np.zeros(1, np.float32)
    with pytest.raises(lw.GradientError, match="another library's"):
        total += lw.tensor([1.0], requires_grad=True)
    assert total[0] == 0


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_leaf_is_a_leaf(duplicate):
    original = lw.tensor([1.0], requires_grad=True)
    twin = duplicate(original)
    (twin * 3).backward()
    assert (twin.grad.item(), original.grad) == (3, None)
    assert not duplicate(original.detach()).requires_grad


@pytest.mark.parametrize("differentiate", [on_tape, lw.grad])
def test_a_copy_within_a_computation_keeps_its_gradient(differentiate):
    assert differentiate(lambda x: x * copy.deepcopy(x * 1))(3.0).item() == 6
    assert lw.grad(lambda x: x * copy.copy(x))(3.0).item() == 6


@pytest.mark.parametrize("value", [1.0, 0.1])
def test_the_gradient_of_the_deviation_of_equal_elements_is_zero(value):
    assert_allclose(lw.grad(lw.std)(lw.full(7, value)), 0, atol=1e-6)


def test_an_evaluation_that_logs_keeps_no_batches_alive():
    w, total, batches = lw.tensor([1.0, 2.0], requires_grad=True), 0.0, []
    for _ in range(100):
        batch = np.ones(2, np.float32)
        batches.append(weakref.ref(batch))
        total += float((w * batch).sum())
    assert total == 300
    assert sum(each() is not None for each in batches) < 5
