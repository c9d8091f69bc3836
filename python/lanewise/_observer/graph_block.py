"""Refuses NumPy's and PyTorch's use of an array that a graph's block has only recorded launches on.

A Tensor checks that for itself. Those libraries cannot, so the block's Python is watched.
So is its dealing with another thread that can use such an array.
"""

from __future__ import annotations

import copy
import ctypes
import functools
import pickle
import sys
import time
from collections.abc import Sequence
from inspect import CO_GENERATOR
from types import FrameType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from lanewise import _core
from lanewise._observer import kinds, purity, threads
from lanewise._observer.kinds import MISSING, kind_of
from lanewise._observer.stepper import Stepper
from lanewise._observer.watch import Activation, Use
from lanewise._values.errors import LaunchError
from lanewise._values.instructions import handlers_at, key_of, listing_of, split_call
from lanewise._values.lines import span_of
from lanewise._values.references import is_installed, reachable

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
_MEETING = (*_RUNNING_WORK, "queue", "_queue")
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


def _refuse_in_thread(reached: list[Any]) -> None:
    if any(_is_pending(each) for each in map(_c_memory, reached) if threads.is_array(each)):
        cause = "another thread can use an array whose launch has been recorded but not run"
        raise LaunchError(cause, None, "Move this after the graph's run().")


def _meet_threads(means: object = None, sent: Sequence[Any] = ()) -> None:
    """The block signals or awaits the threads that know the `means`, or any thread.

    Only that can order another thread's read between a launch and the block's end.
    """
    for reached in threads.reach_of_others():
        if means is None or any(each is means for each in reached):
            _refuse_in_thread(reached + threads.within_reach(list(sent)))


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
        given = [owner, *arguments, *named.values(), *(thread or {}).values()]
        _refuse_in_thread(threads.within_reach(given))
    elif callee is time.sleep or purity.home_of(function if is_python else holder) in _MEETING:
        if not is_installed(activation.frame) and not kinds.is_class(callee):
            means = arguments[0] if owner is None and arguments else owner
            is_any = callee is time.sleep or kind_of(means) is kinds.CONTAINER
            if is_any or means is not None:
                _meet_threads(None if is_any else means, [*arguments, *named.values()])
    elif kinds.kind_of_class(holder) is kinds.CONTAINER:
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
        self._loops: dict[FrameType, tuple[int, int]] = {}  # The last offset, and idle turns.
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
        self._loops.clear()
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
        is_work = activation.use is Use.EXPOSE or (step is not None and step.action == "advance")
        activation.use = Use.KEEP
        if self._begins_to_spin(activation, offset, is_work):
            try:
                _meet_threads()
            except LaunchError as error:
                self._refuse(activation.frame, error, may_raise=True)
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

    def _begins_to_spin(self, activation: Activation, offset: int, is_work: bool) -> bool:
        """A `while` loop that goes round with no launch may be waiting for another thread."""
        frame = activation.frame
        last, turns = self._loops.get(frame, (-1, 0))
        turns = 0 if is_work else turns + (offset <= last)
        self._loops[frame] = offset, turns
        return turns == 2 and offset <= last and not is_installed(frame)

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
            self._loops.pop(activation.frame, None)
