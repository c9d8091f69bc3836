"""The settings under which NumPy's and PyTorch's own operators mean something else."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import numpy as np
from numpy._core import umath

from lanewise._values.records import Record

ERROR_STATE = umath._extobj_contextvar
make_error_state = umath._make_extobj

_WORDS = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}
_CALLBACKS = {"call", "log", "print"}
# From Python 3.14, a context may have filters of its own.
_own_filters = getattr(warnings, "_get_filters", None)


def _filters() -> list[Any]:
    return list(_own_filters() if _own_filters else warnings.filters)


class Site(Record):
    """One kind of floating-point error in one operation, and where NumPy would warn of it."""

    kind: str
    ufunc: str
    module: str
    line: int

    @property
    def message(self) -> str:
        return f"{_WORDS[self.kind]} encountered in {self.ufunc}"


class Shown(RuntimeWarning):
    """Stands for a warning that a filter asks for every time."""


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or bool(pattern == text if type(pattern) is str else pattern.match(text))


def _raised_at(site: Site, action: str) -> type[Exception] | None:
    if action != "warn":
        return FloatingPointError if action == "raise" else None
    for action, message, category, module, line in _filters():
        is_match = issubclass(RuntimeWarning, category) and line in (0, site.line)
        if is_match and _matches(message, site.message) and _matches(module, site.module):
            return {"error": RuntimeWarning, "always": Shown, "all": Shown}.get(action)
    return None


def numpy_calls_back() -> bool:
    """Whether `np.errstate` asks for something else than a warning or an exception."""
    return not _CALLBACKS.isdisjoint(np.geterr().values())


class ErrorPolicy:
    """What NumPy would raise at each site of a trace, by `np.errstate` and the warning filters."""

    __slots__ = ("_filters", "_holds", "_outside", "_state", "decided", "runs_now")

    def __init__(self, runs_now: bool) -> None:
        self.decided: dict[tuple[Site, str], type[Exception] | None] = {}
        """By the site, and what `np.errstate` says there, which the function may have set."""
        self._outside = np.geterr()
        self.runs_now = runs_now
        """Or else the trace is for a graph or an export, where no Python is there to raise."""
        self._state: object = None
        self._filters: list[Any] = []
        self._holds = False

    def decide(self, site: Site, action: str = "") -> type[Exception] | None:
        """`action` takes the place of what `np.errstate` says."""
        key = site, action or np.geterr()[site.kind]  # type: ignore[literal-required]
        self.decided[key] = _raised_at(*key)
        return self.decided[key]

    def decide_all(self, ufunc: str, module: str, line: int) -> bool:
        """Whether this call must show a warning from there."""
        return Shown in [self.decide(Site(kind, ufunc, module, line)) for kind in _WORDS]

    def holds(self, runs_now: bool) -> bool:
        """Each call asks, so it is quick while the settings stay the same."""
        if runs_now is not self.runs_now and any(self.decided.values()):
            return False
        filters = _own_filters() if _own_filters else warnings.filters
        if ERROR_STATE.get() is self._state and filters == self._filters:
            return self._holds
        is_same = all(_raised_at(*key) is raised for key, raised in self.decided.items())
        holds = is_same and np.geterr() == self._outside
        self._holds, self._state, self._filters = holds, ERROR_STATE.get(), _filters()
        return holds


def autocast_dtype(device: str) -> Any:
    """The dtype in which PyTorch multiplies matrices there, or None outside `torch.autocast`."""
    torch = sys.modules["torch"]
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
