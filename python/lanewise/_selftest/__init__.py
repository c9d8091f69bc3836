"""A corpus of small programs that shows whether a device computes what `sim` does."""

from lanewise._selftest import algorithms, arithmetic, arrays, faults, memory, rounding, threads
from lanewise._selftest.check import Check

CHECKS: tuple[Check, ...] = tuple(
    value
    for module in (arithmetic, rounding, memory, threads, faults, algorithms, arrays)
    for value in vars(module).values()
    if isinstance(value, Check)
)
