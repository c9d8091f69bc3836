"""Tile loops."""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from lanewise import _core
from lanewise._tracer.tracer import Tracer
from lanewise._values.errors import CompileError

_LOOP_HEADS = ("GET_ITER", "GET_YIELD_FROM_ITER")
NOT_A_FOR_STATEMENT = (
    "only a `for` statement can go through chunks, whose body is traced once for each size and not "
    "for each chunk",
    "Drop the enumerate, zip, sum or list, and compute what you need from `start`.",
)


def _trace_loop(
    tracer: Tracer, start: object, stop: object, sizes: list[int], frame: FrameType
) -> Iterator[tuple[Any, int]]:
    observer = tracer.observer if tracer.observer and tracer.observer.observes(frame) else None
    for size in tracer.locate().begin_chunks(tracer.size(start), tracer.size(stop), sizes):
        if observer is not None:
            observer.begin_body()
        tracer.bodies.append(object())
        yield tracer.wrap_size(tracer.builder.begin_body(size)), size
        if observer is not None:
            observer.watch.loops.end_body()
        tracer.bodies.pop()
        tracer.locate().end_body()
    tracer.builder.end_chunks()


class TracedChunks:
    """Only a `for` statement may take it: `enumerate` or `zip` would count sizes, not chunks."""

    def __init__(self, tracer: Tracer, start: object, stop: object, sizes: list[int]) -> None:
        self._tracer = tracer
        self._range = start, stop, sizes

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        return self.iterate_in(sys._getframe(1))

    def iterate_in(self, frame: FrameType) -> Iterator[tuple[Any, int]]:
        """`frame` is the one whose `for` statement is starting."""
        if dis.opname[frame.f_code.co_code[frame.f_lasti]] not in _LOOP_HEADS:
            self._tracer.fail(CompileError, *NOT_A_FOR_STATEMENT)
        return _trace_loop(self._tracer, *self._range, frame)


def _run_loop(start: int, stop: int, sizes: list[int]) -> Iterator[tuple[int, int]]:
    for size in sorted({*sizes, 1}, reverse=True):
        while start + size <= stop:
            yield start, size
            start += size


def chunks(start: Any, stop: Any, sizes: Iterable[int] = (1,)) -> Iterable[tuple[Any, int]]:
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
    return TracedChunks(tracer, start, stop, listed)
