"""What a call does, as far as that is known before it runs. Python code is observed as it runs."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lanewise._arrays.containers import replace_parts
from lanewise._arrays.function import ArrayFunction
from lanewise._arrays.libraries import example_of, is_torch_tensor
from lanewise._observer import accesses, kinds, purity
from lanewise._observer.guards import is_plain_key
from lanewise._observer.kinds import MISSING, kind_of, package_of
from lanewise._observer.watch import Use, Watch

UNOBSERVED_PACKAGES = ("numpy", "jax", "jaxlib")
"""Their Python is judged by the function that is called, as native code is."""

_NOT_THE_USERS = ("lanewise", *UNOBSERVED_PACKAGES)
_PURE = purity.KEEPING | purity.OPENING | purity.PAIRING | purity.ITERATING | purity.READING
_APPENDERS = ("append", "extend", "__iadd__")
_TAKE_MEMBERS = ("extend", "extendleft", "update", "__init__", "__iadd__")


def _name_of(callee: object) -> str:
    return str(getattr(callee, "__name__", type(callee).__name__))


def _home_of(callee: Any) -> str:
    """The package that defines it."""
    if isinstance(callee, FunctionType):
        return str(callee.__globals__.get("__name__")).partition(".")[0]
    return "numpy" if isinstance(callee, np.ufunc) else package_of(callee)


def _is_array_function(callee: Any) -> bool:
    """Whether it is one of NumPy's or PyTorch's pure functions."""
    if isinstance(callee, np.ufunc) or (
        isinstance(callee, type) and issubclass(callee, np.generic)
    ):
        return True
    module = str(getattr(callee, "__module__", None))
    is_core = module in ("numpy", "torch") or module.startswith(("numpy._core", "numpy.lib"))
    return is_core and _name_of(callee) in purity.ARRAY_FUNCTIONS


def _may_be_called_unseen(callee: Any) -> bool:
    """Whether native code may call it, with arguments that have been read whole."""
    if isinstance(callee, MethodType):
        return _may_be_called_unseen(callee.__func__)
    if isinstance(callee, functools.partial):
        holds_values = all(kind_of(each) is kinds.VALUE for each in callee.keywords.values())
        holds_values &= all(kind_of(each) is kinds.VALUE for each in callee.args)
        return isinstance(callee.func, FunctionType) or (
            holds_values and _may_be_called_unseen(callee.func)
        )
    if id(callee) in _PURE or isinstance(callee, ArrayFunction) or _is_array_function(callee):
        return True
    if isinstance(callee, type):
        return kinds.native_base(callee) in (object, tuple) and _home_of(callee) != "numpy"
    if isinstance(callee, FunctionType):
        return _home_of(callee) not in UNOBSERVED_PACKAGES
    return _kind_of_owner(callee) is kinds.VALUE and not _name_of(callee).startswith("format")


def is_observed(callee: object) -> bool:
    """Whether it is Python code that sees its arguments under the observer's eyes."""
    function = callee.__func__ if isinstance(callee, MethodType) else callee
    if isinstance(function, ArrayFunction):
        return not function._is_built_in
    return isinstance(function, FunctionType) and _home_of(function) not in _NOT_THE_USERS


def is_special(callee: object) -> bool:
    """Whether it matters which of its arguments is which."""
    is_method = isinstance(callee, kinds.NATIVE_METHODS) and id(callee) not in _PURE
    return id(callee) in _SPECIAL or isinstance(callee, kinds.CachedFunction) or is_method


def _kind_of_owner(method: Any) -> kinds.Kind | None:
    if hasattr(method, "__objclass__"):
        return kinds.kind_of_class(method.__objclass__)
    owner = getattr(method, "__self__", None)
    return None if owner is None or isinstance(owner, type | ModuleType) else kind_of(owner)


def _only_hands_on(watch: Watch, method: Any) -> bool:
    """Whether it is a container's method, such as `table.get`, with no effect beyond the call."""
    if not isinstance(method, kinds.NATIVE_METHODS) or not hasattr(method, "__self__"):
        return False
    owner = method.__self__
    is_own = not watch.outlives_call(owner) and not watch.loops.is_older(owner)
    names = ("get", "__getitem__", "__contains__", *(("pop", "append") if is_own else ()))
    return kind_of(owner) is kinds.CONTAINER and _name_of(method) in names


def read(watch: Watch, values: Iterable[object], is_library: bool = False) -> None:
    """Native code that has no effect may read all that is in them, and call what is callable."""
    watch.current.use = Use.READ
    for part in watch.parts(values):
        kind = kind_of(part)
        if kind is kinds.CALLABLE:
            if isinstance(part, type):
                watch.guards.cls(part)
            if _only_hands_on(watch, part):
                read(watch, [part.__self__])
            elif not _may_be_called_unseen(part):
                watch.give_values_for_sizes()
                owner = getattr(part, "__self__", None)
                watch.expose(f"has other code call {_name_of(part)}", [*values, owner])
        elif is_library and kind in (kinds.ARRAY, kinds.TENSOR):
            watch.guards.mark(part if kind is kinds.TENSOR else None)
            watch.read_array(part, may_write=True)
        elif kind is not kinds.CONTAINER:
            watch.open(part)


