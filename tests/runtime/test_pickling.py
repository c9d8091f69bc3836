"""Kernels and fused functions in other processes."""

import copy
import functools
import inspect
import operator
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import compilations
import lanewise as lw
from lanewise import _shipping
from optional import require

FIXTURES = Path(__file__).parent / "fixtures"

# The fixtures were made by this script.
AUTHOR = """
from __future__ import annotations
import math, pickle, sys
import numpy as np
import lanewise as lw
from lanewise import sqrt as root

SCALE = 3.0
UNRELATED = sys.stdout
table = lw.tensor([10.0, 20.0])

def power(x, n):
    return 1.0 if n == 0 else x * x

def make(offset):
    @lw.kernel(math="strict", bounds="zero")
    def shifted(X: lw.Float32, Out: lw.Tensor, k: float, N: lw.constexpr = 2):
        i = lw.program_id(0)
        Out[i] = root(power(X[i + 1], N)) * SCALE * k + offset + twice(math.floor(0.5))
    return shifted

other, twice = lambda x: x, lambda x: (
    2 * x)

@lw.autotune([lw.Config(STEP=1), lw.Config(STEP=2)], repeats=1)
@lw.kernel
def fill(Out, STEP: lw.constexpr):
    for first in range(STEP):
        for i in range(first, Out.size, STEP):
            Out[i] = i

@lw.fuse
def nested(x: lw.Tensor[lw.Float32, lw.dynamic, 2], gain: float, depth=1):
    return nested(x, gain, depth - 1) * gain if depth else lw.nn.relu(x) + table

from_text = lw.kernel_from_source("def seven(Out):\\n    Out[0] = value", {"value": 7})
with open(sys.argv[1], "wb") as file:
    pickle.dump((make(0.5), fill, nested, from_text), file)
"""


def check_authors_kernels(path):
    shifted, fill, nested, from_text = pickle.loads(path.read_bytes())
    out = np.zeros(3, np.float32)
    shifted[3](np.array([1, -2, 3], np.float32), out, 2)
    assert out.tolist() == [12.5, 18.5, 0.5]
    with pytest.raises(lw.LaunchError, match="Float32"):
        shifted[3](np.zeros(3), out, 2)
    with pytest.raises(lw.BoundsError, match=r"Out\[i\] = root") as caught:
        shifted[4](out.copy(), out, 2)
    assert caught.value.line == 19
    fill[1](out)
    assert out.tolist() == [0, 1, 2]
    assert fill.configs == (lw.Config(STEP=1), lw.Config(STEP=2))
    assert nested(np.array([[1, -1]], np.float32), 2.0).tolist() == [[22, 40]]
    with pytest.raises(lw.LaunchError, match="'x'"):
        nested(np.ones((1, 3), np.float32), 2.0)
    from_text[1](out)
    assert out[0] == 7


@pytest.mark.parametrize("place", ["script", "command", "notebook"])
def test_what_main_defined_works_where_its_source_is_gone(tmp_path, place):
    script, stored = tmp_path / "author.py", tmp_path / "stored.pickle"
    script.write_text(AUTHOR)
    command = [script] if place == "script" else ["-c", AUTHOR]
    if place == "notebook":
        require("IPython")
        cell = f"open({str(script)!r}).read().replace('\\n', '#\\n', 1)"
        command = ["-c", f"import IPython; IPython.InteractiveShell().run_cell({cell})"]
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    subprocess.run([sys.executable, *command, stored], check=True, env=environment)
    script.unlink()
    check_authors_kernels(stored)


@pytest.mark.parametrize("version", [1, 2])
def test_a_pickle_of_each_format_still_loads(version):
    check_authors_kernels(FIXTURES / f"kernels_v{version}.pickle")


