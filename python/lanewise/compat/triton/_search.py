"""Chooses among an autotuner's configs, most of which differ only in what a GPU would be told."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any

from lanewise import _core
from lanewise._tuning import identity, store
from lanewise._tuning.kernel import TuningWarning
from lanewise._tuning.trials import Effort, EmptyGridError, NotTried, time_configs
from lanewise._values.device import device_name
from lanewise._values.errors import CompileAssertionError
from lanewise._values.lines import find_caller

_BUDGET_VARIABLE = "LANEWISE_TUNING_SECONDS"
_USUAL_BUDGET_SECONDS = 2.0


def _budget() -> float:
    text = os.environ.get(_BUDGET_VARIABLE) or str(_USUAL_BUDGET_SECONDS)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{_BUDGET_VARIABLE} must be a number of seconds, not {text!r}") from None


def _likeliest_first(configs: list[Any]) -> list[Any]:
    """A CPU mostly gains from larger tiles. The search takes them and middling ones by turns."""

    def size(config: Any) -> int:
        return math.prod(n for n in config.kwargs.values() if type(n) is int and n > 0)

    ordered = sorted(configs, key=size, reverse=True)
    half = (len(ordered) + 1) // 2
    return [ordered[at // 2 + at % 2 * half] for at in range(len(ordered))]


class _Trials:
    def __init__(self, tuner: Any, configs: list[Any], args: Sequence[Any], kwargs: Any) -> None:
        self._tuner, self._configs, self._args, self._kwargs = tuner, configs, args, kwargs
        self._seen: set[object] = set()

    def bind(self, position: int) -> _core.BoundLaunch:
        tuner, config = self._tuner, self._configs[position]
        keywords = self._kwargs | config.all_kwargs()
        given = dict(zip(tuner.arg_names, self._args, strict=False)) | keywords
        if config.pre_hook is not None:
            config.pre_hook(given)
        tuner.pre_hook(given)
        try:
            compiled = tuner.fn.run(*self._args, **keywords | {"warmup": True})
        except Exception as error:
            tuner.post_hook(given, exception=error)
            raise
        tuner.post_hook(given, exception=None)
        launch: _core.BoundLaunch = compiled._bind()
        params = compiled._function.params
        scalars = [keywords.get(each.name) for each in params if not each.is_constexpr]
        numbers = tuple(each for each in scalars if isinstance(each, int | float))
        work = launch.unoptimized_ir(), str(compiled._launcher._grid), numbers
        if work in self._seen:
            raise NotTried("an earlier config compiles to the same code")
        self._seen.add(work)
        return launch


def _is_ruled_out(tuner: Any, config: Any, args: Sequence[Any], kwargs: Any) -> bool:
    """A stored winner may have been chosen for other constexprs, which the key leaves out."""
    try:
        tuner.fn.run(*args, **kwargs | config.all_kwargs() | {"warmup": True})
    except CompileAssertionError:
        return True
    return False


def search(
    tuner: Any, all_configs: list[Any], key: Sequence[object], args: Sequence[Any], kwargs: Any
) -> tuple[Any, dict[Any, list[float]]]:
    """The winner, and the milliseconds of each config that was timed."""
    distinct: dict[object, Any] = {}
    for config in all_configs:
        values = {
            name: each
            for name, each in config.all_kwargs().items()
            if name in config.kwargs or name in tuner.arg_names
        }
        distinct.setdefault((str(values), config.pre_hook), config)
    configs, device = _likeliest_first(list(distinct.values())), device_name(None)
    # The simulator's times say nothing, and a launch that is being recorded cannot run.
    if len(configs) == 1 or device == "sim" or _core.is_recording():
        return next(iter(distinct.values())), {}

    problem = identity.identify_source(
        tuner.base_fn, [each.all_kwargs() for each in configs], key, device
    )
    record = store.load(problem)
    if record is None or _is_ruled_out(tuner, configs[record.winner], args, kwargs):
        name, bind = tuner.base_fn.__name__, _Trials(tuner, configs, args, kwargs).bind
        outcomes = time_configs(name, configs, bind, Effort(1, None, _budget()))
        failures = [each for each in outcomes if isinstance(each, Exception)]
        errors = [each for each in failures if not isinstance(each, NotTried | EmptyGridError)]
        if len(failures) == len(configs):
            if errors:
                raise errors[0]
            return configs[0], {}
        # A static assertion is the usual way to rule a config out.
        if errors := [each for each in errors if not isinstance(each, CompileAssertionError)]:
            message = f"tuning '{name}' skipped {len(errors)} configs. The first:\n{errors[0]}"
            warnings.warn_explicit(message, TuningWarning, *find_caller()[:2])
        seconds = tuple(each if isinstance(each, float) else None for each in outcomes)
        record = store.Record(seconds.index(min(n for n in seconds if n is not None)), seconds)
        store.save(problem, record)
    timed = zip(configs, record.seconds, strict=True)
    return configs[record.winner], {each: [1e3 * n] * 3 for each, n in timed if n is not None}
