"""The fused kernels."""

import typing as _typing

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakutpu._functions import (
    LOG2E as LOG2E,
    group_norm as group_norm,
    group_norm_silu as group_norm_silu,
    layernorm as layernorm,
    linear_silu as linear_silu,
    rmsnorm as rmsnorm,
)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_missing(__name__)
