"""Which functions keep their trace, and what `explain` says of those that cannot."""

import abc
import collections
import concurrent.futures
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import operator
import os
import random
import sys
import time
import types
import typing

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")

W = np.arange(4, dtype=np.float32).reshape(2, 2)
WEIGHTS = {"first": W, "second": W + 1}
TENSORS = [lw.from_dlpack(W.copy(), device="sim") for _ in range(2)]
VERBOSE = False


class Mode(enum.Enum):
    FAST = 1


class Block(abc.ABC):
    @abc.abstractmethod
    def forward(self, x): ...

    def __call__(self, *arguments, **keywords):
        return self.forward(*arguments, **keywords)


class Dense(Block):
    def __init__(self):
        self.w, self.mode = W, Mode.FAST

    @functools.cached_property
    def width(self):
        return len(self.w)

    def forward(self, x, gain=2):
        assert isinstance(self, Block) and x.shape[-1] == self.w.shape[1], f"bad shape {x.shape}"
        if VERBOSE:
            print("dense")
        return x @ self.w.T * gain if self.mode is Mode.FAST else x


@dataclasses.dataclass(frozen=True)
class Result:
    value: object
    notes: list = dataclasses.field(default_factory=list)


class Pair(typing.NamedTuple):
    first: object
    second: object


@contextlib.contextmanager
def scope():
    yield 2


@functools.cache
def ramp(count):
    return np.arange(count, dtype=np.float32)


def caught(x):
    try:
        return x * WEIGHTS["third"]
    except KeyError:
        return x


def matched(x):
    match (x.shape, DENSE):
        case ((int(), 2), Dense(mode=Mode.FAST)):
            return x * 2
    return x


def scoped(x):
    with scope() as by:
        return x * by


def imported(x):
    import math as other
    from os import path

    return x * other.pi * len(path.sep)


def own_state(x):
    parts, by_name = [], collections.OrderedDict()
    for at, (name, w) in enumerate(WEIGHTS.items()):
        parts.append(x @ w + at)
        by_name[name] = parts[-1]
    box = types.SimpleNamespace()
    box.total = sum(by_name.values()) + lw.stack(parts).sum(0)
    return box.total


DENSE, SEQUENCE = Dense(), collections.OrderedDict(a=Dense(), b=Dense())

KEPT = {
    "a layer": lambda x: DENSE(x, gain=3),
    "a sequence": lambda x: functools.reduce(lambda y, layer: layer(y), SEQUENCE.values(), x),
    "views of a NumPy array": lambda x: x @ W.T + W[0] + W.reshape(4)[1:3] + np.transpose(W),
    "an array on the left": lambda x: W * x - W @ x,
    "NumPy on constants": lambda x: x * np.tril(np.ones((2, 2), np.float32)) * float(np.sqrt(2)),
    "Tensors": lambda x: x + sum(TENSORS) + TENSORS[0].T.reshape(2, 2) + lw.stack(TENSORS)[0],
    "like": lambda x: lw.ones_like(W, None, x.device) + lw.ones(x.shape, x.dtype, x.device),
    "builtins": lambda x: x * max(map(abs, (1, -2))) * math.prod(x.shape) * len(sorted(WEIGHTS)),
    "itertools": lambda x: sum(x * a * b for a, b in itertools.product((1, 2), repeat=2)),
    "operator": lambda x: operator.mul(x, operator.itemgetter(0)((2, 3))),
    "a dataclass": lambda x: dataclasses.replace(Result(x), value=x * 2).value,
    "a named tuple": lambda x: Pair(x, W)._replace(first=x + 1).first * Pair(1, 2).second,
    "a partial": lambda x: functools.partial(DENSE, gain=5)(x),
    "a cache": lambda x: x + ramp(x.shape[0]),
    "the environment": lambda x: x * float(os.environ.get("LANEWISE_NO_SUCH_GAIN", "2")),
    "a nested function": lambda x: INNER(W) + INNER(x),
    "a layer of ours": lambda x: lw.nn.layer_norm(x, (2,), W[0], W[1]),
    "a caught error": caught,
    "a match": matched,
    "a context": scoped,
    "an import": imported,
    "state of its own": own_state,
}
INNER = lw.fuse(lambda x: x * 2 + 1)


@pytest.mark.parametrize("name", KEPT)
def test_an_ordinary_function_runs_its_python_once(name, traces):
    x, fused = W + 2, lw.fuse(KEPT[name])
    expected = KEPT[name](x)
    traces.clear()
    for _ in range(3):
        assert_allclose(fused(x), expected, rtol=1e-6)
    assert len(traces) == 1, fused.compile(x).explain()


