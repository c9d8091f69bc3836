"""The thread language's names, and how locomp's kernels depart from it."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from typing import Final

from lanewise._arrays import language
from lanewise._reader import Dialect
from lanewise._reader.kernel import BUILTINS
from lanewise._values.dtypes import BY_CODE, DType, Float16, Float32, Int32, UInt32
from lanewise.compat.locomp._tensor import on_tensors

_FUNCTIONS = {name: each for name, each in vars(language).items() if id(each) in BUILTINS}
_DTYPES = {dtype.name: dtype for dtype in BY_CODE}

NAMES: Final[dict[str, object]] = {
    **{name: on_tensors(function) for name, function in _FUNCTIONS.items()},
    **_DTYPES,
    "constexpr": language.constexpr,
}
"""What the package offers of the language."""


class _Locomp(Dialect):
    truncates_division = truncates_indices = True
    zeroes_unassigned = passes_constants_at_run_time = True
    # A variable may hide one of Python's own, too.
    names: Mapping[str, object] = {
        **{name: each for name, each in vars(builtins).items() if id(each) in BUILTINS},
        **_FUNCTIONS,
        **_DTYPES,
    }
    dtype_names: Mapping[str, DType] = {
        **{name.lower(): dtype for name, dtype in _DTYPES.items()},
        "half": Float16,
        "float": Float32,
        "int": Int32,
        "uint": UInt32,
    }
    ignored_keywords = frozenset(
        (name, "role") for name in ("simdgroup_matrix_load", "simdgroup_matrix_load_device")
    )


DIALECT: Final = _Locomp()
