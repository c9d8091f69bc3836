"""The element-wise operations, by their names in the array API standard."""

from __future__ import annotations

from lanewise import _core
from lanewise._arrays.function import (
    ELEMENTWISE,
    Array,
    Operand,
    Operation,
    built_in,
    elementwise,
    named,
)
from lanewise._values.dtypes import Bool, DType, as_dtype, is_floating


def apply(opcode: str, *operands: object, name: str = "") -> Array:
    return _core.current_tracer().apply(opcode, operands, name)


def _unary(name: str, description: str = "", opcode: str = "") -> Operation:
    def operation(x: Operand, /) -> Array:
        return apply(opcode or name, x, name=name)

    return elementwise(named(operation, name, description))


def _binary(
    name: str, description: str = "", opcode: str = "", is_swapped: bool = False
) -> Operation:
    def operation(x1: Operand, x2: Operand, /) -> Array:
        return apply(opcode or name, *((x2, x1) if is_swapped else (x1, x2)), name=name)

    return elementwise(named(operation, name, description))


def _logical(name: str, description: str, opcode: str) -> Operation:
    def operation(x1: Operand, x2: Operand, /) -> Array:
        return apply(opcode, _astype(x1, Bool), _astype(x2, Bool), name=name)

    return elementwise(named(operation, name, description))


add: Operation = _binary("add", "`x1 + x2`.")
subtract: Operation = _binary("subtract", "`x1 - x2`.", "sub")
multiply: Operation = _binary("multiply", "`x1 * x2`.", "mul")
divide: Operation = _binary("divide", "`x1 / x2`.", "div")
floor_divide: Operation = _binary(
    "floor_divide", "`x1 // x2`. An integer over zero gives 0.", "floor_div"
)
remainder: Operation = _binary("remainder", "`x1 % x2`, with the sign of `x2`.", "mod")
maximum: Operation = _binary("maximum", "The greater of two elements. A NaN wins.", "max")
minimum: Operation = _binary("minimum", "The lesser of two elements. A NaN wins.", "min")
negative: Operation = _unary("negative", "`-x`.", "neg")
trunc: Operation = _unary(
    "trunc", "The nearest whole number that is no farther from zero than `x`."
)

equal: Operation = _binary("equal", "`x1 == x2`.", "eq")
not_equal: Operation = _binary("not_equal", "`x1 != x2`.", "ne")
less: Operation = _binary("less", "`x1 < x2`.", "lt")
less_equal: Operation = _binary("less_equal", "`x1 <= x2`.", "le")
greater: Operation = _binary("greater", "`x1 > x2`.", "lt", is_swapped=True)
greater_equal: Operation = _binary("greater_equal", "`x1 >= x2`.", "le", is_swapped=True)

bitwise_and: Operation = _binary("bitwise_and", "`x1 & x2`.", "and")
bitwise_or: Operation = _binary("bitwise_or", "`x1 | x2`.", "or")
bitwise_xor: Operation = _binary("bitwise_xor", "`x1 ^ x2`.", "xor")
bitwise_invert: Operation = _unary("bitwise_invert", "`~x`.", "not")
bitwise_left_shift: Operation = _binary("bitwise_left_shift", "`x1 << x2`.", "shl")
bitwise_right_shift: Operation = _binary("bitwise_right_shift", "`x1 >> x2`.", "shr")
logical_and: Operation = _logical("logical_and", "Whether neither element is zero.", "and")
logical_or: Operation = _logical("logical_or", "Whether either element is not zero.", "or")
logical_xor: Operation = _logical(
    "logical_xor", "Whether just one of two elements is not zero.", "xor"
)

# Kernels have these too, so their public forms are in `_language`.
_SHARED_UNARY = (
    "exp exp2 log log2 log10 sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh erf sigmoid "
    "abs ceil floor round"
)
SHARED: dict[str, Operation] = {name: _unary(name) for name in _SHARED_UNARY.split()}
SHARED.update({name: _binary(name) for name in ("atan2", "copysign", "fmod")})

