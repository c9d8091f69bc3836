"""A way out of the tape that would give a wrong gradient in silence is an error."""

import atexit
import collections
import contextlib
import copy
import functools
import heapq
import io
import json
import logging
import logging.handlers
import math
import operator
import pickle
import queue
import tempfile
import types
from concurrent.futures import ThreadPoolExecutor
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
    lambda x: x * (float(x.size) * math.exp(x)),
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
    names |= {each.__name__: each for each in (contextlib, functools, io, json, operator)}
    names |= {"queues": queue, "logger": logging.getLogger(__name__)}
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


def pass_down(value, into, levels):
    pass_down(value + 1, into, levels - 1) if levels else into.append(value)


def chain_of(length):
    """Functions of their own, each of which calls the next."""
    names = {"step0": lambda value, into: into.append(value)}
    for at in range(length):
        exec(f"def step{at + 1}(value, into): step{at}(value + 1, into)", names)
    return names[f"step{length}"]


def append_to_each(rows, value):
    for row in rows:
        row.append(value)


def append_by_helper(rows, value):
    def put(row, item):
        row.append(item + 1)

    [put(row, value) for row in rows]


def through_new_list(value):
    fresh = []
    pass_down(value, fresh, 0)
    return fresh[0] + 1


def raising(value):
    raise ValueError(value + 1)


def collecting(into):
    while True:
        into.append((yield) + 1)


class Guarded:
    def __init__(self, box):
        self._box = box

    level = property(fset=lambda self, value: self._box.append(value + 1))

    def __setitem__(self, key, value):
        self._box.append(value + 1)

    def __lshift__(self, value):
        self._box.append(value + 1)


class Inheriting(Guarded):
    def __init__(self, box):
        super().__init__(box)

    def __rxor__(self, value):
        self << value

    __lt__ = __contains__ = __getitem__ = __ifloordiv__ = write = __rxor__


class Keeping(logging.Handler):
    def __init__(self, into):
        super().__init__()
        self.into = into

    def emit(self, record):
        self.into.append(float(record.getMessage()) + 1)


# As above, with the number `n`, by ways on which it is not followed step by step.
BY_OTHER_WAYS = [
    ("path.write_text(str(n))", "x * float(path.read_text())"),
    ("with open(path, 'w') as file: json.dump(n, file)", "x * np.loadtxt(path, np.float32)"),
    ("with open(path, 'w') as file: print(n, file=file)", "x * read(path)"),
    ("np.savetxt(path, [n])", "x * read(path)"),
    ("with contextlib.redirect_stdout(text): print(n)", "x * float(text.getvalue())"),
    ("logger.warning('%f', n)", "x * float(text.getvalue())"),
    ("logger.warning('%f', x)", "x * float(text.getvalue())"),
    ("waiting.put(n + 1)", "x * waiting.get()"),
    ("waiting.put(n + 1)", "x * inner[0]"),
    ("for row in rows: row.append(n + 1)", "x * first[0]"),
    ("for each in meters: each.last = n + 1", "meter.weigh(x)"),
    ("for each in meters: each.update(n)", "x * meter.mean"),
    ("for call in (push, print): call(n + 1)", "x * box[0]"),
    ("meter.last = n; total = 0; for each in meters: total += each.last", "x * total"),
    ("box.append(n); total = 0; for get in getters: total += get()", "x * total"),
    ("append_to_each(rows, n + 1)", "x * first[0]"),
    ("append_by_helper(rows, n)", "x * first[0]"),
    ("pass_down(n, box, 9)", "x * box[0]"),
    ("chain(n, box)", "x * box[0]"),
    ("long_chain(n, box)", "x * box[0]"),
    ("value = through_new_list(n)", "x * value"),
    ("functools.partial(pass_down, n + 1)(box, 0)", "x * box[0]"),
    ("later(n + 1)", "x * box[0]"),
    ("list(map(push, [n + 1]))", "x * box[0]"),
    ("list(map(meter.update, [n]))", "x * meter.mean"),
    ("list(map(lambda each: box.append(each + 1), [n]))", "x * box[0]"),
    ("box.append(n + 1)", "sum(map(lambda each: x * each, box))"),
    ("box.append(n + 1)", "x * nested[70][0]"),
    ("meter.last = n + 1", "x * copy.copy(meter).last"),
    ("vars(meter)['last'] = n + 1", "x * meter.last"),
    ("meter.__dict__.update(last=n + 1)", "x * meter.last"),
    ("guarded.level = n", "x * box[0]"),
    ("guarded[0] = n", "x * box[0]"),
    ("guarded << n", "x * box[0]"),
    ("sink.send(n)", "x * box[0]"),
    ("try: raising(n); except ValueError as error: value = error.args[0]", "x * value"),
    ("view[0] = n", "x * array"),
    ("same = np.add(n, 1, array)", "x * array"),
    ("value = (\nn + 1\nif scale\nelse 2.0\nif box\nelse 3.0\n)", "x * value"),
    ("value = n + 1 or 2.0", "x * value"),
    ("meter.last = n + 1; twin = copy.copy(meter)", "twin.weigh(x)"),
    ("meter.last = n; twins = copy.deepcopy(meters); for twin in twins[:1]: pass", "x * twin.last"),
    ("functools.partial(box.append, n + 1)()", "x * box[0]"),
    ("globals()['late'] = n + 1", "x * late"),
    ("array.fill(n)", "x * array"),
    ("Guarded(box) << n", "x * box[0]"),
    ("Guarded([]) << n; Guarded(box) << n", "x * box[0]"),
    ("Guarded(box)[0] = n", "x * box[0]"),
    ("n ^ Inheriting(box)", "x * box[0]"),
    ("Inheriting(box) < n", "x * box[0]"),
    ("n in Inheriting(box)", "x * box[0]"),
    ("Inheriting(box)[n]", "x * box[0]"),
    ("heir = Inheriting(box); heir //= n", "x * box[0]"),
    ("Inheriting([]).write(n); Inheriting(box).write(n)", "x * box[0]"),
    ("(guarded if scale else sink) << n", "x * box[0]"),
    ("[guarded][0] << n", "x * box[0]"),
    ("operator.lshift(Guarded(box), n)", "x * box[0]"),
]
OTHER_SETTING = """
path, text, waiting = folder / 'number', io.StringIO(), queues.Queue()
logger = logging.Logger('own')
logger.addHandler(logging.StreamHandler(text))
read = lambda path: float(path.read_text())
first, inner, view, guarded, sink = [], waiting.queue, array[:], Guarded(box), collecting(box)
rows, meters, nested = [first, []], [meter, Meter()], [*[[]] * 70, box]
getters = [functools.partial(first_doubled, box), float]
chain, long_chain = chain_of(9), chain_of(99)
later = functools.partial(pass_down, into=box, levels=0)
next(sink)
""".splitlines()


