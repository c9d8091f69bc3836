"""The less travelled ways in which a fused function can read, keep or change Python's state."""

import collections
import copy
import dataclasses
import functools
import heapq
import io
import itertools
import operator
import queue
import random
import subprocess
import sys
import time
import types
import weakref

import numpy as np
import pytest

import lanewise as lw
import optional


class Object:
    def __init__(self, **attributes):
        self.__dict__.update(attributes)

    def method(self):
        return 2


def ones(n=4):
    return np.ones(n, np.float32)


def follows(function, change):
    fused = lw.fuse(function)
    fused(ones())
    change()
    assert fused(ones()).tolist() == function(ones()).tolist()


def refuse_after(effect):
    def f(x):
        effect()
        if x.sum() > 0:
            pass

    with pytest.raises(lw.CompileError):
        lw.fuse(f)(ones())


def test_an_import_reads_no_dead_slot(tmp_path):
    (tmp_path / "a.py").write_text(
        "import numpy as np, lanewise as lw\n"
        "def f(x):\n"
        "    y = (1, 2, bytes(10**8))[0]\n"
        "    import math\n"
        "    return x\n"
        "lw.fuse(f)(np.ones(4, np.float32))\n"
    )
    assert subprocess.run([sys.executable, tmp_path / "a.py"]).returncode == 0


def test_native_getattr_hook_is_guarded():
    class Config(dict):
        __getattr__ = dict.__getitem__

    config = Config(scale=2.0)
    follows(lambda x: x * config.scale, lambda: config.update(scale=3.0))


def test_native_setattr_hook_is_journalled():
    class State(dict):
        __setattr__ = dict.__setitem__

    state = State()

    def f(x):
        state.y = x * 2

    lw.fuse(f)(ones())
    assert type(state["y"]) is np.ndarray


def test_native_property_getter_is_guarded():
    class Layer(Object):
        scale = property(operator.attrgetter("_scale"))

    layer = Layer(_scale=2.0)
    follows(lambda x: x * layer.scale, lambda: setattr(layer, "_scale", 3.0))


def test_native_getitem_hook_is_guarded():
    class Record(Object):
        __getitem__ = object.__getattribute__

    record = Record(scale=2.0)
    follows(lambda x: x * record["scale"], lambda: setattr(record, "scale", 3.0))


def test_attribute_of_a_bound_method_twice():
    method = Object().method
    fused = lw.fuse(lambda x: x * len(method.__name__))
    assert [fused(ones())[0] for _ in range(2)] == [6, 6]


def test_identity_dataclass_as_key():
    @dataclasses.dataclass(eq=False)
    class Layer:
        width: int

    a, b = Layer(1), Layer(1)
    table = {a: 2.0, b: 3.0}
    fused = lw.fuse(lambda x, layer: x * table[layer])
    assert [fused(ones(), each)[0] for each in (a, b)] == [2, 3]


def test_identity_dataclass_with_arrays_is_found():
    @dataclasses.dataclass(eq=False)
    class Layer:
        w: object

    layer = Layer(ones())
    frozen = {layer}
    assert lw.fuse(lambda each: each.w * (2 if each in frozen else 3))(layer)[0] == 2


def test_is_that_was_true_is_asked_again():
    default = {"a": 1}
    fused = lw.fuse(lambda x, options: x * (2 if options is default else 3))
    assert [fused(ones(), each)[0] for each in (default, dict(default))] == [2, 3]


def test_part_of_an_argument_that_is_also_outer_is_not_a_constant():
    shared, other = [1], [1]
    fused = lw.fuse(lambda x, lists: (x * len(shared), lists[0]))
    fused(ones(), [shared])
    assert fused(ones(), [other])[1] is other


def test_id_of_an_argument():
    a = ones()
    assert lw.fuse(lambda x, y: x * (2 if id(x) == id(y) else 3))(a, a)[0] == 2


def test_object_from_an_outer_iterator_gets_a_real_array():
    slot = Object()
    slots = itertools.cycle([slot])

    def f(x):
        next(slots).y = x * 2

    lw.fuse(f)(ones())
    assert type(slot.y) is np.ndarray


def test_object_from_an_outer_iterator_is_restored():
    slot = Object(n=0)
    slots = itertools.cycle([slot])
    refuse_after(lambda: setattr(next(slots), "n", 1))
    assert slot.n == 0


def test_copy_of_an_own_object_leaves_no_stand_in():
    def f(x):
        state = Object(y=x * 2)
        return state, copy.copy(state)

    assert type(lw.fuse(f)(ones())[0].y) is np.ndarray


def test_attrgetter_on_an_own_object_leaves_no_stand_in():
    result = lw.fuse(lambda x: operator.attrgetter("parts")(Object(parts=[x * 2])))(ones())
    assert type(result[0]) is np.ndarray


def test_own_object_kept_by_native_code_gets_a_real_array():
    results = queue.SimpleQueue()
    lw.fuse(lambda x: results.put(Object(y=x * 2)))(ones())
    assert type(results.get().y) is np.ndarray


