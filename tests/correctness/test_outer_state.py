"""A kernel sees the Python around it as it is at each launch, just as the plain function does."""

import collections
import copy
import dataclasses
import enum
import functools
import math
import pickle
import types
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim")


def result_of(kernel, *arguments):
    out = np.zeros(1)
    kernel[1](out, *arguments)
    return out[0]


def kernel_of(expression):
    @lw.kernel
    def evaluate(O):
        O[0] = expression()

    return evaluate


class Layer:
    gain = 2

    def __init__(self):
        self.steps = []
        self.activation = self.double

    def double(self, x):
        return 2 * x

    def triple(self, x):
        return 3 * x

    @classmethod
    def offset(cls):
        return 1

    @property
    def total(self):
        return float(sum(self.steps))

    def __call__(self, x):
        return self.gain * x

    def __len__(self):
        return len(self.steps)

    def __float__(self):
        return self.total


@dataclasses.dataclass
class Options:
    width: int


# Each case gives an expression, and a change after which it has another value.
CASES = []
case = CASES.append


def new_layer():
    return type("Own", (Layer,), {})()


@case
def a_property():
    layer = Layer()
    return lambda: layer.total, lambda: layer.steps.append(4)


@case
def a_class_attribute():
    layer = new_layer()
    return lambda: layer.gain, lambda: setattr(type(layer), "gain", 5)


@case
def an_attribute_from_getattr():
    table = {"gain": 1}
    proxy = type("Proxy", (), {"__getattr__": lambda self, name: table.get(name, 0)})()
    return lambda: proxy.gain, lambda: table.update(gain=2)


@case
def a_stored_method():
    layer = Layer()
    return lambda: layer.activation(1), lambda: setattr(layer, "activation", layer.triple)


@case
def a_method_that_the_instance_overrides():
    layer = Layer()
    return lambda: layer.double(1), lambda: setattr(layer, "double", lambda x: 7)


@case
def a_class_method():
    kind = type(new_layer())
    return lambda: kind.offset(), lambda: setattr(kind, "offset", classmethod(lambda cls: 9))


@case
def an_objects_class():
    layer, other = new_layer(), type("Other", (Layer,), {"double": Layer.triple})
    return lambda: layer.double(1), lambda: setattr(layer, "__class__", other)


@case
def isinstance_of_an_object():
    layer, other = new_layer(), type(new_layer())
    return lambda: isinstance(layer, other), lambda: setattr(layer, "__class__", other)


@case
def a_callable_object():
    layer = new_layer()
    return lambda: layer(1), lambda: setattr(type(layer), "__call__", Layer.triple)


@case
def the_truth_of_an_object():
    layer = Layer()
    return lambda: 1 if layer else 2, lambda: layer.steps.append(4)


@case
def the_truth_of_a_deque():
    queue = collections.deque()
    return lambda: not queue, lambda: queue.append(1)


@case
def the_equality_of_objects():
    ours, usual = Options(1), Options(1)
    return lambda: ours == usual, lambda: setattr(ours, "width", 2)


@case
def the_membership_of_an_object():
    ours, known = Options(1), (Options(2), Options(3))
    return lambda: ours in known, lambda: setattr(ours, "width", 2)


@case
def the_order_of_tuples_of_objects():
    first, second = collections.deque([1]), collections.deque([2])
    return lambda: (first,) < (second,), lambda: first.appendleft(3)


@case
def the_text_of_an_object():
    options, table = Options(1), {"Options(width=1)": 1, "Options(width=2)": 2}
    return lambda: table[f"{options}"], lambda: setattr(options, "width", 2)


@case
def math_on_an_object():
    layer = Layer()
    return lambda: math.sqrt(layer), lambda: layer.steps.append(4)


@case
def math_on_an_array():
    weights = np.ones(3)
    return lambda: math.fsum(weights), lambda: weights.fill(2)


@case
def a_keyword_default():
    def helper(*, by=1):
        return by

    return lambda: helper(), lambda: helper.__kwdefaults__.update(by=2)


