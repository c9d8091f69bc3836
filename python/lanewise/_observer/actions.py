"""What each kind of instruction means for a trace. Each function runs just before it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import GeneratorType, ModuleType
from typing import Any

from lanewise._observer import accesses, calls, kinds, purity
from lanewise._observer.guards import cell_value
from lanewise._observer.journal import Cell, Entry
from lanewise._observer.kinds import MISSING, kind_of
from lanewise._observer.reading import read
from lanewise._observer.watch import Watch
from lanewise._tracer.libraries import example_of
from lanewise._tracer.torch_size import TorchSize
from lanewise._values.dtypes import DType
from lanewise._values.instructions import key_of, split_call

Action = Callable[[Watch, Sequence[Any], Any], None]
"""It gets the operands, and the instruction's own argument."""

ACTIONS: dict[str, Action] = {}

_ARRAYS = (kinds.STAND_IN, kinds.TENSOR, kinds.ARRAY)


def _action(function: Action) -> Action:
    ACTIONS[function.__name__.lstrip("_")] = function
    return function


@_action
def _load_global(watch: Watch, operands: Sequence[Any], name: str) -> None:
    frame = watch.current.frame
    if watch.guards.entry(frame.f_globals, name) is MISSING:
        watch.guards.entry(frame.f_builtins, name)


@_action
def _store_global(watch: Watch, operands: Sequence[Any], name: str) -> None:
    place = Entry(watch.current.frame.f_globals, name)
    if operands and watch.is_unchanged(place.get(), operands[0]):
        watch.guards.entry(place.holder, name)
    else:
        watch.write(place, f"assigns the global '{name}'")


@_action
def _load_cell(watch: Watch, operands: Sequence[Any], slot: int) -> None:
    (cell,) = watch.current.slots(slot, slot + 1)
    if watch.guards.is_outer(cell):
        watch.guards.cell(cell)
    elif watch.loops.open or watch.loops.bindings:
        watch.loops.load(id(cell))


@_action
def _store_cell(watch: Watch, operands: Sequence[Any], slot: int) -> None:
    (cell,) = watch.current.slots(slot, slot + 1)
    name, old, new = (
        watch.current.listing.variables[slot],
        cell_value(cell),
        (*operands, MISSING)[0],
    )
    if not watch.guards.is_outer(cell):
        if watch.loops.is_older(cell) or id(cell) in watch.loops.bindings:
            watch.loops.store(id(cell), name, old, new)
    elif watch.is_unchanged(old, new):
        watch.guards.cell(cell)
    else:
        watch.write(Cell(cell), f"assigns the enclosing function's '{name}'")


@_action
def _use_variables(watch: Watch, operands: Sequence[Any], uses: Sequence[tuple[bool, int]]) -> None:
    current, loops, values = watch.current, watch.loops, list(operands)
    for is_store, slot in uses:
        variable = current, slot
        if not is_store:
            loops.load(variable)
            continue
        new = values.pop() if values else MISSING
        if loops.is_older(current.frame) or variable in loops.bindings:
            (old,) = current.slots(slot, slot + 1)
            loops.store(variable, current.listing.variables[slot], old, new)


@_action
def _load_attribute(watch: Watch, operands: Sequence[Any], name: str) -> None:
    if name == "__class__" and kinds.stands_for_another(operands[0]):
        watch.current.substitute(operands[0], example_of(operands[0]))
    else:
        calls.get_attribute(watch, operands[0], name)


@_action
def _load_inherited(watch: Watch, operands: Sequence[Any], name: str) -> None:
    accesses.load_inherited(watch, operands[2])


@_action
def _store_attribute(watch: Watch, operands: Sequence[Any], name: str) -> None:
    calls.assign_attribute(watch, operands[-1], name, operands[0] if operands[1:] else MISSING)


@_action
def _load_item(watch: Watch, operands: Sequence[Any], _: object) -> None:
    calls.get_item(watch, operands[0], key_of(operands[1:]))


def _assign_item(watch: Watch, holder: object, key: object, value: object, method: str) -> None:
    is_observed = kind_of(holder) in (kinds.OBJECT, kinds.CONTAINER)
    if is_observed and kinds.is_written_in_python(type(holder), method):
        watch.guards.instance(holder)
    else:
        accesses.store_item(watch, holder, key, value)


@_action
def _store_item(watch: Watch, operands: Sequence[Any], _: object) -> None:
    _assign_item(watch, operands[1], key_of(operands[2:]), operands[0], "__setitem__")


@_action
def _delete_item(watch: Watch, operands: Sequence[Any], _: object) -> None:
    _assign_item(watch, operands[0], operands[1], MISSING, "__delitem__")


@_action
def _operate(watch: Watch, operands: Sequence[Any], _: object) -> None:
    accesses.operate(watch, operands, deep=False)


