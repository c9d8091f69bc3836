"""Numbers that only a launch knows, but that Python may ask for at the cost of a guard."""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanewise import _core

if TYPE_CHECKING:
    from lanewise._tracer.tracer import Tracer

# The numbers of `array::Relation`.
_EQUAL, _NOT_EQUAL, _LESS, _LESS_EQUAL = range(4)

_OPCODES = {"truediv": "div", "floordiv": "floor_div"}
_MOST_MULTIPLIED_POWER = 4
_LIMIT = 2**62  # Of what the graph computes with. Python's own ints take over beyond it.
_SMALL = 2**32  # Adding this much to the size of an axis stays far below that.


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Symbolic, other: object, modulus: object = None) -> Any:
        if not isinstance(other, Symbolic | numbers.Number):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        if modulus is not None:
            return pow(_value_of(left), _value_of(right), _value_of(modulus))
        return _combine(self._tracer, name, left, right)

    return method


def _comparison(name: str, relation: int, is_swapped: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Symbolic, other: object) -> Any:
        if not isinstance(other, Symbolic | numbers.Number):
            return NotImplemented
        if not (_is_size(self) and _is_size(other)):
            return getattr(operator, name)(self._value(), _value_of(other))
        sizes = [
            self._tracer.size(each) for each in ((other, self) if is_swapped else (self, other))
        ]
        return self._tracer.locate().decide(relation, *sizes)

    return method


class Symbolic:
    """Arithmetic on it stays symbolic. Comparing or converting it records a guard."""

    __slots__ = ("_tracer",)
    _tracer: Tracer

    def _value(self) -> Any:
        """What it is in the call that is being traced, under a guard that it stays so."""
        raise NotImplementedError

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("truediv"), _arithmetic("truediv", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv"), _arithmetic("floordiv", True)
    __mod__, __rmod__ = _arithmetic("mod"), _arithmetic("mod", True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", True)

    __eq__, __ne__ = _comparison("eq", _EQUAL), _comparison("ne", _NOT_EQUAL)
    __lt__, __gt__ = _comparison("lt", _LESS), _comparison("gt", _LESS, True)
    __le__, __ge__ = _comparison("le", _LESS_EQUAL), _comparison("ge", _LESS_EQUAL, True)

    def __array_ufunc__(self, function: Any, method: str, *operands: object, **options: Any) -> Any:
        return getattr(function, method)(*map(_value_of, operands), **options)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return int(self._value())

    def __float__(self) -> float:
        return float(self._value())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._value(), digits)

    def __trunc__(self) -> int:
        return math.trunc(self._value())  # type: ignore[no-any-return]

    def __floor__(self) -> int:
        return math.floor(self._value())  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self._value())  # type: ignore[no-any-return]

    def __hash__(self) -> int:
        return hash(self._value())

    def __reduce__(self) -> tuple[object, ...]:
        value = self._value()
        return type(value), (value,)

    def _shown(self) -> Any:
        """Lanewise's own messages need no guard, and may name a chunk's start."""
        is_ours = str(sys._getframe(2).f_globals.get("__name__")).startswith("lanewise.")
        is_ours |= self._tracer.prints_as_compiled and differs_by_chunk(self)
        return example_of(self) if is_ours or not self._is_being_traced() else self._value()

    def _is_being_traced(self) -> bool:
        return _core.current_tracer() is self._tracer

    def __format__(self, specification: str) -> str:
        return format(self._shown(), specification)

    def __repr__(self) -> str:
        return repr(self._shown())

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or not hasattr(example_of(self), name):
                raise AttributeError(f"a size has no attribute '{name}'")
            return getattr(self._value(), name)


def _on_values(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Size, other: object) -> Any:
        if not isinstance(other, Size | numbers.Integral):
            return NotImplemented
        values = self._value(), _value_of(other)
        return getattr(operator, name)(*(reversed(values) if is_reflected else values))

    return method


class Size(Symbolic):
    """The size of an axis, a chunk's start or a run-time int."""

    __slots__ = ("_example", "_is_small", "_native", "_reach")

    def __init__(self, tracer: Tracer, native: _core.Size) -> None:
        self._tracer = tracer
        self._native = native
        self._example = tracer.builder.example(native)
        # No term of it is farther from zero than this, which has that value in this call or more.
        self._reach = native, max(abs(self._example), 1)
        self._is_small = True

    @classmethod
    def of_any_int(cls, tracer: Tracer, native: _core.Size) -> Size:
        size = cls(tracer, native)
        size._reach = native.max(_core.Size(0).sub(native)), size._reach[1]
        size._is_small = False
        return size

    def _value(self) -> int:
        builder = self._tracer.locate()
        if builder.differs_by_chunk(self._native):
            return builder.specialize(self._native)
        self._tracer.pinned.append(self._native)
        return self._example

    def __invert__(self) -> Any:
        return -1 - self

    __index__ = _value
    __and__ = __rand__ = _on_values("and_")
    __or__ = __ror__ = _on_values("or_")
    __xor__ = __rxor__ = _on_values("xor")
    __lshift__, __rlshift__ = _on_values("lshift"), _on_values("lshift", True)
    __rshift__, __rrshift__ = _on_values("rshift"), _on_values("rshift", True)

    def min(self, other: Any) -> int | Size:
        """Unlike Python's `min`, it stays symbolic, and so also works on a chunk's start."""
        return self._choose("min", other)

    def max(self, other: Any) -> int | Size:
        """See `min`."""
        return self._choose("max", other)

    def _choose(self, name: str, other: Any) -> int | Size:
        chosen = self._tracer.wrap_size(getattr(self._native, name)(self._tracer.size(other)))
        return Size.of_any_int(self._tracer, chosen._native) if isinstance(chosen, Size) else chosen


