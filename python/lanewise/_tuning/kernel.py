"""A kernel with configs. Its native base class asks `_choose` once for each key."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lanewise import _core
from lanewise._launch.kernel import Described, Kernel, argument_of
from lanewise._reader import (
    MISSING,
    Argument,
    Constant,
    Dependency,
    Parameter,
    ScalarType,
    Translation,
)
from lanewise._reports.benchmark import check_count
from lanewise._tuning import store
from lanewise._tuning.config import Config
from lanewise._tuning.identity import for_the_record, identify
from lanewise._tuning.trials import Effort, EmptyGridError, Request, time_configs
from lanewise._values.errors import CompileTypeError, CompileValueError, Error, LaunchError
from lanewise._values.lines import find_caller

_MAX_CONFIGS = 4096
_MOST_RESULTS = 4096
_SCALAR_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float}

# One tuning at a time: two would spoil each other's times, and may well be the same one.
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class TuningWarning(RuntimeWarning):
    """Some of a tuned kernel's configs failed, and were skipped."""


class TuningResult(NamedTuple):
    """What tuning found for one key."""

    key: dict[str, object]
    """An object, a method or a closure is given by its name."""
    device: str
    config: Config
    seconds: tuple[float | None, ...]
    """For each config in order, or None if it failed."""
    from_disk: bool


def _list_failures(failures: Iterable[tuple[Config, Exception]]) -> str:
    return "\n".join(
        f"{config}: {type(error).__name__}\n{textwrap.indent(str(error), '    ')}"
        for config, error in failures
    )


def _tuned_argument(parameter: Parameter, value: object) -> Argument:
    if parameter.kind == "constexpr":
        return Constant(value)
    return ScalarType(_SCALAR_TYPES.get(parameter.kind, type(value)))


class TunedKernel(Kernel):
    """A kernel that takes some of its arguments from the fastest of its configs."""

    def __init__(
        self, kernel: Kernel, configs: Sequence[Config], key: Sequence[str], effort: Effort
    ) -> None:
        super().__init__(
            kernel._definition, kernel._math, kernel._bounds, kernel._implicit_barriers
        )
        self._kernel = kernel
        self._configs = tuple(configs)
        self._key = tuple(key)
        self._effort = effort
        self._results: collections.OrderedDict[str, tuple[int, TuningResult]]
        self._results = collections.OrderedDict()
        self._trusts_disk = True

        self._positions = {each.name: at for at, each in enumerate(self._definition.parameters)}
        named = {name for config in configs for name in config._all_values()}
        # `num_warps` is an argument too, if the kernel has a parameter of that name.
        tuned = {name for name in named if name != "num_warps" or name in self._positions}
        self._check_names(tuned)
        self._tuned = tuned
        self._values = [self._complete(config, tuned) for config in configs]
        warps = [config.num_warps or 0 for config in configs]
        pairs = zip((list(each.items()) for each in self._values), warps, strict=True)
        self._set_configs(list(pairs), [self._positions[name] for name in key])

    @property
    def kernel(self) -> Kernel:
        """The kernel without tuning, whose launches give every argument."""
        return self._kernel

    @property
    def configs(self) -> tuple[Config, ...]:
        """The configs that compete."""
        return self._configs

    @property
    def best_config(self) -> Config | None:
        """The config of the latest launch, or None before the first."""
        position = self._latest_config()
        return self._configs[position] if position >= 0 else None

    @property
    def results(self) -> list[TuningResult]:
        """What has been found for each key so far, the oldest first."""
        return [result for _, result in list(self._results.values())]

    def retune(self) -> None:
        """Makes the next launch for each key time the configs again, whatever is on disk."""
        with _lock:
            self._trusts_disk = False
            self._results.clear()
            self._forget_winners()

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}, tuned among {len(self._configs)} configs>"

    def _read_as_given(self, arguments: list[Argument]) -> Translation:
        return self._kernel._read_as_given(arguments)  # It may be of an alias's dialect.

    def _refuse(self, cause: str, mend: str = "") -> CompileValueError:
        return CompileValueError(cause, find_caller(), mend, self.__name__)

    def _check_names(self, tuned: set[str]) -> None:
        mend = f"Its parameters are: {', '.join(self._positions)}."
        for role, names in (("a config", sorted(tuned, key=str)), ("the key", self._key)):
            for name in names:
                if not isinstance(name, str) or name not in self._positions:
                    raise self._refuse(f"{role} names {name!r:.60}, which is no parameter", mend)
        for name in sorted(tuned):
            if name in self._key:
                raise self._refuse(f"'{name}' is set by the configs, so it cannot be in the key")
            if self._definition.parameters[self._positions[name]].kind == "tensor":
                raise self._refuse(f"'{name}' is a tensor, which a config cannot set")

    def _complete(self, config: Config, tuned: set[str]) -> dict[int, Any]:
        """A value for the position of every tuned parameter."""
        values = {}
        for name in sorted(tuned):
            position = self._positions[name]
            default = self._definition.parameters[position].default
            values[position] = config._all_values().get(name, default)
            if values[position] is MISSING:
                mend = "Give it one in every config, or give the parameter a default."
                raise self._refuse(f"{config} has no value for '{name}'", mend)
        return values

    def _dependencies(self, request: Request) -> list[Dependency]:
        """Of every config, since a helper may be used by only one."""
        found = {}
        for values in self._values:
            arguments = list(request.types)
            for position, value in values.items():
                arguments[position] = _tuned_argument(self._definition.parameters[position], value)
            with contextlib.suppress(Exception):  # Its trial will report it.
                for each in self._read_as_given(arguments).dependencies:
                    found[id(each.holder), each.key] = each
        return list(found.values())

    def _choose(
        self, origin: _core.Origin, device: str, described: list[Described]
    ) -> tuple[int, list[Dependency] | None]:
        """A config's position, and what the choice rests on if it may be used again."""
        if len(self._configs) == 1:
            return 0, []
        named = dict(zip(self._positions, described, strict=True))
        types = [None if name in self._tuned else argument_of(named[name]) for name in named]
        request = Request(origin, device, types, [named[name][-1] for name in self._key])
        _core.sync(device)  # An earlier launch's error is no config's fault.
        dependencies = self._dependencies(request)
        configs = [config._all_values() for config in self._configs]
        problem = identify(self, configs, self._key, request, dependencies)
        name = store.digest(problem)
        with _lock:
            if known := self._results.get(name):
                return known[0], dependencies
            stored = self._load(problem, request)
            record = stored or self._tune(request)
            if record is None:
                return 0, None
            if stored is None:
                store.save(problem, record)
            key = dict(zip(self._key, map(for_the_record, request.key), strict=True))
            config = self._configs[record.winner]
            result = TuningResult(key, request.device, config, record.seconds, stored is not None)
            self._results[name] = record.winner, result
            if len(self._results) > _MOST_RESULTS:
                self._results.popitem(last=False)
            return record.winner, dependencies

    def _load(self, problem: dict[str, Any], request: Request) -> store.Record | None:
        record = store.load(problem) if self._trusts_disk else None
        if record is not None:
            try:
                request.bind(record.winner)
            except Error:  # Another release, or another constexpr, may not allow it.
                return None
        return record

    def _tune(self, request: Request) -> store.Record | None:
        """None if there is nothing to launch, and so nothing to time."""
        outcomes = time_configs(self.__name__, self._configs, request.bind, self._effort)
        if all(isinstance(outcome, EmptyGridError) for outcome in outcomes):
            return None
        pairs = list(zip(self._configs, outcomes, strict=True))
        failures = [(config, error) for config, error in pairs if isinstance(error, Exception)]
        caller = find_caller()
        if len(failures) == len(pairs):
            first = failures[0][1]
            shared = (kind for kind in type(first).__mro__ if issubclass(kind, Error))
            kind = next(
                (each for each in shared if all(isinstance(error, each) for _, error in failures)),
                LaunchError,
            )
            cause = f"all {len(pairs)} configs failed:\n{_list_failures(failures)}"
            raise kind(cause, caller, kernel=self.__name__)
        if failures:
            message = f"tuning '{self.__name__}' skipped {len(failures)} of {len(pairs)} configs:"
            message += f"\n{_list_failures(failures)}"
            warnings.warn_explicit(message, TuningWarning, caller.file, caller.line)
        seconds = tuple(each if isinstance(each, float) else None for each in outcomes)
        return store.Record(
            seconds.index(min(each for each in seconds if each is not None)), seconds
        )


