"""What the observer knows of one call so far, and what each way of using an object means for it."""

from __future__ import annotations

import enum
import gc
import sys
from collections.abc import Callable, Container, Iterable, Sequence
from types import BuiltinMethodType, FrameType, GeneratorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from lanewise import _core
from lanewise._observer import kinds, purity
from lanewise._observer.guards import Guards
from lanewise._observer.host_arrays import HostArrays
from lanewise._observer.journal import Contents, Journal, Place
from lanewise._observer.kinds import MISSING, kind_of
from lanewise._observer.loops import Loops, is_same_value
from lanewise._tracer.libraries import is_torch_tensor
from lanewise._tracer.tracer import Tracer
from lanewise._values import alternatives
from lanewise._values.errors import CompileError, CompileTypeError, Span
from lanewise._values.instructions import START, Listing, Step
from lanewise._values.lines import span_of
from lanewise._values.records import Record
from lanewise._values.references import is_installed

if TYPE_CHECKING:
    from lanewise._observer.native_state import Saved

# They refuse a stand-in in their own words, or keep it only in a container that they are given.
_TAKING_STAND_INS = ("lanewise", "_operator", "_heapq", "_bisect")
# They keep their objects in step with files, locks or the system.
_NEVER_UNDONE = frozenset(
    """asyncio codecs concurrent http logging multiprocessing os queue selectors socket subprocess
    tempfile threading warnings weakref _weakrefset""".split()
)
_IN_LOOP = (
    "the body of a chunks loop {}, but it is traced once for each size and not run for each chunk"
)


class Obstacle(Record):
    """Why a trace serves one call alone. `reason` completes "this line ..."."""

    span: Span
    reason: str
    error: BaseException | None = None
    """What the function raised, which the call raises once its writes are done."""


class Use(enum.Enum):
    """What a running instruction does with the values that Python code gives back to it."""

    KEEP = enum.auto()
    OPEN = enum.auto()
    READ = enum.auto()
    EXPOSE = enum.auto()


class Activation:
    """A frame that is being observed, and the instruction that it is running."""

    def __init__(self, frame: FrameType, listing: Listing) -> None:
        self.frame = frame
        self.listing = listing
        self.step: Step | None = None
        self.expected: Container[int] | None = listing.following[START]
        """The steps that may come next. After an exception, any."""
        self.use = Use.KEEP
        self.afterwards: list[Callable[[Any], None]] = []
        """Each gets the instruction's result. For one that has raised or has none, MISSING."""

    def slots(self, begin: int, end: int) -> tuple[Any, ...]:
        return _core.read_slots(self.frame, begin, end, MISSING)

    def operands(self) -> tuple[Any, ...]:
        return () if self.step is None else self.slots(self.step.begin, self.step.end)

    def finish(self, offset: int | None) -> None:
        """The instruction is over. It has left a result if the one at `offset` is its successor."""
        step, self.step = self.step, None
        left = (
            self.slots(step.begin, step.result_end) if step and offset == step.next_offset else ()
        )
        result = next((each for each in reversed(left) if each is not MISSING), MISSING)
        while self.afterwards:
            self.afterwards.pop(0)(result)

    def substitute(self, old: object, new: object) -> None:
        """Gives the instruction, which has not begun, another operand."""
        for slot, operand in enumerate(self.operands(), self.step.begin if self.step else 0):
            if operand is old and new is not old:
                _core.write_slot(self.frame, slot, new)


