"""What a library may do with a number that it is given, for the taint analysis.

A library is *open* unless it is listed here: it may keep a number, and give one back later.
"""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import sys
from collections.abc import Iterable
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from lanewise._values.references import is_library, own_attributes, package_in

# These keep no number of their own accord, and read none from outside, except under these names.
CLOSED = frozenset(
    """argparse bisect builtins cmath collections contextlib copy dataclasses functools heapq
    itertools lanewise math numpy operator random statistics sys time torch tqdm types
    typing""".split()
)
_OPEN_NAMES = frozenset({"open", "input", "eval", "exec", "globals"})
_NATIVE_HALVES = "_bisect _collections _functools _heapq _operator _random _statistics".split()

# Of NumPy and PyTorch, only these modules and names are closed.
_COMPUTING_MODULES = (
    *map(
        "numpy.{}".format,
        """core.arrayprint core.einsumfunc core.fromnumeric core.function_base core.numeric
        core.shape_base fft lib.arraypad lib.arraysetops lib.function_base lib.histograms
        lib.index_tricks lib.nanfunctions lib.polynomial lib.shape_base lib.stride_tricks
        lib.twodim_base lib.type_check lib.ufunclike linalg polynomial random""".split(),
    ),
    *map(
        "torch.{}".format,
        """C.fft C.linalg C.nn C.special autograd distributions functional nn.functional nn.init
        nn.modules nn.parameter nn.utils optim random tensor utils.data.dataloader
        utils.data.dataset utils.data.sampler""".split(),
    ),
)
_COMPUTING_NAMES = frozenset(
    """Generator Size Tensor all any arange argmax argmin argpartition argsort array as_tensor
    asanyarray asarray ascontiguousarray asfortranarray astype bincount byteswap can_cast cat choose
    clip compress concat concatenate conj conjugate copy copyto cumprod cumsum device diagonal dot
    dtype dumps empty empty_like errstate eye fill finfo flatten from_dlpack from_numpy frombuffer
    fromiter full full_like iinfo inner is_tensor item lexsort linspace logspace max mean min
    ndarray ndenumerate ndindex nditer nonzero normal ones ones_like packbits partition poly1d prod
    promote_types put putmask rand rand_like randint randn randn_like randperm ravel
    ravel_multi_index repeat require reshape resize result_type round searchsorted setflags sort
    squeeze stack std sum swapaxes take tensor tobytes tolist trace transpose unpackbits
    unravel_index var vdot vectorize view where zeros zeros_like""".split()
)
_COMPUTING_CLASSES = (np.dtype, np.generic, np.ufunc)

SHOWING = ("logging", "tqdm")  # They store in nothing that a call is given.
_LISTENING = "buffer filters formatter handlers logger parent queue stream target".split()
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
    is_named = type(callee) in (FunctionType, MethodDescriptorType, *_METHODS)
    return str(callee.__name__) if is_named else ""


def is_file(value: Any) -> bool:
    """Also a path, and an array that is mapped from a file."""
    if issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ())):
        with contextlib.suppress(RuntimeError):  # A sparse one has no storage.
            return bool(getattr(value.untyped_storage(), "filename", None))
    while issubclass(type(value), np.ndarray | memoryview):
        value = value.obj if type(value) is memoryview else value.base
    return issubclass(type(value), (io.IOBase, os.PathLike, mmap.mmap))


def is_open_method(name: str) -> bool:
    """Of a NumPy array."""
    is_method = type(vars(np.ndarray).get(name)) is MethodDescriptorType
    return is_method and name not in _COMPUTING_NAMES and not name.startswith("__")


def _only_computes(value: Any, home: str) -> bool:
    """For something of NumPy's or PyTorch's."""
    value = value.__func__ if type(value) is MethodType else value
    if issubclass(type(value), ModuleType | np.ndarray):
        return not is_file(value)
    value = own_attributes(value).get("__wrapped__", value)
    named = value if name_of(value) or issubclass(type(value), type) else type(value)
    module = named.__globals__["__name__"] if type(named) is FunctionType else named.__module__
    return (
        named.__name__ in _COMPUTING_NAMES
        or str(module).replace("._", ".").startswith(_COMPUTING_MODULES)
        or (issubclass(type(named), type) and issubclass(named, _COMPUTING_CLASSES))
        or (
            home == "torch"
            and type(named) is BuiltinMethodType
            and hasattr(sys.modules[home].Tensor, named.__name__)
        )
    ) and not is_file(value)


def is_open(value: object, name: str = "") -> bool:
    """`name` is the one by which it is reached, or that of a method that is called on it."""
    if not is_library(home := home_of(value)):
        return False
    if home in ("numpy", "torch"):
        return is_open_method(name) or not _only_computes(value, home)
    return home not in CLOSED or is_file(value) or name_of(value) in _OPEN_NAMES


def wrappers_of(callees: list[Any]) -> list[Any]:
    """The libraries' objects among or behind them, which may call or store in all they hold."""
    behind = (each.__self__ if type(each) in _METHODS else each for each in callees)
    found = (each for each in behind if is_open(each) or type(each) is partial)
    return [each for each in found if home_of(each) not in SHOWING]


def listeners_of(loggers: Iterable[object]) -> list[Any]:
    """All to which `logging` may hand a record or its text, but for its own objects and files."""
    logging: Any = sys.modules.get("logging")
    if not hasattr(logging, "root"):
        return []
    pending = [*loggers, logging.root, logging.getLogRecordFactory()]
    pending += (each() for each in logging._handlerList)
    found: dict[int, Any] = {}
    while pending:
        if id(each := pending.pop()) in found:
            continue
        found[id(each)] = each
        if issubclass(type(each), logging.Filterer | logging.LoggerAdapter):
            # The user's own methods are followed, and another library's are not.
            is_foreign = (home := home_of(each)) != "logging" and is_library(home)
            for name, value in own_attributes(each).items():
                if is_foreign or name in _LISTENING or callable(value):
                    pending += value if name in ("filters", "handlers") else [value]
    return [
        each
        for each in found.values()
        if (home := home_of(each)) != "logging" and not (is_library(home) and is_file(each))
    ]


def is_stdout_redirected() -> bool:
    name = getattr(sys.stdout, "name", "<")
    return isinstance(sys.stdout, io.StringIO) or not str(name).startswith(("<", "stdout"))
