"""`locomp.Config` and `@locomp.autotune`. Lanewise's trials time the configs."""

from __future__ import annotations

import contextlib
import inspect
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise._reader import MISSING
from lanewise._reports.benchmark import check_count
from lanewise._tuning import TuningWarning
from lanewise._tuning.store import Record
from lanewise._tuning.trials import Effort, EmptyGridError, time_configs
from lanewise._values.errors import CompileValueError, Error, LaunchError
from lanewise._values.lines import find_caller
from lanewise.compat.locomp import _winners
from lanewise.compat.locomp._errors import rephrase
from lanewise.compat.locomp._kernel import KernelWrapper

__all__ = ["AutotunedKernel", "Config", "autotune", "clear_cache"]

_LANES = 32
_MOST_REMEMBERED = 4096


def _in_key(value: object) -> object:
    """An array counts by its shape, even if that has no axes, and a number by its value."""
    return value if isinstance(value, np.generic) else getattr(value, "shape", value)


def _evaluate(value: Any, constexprs: Mapping[str, Any]) -> Any:
    """A function is given those of the constexprs that it takes."""
    if not callable(value):
        return value
    parameters = inspect.signature(value).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return value(**constexprs)
    return value(**{name: each for name, each in constexprs.items() if name in parameters})


class Config:
    """One way to launch a kernel. The grid and any value may be a function of the constexprs."""

    def __init__(self, grid: Any = None, tg: Any = (256,), **values: Any) -> None:
        self.grid = grid
        self.tg = tg
        self.static = {name: each for name, each in values.items() if not callable(each)}
        self.derived = {name: each for name, each in values.items() if callable(each)}

    def resolve(self, user_values: Mapping[str, Any]) -> dict[str, Any]:
        """The caller's constexprs and the config's. A derived one sees those before it."""
        values = {**user_values, **self.static}
        for name, function in self.derived.items():
            values[name] = _evaluate(function, values)
        return values

    def get_grid(self, values: Mapping[str, Any]) -> Any:
        """The programs for these constexprs, or None if the config names no grid."""
        return _evaluate(self.grid, values)

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in self.static.items()]
        shown += [f"{name}=<derived>" for name in self.derived]
        return f"Config({', '.join([f'tg={self.tg!r}', *shown])})"


class _Plan(NamedTuple):
    """What a config adds to one call."""

    grid: Any  # With the threads, or None if the caller gives it.
    warps: int
    values: dict[str, Any]

    def subscript(self, given: Any) -> Any:
        if given is None:
            return self.grid
        is_pair = isinstance(given, tuple | list) and len(given) == 2
        names_threads = is_pair and any(isinstance(part, tuple | list) for part in given)
        return given if names_threads or not self.warps else (given, (self.warps * _LANES,))


class _Call(NamedTuple):
    """A call that needs tuning."""

    kernel: AutotunedKernel
    grid: Any
    given: dict[str, Any]

    def bind(self, position: int) -> _core.BoundLaunch:
        plan = self.kernel._plan(self.kernel.configs[position], self.given)
        return self.kernel.kernel[plan.subscript(self.grid)]._bind(**self.given | plan.values)


class _Launcher(NamedTuple):
    """`tuned[grid]`."""

    kernel: AutotunedKernel
    grid: Any

    def __call__(self, /, *arguments: object, **keywords: object) -> None:
        launcher, values = self.kernel._prepare(self.grid, arguments, keywords)
        launcher(**values)

    def _bind(self, /, *arguments: object, **keywords: object) -> _core.BoundLaunch:
        launcher, values = self.kernel._prepare(self.grid, arguments, keywords)
        return launcher._bind(**values)


_tuned_kernels: weakref.WeakSet[AutotunedKernel] = weakref.WeakSet()