power: Operation = _binary("pow")


@elementwise
def _pow(x: Operand, exponent: float, /) -> Array:
    return apply("pow", x, exponent)


def pow(x: Operand, y: Operand) -> Array:
    # The exponents that have cheaper forms are worth a kernel each.
    is_simple = (type(y) is int or type(y) is float) and y in (2, 3, 0.5, -1)
    return _pow(x, y) if is_simple else power(x, y)


@elementwise
def _astype(x: Operand, dtype: DType, /) -> Array:
    tracer = _core.current_tracer()
    return tracer.wrap(tracer.locate().astype(tracer.value(x, [dtype]), dtype._code))


def astype(x: Array, dtype: object, /, *, copy: bool = True) -> Array:
    """`x` converted to a dtype. Integers wrap, and floats truncate and saturate to integers."""
    wanted = as_dtype(dtype)
    return x if not copy and getattr(x, "dtype", None) is wanted else _astype(x, wanted)


@elementwise
def positive(x: Operand, /) -> Array:
    """`+x`, which is a contiguous copy."""
    return apply("select", True, x, x)


@elementwise
def square(x: Operand, /) -> Array:
    """`x * x`."""
    return apply("mul", x, x, name="square")


@elementwise
def sign(x: Operand, /) -> Array:
    """-1, 0 or 1, and NaN for a NaN."""
    x = _core.current_tracer().array(x)
    below = where(x < 0, -1, x) if x.dtype.numpy.kind not in "ub" else x
    return where(x > 0, True, where(x == 0, False, below))


@elementwise
def logical_not(x: Operand, /) -> Array:
    """Whether the element is zero."""
    return apply("not", _astype(x, Bool))


@elementwise
def isnan(x: Operand, /) -> Array:
    """Whether the element is a NaN."""
    return apply("ne", x, x)


@elementwise
def isinf(x: Operand, /) -> Array:
    """Whether the element is an infinity of either sign."""
    x = _core.current_tracer().array(x)
    return abs(x) == float("inf") if is_floating(x.dtype) else isnan(x)


@elementwise
def isfinite(x: Operand, /) -> Array:
    """Whether the element is neither a NaN nor an infinity."""
    return ~(isnan(x) | isinf(x))


@elementwise
def where(condition: Operand, a: Operand, b: Operand) -> Array:
    return apply("select", condition, a, b)


@elementwise
def fma(a: Operand, b: Operand, c: Operand) -> Array:
    return apply("fma", a, b, c)


@elementwise
def step(edge: Operand, x: Operand) -> Array:
    nothing = apply("mul", where(True, False, where(True, x, edge)), 1.0)
    return where(apply("lt", x, edge, name="step"), nothing, 1)


# An element that lies on a bound keeps its whole gradient, which `maximum` would halve.
@elementwise
def _clip_below(x: Operand, low: Operand) -> Array:
    return where(apply("le", low, x, name="clip"), x, apply("max", x, low, name="clip"))


@elementwise
def _clip_above(x: Operand, high: Operand) -> Array:
    return where(apply("le", x, high, name="clip"), x, apply("min", x, high, name="clip"))


@elementwise
def _clip(x: Operand, low: Operand, high: Operand) -> Array:
    return _clip_above(_clip_below(x, low), high)


def clip(x: Array, /, min: Operand = None, max: Operand = None) -> Array:
    """`x`, raised to `min` and then lowered to `max`. Either may be None."""
    if min is None:
        return positive(x) if max is None else _clip_above(x, max)
    return _clip_below(x, min) if max is None else _clip(x, min, max)


def _assign(target: Array, value: Operand) -> None:
    _core.current_tracer().assign(target, value)


assign: Operation = built_in(_assign, ELEMENTWISE, "assign")
