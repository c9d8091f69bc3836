"""Expressions, with what the generator must know to keep a kernel in bounds and free of races."""

import operator
from dataclasses import dataclass, replace

INT, UNSIGNED, FLOAT, BOOL = "int", "unsigned", "float", "bool"

# Among which threads a value, or the path through the kernel, may differ.
UNIFORM, PER_PROGRAM, PER_GROUP, PER_THREAD = range(4)

LAUNCHES = 2
INT_MIN, INT_MAX = -(2**63), 2**63 - 1

DTYPES = {
    INT: ["Int32", "Int32", "Int64", "Int64", "Int8", "UInt8", "UInt8", "Int16", "UInt16"],
    UNSIGNED: ["UInt32", "UInt64"],
    FLOAT: ["Float32", "Float64", "Float16", "BFloat16"] * 2 + ["Float8E4M3FN", "Float8E5M2"],
    BOOL: ["Bool"],
}
KIND_OF = {dtype: kind for kind, dtypes in DTYPES.items() for dtype in dtypes}


@dataclass(frozen=True)
class Expr:
    text: str
    kind: str = INT
    level: int = UNIFORM
    block: bool = False
    # For an int: its least and greatest value in each launch, if they are known.
    ranges: tuple | None = None
    # For a float in default math, where each is a whole number: a bound on its size.
    magnitude: float = 0

    def __str__(self):
        return self.text

    @property
    def lows(self):
        return [low for low, _ in self.ranges]

    @property
    def highs(self):
        return [high for _, high in self.ranges]

    def within(self, lows, highs):
        """The same expression, known to lie in these ranges. An empty one becomes a point."""
        pairs = zip(lows, highs, strict=True)
        return replace(self, ranges=tuple((low, max(low, high)) for low, high in pairs))

    def __add__(self, other):
        return self if other == 0 else _at_corners(self, "+", operator.add, other)

    def __sub__(self, other):
        return self if other == 0 else _at_corners(self, "-", operator.sub, other)

    def __mul__(self, other):
        return self if other == 1 else _at_corners(self, "*", operator.mul, other)

    def __floordiv__(self, positive):
        return _at_corners(self, "//", operator.floordiv, positive)

    def __rshift__(self, distance):
        return _at_corners(self, ">>", operator.rshift, distance)

    def __mod__(self, positive):
        positive = as_expr(positive)
        result = combine("({} % {})", INT, self, positive)
        return result.within([0] * LAUNCHES, [high - 1 for high in positive.highs])

    def __and__(self, mask):
        return replace(combine("({} & {})", INT, self, mask), ranges=((0, mask),) * LAUNCHES)


def as_expr(value):
    if isinstance(value, Expr):
        return value
    text = f"({value!r})" if repr(value).startswith("-") else repr(value)
    if isinstance(value, float):
        return Expr(text, FLOAT, magnitude=abs(value))
    return Expr(text, ranges=((value, value),) * LAUNCHES)


def combine(template, kind, *operands, magnitude=0):
    operands = [as_expr(operand) for operand in operands]
    return Expr(
        template.format(*operands),
        kind,
        max(operand.level for operand in operands),
        any(operand.block for operand in operands),
        magnitude=magnitude,
    )


def smaller(left, right):
    return _at_corners(left, "min", min, right)


def larger(left, right):
    return _at_corners(left, "max", max, right)


def _at_corners(left, symbol, function, right):
    """An operation that takes its extremes where its operands take theirs."""
    right = as_expr(right)
    template = f"{symbol}({{}}, {{}})" if symbol.isalpha() else f"({{}} {symbol} {{}})"
    result = combine(template, INT, left, right)
    if left.ranges is None or right.ranges is None:
        return result
    corners = [
        [function(a, b) for a in left_range for b in right_range]
        for left_range, right_range in zip(left.ranges, right.ranges, strict=True)
    ]
    if not all(INT_MIN <= corner <= INT_MAX for launch in corners for corner in launch):
        return result
    return result.within(map(min, corners), map(max, corners))
