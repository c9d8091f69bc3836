"""Branches, loops, jumps and helpers."""

import re
from contextlib import contextmanager
from dataclasses import replace

from . import indices
from .expressions import any_kind, expression, limited
from .statements import VARIABLE_MAGNITUDE, body, define, observe
from .values import BOOL, INT, INT_MAX, PER_THREAD, UNIFORM, Expr, as_expr, combine


def condition(draft, level=PER_THREAD):
    if level == PER_THREAD and draft.chance(0.6):
        return expression(draft, BOOL, draft.few(1, 1, 2))
    subject = indices.counter(draft, level=level)
    if subject.text == "0":
        subject = draft.scalar(draft.per_launch(lambda _: draft.pick(0, 1, 2)))
    if draft.chance(0.5):
        return indices.guard(draft, subject)[0]
    return combine("({} != 1)", BOOL, subject % draft.pick(2, 3, 4))


def _any_level(draft):
    return draft.pick(PER_THREAD, PER_THREAD, draft.random.randrange(PER_THREAD))


def _prepare(draft):
    """Gives the coming region something to change."""
    if draft.chance(0.6) and not any(each.mutable for each in draft.scope.variables.values()):
        for _ in range(draft.few(1, 1, 2)):
            define(draft)


def branch(draft):
    _prepare(draft)
    level = UNIFORM
    for keyword in draft.pick(["if"], ["if"], ["if", "else"], ["if", "elif", "else"]):
        header = "else:"
        if keyword != "else":
            test = condition(draft, _any_level(draft))
            header, level = f"{keyword} {test}:", max(level, test.level)
        with draft.suite(header, level):
            body(draft)


def guarded_branch(draft):
    test, narrowed = indices.guard(draft, indices.counter(draft))
    with draft.suite(f"if {test}:", test.level):
        draft.refine(narrowed)
        body(draft)


def _return_statement(draft):
    values = (expression(draft, kind, 1) for kind in draft.scope.returns)
    return "return " + ", ".join(str(limited(draft, each, VARIABLE_MAGNITUDE)) for each in values)


def early_return(draft):
    if draft.scope.level > draft.scope.return_level:
        return False
    draft.has_return = True
    if draft.scope.depth == 0 and draft.chance(0.5):
        test, narrowed = indices.guard(draft, draft[draft.pick("i", "i", "t", "p")])
        draft.emit(f"if not {test}: return")
        draft.refine(narrowed)
        return True
    test = condition(draft, draft.scope.return_level)
    with draft.suite(f"if {test}:", test.level):
        if draft.chance(0.3):
            body(draft)
        draft.emit(_return_statement(draft))
    return True


def leave_loop(draft):
    allowed = draft.scope.break_level
    if allowed is None or draft.scope.level > allowed:
        return False
    test = condition(draft, allowed)
    with draft.suite(f"if {test}:", test.level):
        if draft.chance(0.3):
            body(draft)
        draft.emit(draft.pick("break", "continue"))
    return True