def _unknown(watch: Watch, callee: object, values: Sequence[object], name: str = "") -> None:
    """NumPy and PyTorch refuse a stand-in in their own words."""
    is_library = _home_of(callee) in ("numpy", "torch")
    watch.give_values_for_sizes()
    watch.expose(f"calls {name or _name_of(callee)}", [callee, *values], is_library)
    watch.current.with_result(watch.guards.mark)


def call(watch: Watch, callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    values = [*arguments, *keywords.values()]
    special = _SPECIAL.get(id(callee))
    if special is not None:
        if not special(watch, arguments, keywords):
            _unknown(watch, callee, values)
    elif isinstance(callee, MethodType):
        call(watch, callee.__func__, [callee.__self__, *arguments], keywords)
    elif isinstance(callee, ArrayFunction):
        if callee._is_built_in:
            watch.hand_over(values)
    elif id(callee) in _PURE:
        _call_pure(watch, callee, arguments, values)
    elif isinstance(callee, (FunctionType, type)) and _home_of(callee) == "lanewise":
        watch.hand_over(values)
    elif _is_array_function(callee):
        _call_array_function(watch, _name_of(callee), arguments, keywords, _home_of(callee))
    elif isinstance(callee, FunctionType):
        if _home_of(callee) in UNOBSERVED_PACKAGES:
            _unknown(watch, callee, values)
    elif isinstance(callee, kinds.NATIVE_METHODS):
        _call_native(watch, callee, arguments, keywords)
    elif kinds.is_written_in_python(type(callee), "__call__"):
        accesses.load_attribute(watch, callee, "__call__")
        method = kinds.class_attribute(type(callee), "__call__")
        call(watch, method, [callee, *arguments], keywords)
    elif isinstance(callee, type):
        _construct(watch, callee, values)
    elif isinstance(callee, functools.partial):
        watch.open(callee.keywords)
        call(watch, callee.func, [*callee.args, *arguments], {**callee.keywords, **keywords})
    elif isinstance(callee, kinds.CachedFunction) and not keywords:
        _call_cached(watch, callee, arguments)
    elif isinstance(callee, operator.itemgetter):
        read(watch, values)
    elif isinstance(kinds.class_attribute(type(callee), "__call__"), ArrayFunction):
        watch.guards.instance(callee)
    elif (
        _name_of(callee) != "is_contiguous" or not values or kind_of(values[0]) is not kinds.TENSOR
    ):
        _unknown(watch, callee, values)


def _call_pure(watch: Watch, callee: Any, arguments: Sequence[Any], values: list[Any]) -> None:
    if callee is len and len(values) == 1 and kind_of(values[0]) is kinds.ARRAY:
        accesses.load_attribute(watch, values[0], "shape")
    elif id(callee) in purity.OPENING and (callee is not iter or len(values) == 1):
        for value in arguments[:1] if callee is next else arguments:
            watch.open(value)
    elif id(callee) in purity.PAIRING:
        _take_pairs(watch, arguments)
    elif callee is map and arguments and is_observed(arguments[0]):
        for value in arguments[1:]:
            watch.open(value)
    elif callee is map and arguments and _only_hands_on(watch, arguments[0]):
        for value in (arguments[0].__self__, *arguments[1:]):
            watch.open(value)
    elif callee is functools.reduce and len(arguments) > 1 and is_observed(arguments[0]):
        watch.open(arguments[1])
    elif id(callee) not in purity.KEEPING:
        for position, value in enumerate(values):
            if id(callee) in purity.ITERATING and type(value) is dict:
                watch.open(value)
                values[position] = list(value)
        read(watch, values)


def _take_pairs(watch: Watch, arguments: Sequence[Any]) -> None:
    for value in arguments:
        watch.open(value)
        if kind_of(value) is kinds.CONTAINER and not isinstance(value, dict):
            for pair in kinds.members_of(value):
                watch.open(pair)
    watch.current.use = Use.OPEN


def _construct(watch: Watch, cls: type, values: Sequence[object]) -> None:
    watch.guards.cls(cls)
    base = kinds.native_base(cls)
    if _home_of(cls) in UNOBSERVED_PACKAGES or not (
        id(base) in _PURE or issubclass(cls, Exception)
    ):
        _unknown(watch, cls, values)
    elif base is not object and not kinds.is_written_in_python(cls, _filling_method(base)):
        read(watch, values)


def _filling_method(base: type) -> str:
    """The one through which a native class takes its contents."""
    is_fixed = kinds.kind_of_class(base) is kinds.VALUE or base in (tuple, frozenset)
    return "__new__" if is_fixed else "__init__"


def _call_cached(watch: Watch, callee: Any, arguments: Sequence[Any]) -> None:
    """What it gives is kept in its cache, and so outlives the call."""
    watch.give_values_for_sizes()
    values = [each._value() if kind_of(each) is kinds.SIZE else each for each in arguments]
    if not all(is_plain_key(each) or kind_of(each) is kinds.VALUE for each in values):
        _unknown(watch, callee, values)
        return
    parameters = callee.cache_parameters()

    def keep(result: object) -> None:
        if any(kind_of(part) is kinds.STAND_IN for part in watch.parts([result])):
            callee.cache_clear()
            watch.refuse(
                f"the cache of {_name_of(callee)} would keep an array that is being traced",
                "Call it once before the fused function, or drop the cache.",
            )
        if result is not MISSING and parameters["maxsize"] != 0:
            watch.guards.result(callee, *values)

    watch.current.with_result(keep)


def _call_array_function(
    watch: Watch, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], library: str
) -> None:
    """A pure function of NumPy's or PyTorch's, or a method with its array first."""
    watch.give_values_for_sizes()
    first = arguments[0] if arguments else None
    others = [*arguments[1:], *keywords.values()]
    if library == "torch":
        watch.guards.result(sys.modules["torch"].get_default_dtype)
    if name in purity.ARRAY_VIEWS and kind_of(first) is kinds.ARRAY:
        read(watch, others, is_library=True)
        accesses.take_view(watch, first)
        return
    read(watch, [first, *others], is_library=True)
    for target in watch.parts([keywords.get("out")]):
        if kind_of(target) is kinds.ARRAY:
            watch.write_array(target)