def test_native_write_survives_the_functions_own_error():
    heap = []

    def f(x):
        heapq.heappush(heap, 1)
        raise KeyError

    with pytest.raises(KeyError):
        lw.fuse(f)(ones())
    assert heap == [1]


def test_refusal_restores_standard_containers():
    counter, table = collections.Counter(a=1), collections.UserDict()
    refuse_after(lambda: (counter.update({"a": 1}), table.update(a=1)))
    assert (counter["a"], table.data) == (1, {})


@pytest.mark.parametrize(
    "write", [lambda a: np.add(a, 1, a), lambda a: np.copyto(a, 0), lambda a: a.sort()]
)
def test_refusal_restores_an_array(write):
    array = np.array([3.0, 2.0, 1.0])
    refuse_after(lambda: write(array))
    assert array.tolist() == [3, 2, 1]


def test_lazy_map_over_a_generator_is_guarded():
    rows = [[1.0, 2.0]]
    follows(lambda x: x * next(map(sum, (row for row in rows))), lambda: rows[0].append(4.0))


def test_keywords_of_a_partial_that_native_code_calls():
    scale = functools.partial(lambda x, by: x * by, by=2.0)
    follows(lambda x: next(map(scale, [x])), lambda: scale.keywords.update(by=3.0))


def test_iterable_by_keyword_is_guarded():
    items = [1]
    follows(lambda x: x * len(list(enumerate(iterable=items))), lambda: items.append(2))


def test_pairs_from_an_iterator_are_guarded():
    pairs = [["a", 1.0]]
    follows(lambda x: x * dict(reversed(pairs))["a"], lambda: pairs[0].__setitem__(1, 4.0))


def test_numpy_python_reached_by_an_operator_is_guarded():
    polynomial = np.poly1d([2.0, 1.0])
    follows(lambda x: x * float(polynomial[1]), lambda: polynomial.__setitem__(1, 5.0))


def test_text_of_an_outer_exception_is_guarded():
    error = ValueError("a")
    follows(lambda x: x * len(str(error)), lambda: setattr(error, "args", ("long",)))


def test_attribute_through_a_generic_alias_is_guarded():
    class Layer:
        scale = 2.0

    alias = types.GenericAlias(Layer, (int,))
    follows(lambda x: x * alias.scale, lambda: setattr(Layer, "scale", 3.0))


def test_itemgetter_on_a_defaultdict_has_its_effect():
    table, first = collections.defaultdict(int), operator.itemgetter("a")
    fused = lw.fuse(lambda x: x * first(table))
    for _ in range(2):
        table.clear()
        fused(ones())
    assert table == {"a": 0}


def test_isscalar_sees_the_real_class():
    def f(x, by: float):
        return x * (2 if np.isscalar(by) else 3) * (2 if np.isscalar(x.sum()) else 3)

    assert lw.fuse(f)(ones(), 1.5)[0] == 4


def test_size_as_key_of_a_result():
    assert [type(key) for key in lw.fuse(lambda x: {x.shape[0]: x * 2})(ones())] == [int]


def test_size_in_an_error_is_an_int():
    def f(x):
        raise KeyError(x.shape[0])

    with pytest.raises(KeyError) as raised:
        lw.fuse(f)(ones())
    assert type(raised.value.args[0]) is int


def test_formula_divisor_of_zero_raises():
    @lw.fuse
    def f(x: lw.Tensor[lw.dynamic]):
        return x * (1 / (x.shape[0] / 2 - 2))

    f(ones(6))
    with pytest.raises(ZeroDivisionError):
        f(ones(4))


def test_generator_that_yields_a_native_function():
    hooks = [time.time]
    assert lw.fuse(lambda x: x * any(hook for hook in hooks))(ones())[0] == 1


def test_long_chain_after_a_write():
    head = None
    for _ in range(2000):
        head = Object(next=head)
    state = Object(n=0, head=head)

    def f(x):
        state.n += 1
        state.current = state.head
        return x * 2

    assert lw.fuse(f)(ones())[0] == 2


def test_writes_to_an_outer_array_keep_one_copy():
    table, device = np.zeros(1 << 19, np.float32), lw.ones(1).device

    def f(x):
        for i in range(100):
            table[i] = 1
        return x * 2

    before = device.stats()["peak"]
    lw.fuse(f)(ones())
    assert device.stats()["peak"] - before < 10 * table.nbytes


def test_operator_module_on_stand_ins():
    assert lw.fuse(lambda x: operator.getitem(x, slice(1, 3)) * 2)(ones()).tolist() == [2, 2]
    assert lw.fuse(lambda x: functools.reduce(operator.iadd, [x * 1, x]))(ones())[0] == 2


def test_argument_whose_getattr_answers_every_name():
    class Config(dict):
        __getattr__ = dict.get

    assert lw.fuse(lambda x, config: x * config.scale)(ones(), Config(scale=2.0))[0] == 2


def test_a_sets_members_keep_their_types():
    fused = lw.fuse(lambda x, factors: x * next(iter(factors)))
    assert [fused(np.arange(2), {each}).dtype for each in (1, 1.0)] == [np.int64, np.float64]


