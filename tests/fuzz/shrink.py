"""Makes a failing case smaller, one edit at a time, for as long as it fails in the same way.

The simulator refuses an edit that brings in a race or an unknown name. What it cannot see is kept
by leaving some code alone: see `_may_rewrite`.
"""

import ast
import copy
import re
import time
from dataclasses import replace
from itertools import islice

from .harness import View

# Their operands hide a NaN's bits, or keep the order of updates from mattering.
_DELICATE_CALL = re.compile(r"bitcast|copysign|atomic_\w+|reduce_\w+")
_POSITION = re.compile(r"[pti][xyz]?")


def _names(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _ends_a_loop(node):
    """Whether the code counts or tests the turns of a `while` loop."""
    return any(name.startswith("turn") for name in _names(node))


def _suites(node):
    for field in ("body", "orelse"):
        suite = getattr(node, field, None)
        if isinstance(suite, list) and suite:
            yield suite
            for statement in suite:
                yield from _suites(statement)


def _statement_edits(tree):
    """Each edit is a list, a position in it, and what takes the place of the item there."""
    for suite in _suites(tree):
        for position in reversed(range(len(suite))):
            statement = suite[position]
            if isinstance(statement, ast.Pass) and len(suite) == 1:
                continue
            if isinstance(statement, ast.AugAssign) and _ends_a_loop(statement.target):
                continue
            if isinstance(statement, ast.If) and _ends_a_loop(statement.test):
                if isinstance(statement.body[0], ast.Break):
                    continue
            yield suite, position, [ast.Pass()] if len(suite) == 1 else []
            if isinstance(statement, ast.If | ast.While):
                yield suite, position, statement.body
                if statement.orelse:
                    yield suite, position, statement.orelse
                    yield suite, position, [ast.If(statement.test, statement.body, [])]
            if isinstance(statement, ast.For):
                first = ast.Assign([statement.target], ast.Constant(0), lineno=0)
                yield suite, position, [first, *statement.body]


def _edit_statements(source):
    tree = ast.parse(source)
    for suite, position, replacement in list(_statement_edits(tree)):
        before = suite[:]
        suite[position : position + 1] = replacement
        yield ast.unparse(tree)
        suite[:] = before


def _may_rewrite(node, has_atomics):
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return not _DELICATE_CALL.fullmatch(node.func.attr)
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        # An atomic's old value is known only while its thread's number is its own.
        return not (has_atomics and _POSITION.fullmatch(node.targets[0].id))
    return not isinstance(node, ast.arguments | ast.Attribute)


def _operands(node):
    if isinstance(node, ast.Call):
        return [each for each in node.args if not isinstance(each, ast.Attribute)]
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.IfExp):
        return [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    return []


def _is_subscripted(node, field):
    return isinstance(node, ast.Subscript) and field == "value"


def _expression_places(node, has_atomics):
    """Each expression that is read, outermost first, with a function that replaces it."""
    if not _may_rewrite(node, has_atomics):
        return
    for field, value in ast.iter_fields(node):
        holder, keys = (
            (value, range(len(value))) if isinstance(value, list) else (vars(node), [field])
        )
        for key in keys:
            child = holder[key]
            if not isinstance(child, ast.AST) or field == "func" or _is_subscripted(node, field):
                continue
            if isinstance(child, ast.expr) and _ends_a_loop(child) and field in ("test", "target"):
                continue
            is_read = isinstance(getattr(child, "ctx", ast.Load()), ast.Load)
            if isinstance(child, ast.expr) and is_read and field != "iter":
                yield holder, key
            yield from _expression_places(child, has_atomics)


def _edit_expressions(source):
    tree = ast.parse(source)
    for holder, key in list(_expression_places(tree, "atomic_" in source)):
        node = holder[key]
        if isinstance(node, ast.Constant | ast.Attribute):
            continue
        for replacement in [ast.Constant(1), ast.Constant(0), *_operands(node)]:
            holder[key] = replacement
            yield ast.unparse(tree)
        holder[key] = node


def _with_source(case, source):
    """The case with this kernel, less the parameters that it does not use. None if it is broken."""
    try:
        tree = ast.parse(source)
        compile(tree, "<shrunk>", "exec")
    except SyntaxError:
        return None
    if not tree.body or getattr(tree.body[-1], "name", "") != "kernel":
        return None
    kernel = tree.body[-1]
    used = _names(ast.Module(kernel.body, []))
    for name, value in case.launches[0].arguments.items():
        # A storage is known by the first argument that lies in it.
        if name in used and isinstance(value, View):
            used.add(value.storage)
    kernel.args.args = [each for each in kernel.args.args if each.arg in used]
    launches = [
        replace(
            launch,
            storages={name: each for name, each in launch.storages.items() if name in used},
            arguments={name: each for name, each in launch.arguments.items() if name in used},
        )
        for launch in case.launches
    ]
    return replace(case, source=ast.unparse(tree) + "\n", launches=launches)


def _smaller_sizes(size):
    return sorted({1, size // 2, size - 1} & set(range(1, size)))


def _simpler_launches(launch, math):
    for field in ("grid", "threads"):
        extents = getattr(launch, field)
        for axis, extent in enumerate(extents):
            for smaller in _smaller_sizes(extent):
                yield replace(launch, **{field: (*extents[:axis], smaller, *extents[axis + 1 :])})
    for name, storage in launch.storages.items():
        if storage.fill in ("edges", "random"):
            yield replace(launch, storages=launch.storages | {name: replace(storage, fill="small")})
    for name, value in launch.arguments.items():
        if type(value) is int and math == "strict" and 1 < value < 1000:
            for smaller in _smaller_sizes(value)[:2]:
                yield replace(launch, arguments=launch.arguments | {name: smaller})


def _simpler_settings(case):
    if case.math == "fast":
        yield replace(case, math="strict")
    if case.bounds != "check":
        yield replace(case, bounds="check")
    if len(case.launches) > 1:
        yield from (replace(case, launches=[launch]) for launch in case.launches)


def _simpler_statements(case):
    return (_with_source(case, source) for source in _edit_statements(case.source))


def _simpler_expressions(case):
    # In default math, any expression may be the one that keeps the floats exact.
    sources = _edit_expressions(case.source) if case.math == "strict" else ()
    return (_with_source(case, source) for source in sources)


def _simpler_arguments(case):
    for position, launch in enumerate(case.launches):
        for simpler in _simpler_launches(launch, case.math):
            launches = copy.copy(case.launches)
            launches[position] = simpler
            yield replace(case, launches=launches)


def shrink(case, still_fails, seconds):
    deadline = time.monotonic() + seconds
    tried = set()
    has_shrunk = True
    while has_shrunk:
        has_shrunk = False
        for step in (
            _simpler_settings,
            _simpler_statements,
            _simpler_expressions,
            _simpler_arguments,
        ):
            # After an edit that is kept, go on from the same place.
            done = 0
            while True:
                for candidate in islice(step(case), done, None):
                    if time.monotonic() > deadline:
                        return case
                    if candidate is not None and (key := repr(candidate)) not in tried:
                        tried.add(key)
                        if still_fails(candidate):
                            case, has_shrunk = candidate, True
                            break
                    done += 1
                else:
                    break
    return case
