"""Threads that work together: barriers, collectives, atomics and matrices.

Every pattern gives the same result in whatever order the threads run.
"""

from dataclasses import replace

from . import indices
from .control import condition, counted_loop
from .expressions import EXACT_MAGNITUDE, any_kind, expression, limited
from .statements import body, statement, store
from .tensors import STORED_MAGNITUDE, Output, Tensor
from .values import (
    FLOAT,
    INT,
    KIND_OF,
    PER_GROUP,
    PER_PROGRAM,
    PER_THREAD,
    UNSIGNED,
    Expr,
    as_expr,
    combine,
    smaller,
)


def _number_kind(draft):
    return draft.pick(INT, INT, FLOAT, FLOAT, FLOAT, UNSIGNED)


def _shared_array(draft, dtype, length, filled):
    name = draft.name("s")
    draft.prologue.append(f"{name} = lw.shared_memory({length}, lw.{dtype})")
    if filled:
        loop = f"for {name}_at in range(t, {length}, {draft.thread_count})"
        draft.prologue += [f"{loop}: {name}[{name}_at] = 1", "lw.barrier()"]
    return name


def _may_miss_threads(draft):
    return draft.has_return or draft.scope.depth > 0


def _read_shared(draft, name, kind, index, magnitude=STORED_MAGNITUDE):
    template = draft.pick(f"{name}[{{}}]", f"lw.shared_load({name}, {{}})")
    return replace(combine(template, kind, index, magnitude=magnitude), level=PER_THREAD)


def exchange(draft):
    """Each thread writes an element, and reads another's."""
    if draft.scope.level > PER_PROGRAM:
        return False
    count, dtype = draft.thread_count, draft.dtype(any_kind(draft))
    kind, stride = KIND_OF[dtype], draft.pick(1, 1, 1, 2, 3)
    value = limited(draft, expression(draft, kind, 1), STORED_MAGNITUDE)
    own, barrier = draft["t"], "lw.barrier()"
    other = draft.pick(
        (own + draft.pick(1, 5, -1)) % count,
        as_expr(count - 1) - own,
        indices.index(draft) % count,
    )
    if draft.chance(0.2):
        barrier, own = "lw.simd_barrier()", draft.group * 32 + draft.lane
        other = (draft.group * 32 + (draft.lane + 3) % 32).within(own.lows, own.highs)
        own, other = (smaller(each, count - 1) for each in (own, other))
    elif draft.chance(0.15):
        barrier = "lw.group_max(0)"

    if draft.chance(0.2):
        tensor, first = Tensor(draft, dtype, written=True), draft["p"] * count
        tensor.write([first + own], value)
        received = tensor.read(first + other)
    else:
        name = _shared_array(draft, dtype, count * stride, _may_miss_threads(draft))
        template = draft.pick("{}[{}] = {}", "lw.shared_store({}, {}, {})")
        draft.emit(template.format(name, own * stride, value))
        received = _read_shared(draft, name, kind, other * stride)
    draft.emit(barrier)
    draft.define(received)
    if draft.scope.trips > 1 or draft.chance(0.2):
        draft.emit(barrier)
    return True


def tree_sum(draft):
    if draft.scope.level > PER_PROGRAM or draft.trips_allowed() < 8:
        return False
    kind, count = draft.pick(INT, FLOAT), draft.thread_count
    dtype = draft.real if kind == FLOAT else draft.dtype(INT)
    # Threads that have returned leave old sums behind, which must not pile up.
    if kind == FLOAT and not draft.strict and draft.scope.trips > 1:
        return False
    name, step = _shared_array(draft, dtype, count, _may_miss_threads(draft)), draft.name("turn")
    draft.emit(
        f"{name}[t] = {limited(draft, expression(draft, kind, 1), STORED_MAGNITUDE)}",
        "lw.barrier()",
        f"{step} = {1 << max((count - 1).bit_length() - 1, 0)}",
        f"while {step} > 0:",
        f"    if t < {step} and t + {step} < {count}: {name}[t] += {name}[t + {step}]",
        "    lw.barrier()",
        f"    {step} //= 2",
    )
    draft.define(_read_shared(draft, name, kind, as_expr(0), STORED_MAGNITUDE * count))
    draft.emit("lw.barrier()")
    return True


def barrier_region(draft):
    """A loop or branch that the whole program takes, with values that live across a barrier."""
    if draft.scope.level > PER_PROGRAM:
        return False
    region = (
        counted_loop(draft, PER_PROGRAM)
        if draft.chance(0.6)
        else draft.suite(f"if {condition(draft, PER_PROGRAM)}:", PER_PROGRAM)
    )
    with region:
        statement(draft)
        if draft.chance(0.6):
            exchange(draft)
        else:
            draft.emit("lw.barrier()")
        body(draft)
    return True


def partial_barrier(draft):
    draft.emit(f"if {condition(draft)}: lw.barrier()")


