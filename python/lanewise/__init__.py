"""Lanewise: write a compute kernel once in Python, and run it at vector speed."""

__version__ = "0.1.0"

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
from lanewise._simulator import DivisionByZeroWarning, OperationCounts
from lanewise._tensor import Tensor
