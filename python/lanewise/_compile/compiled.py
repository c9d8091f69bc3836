"""The result of `kernel[grid].compile(...)`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, SupportsFloat

from lanewise import _core
from lanewise._compile import listing
from lanewise._values.device import GPU_KINDS

if TYPE_CHECKING:
    import os
    from pathlib import Path

    from lanewise._reports.explain import Explanation


class CompiledKernel:
    """A kernel as it is compiled for one grid and one list of arguments."""

    def __init__(self, launch: _core.BoundLaunch) -> None:
        self._launch = launch

    @functools.cached_property
    def _inspection(self) -> _core.Inspection:
        return self._launch.inspect()

    def source(self, name: str) -> str:
        """The kernel as text: "ir" is what the device runs, "llvm" and "asm" are the CPU's code.

        "cuda", "hip", "metal" and "opencl" are source for a typical GPU, on any machine.
        """
        if name == "ir":
            on_cpu = self._launch.device == "cpu" or _core.is_emulated(self._launch.device)
            return self._inspection.variant.ir if on_cpu else self._launch.unoptimized_ir()
        if name == "llvm":
            return self._inspection.variant.llvm
        if name == "asm":
            from lanewise._compile import llvm

            return llvm.assembly(self._inspection.variant.llvm, self._inspection.target)
        if name in GPU_KINDS:
            return _core.gpu_source(self._launch, name, listing.LISTING)
        names = ", ".join(("ir", "llvm", "asm", *GPU_KINDS))
        raise ValueError(f"there is no source called {name!r}. Choose one of: {names}.")

    def explain(
        self,
        timing: SupportsFloat | None = None,
        *,
        flops: float | None = None,
        bytes: float | None = None,
    ) -> Explanation:
        """The kernel's source, with what the compiler made of each line.

        A timing, from `lw.benchmark` or in seconds, also places it on this machine's roofline.
        `flops` and `bytes` replace the compiler's estimates of one launch's work.
        """
        return _core.hooks.explain([self._launch], timing, flops, bytes)

    def export(
        self, folder: str | os.PathLike[str], target: str | None = None, *, name: str | None = None
    ) -> list[Path]:
        """Writes files through which C or C++ calls this without Python, and gives their paths.

        `target` is "x86-64", "aarch64", "riscv", one width such as "avx2", or a GPU's language. By
        default it is what this was compiled for. The C function is `lw_` and then `name`.
        """
        return _core.hooks.export_kernel(self._launch, folder, target, name)

    def __repr__(self) -> str:
        return f"<compiled kernel {self._launch.name} on {self._launch.device}>"
