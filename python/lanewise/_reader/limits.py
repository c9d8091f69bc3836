"""The reader's limits. docs/reference/errors.md lists them."""

from __future__ import annotations

import os
import sys
from _thread import allocate_lock
from typing import Final

MAX_NESTING: Final = 1000
MAX_HELPER_DEPTH: Final = 100
MAX_UNROLLED_ITERATIONS: Final = 1024
MAX_TUPLE_ELEMENTS: Final = 4096
MAX_CONSTANT_BITS: Final = 4096
MAX_TEXT_LENGTH: Final = 65536
# Inlining and unrolling may read this many expressions and statements, on top of a multiple of the
# kernel's own number.
MAX_EXPANSION: Final = 200_000
EXPANSION_PER_OWN_NODE: Final = 10

_FRAMES_PER_LEVEL = 8


class _Headroom:
    """Raises Python's recursion limit while any thread reads, so that ours is the one met."""

    def __init__(self) -> None:
        self._usual = 0
        self._raised = 0
        self._forget_threads()
        os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
        self._lock = allocate_lock()
        self._readers = 0

    def __enter__(self) -> None:
        with self._lock:
            self._readers += 1
            if self._readers == 1:
                self._usual = sys.getrecursionlimit()
                self._raised = min(self._usual + MAX_NESTING * _FRAMES_PER_LEVEL, 2**31 - 1)
                sys.setrecursionlimit(self._raised)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if self._readers == 0 and sys.getrecursionlimit() == self._raised:
                sys.setrecursionlimit(self._usual)


HEADROOM: Final = _Headroom()