def test_a_pickle_that_names_a_module_that_has_moved_still_loads():
    stored = pickle.loads((FIXTURES / "objects_v1.pickle").read_bytes())
    assert len(stored["names"]) > 150
    for name, thing in stored["names"].items():
        assert thing is operator.attrgetter(name)(lw), name
    assert pickle.loads(b"\x80\x04clanewise._tensor\nTensor.numpy\n.") is lw.Tensor.numpy
    things = stored["things"]
    assert things["device"] == lw.Device("sim")
    assert things["config"] == lw.Config({"BLOCK": 4})
    assert repr(things["annotation"]) == repr(lw.Tensor[lw.Float16, lw.dynamic])
    assert isinstance(things["error"], lw.LaunchError) and things["error"].cause == "the cause"
    assert 0 < things["timing"].min <= things["timing"].median
    assert isinstance(things["optimizer"], lw.optim.AdamW)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("optimizer", lambda w: lw.optim.AdamW([w], lr=0.5)),
        ("sgd", lambda w: lw.optim.SGD([w], 0.125, 0.5, weight_decay=0.25, nesterov=True)),
    ],
)
def test_an_optimizer_from_before_parameter_groups_goes_on_training(name, make):
    stored = pickle.loads((FIXTURES / "objects_v1.pickle").read_bytes())["things"][name]
    fresh = make(lw.tensor([1.0, 2.0], requires_grad=True))
    weights = []
    for optimizer, steps in ((stored, 1), (fresh, 2)):
        (weight,) = optimizer.parameters
        weight.requires_grad = True  # Tensor pickles of format 1 do not hold that.
        for _ in range(steps):
            optimizer.zero_grad()
            (weight * weight).sum().backward()
            optimizer.step()
        weights.append(weight.detach().numpy())
    np.testing.assert_allclose(*weights, rtol=1e-6)


def test_a_newer_format_is_refused():
    with pytest.raises(pickle.UnpicklingError, match="format 3"):
        _shipping.restore(3, b"")


def test_every_option_of_a_kernel_is_kept():
    @lw.kernel
    def idle():
        pass

    options = _shipping.pickler._reduce_kernel(idle)[1][2]
    assert {"function", *options} == set(inspect.signature(lw.kernel).parameters)


def test_a_pickle_keeps_the_values_of_its_time():
    amount = 1

    @lw.fuse
    def raised(x):
        return x + amount

    stored = pickle.dumps(raised)
    assert pickle.loads(stored) is raised is copy.copy(raised) is copy.deepcopy(raised)
    amount = 2
    assert pickle.loads(stored)(np.zeros(1, np.float32)).item() == 1
    assert pickle.loads(stored) is pickle.loads(stored)


class Model:
    def __init__(self, weights):
        self.weights = weights
        self.by_method = lw.fuse(self.forward)
        self.by_closure = lw.fuse(lambda x: x * weights)

    def forward(self, x):
        return x * self.weights


@pytest.mark.parametrize("make", [lw.ones, lambda size: np.ones(size, np.float32)])
def test_an_unpickled_model_shares_its_weights_with_its_own_functions(make):
    first, x = Model(make(2)), np.ones(2, np.float32)
    second = pickle.loads(pickle.dumps(first))
    second.weights[0] = 5
    assert second.by_method(x).tolist() == second.by_closure(x).tolist() == [5, 1]
    assert first.by_method(x).tolist() == first.by_closure(x).tolist() == [1, 1]


class Stage:
    def __init__(self):
        self.settings = {"gain": 2}

        def fill(Out):
            Out[0] = self.settings["gain"]

        self.steps = [lw.kernel(fill), lw.fuse(self.scale)]

    def scale(self, x):
        return x * self.settings["gain"]

    def run(self):
        out = np.zeros(1, np.float32)
        self.steps[0][1](out)
        return self.steps[1](out).item()