@case
def a_mutable_default():
    def helper(items=[1]):  # noqa: B006
        return sum(items)

    return lambda: helper(), lambda: helper.__defaults__[0].append(2)


@case
def the_keywords_of_a_partial():
    scaled = functools.partial(lambda x, by=1: x * by)
    return lambda: scaled(1), lambda: scaled.keywords.update(by=2)


@case
def a_property_of_a_named_tuple():
    gains = [1]

    class Point(NamedTuple):
        x: int

        @property
        def scaled(self):
            return self.x * gains[0]

    point = Point(3)
    return lambda: point.scaled, lambda: gains.insert(0, 2)


@case
def an_attribute_of_a_named_tuple():
    point = type("Point", (collections.namedtuple("Point", "x"),), {"unit": 1})(3)
    return lambda: point.x * point.unit, lambda: setattr(point, "unit", 2)


@case
def an_attribute_of_a_string():
    name = type("Name", (str,), {"weight": 1})("a")
    return lambda: name.weight, lambda: setattr(name, "weight", 2)


@case
def a_dict_that_computes_its_values():
    class Scaled(dict):
        by = 1

        def __getitem__(self, key):
            return super().__getitem__(key) * self.by

    table = Scaled(a=3)
    return lambda: table["a"], lambda: setattr(table, "by", 2)


@case
def a_list_within_a_tuple():
    nested = ([1], 2)
    return lambda: nested[0][-1], lambda: nested[0].append(5)


@case
def the_state_of_a_decorator_that_is_a_class():
    class Scaled:
        def __init__(self, function):
            functools.update_wrapper(self, function)
            self.by = 2

        def __call__(self, x):
            return self.by * self.__wrapped__(x)

    helper = Scaled(lambda x: x + 1)
    return lambda: helper(1), lambda: setattr(helper, "by", 3)


@case
def a_module_that_is_named_like_ours():
    module = types.ModuleType("math")
    module.pi = 3
    return lambda: module.pi, lambda: setattr(module, "pi", 4)


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_a_launch_sees_a_change_of(make):
    expression, change = make()
    kernel = kernel_of(expression)
    before = expression()
    assert result_of(kernel) == result_of(kernel) == before
    change()
    assert result_of(kernel) == expression() != before


def test_a_kernel_is_not_read_again_while_nothing_changes(monkeypatch):
    layer, options, scaled = Layer(), Options(1), functools.partial(Layer.double, None, x=1)
    kernel = kernel_of(lambda: layer.offset() + layer(options == Options) + scaled() + (not layer))
    assert result_of(kernel) == 4
    monkeypatch.setattr(lw.Kernel, "_read", None)
    assert result_of(kernel) == 4


def test_a_print_shows_an_object_as_it_is_now(capfd):
    options = Options(1)

    @lw.kernel
    def show(O):
        print(options)

    result_of(show)
    options.width = 2
    result_of(show)
    assert capfd.readouterr().out == "Options(width=1)\nOptions(width=2)\n"


def test_a_wrapper_of_a_built_in_is_not_taken_for_it():
    @functools.wraps(lw.sqrt)
    def twice_the_root(x):
        return 2 * lw.sqrt(x)

    assert result_of(kernel_of(lambda: twice_the_root(9.0))) == 6


@pytest.mark.parametrize("items", [[], [1], (), (1,)], ids=repr)
def test_a_list_is_an_instance_of_list(items):
    assert result_of(kernel_of(lambda: isinstance(items, list))) == isinstance(items, list)


class Width(enum.IntEnum):
    WIDE = 1000


def test_an_int_enum_is_itself_and_its_class_is_not_guessed():
    width = Width.WIDE
    assert result_of(kernel_of(lambda: width is Width.WIDE)) == 1
    with pytest.raises(lw.CompileError, match="cannot tell a member of Width"):
        result_of(kernel_of(lambda: isinstance(width, Width)))


@dataclasses.dataclass(frozen=True)
class Frozen:
    width: int
    factor: dataclasses.InitVar[int] = 1

    def __post_init__(self, factor):
        object.__setattr__(self, "area", self.width * factor)