def collective(draft):
    is_program_wide = draft.scope.level <= PER_PROGRAM and draft.chance(0.3)
    if not is_program_wide and draft.scope.depth == 0 and draft.chance(0.3):
        with draft.suite(f"if {condition(draft)}:", PER_THREAD):
            collective(draft)
            body(draft)
        return
    value = limited(draft, expression(draft, _number_kind(draft), 1), 1024)
    name = f"{'group' if is_program_wide else 'simd'}_{draft.pick('sum', 'sum', 'max', 'min')}"
    result = combine(f"lw.{name}({{}})", value.kind, value, magnitude=EXACT_MAGNITUDE / 4)
    draft.define(replace(result, level=PER_PROGRAM if is_program_wide else PER_GROUP))


def shuffle(draft):
    value = expression(draft, _number_kind(draft), 1)
    source = as_expr(draft.pick(0, 1, 1, 2, 3, 4, 8, 16, 31))
    if draft.chance(0.4):
        source = expression(draft, INT, 0) % 40 - draft.pick(0, 0, 4)
    name = draft.pick("broadcast", "shuffle_down", "shuffle_xor")
    result = combine(f"lw.simd_{name}({{}}, {{}})", value.kind, value, source)
    draft.define(replace(result, level=PER_THREAD, magnitude=value.magnitude))


def _commuting_update(draft, kind):
    """An operation, a dtype and a value for which the order of the updates is immaterial."""
    operation, dtype = draft.pick("add", "add", "max", "min"), draft.dtype(kind)
    if kind != FLOAT or operation != "add":
        return operation, dtype, expression(draft, kind, 1)
    whole = combine(f"lw.cast({{}}, lw.{draft.real})", FLOAT, expression(draft, INT, 1) & 7)
    return operation, draft.real, whole


def contended_atomic(draft):
    operation, dtype, value = _commuting_update(draft, _number_kind(draft))
    tensor = Tensor(draft, dtype, written=True, fill="small" if value.kind == FLOAT else None)
    index = draft.pick(as_expr(0), indices.index(draft), expression(draft, INT, 0) % 7)
    if draft.chance(0.5):
        draft.emit(f"lw.atomic_{operation}({tensor.pointer(index)}, {value})")
    else:
        draft.emit(f"lw.reduce_{operation.replace('add', 'sum')}({value}, {tensor.pointer(index)})")


def _update_symbols(draft):
    """Operators that may follow one another on integers in any order."""
    return draft.pick(*[("+=", "-=")] * 4, ("*=",), ("&=",), ("|=",), ("^=",))


