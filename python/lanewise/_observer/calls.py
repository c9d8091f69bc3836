"""What a call does, as far as that is known before it runs. Python code is observed as it runs."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lanewise._arrays.function import ArrayFunction
from lanewise._observer import accesses, kinds, purity
from lanewise._observer.guards import is_plain_key
from lanewise._observer.kinds import MISSING, kind_of
from lanewise._observer.purity import home_of, name_of
from lanewise._observer.reading import only_hands_on, read
from lanewise._observer.watch import Use, Watch
from lanewise._tracer import modes
from lanewise._tracer.libraries import (
    Foreign,
    check_borrowing,
    example_of,
    is_borrowed,
    is_torch_tensor,
)
from lanewise._tracer.torch_size import TorchSize
from lanewise._values.containers import replace_parts
from lanewise._values.errors import CompileTypeError
from lanewise._values.lines import print_unobserved

_APPENDERS = ("append", "extend", "__iadd__")
_TAKE_KEY = ("add", "discard", "remove", "pop", "move_to_end")
_TAKE_MEMBERS = ("extend", "extendleft", "update", "__init__", "__iadd__")


def _special(callee: object) -> _Special | None:
    """Tests often put a mock in the place of `print`, so that one is not in the table."""
    is_print = callee is print and isinstance(callee, BuiltinFunctionType)
    return _print if is_print else _SPECIAL.get(id(callee))


def is_special(callee: object) -> bool:
    """Whether it matters which of its arguments is which."""
    is_method = isinstance(callee, kinds.NATIVE_METHODS) and id(callee) not in purity.ALL
    return bool(_special(callee)) or isinstance(callee, kinds.CachedFunction) or is_method


def _unknown(watch: Watch, callee: object, values: Sequence[object], name: str = "") -> None:
    watch.give_values_for_sizes()
    watch.expose(f"calls {name or name_of(callee)}", [callee, *values], callee)
    watch.current.afterwards.append(watch.take_result)


def call(watch: Watch, callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    values = [*arguments, *keywords.values()]
    special = _special(callee)
    if special is not None:
        if not special(watch, arguments, keywords):
            _unknown(watch, callee, values)
    elif isinstance(callee, MethodType):
        call(watch, callee.__func__, [callee.__self__, *arguments], keywords)
    elif isinstance(callee, ArrayFunction):
        if callee._is_built_in:
            watch.hand_over(values)
    elif id(callee) in purity.ALL:
        _call_pure(watch, callee, arguments, values)
    elif isinstance(callee, (FunctionType, type)) and home_of(callee) == "lanewise":
        if values[1:] and arguments and isinstance(arguments[0], Foreign):
            _check_arguments(watch, callee, arguments, keywords)
        watch.hand_over(values)
    elif purity.is_dispatched(callee) and watch.has_stand_ins(values):
        watch.hand_over(values)  # NumPy leaves the call to the stand-in.
    elif purity.is_array_function(callee):
        watch.refuse_stand_ins(callee, name_of(callee), values)
        if isinstance(callee, np.ufunc) and len(arguments) > callee.nin:
            arguments, keywords = (
                arguments[: callee.nin],
                {**keywords, "out": arguments[callee.nin :]},
            )
        _call_array_function(watch, name_of(callee), arguments, keywords, home_of(callee))
    elif isinstance(callee, FunctionType):
        if home_of(callee) in kinds.UNOBSERVED_PACKAGES:
            _unknown(watch, callee, values)
    elif isinstance(callee, kinds.NATIVE_METHODS):
        _call_native(watch, callee, arguments, keywords)
    elif kinds.is_written_in_python(type(callee), "__call__"):
        accesses.load_attribute(watch, callee, "__call__")
        method = kinds.class_attribute(type(callee), "__call__")
        call(watch, method, [callee, *arguments], keywords)
    elif kinds.is_class(callee):
        _construct(watch, callee, values)
    elif isinstance(callee, functools.partial):
        watch.open(callee.keywords)
        call(watch, callee.func, [*callee.args, *arguments], {**callee.keywords, **keywords})
    elif isinstance(callee, kinds.CachedFunction):
        _call_cached(watch, callee, arguments, keywords)
    elif type(callee) is weakref.ref:
        watch.obstruct("follows a weak reference, whose object a guard would keep alive")
        watch.guards.mark(callee())
    elif isinstance(callee, operator.itemgetter | operator.attrgetter) and len(values) == 1:
        _call_getter(watch, callee, values[0])
    elif isinstance(kinds.class_attribute(type(callee), "__call__"), ArrayFunction):
        watch.guards.instance(callee)
    elif name_of(callee) != "is_contiguous" or not values or kind_of(values[0]) is not kinds.TENSOR:
        _unknown(watch, callee, values)


_signature_of = functools.cache(inspect.signature)


def _check_arguments(
    watch: Watch, method: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    """A stand-in's method may lack options that the array's own has."""
    name = method.__name__
    if kinds.class_attribute(type(arguments[0]), name) is not method:
        return
    try:
        _signature_of(method).bind(*arguments, **keywords)
        return
    except TypeError:
        _, *taken = _signature_of(method).parameters
    cause = f"in a fused function, {name} takes no other arguments than in "
    mend = "Leave the others out, or call it outside the fused function."
    watch.tracer.fail(CompileTypeError, f"{cause}x.{name}({', '.join(taken)})", mend)


def _call_getter(watch: Watch, getter: Any, holder: object) -> None:
    _, keys = getter.__reduce__()
    if isinstance(getter, operator.attrgetter) and any("." in name for name in keys):
        _unknown(watch, getter, [holder])
        return
    for key in keys:
        (get_attribute if isinstance(getter, operator.attrgetter) else get_item)(watch, holder, key)


def _call_hook(watch: Watch, hook: object, name: str, holder: object, *others: object) -> bool:
    """Gives false unless it is native code that a class has taken for a method of its own."""
    if not kinds.is_native_hook(hook, name):
        return False
    is_bound = hasattr(type(hook), "__get__") or name == "fget"
    call(watch, hook, [holder, *others] if is_bound else others, {})
    return True


def get_attribute(watch: Watch, holder: Any, name: str) -> None:
    if is_borrowed(holder, name):
        check_borrowing(holder, f"'{name}'", AttributeError)
    accesses.load_attribute(watch, holder, name)
    if kind_of(holder) not in (kinds.OBJECT, kinds.CONTAINER):
        return
    declared = kinds.class_attribute(type(holder), name)
    if isinstance(declared, property):
        _call_hook(watch, declared.fget, "fget", holder)
    for hook in ("__getattribute__", *(("__getattr__",) if declared is MISSING else ())):
        _call_hook(watch, kinds.class_attribute(type(holder), hook), hook, holder, name)


def get_item(watch: Watch, holder: object, key: object) -> None:
    is_container = kind_of(holder) is kinds.CONTAINER
    if is_container and kinds.is_written_in_python(type(holder), "__getitem__"):
        watch.guards.instance(holder)
    else:
        accesses.load_item(watch, holder, key)


def _call_pure(watch: Watch, callee: Any, arguments: Sequence[Any], values: list[Any]) -> None:
    if callee is len and len(values) == 1 and kind_of(values[0]) is kinds.ARRAY:
        accesses.load_attribute(watch, values[0], "shape")
    elif callee in (len, bool) and len(values) == 1:
        watch.measure(values[0])
    elif id(callee) in purity.OPENING and (callee is not iter or len(values) == 1):
        for value in arguments[:1] if callee is next else values:
            watch.open(value)
    elif id(callee) in purity.PAIRING:
        _take_pairs(watch, arguments)
    elif callee is map and arguments and purity.is_observed(arguments[0]):
        for value in arguments[1:]:
            watch.open(value)
    elif callee is map and arguments and only_hands_on(watch, arguments[0]):
        for value in (arguments[0].__self__, *arguments[1:]):
            watch.open(value)
    elif callee is functools.reduce and len(arguments) > 1 and purity.is_observed(arguments[0]):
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
        elif kind_of(value) is kinds.ITERATOR:
            watch.parts([value])
    watch.current.use = Use.OPEN


def _construct(watch: Watch, cls: type, values: Sequence[object]) -> None:
    watch.guards.cls(cls)
    base = kinds.native_base(cls)
    if home_of(cls) in kinds.UNOBSERVED_PACKAGES or not (
        id(base) in purity.ALL or issubclass(cls, Exception)
    ):
        _unknown(watch, cls, values)
    elif base is not object and not kinds.is_written_in_python(cls, _filling_method(base)):
        read(watch, values)


def _filling_method(base: type) -> str:
    """The one through which a native class takes its contents."""
    is_fixed = kinds.kind_of_class(base) is kinds.VALUE or base in (tuple, frozenset)
    return "__new__" if is_fixed else "__init__"


def _call_cached(
    watch: Watch, callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    """What it gives is kept in its cache, and so outlives the call."""
    values, named = watch.give_values_for_sizes()((tuple(arguments), dict(keywords)))
    given = [*values, *named.values()]
    if not all(
        is_plain_key(each) or kind_of(each) is kinds.VALUE or watch.guards.is_outer(each)
        for each in given
    ):
        _unknown(watch, callee, given)
        return
    parameters = callee.cache_parameters()

    def keep(result: object) -> None:
        if any(kind_of(part) is kinds.STAND_IN for part in watch.parts([result])):
            callee.cache_clear()
            watch.refuse(
                f"the cache of {name_of(callee)} would keep an array that is being traced",
                "Call it once before the fused function, or drop the cache.",
            )
        if result is not MISSING and parameters["maxsize"] != 0:
            watch.guards.result(functools.partial(callee, *values, **named))

    watch.current.afterwards.append(keep)


def _call_array_function(
    watch: Watch, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], library: str
) -> None:
    """A pure function of NumPy's or PyTorch's, or a method with its array first."""
    watch.give_values_for_sizes()
    first = arguments[0] if arguments else None
    others = [*arguments[1:], *keywords.values()]
    if library == "torch":
        watch.guards.result(sys.modules["torch"].get_default_dtype)
        watch.guards.result(modes.autocast_dtype, "cpu")
    elif modes.numpy_calls_back():
        watch.obstruct("computes while np.errstate asks for a callback")
    elif name not in purity.ON_LAYOUTS and name not in purity.ARRAY_VIEWS:
        frame, errors = watch.current.frame, watch.tracer.errors
        is_shown = errors.decide_all(name, str(frame.f_globals.get("__name__")), frame.f_lineno)
        if is_shown and errors.runs_now:
            watch.obstruct("computes with NumPy while a filter asks for every warning")
    for array in arguments[2:]:  # One of them may be `out`.
        if kind_of(array) is kinds.ARRAY and watch.guards.is_outer(array):
            watch.arrays.keep_for_undo(array)
    if name in purity.ON_LAYOUTS and kind_of(first) is kinds.ARRAY:
        read(watch, others, is_library=True)
        accesses.load_attribute(watch, first, "shape")
        return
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
    name, owner = name_of(callee), getattr(callee, "__self__", None)
    if name in ("is_grad_enabled", "_set_grad_enabled") and home_of(callee) == "torch":
        watch.guard_torch_mode()
    elif name in purity.TORCH_SETTINGS and home_of(callee) == "torch" and not arguments:
        watch.guards.result(callee)
    elif name in ("__new__", "from_iterable", "fromkeys") and id(owner) in purity.ALL:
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
    name, kind = name_of(method), kind_of(owner)
    values = [*arguments, *keywords.values()]
    names_attribute = bool(arguments) and type(arguments[0]) is str
    if owner is modes.ERROR_STATE and kinds.package_of_frame(watch.current.frame) == "":
        pass  # `np.errstate` as a decorator, which puts it back.
    elif name == "__getattribute__" and names_attribute:
        accesses.load_attribute(watch, owner, arguments[0])
    elif name in ("__setattr__", "__delattr__") and names_attribute:
        accesses.store_attribute(watch, owner, arguments[0], (*arguments, MISSING)[1])
    elif kind is kinds.CONTAINER:
        _call_on_container(watch, name, owner, arguments, values)
    elif kind is kinds.ARRAY and name in purity.ARRAY_FACTS:
        accesses.load_attribute(watch, owner, "shape")
    elif purity.is_dispatched(owner) and watch.has_stand_ins(values):
        watch.hand_over(values)
    elif kind is kinds.ARRAY or isinstance(owner, np.generic | np.ufunc):
        library = "torch" if is_torch_tensor(owner) else "numpy"
        watch.refuse_stand_ins(type(owner), name, values)
        if name in purity.ARRAY_FUNCTIONS:
            _call_array_function(watch, name, [owner, *arguments], keywords, library)
        else:
            if kind is kinds.ARRAY and (
                name.endswith("_") != name.endswith("__") or name == "fill"
            ):
                watch.write_array(owner)
            _unknown(watch, method, [owner, *values], name)
    elif kind is kinds.VIEW and name in ("get", *purity.CONTAINER_OPENERS):
        watch.open(owner)
    elif kind is kinds.ITERATOR:
        watch.open(owner)
        if watch.outlives_call(owner):
            _unknown(watch, method, values)
    elif name == "__init__" and kind is kinds.OBJECT and not watch.outlives_call(owner):
        pass
    elif name == "__call__" and kinds.is_class(owner):
        _construct(watch, owner, values)
    elif kinds.kind_of_class(kinds.native_base(type(owner))) is kinds.VALUE and not (
        name.startswith("format") and not all(map(_is_simple, values))
    ):
        read(watch, values)
    else:
        _unknown(watch, method, [owner, *values], f"{type(owner).__name__}.{name}")


def _is_simple(value: object) -> bool:
    """A format may name attributes, which anything else may have."""
    if type(value) is tuple or type(value) is TorchSize:
        return all(map(_is_simple, value))
    return kind_of(value) in (kinds.VALUE, kinds.SIZE)


def _call_on_container(
    watch: Watch, name: str, container: Any, arguments: Sequence[Any], values: Sequence[Any]
) -> None:
    key, value = (*arguments, None, None)[:2]
    is_dict = isinstance(container, dict)
    if name == "__getitem__":
        accesses.load_item(watch, container, key)
    elif name in ("__setitem__", "__delitem__"):
        accesses.store_item(watch, container, key, value if name == "__setitem__" else MISSING)
    elif is_dict and name in ("get", "__contains__"):
        accesses.look_up(watch, container, key)
    elif is_dict and name == "setdefault":
        key = accesses.look_up(watch, container, key)
        if not dict.__contains__(container, key):
            accesses.store_item(watch, container, key, value)
    elif name in purity.CONTAINER_OPENERS:
        watch.open(container)
    elif name in purity.CONTAINER_READERS:
        keys = map(watch.as_key, values) if watch.outlives_call(container) else values
        read(watch, [container, *keys])
    else:
        is_table = isinstance(container, dict | set) and watch.outlives_call(container)
        if is_table and name in _TAKE_KEY and arguments:
            values = [watch.as_key(key, may_be_array=True), *values[1:]]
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
    if kinds.stands_for_another(subject):
        # A program that names the stand-ins' own class, as an alias's may, means that.
        named = arguments[1:] and arguments[1]
        classes = named if isinstance(named, tuple) else (named,)
        if not any(kinds.is_class(each) and each is type(subject) for each in classes):
            watch.current.substitute(subject, example_of(subject))
    elif kind_of(subject) in (kinds.OBJECT, kinds.CONTAINER):
        if type(subject) is not kinds.native_base(type(subject)):
            watch.guards.instance(subject)
    return True


def _get_attribute(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if len(arguments) < 2 or type(arguments[1]) is not str:
        return False
    if len(arguments) > 2 and is_borrowed(*arguments[:2]):
        return _has_attribute(watch, arguments[:2], keywords)
    get_attribute(watch, arguments[0], arguments[1])
    return True


def _has_attribute(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if len(arguments) == 2 and kinds.stands_for_another(arguments[0]):
        example = example_of(arguments[0])
        if hasattr(example, "__dict__") and not hasattr(type(example), str(arguments[1])):
            watch.reveal(arguments[0])
        return _ask_class(watch, arguments[:1], keywords)
    return _get_attribute(watch, arguments, keywords)


def _set_attribute(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if len(arguments) < 2 or type(arguments[1]) is not str:
        return False
    assign_attribute(watch, arguments[0], arguments[1], (*arguments, MISSING)[2])
    return True


def assign_attribute(watch: Watch, holder: object, name: str, value: object) -> None:
    method, others = ("__delattr__", ()) if value is MISSING else ("__setattr__", (value,))
    hook = kinds.class_attribute(type(holder), method)
    declared = kinds.class_attribute(type(holder), name)
    watch.guards.cls(type(holder))
    if isinstance(hook, FunctionType):
        watch.guards.instance(holder)
    elif isinstance(declared, property) and kinds.is_native_hook(declared.fset, "fset"):
        _unknown(watch, declared.fset, [holder, kinds.own_attributes(holder), value])
    elif not _call_hook(watch, hook, method, holder, name, *others):
        accesses.store_attribute(watch, holder, name, value)


def _get_item(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if len(arguments) == 2:
        get_item(watch, *arguments)
    return True


def _list_attributes(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    return bool(arguments) and _get_attribute(watch, (arguments[0], "__dict__"), keywords)


def _identify(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    for value in map(watch.reveal, arguments):
        if not watch.guards.is_outer(value):
            watch.obstruct("takes the id of an object that the next call will not share")
    return True


def _print(watch: Watch, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """An array's elements are printed once they are known, and all later lines wait for them."""
    if watch.tracer.prints_as_compiled:
        watch.current.substitute(print, print_unobserved)
        return True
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

    must_wait = bool(watch.prints) or any(map(is_stand_in, watch.parts(arguments)))
    if must_wait and not any(each is print for each in watch.current.operands()):
        return False
    watch.obstruct("calls print")
    read(watch, arguments, is_library=True)
    if must_wait:
        watch.current.substitute(print, print_later)
    else:
        watch.note_lasting("calls print")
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
    id(operator.getitem): _get_item,
    id(np.isscalar): _ask_class,
    id(modes.make_error_state): lambda *_: True,
}
