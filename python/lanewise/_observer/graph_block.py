"""Refuses NumPy's and PyTorch's use of an array that a graph's block has only recorded launches on.

A Tensor checks that for itself. Those libraries cannot, so the block's Python is watched.
Other threads are not: they see what the memory holds, since the launches have not run.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import functools
import gc
import itertools
import pickle
import sys
from collections.abc import Sequence
from inspect import CO_GENERATOR
from types import FrameType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._observer import kinds, purity
from lanewise._observer.kinds import MISSING, kind_of
from lanewise._observer.stepper import Stepper
from lanewise._observer.watch import Activation, Use
from lanewise._values.errors import LaunchError
from lanewise._values.instructions import handlers_at, key_of, listing_of, split_call
from lanewise._values.lines import span_of
from lanewise._values.references import all_code, closure_of, is_installed, names_in, reachable

_NOT_WATCHED = ("lanewise", "importlib", *kinds.UNOBSERVED_PACKAGES)
_HANDING_ON = purity.KEEPING | purity.OPENING | purity.PAIRING
_BLIND = (type, isinstance, id, hash, hasattr, setattr, delattr, sys.getsizeof)
_WITHOUT_ELEMENTS = purity.ARRAY_FACTS.union(
    """shape result_type can_cast shares_memory may_share_memory isscalar iscomplexobj isrealobj
    storage_offset get_device requires_grad_ new_empty new_zeros new_ones new_full""".split()
)
_ASKING = ("is_", "_is_", "_has_torch_function", "_to_dlpack", "__dlpack")
# Whatever is done through these is out of sight.
_RAW_MEMORY = """flat data ctypes __array_interface__ __array_struct__ __buffer__ data_ptr
const_data_ptr storage untyped_storage""".split()
_ADDRESSES = range(2**32, 2**56)  # A smaller number is far more likely to be a size.
_RUNNING_WORK = ("threading", "_thread", "concurrent", "multiprocessing")
_STARTING = ("start", "submit", "map", "imap", "starmap", "apply")
_MOST_SEARCHED = 10_000  # Objects, nearest first: each task that is submitted pays for the search.
_POINTERS = (ctypes._Pointer, ctypes.c_void_p)
_C_DATA = (*_POINTERS, ctypes.Array, ctypes.Structure, ctypes.Union, ctypes._SimpleCData)
_WRITING_FIRST = "fill put copyto putmask place fill_diagonal at shuffle".split()


def _foreign_classes() -> tuple[type, ...]:
    return np.ndarray, memoryview, getattr(sys.modules.get("torch"), "Tensor", np.ndarray)


def _is_foreign(value: object) -> bool:
    return issubclass(type(value), _foreign_classes())


def _arrays_in(value: object) -> list[Any]:
    """It runs none of the user's code, which may not expect to be asked."""
    found, seen = [value], set()
    for each in found:
        if kind_of(each) is kinds.CONTAINER and id(each) not in seen:
            seen.add(id(each))
            found += kinds.members_of(each)
    found = [np.asarray(each) if type(each) is memoryview else _c_memory(each) for each in found]
    return [each for each in found if _is_foreign(each) and _core.may_overlap(each, each)]


def _use(values: object, writes: bool = False) -> None:
    for array in _arrays_in(values):
        _core.check_host_access(array, writes)


def _is_pending(array: object) -> bool:
    try:
        _core.check_host_access(array, True)
    except LaunchError:
        return True
    return False


def _refuse_raw(values: object) -> None:
    if any(map(_is_pending, _arrays_in(values))):
        cause = "this reaches the raw memory of an array whose launch has been recorded but not run"
        raise LaunchError(cause, None, "Move this after the graph's run().")


