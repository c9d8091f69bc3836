"""The fused kernels."""

from lanewise.compat.kohakutpu._functions import (
    LOG2E as LOG2E,
    group_norm as group_norm,
    group_norm_silu as group_norm_silu,
    layernorm as layernorm,
    linear_silu as linear_silu,
    rmsnorm as rmsnorm,
)