class Slotted(Frozen):
    __slots__ = ("area",)


@pytest.mark.parametrize("kind", [Frozen, Slotted])
def test_equal_constexprs_may_differ_in_an_attribute_that_is_no_field(kind):
    @lw.kernel
    def area(O, SHAPE: lw.constexpr):
        O[0] = SHAPE.area

    assert [result_of(area, kind(2, factor)) for factor in (1, 3, 1)] == [2, 6, 2]


def test_equal_constexprs_are_not_identical():
    usual = Frozen(2)

    @lw.kernel
    def is_usual(O, SHAPE: lw.constexpr):
        O[0] = SHAPE is usual

    assert [result_of(is_usual, each) for each in (usual, Frozen(2), usual)] == [1, 0, 1]


def test_a_constexpr_object_may_change_and_be_copied_with_its_kernel():
    @lw.kernel
    def apply(O, LAYER: lw.constexpr):
        O[0] = LAYER.activation(LAYER.gain)

    layer = Layer()
    layer.kernel = apply
    twin = copy.deepcopy(layer)
    assert result_of(layer.kernel, layer) == result_of(twin.kernel, twin) == 4
    twin.gain, layer.activation = 5, layer.triple
    assert (result_of(layer.kernel, layer), result_of(twin.kernel, twin)) == (6, 10)


def test_a_kernel_follows_its_functions_new_body_but_refuses_new_parameters():
    def fill(O, value: lw.constexpr = 1):
        O[0] = value

    def negate(O, value: lw.constexpr = 1):
        O[0] = -value

    kernel = lw.kernel(fill)
    assert result_of(kernel) == 1
    fill.__code__ = negate.__code__
    assert result_of(kernel) == -1
    fill.__defaults__ = (2,)
    with pytest.raises(lw.CompileError, match="have changed since it became a kernel"):
        result_of(kernel)
    assert result_of(lw.kernel(fill)) == -2


@pytest.mark.parametrize(
    "expression",
    ["1 in {}", "bool({})", "len({})", "{}[1]", "sum({})"],
)
@pytest.mark.parametrize("container", [{1}, {1: 2}], ids=repr)
def test_a_set_or_a_dict_with_other_keys_is_refused(expression, container):
    text = f"def use(O):\n    O[0] = {expression.format('container')}"
    with pytest.raises(lw.CompileError):
        result_of(lw.kernel_from_source(text, {"container": container}))


DECORATED = """
import functools
settings = {{"on": False}}

def as_function(function):
    @functools.wraps(function)
    def wrapper(*args):
        {function_body}
    return wrapper

class as_class:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.function = function

    def __call__(self, *args):
        {method_body}

@lw.kernel
@{form}
def fill(O):
    O[0] = 42
"""


def decorated(form, body):
    method_body = body.replace("function(", "self.function(")
    return lw.kernel_from_source(
        DECORATED.format(form=form, function_body=body, method_body=method_body)
    )


@pytest.mark.parametrize("form", ["as_function", "as_class"])
@pytest.mark.parametrize(
    "body",
    [
        "function(*args) if settings['on'] else None",
        "return settings['on'] and function(*args)",
        "return; function(*args)",
        "function(*args); function(*args)",
        "max(*args)",
        "function(*args); args[0].fill(0)",
        "settings['on'] = True; function(*args)",
    ],
)
def test_a_decorator_whose_work_would_be_lost_is_refused(form, body):
    kernel = decorated(form, body)

    @lw.kernel
    def caller(O):
        kernel(O)

    for each in (kernel, caller):
        with pytest.raises(lw.CompileError, match="is never run"):
            result_of(each)
    with pytest.raises(pickle.PicklingError, match="is never run"):
        pickle.dumps(kernel)


@pytest.mark.parametrize("form", ["as_function", "as_class"])
def test_a_decorator_that_only_forwards_is_accepted(form):
    assert result_of(decorated(form, "print(f'{args}'); result = function(*args)")) == 42
