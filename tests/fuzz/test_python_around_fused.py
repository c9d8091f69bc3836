"""Random Python in and around a fused function, against the same function run plainly.

A seed writes one program: some state, a function that reads and writes it, and changes to make
between calls. Two copies of it run side by side, and must agree after every call, in what they
return and in all of their state.
"""

import collections
import dataclasses
import os
import random
import types

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")

SEEDS = range(3000 if os.environ.get("LANEWISE_TEST_FULL") else 100)

WORLD = """
import collections, dataclasses, functools, itertools, math, random, types
import numpy as np
import lanewise as lw

GAIN, CALLS = 2.0, 0
table = {"a": 1.5, "b": {"c": [0.5, 2.0]}, **{f"n{n}": n + 0.5 for n in range(8)}}
items, flags, recent = [1.0, 2.0, 3.0], set(), collections.deque([1.0], maxlen=3)
order = collections.OrderedDict(first=2.0, second=3.0)
tally, log = collections.defaultdict(int), []
settings = types.SimpleNamespace(scale=1.0, on=True)
rng, counter = random.Random(0), itertools.count(1)
w, bias = make([1, 2]), make([0.5, 0.25])
matrix = make([[1, 2], [3, 4]])

class Base:
    factor = 1.0
    def __init__(self):
        self.gain, self.steps, self.total, self.weight = 1.0, 0, make([0, 0]), make([2, 3])
        self.w0, self.w1 = 1.0, 2.0
    def __call__(self, x):
        return x * self.gain * self.factor
    @property
    def twice(self):
        return 2 * self.gain

class Layer(Base):
    def __call__(self, x):
        return super().__call__(x) + self.weight

class Slots:
    __slots__ = ("value",)
    def __init__(self):
        self.value = 1.0

class Proxy:
    def __init__(self, inner):
        self.inner = inner
    def __getattr__(self, name):
        return getattr(self.inner, name)

@dataclasses.dataclass
class State:
    w: object
    step: int = 0

def closure():
    value = 1.0
    def read(): return value
    def write(new):
        nonlocal value
        value = new
    return read, write

def helper(x, by=1.0, *, plus=0.0):
    return x * by + plus

def factors():
    yield from items

layer, layers, slots = Layer(), [Layer(), Layer()], Slots()
proxy, (read, write), bound = Proxy(layer), closure(), functools.partial(helper, by=3.0)
state = State(make([1, 1]))
"""

NUMBERS = """
GAIN
table["a"]
table["b"]["c"][1]
table.get("missing", 1.0)
table[f"n{x.shape[0]}"]
items[0]
items[-1]
sum(items)
len(items)
sum(each * 2 for each in factors())
max(items)
(3.0 if "boost" in flags else 1.0)
recent[0]
next(iter(order.values()))
settings.scale
(2.0 if settings.on else 0.5)
getattr(settings, "extra", 1.0)
vars(settings)["scale"]
layer.gain
layer.twice
Layer.factor
sum(getattr(layer, f"w{i}") for i in range(2))
slots.value
proxy.gain
read()
state.step
CALLS
float(w[0].sum() if type(w) is not lw.Tensor else 1)
x.shape[0]
2 ** x.shape[0] / 8
x.shape[0] ** -0.5
(1.0 if isinstance(x.shape[0], int) and type(x.shape[0]) is int else -1.0)
len(str(x.shape[0] * 4))
len(w)
math.sqrt(GAIN)
""".strip().splitlines()

ARRAYS = """
w
bias
(1 + w)
(w * 2)
w[0]
w.sum()
matrix.T[0]
matrix[1]
layer.weight
layer.total
state.w
x[0]
x.sum(0)
x.T.reshape(-1)[:2]
""".strip().splitlines()

# Each may read `y`, which has the shape of `x`, and anything above.
READS = """
y = y * {number}
y = y + {number}
y = y + {array}
y = y * {array}
y = layer(y)
y = bound(y)
y = helper(y)
y = helper(y, plus={number})
for each in layers: y = each(y)
y = y @ matrix
y = y @ matrix.T
y = y.transpose(0, 1) if type(x) is np.ndarray else y
y += {array}
y[0] = {array}
x += 1
x[0] *= 2
z = x.flatten(); z *= 2; y = y + z[0]
z = x.T.reshape(-1); z[0] = 9; y = y + z[1]
t = x[0, 0]; t += 1; y = y + t
x[0, 0], x[0, 1] = x[0, 1], x[0, 0]
state.w += x[0]
layer.total += x[0]
own = np.ones(2, np.float32); y = y + lw.add(y, own); own *= 3; y = y + lw.add(y, own)
""".strip().splitlines()

