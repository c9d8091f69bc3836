"""Straight-line statements, and the bodies that hold statements of every feature.

A feature is a function that writes one statement or pattern. It gives False if it cannot do so.
"""

from dataclasses import replace

from . import indices
from .expressions import any_kind, expression, limited, literal
from .tensors import STORED_MAGNITUDE, LocalArray, Output, fit_slot, slots_for
from .values import BOOL, FLOAT, INT, KIND_OF, PER_THREAD, UNSIGNED, as_expr, combine

VARIABLE_MAGNITUDE = 4096
MAX_DEPTH = 3


def body(draft):
    """A few statements, and then stores of whatever they left unread."""
    for position in range(draft.few(1, 1, 2, 2, 3)):
        if position == 0 or draft.statements_left > 0:
            statement(draft)
    observe(draft)


def statement(draft):
    draft.statements_left -= 1
    may_nest = draft.statements_left >= 0 and draft.scope.depth < MAX_DEPTH
    if may_nest and draft.chance(0.6) and draft.pick(*draft.features)(draft) is not False:
        return
    if draft.pick(define, assign, assign, assign, store, store, update)(draft) is False:
        store(draft)


def observe(draft):
    for name in draft.scope.own:
        variable = draft.scope.variables[name]
        if not variable.observed:
            variable.observed = True
            store(draft, variable.expr)


def choose_slot(draft, block=False):
    """A slot that differs between iterations, so that a store in a loop hides no earlier one."""
    if block:
        return indices.from_zero(draft, indices.counter(draft, block=True))
    counters = [
        variable.expr
        for name, variable in draft.scope.variables.items()
        if name.startswith("k") and name not in draft.scope.owners
    ]
    if not counters or draft.chance(0.1):
        return as_expr(0)
    slot = indices.from_zero(draft, counters[-1])
    return slot if max(slot.highs) < 300 else slot % 67


def storable(draft, output, value):
    return limited(draft, value, STORED_MAGNITUDE) if output.readable else value


def store(draft, value=None, block=False):
    if value is None:
        value = expression(draft, any_kind(draft), block=block)
    slot = choose_slot(draft, value.block)
    outputs = [output for output in draft.scope.outputs if output.kind == value.kind]
    if outputs and draft.chance(0.3):
        output = draft.pick(*outputs)
        slot = fit_slot(draft, slot, output.slots)
        # Two elements of a block that name one slot would make the result depend on their order.
        if not value.block or "%" not in slot.text:
            output.write(slot, storable(draft, output, value))
            return
        slot = choose_slot(draft, block=True)

    converts = draft.chance(0.1)
    dtype = draft.dtype(any_kind(draft) if converts else value.kind)
    readable = not converts and draft.chance(0.3)
    output = Output.create(draft, dtype, slots_for(draft, slot), readable)
    value = storable(draft, output, value)
    if output.arrangement == "axes" or draft.chance(0.8):
        output.write(slot, value)
    elif draft.chance(0.5):
        mask = expression(draft, BOOL, 1, value.block)
        draft.emit(
            f"lw.store({output.tensor.pointer(*output.indices(slot))}, {value}, mask={mask})"
        )
    else:
        with indices.guarded(draft, draft[output.owner]) as (mask, _):
            pointer = output.tensor.pointer(*output.indices(slot))
        draft.emit(f"lw.store({pointer}, {value}, mask={mask})")


def update(draft):
    """Changes a tensor in place, perhaps through two arguments that are one array."""
    kind = draft.pick(INT, FLOAT, FLOAT)
    slot = choose_slot(draft)
    output = Output.create(draft, draft.dtype(kind), slots_for(draft, slot), readable=True)
    source = output
    if output.arrangement != "axes" and draft.chance(0.4):
        source = output.overlapping(0)
        draft.scope.outputs += (source,)
    symbol, term = draft.pick(*"+-*"), limited(draft, expression(draft, kind, 1), 1024)
    if source is output and (draft.strict or kind == INT) and draft.chance(0.5):
        draft.emit(f"{output.tensor.element(*output.indices(slot))} {symbol}= {term}")
        return
    value = combine(f"({{}} {symbol} {{}})", kind, source.read(slot), term, magnitude=2**19)
    output.write(slot, storable(draft, output, value))


