"""The public names of lower packages, for this one to use as `lw`."""

from lanewise._arrays.creation import (
    full as full,
    ones as ones,
    ones_like as ones_like,
    tensor as tensor,
    zeros as zeros,
    zeros_like as zeros_like,
)
from lanewise._arrays.elementwise import (
    add as add,
    bitwise_xor as bitwise_xor,
    clip as clip,
    divide as divide,
    floor_divide as floor_divide,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    positive as positive,
    remainder as remainder,
)
from lanewise._arrays.language import (
    arange as arange,
    atan2 as atan2,
    copysign as copysign,
    cos as cos,
    exp as exp,
    floor as floor,
    fma as fma,
    log as log,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
    sqrt as sqrt,
    where as where,
)
from lanewise._arrays.manipulation import (
    broadcast_to as broadcast_to,
    concat as concat,
    take as take,
)
from lanewise._arrays.tensor import Tensor as Tensor
from lanewise._tracer.chunks import chunks as chunks
from lanewise._values.device import Device as Device
from lanewise._values.dtypes import (
    BFloat16 as BFloat16,
    Bool as Bool,
    Float16 as Float16,
    Float32 as Float32,
    Float64 as Float64,
    Int32 as Int32,
    Int64 as Int64,
    UInt8 as UInt8,
    UInt16 as UInt16,
    UInt32 as UInt32,
    UInt64 as UInt64,
)
