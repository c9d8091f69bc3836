"""Attributes, items and operators: one rule serves an instruction and a call like `getattr`."""

from __future__ import annotations

import collections
import sys
from collections.abc import Sequence
from types import GenericAlias, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._observer import kinds, purity
from lanewise._observer.guards import is_plain_key
from lanewise._observer.journal import Attribute, Contents, Entry, Run
from lanewise._observer.kinds import MISSING, class_attribute, kind_of
from lanewise._observer.reading import read
from lanewise._observer.watch import Use, Watch
from lanewise._tracer.libraries import Foreign, is_torch_tensor
from lanewise._tracer.traced import Traced
from lanewise._values import alternatives

_OURS = (kinds.STAND_IN, kinds.TENSOR)
_NATIVE_FIELDS = (GetSetDescriptorType, MemberDescriptorType)


def load_attribute(watch: Watch, holder: Any, name: str) -> None:
    kind, guards = kind_of(holder), watch.guards
    if kind is kinds.ARRAY:
        _load_from_array(watch, holder, name)
    elif isinstance(holder, ModuleType):
        attributes = vars(holder)
        guards.mark(attributes)
        if name in attributes:
            guards.entry(attributes, name)
        else:  # The module's `__getattr__` may be about to bind it.
            guards.mark(attributes.get("__getattr__"))
            watch.current.afterwards.append(lambda _: guards.entry(attributes, name))
    elif kinds.is_class(holder):
        guards.cls(holder)
        guards.cls(type(holder))
    elif isinstance(holder, MethodType):
        load_attribute(watch, holder.__func__, name)
    elif isinstance(holder, GenericAlias):
        load_attribute(watch, holder.__origin__, name)
    elif isinstance(holder, super):
        load_inherited(watch, holder.__self__)  # type: ignore[attr-defined]
    elif kind in (kinds.OBJECT, kinds.CONTAINER, kinds.CALLABLE, kinds.ITERATOR):
        _load_from_instance(watch, holder, name)
    elif kind is kinds.OPAQUE and type(holder) is not np.errstate:  # Its settings never change.
        # A call of one of its methods is judged when it is made.
        if not callable(class_attribute(type(holder), name)):
            watch.obstruct(f"reads '{name}' of a {type(holder).__name__}, which no guard can see")
            watch.current.afterwards.append(guards.mark)
        guards.cls(type(holder))


def load_inherited(watch: Watch, owner: object) -> None:
    if kinds.is_class(owner):
        watch.guards.cls(owner)
    else:
        watch.guards.instance(owner)


def _load_from_instance(watch: Watch, holder: object, name: str) -> None:
    guards = watch.guards
    declared = class_attribute(type(holder), name)
    if type(holder) in (list, dict, tuple, set):
        return
    attributes = guards.instance(holder)
    if kinds.is_written_in_python(type(declared), "__get__"):
        guards.instance(declared)
    if not guards.is_outer(holder):
        # The signature covers a container's members, and a subclass may have attributes too.
        is_beside_members = kind_of(holder) is kinds.CONTAINER and attributes is not None
        if is_beside_members and id(holder) in watch.given and declared is MISSING:
            watch.obstruct(f"reads the attribute '{name}' of a container that is an argument")
            watch.current.afterwards.append(guards.mark)
    elif isinstance(declared, _NATIVE_FIELDS):
        if name not in ("__dict__", "__class__"):
            guards.attribute(holder, name)
    elif attributes is not None:
        guards.entry(attributes, name)


def _load_from_array(watch: Watch, array: Any, name: str) -> None:
    declared = class_attribute(type(array), name)
    if not watch.guards.is_outer(array) or callable(declared):
        return
    if name in purity.ARRAY_FACTS and has_layout(array):
        watch.guards.layout(array)
    elif name in purity.ARRAY_VIEWS:
        take_view(watch, array)
    elif name == "requires_grad" and is_torch_tensor(array):
        watch.guards.attribute(array, name)
    else:
        watch.obstruct(f"reads '{name}' of an array, which no guard can see")
        watch.current.afterwards.append(watch.guards.mark)


