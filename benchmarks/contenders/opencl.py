"""OpenCL C 1.2 kernels on PoCL, working on NumPy's own memory."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Trial, UnavailableError, require

Launch = Callable[[], object]

_INSTALL = "pip install pyopencl && apt-get install pocl-opencl-icd"


@functools.cache
def _queue() -> Any:
    opencl = require("pyopencl", _INSTALL)
    try:
        platforms = [each for each in opencl.get_platforms() if "Portable Computing" in each.name]
    except opencl.Error:  # There is no platform at all.
        platforms = []
    if not platforms:
        raise UnavailableError(f"not installed: {_INSTALL}")
    return opencl.CommandQueue(opencl.Context(platforms[0].get_devices(opencl.device_type.CPU)))


def buffer(array: np.ndarray) -> Any:
    """PoCL's CPU device uses the array in place, so results appear there without a transfer."""
    context = _queue().context
    opencl = require("pyopencl")
    return opencl.Buffer(context, opencl.mem_flags.USE_HOST_PTR, hostbuf=array)


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return buffer(value)
    if isinstance(value, int):
        return np.int32(value)
    return np.float32(value) if isinstance(value, float) else value


class Program:
    """A file of opencl_c/. `constants` become macros, as constexpr values would in Lanewise."""

    def __init__(self, name: str, *, fast_math: bool = True, **constants: object) -> None:
        context = _queue().context
        self._opencl = require("pyopencl")
        folder = Path(__file__).with_name("opencl_c")
        source = (folder / "group.cl").read_text() + (folder / f"{name}.cl").read_text()
        options = ["-cl-std=CL1.2", *(f"-D{key}={value}" for key, value in constants.items())]
        if fast_math:
            options.append("-cl-fast-relaxed-math")
        self._program = self._opencl.Program(context, source).build(options)

    def bind(
        self, name: str, grid: Sequence[int], threads: Sequence[int] | None, *arguments: object
    ) -> Launch:
        """A launch of `grid` programs. Without `threads`, PoCL groups the items as it likes."""
        kernel = self._opencl.Kernel(self._program, name)
        values = [_argument(value) for value in arguments]
        kernel.set_args(*values)
        items = tuple(map(int, np.multiply(grid, threads or 1)))
        group = None if threads is None else tuple(threads)
        enqueue, queue = self._opencl.enqueue_nd_range_kernel, _queue()

        # A kernel does not keep its buffers alive, so the launch does.
        def launch(_buffers: object = values) -> None:
            enqueue(queue, kernel, items, group)

        return launch


def trial(output: np.ndarray, *launches: Launch) -> Trial:
    queue = _queue()

    def run() -> None:
        for launch in launches:
            launch()
        queue.finish()

    return Trial(run, output)
