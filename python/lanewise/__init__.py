"""Lanewise: write a compute kernel once in Python, and run it at vector speed."""

__version__ = "0.1.0"

import sys as _sys
import typing as _typing

from lanewise import _hooks, _moved
from lanewise._arrays.block_language import (
    associative_scan as associative_scan,
    cumsum as cumsum,
    dot as dot,
    flip as flip,
    philox as philox,
    philox_normal as philox_normal,
    philox_uniform as philox_uniform,
    reduce as reduce,
    sort as sort,
    take_along_axis as take_along_axis,
)
from lanewise._arrays.creation import (
    empty as empty,
    empty_like as empty_like,
    from_dlpack as from_dlpack,
    full as full,
    full_like as full_like,
    ones as ones,
    ones_like as ones_like,
    tensor as tensor,
    zeros as zeros,
    zeros_like as zeros_like,
)
from lanewise._arrays.elementwise import (
    add as add,
    astype as astype,
    bitwise_and as bitwise_and,
    bitwise_invert as bitwise_invert,
    bitwise_left_shift as bitwise_left_shift,
    bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift,
    bitwise_xor as bitwise_xor,
    clip as clip,
    divide as divide,
    equal as equal,
    floor_divide as floor_divide,
    greater as greater,
    greater_equal as greater_equal,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    negative as negative,
    not_equal as not_equal,
    positive as positive,
    remainder as remainder,
    sign as sign,
    square as square,
    subtract as subtract,
    trunc as trunc,
)
from lanewise._arrays.language import (
    abs as abs,
    acos as acos,
    arange as arange,
    asin as asin,
    atan as atan,
    atan2 as atan2,
    atomic_add as atomic_add,
    atomic_cas as atomic_cas,
    atomic_exchange as atomic_exchange,
    atomic_max as atomic_max,
    atomic_min as atomic_min,
    barrier as barrier,
    bitcast as bitcast,
    cast as cast,
    ceil as ceil,
    clamp as clamp,
    constexpr as constexpr,
    copysign as copysign,
    cos as cos,
    cosh as cosh,
    erf as erf,
    exp as exp,
    exp2 as exp2,
    floor as floor,
    fma as fma,
    fmod as fmod,
    group_max as group_max,
    group_min as group_min,
    group_size as group_size,
    group_sum as group_sum,
    load as load,
    local_array as local_array,
    local_id as local_id,
    log as log,
    log2 as log2,
    log10 as log10,
    max as max,
    min as min,
    num_groups as num_groups,
    pow as pow,
    program_id as program_id,
    reduce_max as reduce_max,
    reduce_min as reduce_min,
    reduce_sum as reduce_sum,
    round as round,
    rsqrt as rsqrt,
    scalar_loop as scalar_loop,
    shared_load as shared_load,
    shared_memory as shared_memory,
    shared_store as shared_store,
    sigmoid as sigmoid,
    simd_barrier as simd_barrier,
    simd_broadcast as simd_broadcast,
    simd_group_id as simd_group_id,
    simd_lane_id as simd_lane_id,
    simd_max as simd_max,
    simd_min as simd_min,
    simd_shuffle_down as simd_shuffle_down,
    simd_shuffle_xor as simd_shuffle_xor,
    simd_sum as simd_sum,
    simdgroup_mac as simdgroup_mac,
    simdgroup_matrix as simdgroup_matrix,
    simdgroup_matrix_load as simdgroup_matrix_load,
    simdgroup_matrix_load_device as simdgroup_matrix_load_device,
    simdgroup_matrix_store as simdgroup_matrix_store,
    simdgroup_matrix_store_device as simdgroup_matrix_store_device,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    step as step,
    store as store,
    sum as sum,
    tan as tan,
    tanh as tanh,
    thread_id as thread_id,
    vector_loop as vector_loop,
    where as where,
)
from lanewise._arrays.manipulation import (
    broadcast_to as broadcast_to,
    concat as concat,
    expand_dims as expand_dims,
    permute_dims as permute_dims,
    reshape as reshape,
    squeeze as squeeze,
    stack as stack,
    take as take,
)
from lanewise._arrays.reductions import (
    all as all,
    any as any,
    argmax as argmax,
    argmin as argmin,
    matmul as matmul,
    mean as mean,
    std as std,
    var as var,
)
from lanewise._arrays.tensor import Tensor as Tensor
from lanewise._launch.kernel import (
    Kernel as Kernel,
    kernel as kernel,
    kernel_from_source as kernel_from_source,
)
from lanewise._values.device import (
    Device as Device,
    GpuProperties as GpuProperties,
    device as device,
    device_count as device_count,
    get_num_threads as get_num_threads,
    set_num_threads as set_num_threads,
    sync as sync,
)
from lanewise._values.dtypes import DType as DType
from lanewise._values.errors import (
    BoundsError as BoundsError,
    CompileError as CompileError,
    DeviceError as DeviceError,
    DivergenceError as DivergenceError,
    Error as Error,
    GradientError as GradientError,
    InternalError as InternalError,
    KernelAssertionError as KernelAssertionError,
    LaunchError as LaunchError,
    RaceError as RaceError,
    UninitializedError as UninitializedError,
)
from lanewise._values.simulator import (
    DivisionByZeroWarning as DivisionByZeroWarning,
    OperationCounts as OperationCounts,
)
from lanewise._values.workers import leave_cores_to_other_workers as _leave_cores_to_other_workers

