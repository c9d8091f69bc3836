"""An independent implementation of KohakuTPU's tensor interface, on Lanewise's Tensors."""

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakutpu import (
    api as api,
    kernels as kernels,
    model as model,
    ops as ops,
    rt as rt,
)

_refuse_missing(__name__)