@PLACES
@pytest.mark.parametrize(("store", "use"), BY_OTHER_WAYS)
def test_a_number_that_comes_back_by_any_way_is_refused(store, use, place, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "folder", tmp_path)
    x = lw.tensor(1.0, requires_grad=True)
    loss = run_lines(place, x, *OTHER_SETTING, "n = float(x)", store, f"loss = {use}")
    with pytest.raises(lw.GradientError, match="became a plain number"):
        loss.sum().backward()


@PLACES
@pytest.mark.parametrize(
    "store",
    [store for store, _ in BY_OTHER_WAYS if not store.startswith(("sink", "long_", "globals"))],
)
def test_other_constants_stay_innocent_after_such_a_way(store, place, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "folder", tmp_path)
    x = lw.tensor(1.0, requires_grad=True)
    use = "loss = (scaled(x, scale) * data * np.ones(2, np.float32)).sum()"
    run_lines(place, x, *OTHER_SETTING, "n = float(x)", store, use).backward()
    assert x.grad.item() == 1.5


def test_a_number_that_passes_through_a_cell_without_operations_is_refused():
    names = {"x": lw.tensor(2.0, requires_grad=True)}
    for cell in ("n = float(x)", "m = n + 1", "loss = x * m"):
        exec(cell, names)
    with pytest.raises(lw.GradientError, match="became a plain number"):
        names["loss"].backward()


def run_cells(*cells, ipython=False):
    setting = "import logging, types, numpy as np, lanewise as lw\n" + CELL_SETTING
    if not ipython:
        names = {}
        for cell in (setting, *cells):
            exec(cell, names)
        return names
    shell_class = optional.require("IPython").InteractiveShell
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(shell_class, "init_sys_modules", lambda _: None)
        patch.setattr(atexit, "register", lambda *_: None)
        config = optional.require("traitlets.config").Config(HistoryManager={"enabled": False})
        shell = shell_class(ipython_dir=folder, config=config)
        # As in a notebook, no frame of the user's is beneath a cell.
        with ThreadPoolExecutor(1) as pool:
            for cell in (setting, *cells):
                pool.submit(shell.run_cell, cell, store_history=True).result().raise_error()
    return shell.user_ns


