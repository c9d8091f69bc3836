"""What a library may do with a number that it is given, for the taint analysis."""

from __future__ import annotations

import io
import sys
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from lanewise._values.references import is_library, package_in

# These keep no number of their own accord, and read none from outside, except under these names.
CLOSED = frozenset(
    """argparse bisect builtins cmath collections contextlib copy dataclasses functools heapq
    itertools lanewise math numpy operator random statistics sys time torch tqdm types
    typing""".split()
)
_NATIVE_HALVES = "_bisect _collections _functools _heapq _operator _random _statistics".split()
_OPEN_NAMES = frozenset(
    """open input eval exec globals load loadtxt genfromtxt fromfile memmap save savez savetxt
    savez_compressed tofile dump""".split()
)
SHOWING = ("logging", "tqdm")  # They store in no object of the user's.
_METHODS = (MethodType, BuiltinMethodType)


def home_of(value: Any) -> str:
    """The package of a module, a function, a class or an object's class."""
    kind = type(value)
    if kind is MethodType:
        return home_of(value.__func__)
    if issubclass(kind, ModuleType):
        return package_in(vars(value))
    is_named = issubclass(kind, type) or kind in (FunctionType, BuiltinMethodType)
    home = (is_named and value.__module__) or getattr(kind, "__module__", "")
    return "builtins" if home in _NATIVE_HALVES else str(home).partition(".")[0]


def name_of(callee: Any) -> str:
    return str(callee.__name__) if type(callee) in (FunctionType, *_METHODS) else ""


def is_open(value: object, name: str = "") -> bool:
    """Whether it is a library's, and may keep a number or fetch one from somewhere."""
    home = home_of(value)
    is_closed = home in CLOSED and _OPEN_NAMES.isdisjoint((name, name_of(value)))
    return is_library(home) and not is_closed


def wrappers_of(callees: list[Any]) -> list[Any]:
    """The libraries' objects among or behind them, which may call or store in all they hold."""
    behind = (each.__self__ if type(each) in _METHODS else each for each in callees)
    found = (each for each in behind if is_open(each) or type(each) is partial)
    return [each for each in found if home_of(each) not in SHOWING]


def is_stdout_redirected() -> bool:
    name = getattr(sys.stdout, "name", "<")
    return isinstance(sys.stdout, io.StringIO) or not str(name).startswith(("<", "stdout"))
