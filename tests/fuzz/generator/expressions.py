"""Random expressions of each kind.

In default math the compiler may fuse and regroup, so there every float is a whole number that is
small enough for all its sums and products to be exact. Nothing may show a NaN's bits.
"""

from dataclasses import replace

from . import indices
from .tensors import INPUT_MAGNITUDE, Tensor, fit_slot
from .values import BOOL, DTYPES, FLOAT, INT, UNSIGNED, Expr, as_expr, combine

EXACT_MAGNITUDE = 2**22
_FLOAT_LITERALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0.1, -7.3, 1e-3, 1e10, 3e38, 1e-40, 65504.0]
_FLOAT_SCALARS = [*_FLOAT_LITERALS, float("inf"), float("nan"), 1e300]
_SAME_SIZE = {"Float32": ("Int32", "UInt32"), "Float64": ("Int64", "UInt64")}
_SAME_SIZE |= dict.fromkeys(["Float16", "BFloat16"], ("Int16", "UInt16"))
_SAME_SIZE |= dict.fromkeys(["Float8E4M3FN", "Float8E5M2"], ("Int8", "UInt8"))


def any_kind(draft):
    return draft.pick(*[INT] * 5, *[FLOAT] * 6, UNSIGNED, BOOL)


def limited(draft, expr, magnitude):
    """Keeps a float exact in default math."""
    if draft.strict or expr.kind != FLOAT or expr.magnitude <= magnitude:
        return expr
    bound = float(max(int(magnitude), 1))
    return combine("lw.clamp({}, {}, {})", FLOAT, expr, -bound, bound, magnitude=bound)


def expression(draft, kind, depth=None, block=False):
    """Never a constant, which Python's rules might reject. With `block`, it is a block."""
    if depth is None:
        depth = draft.few(1, 1, 1, 2, 2, 3)
    if draft.is_small and depth > 0 and draft.chance(0.55):
        depth = 0 if depth == 1 else 1
    if depth <= 0:
        return _leaf(draft, kind, block)
    return _COMPOUNDS[kind](_Operands(draft, depth - 1, block))


def literal(draft, kind):
    if kind == FLOAT:
        options = _FLOAT_LITERALS if draft.strict else [0.0, 1.0, -1.0, 2.0, 3.0, -5.0]
        return as_expr(draft.pick(*options))
    if kind == BOOL:
        return Expr(draft.pick("True", "False"), BOOL)
    if kind == UNSIGNED:
        return as_expr(draft.pick(0, 1, 7, 255, 2654435761, 2**31, 2**32 - 1))
    if draft.chance(0.15):
        return as_expr(indices.edge_value(draft))
    return as_expr(draft.pick(0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 15, 16, 31, 100, 255, -1, -2, -3, -8))


def load(draft, kind, block=False, dtype=None):
    """Reads a tensor that nothing writes."""
    base = indices.counter(draft, block)
    if draft.chance(0.04 if draft.is_small else 0.08):
        axes = [indices.index(draft, base) % draft.size(40)]
        axes += [indices.counter(draft) % draft.size(9) for _ in range(draft.pick(1, 1, 2))]
        draft.random.shuffle(axes)
        return Tensor(draft, dtype or draft.dtype(kind), rank=len(axes)).read(*axes)

    options = [
        tensor
        for tensor in draft.tensors
        if tensor.kind == kind and not tensor.written and len(tensor.shapes[0]) == 1
    ]
    reuses = options and dtype is None and draft.chance(0.4)
    tensor = draft.pick(*options) if reuses else Tensor(draft, dtype or draft.dtype(kind))
    if not draft.plain and draft.chance(0.12):
        return tensor.read(expression(draft, INT, 1, block) % draft.size(70))
    if draft.chance(0.85):
        return tensor.read(indices.index(draft, base))
    with indices.guarded(draft, base) as (mask, narrowed):
        pointer = tensor.pointer(indices.index(draft, narrowed))
    other = f", other={literal(draft, kind)}" if draft.chance(0.6) else ""
    template = f"lw.load({{}}, mask={{}}{other})"
    return combine(template, kind, pointer, mask, magnitude=INPUT_MAGNITUDE)


def nibble(draft, packed):
    """A 4-bit field as a float, the way quantised weights are unpacked."""
    field = packed >> draft.pick(4, 4, 8, 12) if draft.chance(0.5) else packed
    template = f"(lw.cast({{}}, lw.{draft.real}) - {draft.pick(8.0, 8.0, 0.0, 7.0)})"
    return combine(template, FLOAT, field & 15, magnitude=15)


