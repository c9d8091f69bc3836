"""locomp's back ends, as Lanewise's devices."""

from __future__ import annotations

import operator
import os
from typing import Any

import lanewise as lw
from lanewise import _core
from lanewise._values import device as _device, machine
from lanewise._values.errors import CompileValueError, DeviceError
from lanewise._values.lines import find_caller
from lanewise.compat.locomp._errors import rephrase

_MAX_THREADS = 1024
_MIB = 2**20

# `cuda_set_device` and `rocm_set_device` change what their back end stands for.
_DEVICES = {"cpu": "cpu", "metal": "metal", "cuda": "cuda", "rocm": "hip", "riscv": "riscv"}


def check_backend(backend: object) -> None:
    if backend not in (None, "auto", *_DEVICES):
        mend = f"Choose one of: auto, {', '.join(_DEVICES)}."
        raise rephrase(CompileValueError(f"there is no backend {backend!r}", find_caller(), mend))


def device_of(backend: str | None) -> str:
    """Opens a back end's device, or the one that `lanewise run --device` puts in its place."""
    if backend is None or backend == "auto":
        return _core.current_device()
    check_backend(backend)
    return _open(_DEVICES[backend], f"backend={backend!r}")


def _open(name: str, request: str) -> str:
    try:
        return _device.device_name(name)
    except DeviceError as error:
        mend = "To run the program on the CPU instead, start it with `lanewise run --device cpu`."
        raise DeviceError(f"{request}: {error.cause}", find_caller(), mend) from None


def _numbered(family: str, index: int) -> str:
    return family if operator.index(index) == 0 else f"{family}:{index}"


def set_device(index: int) -> None:
    """Makes another device of the current kind current. The CPU has only number 0."""
    family = _core.current_device().partition(":")[0]
    lw.device(_open(_numbered(family, index), f"set_device({index})"))


def cuda_available() -> bool:
    """Whether this machine has a CUDA device."""
    return cuda_device_count() > 0


def cuda_device_count() -> int:
    """How many CUDA devices this machine has."""
    return lw.device_count("cuda")


def cuda_set_device(index: int) -> None:
    """Chooses the device that `backend="cuda"` stands for."""
    _DEVICES["cuda"] = _open(_numbered("cuda", index), f"cuda_set_device({index})")


def rocm_available() -> bool:
    """Whether this machine has a ROCm device."""
    return rocm_device_count() > 0


def rocm_device_count() -> int:
    """How many ROCm devices this machine has."""
    return lw.device_count("hip")


def rocm_set_device(index: int) -> None:
    """Chooses the device that `backend="rocm"` stands for."""
    _DEVICES["rocm"] = _open(_numbered("hip", index), f"rocm_set_device({index})")


def describe(device: lw.Device) -> str:
    if device.gpu is not None:
        return f"{device.gpu.model} ({device})"
    return f"{machine.processor()} (cpu)" if device == "cpu" else device.name


def hardware_info() -> dict[str, Any]:
    """The current device, its memory in MiB, and the most threads that a program may have."""
    device = lw.device()
    gpu = device.gpu
    memory = gpu.memory_bytes if gpu else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "device": describe(device),
        "gpu_memory_mb": memory // _MIB,
        "max_buffer_mb": (gpu.max_buffer_bytes if gpu else memory) // _MIB,
        "memory_budget_mb": memory // _MIB,
        "allocated_mb": device.stats()["live"] / _MIB,
        "max_threads_per_threadgroup": gpu.max_threads if gpu else _MAX_THREADS,
    }
