"""An independent implementation of PyPTO's interface, on Lanewise's fused functions."""

from lanewise._arrays.labels import label as _label
from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.pypto import experimental as experimental, frontend as frontend
from lanewise.compat.pypto._annotations import DYNAMIC as DYNAMIC, STATIC as STATIC
from lanewise.compat.pypto._dtypes import (
    DT_BF16 as DT_BF16,
    DT_BOOL as DT_BOOL,
    DT_FP16 as DT_FP16,
    DT_FP32 as DT_FP32,
    DT_INT8 as DT_INT8,
    DT_INT16 as DT_INT16,
    DT_INT32 as DT_INT32,
    DT_INT64 as DT_INT64,
    DT_UINT8 as DT_UINT8,
)
from lanewise.compat.pypto._hints import hint as _hint
from lanewise.compat.pypto._kernel import RunMode as RunMode
from lanewise.compat.pypto._loops import loop as loop, loop_unroll as loop_unroll
from lanewise.compat.pypto._operations import (
    abs as abs,
    add as add,
    amax as amax,
    amin as amin,
    assemble as assemble,
    cast as cast,
    concat as concat,
    div as div,
    exp as exp,
    expand_clone as expand_clone,
    full as full,
    log as log,
    matmul as matmul,
    maximum as maximum,
    minimum as minimum,
    mul as mul,
    neg as neg,
    reshape as reshape,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
    sqrt as sqrt,
    sub as sub,
    sum as sum,
    tanh as tanh,
    transpose as transpose,
    unsqueeze as unsqueeze,
    view as view,
    where as where,
)
from lanewise.compat.pypto._tensor import Tensor as Tensor

set_vec_tile_shapes = set_cube_tile_shapes = set_pass_options = _hint
set_semantic_label = _label

_refuse_missing(__name__)