def _leaf(draft, kind, block):
    variables = [
        variable
        for variable in draft.scope.variables.values()
        if variable.expr.kind == kind and variable.expr.block == block
    ]
    unread = [variable for variable in variables if not variable.observed]
    if variables and draft.chance(0.8 if unread else 0.4):
        variable = draft.pick(*(unread or variables))
        variable.observed = True
        return variable.expr
    outputs = [each for each in draft.scope.outputs if each.readable and each.kind == kind]
    if outputs and draft.chance(0.5):
        output = draft.pick(*outputs)
        return output.read(fit_slot(draft, indices.counter(draft, block), output.slots))
    if kind == BOOL and draft.chance(0.8):
        return indices.guard(draft, indices.counter(draft, block))[0]
    if not block and kind != UNSIGNED and draft.chance(0.2):
        return _scalar(draft, kind)
    return load(draft, kind, block)


def _scalar(draft, kind):
    if kind == BOOL:
        return draft.scalar(draft.per_launch(lambda _: draft.chance(0.5)), BOOL)
    if kind == FLOAT:
        options = _FLOAT_SCALARS if draft.strict else [0.0, 1.0, -2.0, 3.0]
        return draft.scalar(draft.per_launch(lambda _: draft.pick(*options)), FLOAT)
    if draft.tensors and draft.chance(0.2):
        tensor = draft.pick(*draft.tensors)
        return Expr(tensor.name + draft.pick(".size", ".shape[0]"))
    if draft.chance(0.3):
        return draft.pick(draft.lane, draft.group)
    choices = [0, 1, -1, 2, -7, 64, indices.edge_value(draft), indices.edge_value(draft)]
    return draft.scalar(draft.per_launch(lambda _: draft.pick(*choices)))


class _Operands:
    """Makes the operands of one compound expression."""

    def __init__(self, draft, depth, block):
        self.draft, self.depth, self.block = draft, depth, block

    def first(self, kind):
        return expression(self.draft, kind, self.depth, self.block)

    def other(self, kind):
        if self.draft.chance(0.35):
            return literal(self.draft, kind)
        depth = self.draft.random.randint(0, self.depth)
        return expression(self.draft, kind, depth, self.block and self.draft.chance(0.6))

    def pair(self, kind):
        pair = [self.first(kind), self.other(kind)]
        return pair[::-1] if self.draft.chance(0.3) else pair

    def choice(self, kind):
        pair = self.pair(kind)
        lazy = not self.block and self.draft.chance(0.5)
        template = "({1} if {0} else {2})" if lazy else "lw.where({}, {}, {})"
        magnitude = max(each.magnitude for each in pair)
        return combine(template, kind, self.first(BOOL), *pair, magnitude=magnitude)

    def without_nan(self, dtype):
        value = combine(f"lw.cast({{}}, lw.{dtype})", FLOAT, self.first(FLOAT))
        return combine("lw.where({0} == {0}, {0}, 1.0)", FLOAT, value)


def _cast(dtype, kind, operand, magnitude=0):
    return combine(f"lw.cast({{}}, lw.{dtype})", kind, operand, magnitude=magnitude)


def _integer(operands, kind=INT):
    draft = operands.draft
    match draft.random.randrange(16):
        case 0 | 1:
            divisor = operands.other(kind)
            if divisor.text == "0" or draft.chance(0.5):
                divisor = draft.pick(1, 2, 3, 7, 8, 10, 64, 1000, *([-1, -3, -4] * (kind == INT)))
            template = draft.pick("({} // {})", "({} % {})")
            return combine(template, kind, operands.first(kind), divisor)
        case 2:
            distance = draft.pick(1, 2, 4, 7, 16, 31, 32, 33, 63, 64)
            if draft.chance(0.3):
                distance = expression(draft, INT, 0) % 70 - draft.pick(0, 0, 3)
            template = draft.pick("({} << {})", "({} >> {})")
            return combine(template, kind, operands.first(kind), distance)
        case 3:
            template = draft.pick("(-{})", "(~{})", "abs({})", "({} ** 2)", "({} ** 3)")
            return combine(template, kind, operands.first(kind))
        case 4 | 5:
            return _cast(draft.dtype(kind), kind, operands.first(any_kind(draft)))
        case 6:
            return operands.choice(kind)
        case 9 if kind == INT and not operands.block:
            return combine("int({})", INT, operands.first(draft.pick(FLOAT, BOOL)))
        case 10 if kind == INT:
            return combine("({} ** {})", INT, operands.first(INT), operands.other(INT) % 9)
        case 7 if kind == INT:
            base = indices.counter(draft, operands.block)
            if draft.chance(0.4):
                return indices.index(draft, base)
            edge = indices.edge_number(draft)
            return base * edge if draft.chance(0.3) else base * draft.pick(1, 1, -1, 3) + edge
        case 8 if draft.strict:
            dtype = draft.dtype(FLOAT)
            value = _cast(dtype, FLOAT, operands.without_nan(dtype))
            bits = combine(f"lw.bitcast({{}}, lw.{draft.pick(*_SAME_SIZE[dtype])})", kind, value)
            return _cast("Int64" if kind == INT else "UInt32", kind, bits)
    symbol = draft.pick(*"+++--**&|^", "min", "max")
    template = f"{symbol}({{}}, {{}})" if symbol.isalpha() else f"({{}} {symbol} {{}})"
    return combine(template, kind, *operands.pair(kind))


