"""`@triton.autotune` and `@triton.heuristics`, with the attributes that libraries rely on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lanewise.compat.triton import _search, knobs
from lanewise.compat.triton.runtime.errors import (
    AutotunerError,
    OutOfResources as OutOfResources,
    PTXASError as PTXASError,
)
from lanewise.compat.triton.runtime.jit import KernelInterface

_GPU_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")


class Config:
    """Values for some of a kernel's parameters. The options for a GPU change nothing here."""

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
        ir_override: str | None = None,
    ) -> None:
        self.kwargs, self.pre_hook = kwargs, pre_hook
        self.num_warps, self.num_stages, self.num_ctas = num_warps, num_stages, num_ctas
        self.maxnreg, self.ir_override = maxnreg, ir_override

    def all_kwargs(self) -> dict[str, Any]:
        own = vars(self)
        return self.kwargs | {name: own[name] for name in _GPU_OPTIONS if own[name] is not None}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        return f"<Config {self}>"

    def __hash__(self) -> int:
        return hash((frozenset(self.all_kwargs()), self.num_warps, self.num_stages))

    def __eq__(self, other: object) -> bool:
        is_like = isinstance(other, Config) and self.pre_hook == other.pre_hook
        return is_like and self.all_kwargs() == other.all_kwargs()  # type: ignore[attr-defined]


class Autotuner(KernelInterface[Any]):
    """Trials run on copies of what the kernel writes, so `restore_value` has nothing to undo."""

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config] | None,
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None,
        restore_value: Sequence[str] | None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: object = None,
        rep: object = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = self.base_fn = fn
        while not inspect.isfunction(self.base_fn):
            self.base_fn = self.base_fn.fn
        self.arg_names, self.keys, self.configs = arg_names, key, configs or [Config({})]
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.cache_results, self.do_bench = cache_results, do_bench
        self.reset_to_zero, self.restore_value = (
            list(reset_to_zero or ()),
            list(restore_value or ()),
        )
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        self.pre_hook = pre_hook or self._reset
        self.post_hook = post_hook or (lambda kwargs, exception: None)
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model, self.configs_top_k = pruning.get("perf_model"), pruning.get("top_k", 1.0)
        self.nargs: dict[str, Any] = {}
        self.configs_timings: dict[Config, list[float]] = {}

    def _reset(self, kwargs: Mapping[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if hasattr(tensor := kwargs[name], "zero_"):
                tensor.zero_()
            elif tensor is not None:
                tensor[...] = 0

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Config]:
        return self._prune(self.nargs, kwargs)

    def _prune(self, nargs: dict[str, Any], kwargs: Mapping[str, Any]) -> list[Config]:
        configs = list(self.configs)
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, nargs, **kwargs) or ())
        if not configs:
            raise AutotunerError(f"early_config_prune leaves '{self.base_fn.__name__}' no config")
        if model := self.perf_model:
            count = self.configs_top_k
            count = int(len(self.configs) * count) if isinstance(count, float) else count
            if len(configs) > count:
                configs.sort(key=lambda each: model(**nargs | dict(kwargs) | each.all_kwargs()))
                del configs[max(count, 1) :]
        return configs

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        nargs = self.nargs = dict(zip(self.arg_names, args, strict=False))
        try:
            given = nargs | {name: each for name, each in kwargs.items() if name in self.arg_names}
            dtypes = [str(each.dtype) for each in given.values() if hasattr(each, "dtype")]
            key = (*[given[name] for name in self.keys if name in given], *dtypes)
            if (config := self.cache.get(key)) is None:
                configs = self._prune(nargs, kwargs)
                config, self.configs_timings = _search.search(self, configs, key, args, kwargs)
                self.cache[key] = config
                self.pre_hook(nargs | kwargs | config.all_kwargs(), reset_only=True)
                if knobs.autotuning.print:
                    print(f"autotuning {self.base_fn.__name__} for {key} chose {config}")
            return config
        finally:
            self.nargs = {}

    def run(self, *args: Any, **kwargs: Any) -> Any:
        config = self._choose(args, kwargs) if len(self.configs) > 1 else self.configs[0]
        self.best_config, values = config, config.all_kwargs()
        if repeated := config.kwargs.keys() & kwargs.keys():
            raise ValueError(f"the configs set {', '.join(sorted(repeated))}, so the launch cannot")
        if config.pre_hook is not None:
            config.pre_hook(dict(zip(self.arg_names, args, strict=False)) | kwargs | values)
        return self.fn.run(*args, **kwargs | values)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        configs = self._prune(dict(zip(self.arg_names, args, strict=False)), kwargs)
        return [self.fn.warmup(*args, **kwargs | each.all_kwargs()) for each in configs]


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: object = None,
    rep: object = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """The first launch for each key times the configs, for as long as its budget lasts."""
    hooks = reset_to_zero, restore_value, pre_hook, post_hook, prune_configs_by
    timing = warmup, rep, use_cuda_graph, do_bench, cache_results
    return lambda fn: Autotuner(fn, fn.arg_names, configs, key, *hooks, *timing)


class Heuristics(KernelInterface[Any]):
    def __init__(
        self, fn: Any, arg_names: Sequence[str], values: Mapping[str, Callable[[Any], object]]
    ) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self.arg_names, args, strict=False)) | kwargs
        for name, function in self.values.items():
            kwargs[name] = given[name] = function(given)
        return self.fn.run(*args, **kwargs)


def heuristics(values: Mapping[str, Callable[[Any], object]]) -> Callable[[Any], Heuristics]:
    """Each function gives a parameter its value, from the other arguments."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
