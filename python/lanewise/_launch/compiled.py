"""The result of a fused function's `compile(...)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, SupportsFloat

from lanewise import _core
from lanewise._compile import listing
from lanewise._compile.compiled import CompiledKernel
from lanewise._launch.example import ExampleCall
from lanewise._values.device import GPU_KINDS

if TYPE_CHECKING:
    import os
    from pathlib import Path

    from lanewise._observer.watch import Obstacle
    from lanewise._reports.explain import Explanation
    from lanewise._values.errors import Span


class CompiledFunction:
    """A fused function as it is compiled for one list of arguments. `kernels` run in order."""

    def __init__(
        self,
        example: ExampleCall,
        launches: Sequence[_core.BoundLaunch],
        for_gpus: _core.ArraySource,
        obstacle: Obstacle | None,
        link: Span | None,
    ) -> None:
        self._link = link
        self._obstacle = obstacle
        self._name = example.function.__name__
        self._example = example
        self._launches = launches
        self._for_gpus = for_gpus
        self.kernels = tuple(map(CompiledKernel, launches))

    @property
    def scratch_bytes(self) -> int:
        """The most memory that one CPU thread needs for intermediate values."""
        return max((kernel._inspection.variant.plan[0] for kernel in self.kernels), default=0)

    def source(self, name: str) -> str:
        """The text of each kernel in turn. The names are those of a compiled kernel's `source`.

        A GPU language gives the kernels of a typical GPU, which may not match `kernels`.
        """
        if name in GPU_KINDS:
            return "\n".join(self._for_gpus.stages(name, listing.LISTING))
        return "\n".join(kernel.source(name) for kernel in self.kernels)

    def explain(
        self,
        timing: SupportsFloat | None = None,
        *,
        flops: float | None = None,
        bytes: float | None = None,
    ) -> Explanation:
        """The function's source, with what the compiler made of each line. See a kernel's."""
        return _core.hooks.explain(self._launches, timing, flops, bytes, self._obstacle, self._link)

    def export(
        self, folder: str | os.PathLike[str], target: str | None = None, *, name: str | None = None
    ) -> list[Path]:
        """Writes files through which C or C++ calls this without Python, and gives their paths.

        `target` is "x86-64", "aarch64", "riscv", one width such as "avx2", or a GPU's language. By
        default it is what this was compiled for. The C function is `lw_` and then `name`.
        """
        device = self._launches[0].device if self._launches else "cpu"
        return _core.hooks.export_function(self._example, device, folder, target, name)

    def __repr__(self) -> str:
        count = len(self.kernels)
        return f"<compiled function {self._name}: {count} kernel{'' if count == 1 else 's'}>"