@_action
def _compare(watch: Watch, operands: Sequence[Any], _: object) -> None:
    accesses.operate(watch, operands, deep=True)


@_action
def _update(watch: Watch, operands: Sequence[Any], _: object) -> None:
    accesses.update(watch, operands[0], operands[1])


@_action
def _contains(watch: Watch, operands: Sequence[Any], _: object) -> None:
    member, container = operands
    member = (
        watch.as_key(member, isinstance(container, set | dict))
        if watch.outlives_call(container)
        else member
    )
    if isinstance(container, dict):
        accesses.look_up(watch, container, member)
    elif isinstance(container, set | frozenset | type({}.keys())):
        watch.open(container)
    else:
        read(watch, [member, container])


@_action
def _identical(watch: Watch, operands: Sequence[Any], _: object) -> None:
    """No guard covers which objects a call's arguments are."""
    if operands[0] is operands[1] and id(operands[0]) not in watch.given:
        return
    found = [kind_of(each) for each in operands]
    if kinds.SIZE in found:
        if operands[0] is not None and operands[1] is not None:
            watch.give_values_for_sizes()
    elif any(isinstance(each, DType) for each in operands) and operands[0] == operands[1]:
        watch.refuse(
            "another library's dtype is never the same object as Lanewise's", "Compare with ==."
        )
    elif all(kind in _ARRAYS for kind in found):
        is_computed = (
            kind is kinds.STAND_IN and operand._argument is None
            for operand, kind in zip(operands, found, strict=True)
        )
        if not any(is_computed):
            for operand in operands:
                watch.reveal(operand)
    elif type(operands[0]) is type(operands[1]):
        for operand in operands:
            watch.reveal(operand)


@_action
def _read(watch: Watch, operands: Sequence[Any], _: object) -> None:
    read(watch, operands)


@_action
def _open(watch: Watch, operands: Sequence[Any], _: object) -> None:
    watch.open(operands[0])


@_action
def _measure(watch: Watch, operands: Sequence[Any], _: object) -> None:
    watch.measure(operands[0])


@_action
def _advance(watch: Watch, operands: Sequence[Any], _: object) -> None:
    iterator = operands[0]
    is_ours = isinstance(iterator, GeneratorType) and iterator.gi_frame is not None
    if not (is_ours and kinds.package_of_frame(iterator.gi_frame) == "lanewise"):
        watch.open(iterator)


@_action
def _collect(watch: Watch, operands: Sequence[Any], _: object) -> None:
    watch.affect(operands[0], "is that of a comprehension")


@_action
def _match_class(watch: Watch, operands: Sequence[Any], positional: int) -> None:
    subject, cls, names = operands
    if kind_of(subject) is kinds.SIZE or type(subject) is TorchSize:
        watch.current.substitute(subject, subject._value() if positional else example_of(subject))
    elif kind_of(subject) is kinds.STAND_IN and not positional and not names:
        watch.current.substitute(subject, example_of(subject))
    elif kinds.is_class(cls):
        watch.guards.cls(cls)
        for name in (*getattr(cls, "__match_args__", ())[:positional], *names, "__class__"):
            if kind_of(subject) in (kinds.OBJECT, kinds.CONTAINER):
                calls.get_attribute(watch, subject, name)
            elif name != "__class__":
                watch.open(subject)


@_action
def _import_module(watch: Watch, operands: Sequence[Any], name: str) -> None:
    def keep(module: object) -> None:
        watch.guards.entry(sys.modules, name)
        if isinstance(module, ModuleType):
            watch.guards.entry(sys.modules, module.__name__)
        watch.guards.mark(module)

    watch.current.afterwards.append(keep)


@_action
def _call(watch: Watch, operands: Sequence[Any], names: Sequence[str] | None) -> None:
    calls.call(watch, *split_call(operands, names))


@_action
def _call_unpacked(watch: Watch, operands: Sequence[Any], _: object) -> None:
    given: list[Any] = [each for each in operands if each is not MISSING]
    callee, arguments, keywords = given[0], given[1], given[2] if given[2:] else {}
    watch.open(arguments)
    watch.open(keywords)
    if isinstance(arguments, tuple | list) and isinstance(keywords, dict):
        calls.call(watch, callee, kinds.members_of(arguments), dict(dict.items(keywords)))
    elif isinstance(keywords, dict) and not calls.is_special(callee):
        # Taking its members would use it up, so it stands for them.
        calls.call(watch, callee, [arguments], dict(dict.items(keywords)))
        if not purity.is_observed(callee):
            read(watch, [arguments])
    else:
        watch.expose("unpacks arguments that Lanewise cannot see", [callee, arguments, keywords])


@_action
def _unknown(watch: Watch, operands: Sequence[Any], name: str) -> None:
    watch.expose("does what Lanewise cannot follow", [])
