"""`triton.runtime.driver`: what host code asks about the device."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from lanewise import _core
from lanewise._values.device import device_name, gpu_properties
from lanewise.compat.triton import testing
from lanewise.compat.triton.backends.compiler import GPUTarget

# Libraries choose their tiles by it. A CPU's second-level cache holds about so much.
_CPU_SHARED_BYTES = 1 << 20


class _Utilities:
    def get_device_properties(self, device: object = 0) -> dict[str, int]:
        gpu = gpu_properties(device_name(None))
        return {
            "max_shared_mem": gpu.max_shared_bytes if gpu else _CPU_SHARED_BYTES,
            "multiprocessor_count": _core.thread_count(),
            "max_num_regs": 65536,
            "warpSize": 32,
        }


class Driver:
    """It speaks for Lanewise's current device."""

    utils = _Utilities()

    def _torch_device_type(self) -> str:
        """Every other device takes tensors from the host."""
        return "cuda" if device_name(None).partition(":")[0] in ("cuda", "hip") else "cpu"

    def get_current_target(self) -> GPUTarget:
        kind = device_name(None).partition(":")[0]
        if self._torch_device_type() == "cpu":
            return GPUTarget("cpu", _core.cpu_target().name, 1)
        return GPUTarget(kind, 0, 32)

    def get_current_device(self) -> int:
        return int(device_name(None).partition(":")[2] or 0)

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        kind = self._torch_device_type()
        return torch.device(kind, None if kind == "cpu" else self.get_current_device())

    def get_device_interface(self) -> Any:
        import torch

        return getattr(torch, self._torch_device_type())

    def get_benchmarker(self) -> Callable[..., Any]:
        return testing.do_bench

    def is_active(self) -> bool:
        return True


driver = SimpleNamespace(active=Driver())
driver.default = driver.active


def set_allocator(allocator: Callable[..., object]) -> None:
    """Tensor descriptors need no memory here, so it is never called."""