if _typing.TYPE_CHECKING:
    from lanewise._annotation_types import (
        BFloat16 as BFloat16,
        Bool as Bool,
        Float8E4M3FN as Float8E4M3FN,
        Float8E5M2 as Float8E5M2,
        Float16 as Float16,
        Float32 as Float32,
        Float64 as Float64,
        Int8 as Int8,
        Int16 as Int16,
        Int32 as Int32,
        Int64 as Int64,
        UInt8 as UInt8,
        UInt16 as UInt16,
        UInt32 as UInt32,
        UInt64 as UInt64,
    )
else:
    from lanewise._values.dtypes import (
        BFloat16 as BFloat16,
        Bool as Bool,
        Float8E4M3FN as Float8E4M3FN,
        Float8E5M2 as Float8E5M2,
        Float16 as Float16,
        Float32 as Float32,
        Float64 as Float64,
        Int8 as Int8,
        Int16 as Int16,
        Int32 as Int32,
        Int64 as Int64,
        UInt8 as UInt8,
        UInt16 as UInt16,
        UInt32 as UInt32,
        UInt64 as UInt64,
    )

_hooks.install(_sys.modules[__name__])
_moved.install()
_leave_cores_to_other_workers()

# These load on first use, so that importing the package stays quick.
_DEFERRED: "dict[str, _typing.Sequence[str]]" = {
    "_arrays.annotations": ("dynamic", "static"),
    "_tracer.chunks": ("chunks",),
    "_launch.fused": ("FusedFunction", "fuse"),
    "_arrays.labels": ("label",),
    "_reports.benchmark": ("Timing", "benchmark"),
    "_gradients.custom": ("custom_gradient",),
    "_arrays.tape": ("backward", "no_grad", "zero_grad"),
    "_gradients.transforms": ("grad", "jvp", "value_and_grad", "vjp"),
    "_launch.graph": ("Graph", "graph"),
    "_reports.profile": ("Profile", "profile"),
    "_operations.grids": ("eye", "linspace"),
    "_operations.scatters": ("index_add", "scatter", "scatter_add"),
    "_operations.products": ("einsum", "tensordot", "vecdot"),
    "_operations.rearranging": """broadcast_arrays broadcast_shapes matrix_transpose meshgrid
    moveaxis pad roll split tile tril triu unstack""".split(),
    "_operations.scans": ("cumprod", "cumulative_prod", "cumulative_sum", "diff", "prod"),
    "_operations.selection": """count_nonzero nonzero repeat unique_all unique_counts
    unique_inverse unique_values""".split(),
    "_operations.sorting": ("argsort", "isin", "searchsorted", "topk"),
    "_operations.special": """acosh asinh atanh expm1 hypot log1p logaddexp logsumexp nextafter
    reciprocal signbit""".split(),
    "_operations.type_facts": ("can_cast", "finfo", "iinfo", "isdtype", "result_type"),
    "_checkpoints": ("load_checkpoint", "save_checkpoint"),
    "_tuning": ("Config", "TunedKernel", "TuningWarning", "autotune"),
}

