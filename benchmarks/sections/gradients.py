"""A forward and a backward pass, and one training step of the classifier in examples/digits.py."""

from collections.abc import Callable
from functools import partial

from benchmarks import training
from benchmarks.harness import Section, Trial, check_and_time


def _measure(prepare: Callable[[str], Trial | None], name: str) -> float | None:
    trial = prepare(name)
    return None if trial is None else check_and_time(trial, training.expected(name))


SECTION = Section(
    title="forward and backward passes, and a training step",
    unit="us",
    rows=[*training.NAMES, training.STEP],
    contenders={
        "lanewise": partial(_measure, training.ours),
        "torch": partial(_measure, training.in_torch),
        "torch.compile": partial(_measure, partial(training.in_torch, is_compiled=True)),
        "jax": partial(_measure, training.in_jax),
    },
    peers=["torch", "torch.compile", "jax"],
    names_fastest=True,
)
