"""Errors in units in the last place, computed by NumPy alone."""

from __future__ import annotations

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]


class Expected:
    """True results in a wider type, against which results of `dtype` are judged.

    NaNs and infinities are ordinary here, so use it under `np.errstate(all="ignore")`.
    """

    def __init__(self, exact: Floats, dtype: DTypeLike) -> None:
        self._exact = exact
        self._nearest: Floats = exact.astype(dtype)
        self._bits = f"u{self._nearest.itemsize}"

    def is_correctly_rounded(self, results: Floats) -> bool:
        """Whether no error is above 0.5. It is much quicker than `errors`."""
        if np.isnan(self._nearest[0]):
            return bool(np.isnan(self._nearest).all() and np.isnan(results).all())
        return np.array_equal(results.view(self._bits), self._nearest.view(self._bits))

    def errors(self, results: Floats) -> Floats:
        """A wrong sign, or a wrong or missing NaN, infinity or exact zero, is an infinite error."""
        errors = results.astype(self._exact.dtype)
        errors -= self._exact
        np.ldexp(errors, self._shifts_to_ulps, out=errors)
        np.abs(errors, out=errors)
        wrong = (np.signbit(results) != self._is_negative) | np.isnan(results)
        if self._special.size:
            found, wanted = results[self._special], self._nearest[self._special]
            errors[self._special] = 0
            differs = wrong[self._special] | (found != wanted)
            wrong[self._special] = differs & ~(np.isnan(found) & np.isnan(wanted))
        if wrong.any():
            errors[wrong] = np.inf
        return errors

    @cached_property
    def _shifts_to_ulps(self) -> NDArray[np.int32]:
        limits = np.finfo(self._nearest.dtype)
        exponents: NDArray[np.int32] = np.maximum(np.frexp(self._exact)[1], limits.minexp + 1)
        return limits.nmant + 1 - exponents

    @cached_property
    def _is_negative(self) -> NDArray[np.bool]:
        return np.signbit(self._nearest)

    @cached_property
    def _special(self) -> NDArray[np.intp]:
        return np.flatnonzero(~np.isfinite(self._nearest) | (self._exact == 0))
