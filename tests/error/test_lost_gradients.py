"""A way out of the tape that would give a wrong gradient in silence is an error."""

import collections
import copy
import functools
import heapq
import logging
import math
import pickle
import types
import weakref
from math import exp

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")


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
    lambda x: x * float(x),
    lambda x: x * math.exp(float(x)),
    lambda x: x * float(x) ** 2,
    lambda x: x * exp(x) + float(x.size),
    lambda x: x * lw.full(1, float(x) + 1),
    lambda x: x * number_squared(x),
    lambda x: scaled(x, float(x) / 2),
    lambda x: lw.var(lw.stack([x, x * 2]), correction=float(x) / 2),
    through_variables,
]
EXPLICIT_ESCAPES = [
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


class Meter:
    def __init__(self):
        self.values, self.last, self.scale = [], 0.0, 0.5

    def update(self, value):
        self.values.append(value + 1)

    def watch(self, tensor):
        self.last = float(tensor) * 2

    @property
    def mean(self):
        return sum(self.values) / len(self.values)

    def weigh(self, x):
        return x * (self.last + 1)


class Slotted:
    __slots__ = ("values",)


class AverageMeter:
    def __init__(self):
        self.val = self.sum = self.mean = 0.0
        self.count, self.window = 0, collections.deque(maxlen=3)

    def update(self, val, count=1):
        self.val = val
        self.sum += val * count
        self.count += count
        self.mean = self.sum / self.count
        self.window.append(val)

    def __getitem__(self, index):
        return self.window[index] * 2


class ShiftedMeter(AverageMeter):
    def update(self, val, count=1):
        super().update(val + 1, count)


def make_registry():
    class Registry:
        factor = 1.0

        @classmethod
        def set(cls, value):
            cls.factor = value + 1

        @staticmethod
        def get():
            return Registry.factor * 2

    return Registry


def fuse_with(state):
    return lw.fuse(lambda x: x * state.value)


def remember(value, into):
    into["value"] = value / 2


def first_doubled(box):
    return box[0] * 2


def copy_across(source, target):
    target.append(source[0] + 1)


# Each puts a number that it takes from `x` somewhere, and then computes a loss with it.
THROUGH_CONTAINERS = [
    ("box.append(float(x))", "x * (box[0] * 2)"),
    ("box.append(float(x) + 1)", "x * math.exp(box[-1])"),
    ("box += [float(x) + 1]", "x * alias[0]"),
    ("box.extend(float(each) + 1 for each in [x])", "x * sum(box)"),
    ("alias.append(float(x) + 1)", "x * first_doubled(box)"),
    ("push(float(x) + 1)", "x * box[0]"),
    ("box.append(float(x))", "scaled(x, box[0] + 1)"),
    ("box.append(float(x))", "x * lw.tensor(box)"),
    ("box.append(float(x))", "x * sum([box[at] for at in range(1)])"),
    ("box.append(float(x)); copy_across(box, queue)", "x * queue[0]"),
    ("heapq.heappush(box, float(x) + 1)", "x * box[0]"),
    ("queue.appendleft(float(x) + 1)", "x * queue.pop()"),
    ("table['a'] = float(x) + 1", "x * table['a']"),
    ("table['b'] += float(x)", "x * table.get('b')"),
    ("table['c'].append(float(x) + 1)", "x * table['c'][0]"),
    ("table.update(a=float(x) + 1)", "x * table['a']"),
    ("remember(float(x), table)", "x * table['value']"),
    ("remember(into=table, value=float(x))", "x * table['value']"),
    ("array[0] = float(x)", "x * array"),
    ("array[:] = float(x)", "x * array"),
    ("tensor[0] = float(x)", "x * tensor"),
    ("state.value = float(x) + 1", "x * state.value"),
    ("setattr(state, 'value', float(x) + 1)", "x * state.value"),
    ("state.value = float(x) + 1", "x * vars(state)['value']"),
    ("for row in table['d']: row.append(float(x) + 1)", "x * table['d'][0][0]"),
    ("[box.append(float(each) + 1) for each in [x]]", "x * box[0]"),
    ("table.get('c').append(float(x) + 1)", "x * table['c'][0]"),
    ("slotted.values.append(float(x) + 1)", "x * slotted.values[0]"),
    ("meter.update(float(x))", "x * meter.mean"),
    ("meter.watch(x)", "meter.weigh(x)"),
    ("meter.last += float(x)", "meter.weigh(x)"),
    ("average.update(float(x))", "x * average.mean"),
    ("average.update(float(x))", "x * average[0]"),
    ("shifted.update(float(x))", "x * shifted.mean"),
    ("registry.set(float(x))", "x * registry.factor"),
    ("registry.factor = float(x) + 1", "x * registry.get()"),
    ("state.value = float(x) + 1", "fused(x)"),
    ("table['a'] = float(x) + 1", "x * sum(table[key] for key in 'ab')"),
    ("first, second = 2.0, float(x) + 1", "x * second"),
    ("a, b, c, d = 2.0, float(x) + 1, scale, scale", "x * b"),
    ("box.append([float(each) + 1 for each in [x]])", "x * box[0][0]"),
    ("fresh = {}; fresh['a'] = float(x) + 1", "x * fresh['a']"),
    ("number = float(x) * (2 if box else 3)", "x * number"),
    ("number = float(x) * (\n2\nif box\nelse 3\n)", "x * number"),
    ("box.append(float(x))", "x * sum([\nbox[at]\nfor at in range(1)\nif box\n])"),
]
SETTING = """
box = alias = []
push, queue, table = box.append, collections.deque(), {"b": 0.0, "c": [], "d": [[]]}
array, tensor = np.zeros(1, np.float32), lw.zeros(1)
state, meter, slotted = types.SimpleNamespace(), Meter(), Slotted()
average, shifted, registry = AverageMeter(), ShiftedMeter(), make_registry()
fused = fuse_with(state)
slotted.values, data, scale = [], lw.tensor([1.0, 2.0]), float("0.5")
"""


def run_lines(place, x, *lines):
    """Runs them after `SETTING`, and gives their `loss`."""
    names = globals() | {"x": x, "collections": collections, "heapq": heapq, "types": types}
    names["functools"] = functools
    names["logger"] = logging.getLogger(__name__)
    body = [part for line in lines for part in line.split("; ")]
    if place == "script":
        text = "\n".join([SETTING, *body])
    elif place == "function":
        text = "\n    ".join(["def run():", *SETTING.splitlines(), *body, "return loss"])
        text += "\nloss = run()"
    else:
        text = "\n    ".join([f"{SETTING}def run():", "global box", *body, "return loss"])
        text += "\nloss = run()"
    exec(text, names)
    return names["loss"]


PLACES = pytest.mark.parametrize("place", ["script", "function", "function on globals"])


@PLACES
@pytest.mark.parametrize(("store", "use"), THROUGH_CONTAINERS)
def test_a_number_that_comes_back_through_a_container_is_refused(store, use, place):
    x = lw.tensor(1.0, requires_grad=True)
    loss = run_lines(place, x, store, f"loss = {use}")
    with pytest.raises(lw.GradientError, match="became a plain number"):
        loss.sum().backward()
    loss = run_lines(
        place, x, store.replace("(x)", "(x.detach())").replace("[x]", "[1]"), f"loss = {use}"
    )
    loss.sum().backward()
    assert_allclose(x.grad, loss.sum().item(), rtol=1e-6)


@PLACES
@pytest.mark.parametrize(
    "log",
    [
        *(store for store, _ in THROUGH_CONTAINERS),
        "print(scale, float(x))",
        "for _ in range(2): box.append(1); if float(x) > 0:;     meter.scale *= 1",
        "logger.warning('%f %f', x, float(x))",
        "box.append((scale, float((x * data).sum())))",
    ],
)
def test_a_number_that_is_only_stored_is_no_obstacle(log, place):
    x = lw.tensor(1.0, requires_grad=True)
    lines = "error = scaled(x * data, meter.scale)", "loss = logged(error, box).sum() * scale"
    run_lines(place, x, log, *lines).backward()
    assert x.grad.item() == 0.75


def logged(error, log):
    log.append(float(error.sum()))
    return error * lw.ones(2)


class Bar:
    """As a library's progress bar, whose code is not followed."""

    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)

    update = set_postfix = staticmethod("{loss}".format)


