"""What only the `sim` device tells its user: counts, and divisions by zero."""

from __future__ import annotations

import warnings
from typing import Any

from lanewise import _core

# For each file, the warnings that it has shown, so that a loop of launches shows each once.
_shown: dict[str, dict[Any, Any]] = {}


class DivisionByZeroWarning(RuntimeWarning):
    """A kernel on `sim` divided by zero. The result is the same as on every other device."""


def warn(message: str, file: str, line: int) -> None:
    """Issues the warning at the kernel's line, not at the launch's."""
    registry = _shown.setdefault(file, {})
    warnings.warn_explicit(message, DivisionByZeroWarning, file, line, registry=registry)


def _settled_totals() -> dict[str, int]:
    _core.drain("sim")
    return dict(_core.sim_counts())


class OperationCounts:
    """Counts what the launches on `sim` do within a `with` block, in any thread.

    The counts are filled in when the block ends, and leave out launches that failed. Entering it
    again adds to them.

    - `float_operations` and `integer_operations` count arithmetic, comparisons and math calls,
      index arithmetic included. `fma` is 2. Casts, choices and a `for` loop's own counting are
      free. A block counts once an element, and a matrix product 1,024 for its group.
    - `bytes_read` and `bytes_written` count every access to a tensor, as if there were no cache.
      `shared_bytes_read` and `shared_bytes_written` do the same for shared memory.
    - `atomics` counts `atomic_*` and `reduce_*` calls, and the attempts of updates that may
      collide. Each also reads and writes its element.
    - `barriers` counts barriers and `group_*` calls, once for each program that passes one.
    """

    def __init__(self) -> None:
        self.float_operations = 0
        self.integer_operations = 0
        self.bytes_read = 0
        self.bytes_written = 0
        self.shared_bytes_read = 0
        self.shared_bytes_written = 0
        self.atomics = 0
        self.barriers = 0
        self._before: dict[str, int] = {}

    def __enter__(self) -> OperationCounts:
        self._before = _settled_totals()
        return self

    def __exit__(self, *_: object) -> None:
        for name, total in _settled_totals().items():
            setattr(self, name, getattr(self, name) + total - self._before[name])

    def __repr__(self) -> str:
        shown = (f"{name}={count}" for name, count in vars(self).items() if name[0] != "_")
        return f"OperationCounts({', '.join(shown)})"
