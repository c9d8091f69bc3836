"""Integer expressions with known ranges: what addresses, guards and loop bounds are made of."""

from contextlib import contextmanager

from .values import BOOL, LAUNCHES, PER_THREAD, as_expr, combine, larger, smaller

MAX_INDEX = 40_000
EDGES = [2**15, 2**16, 2**24, 2**31, 2**31, 2**31, 2**32, 2**32, 2**53, 2**62]


def edge_value(draft):
    """A number that a small step takes across a limit of 32 or 64 bits."""
    if draft.chance(0.2):
        return draft.pick(1, -1) * (2**63 - 1 - draft.pick(0, 1, 5, 40))
    return draft.pick(1, 1, -1) * draft.pick(*EDGES) + draft.pick(0, -1, 1, -5, -17, -40)


def edge_number(draft):
    if draft.chance(0.5):
        return draft.number([edge_value(draft)] * LAUNCHES)
    # A variant that was compiled for small numbers must not serve a launch with large ones.
    small_first = draft.launch_count > 1 and draft.chance(0.6)
    return draft.scalar(
        draft.per_launch(lambda launch: 3 if small_first and launch == 0 else edge_value(draft))
    )


def counter(draft, block=False, level=PER_THREAD, innermost=0.6):
    """A position, a loop's index or the like, most often the innermost."""
    options = [
        variable.expr
        for variable in draft.scope.variables.values()
        if variable.expr.ranges and variable.expr.block == block and variable.expr.level <= level
    ]
    options = [expr for expr in options if expr.lows != expr.highs] or options
    if not options:
        return as_expr(0)
    return options[-1] if draft.chance(innermost) else draft.pick(*options)


def from_zero(draft, expr):
    """Shifts an expression so that its least value is about zero."""
    if all(0 <= low <= 8 for low in expr.lows):
        return expr
    if max(expr.lows) <= 0 and min(expr.lows) > -MAX_INDEX:
        return expr + draft.number([-low for low in expr.lows])
    return expr - draft.number(expr.lows)


def _divisor(draft):
    return draft.pick(2, 2, 3, 4, 4, 5, 8, 16, 32, 64) if draft.chance(0.8) else draft.size(33)


def _term(draft, base):
    base = from_zero(draft, base)
    if draft.plain and draft.chance(0.75):
        return base
    match draft.random.randrange(24):
        case 0 | 1 | 2:
            return base * draft.pick(2, 2, 3, 4, -1, -1, -2, 0)
        case 3:
            return base * draft.scalar(draft.per_launch(lambda _: draft.pick(0, 1, 1, -1, 2, 3)))
        case 4 | 5:
            return (base * draft.pick(1, 1, 2, 3) + draft.pick(0, 0, 1, -3)) // _divisor(draft)
        case 6 | 7:
            return (base + draft.pick(0, 0, 1, -1)) % _divisor(draft)
        case 8:
            width = _divisor(draft)
            return base // width * (as_expr(width) + draft.pick(0, 1, 3)) + base % width
        case 9:
            return base >> draft.pick(1, 2, 5) if draft.chance(0.5) else base & draft.pick(1, 7, 31)
        case 10:
            return smaller(larger(base + draft.pick(-2, -1, 1), 0), draft.number(base.highs))
        case 11:
            edge = edge_number(draft)
            if draft.chance(0.5):
                return (base + edge) % _divisor(draft)
            # The sum may wrap, and the difference then wraps back.
            return (base + edge - draft.number(edge.lows)).within(base.lows, base.highs)
    return base


def index(draft, base=None, level=PER_THREAD):
    """An index that is never negative, and more or less affine in `base` and one more counter."""
    base = counter(draft, level=level) if base is None else base
    result, other = _term(draft, base), counter(draft, level=level, innermost=0)
    if other.text != base.text and draft.chance(0.25 if base.text in ("i", "p") else 0.6):
        outer = _term(draft, other)
        if draft.chance(0.75):
            outer *= draft.number([high - low + 1 for low, high in result.ranges])
        result = outer + result
    result = from_zero(draft, result) + draft.pick(0, 0, 0, 0, 1, 2, 3)
    return result if max(result.highs) < MAX_INDEX else result % 1021


@contextmanager
def guarded(draft, subject):
    """Gives a condition on a counter, and the counter as it is known where that holds."""
    condition, narrowed = guard(draft, subject)
    with draft.inner_scope():
        draft.refine(narrowed)
        yield condition, narrowed


def guard(draft, subject):
    def choose_limit(launch):
        low, high = subject.ranges[launch]
        return max(low, high + 1 - draft.pick(0, 0, 1, 1, 3, 10, (high - low) // 2, high - low))

    limits = [min(limit, 2**63 - 1) for limit in draft.per_launch(choose_limit)]
    limit = draft.number(limits)
    if draft.chance(0.15):
        lows = map(min, limits, subject.highs)
        return combine("({} >= {})", BOOL, subject, limit), subject.within(lows, subject.highs)
    narrowed = subject.within(subject.lows, [each - 1 for each in limits])
    template = draft.pick("({0} < {1})", "({0} < {1})", "({1} > {0})", "({0} <= {1} - 1)")
    return combine(template, BOOL, subject, limit), narrowed
