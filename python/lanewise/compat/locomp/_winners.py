"""Keeps locomp's tuning winners on disk, beside Lanewise's own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, cast

import lanewise as lw
from lanewise._reader import Dependency
from lanewise._tuning import store
from lanewise._tuning.identity import identify
from lanewise._values.references import closure_of
from lanewise.compat.locomp._hardware import device_of

Problem = dict[str, object]

# Once the program has asked to forget, only the problems tuned since are looked up.
_tuned_since_clearing: set[str] | None = None


def _outer_values(kernel: lw.Kernel) -> list[Dependency]:
    function = kernel._definition.function
    values = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    values |= closure_of(function)
    return [Dependency(function, name, each) for name, each in values.items() if each is not None]


def describe_problem(
    kernel: lw.Kernel,
    plans: Iterable[Mapping[str, object]],
    key: Mapping[str, object],
    given: Mapping[str, object],
) -> Problem:
    """`plans` has what each config adds to the arguments that the caller has `given`."""
    device = device_of(getattr(kernel, "backend", None))
    request = cast(Any, SimpleNamespace(key=key.values(), types=(), device=device))
    types = {name: str(getattr(value, "dtype", "-")) for name, value in given.items()}
    return identify(kernel, plans, list(key), request, _outer_values(kernel)) | {"types": types}


def load_winner(problem: Problem) -> int | None:
    if _tuned_since_clearing is not None and store.digest(problem) not in _tuned_since_clearing:
        return None
    record = store.load(problem)
    return None if record is None else record.winner


def save_winner(problem: Problem, record: store.Record) -> None:
    store.save(problem, record)
    if _tuned_since_clearing is not None:
        _tuned_since_clearing.add(store.digest(problem))


def forget_winners() -> None:
    """Each is replaced on disk when its problem is next tuned."""
    global _tuned_since_clearing
    _tuned_since_clearing = set()