def has_layout(array: object) -> bool:
    """Whether a guard can check where its elements are, which is all that the class adds."""
    torch = sys.modules.get("torch")
    plain = (np.ndarray, np.memmap, *((torch.Tensor, torch.nn.Parameter) if torch else ()))
    return type(array) in plain and _core.may_overlap(array, array)


def take_view(watch: Watch, array: Any) -> None:
    """For an operation that reads no element if its result turns out to be a view."""
    guards = watch.guards

    def judge(result: Any) -> None:
        views = result if type(result) in (tuple, list) else [result]
        is_view = has_layout(array) and all(
            kind_of(view) is kinds.ARRAY and _core.may_overlap(view, array) for view in views
        )
        if not is_view:
            watch.read_array(array)
        elif guards.is_outer(array):
            guards.layout(array)
            for view in views:
                guards.mark(view)
            if is_torch_tensor(array):
                guards.attribute(array, "requires_grad")
                watch.guard_torch_mode()
                if array.requires_grad and len(views) > 1:
                    watch.obstruct("splits a tensor that requires a gradient")

    watch.current.afterwards.append(judge)


def store_attribute(watch: Watch, holder: Any, name: str, value: object) -> None:
    """As native code does it. MISSING deletes."""
    reason = f"assigns the attribute '{name}'"
    declared = class_attribute(type(holder), name)
    if isinstance(holder, Foreign) or type(holder) is Traced:
        cause = f"a fused function cannot change the attribute '{name}' of an array"
        watch.refuse(cause, alternatives.for_an_assignment(name))
    if kind_of(holder) in (kinds.ARRAY, kinds.TENSOR):
        watch.affect(holder, reason)
        watch.expose(reason, [holder, value])
        return
    attributes = None if kinds.is_class(holder) else watch.guards.instance(holder)
    if hasattr(type(declared), "__set__") and not isinstance(declared, _NATIVE_FIELDS):
        if not isinstance(declared, property):
            watch.open(declared)
        return  # Its Python is observed.
    is_in_dict = attributes is not None and not isinstance(declared, _NATIVE_FIELDS)
    place = Entry(attributes, name) if is_in_dict else Attribute(holder, name)
    if watch.is_unchanged(place.get(), value):
        load_attribute(watch, holder, name)
    elif is_in_dict or kinds.is_class(holder) or isinstance(declared, _NATIVE_FIELDS):
        watch.write(place, reason)
    else:
        watch.open(holder)


def _as_key(watch: Watch, key: object) -> Any:
    """An outer container must not be given a size, or a copy of an argument."""
    return key if is_plain_key(key) else watch.give_values_for_sizes()(watch.as_key(key, True))


def look_up(watch: Watch, container: Any, key: Any) -> Any:
    """Guards what one key finds in a container, as narrowly as it can.

    Gives the key that the instruction now has, which for an array argument is the array itself.
    """
    watch.meet(container)
    is_table = isinstance(container, dict) and watch.outlives_call(container)
    key = watch.as_key(key, may_be_array=True) if is_table else key
    if not watch.guards.is_outer(container):
        return key
    if isinstance(container, dict) and is_plain_key(key):
        watch.guards.entry(container, key)
    elif type(container) is list and type(key) is int and -len(container) <= key < len(container):
        watch.guards.item(container, key)
    else:
        watch.guards.contents(container)
    return key


def load_item(watch: Watch, holder: Any, key: Any) -> None:
    kind = kind_of(holder)
    if kind in _OURS:
        watch.hand_over([key])
    elif kind is kinds.ARRAY:
        read(watch, [key])
        take_view(watch, holder)
    elif kind is kinds.CONTAINER:
        key = look_up(watch, holder, key)
        if not isinstance(holder, dict):
            read(watch, [key])
        if isinstance(holder, collections.defaultdict) and not dict.__contains__(holder, key):
            read(watch, [holder.default_factory])
            watch.write(Entry(holder, _as_key(watch, key)), "adds to a defaultdict")
    elif kinds.is_class(holder):
        load_attribute(watch, holder, "__class_getitem__")
    else:
        watch.open(holder)
        if kind is not kinds.OBJECT:
            read(watch, [key])


