"""The names of `triton.language`."""

# ruff: noqa: F401

from builtins import slice, tuple

from lanewise.compat.triton.language import _methods
from lanewise.compat.triton.language._arithmetic import (
    add,
    clamp,
    maximum,
    minimum,
    mul,
    sub,
    where,
)
from lanewise.compat.triton.language._casts import cast
from lanewise.compat.triton.language._constexpr import constexpr
from lanewise.compat.triton.language._debugging import (
    assume,
    debug_barrier,
    device_assert,
    device_print,
    max_constancy,
    max_contiguous,
    multiple_of,
    static_assert,
    static_print,
)
from lanewise.compat.triton.language._loops import condition, range, static_range
from lanewise.compat.triton.language._memory import (
    advance,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
    load,
    load_tensor_descriptor,
    make_block_ptr,
    make_tensor_descriptor,
    store,
    store_tensor_descriptor,
    tensor_descriptor,
)
from lanewise.compat.triton.language._products import dot, dot_scaled
from lanewise.compat.triton.language._ptx import inline_asm_elementwise
from lanewise.compat.triton.language._reductions import (
    argmax,
    argmin,
    associative_scan,
    bitonic_merge,
    cumprod,
    cumsum,
    histogram,
    map_elementwise,
    max,
    min,
    reduce,
    reduce_or,
    sort,
    sum,
    topk,
    xor_sum,
)
from lanewise.compat.triton.language._shapes import (
    arange,
    broadcast,
    broadcast_to,
    cat,
    expand_dims,
    flip,
    full,
    gather,
    interleave,
    join,
    num_programs,
    permute,
    program_id,
    ravel,
    reshape,
    split,
    squeeze,
    trans,
    unsqueeze,
    view,
    zeros,
    zeros_like,
)
from lanewise.compat.triton.language._tensor import tensor, to_tensor
from lanewise.compat.triton.language._types import (
    TRITON_MAX_TENSOR_NUMEL,
    PropagateNan,
    bfloat16,
    block_type,
    const,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    get_int_dtype,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from lanewise.compat.triton.language.math import (
    abs,
    ceil,
    cos,
    div_rn,
    erf,
    exp,
    exp2,
    fdiv,
    floor,
    fma,
    log,
    log2,
    rsqrt,
    sin,
    sqrt,
    sqrt_rn,
    umulhi,
)
from lanewise.compat.triton.language.random import (
    pair_uniform_to_normal,
    philox,
    philox_impl,
    rand,
    rand4x,
    randint,
    randint4x,
    randn,
    randn4x,
    uint_to_uniform_float,
)
from lanewise.compat.triton.language.standard import cdiv, sigmoid, softmax, swizzle2d

CONSTEXPR_0 = constexpr(0)
tensor_descriptor_base = tensor_descriptor

_methods.attach()
