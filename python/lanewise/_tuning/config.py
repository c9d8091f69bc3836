"""One way to run a tuned kernel."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from lanewise._values.errors import CompileTypeError, CompileValueError
from lanewise._values.lines import find_caller

_MOST_WARPS = 32


class Config:
    """Values for some of a kernel's parameters: `lw.Config(BLOCK=64, num_warps=4)`.

    With `num_warps`, a program has 32 threads for each, unless the launch names its threads.
    """

    def __init__(
        self, values: Mapping[str, Any] | None = None, /, *, num_warps: Any = None, **more: Any
    ) -> None:
        if values is not None and not isinstance(values, Mapping):
            cause = f"a config takes its values by name, but got {values!r:.60}"
            raise CompileTypeError(cause, find_caller(), "Write lw.Config(BLOCK=64).")
        self._values = {**(values or {}), **more}
        num_warps = self._values.pop("num_warps", None) if num_warps is None else num_warps
        is_int = hasattr(num_warps, "__index__") and not isinstance(num_warps, bool)
        if num_warps is not None and not (is_int and 1 <= num_warps <= _MOST_WARPS):
            cause = f"num_warps must be an int from 1 to {_MOST_WARPS}, not {num_warps!r:.60}"
            raise CompileValueError(cause, find_caller())
        self._num_warps = None if num_warps is None else operator.index(num_warps)

    @property
    def values(self) -> Mapping[str, Any]:
        """The parameters' values, by name."""
        return MappingProxyType(self._values)

    @property
    def num_warps(self) -> int | None:
        """The SIMD groups of a program, if the config names them."""
        return self._num_warps

    def _all_values(self) -> dict[str, Any]:
        return self._values | ({"num_warps": self._num_warps} if self._num_warps else {})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Config):
            return NotImplemented
        return self._all_values() == other._all_values()

    def __hash__(self) -> int:
        return hash(frozenset(self._all_values().items()))

    def __repr__(self) -> str:
        shown = (f"{name}={value!r:.80}" for name, value in self._all_values().items())
        return f"Config({', '.join(shown)})"
