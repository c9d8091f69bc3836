"""What only the `sim` device tells its user: counts, and divisions by zero."""

from __future__ import annotations

import warnings

from lanewise import _core


class DivisionByZeroWarning(RuntimeWarning):
    """A kernel on `sim` divided by zero. The result is the same as on every other device."""


def warn(message: str, file: str, line: int) -> None:
    """Issues the warning at the kernel's line, not at the launch's."""
    warnings.warn_explicit(message, DivisionByZeroWarning, file, line)


class OperationCounts:
    """Counts what the launches on `sim` do within a `with` block, in any thread.

    >>> with lw.OperationCounts() as counts:
    ...     kernel[n](x, out)
    >>> counts.float_operations / (counts.bytes_read + counts.bytes_written)

    The counts are filled in when the block ends. Entering it again adds to them.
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
        self._before = _core.sim_counts()
        return self

    def __exit__(self, *_: object) -> None:
        for name, total in _core.sim_counts().items():
            setattr(self, name, getattr(self, name) + total - self._before[name])

    def __repr__(self) -> str:
        shown = (f"{name}={count}" for name, count in vars(self).items() if name[0] != "_")
        return f"OperationCounts({', '.join(shown)})"