EFFECTS = """
y = y * (1 + rng.random())
y = y + next(counter)
CALLS += 1
layer.steps += 1
layer.gain = layer.gain + 0.5
layer.total = layer.total + y.sum(0)
state.step += 1
state.w = state.w + y[0]
table["a"] += 1
table["last"] = y * 2
items.append(1.0)
log.append((y.sum(0), x.shape[0]))
log.append({{"mean": y.mean(0)}})
recent.appendleft({number})
flags.add("boost")
tally[x.shape[0]] += 1
slots.value += 1
write(read() + 1)
settings.scale = 2.0
Layer.factor = 2.0
w *= 2
bias[0] += 1
order.move_to_end(next(iter(order)))
if x.shape[0] == 3: raise KeyError("three")
""".strip().splitlines()

CHANGES = """
GAIN += 1
table["a"] = 4.0
table["b"]["c"][1] += 1
table["b"] = {"c": [1.0, 7.0]}
table["missing"] = 3.0
items[0] += 1
items.append(2.5)
flags.add("boost")
flags.clear()
recent.appendleft(2.0)
order.move_to_end("first")
settings.scale += 1
settings.on = not settings.on
settings.extra = 4.0
layer.gain += 1
layer.w1 += 1
layer.factor = 3.0
layer.weight = make([5, 6])
layer.weight[0] += 1
layer.__class__ = Base
Base.factor += 1
Layer.__call__ = lambda self, x: x - 1
layers.append(Layer())
layers[0].gain += 2
slots.value += 1
proxy.inner = layers[1]
write(5.0)
helper.__defaults__ = (2.0,)
helper.__kwdefaults__["plus"] = 1.0
bound.keywords["by"] = 0.5
state.step += 1
state.w = make([3, 4])
w[0] += 1
w = make([4, 1])
bias[...] = 2
matrix[0, 1] += 1
""".strip().splitlines()


def write_function(choose):
    pool = READS if choose.random() < 0.5 else READS + EFFECTS
    lines = [
        choose.choice(pool).format(number=choose.choice(NUMBERS), array=choose.choice(ARRAYS))
        for _ in range(choose.randint(1, 6))
    ]
    result = choose.choice(["y", "y, x.shape[0], []", "{'y': y, 'state': state}", "State(y)"])
    head = ["def function(x, state):", "global CALLS, w", "y = x * 1"]
    return "\n    ".join([*head, *lines, f"return {result}"])


def plainly(value, depth=0):
    """As data that can be compared, with no object of either copy's own in it."""
    if hasattr(value, "__dlpack__") or isinstance(value, np.generic):
        return np.asarray(value, np.float64)
    if isinstance(value, dict):
        return [[key, plainly(each)] for key, each in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return [plainly(each) for each in value]
    if isinstance(value, types.SimpleNamespace) or type(value).__name__ in ("Base", "Layer"):
        return plainly(vars(value))
    if dataclasses.is_dataclass(value):
        return plainly(vars(value))
    assert isinstance(value, int | float | str | set), value
    return value


def state_of(world):
    names = "CALLS table items flags recent order tally log settings w bias layer state".split()
    more = world["read"](), world["slots"].value, world["Layer"].factor
    return plainly([*(world[name] for name in names), *more])


def assert_alike(fused, plain):
    if isinstance(plain, list):
        assert isinstance(fused, list) and len(fused) == len(plain)
        for pair in zip(fused, plain, strict=True):
            assert_alike(*pair)
    elif isinstance(plain, np.ndarray):
        np.testing.assert_allclose(fused, plain, rtol=1e-4, strict=True)
    else:
        assert (type(fused), fused) == (type(plain), plain)


def call(world, function, rows):
    x = world["make"](np.arange(2 * rows).reshape(rows, 2) + 1)
    try:
        result = function(x, world["state"])
    except KeyError as error:
        result = str(error)
    return plainly([result, x]) + state_of(world)


def maker(library):
    convert = {"numpy": np.asarray, "lanewise": lw.tensor}.get(library)
    convert = convert or optional.require("torch").tensor
    return lambda values: convert(np.array(values, np.float32))


@pytest.mark.parametrize("library", ["numpy", "lanewise", "torch"])
@pytest.mark.parametrize("batch", range(0, len(SEEDS), 25))
def test_a_fused_function_does_what_the_plain_one_does(library, batch):
    make, world_code = maker(library), compile(WORLD, "world", "exec")
    for seed in SEEDS[batch : batch + 25]:
        choose = random.Random(f"{library} {seed}")
        source = write_function(choose)
        worlds = [{"make": make, "__name__": __name__} for _ in range(2)]
        for world in worlds:
            exec(world_code, world)
            exec(source, world)
        functions = lw.fuse(worlds[0]["function"]), worlds[1]["function"]
        story, rows = [f"seed {seed}", source], 2
        for _ in range(10):
            rows = choose.randint(1, 4) if choose.random() < 0.3 else rows
            story.append(f"call with {rows} rows")
            try:
                assert_alike(*map(call, worlds, functions, (rows, rows)))
            except Exception as error:
                raise AssertionError("\n".join(story)) from error
            for change in choose.sample(CHANGES, choose.choice([0, 0, 3, 12])):
                story.append(change)
                for world in worlds:
                    exec(change, world)
