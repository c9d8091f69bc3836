"""lw.optim, step for step beside torch.optim."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
import optional
from examples import digits, gpt
from gradient_checks import leaf, normal

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.5, "nesterov": True}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.5, 0.8), "eps": 1e-3, "weight_decay": 0.3}),
]


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_steps_match_pytorchs(device, name, settings):
    torch = optional.require("torch")
    arrays = normal(3, 7), normal(19)
    ours = [leaf(array) for array in arrays]
    theirs = [torch.tensor(array, requires_grad=True) for array in arrays]
    our_optimizer = getattr(lw.optim, name)(iter(ours), lr=0.1, **settings)
    their_optimizer = getattr(torch.optim, name)(theirs, lr=0.1, **settings)
    for step in range(5):
        our_optimizer.lr = their_optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        for optimizer, parameters in ((our_optimizer, ours), (their_optimizer, theirs)):
            optimizer.zero_grad()
            # The second sits some steps out, and so has a count of its own.
            for parameter in parameters[: 1 + step % 2]:
                (parameter * parameter).sum().backward()
            optimizer.step()
    for mine, reference in zip(ours, theirs, strict=True):
        assert_allclose(mine.numpy(), reference.detach().numpy(), rtol=1e-10)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_each_group_steps_as_an_optimizer_of_its_own_would(sim, name, settings):
    kind = getattr(lw.optim, name)
    grouped, apart = ([leaf(normal(3)) for _ in range(3)] for _ in range(2))
    groups = [
        {"params": iter(grouped[:1]), "lr": 0.3, **settings},
        {"params": grouped[1]},
        {"params": {"w": grouped[2]}, "lr": 0.0, "name": "frozen"},
    ]
    together = kind(groups, lr=0.1)
    own, default = kind(apart[:1], lr=0.3, **settings), kind(apart[1:2], lr=0.1)
    for _ in range(3):
        lw.zero_grad(grouped, apart)
        lw.backward([(each * each).sum() for each in grouped + apart])
        for optimizer in (together, own, default):
            optimizer.step()
        groups[0]["lr"] = own.lr = own.lr / 3
        together.lr = default.lr = default.lr / 2
    for mine, reference in zip(grouped, apart, strict=True):
        assert_array_equal(mine.numpy(), reference.numpy())
    assert_array_equal(grouped[2].numpy(), normal(3))


def test_an_update_is_one_launch_and_takes_the_gradients_of_lw_grad(sim):
    parameters = {"w": lw.tensor([1.0, -2.0], lw.Float16)}
    optimizer = lw.optim.AdamW(parameters, lr=0.25, weight_decay=0)
    # Their squares are below the least Float16.
    gradients = lw.grad(lambda each: (each["w"] * 1e-4).sum())(parameters)
    before = sim.stats()["launches"]
    optimizer.step(gradients)
    assert sim.stats()["launches"] == before + 1
    assert_array_equal(parameters["w"], [0.75, -2.25])


def test_bad_parameters_and_settings_are_refused(sim):
    x = leaf([1.0])
    attempts = {
        "at least one": lambda: lw.optim.SGD([]),
        "twice": lambda: lw.optim.SGD([x, x]),
        "must be a Tensor": lambda: lw.optim.SGD([np.ones(1)]),
        "computed from another": lambda: lw.optim.SGD([x * 2]),
        "only floats": lambda: lw.optim.SGD([lw.tensor([1])]),
        "no option 'betas'": lambda: lw.optim.SGD([{"params": [x], "betas": (0, 0)}]),
        "eps must be": lambda: lw.optim.AdamW([{"params": [x], "eps": -1}]),
        "lr must be": lambda: lw.optim.SGD([x], lr=float("nan")),
        "below 1": lambda: lw.optim.AdamW([x], betas=(0.9, 1.0)),
        "needs a momentum": lambda: lw.optim.SGD([x], nesterov=True),
        "no parameter requires": lambda: lw.optim.SGD([lw.ones(1)]).step(),
        "must have the shape": lambda: lw.optim.SGD([x]).step([lw.ones(2)]),
    }
    for cause, attempt in attempts.items():
        with pytest.raises(lw.GradientError, match=cause):
            attempt()


def test_the_classifier_learns_the_digits(tmp_path):
    losses, accuracy = digits.train()
    assert accuracy >= 0.95 and losses[-1] < losses[0] / 10
    digits.plot(losses, tmp_path / "loss.png")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_a_group_may_be_given_options_between_steps():
    w = lw.tensor([8.0])
    group = {"params": [w]}
    optimizer, ones = lw.optim.SGD([group], lr=1.0), [lw.ones(1)]
    seen = []
    for options in ({}, {"lr": 0.0}, {"lr": 1.0, "momentum": 0.5}, {}, {"weight_decay": 1.0}):
        group.update(options)
        optimizer.step(ones)
        seen.append(w.item())
    assert seen == [7, 7, 6, 4.5, -1.75]


def test_the_gpt_learns_a_cycle_and_resumes_exactly(tmp_path):
    text = lw.tensor(np.arange(700) % 7)
    unbroken = gpt.train(text, 7, 30, None)
    gpt.train(text, 7, 10, tmp_path / "run")
    resumed = gpt.train(text, 7, 30, tmp_path / "run")
    assert (resumed["tokens"] == unbroken["tokens"]).all()
    assert gpt.sample(resumed, text[:3], 6, choices=1) == [0, 1, 2, 3, 4, 5, 6, 0, 1]
