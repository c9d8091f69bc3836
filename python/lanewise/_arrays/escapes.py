"""Tells `float(x)`, which asks for a constant, from `math.exp(x)`, which would lose a gradient.

Python calls one method for both, as NumPy does for `np.asarray(x)` and `np.mean([x, y])`, so the
difference is in the instruction that is running.
"""

from __future__ import annotations

import math
import sys
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

from lanewise import _core
from lanewise._values.errors import Span
from lanewise._values.lines import find_user_line, span_of
from lanewise._values.missing import MISSING
from lanewise._values.references import is_installed, package_in

if TYPE_CHECKING:
    from lanewise._values.instructions import Step

_PREDICATES = (math.isnan, math.isinf, math.isfinite, math.isclose, np.isnan, np.isinf, np.isfinite)
_NUMPY_PREDICATES = ("allclose", "isclose", "array_equal", "array_equiv")
_NUMPY_OUTPUT = ("save", "write_array", "array2string", "array_str", "array_repr", "format_float")
_TO_ARRAY = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)


def _numpy_only_looks(frame: FrameType) -> bool:
    while frame.f_back is not None and package_in(frame.f_back.f_globals) == "numpy":
        frame = frame.f_back
    is_assertion = str(frame.f_globals.get("__name__")).startswith("numpy.testing")
    return is_assertion or frame.f_code.co_name.startswith(_NUMPY_PREDICATES + _NUMPY_OUTPUT)


def _first_operand(frame: FrameType, begin: int) -> object:
    """The instruction may have released its later operands already."""
    (first,) = _core.read_slots(frame, begin, begin + 1, MISSING)
    return _core.read_slots(frame, begin + 1, begin + 2, MISSING)[0] if first is MISSING else first


def _find_own_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and (is_installed(frame) or package_in(frame.f_globals) == "lanewise"):
        frame = frame.f_back
    return frame


def _is_only_shown(frame: FrameType, step: Step) -> bool:
    """Whether the result of the running call goes straight into a text, or to `print`."""
    from lanewise._values.instructions import consumer_of

    consumer = consumer_of(frame.f_code, step)
    if consumer is None or consumer.action not in ("read", "call", "operate"):
        return False
    if consumer.action == "read" or consumer.begin == step.begin:
        return consumer.action == "read"
    first = _first_operand(frame, consumer.begin)
    if consumer.action == "operate":
        return type(first) is str
    return first is print or getattr(first, "__module__", None) == "logging"


def is_explicit(frame: FrameType | None, tensor: object) -> bool:
    """Of a conversion of the tensor that this frame's running instruction has caused."""
    from lanewise._values.instructions import running_step

    if frame is None or package_in(frame.f_globals) == "lanewise":
        return False
    if package_in(frame.f_globals) == "numpy":
        return _numpy_only_looks(frame)
    step = running_step(frame)
    if step is None or step.action not in ("call", "call_unpacked", "operate", "update"):
        return False
    first = _first_operand(frame, step.begin)
    if step.action in ("operate", "update"):
        return type(first) in (str, bytes)  # Only their `%` takes a float.
    if any(first is each for each in _PREDICATES):
        return True
    if is_installed(frame):  # A library converts for its own ends, as `math.exp` does.
        return False
    if getattr(first, "__self__", None) is math:
        return _is_only_shown(frame, step)
    if step.action != "call" or not any(first is each for each in _TO_ARRAY):
        return first is float
    # A plain call of a native function keeps its operands until it returns.
    operands = _core.read_slots(frame, step.begin, step.end, MISSING)
    return [each for each in operands if each is not MISSING][1] is tensor


def asks_for_dlpack(frame: FrameType | None) -> bool:
    """Tells `from_dlpack(x)` from `torch.as_tensor(x)`, whose caller expects a gradient to flow."""
    from lanewise._values.instructions import running_step

    if frame is not None and package_in(frame.f_globals) == "lanewise":
        return True
    frame = _find_own_frame(frame)
    step = None if frame is None else running_step(frame)
    if frame is None or step is None or step.action not in ("call", "call_unpacked"):
        return False
    name = getattr(_first_operand(frame, step.begin), "__name__", None)
    return name in ("from_dlpack", "__dlpack__")


def find_conversion() -> Span:
    """The user's own line, even if a library that it called is what converts a tensor."""
    frame = _find_own_frame(sys._getframe())
    return find_user_line() if frame is None else span_of(frame)


def are_literals(numbers: list[object]) -> bool:
    """Whether they are written in the code that has called an operation."""
    caller = sys._getframe().f_back
    return set(map(id, numbers)) <= set(map(id, caller.f_code.co_consts if caller else ()))
