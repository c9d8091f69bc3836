"""Tells `float(x)`, which asks for a constant, from `math.exp(x)`, which would lose a gradient.

Python calls one method for both, so the difference is in the instruction that is running.
"""

from __future__ import annotations

import math
import sys
from types import FrameType

import numpy as np

from lanewise import _core
from lanewise._values.missing import MISSING
from lanewise._values.references import package_in

# They ask for plain values, or only ask about one.
_EXPLICIT = (
    *(float, math.isnan, math.isinf, math.isfinite, math.isclose),
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray),
)


def is_explicit(frame: FrameType | None) -> bool:
    """Of a conversion to a float that this frame's running instruction has caused."""
    from lanewise._values.instructions import running_step

    if frame is None:
        return False
    package = package_in(frame.f_globals)
    # NumPy has asked for the tensor as an array already, and reads a list's scalars so.
    if package in ("numpy", "lanewise"):
        return package == "numpy"
    step = running_step(frame)
    if step is None or step.action not in ("call", "call_unpacked", "operate", "update"):
        return False
    # The instruction may have released its later operands already.
    (first,) = _core.read_slots(frame, step.begin, step.begin + 1, MISSING)
    if step.action in ("operate", "update"):
        return type(first) in (str, bytes)  # Only their `%` takes a float.
    if first is MISSING:
        (first,) = _core.read_slots(frame, step.begin + 1, step.begin + 2, MISSING)
    return any(first is each for each in _EXPLICIT)


def are_literals(numbers: list[object]) -> bool:
    """Whether they are written in the code that has called an operation."""
    caller = sys._getframe().f_back
    return set(map(id, numbers)) <= set(map(id, caller.f_code.co_consts if caller else ()))
