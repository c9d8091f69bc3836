"""Looks for the floating-point errors that NumPy would raise, in the operations that it would run.

A kernel has no flags, so the graph compares each result with its operands. It has no checks unless
NumPy would raise.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise import _core
from lanewise._arrays.reductions import SUM
from lanewise._tracer import modes
from lanewise._tracer.verdict import VerdictBuilder
from lanewise._values.dtypes import (
    BY_CODE,
    Bool,
    DType,
    Float16,
    Float32,
    Float64,
    is_floating,
    is_integer,
)
from lanewise._values.errors import CompileError
from lanewise._values.lines import find_user_frame

_Value: TypeAlias = _core.ArrayValue
_Failures: TypeAlias = dict[str, Callable[[], _Value]]
"""By NumPy's name for each kind of error: what finds the elements that have it."""

_plain = _core.ArrayBuilder
_SCALE = 2.0**200  # It lifts any subnormal number to where it has all its bits.
_DIVISIONS = ("div", "floor_div", "mod")
_OPCODES = "add sub mul div pow floor_div mod neg abs".split()
_NAMES = "add subtract multiply divide power floor_divide remainder negative absolute".split()
_UFUNCS = dict(zip(_OPCODES, _NAMES, strict=True))
_POWERS = {"2": "square", "0.5": "sqrt", "-1": "reciprocal"}  # What an array's `**` calls.
_SMALLEST_NORMAL = {Float16: 2.0**-14, Float64: 2.0**-1022}
_LARGEST_HALF = 65504


def _dtype(value: _Value) -> DType:
    return BY_CODE[value.dtype]


def _smallest_normal(value: _Value) -> float:
    return _SMALLEST_NORMAL.get(_dtype(value), 2.0**-126)


def _ruled_out(opcode: str, magnitude: float) -> list[str]:
    """The errors that an operation with such a constant cannot have, in any type of float."""
    if opcode not in ("add", "sub", "mul") or not 2.0**-14 <= magnitude <= _LARGEST_HALF:
        return []
    return ["invalid", "over"] if magnitude <= (1 if opcode == "mul" else 8) else ["invalid"]