class Formula(Symbolic):
    """Arithmetic on sizes whose result need not be an int, such as `width ** -0.5`."""

    __slots__ = ("_name", "_operands")

    def __init__(self, tracer: Tracer, name: str, operands: tuple[Any, Any]) -> None:
        self._tracer = tracer
        self._name = name
        self._operands = operands

    def _compute(self, value_of: Callable[[Any], Any]) -> Any:
        return getattr(operator, self._name)(*map(value_of, self._operands))

    def _value(self) -> Any:
        return self._compute(_value_of)

    def _as_array(self) -> Any:
        left, right = self._operands
        if self._name == "pow" and _is_size(right) and not (_is_size(left) and right >= 0):
            right = self._tracer.apply("mul", (right, 1.0))
        return self._tracer.apply(_OPCODES.get(self._name, self._name), (left, right))


def _is_size(value: object) -> bool:
    if isinstance(value, numbers.Integral):
        return -(2**63) <= int(value) < 2**63
    return isinstance(value, Size)


def _value_of(value: Any) -> Any:
    return value._value() if isinstance(value, Symbolic) else value


def example_of(value: Any) -> Any:
    """What it is in the call that is being traced, with no guard."""
    if isinstance(value, Formula):
        return value._compute(example_of)
    return value._example if isinstance(value, Size) else value


def differs_by_chunk(value: object) -> bool:
    if isinstance(value, Formula):
        return any(map(differs_by_chunk, value._operands))
    return isinstance(value, Size) and value._tracer.builder.differs_by_chunk(value._native)


def _symbolically(tracer: Tracer, name: str, left: Any, right: Any) -> Any:
    if name == "truediv" or not (_is_size(left) and _is_size(right)):
        return Formula(tracer, name, (left, right))
    if name != "pow":
        return tracer.wrap_size(getattr(tracer.size(left), name)(tracer.size(right)))
    if isinstance(right, Size) or not 0 <= right <= _MOST_MULTIPLIED_POWER:
        return Formula(tracer, name, (left, right))
    return math.prod([left] * right)


def _reach_of(value: Any) -> tuple[_core.Size, int]:
    return value._reach if isinstance(value, Size) else (_core.Size(abs(value)), abs(value))


def _on_ints(tracer: Tracer, name: str, left: Any, right: Any) -> Any:
    """None if 64 bits might not do."""
    operands = left, right
    if any(not isinstance(each, Size) and abs(each) >= _LIMIT for each in operands):
        return None
    (first, most), (second, other) = map(_reach_of, operands)
    most = most * other if name == "mul" else most + other
    if most >= _LIMIT:
        return None
    reach = first.mul(second) if name == "mul" else first.add(second)
    is_small = name != "mul" and all(
        each._is_small if isinstance(each, Size) else abs(each) < _SMALL for each in operands
    )
    if not is_small and not tracer.locate().decide(_LESS, reach, _core.Size(_LIMIT)):
        return None
    result = _symbolically(tracer, name, left, right)
    if isinstance(result, Size):
        result._reach, result._is_small = (reach, most), is_small
    return result


def _is_nonzero(value: Any) -> bool:
    """Under the weakest guard that says so."""
    if isinstance(value, Formula) and value._name in ("mul", "truediv", "pow"):
        factors = value._operands if value._name == "mul" else value._operands[:1]
        return all(map(_is_nonzero, factors))
    return bool(value != 0)


def _as_python(tracer: Tracer, name: str, left: Any, right: Any) -> Any:
    """None where the graph might not compute what Python does, in this call or a later one."""
    if not all(isinstance(each, Symbolic) or type(each) in (int, float) for each in (left, right)):
        return None
    if name in ("truediv", "floordiv", "mod") and not _is_nonzero(right):
        return None
    are_ints = all(isinstance(each, int | Size) for each in (left, right))
    if name == "pow" and are_ints:
        if isinstance(right, Size) or right > _MOST_MULTIPLIED_POWER or (right < 0 and left == 0):
            return None
    elif name == "pow":
        if isinstance(left, Size | int | float) and left <= 0:
            return None
    elif are_ints and name != "truediv":
        return _on_ints(tracer, name, left, right)
    if any(isinstance(each, int) and not _is_size(each) for each in (left, right)):
        return None
    result = _symbolically(tracer, name, left, right)
    return None if isinstance(example_of(result), complex) else result


def _combine(tracer: Tracer, name: str, left: Any, right: Any) -> Any:
    if name in ("truediv", "floordiv", "mod") and not isinstance(right, Symbolic) and right == 0:
        raise ZeroDivisionError("division by zero")
    if tracer.is_in_built_in or differs_by_chunk(left) or differs_by_chunk(right):
        return _symbolically(tracer, name, left, right)
    result = _as_python(tracer, name, left, right)
    return getattr(operator, name)(_value_of(left), _value_of(right)) if result is None else result
