"""The reading half of the format: what a payload calls to make its objects."""

from __future__ import annotations

import functools
import importlib
import inspect
import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from types import CellType, FunctionType
from typing import Any

from lanewise import _core
from lanewise._launch.fused import FusedFunction, make_fused
from lanewise._launch.kernel import Kernel, kernel as make_kernel
from lanewise._reader import matching
from lanewise._tuning import Config, TunedKernel, autotune
from lanewise._values.errors import PINNED_SOURCE, Excerpt


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, shared: Sequence[object]) -> None:
        super().__init__(io.BytesIO(payload))
        self._shared = shared

    def persistent_load(self, position: Any) -> object:
        if position not in range(len(self._shared)):
            raise pickle.UnpicklingError("the pickled kernel is damaged")
        return self._shared[position]


def load(payload: bytes, shared: Sequence[object]) -> Any:
    return _Unpickler(payload, shared).load()


def public_name(name: str) -> Any:
    """`lanewise.<name>`, which stays where it is in every release."""
    found: Any = _core.hooks.package
    for part in name.split("."):
        found = getattr(found, part)
    return found


def make_function(fields: Mapping[str, Any]) -> FunctionType:
    """A function without its globals and closure yet, since those may refer back to it."""
    lines = Excerpt([""] * (fields["line"] - 1) + fields["text"].split("\n"))
    node = matching.parse_function(lines, fields["line"] - 1, fields["is_lambda"])
    if node is None:
        raise pickle.UnpicklingError(f"this Python cannot parse the source of {fields['qualname']}")
    code = matching.compile_function(
        node, fields["file"], fields["free_names"], postpones=fields["postpones"]
    )
    scope = {"__name__": fields["module"], PINNED_SOURCE: lines}
    cells = tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, scope, fields["name"], fields["defaults"], cells)
    function.__kwdefaults__ = fields["keyword_defaults"]
    function.__qualname__ = fields["qualname"]
    return function


def fill_function(function: FunctionType, state: Mapping[str, Any]) -> None:
    for name in state["submodules"]:
        importlib.import_module(name)
    function.__globals__.update(state["globals"])
    function.__dict__.update(state["attributes"])
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in state["closure"]:
            cell.cell_contents = state["closure"][name]


def build_cached(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    cached: Callable[..., Any] = functools.lru_cache(**options)(function)
    return cached


def build_kernel(
    function: FunctionType, annotations: dict[str, object], options: Mapping[str, Any]
) -> Kernel:
    inner = inspect.unwrap(function)
    inner.__annotations__ = inner.__annotations__ or annotations
    made: Kernel = make_kernel(function, **options)
    return made


def build_tuned(
    kernel: Kernel, configs: Sequence[Mapping[str, Any]], options: Mapping[str, Any]
) -> TunedKernel:
    return autotune(map(Config, configs), **options)(kernel)


def build_fused(
    function: Callable[..., Any], annotations: dict[str, object], options: Mapping[str, Any]
) -> FusedFunction:
    return make_fused(function, None, options["math"], annotations=annotations)
