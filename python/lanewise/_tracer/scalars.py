"""Run-time floats. The graph's arithmetic never raises, so Python's is tried before each launch."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

from lanewise._tracer import sizes
from lanewise._tracer.traced import Traced
from lanewise._values.errors import CompileTypeError
from lanewise._values.records import Record

_DIVISIONS = ("truediv", "floordiv", "mod")


class Scalar(Traced):
    """A parameter annotated `float`, or what Python's operators have made of such."""

    __slots__ = ("_example", "_name", "_operands")
    _example: Any
    _name: str
    _operands: tuple[Any, ...]

    __round__ = __trunc__ = Traced._refuse_contents

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self


def _example_of(operand: object) -> Any:
    return operand._example if isinstance(operand, Scalar) else sizes.example_of(operand)


def _is_known_before_launch(operand: object) -> bool:
    is_number = isinstance(operand, Scalar | sizes.Symbolic | numbers.Real)
    return is_number and not sizes.differs_by_chunk(operand)


def _check_in_kernel(result: Scalar) -> None:
    tracer = result._tracer
    builder, (left, right) = tracer.locate(), result._operands

    def is_finite(number: object) -> Traced:
        return tracer.apply("lt", [tracer.apply("abs", [number]), math.inf])

    if result._name == "pow":
        are_finite = tracer.apply("and", [is_finite(left), is_finite(right)])
        holds = tracer.apply("select", [are_finite, is_finite(result), True])
        builder.require(holds._native, "this power of two numbers is no finite float")
    else:
        builder.require(tracer.apply("ne", [right, 0])._native, "float division by zero")


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    on_arrays = getattr(Traced, f"__r{name}__" if is_reflected else f"__{name}__")

    def method(self: Scalar, *others: object) -> Any:
        tracer, operands = self._tracer, (*others, self) if is_reflected else (self, *others)
        if tracer.is_in_built_in or not all(map(_is_known_before_launch, operands)):
            return on_arrays(self, *others)
        try:
            example = getattr(operator, f"__{name}__")(*map(_example_of, operands))
        except ArithmeticError:
            assert tracer.observer is not None
            tracer.observer.watch.obstruct("raises an error for these numbers")
            raise
        if isinstance(example, complex):
            tracer.fail(CompileTypeError, "a negative number to this power is complex")
        # Python counts with bools, where arrays would stay bool.
        counts = type(example) is not bool and type(self._example) is bool
        value = on_arrays(Traced.__mul__(self, 1) if counts else self, *others)
        result = Scalar(tracer, value._native)
        result._example, result._name, result._operands = example, name, operands
        if name == "pow" or (name in _DIVISIONS and not isinstance(operands[1], numbers.Real)):
            tracer.fallible.append(result)
            if tracer.is_for_good:
                _check_in_kernel(result)
        return result

    return method


for _name in ("add", "sub", "mul", "pow", "and", "or", "xor", *_DIVISIONS):
    setattr(Scalar, f"__{_name}__", _operator(_name))
    setattr(Scalar, f"__i{_name}__", _operator(_name))
    setattr(Scalar, f"__r{_name}__", _operator(_name, is_reflected=True))
for _name in "neg pos abs eq ne lt le gt ge".split():
    setattr(Scalar, f"__{_name}__", _operator(_name))


class Precondition(Record):
    """`holds` takes the values of `operands`: parameters and sizes."""

    operands: list[Any]
    holds: Callable[[tuple[Any, ...]], bool]


def find_precondition(fallible: list[Scalar]) -> Precondition:
    """That Python computes each of them without an error."""
    operands: list[Any] = []
    constants: list[Any] = []
    computed: list[Any] = []
    seen: set[int] = set()
    pending: list[tuple[Any, bool]] = [(each, False) for each in fallible]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            computed.append(value)
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, Scalar | sizes.Formula) and value._operands:
                pending += [(value, True), *((each, False) for each in value._operands)]
            else:
                (operands if isinstance(value, Scalar | sizes.Size) else constants).append(value)
    slots = {id(each): at for at, each in enumerate((*operands, *constants, *computed))}
    steps: list[Any] = [
        (
            getattr(operator, f"__{each._name}__"),
            *(slots[id(part)] for part in each._operands),
            None,
        )[:3]
        for each in computed
    ]

    def holds(given: tuple[Any, ...]) -> bool:
        values = [*given, *constants]
        try:
            for function, left, right in steps:
                first = values[left]
                value = function(first) if right is None else function(first, values[right])
                if type(value) is complex:
                    return False
                values.append(value)
        except ArithmeticError:
            return False
        return True

    return Precondition(operands, holds)
