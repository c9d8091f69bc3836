"""What a kernel may call in place of a function that it cannot."""

from __future__ import annotations

from lanewise import _core
from lanewise._reader.state import Reader


def offer(reader: Reader, name: str) -> str:
    """A sentence, or nothing."""
    from lanewise._reader.derived_math import FUNCTIONS
    from lanewise._values.alternatives import in_a_kernel

    own = [
        each for each, value in vars(_core.hooks.package).items() if id(value) in reader.builtins
    ]
    return in_a_kernel(name, own, FUNCTIONS)
