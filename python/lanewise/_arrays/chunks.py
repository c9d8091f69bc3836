"""Tile loops."""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from lanewise import _core
from lanewise._arrays.traced import Traced
from lanewise._arrays.tracer import Tracer
from lanewise._errors import CompileError


def _read_before_written(frame: FrameType) -> set[str]:
    """The variables that the body of the frame's running `for` loop reads before it binds them."""
    instructions = list(dis.get_instructions(frame.f_code))
    loop = next((each for each in instructions if each.offset >= frame.f_lasti), None)
    if loop is None or loop.opname != "FOR_ITER":
        return set()
    is_read_first: dict[str, bool] = {}
    for instruction in instructions:
        if not loop.offset < instruction.offset < loop.argval:
            continue
        opname, names = instruction.opname, instruction.argval
        if "_FAST" not in opname and not opname.endswith(("_DEREF", "_CLOSURE")):
            continue
        # Some instructions are two in one, such as STORE_FAST_LOAD_FAST.
        verbs = [word for word in opname.split("_") if word in ("LOAD", "STORE", "DELETE")]
        for verb, name in zip(verbs, names if isinstance(names, tuple) else (names,), strict=False):
            is_read_first.setdefault(name, verb == "LOAD" and "CLEAR" not in opname)
    own = is_read_first.keys() - set(frame.f_code.co_freevars)
    return {name for name in own if is_read_first[name]}


def _trace_loop(
    tracer: Tracer, start: object, stop: object, sizes: list[int], frame: FrameType
) -> Iterator[tuple[Any, int]]:
    carried = _read_before_written(frame)
    before = {name: value for name, value in frame.f_locals.items() if name in carried}
    for size in tracer.locate().begin_chunks(tracer.size(start), tracer.size(stop), sizes):
        uses = {name: each._uses for name, each in before.items() if isinstance(each, Traced)}
        yield tracer.wrap_size(tracer.builder.begin_body(size)), size
        for name, value in before.items():
            # The branch that reads it first may not have been taken.
            was_read = name not in uses or value._uses != uses[name]
            if was_read and frame.f_locals.get(name) is not value:
                tracer.fail(
                    CompileError,
                    f"'{name}' escapes from one chunk to the next by being bound again, but the "
                    "body of a chunks loop is traced only once for each size",
                    f"Make it an array before the loop, and update that in place: `{name} += x` "
                    f"or `{name}[...] = {name} + x`, not `{name} = {name} + x`.",
                )
        tracer.locate().end_body()
    tracer.builder.end_chunks()


def _run_loop(start: int, stop: int, sizes: list[int]) -> Iterator[tuple[int, int]]:
    for size in sorted({*sizes, 1}, reverse=True):
        while start + size <= stop:
            yield start, size
            start += size


def chunks(start: Any, stop: Any, sizes: Iterable[int] = (1,)) -> Iterator[tuple[Any, int]]:
    """Covers a range with `(start, size)` pairs: the largest size that fits, then the next, then 1.

    In a fused function, the body is traced once for each size and `start` is symbolic. Chunks run
    in parallel unless one depends on another. Elsewhere, it is a plain loop over the same chunks.
    """
    listed = [operator.index(size) for size in sizes]
    for size in listed:
        if not 1 <= size < 2**62:
            raise ValueError(f"the size of a chunk must be from 1 to 2**62 - 1, not {size}")
    tracer = _core.current_tracer()
    if tracer is None:
        return _run_loop(operator.index(start), operator.index(stop), listed)
    return _trace_loop(tracer, start, stop, listed, sys._getframe(1))
