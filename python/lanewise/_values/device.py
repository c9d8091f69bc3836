"""Choosing a device, waiting for it, and the size of the CPU's thread pool."""

from __future__ import annotations

import atexit
import operator
import os
import threading
import warnings
from typing import NamedTuple

from lanewise import _core
from lanewise._values.errors import DeviceError

GPU_KINDS = ("cuda", "hip", "metal", "opencl")


class _Selections(threading.local):
    """What each thread's `with` blocks must put back. None means the default device."""

    def __init__(self) -> None:
        self.outer: list[str | None] = []
        # The latest result of `device(name)`, and the choice that the call replaced.
        self.fresh: tuple[Device, str | None] | None = None


_selections = _Selections()
# Where `lanewise run --device` sends every request. The default device follows it too.
_FORCED = os.environ.get("LANEWISE_FORCE_DEVICE")


class GpuProperties(NamedTuple):
    """What the driver of a `cuda`, `hip`, `metal` or `opencl` device says of it."""

    model: str
    driver: str
    is_gpu: bool
    """False where OpenCL runs on the CPU."""
    memory_bytes: int
    max_buffer_bytes: int
    max_threads: int
    """In a program, as is the shared memory."""
    max_shared_bytes: int
    has_float64: bool


def gpu_properties(name: str) -> GpuProperties | None:
    fields = _core.gpu_properties(name)
    return None if fields is None else GpuProperties(*fields)


class Device:
    """Where tensors live and kernels run. It equals its name, and `with` makes it current."""

    __slots__ = ("_name",)

    def __init__(self, name: str | Device) -> None:
        self._name = device_name(name)

    @property
    def name(self) -> str:
        """What `lw.device` and `device=` call it, such as "cpu"."""
        return self._name

    @property
    def is_emulated(self) -> bool:
        """Whether QEMU stands in for the processor, so that timings say nothing of real ones."""
        return _core.is_emulated(self._name)

    @property
    def gpu(self) -> GpuProperties | None:
        """The model, the driver and the limits of a device that a GPU driver runs, or else None."""
        return gpu_properties(self._name)

    def sync(self) -> None:
        """Waits for the device's queued launches, and raises the error of one that failed."""
        _core.sync(self._name)

    def empty_cache(self) -> None:
        """Gives back to the system the memory that the device has kept for later tensors."""
        _core.empty_cache(self._name)

    def stats(self) -> dict[str, int]:
        """The bytes that are `live` and `pooled`, and the `peak` of the first.

        Also the `launches` so far, the bytes `sent` to the device, and those `fetched` from it.
        `live` counts the device's Tensors, but neither shared arrays nor threads' scratch. `pooled`
        is what is kept for reuse. `launches` includes those of array operations. `fetched` includes
        what `numpy()`, `item()` or DLPack shows to the host.
        """
        names = "live", "peak", "pooled", "launches", "sent", "fetched"
        return dict(zip(names, _core.device_statistics(self._name), strict=True))

    def __enter__(self) -> Device:
        outer = _core.choose_device(self._name)
        fresh, _selections.fresh = _selections.fresh, None
        _selections.outer.append(fresh[1] if fresh and fresh[0] is self else outer)
        return self

    def __exit__(self, *exception: object) -> None:
        _selections.fresh = None
        _core.choose_device(_selections.outer.pop())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str | Device):
            return NotImplemented
        return self._name == str(other).removesuffix(":0" if self._name in GPU_KINDS else "")

    def __hash__(self) -> int:
        return hash(self._name)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        call = f"lanewise.Device({self._name!r})"
        return f"<{call}, emulated>" if self.is_emulated else call


def device_name(spelling: str | Device | None) -> str:
    """The name of the device that a `device=` argument asks for."""
    if spelling is None:
        return _core.current_device()
    if isinstance(spelling, Device):
        return spelling.name
    if not isinstance(spelling, str):
        raise DeviceError(f"a device is a name such as 'cpu', not a {type(spelling).__name__}")
    return _core.open_device(_FORCED or spelling)


def device(name: str | Device | None = None) -> Device:
    """Makes a device current on this thread and returns it. Without a name, only returns it.

    As `with lw.device(name):`, the choice lasts until the end of the block.
    """
    chosen = Device(device_name(name))
    if name is not None:
        _selections.fresh = chosen, _core.choose_device(chosen.name)
    return chosen


def sync() -> None:
    """Waits for every device's queued launches, and raises the error of one that failed."""
    _core.sync_all()


def device_count(kind: str) -> int:
    """How many devices there are of "cuda", "hip", "metal" or "opencl": 0 if it has no driver."""
    if kind not in GPU_KINDS:
        raise ValueError("the kinds of GPU are cuda, hip, metal and opencl")
    try:
        return _core.count_gpus(kind)
    except DeviceError:
        return 0  # Opening one says why.


def warn(message: str) -> None:
    """For the core, when `auto` leaves a GPU aside."""
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def get_num_threads() -> int:
    """The most threads that a launch on the CPU may use, the calling thread included."""
    return _core.thread_count()


def set_num_threads(count: int) -> None:
    """Sets the most threads that a launch on the CPU may use, for the whole process."""
    if not 1 <= operator.index(count) <= _core.MAX_THREADS:
        raise ValueError(f"the number of threads must be 1 to {_core.MAX_THREADS}, not {count}")
    _core.set_thread_count(operator.index(count))


_core.set_main_thread(threading.main_thread().ident or 0)
# A child has no queue thread, so its copy of the memory must be complete before it is made.
os.register_at_fork(
    before=lambda: _core.drain("cpu"),
    after_in_child=lambda: _core.set_main_thread(threading.get_ident()),
)
atexit.register(_core.sync_all)