class Watch:
    def __init__(self, tracer: Tracer, definition: Span) -> None:
        self.tracer = tracer
        self.definition = definition
        self.guards = Guards()
        self.journal = Journal()
        self.arrays = HostArrays(tracer, self.journal)
        self.given: dict[int, object] = {}
        """The containers among the arguments, which the call's signature covers."""
        self.originals: dict[int, object] = {}
        """By the id of each copy that was made of one, to hold stand-ins."""
        self.loops = Loops(tracer.name, self.guards.outer, self.given)
        self.obstacle: Obstacle | None = None
        self.effect: Obstacle | None = None
        """The first write that is known to outlive the call."""
        self.lasting: Obstacle | None = None
        """The first line that may have changed something which no journal can put back."""
        self.native_states: list[tuple[Saved, Obstacle]] = []
        self.prints: list[tuple[list[Any], dict[str, Any]]] = []
        self.read_generators: set[object] = set()
        """The frames of those whose values native code reads."""
        self.handed_out: list[object] = []
        """Objects of the call's own that unknown code may have kept."""
        self.current: Activation
        """Set only while the function runs."""
        self._untouched: set[int] | None = None
        self._saved: dict[int, object] = {}

    def outlives_call(self, value: object) -> bool:
        return id(value) in self.guards.outer or id(value) in self.given

    def is_untouched(self, value: object) -> bool:
        """Whether it was found before any write, so that any stand-in in it is journalled."""
        known = self.guards.outer if self._untouched is None else self._untouched
        return id(value) in known or id(value) in self.given

    # Verdicts.

    def _span(self) -> Span:
        """The user's line, even while a library that it has called is running."""
        if not hasattr(self, "current"):
            return self.definition
        frame: FrameType | None = self.current.frame
        while frame is not None and frame.f_trace is not None and is_installed(frame):
            frame = frame.f_back
        return span_of(frame if frame and frame.f_trace else self.current.frame)

    def obstruct(self, reason: str, span: Span | None = None) -> None:
        if self.obstacle is None:
            self.obstacle = Obstacle(span or self._span(), reason)

    def refuse(self, cause: str, mend: str = "") -> NoReturn:
        raise CompileError(cause, self._span(), mend, self.tracer.name)

    def refuse_in_loop(self, reason: str) -> NoReturn:
        mend = "Move that out of the loop, or keep the state in an array and update it in place."
        self.refuse(_IN_LOOP.format(reason), mend)

    def affect(self, holder: object, reason: str) -> bool:
        """Before a change to `holder`. Gives whether the change outlives the call."""
        if self.loops.is_older(holder):
            self.refuse_in_loop(reason)
        if not self.outlives_call(holder):
            return False
        self.obstruct(reason)
        self.effect = self.effect or Obstacle(self._span(), reason)
        self._begin_changes()
        return True

    def _begin_changes(self) -> None:
        if self._untouched is None:
            self._untouched = set(self.guards.outer)

    def write(self, place: Place, reason: str) -> None:
        if self.affect(place.holder, reason):
            may_undo = kinds.package_of_frame(self.current.frame) not in _NEVER_UNDONE
            self.journal.add(place, may_undo or self._holds_stand_ins())

    def expect_changes(self, values: Iterable[object]) -> None:
        """Any container among them, or whose method is, may be changed unseen."""
        self._begin_changes()
        for value in values:
            holder = value.__self__ if type(value) is BuiltinMethodType else value
            is_fixed = isinstance(holder, tuple | frozenset | slice)
            if kind_of(holder) is kinds.CONTAINER and not is_fixed and self.outlives_call(holder):
                self.journal.add(Contents(holder), may_undo=id(holder) not in self.originals)

    def _holds_stand_ins(self) -> bool:
        return any(kind_of(each) is kinds.STAND_IN for each in self.current.operands())

    def is_unchanged(self, old: object, new: object) -> bool:
        """Whether binding `new` does nothing, as at the end of `self.total += x`."""
        is_argument = id(new) in self.given and id(new) not in self.originals
        is_equal = type(old) is type(new) and type(new) in (int, str) and old == new
        return is_equal or (is_same_value(old, new) and not is_argument)

    def reveal(self, value: object) -> Any:
        """Gives the instruction the caller's own object, whose identity no guard covers."""
        real = self.originals.get(id(value), value)
        if kind_of(value) is kinds.STAND_IN and not value._native.weak:  # type: ignore[attr-defined]
            behind = self.tracer.array_behind(value)  # type: ignore[arg-type]
            real = value if behind is None else behind
        if id(value) in self.given or self.tracer.is_argument(value):
            self.obstruct("depends on which object an argument is")
        self.current.substitute(value, real)
        return real

    def as_key(self, value: object, may_be_array: bool = False) -> Any:
        """For one that is to be found in, or compared with, objects from before the call."""
        goes_by_identity = id(value) in self.given and type(value).__eq__ is object.__eq__
        is_array = kind_of(value) is kinds.STAND_IN and self.tracer.is_argument(value)
        return self.reveal(value) if goes_by_identity or (is_array and may_be_array) else value

    # Reads.

    def meet(self, value: object) -> None:
        """One of its special methods is about to run."""
        if type(value) is not kinds.native_base(type(value)):
            self.guards.instance(value)
            if id(type(value)) in self.guards.with_native_hooks:
                reason = f"uses a {type(value).__name__}, which has native code for an operator"
                self.expose(reason, [value, kinds.own_attributes(value)])
                self.current.afterwards.append(self.guards.mark)

    def measure(self, value: object) -> None:
        """Its length or its truth is taken."""
        if kind_of(value) is not kinds.CONTAINER or isinstance(value, slice):
            self.open(value)
            return
        self.meet(value)
        if self.guards.is_outer(value):
            self.guards.length(value)

    def open(self, value: Any) -> None:
        """Its members are taken."""
        kind = kind_of(value)
        if kind is kinds.CONTAINER:
            self.meet(value)
            if self.guards.is_outer(value):
                self.guards.contents(value)
        elif kind is kinds.VIEW:
            for viewed in gc.get_referents(value):
                self.open(viewed)
        elif kind is kinds.OBJECT:
            self.meet(value)
        elif kind is kinds.CALLABLE:
            self.guards.cls(type(value))
        elif kind is kinds.ARRAY:
            self.read_array(value)
        elif kind is kinds.ITERATOR:
            if self.affect(value, "advances an iterator"):
                self.expose("advances an iterator", [value])
                self._mark_sources(value)
        elif kind is kinds.OPAQUE:
            self.expose(f"uses a {type(value).__name__}, whose state no guard can see", [value])

    def _mark_sources(self, iterator: object) -> None:
        """What an outer iterator gives is outer too."""
        pending, seen = [iterator], set()
        while pending:
            value = pending.pop()
            self.guards.mark(value)
            kind = kind_of(value)
            if kind is kinds.CONTAINER and not isinstance(value, tuple):
                self.guards.contents(value)
            elif kind in (kinds.CONTAINER, kinds.ITERATOR) and id(value) not in seen:
                seen.add(id(value))
                pending += gc.get_referents(value)

    def parts(self, values: Iterable[object]) -> list[Any]:
        """The values and all that native code can reach in them. Containers are guarded."""
        found: dict[int, object] = {}
        pending = list(values)
        while pending:
            value = pending.pop()
            kind = kind_of(value)
            if kind is kinds.VALUE or value is MISSING or id(value) in found:
                continue
            found[id(value)] = value
            if kind is kinds.CONTAINER:
                if type(value) is not kinds.native_base(type(value)):
                    self.guards.instance(value)
                if self.guards.is_outer(value):
                    self.guards.contents(value)
                pending += kinds.members_of(value)
            elif isinstance(value, BaseException):
                if self.guards.is_outer(value):
                    self.guards.attribute(value, "args")
                pending.append(value.args)
            elif isinstance(value, SimpleNamespace):
                pending.append(self.guards.instance(value))
            elif kind in (kinds.VIEW, kinds.ITERATOR) and not isinstance(value, GeneratorType):
                if kind is kinds.VIEW or not self.guards.is_outer(value):
                    pending += (part for part in gc.get_referents(value) if part is not type(value))
        return list(found.values())

    def guard_torch_mode(self) -> None:
        """The trace depends on whether PyTorch recorded gradients as the call began."""
        torch, began_with = sys.modules["torch"], self.tracer.records_in_torch
        if self.guards.expect(torch.is_grad_enabled, (), began_with):
            self.journal.on_undo(lambda: torch._C._set_grad_enabled(began_with))

    def read_array(self, array: object, may_write: bool = False) -> None:
        if self.guards.is_outer(array):
            name = "a PyTorch tensor" if is_torch_tensor(array) else "an array"
            self.obstruct(f"reads the elements of {name} outside Lanewise")
        self.arrays.read(array, may_write)
        if may_write and self._settle not in self.current.afterwards:
            self.current.afterwards.append(self._settle)

    def write_array(self, array: Any, part: object = None) -> None:
        """`part` is a view that covers what is written, if that is known."""
        reason = "writes to an array outside Lanewise"
        owner = array._base if is_torch_tensor(array) else getattr(array, "base", None)
        is_outer = [self.affect(each, reason) for each in (array, owner) if each is not None]
        self.read_array(array, may_write=True)
        if any(is_outer):
            self.arrays.keep_for_undo(array if part is None else part)

    def _settle(self, _: object) -> None:
        if self.arrays.settle():
            reason = "writes to an array that the function has used"
            self.obstruct(reason)
            if self.loops.open:
                self.refuse_in_loop(reason)

    def lift_written(self, operands: Sequence[object]) -> bool:
        """The elements of an array that the graph has written are the graph's to give."""
        written = [each for each in operands if self.tracer.has_written(each)]
        for array in written:
            self.lift(array)
        return bool(written)

    def lift(self, array: object) -> None:
        """Makes an operator on another library's array one of Lanewise's."""
        current = self.current
        stand_in = self.tracer.as_its_library(self.tracer.stand_in(array))
        current.substitute(array, stand_in)

        def restore(result: object) -> None:
            if result is stand_in:  # An operator in place gives its target.
                _core.write_slot(current.frame, slot, array)

        assert current.step is not None
        slot = current.step.begin
        if current.step.action == "update":
            current.afterwards.append(restore)

    def hand_over(self, values: Iterable[object]) -> None:
        """Lanewise gets them. It makes an argument of an array, or else has read its elements."""
        given = list(values)
        arrays = []
        for part in self.parts(given):
            kind = kind_of(part)
            if kind is kinds.ARRAY or (kind is kinds.TENSOR and not any(part is g for g in given)):
                arrays.append(part)
            elif kind in (kinds.OBJECT, kinds.ITERATOR, kinds.OPAQUE):
                self.open(part)
        if not arrays:
            return
        lifted = self.tracer.lifted
        lifted.difference_update(map(id, arrays))

        def check(_: object) -> None:
            for array in arrays:
                if id(array) not in lifted:
                    self.read_array(array)

        self.current.afterwards.append(check)

    def give_values_for_sizes(self) -> Callable[[Any], Any]:
        """For native code that would take a size for an object of an unknown class."""
        from lanewise._observer.rewriting import Rewriting

        rewrite = Rewriting(
            lambda part: part._value() if kind_of(part) is kinds.SIZE else part,
            lambda value: kind_of(value) is not kinds.CONTAINER or self.is_untouched(value),
            self.refuse_to_keep,
        )
        for operand in self.current.operands():
            self.current.substitute(operand, rewrite(operand))
        return rewrite

    def refuse_to_keep(self, holder: type) -> NoReturn:
        self.refuse(
            f"a traced array or size would outlive the call in a {holder.__name__}",
            "Keep it in a list, a dict or an attribute instead.",
        )

    def has_stand_ins(self, values: Iterable[object]) -> bool:
        return any(kind_of(part) is kinds.STAND_IN for part in self.parts(values))

    def refuse_stand_ins(self, callee: object, name: str, values: Iterable[object]) -> None:
        """For a function of NumPy's or PyTorch's, whose own error would not say why."""
        library = {"numpy": "NumPy", "torch": "PyTorch"}.get(purity.home_of(callee))
        if library and self.has_stand_ins(values):
            cause = f"{library}'s {name} cannot work on an array that is being traced"
            mend = alternatives.for_a_function(name, is_numpy=library == "NumPy")
            raise CompileTypeError(cause, self._span(), mend, self.tracer.name)

    def expose(self, reason: str, values: Iterable[object], callee: object = None) -> None:
        """Code that is not understood gets them, and may do anything with them."""
        parts = self.parts(values)
        self.refuse_stand_ins(callee, purity.name_of(callee), parts)
        if self.loops.open:
            self.refuse_in_loop(reason)
        self.obstruct(reason)
        self._begin_changes()
        self.current.use = Use.EXPOSE
        self._save_native_state(reason, parts, callee)
        streams = [options["file"] for _, options in self.prints]
        for part in parts:
            kind = kind_of(part)
            if kind in (kinds.ARRAY, kinds.TENSOR):
                self.read_array(part, may_write=True)
                if kind is kinds.ARRAY and self.guards.is_outer(part):
                    self.arrays.keep_for_undo(part)
            elif kind is kinds.CONTAINER:
                self.expect_changes([part])
            elif kind is kinds.STAND_IN and purity.home_of(callee) not in _TAKING_STAND_INS:
                self.refuse(
                    f"this line {reason}, with an array whose elements are unknown while the "
                    "function is traced",
                    "Return the array, and do this outside the fused function.",
                )
            elif kind in (kinds.OBJECT, kinds.CALLABLE) and not self.outlives_call(part):
                self.handed_out.append(part)
            elif any(part is each for each in streams) and part not in (sys.stdout, sys.stderr):
                self.refuse(
                    f"this line {reason}, before an earlier print can write its array there"
                )
            elif kind is kinds.OPAQUE and _may_hide_arrays(part):
                for array, _ in self.tracer.arrays:
                    self.read_array(array, may_write=True)

    def _save_native_state(self, reason: str, parts: list[Any], callee: object) -> None:
        from lanewise._observer import native_state

        for holder in native_state.holders_of(callee, parts):
            if kind_of(holder) is kinds.ARRAY:
                self.arrays.keep_for_undo(holder)
            elif id(holder) not in self._saved:
                self._saved[id(holder)] = holder
                if saved := native_state.save(holder):
                    self.journal.on_undo(saved.restore)
                    self.native_states.append((saved, Obstacle(self._span(), reason)))
                elif holder is not callee and self.outlives_call(holder):
                    self.note_lasting(reason)

    def take_result(self, value: object) -> None:
        """Of unknown code. It may be outer, but is likelier new, and so is not worth saving."""
        if not self.guards.is_outer(value):
            self._saved[id(value)] = value
        self.guards.mark(value)

    def note_lasting(self, reason: str) -> None:
        self.lasting = self.lasting or Obstacle(self._span(), reason)


def _may_hide_arrays(value: Any) -> bool:
    """Whether native code could reach an array's memory through it."""
    cls = type(value)
    if kinds.package_of(cls) in ("ctypes", "mmap") or cls in (memoryview, bytearray):
        return True
    package = kinds.package_of(kinds.native_base(cls)).lstrip("_")
    if package in ("numpy", "torch"):
        return cls.__name__ in ("flatiter", "nditer", "UntypedStorage")
    return package != "lanewise" and not {package, f"_{package}"} & sys.stdlib_module_names