if _typing.TYPE_CHECKING:
    from lanewise import (
        array_api as array_api,
        compat as compat,
        nn as nn,
        optim as optim,
        random as random,
        torch as torch,
    )
    from lanewise._arrays.annotations import dynamic as dynamic, static as static
    from lanewise._arrays.labels import label as label
    from lanewise._arrays.tape import (
        backward as backward,
        no_grad as no_grad,
        zero_grad as zero_grad,
    )
    from lanewise._checkpoints import (
        load_checkpoint as load_checkpoint,
        save_checkpoint as save_checkpoint,
    )
    from lanewise._gradients.custom import custom_gradient as custom_gradient
    from lanewise._gradients.transforms import (
        grad as grad,
        jvp as jvp,
        value_and_grad as value_and_grad,
        vjp as vjp,
    )
    from lanewise._launch.fused import FusedFunction as FusedFunction, fuse as fuse
    from lanewise._launch.graph import Graph as Graph, graph as graph
    from lanewise._operations.grids import eye as eye, linspace as linspace
    from lanewise._operations.products import (
        einsum as einsum,
        tensordot as tensordot,
        vecdot as vecdot,
    )
    from lanewise._operations.rearranging import (
        broadcast_arrays as broadcast_arrays,
        broadcast_shapes as broadcast_shapes,
        matrix_transpose as matrix_transpose,
        meshgrid as meshgrid,
        moveaxis as moveaxis,
        pad as pad,
        roll as roll,
        split as split,
        tile as tile,
        tril as tril,
        triu as triu,
        unstack as unstack,
    )
    from lanewise._operations.scans import (
        cumprod as cumprod,
        cumulative_prod as cumulative_prod,
        cumulative_sum as cumulative_sum,
        diff as diff,
        prod as prod,
    )
    from lanewise._operations.scatters import (
        index_add as index_add,
        scatter as scatter,
        scatter_add as scatter_add,
    )
    from lanewise._operations.selection import (
        count_nonzero as count_nonzero,
        nonzero as nonzero,
        repeat as repeat,
        unique_all as unique_all,
        unique_counts as unique_counts,
        unique_inverse as unique_inverse,
        unique_values as unique_values,
    )
    from lanewise._operations.sorting import (
        argsort as argsort,
        isin as isin,
        searchsorted as searchsorted,
        topk as topk,
    )
    from lanewise._operations.special import (
        acosh as acosh,
        asinh as asinh,
        atanh as atanh,
        expm1 as expm1,
        hypot as hypot,
        log1p as log1p,
        logaddexp as logaddexp,
        logsumexp as logsumexp,
        nextafter as nextafter,
        reciprocal as reciprocal,
        signbit as signbit,
    )
    from lanewise._operations.type_facts import (
        can_cast as can_cast,
        finfo as finfo,
        iinfo as iinfo,
        isdtype as isdtype,
        result_type as result_type,
    )
    from lanewise._reports.benchmark import Timing as Timing, benchmark as benchmark
    from lanewise._reports.profile import Profile as Profile, profile as profile
    from lanewise._tracer.chunks import chunks as chunks
    from lanewise._tuning import (
        Config as Config,
        TunedKernel as TunedKernel,
        TuningWarning as TuningWarning,
        autotune as autotune,
    )
else:
    __all__ = [name for name in globals() if not name.startswith("_")]
    __all__ += [
        "array_api",
        "compat",
        "nn",
        "optim",
        "random",
        *(name for names in _DEFERRED.values() for name in names),
    ]
    __all__.sort()

    def __getattr__(name: str) -> object:
        import importlib

        if name in ("array_api", "compat", "nn", "optim", "random", "torch"):
            return importlib.import_module(f"lanewise.{name}")
        for module, names in _DEFERRED.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"lanewise.{module}"), name)
                return globals()[name]
        cause = f"module 'lanewise' has no attribute {name!r}"
        if not name.startswith("_"):
            from lanewise._values.alternatives import on_the_host

            cause = ". ".join(filter(None, (cause, on_the_host(name))))
        raise AttributeError(cause)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