def define(draft, kind=None, block=False):
    """A variable that later statements may change."""
    kind = kind or any_kind(draft)
    value = expression(draft, kind, draft.few(0, 1, 1, 2), block)
    if not block and kind != UNSIGNED and draft.chance(0.3):
        value = literal(draft, kind)
    value = replace(limited(draft, value, VARIABLE_MAGNITUDE), magnitude=VARIABLE_MAGNITUDE)
    return draft.define(replace(value, level=PER_THREAD), mutable=True)


def assign(draft):
    variables = [each for each in draft.scope.variables.values() if each.mutable]
    if not variables:
        return False
    variable = draft.pick(*variables)
    target = variable.expr
    value = expression(draft, target.kind, block=target.block)
    peers = [each for each in variables if replace(each.expr, text=target.text) == target]
    if len(peers) > 1 and draft.chance(0.3):
        peer = draft.pick(*(each for each in peers if each is not variable))
        value = limited(draft, value, VARIABLE_MAGNITUDE)
        draft.emit(f"{peer.expr}, {target} = {target}, {draft.pick(peer.expr, value)}")
        peer.observed = False
    elif (draft.strict or target.kind != FLOAT) and draft.chance(0.6):
        symbols = {FLOAT: "++-*", BOOL: "&|^"}.get(target.kind, "++-*^")
        draft.emit(f"{target} {draft.pick(*symbols)}= {value}")
    else:
        draft.emit(f"{target} = {limited(draft, value, VARIABLE_MAGNITUDE)}")
    variable.observed = False
    return True


def local_array(draft):
    dtype, length = draft.dtype(any_kind(draft)), draft.pick(1, 2, 3, 4, 8, 9, 17)
    array = LocalArray(draft, draft.name("l"), KIND_OF[dtype], as_expr(length))
    draft.emit(f"{array.name} = lw.local_array({length}, lw.{dtype})")
    name = draft.name("k")
    with draft.suite(f"for {name} in range({length}):", trips=length):
        slot = draft.declare(name, array.slots % length)
        array.write(slot, storable(draft, array, expression(draft, array.kind, 1)))
    draft.scope.outputs += (array,)
    statement(draft)
    slots = [expression(draft, INT, 0) % length for _ in range(2)]
    array.write(slots[0], storable(draft, array, expression(draft, array.kind, 0)))
    draft.define(array.read(slots[1]))


def transcendental(draft):
    """Devices may differ in its last bits, so it goes straight to a tensor of its own."""
    if not draft.strict:
        return False
    names = "exp exp2 log log2 log10 rsqrt sin cos tan asin acos atan sinh cosh tanh erf sigmoid"
    name = draft.pick(*names.split(), "pow", "atan2")
    operands = [
        f"lw.cast({expression(draft, FLOAT, 1)}, lw.{draft.real})"
        for _ in range(2 if name in ("pow", "atan2") else 1)
    ]
    slot = choose_slot(draft)
    outputs = draft.scope.outputs
    output = Output.create(draft, draft.real, slots_for(draft, slot))
    draft.scope.outputs = outputs
    output.tensor.approximate = True
    output.write(slot, f"lw.{name}({', '.join(operands)})")
    return True


def printing(draft):
    kinds = [INT, UNSIGNED, BOOL, *[FLOAT] * draft.strict]
    value = expression(draft, draft.pick(*kinds), 1)
    draft.emit(f"if i % 29 == 1: print('at {{', i, {value})")


def blocks(draft):
    if draft.trips_allowed() * 4 < draft.lanes:
        return False
    start = draft.pick(0, 0, 0, 1, -2, 5)
    bounds = f"{start}, {start + draft.lanes}" if start else draft.lanes
    lanes = as_expr(0) % draft.lanes + start
    draft.define(replace(lanes, text=f"lw.arange({bounds})", block=True), observed=True)
    kind = draft.pick(INT, FLOAT, FLOAT, UNSIGNED)
    match draft.random.randrange(3):
        case 0:
            store(draft, block=True)
        case 1:
            define(draft, kind, block=True)
            statement(draft)
        case 2:
            value = limited(draft, expression(draft, kind, block=True), VARIABLE_MAGNITUDE)
            template = f"lw.{draft.pick('sum', 'sum', 'max', 'min')}({{}})"
            folded = combine(template, kind, value, magnitude=value.magnitude * draft.lanes)
            draft.define(replace(folded, block=False))
    return True
