"""Arrays, the functions on them, and the current device."""

import typing as _typing

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakutpu._current import (
    DEFAULT_TARGET as DEFAULT_TARGET,
    DEVICE_ENV as DEVICE_ENV,
    TARGETS as TARGETS,
    add_device_flag as add_device_flag,
    device as device,
    empty_cache as empty_cache,
    full as full,
    script_device as script_device,
    stats as stats,
    sync as sync,
    target as target,
    tensor as tensor,
    zeros as zeros,
)
from lanewise.compat.kohakutpu._functions import (
    LOG2E as LOG2E,
    abs as abs,
    add as add,
    bmm as bmm,
    div as div,
    exp2 as exp2,
    gelu as gelu,
    group_norm as group_norm,
    group_norm_silu as group_norm_silu,
    layernorm as layernorm,
    linear_silu as linear_silu,
    log2 as log2,
    matmul as matmul,
    mul as mul,
    neg as neg,
    recip as recip,
    relu as relu,
    rmsnorm as rmsnorm,
    row_max as row_max,
    row_sum as row_sum,
    rsqrt as rsqrt,
    silu as silu,
    softmax as softmax,
    sub as sub,
)
from lanewise.compat.kohakutpu.rt import Array as Array, Device as Device, Tensor as Tensor

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_missing(__name__)