def _bytes_at(address: int, count: int = 1) -> np.ndarray:
    interface = {"data": (address, False), "shape": (count,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _c_memory(value: Any, key: object = 0) -> Any:
    """The bytes of a ctypes object, or those that a pointer has at `key`. Others stay the same."""
    if not issubclass(type(value), _C_DATA):
        return value
    address, size = ctypes.addressof(value), ctypes.sizeof(value)
    if isinstance(value, _POINTERS):
        address = ctypes.c_void_p.from_address(address).value or 0
        size = ctypes.sizeof(value._type_) if isinstance(value, ctypes._Pointer) else 1
        ends = (key.start or 0, key.stop) if type(key) is slice else (key,)
        places = [int(each) for each in ends if isinstance(each, int | np.integer)] or [0]
        address, size = address + min(places) * size, size * max(max(places) - min(places), 1)
    return _bytes_at(address, size) if 0 < address < address + size < _ADDRESSES.stop else None


def _attributes(holder: object, names: set[str]) -> list[Any]:
    classes: Any = holder.__mro__ if kinds.is_class(holder) else type(holder).__mro__
    scopes = [kinds.own_attributes(holder) or {}, *map(vars, classes)]
    found = [scope[name] for scope in scopes for name in names if name in scope]
    for slot in [each for each in found if type(each) is MemberDescriptorType]:
        with contextlib.suppress(AttributeError, TypeError):
            found.append(slot.__get__(holder))
    return found


def _named_by(work: Any, names: set[str]) -> list[Any] | None:
    """What a callable is bound to and what its code names, or None for another object."""
    if type(work) is functools.partial:
        return [work.func, work.args, work.keywords]
    if type(work) in (property, staticmethod, classmethod):
        return [work.fget if type(work) is property else work.__func__]
    if type(work) is MethodType:
        return [work.__self__, work.__func__]
    if type(work) in kinds.NATIVE_METHODS:
        return list(filter(_is_foreign, [getattr(work, "__self__", None)]))
    if type(work) is not FunctionType:
        return None
    named = [*closure_of(work).values(), work.__defaults__, work.__kwdefaults__]
    if purity.home_of(work) not in (*_NOT_WATCHED, *sys.stdlib_module_names):
        names |= names_in(work.__code__)
        listings = filter(None, map(listing_of, all_code(work.__code__)))
        steps = (step for listing in listings for step in listing.steps.values())
        named += (work.__globals__.get(s.argument) for s in steps if s.action == "load_global")
    return named


def _within_reach(values: list[Any]) -> list[Any]:
    """Of an object, only the attributes that the code names: the others may serve the block."""
    names = {"run", "__call__"}
    found: dict[int, Any] = {}
    holders: list[Any] = []
    while values := [each for each in values if id(each) not in found]:
        level, values = values[: _MOST_SEARCHED - len(found)], []
        for each in level:
            if id(each) in found or _is_foreign(found.setdefault(id(each), each)):
                continue
            if kind_of(each) is kinds.CONTAINER:
                values += itertools.islice(kinds.members_of(each), _MOST_SEARCHED)
            if (named := _named_by(each, names)) is not None:
                values += named
            elif gc.is_tracked(each) and type(each) not in (list, tuple, dict):
                holders.append(each)
        if level:
            values += (part for each in holders for part in _attributes(each, names))
    return [each for each in found.values() if kind_of(each) is not kinds.CONTAINER]


def _hand_to_thread(values: list[Any]) -> None:
    reached = _within_reach(values)
    tensors = [each for each in reached if kind_of(each) is kinds.TENSOR]
    if any(map(_is_pending, tensors + _arrays_in([values, reached]))):
        cause = "another thread is given an array whose launch has been recorded but not run"
        raise LaunchError(cause, None, "Move this after the graph's run().")


def _judge_by_result(activation: Activation, arrays: list[Any], may_write: bool = False) -> None:
    """An operation that gives only views of its arrays has not read them."""
    pending = list(filter(_is_pending, arrays))
    before = [(each, each.copy()) for each in pending if may_write and type(each) is np.ndarray]

    def judge(result: Any) -> None:
        written = [(array, old) for array, old in before if array.tobytes() != old.tobytes()]
        for array, old in written:
            array[...] = old
        _use([array for array, _ in written], writes=True)
        views = result if type(result) in (tuple, list) else [result]
        if result is not MISSING and not all(
            _is_foreign(view)
            and (0 in view.shape or any(_core.may_overlap(view, array) for array in pending))
            for view in views
        ):
            _use(pending)

    if pending:
        activation.afterwards.append(judge)


def _call(activation: Activation, callee: Any, arguments: list[Any], named: dict[str, Any]) -> None:
    while isinstance(callee, functools.partial):
        callee, arguments, named = callee.func, [*callee.args, *arguments], callee.keywords | named
    is_bound = isinstance(callee, (MethodType, *kinds.NATIVE_METHODS))
    owner = getattr(callee, "__self__", None) if is_bound else None
    function = callee.__func__ if isinstance(callee, MethodType) else callee
    holder, name = getattr(function, "__objclass__", type(owner)), purity.name_of(callee)
    if _is_foreign(owner):
        arguments = [owner, *arguments]
    elif (
        arguments
        and kind_of(arguments[0]) in (kinds.OPAQUE, kinds.CALLABLE)
        and name in _WRITING_FIRST
    ):
        arguments = arguments[1:]  # The generator or the ufunc whose method this is.
    is_python = purity.home_of(function) not in kinds.UNOBSERVED_PACKAGES and (
        isinstance(function, FunctionType)
        or kinds.is_written_in_python(type(callee), "__call__")
        or (kinds.is_class(callee) and kinds.is_written_in_python(callee, "__new__"))
        or (kinds.is_class(callee) and kinds.native_base(callee) in (object, tuple))
    )
    if isinstance(callee, _core.ArrayFunction) or "lanewise" in map(
        purity.home_of, (function, type(callee), holder)
    ):
        activation.use = Use.EXPOSE
    elif purity.home_of(function) in _RUNNING_WORK and name.startswith(_STARTING):
        thread = kinds.own_attributes([*arguments, owner][0]) if name == "start" else None
        _hand_to_thread([owner, *arguments, *named.values(), *(thread or {}).values()])
    elif kinds.kind_of_class(holder) is kinds.CONTAINER or purity.home_of(holder) == "_queue":
        pass
    elif callee is memoryview or name in _RAW_MEMORY:
        _refuse_raw(arguments)
    elif callee is getattr and len(arguments) > 1:
        _check(activation, "load_attribute", arguments[:1], arguments[1])
    elif callee in (copy.deepcopy, pickle.dumps, pickle.dump):
        _use(reachable(arguments[:1], _foreign_classes()))
    elif callee is map and arguments:
        _call(activation, arguments[0], arguments[1:], {})
    elif callee in (sorted, max, min) and named.get("key") is not None:
        _call(activation, named["key"], arguments, {})
    elif callee is bool:
        _use(list(filter(_is_foreign, arguments)))
    elif callee in (sorted, max, min, sum, any, all):
        _use(arguments)
    elif id(callee) in purity.OPENING and callee is not len:
        _iterate(arguments)
    elif not (
        is_python
        or id(callee) in _HANDING_ON
        or any(callee is each for each in _BLIND)
        or kinds.kind_of_class(holder) is kinds.ITERATOR
        or name in _WITHOUT_ELEMENTS
        or (name == "type" and len(arguments) == 1)
        or (name.startswith(_ASKING) and name != "is_nonzero")
    ):
        _call_library(activation, callee, name, arguments, named)


def _call_library(
    activation: Activation, callee: Any, name: str, arguments: list[Any], named: dict[str, Any]
) -> None:
    numbers = (each for each in (*arguments, *named.values()) if type(each) is int)
    _refuse_raw([_bytes_at(each) for each in numbers if each in _ADDRESSES])
    _refuse_raw([each for each in arguments if issubclass(type(each), _POINTERS)])
    is_in_place = name.endswith("_") != name.endswith("__") or name in _WRITING_FIRST
    written = arguments[callee.nin :] if isinstance(callee, np.ufunc) else []
    _use([named.get("out"), written, arguments[:1] if is_in_place else None], writes=True)
    if name.endswith("_like") or name == "new_tensor":
        arguments = arguments[1:]
    elif name.endswith("_as") or name == "to":
        arguments = arguments[:1]
    _judge_by_result(activation, _arrays_in([arguments, named]), name not in purity.ARRAY_VIEWS)


def _iterate(values: Sequence[object]) -> None:
    """The members of a NumPy array with one axis are numbers, and no views."""
    _use([each for each in values if isinstance(each, np.ndarray | memoryview) and each.ndim == 1])


def _check(activation: Activation, action: str, operands: Sequence[Any], names: Any) -> None:
    if action == "call":
        _call(activation, *split_call(operands, names))
    elif action == "call_unpacked":
        callee, values, *named = (each for each in operands if each is not MISSING)
        values = list(values) if isinstance(values, tuple | list) else []
        _call(activation, callee, values, named[0] if named and type(named[0]) is dict else {})
    elif action == "load_item" and issubclass(type(operands[0]), _C_DATA):
        _use(_c_memory(operands[0], key_of(operands[1:])))
    elif action == "store_item" and issubclass(type(operands[1]), _C_DATA):
        _use(_c_memory(operands[1], key_of(operands[2:])), writes=True)
    elif action in ("load_attribute", "open") and issubclass(type(operands[0]), _C_DATA):
        _use(operands[0])
    elif action == "load_item" and _is_foreign(operands[0]):
        _use(operands[1:])
        _judge_by_result(activation, _arrays_in(operands[0]))
    elif action == "store_item" and _is_foreign(operands[1]):
        value, target, *bounds = operands
        target = np.asarray(target) if type(target) is memoryview else target
        key = key_of(bounds)
        part = target[(*key, ...) if type(key) is tuple and not any(k is ... for k in key) else key]
        is_view = _is_foreign(part) and _core.may_overlap(part, target)
        _use(part if is_view else target, writes=True)
        _use([value, bounds])
    elif action == "open":
        _iterate(operands)
    elif action == "load_attribute" and names in _RAW_MEMORY and _is_foreign(operands[0]):
        if names != "data" or isinstance(operands[0], np.ndarray):  # PyTorch's is a view.
            _refuse_raw(operands[0])
    elif action == "read":
        _use(operands)
    elif action == "contains" and kind_of(operands[1]) is kinds.CONTAINER:
        pass  # It goes by hash or identity, or else raises.
    elif action in ("operate", "compare", "update", "contains", "measure"):
        if not any(kind_of(each) is kinds.TENSOR for each in operands):
            _use(operands[0] if action == "update" and _is_foreign(operands[0]) else None, True)
            _use(list(filter(_is_foreign, operands)))


def _starts_debugger(callee: object) -> bool:
    is_function = isinstance(callee, (FunctionType, MethodType, *kinds.NATIVE_METHODS))
    return is_function and purity.name_of(callee) in ("breakpoint", "set_trace")


class GraphBlock(Stepper):
    refusal: LaunchError | None = None
    """It stands even if the block has caught it, or has had no place where it could be raised."""

    def begin(self, frame: FrameType | None) -> None:
        """`frame` has entered the graph, perhaps for a context manager's caller."""
        self._before: list[tuple[FrameType, Any, bool, bool]] = []
        self._start()
        while frame is not None:
            package = kinds.package_of_frame(frame)
            is_own = package not in ("lanewise", "contextlib")
            if is_own:
                self._before.append(
                    (frame, frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes)
                )
                self._watch(frame, frame.f_trace)
            is_last = is_own and not frame.f_code.co_flags & CO_GENERATOR
            frame = None if is_last else frame.f_back
        if not self._before:
            self._stop()

    def end(self) -> None:
        """Also as a debugger starts, which needs the frames for itself."""
        if not self._before:
            return
        self._stop()
        for frame in self._activations:
            frame.f_trace = None
        self._activations.clear()
        while self._before:
            frame, *settings = self._before.pop()
            frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = settings  # type: ignore[assignment]

    def _watch(self, frame: FrameType, other: Any) -> Any:
        listing = listing_of(frame.f_code)
        if listing is None:
            return other
        self._activations[frame] = Activation(frame, listing)
        return self._follow(self._activations[frame], other)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        caller = self._activations.get(frame.f_back)  # type: ignore[arg-type]
        is_watched = (
            caller is not None
            and caller.use is not Use.EXPOSE
            and _core.current_tracer() is None
            and kinds.package_of_frame(frame) not in _NOT_WATCHED
        )
        if not is_watched:
            return self._other and self._other(frame, event, argument)
        return self._watch(frame, self._forward(self._other, frame, event, argument))

    def _on_instruction(self, activation: Activation, offset: int) -> None:
        last = activation.step
        try:
            if activation.afterwards:
                activation.finish(offset)
        except LaunchError as error:
            # It is one instruction late, and that one may be the first to leave a `with` or `try`.
            code, is_next = activation.frame.f_code, last is not None and last.next_offset == offset
            is_alike = is_next and handlers_at(code, offset) == handlers_at(code, offset - 2)
            self._refuse(activation.frame, error, may_raise=is_alike)
        step = activation.step = activation.listing.steps.get(offset)
        activation.use = Use.KEEP
        if step is None or step.action == "use_variables":
            return
        operands = activation.operands()
        if step.action == "call" and any(map(_starts_debugger, operands[:2])):
            self.end()
            return
        try:
            _check(activation, step.action, operands, step.argument)
        except LaunchError as error:
            self._refuse(activation.frame, error, may_raise=True)

    def _refuse(self, frame: FrameType, error: LaunchError, may_raise: bool) -> None:
        """A library may hold a lock where it expects no error, so its caller raises instead."""
        frames = [frame]
        while (caller := frames[-1].f_back) in self._activations:
            frames.append(caller)
        own = next((each for each in frames if not is_installed(each)), frames[-1])
        refusal = self.refusal = self.refusal or LaunchError(error.cause, span_of(own), error.mend)
        if may_raise and not any(map(is_installed, frames[:-1])):
            raise refusal from None

        def resume(_: object) -> None:
            raise refusal

        if frames[1:]:
            self._activations[frames[1]].afterwards[:] = [resume]

    def _on_other_event(self, activation: Activation, event: str, argument: Any) -> None:
        if event == "return":
            activation.frame.f_trace_opcodes = False
            self._activations.pop(activation.frame, None)