CELL_SETTING = """
x, data = lw.tensor(2.0, requires_grad=True), lw.ones(2)
box, table, state = [1.0], {"a": 1.0, "b": 0.5}, types.SimpleNamespace(a=1.0, b=0.5)
array, tensor, rows = np.ones(1, np.float32), lw.ones(1), [{"a": 1.0} for _ in range(300)]
class Settings:
    a = 1.0
def make():
    kept = 1.0
    def put(value):
        nonlocal kept
        kept = value
    return put, lambda: kept
put, get = make()
"""
KERNELS = pytest.mark.parametrize("ipython", [False, True])


@KERNELS
@pytest.mark.parametrize(
    ("store", "use"),
    [
        ("box[0] = n + 1", "box[0]"),
        ("box.append(n + 1)", "sum(box)"),
        ("table['a'] = n + 1", "table['a']"),
        ("state.a = n + 1", "state.a"),
        ("Settings.a = n + 1", "Settings.a"),
        ("array[0] = n", "array"),
        ("tensor[0] = n", "tensor"),
        ("rows[200]['a'] = n + 1", "rows[200]['a']"),
        ("put(n + 1)", "get()"),
        ("scale = n + 1", "scale"),
    ],
)
def test_a_cell_without_operations_may_change_anything(store, use, ipython):
    cells = "scale = 1.0; n = float(x)", store, f"loss = (x * {use}).sum()"
    with pytest.raises(lw.GradientError, match="became a plain number"):
        run_cells(*cells, ipython=ipython)["loss"].backward()
    loss = "loss = (x * data * table['b'] * state.b).sum()"
    names = run_cells(*cells[:2], loss, "loss.backward()", ipython=ipython)
    assert names["x"].grad.item() == 0.5


def test_a_notebook_may_evaluate_and_then_load_its_data():
    cells = "before = float((x * data).sum())", "batch, decay = lw.ones(3), 0.5", "print(before)"
    names = run_cells(*cells, "(x * batch * decay).sum().backward()", ipython=True)
    assert names["x"].grad.item() == 1.5


def assert_refused_unless_unused(place, *lines, use):
    x = lw.tensor(1.0, requires_grad=True)
    with pytest.raises(lw.GradientError, match="became a plain number"):
        run_lines(place, x, *lines, f"loss = x * {use}").sum().backward()
    run_lines(place, x, *lines, "loss = x * scale * data * np.eye(2, dtype='f4')").sum().backward()
    assert x.grad.item() == 1.5


@PLACES
@pytest.mark.parametrize(
    ("store", "use"),
    [
        ("np.float32([n]).tofile(path)", "np.fromfile(path, 'f4')"),
        ("array[0] = n; array.tofile(path)", "mapped"),
        ("mapped[0] = n", "np.fromfile(path, 'f4')"),
        ("np.asarray(mapped)[:].fill(n)", "again"),
        ("plain[0] = n", "again[0]"),
        ("np.lib.format.open_memmap(other, 'w+', 'f4', (1,))[0] = n", "np.load(other)"),
        ("other.write_text(str(n))", "np.fromregex(other, '(.+)', [('a', 'f4')])['a']"),
        ("mapped[0] = n", "torch.from_file(str(path), size=1).numpy()"),
        ("torch.from_file(str(path), True, 1).fill_(n)", "plain"),
    ],
)
def test_a_number_that_comes_back_through_an_arrays_file_is_refused(
    store, use, place, tmp_path, monkeypatch
):
    if "torch" in store + use:
        monkeypatch.setitem(globals(), "torch", optional.require("torch"))
    monkeypatch.setitem(globals(), "folder", tmp_path)
    setting = "path, other = folder / 'a', folder / 'b'; mapped = np.memmap(path, 'f4', 'w+', 0, 1)"
    views = "plain, again = np.asarray(mapped), np.memmap(path, 'f4', 'r')"
    assert_refused_unless_unused(place, setting, views, "n = float(x)", store, use=use)


@PLACES
@pytest.mark.parametrize(
    ("store", "use"),
    [
        ("row['a'] = n + 1", "rows[200]['a']"),
        ("row['a'] = n + 1", "sum(each['a'] for each in rows)"),
        ("rows[200]['a'] = n + 1", "row['a']"),
        ("for each in rows: each.update(a=n + 1)", "row['a']"),
        ("part[0] = n", "pairs[200][1]"),
        ("pairs[200][1][0] = n", "part"),
    ],
)
def test_a_number_that_comes_back_through_a_member_of_a_data_set_is_refused(store, use, place):
    setting = (
        "rows = [{'a': 1.0} for _ in range(300)]",
        "pairs = [(at, np.ones(2, np.float32)) for at in range(300)]",
        "row, part = rows[200], pairs[200][1][1:]",
    )
    assert_refused_unless_unused(place, *setting, "n = float(x)", store, use=use)