def _call_native(
    watch: Watch, callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    name, owner = _name_of(callee), getattr(callee, "__self__", None)
    if name in purity.TORCH_SETTINGS and _home_of(callee) == "torch" and not arguments:
        watch.guards.result(callee)
    elif name in ("__new__", "from_iterable", "fromkeys") and id(owner) in _PURE:
        if name == "__new__" and owner in (object, tuple):
            for value in arguments[1:]:
                watch.open(value)
        else:
            read(watch, arguments)
    elif hasattr(callee, "__objclass__") and not hasattr(callee, "__self__") and arguments:
        _call_method(watch, callee, arguments[0], arguments[1:], keywords)
    elif owner is not None and not isinstance(owner, ModuleType):
        _call_method(watch, callee, owner, arguments, keywords)
    else:
        _unknown(watch, callee, [*arguments, *keywords.values()])


def _call_method(
    watch: Watch, method: Any, owner: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    name, kind = _name_of(method), kind_of(owner)
    values = [*arguments, *keywords.values()]
    names_attribute = bool(arguments) and type(arguments[0]) is str
    if name == "__getattribute__" and names_attribute:
        accesses.load_attribute(watch, owner, arguments[0])
    elif name in ("__setattr__", "__delattr__") and names_attribute:
        accesses.store_attribute(watch, owner, arguments[0], (*arguments, MISSING)[1])
    elif kind is kinds.CONTAINER:
        _call_on_container(watch, name, owner, arguments, values)
    elif kind is kinds.ARRAY and name in purity.ARRAY_FACTS:
        accesses.load_attribute(watch, owner, "shape")
    elif kind is kinds.ARRAY or isinstance(owner, np.generic | np.ufunc):
        library = "torch" if is_torch_tensor(owner) else "numpy"
        if name in purity.ARRAY_FUNCTIONS:
            _call_array_function(watch, name, [owner, *arguments], keywords, library)
        else:
            if kind is kinds.ARRAY and (
                name.endswith("_") != name.endswith("__") or name == "fill"
            ):
                watch.write_array(owner)
            _unknown(watch, np.ndarray, [owner, *values], name)
    elif kind is kinds.VIEW and name in ("get", *purity.CONTAINER_OPENERS):
        watch.open(owner)
    elif kind is kinds.ITERATOR:
        watch.open(owner)
    elif name == "__init__" and kind is kinds.OBJECT and not watch.outlives_call(owner):
        pass
    elif name == "__call__" and isinstance(owner, type):
        _construct(watch, owner, values)
    elif kinds.kind_of_class(kinds.native_base(type(owner))) is kinds.VALUE and not (
        name.startswith("format") and not all(map(_is_simple, values))
    ):
        read(watch, values)
    else:
        _unknown(watch, method, [owner, *values], f"{type(owner).__name__}.{name}")


def _is_simple(value: object) -> bool:
    """A format may name attributes, which anything else may have."""
    if type(value) is tuple:
        return all(map(_is_simple, value))
    return kind_of(value) in (kinds.VALUE, kinds.SIZE)


def _call_on_container(
    watch: Watch, name: str, container: Any, arguments: Sequence[Any], values: Sequence[Any]
) -> None:
    key, value = (*arguments, None, None)[:2]
    is_dict = isinstance(container, dict)
    if name == "__getitem__":
        accesses.load_item(watch, container, key, read)
    elif name in ("__setitem__", "__delitem__"):
        accesses.store_item(watch, container, key, value if name == "__setitem__" else MISSING)
    elif is_dict and name in ("get", "__contains__"):
        accesses.look_up(watch, container, key)
    elif is_dict and name == "setdefault":
        accesses.look_up(watch, container, key)
        if not dict.__contains__(container, key):
            accesses.store_item(watch, container, key, value)
    elif name in purity.CONTAINER_OPENERS:
        watch.open(container)
    elif name in purity.CONTAINER_READERS or name == "__contains__":
        read(watch, [container, *values])
    else:
        if name in _TAKE_MEMBERS:
            if is_dict:
                _take_pairs(watch, arguments)
            else:
                watch.open(key)
        elif name not in ("append", "appendleft", "insert", "pop", "add"):
            read(watch, [container, *values] if name in ("sort", "remove") else values)
        if not isinstance(container, tuple | frozenset | slice):
            accesses.extend(watch, container, is_at_end=name in _APPENDERS)


# Each gives false if it does not understand this call.
_Special = Callable[[Watch, Sequence[Any], Mapping[str, Any]], bool]


def _ask_class(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """`type` and `isinstance` get an example of what a stand-in or a size stands for."""
    if not 1 <= len(arguments) <= 2:
        return False
    subject = arguments[0]
    if kind_of(subject) in (kinds.STAND_IN, kinds.SIZE):
        # A program that names the stand-ins' own class, as an alias's may, means that.
        named = arguments[1:] and arguments[1]
        classes = named if isinstance(named, tuple) else (named,)
        if not any(isinstance(each, type) and each is type(subject) for each in classes):
            watch.current.substitute(subject, example_of(subject))
    elif kind_of(subject) in (kinds.OBJECT, kinds.CONTAINER):
        if type(subject) is not kinds.native_base(type(subject)):
            watch.guards.instance(subject)
    return True


def _get_attribute(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if len(arguments) < 2 or type(arguments[1]) is not str:
        return False
    accesses.load_attribute(watch, arguments[0], arguments[1])
    return True


def _has_attribute(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if arguments and kind_of(arguments[0]) in (kinds.STAND_IN, kinds.SIZE):
        return _ask_class(watch, arguments[:1], keywords)
    return _get_attribute(watch, arguments, keywords)


def _set_attribute(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if len(arguments) < 2 or type(arguments[1]) is not str:
        return False
    assign_attribute(watch, arguments[0], arguments[1], (*arguments, MISSING)[2])
    return True


def assign_attribute(watch: Watch, holder: object, name: str, value: object) -> None:
    if kinds.is_written_in_python(
        type(holder), "__delattr__" if value is MISSING else "__setattr__"
    ):
        watch.guards.instance(holder)
    else:
        accesses.store_attribute(watch, holder, name, value)


def _list_attributes(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    return bool(arguments) and _get_attribute(watch, (arguments[0], "__dict__"), keywords)


def _identify(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    for value in arguments:
        if not watch.guards.is_outer(value):
            watch.obstruct("takes the id of an object that the next call will not share")
    return True


def _print(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """An array's elements are printed once they are known, and all later lines wait for them."""
    if watch.loops.open:
        watch.refuse_in_loop("calls print")

    def is_stand_in(part: object) -> bool:
        return kind_of(part) is kinds.STAND_IN

    def text_or_copy(value: object) -> object:
        copied = replace_parts(value, is_stand_in, lambda part: part._snapshot())
        return str(value) if copied is value else copied

    def print_later(*values: object, **options: Any) -> None:
        options["file"] = options.get("file") or sys.stdout
        watch.prints.append((list(map(text_or_copy, values)), options))

    if not watch.prints and not any(map(is_stand_in, watch.parts(arguments))):
        watch.obstruct("calls print")
        read(watch, arguments, is_library=True)
        return True
    if not any(each is print for each in watch.current.operands()):
        return False
    watch.obstruct("calls print")
    read(watch, arguments, is_library=True)
    watch.current.substitute(print, print_later)
    return True


_SPECIAL: dict[int, _Special] = {
    id(type): _ask_class,
    id(isinstance): _ask_class,
    id(getattr): _get_attribute,
    id(hasattr): _has_attribute,
    id(setattr): _set_attribute,
    id(delattr): _set_attribute,
    id(vars): _list_attributes,
    id(id): _identify,
    id(print): _print,
}