def test_a_pytorch_module_runs_its_python_once_for_each_mode(traces):
    torch = optional.require("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(2))
            self.gain = 1

        def forward(self, x):
            for layer in self.layers:
                x = x @ layer.weight.T + layer.bias
            return x * (2 if self.training else self.gain)

    net, x = Net(), torch.ones(3, 2)
    fused = lw.fuse(net)

    def check():
        for _ in range(3):
            net.zero_grad()
            net(x).sum().backward()
            expected = net.layers[0].weight.grad.clone()
            net.zero_grad()
            result = fused(x)
            result.sum().backward()
            torch.testing.assert_close((result, net.layers[0].weight.grad), (net(x), expected))
            with torch.no_grad():
                net.layers[1].weight += 1

    for change in (net.train, net.eval, lambda: setattr(net, "gain", 5)):
        change()
        check()
    assert len(traces) == 3
    net.register_forward_hook(lambda module, inputs, output: -output)
    net.layers[0].weight.data = torch.eye(2)
    check()


def test_a_function_that_fills_its_own_cache_is_kept_from_then_on(traces):
    dense = Dense()
    fused = lw.fuse(lambda x: x * dense.width)
    assert [fused(W)[0, 1] for _ in range(4)] == [2] * 4
    assert len(traces) == 2


COUNTS = collections.Counter()

RUN_AGAIN = {
    "calls print": lambda x: print(end="") or x + 1,
    "calls Random.random": lambda x: x * random.random(),
    "calls time": lambda x: x * time.time(),
    "reads the elements of an array": lambda x: x * (1 + W),
    "changes a Counter": lambda x: COUNTS.clear() or x + 1,
    "assigns the attribute 'seen'": lambda x: setattr(DENSE, "seen", x + 1) or x + 1,
}


@pytest.mark.parametrize("reason", RUN_AGAIN)
def test_explain_names_the_line_that_prevents_reuse(reason):
    explanation = lw.fuse(RUN_AGAIN[reason]).compile(W).explain()
    (remark,) = (each for each in explanation.remarks if each.kind == "python")
    assert (remark.file, remark.line) == (__file__, RUN_AGAIN[reason].__code__.co_firstlineno)
    assert reason in remark.text
    assert remark.text in explanation
    assert not hasattr(DENSE, "seen")


def test_python_that_runs_at_each_call_compiles_nothing_new():
    state = types.SimpleNamespace(step=0)

    @lw.fuse
    def decayed(x):
        state.step += 1
        print(end=f"{x.shape}"[:0])
        return x * 0.5**state.step + state.step

    texts = set()
    for step, size in enumerate((2, 3, 4, 5, 6, 7), 1):
        x = np.ones(size, np.float32)
        assert_allclose(decayed(x), np.full(size, 0.5**step + step))
        texts.add(decayed.compile(x).source("ir"))
    assert len(texts) <= 2


def test_another_trace_function_still_sees_the_lines():
    def body(x):
        y = x + 1
        return y * 2

    def note(frame, event, argument):
        if frame.f_code is body.__code__ and event == "line":
            lines.append(frame.f_lineno - frame.f_code.co_firstlineno)
        return note

    lines, fused, earlier = [], lw.fuse(body), sys.gettrace()
    sys.settrace(note)
    try:
        results = [fused(W) for _ in range(2)]
        assert sys.gettrace() is note
    finally:
        sys.settrace(earlier)
    assert_allclose(results, [body(W)] * 2)
    assert lines == [1, 2]


def test_a_graph_refuses_to_replay_what_has_changed():
    settings, x, out = types.SimpleNamespace(scale=2.0), lw.ones(1), lw.zeros(1)

    def scale(x, out):
        out[...] = x * settings.scale

    with lw.graph() as graph:
        lw.fuse(scale)(x, out)
    graph.run()
    settings.scale = 5.0
    with pytest.raises(lw.LaunchError, match="Record the graph again"):
        graph.run()
    assert out.item() == 2


@pytest.mark.parametrize("reason", ["calls Random.random", "assigns the attribute 'seen'"])
def test_a_graph_and_an_export_refuse_a_function_that_needs_its_python(reason, tmp_path):
    fused, x = lw.fuse(RUN_AGAIN[reason]), lw.ones(2, device="cpu")
    with pytest.raises(lw.LaunchError, match=reason), lw.graph():
        fused(x)
    with pytest.raises(lw.CompileError, match=reason):
        fused.compile(x).export(tmp_path, name="changing")
    assert not hasattr(DENSE, "seen")


def test_threads_that_trace_and_run_one_function_at_once_miss_no_change():
    def body(x, settings):
        for _ in range(20):
            x = x + settings.shift
        return x

    class Settings:
        shift = 0

    def work(_):
        settings, fused = Settings(), lw.fuse(body)
        for settings.shift in range(30):
            assert fused(W, settings)[0, 0] == body(0, settings)
            with pytest.raises(lw.CompileError):
                lw.fuse(lambda x: repr(x) if settings.shift >= 0 else None)(W)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            list(pool.map(work, range(3)))
    finally:
        sys.setswitchinterval(interval)
