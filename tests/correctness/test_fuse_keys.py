"""An array argument may be a key of the caller's dicts and sets, as in PyTorch's optimizers."""

import collections

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.usefixtures("sim")


@pytest.fixture(params=["lanewise", "torch"])
def ones(request):
    return lw.ones if request.param == "lanewise" else optional.require("torch").ones


def momentum(entry, p):
    entry["m"] = entry.get("m", 0) * 0.5 + p
    p -= 0.25 * entry["m"]


def assign(state, p):
    state[p] = state.get(p, 0) + p


def accumulate(state, p):
    state[p] += p * 2


def toggle(state, p):
    (state.remove if p in state else state.add)(p)


def keep_itself(state, p):
    state[p] = p


CASES = {
    "setdefault": (dict, lambda state, p: momentum(state.setdefault(p, {}), p)),
    "setdefault an array": (dict, lambda state, p: state.setdefault(p, p * 2)),
    "defaultdict": (lambda: collections.defaultdict(dict), lambda state, p: momentum(state[p], p)),
    "append": (lambda: collections.defaultdict(list), lambda state, p: state[p].append(p * 2)),
    "accumulate": (lambda: collections.defaultdict(float), accumulate),
    "assign": (collections.OrderedDict, assign),
    "itself": (dict, keep_itself),
    "pop": (dict, lambda state, p: state.setdefault(p, [state.pop(p, p * 2)])),
    "add": (set, lambda state, p: state.add(p)),
    "remove": (set, toggle),
}


def describe(value, arrays):
    if isinstance(value, dict):
        return [(describe(key, arrays), describe(each, arrays)) for key, each in value.items()]
    if isinstance(value, list | set):
        described = [describe(each, arrays) for each in value]
        return sorted(described) if isinstance(value, set) else described
    if not hasattr(value, "shape"):
        return value
    return [value is each for each in arrays], type(value).__name__, np.asarray(value).tolist()


@pytest.mark.parametrize("is_passed", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_state_is_that_of_the_plain_function(case, is_passed, ones):
    make, step = CASES[case]

    def history(wrap):
        state, arrays = make(), [ones(2), ones(2) * 3]
        passing, capturing = wrap(step), wrap(lambda p: step(state, p))
        for at in (0, 1, 0, 0, 1):
            passing(state, arrays[at]) if is_passed else capturing(arrays[at])
            yield describe([state, arrays], arrays)

    assert list(history(lw.fuse)) == list(history(lambda function: function))


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_takes_the_new_key_back(case, ones):
    make, step = CASES[case]
    state = make()
    with pytest.raises(lw.CompileError, match="contents of an array"):
        lw.fuse(lambda p: (step(state, p), bool(p.sum())))(ones(2))
    assert not state


@pytest.mark.parametrize(
    "step",
    [
        lambda state, p: state[p, "m"].append(1),
        lambda state, p: state[p * 2].append(1),
        lambda state, p: state.update({p: 1}),
        lambda state, p: {p},
    ],
)
def test_any_other_key_is_refused(step, ones):
    state = collections.defaultdict(list)
    with pytest.raises(lw.CompileError, match="can be a key only if"):
        lw.fuse(lambda p: step(state, p))(ones(2))
    assert not state


def test_a_numpy_array_is_no_key():
    state = {}
    with pytest.raises(TypeError, match=r"unhashable type: 'numpy\.ndarray'"):
        lw.fuse(lambda p: state.setdefault(p, []))(np.ones(2))
    assert not state