def _as_list(name: str, items: Any, example: str) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        cause = f"{name} must be a list, not {items!r:.60}"
        raise CompileTypeError(cause, find_caller(), f"Write {name}={example}.")
    found = list(itertools.islice(items, _MAX_CONFIGS + 1))
    if len(found) > _MAX_CONFIGS:
        raise CompileValueError(f"{name} has more than {_MAX_CONFIGS} items", find_caller())
    return found


def autotune(
    configs: Iterable[Config],
    key: Iterable[str] = (),
    *,
    warmup: int = 1,
    repeats: int | None = None,
) -> Callable[[Kernel], TunedKernel]:
    """Goes above `@lw.kernel`. The first launch for each key times every config.

    `key` names the parameters whose values, or shapes, may change which config is fastest. Each
    config runs `warmup` times untimed and `repeats` times timed, on copies of what it writes.
    """
    example = "[lw.Config(BLOCK=16), lw.Config(BLOCK=64)]"
    all_configs = _as_list("configs", configs, example)
    names = _as_list("key", key, '["N"]')
    if not all_configs:
        raise CompileValueError("autotune needs at least one config", find_caller())
    for config in all_configs:
        if not isinstance(config, Config):
            cause = f"configs must hold lw.Config objects, not {config!r:.60}"
            raise CompileTypeError(cause, find_caller(), f"Write configs={example}.")
    effort = Effort(check_count("warmup", warmup, 0) or 0, check_count("repeats", repeats, 1))

    def decorate(kernel: Kernel) -> TunedKernel:
        if not isinstance(kernel, Kernel) or isinstance(kernel, TunedKernel):
            cause = f"autotune needs a kernel that is not yet tuned, but got {kernel!r:.60}"
            raise CompileTypeError(cause, find_caller(), "Put @lw.autotune once, above @lw.kernel.")
        return TunedKernel(kernel, all_configs, names, effort)

    return decorate
