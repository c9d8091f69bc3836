"""A fused function or a kernel keeps no model alive, and so none of its weights."""

import gc
import weakref

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")


@pytest.fixture(autouse=True)
def without_automatic_collection():
    gc.disable()
    yield
    gc.enable()


class Layer:
    def __init__(self, scale):
        self.w = lw.full(2, scale)

    def apply(self, x):
        return x * self.w


class Model:
    def __init__(self, scale=2.0):
        self.layers = [Layer(scale)]

    @lw.fuse
    def forward(self, x):
        return self.layers[0].apply(x)

    @lw.fuse
    def loss(self, x):
        return self.forward(x).sum()


def run(model):
    """Gives a weak reference to its weights."""
    for size in (1, 2):
        assert model.forward(lw.ones(size)).numpy().tolist() == [2, 2]
    assert model.loss(lw.ones(2)).item() == 4
    return weakref.ref(model.layers[0].w)


def test_a_model_goes_as_it_is_deleted():
    model = Model()
    weights = run(model)
    del model
    assert weights() is None


def test_so_does_one_that_the_function_captures():
    model = Model()
    forward = lw.fuse(lambda x: model.layers[0].apply(x))
    forward(lw.ones(2))
    weights = weakref.ref(model.layers[0].w)
    model = Model(3.0)
    assert weights() is None
    assert forward(lw.ones(2)).numpy().tolist() == [3, 3]


def test_so_does_a_closure_that_is_an_argument():
    def scaling(w):
        return lambda x: x * w

    call, w = lw.fuse(lambda function, x: function(x)), lw.ones(2)
    call(scaling(w), lw.ones(2))
    weights = weakref.ref(w)
    del w
    assert weights() is None


def test_so_does_a_module_of_pytorchs():
    torch = optional.require("torch")

    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.ones(2))

        @lw.fuse
        def forward(self, x):
            return x * self.w

    module = Module()
    module(torch.ones(2)).sum().backward()
    weights = weakref.ref(module.w)
    del module
    assert weights() is None


class Slotted:
    __slots__ = ("layers",)
    __init__, forward, loss = Model.__init__, Model.forward, Model.loss


def with_parent():
    model = Model()
    model.layers[0].parent = model
    return model


def with_own_function():
    model = Model()
    model.again = lw.fuse(model.loss)
    model.again(lw.ones(2))
    return model


@pytest.mark.parametrize("make", [with_parent, with_own_function, Slotted])
def test_one_in_a_cycle_or_without_weak_references_goes_at_a_collection(make):
    weights = run(make())
    gc.collect()
    assert weights() is None


@pytest.mark.parametrize("make", [Model, with_parent, with_own_function, Slotted])
def test_a_living_model_keeps_its_traces(make, monkeypatch):
    model = make()
    run(model)
    run(make())
    gc.collect()
    monkeypatch.setattr(type(Model.forward), "_trace", lambda *_: pytest.fail("traced again"))
    run(model)


def test_a_new_model_at_an_old_ones_address_has_its_own_weights():
    for scale in range(20):
        assert Model(float(scale)).loss(lw.ones(2)).item() == 2 * scale


def test_a_recorded_graph_keeps_its_model():
    model, x = Model(), lw.ones(2)
    with lw.graph() as graph:
        result = model.forward(x)
    del model
    gc.collect()
    x[...] = 5
    graph.run()
    np.testing.assert_array_equal(result, [10, 10])


@pytest.mark.parametrize("is_instance", [True, False])
def test_a_local_class_goes_at_a_collection(is_instance):
    def make():
        class Local:
            w = lw.ones(2)

        return Local() if is_instance else Local

    scale, model = lw.fuse(lambda model, x: x * model.w), make()
    scale(model, lw.ones(2))
    weights = weakref.ref(model.w)
    del model
    gc.collect()
    assert weights() is None


class Activation:
    def __init__(self, k=2.0):
        self.w, self.k = np.ones(2), k

    def __call__(self, x):
        return x * self.k


@lw.kernel
def apply(X, F: lw.constexpr, UNUSED: lw.constexpr = 0):
    X[0] = F(X[0])


def apply_to_one(kernel, function):
    x = np.ones(1)
    kernel[1](x, function)
    return x[0]


AS_CONSTEXPR = [lambda model: model, lambda model: model.__call__, lambda model: lambda x: model(x)]


@pytest.mark.parametrize("is_tuned", [False, True])
@pytest.mark.parametrize("constexpr_of", AS_CONSTEXPR)
def test_a_kernels_constexpr_goes_at_a_collection(constexpr_of, is_tuned):
    configs = [lw.Config(UNUSED=1), lw.Config(UNUSED=2)]
    kernel = lw.autotune(configs, key=["F"], repeats=1)(apply) if is_tuned else apply
    for k in (2.0, 3.0, 4.0):
        model = Activation(k)
        assert apply_to_one(kernel, constexpr_of(model)) == k
        weights = weakref.ref(model.w)
        del model
        gc.collect()
        assert weights() is None


def test_or_as_the_next_takes_its_place():
    model = Activation()
    apply_to_one(apply, model.__call__)
    weights, model = weakref.ref(model.w), Activation(3.0)
    assert apply_to_one(apply, model.__call__) == 3
    assert weights() is None


def test_so_does_a_model_that_a_kernel_captures():
    model = Activation()

    @lw.kernel
    def scale(X):
        X[0] *= model.k

    scale[1](np.ones(1))
    weights, model = weakref.ref(model.w), None
    gc.collect()
    assert weights() is None


def test_a_living_models_method_is_read_once(monkeypatch):
    model = Activation()
    apply_to_one(apply, model.__call__)
    gc.collect()
    with monkeypatch.context() as patch:
        patch.setattr(type(apply), "_read", lambda *_: pytest.fail("read again"))
        assert apply_to_one(apply, model.__call__) == 2
    model.k = 5.0
    assert apply_to_one(apply, model.__call__) == 5