def test_a_slice_bound_in_an_array_is_read_again():
    stop = np.array(1)
    follows(lambda x: x * sum([1, 2, 3][:stop]), lambda: stop.fill(2))


def test_a_scalar_result_is_a_scalar():
    assert type(lw.fuse(lambda x: x.sum())(ones())) is np.float32


def test_a_refusal_restores_a_shuffled_list():
    items = [1, 2, 3]
    refuse_after(lambda: random.Random(1).shuffle(items))
    assert items == [1, 2, 3]


def test_an_error_holds_real_arrays():
    def f(x):
        raise KeyError(x * 3)

    with pytest.raises(KeyError) as raised:
        lw.fuse(f)(ones(1))
    assert raised.value.args[0].tolist() == [3]


def test_numpy_state_can_be_used_after_its_update():
    state = Object(squares=ones())

    def f(x):
        own = np.zeros(4, np.float32)
        own += x
        state.squares += x * x
        return own * 2 / (state.squares + 1) + state.squares[0]

    fused = lw.fuse(f)
    np.testing.assert_allclose([fused(ones())[0] for _ in range(2)], [2 / 3 + 2, 2 / 4 + 3], 1e-6)


def test_state_may_be_keyed_by_an_argument():
    first, second = lw.ones(1), lw.ones(1)
    rates = {first: 2, second: 3}
    fused = lw.fuse(lambda w: w * rates[w])
    assert [fused(each).item() for each in (first, second)] == [2, 3]


def waiting():
    while True:
        yield (yield)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x == None,  # noqa: E711
        lambda x: np.median(x),
        lambda x: iter(x.shape),
        lambda x: np.empty(1, object).__setitem__(0, [x]),
        lambda x, stream=io.StringIO(): (print(x, file=stream), stream.write("later")),  # noqa: B008
        lambda x, generator=waiting(): (next(generator), generator.send(x)),  # noqa: B008
    ],
)
def test_what_cannot_be_done_as_in_python_is_refused(use):
    with pytest.raises(lw.CompileError):
        lw.fuse(use)(ones())


def test_pytorchs_grad_mode_holds_within_the_function(traces):
    torch = optional.require("torch")

    def shifted(x):
        with torch.no_grad():
            rest = x[1:]
        return (rest * x[1:]).sum() / x.size(0)

    fused = lw.fuse(shifted)
    for function in (shifted, fused, fused):
        x = torch.tensor([1.0, 3.0], requires_grad=True)
        function(x).backward()
        assert x.grad.tolist() == [0, 1.5]
    assert len(traces) == 1
    assert not lw.fuse(torch.no_grad()(lambda x: x * 2))(x).requires_grad
    with torch.no_grad():
        assert lw.fuse(torch.enable_grad()(lambda x: x * 2))(x).requires_grad


def test_pytorchs_settings_are_read_at_each_call():
    torch = optional.require("torch")
    readers = (
        lambda x: x * int(torch.is_grad_enabled()),
        lambda x: x * int(torch.is_inference_mode_enabled()),
        lambda x: x * int(torch.is_autocast_enabled("cpu")),
        lambda x: x * int(torch.get_autocast_dtype("cpu") == torch.float16),
    )
    modes = (torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu", torch.float16))
    for plain in readers:
        fused = lw.fuse(plain)
        for mode in (torch.enable_grad, *modes, torch.enable_grad):
            with mode():
                assert fused(torch.ones(1)) == plain(torch.ones(1))


def test_a_write_under_no_grad_is_right_or_refused():
    torch = optional.require("torch")
    w = torch.nn.Parameter(torch.ones(1))

    @lw.fuse
    @torch.no_grad()
    def step(w, change):
        w -= change

    def straight_through(x):
        y = x * 2
        with torch.no_grad():
            y *= 3
        return y

    for _ in range(2):
        step(w, torch.ones(1))
    assert (w.item(), torch.is_grad_enabled()) == (-1, True)
    with pytest.raises(lw.CompileError, match="hide one of its writes"):
        lw.fuse(straight_through)(w)


def test_pytorchs_own_rules_hold():
    torch = optional.require("torch")

    class Odd(torch.Tensor):
        def __mul__(self, other):
            return self + other

    def square(x):
        x @= x

    x, halve = torch.ones(2, 2), lw.fuse(lambda x: x / 2 * getattr(x, "gain", 1))
    lw.fuse(square)(x)
    assert halve(x).tolist() == [[0.5] * 2] * 2
    x.gain = 4
    assert halve(x).tolist() == [[2] * 2] * 2
    with pytest.raises(lw.CompileError, match="its own '__mul__'"):
        halve(x.as_subclass(Odd))

    divide = lw.fuse(lambda x: x / 2)
    divide(torch.arange(2))
    torch.set_default_dtype(torch.float64)
    try:
        assert divide(torch.arange(2)).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_weak_reference_dies_with_its_object():
    owner = type("Owner", (), {})()
    reference = weakref.ref(owner)
    fused = lw.fuse(lambda x: x * (9 if reference() is None else 2))
    assert fused(np.ones(1)) == 2
    del owner
    assert fused(np.ones(1)) == 9