@pytest.mark.parametrize("library", [pickle, cloudpickle], ids=lambda each: each.__name__)
def test_an_unpickled_model_shares_its_attributes_with_its_own_functions(library):
    first = Stage()
    second = pickle.loads(library.dumps(first))
    step, third = pickle.loads(library.dumps((first.steps[1], first)))
    assert first.run() == second.run() == third.run() == 4
    second.settings["gain"], third.settings = 3, {"gain": 5}
    assert (first.run(), second.run(), third.run()) == (4, 9, 25)
    assert step is third.steps[1]


def test_a_function_that_arrives_with_its_weights_again_and_again_compiles_once():
    buffers = []
    function = Model(np.full(3, 2, np.float32)).by_closure
    stored = pickle.dumps(function, 5, buffer_callback=buffers.append)
    with compilations.counted() as compiled:
        for _ in range(3):
            # As Dask does, this leaves the weights misaligned.
            received = [memoryview(bytearray(1) + each.raw())[1:] for each in buffers]
            assert pickle.loads(stored, buffers=received)(np.ones(3, np.float32)).sum() == 6
    assert compiled.call_count == 1


def test_a_model_that_arrives_with_misaligned_weights_still_shares_them():
    buffers, x = [], np.ones(2, np.float32)
    stored = pickle.dumps(Model(np.ones(2, np.float32)), 5, buffer_callback=buffers.append)
    received = [memoryview(bytearray(1) + each.raw())[1:] for each in buffers]
    model = pickle.loads(stored, buffers=received)
    assert not model.weights.flags.aligned
    for weight in (3, 5):
        model.weights[0] = weight
        assert model.by_method(x).tolist() == model.by_closure(x).tolist() == [weight, 1]


def test_threads_that_load_at_once_get_one_function(monkeypatch):
    amount = 1
    stored = pickle.dumps(lw.fuse(lambda x: x + amount))
    amount = 2
    load, others = _shipping.load, []

    def load_while_another_does(*arguments):
        monkeypatch.undo()
        others.append(pickle.loads(stored))
        return load(*arguments)

    monkeypatch.setattr(_shipping, "load", load_while_another_does)
    assert pickle.loads(stored) is others[0]


def test_a_cached_helper_travels_with_its_caller():
    @functools.cache
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    stored = pickle.dumps(lw.fuse(lambda x: x * factorial(4)))
    _shipping._known.clear()
    assert pickle.loads(stored)(np.ones(1, np.float32)).item() == 24


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()

    @lw.fuse
    def guarded(x):
        with lock:
            return x + 1

    with pytest.raises(pickle.PicklingError, match=r"guarded.*lock"):
        pickle.dumps(guarded)


KILLER = """
def functions_and_threads():
    from lanewise._shipping import _known

    return len({id(find()) for find, _ in _known.values()}), lw.get_num_threads()

if __name__ == "__main__":
    import os, signal, time

    assert ROWS * WIDTH * 4 > WORKER_BYTES
    with start_cluster() as cluster, Client(cluster) as client:
        (victim, process), (survivor, _) = client.run(os.getpid).items()
        result = client.compute(entropies())
        while not any("entropy" in str(key) for key in client.has_what()[victim]):
            time.sleep(0.005)
        os.kill(process, signal.SIGKILL)
        assert not result.done()
        check(result.result())
        # What has crossed a socket may lie at any address.
        for rows in (1, 2, 3):
            sent = client.scatter(np.zeros((rows, WIDTH), np.float32), workers=[survivor])
            assert np.allclose(client.submit(entropy, sent).result(), np.log(WIDTH))
        print(*client.run(functions_and_threads, workers=[survivor])[survivor])
"""


def test_a_cluster_survives_the_death_of_a_worker():
    require("distributed")
    example = (Path(__file__).parents[2] / "examples/cluster.py").read_text()
    # With -c, the workers cannot read the definitions for themselves.
    program = example.partition('if __name__ == "__main__"')[0] + KILLER
    environment = os.environ | {"LANEWISE_NUM_THREADS": ""}
    ended = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        env=environment,
        timeout=240,
    )
    assert ended.stdout.split() == ["1", "1"], ended.stderr