def _inexact_float(operands):
    draft = operands.draft
    match draft.random.randrange(9):
        case 0 | 1 | 2:
            divisor = operands.other(FLOAT)
            divisor = 3.0 if divisor.text in ("0.0", "(-0.0)") else divisor
            template = draft.pick(*["({} / {})"] * 5, "({} // {})", "({} % {})", "lw.fmod({}, {})")
            return combine(template, FLOAT, operands.first(FLOAT), divisor)
        case 3:
            return combine("({} / {})", FLOAT, operands.first(INT), expression(draft, INT, 0))
        case 4:
            sign = operands.without_nan(draft.real)
            return combine("lw.copysign({}, {})", FLOAT, operands.other(FLOAT), sign)
        case 5:
            dtype = draft.dtype(FLOAT)
            bits = _cast(draft.pick(*_SAME_SIZE[dtype]), INT, operands.first(INT))
            return combine(f"lw.bitcast({{}}, lw.{dtype})", FLOAT, bits)
        case 6:
            name = draft.pick("sqrt", "floor", "ceil", "round")
            return combine(f"lw.{name}({{}})", FLOAT, operands.first(FLOAT))
        case 7:
            whole = operands.other(INT)
            template = "({} * {})" if whole.block else draft.pick("({} * {})", "({} + float({}))")
            return combine(template, FLOAT, operands.first(FLOAT), whole)
    return _cast(draft.dtype(FLOAT), FLOAT, operands.first(any_kind(draft)))


def _float(operands):
    draft = operands.draft
    if draft.strict and draft.chance(0.35):
        return _inexact_float(operands)
    match draft.random.randrange(14):
        case 0:
            return nibble(draft, operands.first(INT))
        case 1:
            return operands.choice(FLOAT)
        case 2:
            value = limited(draft, operands.first(FLOAT), 2048)
            template = draft.pick("(-{})", "lw.abs({})", f"lw.cast({{}}, lw.{draft.dtype(FLOAT)})")
            return combine(template, FLOAT, value, magnitude=value.magnitude + 8)
        case 3:
            pair = operands.pair(FLOAT)
            template = draft.pick("min({}, {})", "max({}, {})", "lw.step({}, {})")
            magnitude = max(1, *(each.magnitude for each in pair))
            return combine(template, FLOAT, *pair, magnitude=magnitude)
        case 4 | 5 | 6 | 7 | 8:
            left, right = (limited(draft, each, 1024) for each in operands.pair(FLOAT))
            product = combine("({} * {})", FLOAT, left, right)
            product = replace(product, magnitude=left.magnitude * right.magnitude)
            if draft.chance(0.6):
                return product
            addend = limited(draft, operands.other(FLOAT), EXACT_MAGNITUDE / 2)
            template = draft.pick("lw.fma({}, {}, {})", "({} * {} + {})", "({2} - {0} * {1})")
            magnitude = product.magnitude + addend.magnitude
            return combine(template, FLOAT, left, right, addend, magnitude=magnitude)
    left, right = (limited(draft, each, EXACT_MAGNITUDE / 2) for each in operands.pair(FLOAT))
    template = draft.pick("({} + {})", "({} - {})")
    return combine(template, FLOAT, left, right, magnitude=left.magnitude + right.magnitude)


def _boolean(operands):
    draft = operands.draft
    comparison = draft.pick("<", "<", "<=", ">", ">=", "==", "!=")
    match draft.random.randrange(10):
        case 0 | 1:
            symbols = "&|^" if operands.block else ["and", "and", "or", "or", "&", "|", "^"]
            return combine(f"({{}} {draft.pick(*symbols)} {{}})", BOOL, *operands.pair(BOOL))
        case 2 if not operands.block:
            return combine("(not {})", BOOL, operands.first(BOOL))
        case 3 if not operands.block:
            template = f"({{}} <= {{}} {comparison} {{}})"
            return combine(template, BOOL, operands.other(INT), *operands.pair(INT))
        case 4:
            remainder = operands.first(INT) % draft.pick(2, 2, 3, 4, 7)
            return combine(f"({{}} {draft.pick('==', '!=')} 0)", BOOL, remainder)
        case 5:
            return _cast(*DTYPES[BOOL], BOOL, operands.first(any_kind(draft)))
    kind = draft.pick(INT, INT, INT, FLOAT, FLOAT, UNSIGNED)
    return combine(f"({{}} {comparison} {{}})", BOOL, *operands.pair(kind))


_COMPOUNDS = {
    INT: _integer,
    UNSIGNED: lambda operands: _integer(operands, UNSIGNED),
    FLOAT: _float,
    BOOL: _boolean,
}