def colliding_updates(draft):
    """Augmented assignments at indices that may or may not be a thread's own."""
    kind, symbols = draft.pick(INT, INT, INT, UNSIGNED), _update_symbols(draft)
    rank = draft.pick(1, 1, 1, 2)
    tensor = Tensor(draft, draft.dtype(kind), written=True, rank=rank)
    for _ in range(draft.pick(1, 1, 2, 3)):
        bases = [draft.pick(None, None, draft["i"], draft["t"], draft["p"]) for _ in range(rank)]
        at = [indices.index(draft, base) for base in bases]
        if draft.chance(0.2):
            at[0] = draft.pick(as_expr(0), expression(draft, INT, 0) % 7)
        if rank == 2:
            at = [at[0] % 67, at[1]] if max(at[0].highs) > 67 else at
        if draft.chance(0.2) and draft.trips_allowed() >= 8:
            lanes = replace(as_expr(0) % 8, text="lw.arange(8)")
            at[-1] = at[-1] * draft.pick(1, 8) + draft.pick(lanes, lanes // 2)
        draft.emit(f"{tensor.element(*at)} {draft.pick(*symbols)} {expression(draft, kind, 1)}")


def colliding_shared_updates(draft):
    if draft.scope.level > PER_PROGRAM:
        return False
    kind, symbols = draft.pick(INT, INT, UNSIGNED), _update_symbols(draft)
    bins = draft.pick(1, 7, draft.thread_count, 2 * draft.thread_count)
    name = _shared_array(draft, draft.dtype(kind), bins, filled=True)
    for _ in range(draft.pick(1, 1, 2)):
        at = draft.pick(expression(draft, INT, 0), indices.index(draft, draft["t"])) % bins
        draft.emit(f"{name}[{at}] {draft.pick(*symbols)} {expression(draft, kind, 1)}")
    draft.emit("lw.barrier()")
    draft.define(_read_shared(draft, name, kind, draft["t"] % bins))
    draft.emit("lw.barrier()")
    return True


def private_atomic(draft):
    """On an element that no other thread touches, so that the old value is known."""
    kind = _number_kind(draft)
    outputs = draft.scope.outputs
    output = Output.create(draft, draft.dtype(kind), as_expr(1), arrangement="rows")
    draft.scope.outputs = outputs
    output.tensor.fill = "small"
    pointer = output.tensor.pointer(*output.indices(as_expr(0)))
    operation = draft.pick("add", "max", "min", "exchange", "cas")
    value = limited(draft, expression(draft, kind, 1), 8)
    if operation == "cas":
        value = f"{draft.pick(1, 2)}, {value}"
    call = f"lw.atomic_{operation}({pointer}, {value})"
    old = Expr(call, kind, PER_THREAD, magnitude=EXACT_MAGNITUDE)
    draft.define(old)


def shared_histogram(draft):
    if draft.scope.level > PER_PROGRAM:
        return False
    operation, dtype, value = _commuting_update(draft, _number_kind(draft))
    bins = draft.pick(1, 4, 7, 33)
    name = _shared_array(draft, dtype, bins, filled=True)
    draft.emit(
        f"lw.atomic_{operation}({name} + {expression(draft, INT, 0) % bins}, {value})",
        "lw.barrier()",
    )
    draft.define(_read_shared(draft, name, value.kind, draft["t"] % bins, EXACT_MAGNITUDE))
    draft.emit("lw.barrier()")
    return True


def lock(draft):
    """Plain updates of a sum under a spin lock, or of the slots that tickets hand out."""
    word = Tensor(draft, "Int32", written=True, fill="zero").pointer(as_expr(0))
    target = Tensor(draft, "Int64", written=True)
    if draft.chance(0.4):
        ticket = Expr(draft.name("ticket")).within([0, 0], (draft.total * draft.scope.trips).highs)
        draft.emit(f"{ticket} = lw.atomic_add({word}, 1)", f"{target.element(ticket)} = {ticket}")
        return
    value = draft.define(expression(draft, INT, 1), observed=True)
    draft.emit(
        f"while lw.atomic_cas({word}, 0, 1) != 0: pass",
        f"{target.element(draft['i'] % 3)} += {value}",
        f"lw.atomic_exchange({word}, 0)",
    )


def last_program_finishes(draft):
    """Whichever program takes the last ticket sums what all have written."""
    if draft.scope.depth > 0 or draft.has_return:
        return False
    parts, total = Tensor(draft, "Int32", written=True), Tensor(draft, "Int64", written=True)
    count = Tensor(draft, "Int32", written=True, fill="zero").pointer(as_expr(0))
    is_last, at = _shared_array(draft, "Bool", 1, filled=False), draft.name("k")
    parts.write([draft["i"]], expression(draft, INT, 1))
    draft.emit(
        "lw.barrier()",
        f"if t == 0: {is_last}[0] = lw.atomic_add({count}, 1) == {draft.program_count} - 1",
        "lw.barrier()",
        f"if {is_last}[0]:",
        f"    for {at} in range(t, {draft.total}, {draft.threads_expr}):",
        f"        {total.element(draft['t'])} += lw.load({parts.name} + {at})",
    )
    return True


def _load_matrix(draft):
    tensor = Tensor(draft, draft.pick(draft.real, draft.real, "Float16"))
    offset, stride = indices.index(draft, level=PER_GROUP), draft.size(17, least=0)
    if draft.chance(0.4):
        offset += draft.group * 8
    tensor.reach(offset + stride * 7 + 7)
    return f"lw.simdgroup_matrix_load_device({tensor.pointer(offset)}, {stride})"


def matrices(draft):
    if draft.scope.level > PER_GROUP or draft.trips_allowed() < 16 or draft.thread_count < 7:
        return False
    name, groups = draft.name("m"), max(draft.group.highs) + 1
    draft.emit(f"{name} = lw.simdgroup_matrix({draft.pick(0.0, 1.0)}, lw.{draft.real})")
    operands = [name, _load_matrix(draft), _load_matrix(draft)]
    if draft.chance(0.4):
        with draft.suite(f"for _ in range({draft.size(3, least=0)} + {draft.group} % 2):"):
            draft.emit(f"{name} = lw.simdgroup_mac({', '.join(operands)})")
    else:
        draft.random.shuffle(operands)
        draft.emit(f"{name} = lw.simdgroup_mac({', '.join(operands)})")

    dtype = draft.pick(draft.real, draft.real, "Float16")
    if draft.chance(0.4):
        shared, first = _shared_array(draft, dtype, 64 * groups, filled=False), draft.group * 64
        draft.emit(f"lw.simdgroup_matrix_store({name}, {shared}, {first}, 8)")
        store(draft, _read_shared(draft, shared, FLOAT, first + draft.lane * 2, EXACT_MAGNITUDE))
        if draft.chance(0.5):
            return True
        draft.emit(f"{name} = lw.simdgroup_matrix_load({shared}, {first}, {draft.pick(8, 1)})")
    tensor, stride = Tensor(draft, dtype, written=True), draft.size(17, least=8)
    first = (draft["p"] * groups + draft.group) * stride * 8
    tensor.reach(first + stride * 7 + 7)
    draft.emit(f"lw.simdgroup_matrix_store_device({name}, {tensor.pointer(first)}, {stride})")
    return True