class AutotunedKernel(KernelWrapper):
    """A kernel that takes some of its arguments, and perhaps its grid, from its fastest config."""

    def __init__(
        self, wrapped: object, configs: Sequence[Config], key: Sequence[str], effort: Effort
    ) -> None:
        super().__init__(wrapped)
        self.configs, self.key = list(configs), list(key)
        self.warmup, self.rep = effort.warmup, effort.repeats
        self.best_config: Config | None = None
        self._effort = effort
        self._trusts_disk = True
        self._winners: dict[Hashable, Config] = {}
        self._plans: dict[Hashable, tuple[Config, _Plan]] = {}
        parameters = self.kernel._definition.parameters
        self._names = {each.name for each in parameters}
        tuned = {name for config in configs for name in (*config.static, *config.derived)}
        self._untuned = [each.name for each in parameters if each.name not in tuned]
        self._numbers = {
            each.name: each.default
            for each in parameters
            if each.name not in tuned and each.kind not in ("tensor", "any")
        }
        for name in self.key:
            if name not in self._untuned:
                cause = f"the key names {name!r}, which is no parameter that the caller gives"
                raise rephrase(CompileValueError(cause, find_caller(), kernel=self.kernel.__name__))
        _tuned_kernels.add(self)

    def clear_cache(self) -> None:
        """Makes the next launch for each key time the configs again."""
        self._trusts_disk = False
        self._winners.clear()
        self._plans.clear()

    def __getitem__(self, grid: object) -> _Launcher:
        return _Launcher(self, grid)

    def __call__(self, /, *arguments: object, **keywords: object) -> None:
        launcher, values = self._prepare(None, arguments, keywords)
        launcher(**values)

    def _refuse(self, cause: str, mend: str = "") -> LaunchError:
        return LaunchError(cause, find_caller(), mend, self.kernel.__name__)

    def _plan(self, config: Config, given: dict[str, Any]) -> _Plan:
        numbers = {name: given.get(name, default) for name, default in self._numbers.items()}
        for name, value in numbers.items():
            if value is MISSING:
                raise self._refuse(f"parameter '{name}' got no value")
        values = config.resolve(numbers)
        grid = None
        if config.grid is not None:
            threads = _evaluate(config.tg, values)
            grid = config.get_grid(values), threads if hasattr(threads, "__len__") else (threads,)
        tuned = {name: values[name] for name in self._names & values.keys() - numbers.keys()}
        return _Plan(grid, values.get("num_warps", 0), tuned)

    def _prepare(
        self, grid: object, arguments: tuple[object, ...], keywords: dict[str, Any]
    ) -> tuple[_core.Launcher, dict[str, Any]]:
        given = dict(zip(self._untuned, arguments, strict=False), **keywords)
        if len(given) != len(arguments) + len(keywords):
            mend = f"Give each of these once: {', '.join(self._untuned)}."
            raise self._refuse("the kernel got too many arguments, or one of them twice", mend)
        key = tuple([_in_key(given.get(name)) for name in self.key])
        call = key, grid is None, *map(_in_key, map(given.get, self._numbers))
        known = self._plans.get(call)
        if known is None:
            if grid is None and any(config.grid is None for config in self.configs):
                raise self._refuse("the launch has no grid", "Subscript the kernel with one.")
            winner = self._winners.get(key) or self._tune(_Call(self, grid, given), key)
            if len(self._plans) >= _MOST_REMEMBERED:
                self._plans.clear()
            known = self._plans[call] = winner, self._plan(winner, given)
        self.best_config, plan = known
        given.update(plan.values)
        return self.kernel[plan.subscript(grid)], given

    def _describe(self, call: _Call, key: tuple[object, ...]) -> _winners.Problem:
        plans = []
        for config in self.configs:
            try:
                plan = self._plan(config, call.given)
            except Exception:  # Its trial will report it.
                plan = _Plan(None, 0, config.static)
            plans.append({**plan.values, "[grid]": plan.grid, "num_warps": plan.warps})
        named = dict(zip(self.key, key, strict=True))
        return _winners.describe_problem(self.kernel, plans, named, call.given)

    def _tune(self, call: _Call, key: tuple[object, ...]) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        problem = self._describe(call, key)
        stored = _winners.load_winner(problem) if self._trusts_disk else None
        if stored is not None:
            with contextlib.suppress(Error):  # Another release may not allow it.
                call.bind(stored)
                return self._winners.setdefault(key, self.configs[stored])
        outcomes = time_configs(self.kernel.__name__, self.configs, call.bind, self._effort)
        if all(isinstance(outcome, EmptyGridError) for outcome in outcomes):
            return self.configs[0]
        times = {at: each for at, each in enumerate(outcomes) if isinstance(each, float)}
        for config, outcome in zip(self.configs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                if not times:
                    raise rephrase(outcome)
                caller = find_caller()
                message = f"tuning '{self.kernel.__name__}' skipped {config}: {rephrase(outcome)}"
                warnings.warn_explicit(message, TuningWarning, caller.file, caller.line)
        winner = min(times, key=times.__getitem__)
        _winners.save_winner(problem, Record(winner, tuple(map(times.get, range(len(outcomes))))))
        return self._winners.setdefault(key, self.configs[winner])


def autotune(
    configs: Iterable[Config], key: Iterable[str] = (), warmup: int = 2, rep: int = 5
) -> Callable[[object], AutotunedKernel]:
    """Goes above `@locomp.kernel`. The first launch for each key times every config.

    The trials run on copies of what the kernel writes.
    """
    all_configs = list(configs)
    try:
        if not all_configs or not all(isinstance(each, Config) for each in all_configs):
            cause = "autotune needs a list of at least one locomp.Config"
            raise CompileValueError(cause, find_caller())
        effort = Effort(check_count("warmup", warmup, 0) or 0, check_count("rep", rep, 1))
    except CompileValueError as error:
        raise rephrase(error) from None
    names = list(key)
    return lambda kernel: AutotunedKernel(kernel, all_configs, names, effort)


def clear_cache() -> None:
    """Forgets the winners of every tuned kernel."""
    _winners.forget_winners()
    for kernel in list(_tuned_kernels):
        kernel._winners.clear()
        kernel._plans.clear()
