"""The settings under which NumPy's and PyTorch's own operators mean something else."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar

_harmless: list[object] = [None]


def numpy_reports_errors() -> bool:
    """Whether `np.errstate` asks for more than a warning. It is quick while that stays the same."""
    state = _extobj_contextvar.get()
    if state is _harmless[0]:
        return False
    if any(action not in ("ignore", "warn") for action in np.geterr().values()):
        return True
    _harmless[0] = state
    return False


def autocast_dtype(device: str) -> Any:
    """The dtype in which PyTorch multiplies matrices there, or None outside `torch.autocast`."""
    torch = sys.modules["torch"]
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