def store_item(watch: Watch, holder: Any, key: Any, value: object) -> None:
    """As native code does it. MISSING deletes."""
    kind = kind_of(holder)
    if kind is kinds.CONTAINER:
        watch.meet(holder)
    if kind in _OURS:
        watch.hand_over([key, value])
    elif kind is kinds.ARRAY:
        _store_in_array(watch, holder, key, value)
    elif kind is not kinds.CONTAINER:
        watch.expose(f"assigns into a {type(holder).__name__}", [holder, key, value])
    elif not isinstance(holder, tuple):
        _store_in_container(watch, holder, key, value)


def _store_in_container(watch: Watch, holder: Any, key: Any, value: object) -> None:
    if not watch.outlives_call(holder) and not watch.loops.is_older(holder):
        if isinstance(key, slice):
            watch.open(value)
        return
    key = _as_key(watch, key)
    if isinstance(holder, dict) and is_plain_key(key) and value is not MISSING:
        place: Any = Entry(holder, key)
        old = place.get()
    elif type(key) is int and value is not MISSING and -len(holder) <= key < len(holder):
        index = key % len(holder)
        place = Run(holder, slice(index, index + 1)) if type(holder) is list else Contents(holder)
        old = kinds.native_base(type(holder)).__getitem__(holder, key)
    else:
        place, old = Contents(holder), object()
        watch.open(value if isinstance(key, slice) else None)
    if watch.is_unchanged(old, value):
        look_up(watch, holder, key)
    else:
        watch.write(place, f"assigns into a {type(holder).__name__}")


def _store_in_array(watch: Watch, array: Any, key: Any, value: object) -> None:
    if kind_of(value) in _OURS and any(each is array for each in watch.current.operands()):
        watch.lift(array)
        watch.hand_over([key])
        return
    watch.refuse_stand_ins(type(array), "assignment", [key, value])
    for part in watch.parts([key, value]):
        if kind_of(part) in (kinds.ARRAY, kinds.TENSOR):
            watch.read_array(part)
        else:
            watch.open(part)
    watch.current.use = Use.READ
    rows = key[0] if type(key) is tuple and key else key
    rows = slice(rows, rows + 1 or None) if type(rows) is int else rows
    is_known = type(rows) is slice and type(array) is np.ndarray and array.ndim > 0
    watch.write_array(array, array[rows] if is_known else None)


def operate(watch: Watch, operands: Sequence[Any], deep: bool) -> None:
    """An operator. Those that are not `deep` only join or repeat containers."""
    found = [kind_of(each) for each in operands]
    if deep and any(map(watch.guards.is_outer, operands)):
        operands = list(map(watch.as_key, operands))
    if any(kind in _OURS for kind in found):
        for operand, kind in zip(operands, found, strict=True):
            if kind is kinds.ARRAY:
                watch.lift(operand)
            elif kind is kinds.OBJECT:
                watch.open(operand)
            elif kind not in _OURS:
                watch.hand_over([operand])
    elif (
        deep or kinds.ARRAY in found or any(isinstance(each, str | np.generic) for each in operands)
    ):
        if kinds.ARRAY in found:
            watch.give_values_for_sizes()
        read(watch, operands)
        # What an object's own operator returns is only handed on.
        watch.current.use = Use.KEEP if kinds.OBJECT in found else watch.current.use
    else:
        for operand in operands:
            watch.open(operand)


def update(watch: Watch, target: Any, value: object) -> None:
    """An operator in place."""
    kind = kind_of(target)
    if kind is kinds.ARRAY and kind_of(value) not in _OURS:
        watch.give_values_for_sizes()
        read(watch, [value])
        watch.write_array(target)
    elif kind is kinds.CONTAINER and not isinstance(target, tuple | frozenset):
        watch.open(value)
        extend(watch, target, is_at_end=kind_of(value) is not kinds.VALUE)
    else:
        operate(watch, (target, value), deep=False)


def extend(watch: Watch, container: Any, is_at_end: bool) -> None:
    """Any change to a container but that of one item."""
    if is_at_end and isinstance(container, list) and id(container) not in watch.originals:
        place: Any = Run(container, slice(list.__len__(container), None))
    else:
        watch.open(container)
        place = Contents(container)
    watch.write(place, f"changes a {type(container).__name__}")