@PLACES
@pytest.mark.parametrize("value", ["float(x)", "x"])
@pytest.mark.parametrize(
    ("setting", "use"),
    [
        ("logger.addHandler(Keeping(box))", "box[0]"),
        ("logger.parent = logging.Logger('a'); logger.parent.addHandler(Keeping(box))", "box[0]"),
        ("logger.addFilter(lambda record: box.append(float(record.getMessage())))", "box[0]"),
        ("logger.addFilter(push)", "float(box[0].getMessage())"),
        (
            "stream = types.SimpleNamespace(write=push); "
            "logger.addHandler(logging.StreamHandler(stream))",
            "float(box[0])",
        ),
        (
            "kept = logging.handlers.BufferingHandler(9); records = kept.buffer; "
            "logger.addHandler(kept)",
            "float(records[0].getMessage())",
        ),
    ],
)
def test_a_number_that_a_logging_handler_keeps_is_refused(setting, use, value, place):
    lines = "logger = logging.Logger('own')", setting, f"logger.warning('%f', {value})"
    assert_refused_unless_unused(place, *lines, use=use)


def test_a_number_that_a_librarys_operator_keeps_is_refused():
    setting = "from unittest import mock; kept = mock.MagicMock()"
    use = "kept.mock_calls[0].args[0]"
    assert_refused_unless_unused("function", setting, "kept << float(x) + 1", use=use)


def test_a_number_that_is_printed_to_an_object_of_the_users_is_refused():
    setting = "stream = types.SimpleNamespace(write=push)"
    log = "print(float(x), file=stream)"
    assert_refused_unless_unused("function", setting, log, use="float(box[0])")


@pytest.mark.parametrize(
    ("make", "share"),
    [
        (lambda: [1.0], lambda log: log),
        (lambda: np.ones(1, np.float32), lambda log: log[:]),
        (lambda: {0: 1.0}, lambda log: log),
    ],
)
@pytest.mark.parametrize("count", [3, 300])
def test_a_step_that_has_been_harmless_is_refused_once_its_log_is_an_alias(make, share, count):
    x, log, rows = lw.tensor(1.0, requires_grad=True), make(), [make() for _ in range(count)]

    def step():
        log[0] = float(x) + 1
        scale = rows[2][0] * 1
        (x * scale).backward()

    for turn in range(7):
        if turn < 6:
            step()
            continue
        rows[2] = share(log)
        with pytest.raises(lw.GradientError, match="became a plain number"):
            step()
    assert x.grad.item() == 6


def test_later_steps_of_a_loop_are_not_analysed_again(monkeypatch):
    from lanewise._arrays.taint import Taint

    batches = [{"x": lw.full(2, 1.0), "at": at} for at in range(40)]
    w, meter, history, losses = lw.tensor(1.0, requires_grad=True), AverageMeter(), [], np.zeros(40)

    def step(batch):
        loss = (w * batch["x"]).sum()
        meter.update(float(loss))
        history.append({"loss": meter.mean})
        losses[batch["at"]] = meter.val
        (loss * batch["x"]).sum().backward()

    for at, batch in enumerate(batches):
        if at == 10:
            monkeypatch.setattr(Taint, "reaches", None)
        step(batch)
    assert w.grad.item() == 160


def test_a_library_may_run_a_function_that_logs():
    script = """
def main(scale):
    logging.getLogger("a").info("%f", float(x))
    (x * scale).backward()
runner = unittest.mock.Mock(side_effect=main)
runner(0.5)
"""
    assert run_cells("import unittest.mock" + script)["x"].grad.item() == 0.5


def test_a_loop_may_log_to_files_between_batches_that_it_loaded_before(tmp_path):
    class Layer:
        def __init__(self, scale):
            self.w, self.scale, self.spreads = lw.tensor(1.0, requires_grad=True), scale, []

        def __call__(self, x):
            h = x * self.w * self.scale
            self.spreads.append(float(h.std()))
            return h

    def loss_of(layers, x):
        for layer in layers:
            x = layer(x)
        return x.sum()

    np.save(tmp_path / "data.npy", np.ones((4, 2), np.float32))
    data, layers = np.load(tmp_path / "data.npy"), [Layer(0.5), Layer(4.0)]
    with open(tmp_path / "log", "w") as file:
        for _ in range(2):
            checked = sum(float(loss_of(layers, lw.tensor(row))) for row in data)
            logging.getLogger(__name__).info("%f", checked)
            total = 0
            for at in np.random.permutation(4):
                loss = loss_of(layers, lw.tensor(data[at]))
                file.write(f"{float(loss):.3f}\n")
                total = total + loss
            total.backward()
    assert [layer.w.grad.item() for layer in layers] == [32, 32]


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
    "term = sum(logged(x * each, box) for each in [scale]).mean()",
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
