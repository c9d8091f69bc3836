"""locomp's interface, over Lanewise. docs/guide/migration.md says what differs."""

import typing as _typing

from lanewise import BoundsError, DeviceError, LaunchError, __version__
from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.locomp import _language, autograd as ag, backends, gpu_autograd as gpu_ag
from lanewise.compat.locomp._cache import clear_kernel_cache, kernel_cache_dir
from lanewise.compat.locomp._embedding import embed_lookup
from lanewise.compat.locomp._errors import LocompKernelError
from lanewise.compat.locomp._hardware import (
    cuda_available,
    cuda_device_count,
    cuda_set_device,
    hardware_info,
    rocm_available,
    rocm_device_count,
    rocm_set_device,
    set_device,
)
from lanewise.compat.locomp._kernel import jit, kernel, kernel_from_source
from lanewise.compat.locomp._tensor import Tensor, empty, ones, tensor, zeros
from lanewise.compat.locomp.autograd import AGTensor
from lanewise.compat.locomp.autotune import Config, autotune, clear_cache
from lanewise.compat.locomp.gpu_autograd import GPUTensor
from lanewise.compat.locomp.graph import KernelGraph, graph
from lanewise.compat.locomp.profiler import Profiler, ProfileResult, profile

__all__ = [
    "AGTensor",
    "BoundsError",
    "Config",
    "DeviceError",
    "GPUTensor",
    "KernelGraph",
    "LaunchError",
    "LocompKernelError",
    "ProfileResult",
    "Profiler",
    "Tensor",
    "__version__",
    "ag",
    "autotune",
    "backends",
    "clear_cache",
    "clear_kernel_cache",
    "cuda_available",
    "cuda_device_count",
    "cuda_set_device",
    "embed_lookup",
    "empty",
    "gpu_ag",
    "graph",
    "hardware_info",
    "jit",
    "kernel",
    "kernel_cache_dir",
    "kernel_from_source",
    "ones",
    "profile",
    "rocm_available",
    "rocm_device_count",
    "rocm_set_device",
    "set_device",
    "tensor",
    "zeros",
]

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        """The names of the thread language."""

else:
    globals().update(_language.NAMES)
    __all__ += _language.NAMES

_refuse_missing(__name__)