class CheckingBuilder(VerdictBuilder):
    def __init__(self, name: str, math: int, policy: modes.ErrorPolicy, /) -> None:
        super().__init__(name, math, policy)
        self._is_for_scalars = False
        self._power = "power"
        self._constants: dict[_Value, float] = {}  # Their magnitudes.

    def as_numpy(
        self, is_for_scalars: bool, exponent: object = None
    ) -> contextlib.AbstractContextManager[Callable[[], None]]:
        """Checks the operations within it. It gives a function that forgets those so far."""
        if self._failed is None:
            self._is_for_scalars = is_for_scalars
            is_number = not is_for_scalars and type(exponent) in (int, float)
            self._power = _POWERS.get(repr(exponent), "power") if is_number else "power"
        return self._gathering()

    def _check(self, name: str, failures: _Failures, is_doubt: bool = False) -> None:
        assert self._failed is not None
        if modes.numpy_calls_back():
            cause = (
                "np.errstate asks NumPy to call, log or print at an error, which a kernel cannot"
            )
            raise CompileError(cause, self._span, 'Ask it to "raise" or "ignore".', self._name)
        frame = find_user_frame()
        caller = frame and frame.f_globals.get("__name__")
        module = "numpy._core._methods" if name == "reduce" else caller
        for kind, find in failures.items():
            site = modes.Site(kind, name, str(module), self._span.line)
            raised = self._policy.decide(site)
            if raised is modes.Shown and self._policy.runs_now:
                fails, sites = find(), [each for each, *_ in self._unshown]
                if is_doubt and site in sites:  # A warning too many does less harm than one lost.
                    fails = self._op("or", fails, self._unshown.pop(sites.index(site))[2])
                self._unshown.append((site, self._span, fails))
            elif raised and raised is not modes.Shown:
                self._add_check(find(), CompileError if is_doubt else raised, site.message)

    def _require(self, fails: Callable[[], _Value], raised: type[Exception], message: str) -> None:
        """For an error that `np.errstate` has no say in."""
        if self._policy.decide(modes.Site("invalid", message, "", 0), "raise"):
            self._add_stop(fails(), raised, message)

    def check_fits(self, number: _Value, dtype: DType, is_numpys: bool) -> None:
        """A number that is assigned to an integer element."""

        def is_outside() -> _Value:
            if is_integer(_dtype(number)):
                return self._op("ne", self._as(number, dtype), number)
            limits, value = np.iinfo(dtype.numpy), self._as(number, Float64)
            value = self._op("trunc", value) if is_numpys else value
            is_within = self._all(
                self._op("le", float(limits.min), value),
                self._op("lt", value, limits.max + 1.0),
                self._op("le", value, float(limits.max)),
            )
            return self._op("not", is_within)

        message = f"the number does not fit {dtype}"
        if is_numpys:
            self._require(lambda: self._op("ne", number, number), ValueError, message)
        self._require(is_outside, OverflowError if is_numpys else RuntimeError, message)

    def check_right_operand(
        self, left: _Value, right: _Value, dtype: DType, relation: str, error: Exception
    ) -> None:
        """Raises where it has that relation to zero, unless the result is empty."""

        def fails() -> _Value:
            used = self._op("select", True, self._as(right, dtype), self._as(left, dtype))
            return self._op(relation, used, 0)

        self._require(fails, type(error), str(error))

    def check_function(self, name: str, result: _Value, operands: Sequence[_Value]) -> None:
        """For a ufunc that is no operator, whose `result` was computed without checks."""
        failures = self._float_failures(result, operands)
        if name.startswith(("log", "arctanh")) and name != "logaddexp":
            failures = {"divide": failures["over"], "invalid": failures["invalid"]}

        def underflows() -> _Value:
            is_tiny = self._is_below(self._as(result, _dtype(result)), _smallest_normal(result))
            return self._all(is_tiny, self._is_below(operands[0], np.inf))

        self._check(name, failures | ({"under": underflows} if name in ("exp", "exp2") else {}))

    def check_accumulation(self, name: str, result: _Value) -> None:
        """For sums and products whose order is not NumPy's."""
        failures = {
            "over": lambda: self._op("not", self._is_below(result, np.inf)),
            "invalid": lambda: self._op("ne", result, result),
            "under": lambda: self._is_small(result, _smallest_normal(result)),
        }
        self._check(name, failures, is_doubt=True)

    def _all(self, *conditions: _Value) -> _Value:
        return functools.reduce(functools.partial(self._op, "and"), conditions)

    def _as(self, value: _Value, dtype: DType) -> _Value:
        return _plain.astype(self, value, dtype._code)

    def _is_below(self, value: _Value, limit: float) -> _Value:
        """In magnitude. A NaN is not."""
        return self._op("lt", self._op("abs", value), limit)

    def _is_small(self, value: _Value, limit: float) -> _Value:
        return self._all(self._is_below(value, limit), self._op("ne", value, 0))

    def _float_failures(
        self,
        result: _Value,
        operands: Sequence[_Value],
        throughout: Callable[..., _Value] | None = None,
    ) -> _Failures:
        """`throughout` says where a condition on each operand holds for all that a result uses."""
        dtype, combine = _dtype(result), throughout or self._all

        def stored(value: _Value) -> _Value:
            return self._as(value, _dtype(value) if is_floating(_dtype(value)) else Float64)

        def overflows() -> _Value:
            finite = combine(*(self._is_below(stored(each), np.inf) for each in operands))
            is_infinite = self._op("eq", self._op("abs", self._as(result, dtype)), np.inf)
            return self._all(is_infinite, finite)

        def is_invalid() -> _Value:
            numbers = combine(*(self._op("eq", each, each) for each in operands))
            return self._all(self._op("ne", result, result), numbers)

        return {"over": overflows, "invalid": is_invalid}

    def _underflows(self, result: _Value, find_scaled: Callable[[], _Value]) -> _Value:
        """It is tiny, and is not the exact value, which `find_scaled` gives times `_SCALE`."""
        stored = self._as(result, _dtype(result))
        is_tiny = self._is_below(stored, _smallest_normal(result))
        scaled = self._op("mul", self._as(stored, Float64), _SCALE)
        return self._all(is_tiny, self._op("ne", scaled, find_scaled()))

    def _float_operation(self, opcode: str, result: _Value, given: Sequence[_Value]) -> _Failures:
        def operand(at: int) -> _Value:
            return self._as(self._as(given[at], _dtype(result)), Float64)

        failures = self._float_failures(result, given)

        def is_infinite(at_pole: str) -> _Value:
            found = failures["over"]()
            if opcode not in (*_DIVISIONS, "pow"):
                return found
            return self._all(found, self._op(at_pole, operand(int(opcode != "pow")), 0))

        def find_scaled() -> _Value:
            """A value that is not 0 stays so, however small."""
            if opcode == "pow":
                # In two factors, neither of which underflows yet.
                half = self._op("trunc", self._op("mul", operand(1), 0.5))
                first = self._op("mul", self._op("pow", operand(0), half), _SCALE)
                rest = self._op("pow", operand(0), self._op("sub", operand(1), half))
                scaled = self._op("mul", first, rest)
            else:
                scaled = self._op(opcode, self._op("mul", operand(0), _SCALE), operand(1))
            ordinary = [self._op("ne", operand(at), 0) for at in (0, 1)]
            ordinary += [self._is_below(operand(at), np.inf) for at in (0, 1)]
            is_lost = self._all(self._op("eq", scaled, 0), *ordinary)
            return self._op(
                "select", is_lost, 1.0, self._op("select", self._all(*ordinary), scaled, 0.0)
            )

        found: _Failures = {"over": lambda: is_infinite("ne")}
        if opcode in ("div", "floor_div", "pow"):
            found = {"divide": lambda: is_infinite("eq"), **found}
        if opcode in ("mul", "div", "pow"):
            found["under"] = lambda: self._underflows(result, find_scaled)
        found["invalid"] = failures["invalid"]
        for each in given:
            for kind in _ruled_out(opcode, self._constants.get(each, np.inf)):
                found.pop(kind, None)
        return found

    def _integer_operation(self, opcode: str, result: _Value, given: Sequence[_Value]) -> _Failures:
        def wraps() -> _Value:
            exact = self._op(opcode, *(self._as(each, Float64) for each in given))
            error = self._op("sub", exact, self._as(result, Float64))
            is_far = self._op(
                "le", 2.0 ** (8 * _dtype(result).itemsize - 1), self._op("abs", error)
            )
            return self._all(is_far, self._is_below(exact, np.inf))

        found: _Failures = {}
        if opcode in _DIVISIONS:
            found["divide"] = lambda: self._op("eq", self._op("select", True, given[1], result), 0)
        if opcode == "floor_div" or (self._is_for_scalars and opcode not in ("mod", "pow")):
            found["over"] = wraps
        return found

    def _check_cast(self, value: _Value, dtype: DType) -> None:
        source = _dtype(value)
        if self._failed is None or source is Bool:
            return
        if is_floating(dtype) and self._constants.get(value, np.inf) <= _LARGEST_HALF:
            return
        if is_floating(dtype) and (source.itemsize > dtype.itemsize or source.name == "UInt16"):
            result = self._as(value, dtype)
            failures = {"over": self._float_failures(result, [value])["over"]}
            if is_floating(source) and not value.weak:
                failures["under"] = lambda: self._underflows(
                    result, lambda: self._op("mul", self._as(value, Float64), _SCALE)
                )
            self._check("cast", failures)
        elif is_integer(dtype) and is_floating(source):
            # Narrower integers are converted by way of an Int32, and a UInt32 by way of an Int64.
            bits = {"UInt64": 64, "Int64": 63, "UInt32": 63}.get(dtype.name, 31)

            def is_outside() -> _Value:
                whole = self._op("trunc", self._as(value, Float64))
                is_above = self._op("le", -(2.0 ** min(bits, 63)), whole)
                return self._op("not", self._all(is_above, self._op("lt", whole, 2.0**bits)))

            self._check("cast", {"invalid": is_outside})

    def _check_sums(
        self,
        name: str,
        result: _Value,
        operands: Sequence[_Value],
        throughout: Any,
        doubts: _Failures,
    ) -> _Value:
        """`doubts` find where the order of NumPy's additions, or its products, would decide."""

        def may_be_invalid() -> _Value:
            has_none = throughout(*(self._op("not", self._is_infinite(each)) for each in operands))
            return self._all(self._op("ne", result, result), self._op("not", has_none))

        if self._failed is not None and is_floating(_dtype(result)):
            self._check(name, self._float_failures(result, operands, throughout))
            self._check(name, {"invalid": may_be_invalid, **doubts}, is_doubt=True)
        return result

    def _is_infinite(self, value: _Value) -> _Value:
        return self._op("eq", self._op("abs", self._as(value, Float64)), np.inf)

    def _finite_part(self, value: _Value) -> _Value:
        wide = self._as(value, Float64)
        return self._op("select", self._is_below(wide, np.inf), wide, 0.0)

    def _exceeds(self, bound: _Value, result: _Value) -> _Value:
        """NumPy, too, sums halves in Float32."""
        return self._is_infinite(self._as(bound, Float64 if _dtype(result) is Float64 else Float32))

    def _doubts_of_sum(self, result: _Value, terms: _Value, axes: Any, keeps: bool) -> _Failures:
        def reaches_infinity(sign: float, with_infinite_terms: bool) -> _Value:
            wide = self._as(terms, Float64) if with_infinite_terms else self._finite_part(terms)
            signed = self._op("mul", wide, sign)
            part = self._op("select", self._op("lt", 0, signed), signed, 0.0)
            return self._exceeds(_plain.reduce(self, SUM, part, axes, keeps), result)

        return {
            "over": lambda: self._op(
                "or", *(reaches_infinity(sign, False) for sign in (1.0, -1.0))
            ),
            "invalid": lambda: self._all(*(reaches_infinity(sign, True) for sign in (1.0, -1.0))),
        }

    def _throughout(self, condition: _Value, axes: Any, keeps: bool) -> _Value:
        count = _plain.reduce(self, SUM, self._op("not", condition), axes, keeps)
        return self._op("eq", count, 0)

    def _check_reduction(
        self, result: _Value, value: _Value, axes: Any, keeps: bool, doubts: _Failures | None = None
    ) -> _Value:
        throughout = functools.partial(self._throughout, axes=axes, keeps=keeps)
        doubts = doubts or self._doubts_of_sum(result, value, axes, keeps)
        return self._check_sums("reduce", result, [value], throughout, doubts)

    # The builder's operations.

    def floating(self, value: float, /) -> _Value:
        result = super().floating(value)
        self._constants[result] = abs(value)
        return result

    def integer(self, value: _core.Size, /) -> _Value:
        result = super().integer(value)
        if (number := value.constant()) is not None:
            self._constants[result] = abs(number)
        return result

    def apply(self, opcode: str, operands: Sequence[_Value], name: str, /) -> _Value:
        result = super().apply(opcode, operands, name)
        if self._failed is None:
            return result
        # A Python number first takes the type of the array.
        typed = (_dtype(each) for each in (result, *operands) if not each.weak)
        dtype = next(filter(is_floating, typed), Bool)
        for number in (each for each in operands if each.weak):
            self._check_cast(number, dtype)
        if dtype is Float16 and opcode != "pow" and any(each.weak for each in operands):
            operands = [
                self._as(each, dtype) if each.weak and each.dtype != Bool._code else each
                for each in operands
            ]
            result = super().apply(opcode, operands, name)
        is_float = is_floating(_dtype(result))
        if opcode in _UFUNCS and (len(operands) == 2 if is_float else is_integer(_dtype(result))):
            find = self._float_operation if is_float else self._integer_operation
            ufunc = self._power if opcode == "pow" else _UFUNCS[opcode]
            theirs = result
            if dtype is Float16:  # The graph has kept more of each operand than NumPy has.
                operands = [self._as(each, dtype) for each in operands]
                theirs = self._op(opcode, *operands)
            self._check("scalar " * self._is_for_scalars + ufunc, find(opcode, theirs, operands))
        return result

    def astype(self, value: _Value, dtype: int, /) -> _Value:
        self._check_cast(value, BY_CODE[dtype])
        return super().astype(value, dtype)

    def assign(self, target: _Value, value: _Value, /) -> None:
        self._check_cast(value, _dtype(target))
        super().assign(target, value)

    def reduce(self, kind: int, value: _Value, axes: Any, keeps: bool, /) -> _Value:
        result = super().reduce(kind, value, axes, keeps)
        return self._check_reduction(result, value, axes, keeps) if kind == SUM else result

    def mean(self, value: _Value, axes: Any, keeps: bool, /) -> _Value:
        result = super().mean(value, axes, keeps)

        def is_empty() -> _Value:
            return self._throughout(self._op("lt", value, value), axes, keeps)

        if self._failed is not None:
            is_scalar = result.rank == 0 and _dtype(result) is Float64
            self._check("scalar " * is_scalar + "divide", {"invalid": is_empty})
        return self._check_reduction(result, value, axes, keeps)

    def variance(self, value: _Value, axes: Any, keeps: bool, correction: float, /) -> _Value:
        result = super().variance(value, axes, keeps, correction)

        def may_underflow() -> _Value:
            tiny, mean = _smallest_normal(result), _plain.mean(self, value, axes, True)
            gaps = self._op("sub", value, self._as(mean, _dtype(result)))
            is_small = self._op("or", self._is_small(gaps, tiny**0.5), self._is_small(mean, tiny))
            is_flat = self._throughout(self._op("eq", gaps, 0), axes, keeps)
            is_tiny = self._all(self._is_below(result, tiny), self._op("not", is_flat))
            are_large = self._throughout(self._op("not", is_small), axes, keeps)
            return self._op("or", is_tiny, self._op("not", are_large))

        def may_overflow() -> _Value:
            finite = self._finite_part(value)
            gaps = self._op("sub", finite, _plain.mean(self, finite, axes, True))
            sums = (
                self._doubts_of_sum(result, each, axes, keeps)["over"]()
                for each in (finite, self._op("mul", gaps, gaps))
            )
            return self._op("or", *sums)

        doubts = {"over": may_overflow, "under": may_underflow}
        return self._check_reduction(result, value, axes, keeps, doubts)

    def matmul(self, left: _Value, right: _Value, /) -> _Value:
        def throughout(of_left: _Value, of_right: _Value) -> _Value:
            rows = self._throughout(of_left, [-1], True)
            return _plain.matmul(
                self, rows, self._throughout(of_right, [-min(right.rank, 2)], True)
            )

        def least(value: _Value) -> _Value:
            sizes = self._op("abs", self._as(value, Float64))
            return self._least(self._op("select", self._op("lt", 0, sizes), sizes, np.inf), np.inf)

        def may_underflow() -> _Value:
            tiny = _smallest_normal(result)
            if _dtype(result) is Float16:  # NumPy rounds only the total.
                wide = (self._as(each, Float32) for each in (left, right))
                return self._is_small(_plain.matmul(self, *wide), tiny)
            # The bits of a larger product all lie above the least subnormal number.
            limit = 4 * tiny / float(np.finfo(_dtype(result).numpy).eps)
            return self._op("lt", self._op("mul", least(left), least(right)), limit)

        def may_overflow() -> _Value:
            sizes = (self._op("abs", self._finite_part(each)) for each in (left, right))
            return self._exceeds(_plain.matmul(self, *sizes), result)

        result = super().matmul(left, right)
        doubts = {"over": may_overflow, "under": may_underflow}
        return self._check_sums("matmul", result, [left, right], throughout, doubts)