class Result:
    def __init__(self, val, weight):
        self.val, self.weight = val, weight


def with_metrics(x):
    loss = x * 1
    return loss, {"loss": float(loss)}


def without_metrics(x, log):
    loss, metrics = with_metrics(x)
    log.append(metrics)
    return loss


def weighed_and_shown(x, scale, best):
    logging.getLogger(__name__).debug(best)
    return x * scale


# Each logs, and gives a `term` whose gradient is 0.5.
LOGGING_STEPS = [
    "average.update(float(x)); term = scale * (x * 1).sum()",
    "average.update(float(x)); term = scale * lw.sum(x) * lw.ones(2).mean()",
    "average.update(float(x), len(data)); term = x * config.val",
    "state.val = float(x); term = x * config.val",
    "average.update(float(x)); term = x * other.val",
    "out = {'loss': x * 1}; out['value'] = float(out['loss']); term = out['loss'] * scale",
    "options['last'] = float(x); term = x * options['scale']",
    "options['last'] = float(x); term = x * options.get('scale', 1.0)",
    "options['log'].append(float(x)); term = x * options['scale']",
    "value, decay = float(x), config.val; term = x * decay",
    "a, b, c, d = float(x), config.val, 1, 2; term = x * b",
    "config.best = min(config.best, float(x)); term = x * config.val",
    "result = Result(float(x), scale); term = x * config.val",
    "meters['loss'].update(float(x)); term = (x * scale).mean()",
    "for key in 'ab': meters[key].update(float(x)); term = x * config.val",
    "term = without_metrics(x, box) * scale",
    "term = functools.partial(logged, x)(box); term = term.sum() * (scale / 2)",
    "term = weighed_and_shown(x, scale, float(x))",
    "print(f'{float(x):.3f}', (term := x * scale).shape)",
    "loss, metrics = with_metrics(x); term = loss * (0.25 * data.shape[0])",
    "loss, metrics = with_metrics(x); average.update(metrics['loss']); term = loss * scale",
    "logger.debug('%s %f', options, float(x)); term = x * options['scale']",
    "box += [float(x)]; print(np.mean(box[-5:])); term = x * np.float32(scale)",
]
LOGGING_SETTING = [
    "config, other = types.SimpleNamespace(val=scale, best=math.inf), AverageMeter()",
    "options, meters = {'scale': scale, 'log': []}, collections.defaultdict(AverageMeter)",
    "other.update(scale)",
    "total = 0",
]


