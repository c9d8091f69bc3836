"""PyPTO's loops, as `lw.chunks` over the numbers of their iterations."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from lanewise._tracer.chunks import TracedChunks, chunks


class _Loop:
    def __init__(
        self, start: Any, stop: Any, step: Any, sizes: Iterable[int], yields_size: bool
    ) -> None:
        if stop is None:
            start, stop = 0, start
        if not step:
            raise ValueError("the step of a loop cannot be zero")
        if step == 1:
            self._first, self._chunks = 0, chunks(start, stop, sizes)
        else:
            distance, stride = (stop - start, step) if step > 0 else (start - stop, -step)
            self._first, self._chunks = start, chunks(0, (distance + stride - 1) // stride, sizes)
        self._step = step
        self._yields_size = yields_size

    def __iter__(self) -> Iterator[Any]:
        pairs = self._chunks
        if isinstance(pairs, TracedChunks):
            pairs = pairs.iterate_in(sys._getframe(1))
        steps = ((self._first + number * self._step, size) for number, size in pairs)
        return steps if self._yields_size else (index for index, _ in steps)


def loop_unroll(
    start: Any,
    stop: Any = None,
    step: Any = 1,
    *,
    unroll_list: Iterable[int] | None = None,
    **hints: object,
) -> Iterable[tuple[Any, int]]:
    """Yields `(index, size)`: with the largest size of `unroll_list` that still fits, or 1."""
    sizes = list(unroll_list or (1,))
    if not all(hasattr(size, "__index__") and size >= 1 for size in sizes):
        raise ValueError(f"unroll_list must hold positive ints, but is {sizes!r:.60}")
    return _Loop(start, stop, step, sizes, yields_size=True)


def loop(start: Any, stop: Any = None, step: Any = 1, **hints: object) -> Iterable[Any]:
    """Yields the indices of `range`. The body is traced once."""
    return _Loop(start, stop, step, (1,), yields_size=False)
