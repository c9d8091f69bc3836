"""`lw.save_checkpoint` and `lw.load_checkpoint`."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise._values.dtypes import BY_CODE

STORED = Path(__file__).parent / "fixtures" / "checkpoint_v1.safetensors"
OPTIMIZERS = [lw.optim.AdamW, lambda weights, lr: lw.optim.SGD(weights, lr, momentum=0.9)]


def start(make_optimizer, seed):
    lw.random.seed(seed)
    weights = {"layers": [lw.tensor(lw.random.normal((4, 4)), requires_grad=True) for _ in "ab"]}
    return {"weights": weights, "optimizer": make_optimizer(weights, 0.1), "rng": lw.random.state()}


def train(run, steps):
    first, second = run["weights"]["layers"]
    for _ in range(steps):
        run["optimizer"].zero_grad()
        ((lw.nn.dropout(lw.random.normal((8, 4)) @ first) @ second) ** 2).mean().backward()
        lw.optim.clip_grad_norm(run["weights"], 1.0)
        run["optimizer"].step()
        run["optimizer"].lr *= 0.9
    return np.stack([first.numpy(), second.numpy()])


@pytest.mark.parametrize("make_optimizer", OPTIMIZERS)
def test_a_resumed_run_equals_an_unbroken_one(device, make_optimizer, tmp_path):
    unbroken = train(start(make_optimizer, 0), 6)
    run = start(make_optimizer, 0)
    train(run, 3)
    lw.save_checkpoint(tmp_path / "run", {**run, "step": 3})
    resumed = start(make_optimizer, 1)
    rest = lw.load_checkpoint(tmp_path / "run", into=resumed)
    assert {name: each.item() for name, each in rest.items()} == {"step": 3}
    assert_array_equal(train(resumed, 3), unbroken)


def test_every_dtype_and_layout_comes_back(tmp_path):
    arrays = {each.name: lw.arange(6).reshape(2, 3).astype(each).T for each in BY_CODE}
    arrays |= {"none": lw.zeros((0, 2)), "one é/": lw.ones(())}
    lw.save_checkpoint(tmp_path / "all", arrays)
    loaded = lw.load_checkpoint(tmp_path / "all", device="sim")
    assert loaded.keys() == arrays.keys()
    for name, each in arrays.items():
        assert loaded[name].device == "sim"
        assert_array_equal(loaded[name].numpy(), each.numpy(), strict=True)


def test_files_pass_to_and_from_the_safetensors_package(tmp_path):
    safetensors.numpy.save_file({"a.0": np.arange(3)}, tmp_path / "theirs")
    lw.save_checkpoint(tmp_path / "ours", {"b": [lw.load_checkpoint(tmp_path / "theirs")["a.0"]]})
    assert_array_equal(safetensors.numpy.load_file(tmp_path / "ours")["b.0"], [0, 1, 2])


def test_a_checkpoint_of_version_1_opens():
    w = lw.tensor([0.0, 0.0], requires_grad=True)
    optimizer = lw.optim.AdamW([w])
    lw.load_checkpoint(STORED, into={"w": w, "optimizer": optimizer, "rng": lw.random.state()})
    state = {name: each.numpy().tolist() for name, each in optimizer.state_dict().items()}
    assert state == {"lr": 0.5, "0.steps": 1, "0.mean": [0.5, 1.0], "0.squares": [0.5, 2.0]}
    assert w.numpy().tolist() == pytest.approx([0.5, 1.5])
    assert lw.random.state().numpy().tolist() == [9, 4]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"c": lw.zeros(2)}, "has no 'c'"),
        ({"b": lw.zeros(3)}, r"'b' is float32 of shape \(2,\), not float32 of shape \(3,\)"),
        ({"b": lw.zeros(2, lw.Float16)}, "not float16"),
    ],
)
def test_a_mismatch_changes_nothing(tmp_path, other, message):
    lw.save_checkpoint(tmp_path / "file", {"a": lw.ones(2), "b": lw.ones(2)})
    first = lw.zeros(2)
    with pytest.raises(ValueError, match=message):
        lw.load_checkpoint(tmp_path / "file", into={"a": first, **other})
    assert not first.any()


def test_a_refused_save_keeps_the_old_file_and_a_cut_file_is_named(tmp_path):
    path = tmp_path / "file"
    path.touch(0o600)
    lw.save_checkpoint(path, {"a": lw.ones(2)})
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(TypeError, match="'name' is a str"):
        lw.save_checkpoint(path, {"a": lw.zeros(2), "name": "x"})
    with pytest.raises(ValueError, match=r"both named 'a\.b'"):
        lw.save_checkpoint(path, {"a.b": 1, "a": {"b": 2}})
    assert lw.load_checkpoint(path)["a"].all()
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        lw.load_checkpoint(path)


def test_a_groups_rate_is_saved_and_another_optimizers_state_is_refused(tmp_path):
    w = lw.tensor([1.0], requires_grad=True)
    lw.save_checkpoint(tmp_path / "run", [lw.optim.SGD([{"params": [w], "lr": 0.25}], 1, 0.9)])
    group = {"params": [w], "lr": 1.0}
    with pytest.raises(ValueError, match="another kind of optimizer"):
        lw.load_checkpoint(tmp_path / "run", into=[lw.optim.SGD([group])])
    lw.load_checkpoint(tmp_path / "run", into=[lw.optim.SGD([group], 1, 0.9)])
    assert group["lr"] == 0.25


@pytest.mark.parametrize("contents", [{"__metadata__": 1}, {"a": np.complex64(1)}, {"a": 2**70}])
def test_what_could_not_be_read_back_is_not_written(tmp_path, contents):
    with pytest.raises(ValueError, match="cannot hold an entry"):
        lw.save_checkpoint(tmp_path / "file", contents)
    assert not list(tmp_path.iterdir())