@PLACES
@pytest.mark.parametrize("step", LOGGING_STEPS)
def test_a_loop_that_accumulates_its_loss_may_log_each_term(step, place):
    x = lw.tensor(1.0, requires_grad=True)
    body = [f"    {line}" for line in [*step.split("; "), "total = total + term"]]
    for _ in range(2):
        run_lines(place, x, *LOGGING_SETTING, "for _ in 'abc':", *body, "loss = total").backward()
    assert x.grad.item() == 3


def test_a_progress_bar_may_show_the_loss_and_give_the_data():
    bar = Bar([(lw.tensor([1.0, 2.0]), lw.ones(2))] * 3)
    w, total = lw.tensor(1.0, requires_grad=True), 0
    for x, y in bar:
        loss = (x * w - y).sum()
        bar.set_postfix(loss=float(loss))
        total = total + loss
    total.backward()
    assert w.grad.item() == 9


def test_one_statement_may_run_and_log_several_epochs():
    w, data, history, best = lw.tensor(1.0, requires_grad=True), lw.ones(2), [], math.inf

    def epoch(trains):
        total = 0.0
        for _ in range(2):
            loss = (data * w).sum()
            if trains:
                loss.backward()
            total += float(loss)
        return total / 2

    for _ in range(2):
        history.append((epoch(True), epoch(False)))
        best = min(best, epoch(False), epoch(True))
        history += [epoch(True)]
    assert (w.grad.item(), history, best) == (24, [(2, 2), 2] * 2, 2)


def test_a_number_that_comes_back_in_a_later_turn_of_a_loop_is_refused():
    x, scale = lw.tensor(2.0, requires_grad=True), 1.0
    for _ in range(2):
        loss = x * scale
        scale = float(x) + 1
    with pytest.raises(lw.GradientError, match="became a plain number"):
        loss.backward()


def test_a_number_that_a_closure_keeps_is_refused():
    x, scale = lw.tensor(2.0, requires_grad=True), 1.0

    def measure():
        nonlocal scale
        scale = float(x) + 1

    measure()
    with pytest.raises(lw.GradientError, match="became a plain number"):
        (x * scale).backward()


def test_a_function_that_returns_a_number_does_not_make_the_next_one_suspect():
    x = lw.tensor(2.0, requires_grad=True)

    def train(x):
        (x * lw.ones(1)).sum().backward()

    script = "for task in tasks:\n    task(x)"
    exec(f"tasks = evaluate, train\n{script}", {"evaluate": number_squared, "train": train, "x": x})
    assert x.grad.item() == 1


def test_a_trainer_may_be_given_its_log_and_its_callbacks():
    class Trainer:
        def __init__(self, log, callbacks):
            self.log, self.callbacks = log, callbacks

        def fit(self, x):
            for callback in self.callbacks:
                self.log.append(callback(x))
            loss = (x * lw.ones(2)).sum()
            loss.backward()

    x, history = lw.tensor(3.0, requires_grad=True), []
    trainer = Trainer(history, [number_squared])
    trainer.fit(x)
    assert (x.grad.item(), history) == (2, [9])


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
        log.append(np.mean([w * 2, w * 3]))
        log.append(np.array([w]))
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
