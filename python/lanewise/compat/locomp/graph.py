"""`locomp.graph`, over Lanewise's graphs."""

from __future__ import annotations

from typing import Any

import lanewise as lw
from lanewise._values.errors import LaunchError
from lanewise._values.lines import find_caller
from lanewise.compat.locomp._kernel import KernelWrapper
from lanewise.compat.locomp._tensor import Tensor, unwrap

__all__ = ["KernelGraph", "graph"]


class KernelGraph:
    """Launches that are added once and run any number of times.

    A `with` block runs the graph at its end, unless the block raises.
    """

    def __init__(self) -> None:
        self._graph = lw.graph()
        self._tensors: dict[int, Tensor] = {}

    def add(self, kernel: Any, grid: object, /, *arguments: Any, **keywords: Any) -> KernelGraph:
        """Adds `kernel[grid](...)` without running it. The grid may be `(programs, threads)`."""
        if not isinstance(kernel, lw.Kernel | KernelWrapper):
            raise LaunchError(f"add needs a kernel, but got {kernel!r:.60}", find_caller())
        subscriptable: Any = kernel
        self._graph._add(subscriptable[grid]._bind(*arguments, **keywords))
        values = (*arguments, *keywords.values())
        self._tensors.update((id(each), each) for each in values if isinstance(each, Tensor))
        return self

    def run(self) -> None:
        """Runs every launch in order."""
        for tensor in self._tensors.values():
            if tensor._mirror is not None:
                unwrap(tensor)  # This sends what was written to its `data`.
        self._graph.run()

    def clear(self) -> KernelGraph:
        """Removes every launch."""
        self._graph.clear()
        self._tensors.clear()
        return self

    def __len__(self) -> int:
        return len(self._graph)

    def __enter__(self) -> KernelGraph:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.run()

    def __repr__(self) -> str:
        return f"KernelGraph({len(self)} launches: {[launch.name for launch in self._graph]})"


def graph() -> KernelGraph:
    """An empty graph."""
    return KernelGraph()