def _range_arguments(draft, level):
    """The arguments of a `range`, its index's least and greatest value, and its most trips."""
    most = draft.trips_allowed()
    least = min(most // 2, 47) if draft.long_loops else draft.pick(0, 1, 3, 3, 7)
    count = draft.size(most, least)
    if level > UNIFORM and draft.chance(0.3):
        varying = indices.counter(draft, level=level)
        if level == PER_THREAD and draft.chance(0.5):
            varying = expression(draft, INT, 0)
        count = varying % (count + 1)
    trips = max(count.highs)
    if draft.chance(0.55):
        return [count], [0] * len(count.highs), (count - 1).highs, trips

    start = as_expr(draft.pick(0, 1, 2, -3))
    if draft.chance(0.25):
        start = indices.counter(draft, level=level) % draft.pick(3, 8, 33)
    elif draft.chance(0.25):
        start = indices.edge_number(draft)
    stop = start + count
    if stop.ranges is None or (start - 1).ranges is None or max(stop.highs) == INT_MAX:
        start = draft.number(draft.per_launch(lambda launch: INT_MAX - count.highs[launch]))
        stop = start + count
    step = draft.pick(1, 2, 3, 7)
    if draft.chance(0.3):
        step = draft.scalar(draft.per_launch(lambda _: draft.pick(1, 1, 2, 5, 2**62, -1)))
    arguments = [start, stop, as_expr(step)]
    if draft.chance(0.35):
        # A negative run-time step would turn this round and run up to the far bound.
        arguments = [stop - 1, start - 1, as_expr(0) - step]
    return arguments, start.lows, (stop - 1).highs, trips


@contextmanager
def counted_loop(draft, level=PER_THREAD, break_level=None):
    """A `for` loop over some range. Gives its index."""
    arguments, lows, highs, trips = _range_arguments(draft, level)
    level = max(break_level or UNIFORM, *(argument.level for argument in arguments))
    name = draft.name("k")
    header = f"for {name} in range({', '.join(map(str, arguments))}):"
    with draft.suite(header, level, trips, break_level=break_level):
        yield draft.declare(name, Expr(name).within(lows, highs))


def _loop_body(draft):
    if draft.scope.break_level is not None and draft.chance(0.6):
        leave_loop(draft)
        body(draft)
    else:
        body(draft)
        leave_loop(draft)


def for_loop(draft):
    _prepare(draft)
    level = _any_level(draft)
    with counted_loop(draft, level, break_level=level if draft.chance(0.35) else None):
        _loop_body(draft)


def while_loop(draft):
    """The shrinker leaves a name that starts with `turn` alone, so that the loop still ends."""
    _prepare(draft)
    level = _any_level(draft)
    limit = draft.size(min(draft.trips_allowed(), 17), least=0)
    if level > UNIFORM and draft.chance(0.6):
        limit = indices.counter(draft, level=level) % (limit + 1)
    name = draft.name("turn")
    test = f"{name} < {limit}"
    if level == PER_THREAD and draft.chance(0.4):
        test += f" and {expression(draft, BOOL, 1)}"
    draft.emit(f"{name} = 0")
    is_endless = draft.chance(0.25)
    header = "while True:" if is_endless else f"while {test}:"
    break_level = level if draft.chance(0.4) else None
    with draft.suite(header, level, max(limit.highs), break_level=break_level):
        if is_endless:
            draft.emit(f"if not ({test}): break")
        draft.emit(f"{name} += 1")
        draft.declare(name, Expr(name).within([1] * len(limit.highs), limit.highs))
        _loop_body(draft)


def helper(draft):
    """Any statements at all, moved into a function whose parameters are the names that they use."""
    name = draft.name("helper")
    kinds = tuple(any_kind(draft) for _ in range(draft.few(1, 2)))
    level = _any_level(draft)
    outer_lines, outer_indent, draft.lines, draft.indent = draft.lines, draft.indent, [], 1
    with draft.inner_scope(level, break_level=None, return_level=level, returns=kinds):
        for key, variable in draft.scope.variables.items():
            draft.scope.variables[key] = replace(variable, mutable=False)
        if draft.chance(0.5):
            early_return(draft)
        if draft.chance(0.6):
            body(draft)
        observe(draft)
        draft.emit(_return_statement(draft))
    lines, draft.lines, draft.indent = draft.lines, outer_lines, outer_indent

    visible = {*draft.scope.variables, *draft.scalars, *(each.name for each in draft.tensors)}
    visible |= {getattr(output, "name", None) for output in draft.scope.outputs}
    visible |= {line.partition(" = ")[0] for line in draft.prologue}
    parameters = ", ".join(sorted(visible & set(re.findall(r"\w+", "\n".join(lines)))))
    draft.helpers.append("\n".join([f"def {name}({parameters}):", *lines]))
    results = [draft.name("v") for _ in kinds]
    draft.emit(f"{', '.join(results)} = {name}({parameters})")
    for result, kind in zip(results, kinds, strict=True):
        value = Expr(result, kind, PER_THREAD, magnitude=VARIABLE_MAGNITUDE)
        draft.declare(result, value, observed=False)


def assertion(draft):
    subject = indices.counter(draft)
    if draft.chance(0.7):
        draft.emit(f"assert {indices.guard(draft, subject)[0]}, 'beyond the limit'")
    else:
        with draft.suite(f"for _ in range(0, 2, {subject} - {draft.size(40)}):", PER_THREAD):
            pass
