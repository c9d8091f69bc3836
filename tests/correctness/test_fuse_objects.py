"""A fused function sees a change in an object that it reads, however it reaches that object."""

import dataclasses
import functools

import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")

GAIN = 1.0


class Layer:
    def __init__(self):
        self.weight = lw.ones(1)
        self.calls = 0

    def __call__(self, x):
        return x * self.weight

    @staticmethod
    def amplify(x):
        return x * GAIN


class Model:
    def __init__(self, layer):
        self.layers = [layer]

    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


@dataclasses.dataclass
class Settings:
    def gain(self):
        return GAIN


class Proxy:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        return getattr(self._inner, name)


def weigh(x, layer):
    return x * layer.weight


def through_a_default(layer):
    def helper(x, chosen=layer):
        return x * chosen.weight

    return lambda x: helper(x), ()


ROUTES = {
    "called": lambda layer: (lambda x: layer(x), ()),
    "passed to a helper": lambda layer: (lambda x: weigh(x, layer), ()),
    "fused itself": lambda layer: (layer, ()),
    "in a model's list": lambda layer: (Model(layer), ()),
    "called as an argument": lambda layer: (lambda x, model: model(x), (Model(layer),)),
    "in a list argument": lambda layer: (lambda x, layers: x * layers[0].weight, ([layer],)),
    "in a partial": lambda layer: (lambda x, f: f(x), (functools.partial(weigh, layer=layer),)),
    "behind a proxy": lambda layer: (weigh, (Proxy(layer),)),
    "a default": through_a_default,
    "a static method's global": lambda layer: (lambda x: layer.amplify(x), ()),
    "a listed function's global": lambda _: (lambda x, steps: steps[0](x), ([Layer.amplify],)),
    "a dataclass method's global": lambda _: (lambda x, config: x * config.gain(), (Settings(),)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_new_binding_is_seen(route, monkeypatch):
    layer = Layer()
    function, arguments = ROUTES[route](layer)
    fused = lw.fuse(function)
    assert fused(lw.ones(1), *arguments).item() == 1
    layer.weight = lw.full(1, 3)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert fused(lw.ones(1), *arguments).item() == 3


def test_an_attribute_that_no_function_reads_does_not_trace_again(traces):
    layer = Layer()

    @lw.fuse
    def run(x):
        return layer(x)

    for value in (2, 5):
        layer.calls += 1
        layer.weight[0] = value
        assert run(lw.ones(1)).item() == value
    assert len(traces) == 1


def test_a_new_parameter_in_a_list_of_pytorch_modules_is_seen():
    torch = optional.require("torch")
    layers = torch.nn.ModuleList([torch.nn.Linear(1, 1)])
    fused = lw.fuse(lambda x: weigh(x, layers[0]))
    for value in (2.0, 3.0):
        layers[0].weight = torch.nn.Parameter(torch.full((1, 1), value))
        assert fused(lw.ones(1)).item() == value
