"""Random kernels that are well formed, free of races and the same in any order of their threads.

Compiling takes most of a campaign's time, so most kernels have one feature and short expressions.
"""

import re
from random import Random

from ..harness import Case
from . import arguments, control, cooperation, grids, patterns, rewrites, statements, tiles
from .draft import Draft

# Each feature, and how often it is chosen.
_FOR_ANY_THREADS = {
    statements.store: 10,
    statements.update: 4,
    statements.local_array: 3,
    statements.transcendental: 2.5,
    statements.printing: 0.5,
    statements.blocks: 6,
    control.branch: 7,
    control.guarded_branch: 7,
    control.early_return: 5,
    control.for_loop: 9,
    control.while_loop: 5,
    control.helper: 3,
    patterns.reduction: 9,
    patterns.thread_strided_loop: 8,
    patterns.recurrence: 9,
    patterns.quantised_dot: 3,
    rewrites.sum_in_memory: 3,
    rewrites.search: 3,
    rewrites.sum_of_small_integers: 2,
    rewrites.products_of_fields: 2,
    rewrites.scaled_sum: 2,
    rewrites.records: 3,
    rewrites.filled_records: 2,
    rewrites.run_time_stride: 2,
    rewrites.unused_load: 1,
    cooperation.contended_atomic: 3,
    cooperation.colliding_updates: 7,
    cooperation.private_atomic: 1,
    cooperation.lock: 1,
}
_FOR_MANY_THREADS = {
    cooperation.exchange: 5,
    cooperation.tree_sum: 1.5,
    cooperation.barrier_region: 4,
    cooperation.collective: 6,
    cooperation.shuffle: 3,
    cooperation.shared_histogram: 1.5,
    cooperation.colliding_shared_updates: 2,
    cooperation.last_program_finishes: 1,
    cooperation.matrices: 3,
}
FEATURES = _FOR_ANY_THREADS | _FOR_MANY_THREADS

LARGE_SHARE = 0.1
# One seed in so many gives a kernel of `grids`.
GRID_PERIOD = 4
TILE_PERIOD = 4 * GRID_PERIOD

# A kernel has at most one kind of fault, because devices may meet two in either order.
_FAULTS = {None: 84, "bounds": 7, "zero": 6, "assertion": 1.5, "barrier": 1.5}
_ERRORS = {
    "bounds": "BoundsError",
    "zero": "BoundsError",
    "assertion": "KernelAssertionError",
    "barrier": "DivergenceError",
}
_FAULTY_FEATURES = {"assertion": control.assertion, "barrier": cooperation.partial_barrier}


def _weighted(random, table, count=1):
    return random.choices(list(table), list(table.values()), k=count)


def _write_source(draft):
    body = "\n".join([*("    " + line for line in draft.prologue), *draft.lines])
    used = set(re.findall(r"\w+", body))
    draft.scalars = {name: entry for name, entry in draft.scalars.items() if name in used}
    parameters = [
        tensor.name + draft.pick(": lw.Tensor", ": lw.Tensor", f": lw.{tensor.dtype}", "")
        for tensor in draft.tensors
    ]
    parameters += [name + annotation for name, (annotation, _) in draft.scalars.items()]
    return "\n\n".join([*draft.helpers, f"def kernel({', '.join(parameters)}):\n{body}\n"])


def generate(seed, large_share=LARGE_SHARE):
    """The same arguments always give the same case."""
    random = Random(seed)
    if seed % GRID_PERIOD == 0:
        return grids.generate(random)
    if seed % TILE_PERIOD == 1:
        return tiles.generate(random)
    is_small = random.random() >= large_share
    features = _weighted(
        random, FEATURES, random.choice([1, 1, 1, 1, 2] if is_small else [1, 2, 2, 3])
    )
    [fault] = _weighted(random, _FAULTS)
    wants_threads = fault == "barrier" or any(each in _FOR_MANY_THREADS for each in features)
    draft = Draft(random, is_small, wants_threads and random.random() < 0.88)
    if fault in _FAULTY_FEATURES:
        features.append(_FAULTY_FEATURES[fault])
    draft.features = features
    draft.statements_left = len(features) - 1 if is_small else draft.pick(*[1, 2, 3] * 6, 12)

    for position, feature in enumerate(features):
        if position == 0 or feature in _FAULTY_FEATURES.values() or draft.statements_left > 0:
            feature(draft)
    statements.observe(draft)
    if not draft.lines or features[-1] is control.early_return or draft.statements_left > 4:
        statements.body(draft)

    bounds = "off" if fault is None and draft.chance(0.1) else "check"
    if fault == "zero":
        bounds = "zero"
    if fault in ("bounds", "zero"):
        stores_too = fault == "bounds" or draft.chance(0.1)
        arguments.shorten(draft, [each for each in draft.tensors if stores_too or not each.written])
    source, math = _write_source(draft), "strict" if draft.strict else "fast"
    return Case(source, math, bounds, arguments.make_launches(draft), _ERRORS.get(fault))
