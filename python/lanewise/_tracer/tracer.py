"""Records the operations of one function, and turns Python's values into the builder's."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._arrays.spellings import ValuesAndIndices
from lanewise._arrays.tensor import Tensor
from lanewise._tracer import (
    libraries,
    library_methods,
    library_operators as library_operators,  # Importing it installs them.
    modes,
)
from lanewise._tracer.aliases import Aliases
from lanewise._tracer.scalars import Scalar
from lanewise._tracer.sizes import Formula, Size, Symbolic, differs_by_chunk
from lanewise._tracer.traced import Traced
from lanewise._tracer.views import aligned_copy
from lanewise._values.containers import is_array, replace_parts
from lanewise._values.device import device_name
from lanewise._values.dtypes import (
    BY_CODE,
    OF_ML_DTYPES,
    DType,
    UInt64,
    find_dtype,
    is_floating,
    is_integer,
)
from lanewise._values.errors import CompileError, CompileTypeError, CompileValueError, Error, Span
from lanewise._values.lines import find_user_line

if TYPE_CHECKING:
    from lanewise._observer.observer import Observer

# The numbers of `array::Axis::Kind`.
STATIC_AXIS, DYNAMIC_AXIS, AUTOMATIC_AXIS = range(3)

Numbers: TypeAlias = dict[tuple[Span, int], float | None]
"""The constants of the traces so far, by their place and turn there. None once one has changed."""


def _refuse_stray(name: str) -> NoReturn:
    cause = "this array or size belongs to a trace that has ended, or is another thread's"
    mend = "Return it from the fused function, or assign it into an argument."
    raise CompileError(cause, find_user_line(), mend, name)


def refuse_operand(value: object, name: str) -> NoReturn:
    if isinstance(value, Traced | Symbolic):
        _refuse_stray(name)
    mend = "Make a tensor of it with lw.tensor." if isinstance(value, list | tuple) else ""
    cause = f"needs an array or a number, but got a {type(value).__name__}"
    raise CompileTypeError(cause, find_user_line(), mend, name)


def _is_number(value: object) -> bool:
    is_narrow = isinstance(value, np.generic) and find_dtype(value.dtype) in OF_ML_DTYPES
    return isinstance(value, numbers.Real | np.bool_) or is_narrow


def _fits(number: Any, dtype: DType) -> bool:
    """For a size, the answer is guarded."""
    limits = np.iinfo(dtype.numpy)
    is_high_enough = limits.min == -(2**63) or number >= limits.min
    has_no_ceiling = isinstance(number, Size) and dtype.itemsize == 8
    return bool(is_high_enough and (has_no_ceiling or number <= limits.max))


library_methods.install()


class Tracer:
    def __init__(self, name: str, is_strict: bool, is_general: bool = False) -> None:
        self.name = name
        self.builder: _core.ArrayBuilder = _core.ArrayBuilder(name, int(is_strict))
        self.captured: list[object] = []
        self.label = ""
        self.has_dynamic_axes = False
        self.is_general = is_general
        """Whether no other trace can follow, as in an export, to serve the sizes it refuses."""
        self.is_for_good = False
        """Whether the graph will run where no Python can test a call first, as in an export."""
        self.has_chosen_by_size = False
        self.prints_as_compiled = False
        self.aliases = Aliases(self)
        self.arrays: list[tuple[object, Traced]] = []
        """Those of the graph, passed or captured, each with its stand-in."""
        self.lifted: set[int] = set()
        """The ids of the arrays that operations have captured."""
        self.bodies: list[object] = [None]
        """A token for the function, and one for the body of each open loop."""
        self.observer: Observer | None = None
        self.is_in_built_in = True
        """Whether Lanewise's own code is running, for which every array is like a Tensor."""
        self.pinned: list[_core.Size] = []
        """The sizes whose values Python has had."""
        self.fallible: list[Scalar] = []
        """The results of arithmetic on run-time floats that Python might not have given."""
        self.numbers: Numbers | None = None
        self._wanted_devices: dict[str, Span] = {}
        self._inputs: list[object] = []
        self._turns: dict[Span, int] = {}
        self._span = Span("", 0)
        self._is_located = False  # While one operation of the user's lasts.
        self._stand_ins: dict[int, Traced] = {}
        self.weak_in_jax: set[DType] = set()
        """The dtypes that a weak array of JAX's has had so far."""
        self.records_in_torch = libraries.torch_records()
        self.errors = modes.ErrorPolicy(runs_now=False)
        self.unrecorded_write: Span | None = None
        self.torch_modes: set[bool] = set()
        """For the user's operations so far, whether PyTorch was recording gradients."""

    def locate(self) -> _core.ArrayBuilder:
        """The builder, which now knows the user's line."""
        if _core.current_tracer() is not self:
            _refuse_stray(self.name)
        builder: _core.ArrayBuilder = self.builder
        if not self._is_located:
            self._span = find_user_line()
            builder.locate(self._span, self.label)
            if not self.is_in_built_in:
                builder.begin_operation()
        return builder

    def fail(self, kind: type[Error], cause: str, mend: str = "") -> NoReturn:
        raise kind(cause, find_user_line(), mend, self.name)

    def may_choose_by(self, *sizes: object) -> bool:
        """Whether a layer may branch on these for speed alone, which guards the trace."""
        if all(isinstance(size, int) for size in sizes):
            return True
        if any(map(differs_by_chunk, sizes)):
            return False
        self.has_chosen_by_size = not self.is_general
        return self.has_chosen_by_size

    def may_guard(self, *numbers: object) -> bool:
        """Whether the user's function can be refused for the values of these."""
        is_known = all(isinstance(each, int | float | np.number | Size) for each in numbers)
        return is_known and not self.is_in_built_in and not any(map(differs_by_chunk, numbers))

    # Arguments.

    def add_array(
        self,
        name: str,
        dtype: DType,
        axes: Sequence[tuple[int, int]],
        order: Sequence[int],
        is_contiguous: bool,
        array: object,
    ) -> Traced:
        """A launch passes the array with its axes in `order`."""
        builder = self.locate()
        self.has_dynamic_axes |= any(kind == DYNAMIC_AXIS for _, kind in axes)
        passed = [axes[axis] for axis in order]
        value = builder.tensor_argument(name, dtype._code, passed, is_contiguous)
        is_permuted = list(order) != sorted(order)
        if is_permuted:
            value = builder.permute(value, [order.index(axis) for axis in range(len(order))])
        self.aliases.add_argument(value, is_contiguous)
        if (is_permuted or not is_contiguous) and libraries.library_of(array) is not Traced:
            self.aliases.has_other_layouts = True
        if libraries.library_of(array) is libraries.JaxTraced and getattr(
            array, "weak_type", False
        ):
            self.weak_in_jax.add(dtype)
        self._inputs.append(array)
        self.arrays.append((array, Traced(self, value, len(self._inputs) - 1)))
        return self.arrays[-1][1]

    def add_int(self, name: str, example: int) -> Size:
        self._inputs.append(example)
        return Size.of_any_int(self, self.builder.integer_argument(name, example))

    def add_float(self, name: str, example: float) -> Traced:
        self._inputs.append(example)
        scalar = Scalar(self, self.builder.float_argument(name), len(self._inputs) - 1)
        scalar._example, scalar._operands = example, ()
        return scalar

    def stand_in(self, array: Any) -> Traced:
        """Makes an array that was not passed a hidden argument."""
        self.lifted.add(id(array))
        if isinstance(array, np.ndarray) and not array.flags.aligned and self.observer:
            self.observer.watch.obstruct("uses a misaligned array, of which it needs a copy")
            array = aligned_copy(array)
        if id(array) not in self._stand_ins:
            tensor = array if isinstance(array, Tensor) else _core.share_array(array, "cpu")
            self._stand_ins[id(array)] = self.add_array(
                f"captured array {len(self.captured)}",
                tensor.dtype,
                [(size, STATIC_AXIS) for size in tensor.shape],
                range(tensor.ndim),
                tensor.is_contiguous(),
                array,
            )
            self.captured.append(array)
        return self._stand_ins[id(array)]

    def array_behind(self, stand_in: Traced) -> Any:
        """What it stands for, if that is the whole of an argument or of a captured array."""
        is_known = stand_in._tracer is self and stand_in._argument is not None
        return self._inputs[stand_in._argument] if is_known else None  # type: ignore[index]

    def has_written(self, array: object) -> bool:
        """For one that the function has captured."""
        stand_in = self._stand_ins.get(id(array))
        is_written = stand_in is not None and stand_in._native.storage in self.aliases.written
        return is_written and not isinstance(array, Tensor)

    def forget_arrays(self) -> None:
        """A tracer is part of a cycle, which must not keep them until the collector comes."""
        self.captured, self.arrays, self._stand_ins = [], [], {}
        self._inputs = [None] * len(self._inputs)

    def is_argument(self, value: object) -> bool:
        position = value._argument if isinstance(value, Traced) else None
        return position is not None and position < len(self._inputs) - len(self.captured)

    # What the user's code sees.

    def as_its_library(self, stand_in: Traced) -> Traced:
        """For the whole of an array: a stand-in with the methods of that array's library."""
        if self.is_in_built_in:
            return stand_in
        array = self.array_behind(stand_in)
        library = libraries.library_of(array)
        if name := libraries.find_override(type(array), library):
            cause = f"a {type(array).__name__} has its own '{name}', which a trace cannot run"
            self.fail(CompileTypeError, cause, "Pass a plain array.")
        return libraries.recast(stand_in, library)

    def class_of(self, stand_in: Traced) -> type:
        """That of the array that the plain function would have there."""
        return type(libraries.example_of(stand_in))

    def own_attribute(self, stand_in: Traced, name: str) -> Any:
        """One that the user may have set on a PyTorch tensor."""
        attributes = getattr(self.array_behind(stand_in), "__dict__", None)
        if attributes is not None and self.observer and not self.is_in_built_in:
            reason = f"looks for the attribute '{name}' of an array"
            self.observer.watch.obstruct(reason, find_user_line())
            if name in attributes:
                self.observer.watch.guards.mark(attributes[name])
                return attributes[name]
        raise AttributeError(f"an array has no attribute '{name}'")

    def device_of(self, stand_in: Traced) -> Any:
        return libraries.device_of(stand_in, (array for array, _ in self.arrays))

    def find_device(self) -> str:
        """Where the call will run, by the arrays that it has so far."""
        for array, _ in self.arrays:
            if isinstance(array, Tensor):
                return str(array._device)
        if self.observer is not None:
            self.observer.watch.guards.result(_core.current_device)
        return _core.current_device()

    def want_device(self, device: object) -> None:
        """For a `device=` argument, which can only name the one that the function runs on."""
        if device is not None:
            self._wanted_devices.setdefault(device_name(str(device)), find_user_line())

    def check_devices(self) -> None:
        """Once all arrays are known. Another library's keep their own name for the device."""
        others = (array for array, _ in self.arrays if not isinstance(array, Tensor))
        names = (
            {str(getattr(each, "device", "")) for each in others} if self._wanted_devices else ()
        )
        for name, span in self._wanted_devices.items():
            if name not in names and name != self.find_device():
                cause = (
                    f"a call that runs on '{self.find_device()}' cannot make an array on '{name}'"
                )
                mend = (
                    f'Leave device= out, and call the function under `with lw.device("{name}"):`.'
                )
                raise CompileError(cause, span, mend, self.name)

    def run_built_in(
        self, function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """Its results have the methods of the library whose arrays a plain call would give."""
        if self.is_in_built_in:
            return function(*arguments, **keywords)
        found: list[type[Traced]] = []

        def is_part(value: object) -> bool:
            return isinstance(value, Traced | ValuesAndIndices) or is_array(value)

        def strip(value: Any) -> object:
            value = value.values if isinstance(value, ValuesAndIndices) else value
            if not isinstance(value, Traced):
                found.append(libraries.library_of(value))
            elif not value._native.weak:
                found.append(type(value) if isinstance(value, libraries.Foreign) else Traced)
            return self.array(value) if isinstance(value, libraries.Foreign) else value

        plain = [replace_parts(each, is_part, strip) for each in arguments]
        named = {name: replace_parts(each, is_part, strip) for name, each in keywords.items()}
        self.locate()
        is_recorded = self._note_torch_mode()
        self.is_in_built_in = self._is_located = True
        try:
            returned = function(*plain, **named)
        finally:
            self.is_in_built_in = self._is_located = False
        if plain and returned is plain[0]:
            return arguments[0]
        if not found or Traced in found:
            return returned

        def dress(result: Traced) -> Traced:
            if self.records_in_torch and not is_recorded:
                is_view = result._origin is not None
                result = (
                    result.detach() if is_view else self.wrap(self.builder.detach(result._native))
                )
            return libraries.recast(result, found[0])

        return replace_parts(returned, lambda part: isinstance(part, Traced), dress)

    def is_paused(self) -> bool:
        """Whether the user's function has turned PyTorch's gradients off."""
        return not self.is_in_built_in and self.records_in_torch and not libraries.torch_records()

    def _note_torch_mode(self) -> bool:
        is_recorded = libraries.torch_records()
        self.torch_modes.add(is_recorded)
        if len(self.torch_modes) > 1 and not self.records_in_torch:
            cause = "a fused function cannot turn PyTorch's gradients on for a part of itself"
            self.fail(CompileError, cause, "Turn them on around the call.")
        return is_recorded

    # Sizes.

    def size(self, value: Any) -> _core.Size:
        if isinstance(value, Size):
            if value._tracer is not self:
                refuse_operand(value, self.name)
            return value._native
        if isinstance(value, bool | Traced) or not hasattr(value, "__index__") or is_array(value):
            name = "float" if isinstance(value, Formula) else type(value).__name__
            kind = "an array" if hasattr(value, "shape") else f"a {name}"
            self.fail(CompileTypeError, f"a size or an index is an int, not {kind}")
        # No axis is that long, so the nearest int of 64 bits means the same.
        return _core.Size(max(-(2**63), min(operator.index(value), 2**63 - 1)))

    def shape(self, sizes: Any) -> list[_core.Size]:
        return [self.size(each) for each in (sizes if isinstance(sizes, Sequence) else (sizes,))]

    def wrap_size(self, size: _core.Size) -> int | Size:
        constant = size.constant()
        return Size(self, size) if constant is None else constant

    # Arrays.

    def knows(self, value: object) -> bool:
        return isinstance(value, Traced | Symbolic) or _is_number(value) or is_array(value)

    def wrap(self, value: _core.ArrayValue) -> Traced:
        return Traced(self, value)

    def value(self, operand: Any, beside: Iterable[DType] = ()) -> _core.ArrayValue:
        """`beside` are the dtypes that it will meet, which decide what a huge int becomes."""
        if isinstance(operand, Traced | Symbolic) and operand._tracer is self:
            if isinstance(operand, Size):
                return self.builder.integer(operand._native)
            traced = operand._as_array() if isinstance(operand, Formula) else operand
            return traced._value  # type: ignore[return-value]
        if isinstance(operand, ValuesAndIndices):
            return self.value(operand.values)
        if isinstance(operand, bool | np.bool_):
            return self.builder.boolean(bool(operand))
        if isinstance(operand, numbers.Integral):
            return self._integer(int(operand), list(beside))
        if _is_number(operand):
            return self._constant(float(operand))
        if is_array(operand):
            return self.stand_in(operand)._value
        refuse_operand(operand, self.name)

    def _constant(self, number: float) -> _core.ArrayValue:
        """One that differs from trace to trace becomes a hidden argument, and compiles no more."""
        is_int = isinstance(number, int)
        if self.numbers is not None:
            turn = self._turns[self._span] = self._turns.get(self._span, -1) + 1
            if self.numbers.setdefault((self._span, turn), number) != number:
                self.numbers[self._span, turn] = None
                name = f"captured number {len(self.captured)}"
                self.captured.append(number)
                add = self.add_int if is_int else self.add_float
                return self.value(add(name, number))  # type: ignore[arg-type]
        if isinstance(number, int):
            return self.builder.integer(_core.Size(number))
        return self.builder.floating(number)

    def _integer(self, number: int, beside: list[DType]) -> _core.ArrayValue:
        if -(2**63) <= number < 2**63:
            return self._constant(number)
        if any(map(is_floating, beside)):
            return self.builder.floating(float(number))
        if UInt64 not in beside or not _fits(number, UInt64):
            self.fail(CompileValueError, "an integer does not fit 64 bits")
        return self.builder.constant(UInt64._code, number)

    def array(self, operand: object) -> Traced:
        """With a Tensor's methods."""
        if isinstance(operand, libraries.Foreign):
            return libraries.recast(operand, Traced)
        if is_array(operand):
            return self.stand_in(operand)
        return operand if isinstance(operand, Traced) else self.wrap(self.value(operand))

    def check_fits(self, number: object, dtype: DType) -> None:
        """Refuses a Python int that `dtype` cannot hold, as NumPy does."""
        if not (type(number) is int or isinstance(number, Size)) or not is_integer(dtype):
            return
        try:
            fits = _fits(number, dtype)
        except CompileError:
            return  # It depends on a chunk's start, on which nothing can be guarded.
        if not fits:
            cause = f"the integer {number} does not fit {dtype}"
            self.fail(CompileValueError, cause, "Convert the array to a wider dtype first.")

    def apply(self, opcode: str, operands: Sequence[object], name: str = "") -> Traced:
        builder = self.locate()
        arrays = [self.stand_in(each) if is_array(each) else each for each in operands]
        dtypes = [each.dtype for each in arrays if isinstance(each, Traced)]
        result = builder.apply(opcode, [self.value(each, dtypes) for each in arrays], name)
        for operand in operands:
            self.check_fits(operand, BY_CODE[result.dtype])
        return self.wrap(result)

    def assign(self, target: Traced, value: object, at: tuple[int, Traced] | None = None) -> None:
        """`at` makes it a scatter: an axis, and for each line along that, the place to store at."""
        if isinstance(value, list | tuple):
            value = np.asarray(value, target.dtype.numpy)
        builder = self.locate()
        self.check_fits(value, target.dtype)
        place, source = self.value(target), self.value(value, [target.dtype])
        if self.observer is not None and self._note_torch_mode() != self.records_in_torch:
            self.observer.watch.obstruct("writes an array under another grad mode", self._span)
            self.unrecorded_write = self.unrecorded_write or self._span
        if at is None:
            builder.assign(place, source)
        else:
            builder.scatter(place, at[0], self.value(at[1]), source)
        self.aliases.write(place)

    def full(self, shape: object, value: object, dtype: DType) -> Traced:
        if isinstance(value, list | tuple):
            value = np.asarray(value, dtype.numpy)
        builder = self.locate()
        self.check_fits(value, dtype)
        return self.wrap(builder.full(self.shape(shape), self.value(value, [dtype]), dtype._code))
