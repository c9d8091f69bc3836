"""Lanewise: write a compute kernel once in Python, and run it at vector speed."""

__version__ = "0.1.0"

import typing as _typing

from lanewise._creation import (
    empty,
    empty_like,
    from_dlpack,
    full,
    full_like,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from lanewise._device import Device, device, get_num_threads, set_num_threads, sync
from lanewise._dtypes import (
    BFloat16,
    Bool,
    DType,
    Float16,
    Float32,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
)
from lanewise._errors import (
    BoundsError,
    CompileError,
    DeviceError,
    DivergenceError,
    Error,
    InternalError,
    KernelAssertionError,
    LaunchError,
    RaceError,
    UninitializedError,
)
from lanewise._kernel import Kernel, kernel, kernel_from_source
from lanewise._language import (
    abs,
    acos,
    arange,
    asin,
    atan,
    atan2,
    atomic_add,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    barrier,
    bitcast,
    cast,
    ceil,
    clamp,
    constexpr,
    copysign,
    cos,
    cosh,
    erf,
    exp,
    exp2,
    floor,
    fma,
    fmod,
    group_max,
    group_min,
    group_size,
    group_sum,
    load,
    local_array,
    local_id,
    log,
    log2,
    log10,
    max,
    min,
    num_groups,
    pow,
    program_id,
    reduce_max,
    reduce_min,
    reduce_sum,
    round,
    rsqrt,
    shared_load,
    shared_memory,
    shared_store,
    sigmoid,
    simd_barrier,
    simd_broadcast,
    simd_group_id,
    simd_lane_id,
    simd_max,
    simd_min,
    simd_shuffle_down,
    simd_shuffle_xor,
    simd_sum,
    simdgroup_mac,
    simdgroup_matrix,
    simdgroup_matrix_load,
    simdgroup_matrix_load_device,
    simdgroup_matrix_store,
    simdgroup_matrix_store_device,
    sin,
    sinh,
    sqrt,
    step,
    store,
    sum,
    tan,
    tanh,
    thread_id,
    where,
)
from lanewise._simulator import DivisionByZeroWarning, OperationCounts
from lanewise._tensor import Tensor

# These load on first use, so that importing the package stays quick.
_DEFERRED = {
    "_benchmark": ("Timing", "benchmark"),
    "_graph": ("Graph", "graph"),
    "_profile": ("Profile", "profile"),
    "_tuning": ("Config", "TunedKernel", "TuningWarning", "autotune"),
}

if _typing.TYPE_CHECKING:
    from lanewise._benchmark import Timing, benchmark
    from lanewise._graph import Graph, graph
    from lanewise._profile import Profile, profile
    from lanewise._tuning import Config, TunedKernel, TuningWarning, autotune
else:

    def __getattr__(name: str) -> object:
        import importlib

        for module, names in _DEFERRED.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"lanewise.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'lanewise' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *(name for names in _DEFERRED.values() for name in names)})
