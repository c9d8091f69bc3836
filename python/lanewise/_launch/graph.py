"""`lw.graph`. Recording and running are in the native base class."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator
from typing import Any, SupportsIndex

from lanewise import _core
from lanewise._arrays.tensor import Tensor
from lanewise._values.errors import LaunchError
from lanewise._values.lines import find_caller


def check_launcher(launcher: object, function: str) -> _core.Launcher:
    """Raises a LaunchError unless it is a `kernel[grid]`."""
    if isinstance(launcher, _core.Launcher):
        return launcher
    found = "a kernel with no grid" if isinstance(launcher, _core.Kernel) else f"{launcher!r:.60}"
    mend = f"Write {function}(kernel[grid], arguments...)."
    raise LaunchError(
        f"{function} needs a kernel and its grid, but got {found}", find_caller(), mend
    )


class GraphLaunch:
    """One launch of a graph: `graph[position]`."""

    def __init__(self, graph: Graph, position: int) -> None:
        self._graph = graph
        self._position = position
        self._clearings = graph._clearings

    def _check(self) -> int:
        if self._clearings != self._graph._clearings:
            raise LaunchError("the launch's graph has been cleared", find_caller())
        return self._position

    @property
    def name(self) -> str:
        """The kernel's name."""
        return self._graph._name(self._check())

    def update(self, grid: Any = None, /, **arguments: object) -> None:
        """Gives this launch a new grid, written as between a kernel's brackets, or arguments."""
        self._graph._update(self._check(), grid, arguments)

    def __repr__(self) -> str:
        return f"<launch {self._position} of a graph>"


class Graph(_core.Graph):
    """Launches that are recorded once and then run, any number of times, without Python.

    Within `with graph:`, this thread's launches are added to the graph and do not run.
    """

    replay = _core.Graph.run

    def __init__(self) -> None:
        super().__init__()
        self._clearings = 0
        self._blocks: list[Any] = []

    def __enter__(self) -> Graph:
        from lanewise._observer.graph_block import GraphBlock

        self._begin()
        self._blocks.append(GraphBlock())
        self._blocks[-1].begin(sys._getframe(1))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        refusal = None
        if self._blocks:
            block = self._blocks.pop()
            block.end()
            refusal = block.refusal
        self._end(kind is None and refusal is None, self._restore_at_each_run)
        if kind is None and refusal is not None:
            raise refusal

    def _restore_at_each_run(self, tensors: list[Tensor]) -> None:
        """Adds launches that give the tensors their present contents."""
        copies = [_core.copy_array(each, each._device) for each in tensors]
        with self:
            for tensor, copy in zip(tensors, copies, strict=True):
                tensor.detach()[...] = copy

    def add(self, launcher: _core.Launcher, /, *arguments: object, **keywords: object) -> Graph:
        """Adds a launch without running it: `graph.add(kernel[grid], x, out)`."""
        self._add(check_launcher(launcher, "add")._bind(*arguments, **keywords))
        return self

    def update(self, /, **arguments: object) -> None:
        """Gives new values to every launch that has a parameter of that name. They stay."""
        self._update(None, None, arguments)

    def replace(self, old: object, new: object) -> None:
        """Makes every launch that uses one tensor, or a view within it, use another.

        Given two lists, it replaces all of their pairs at once, so tensors can change places.
        """
        before, after = (
            list(side) if isinstance(side, list | tuple) else [side] for side in (old, new)
        )
        if len(before) != len(after):
            cause = f"replace got {len(before)} old tensors but {len(after)} new ones"
            raise LaunchError(cause, find_caller())
        self._replace(before, after)

    def clear(self) -> Graph:
        """Removes every launch, and lets go of their tensors."""
        self._clearings += 1
        self._clear()
        return self

    def __getitem__(self, position: SupportsIndex) -> GraphLaunch:
        number = operator.index(position)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no launch {number} among the graph's {len(self)}")
        return GraphLaunch(self, number % len(self))

    def __iter__(self) -> Iterator[GraphLaunch]:
        return (GraphLaunch(self, position) for position in range(len(self)))

    def __repr__(self) -> str:
        return f"<graph of {len(self)} launch{'' if len(self) == 1 else 'es'}>"


def graph() -> Graph:
    """An empty graph. Fill it with `add`, or by launching within `with lw.graph() as g:`."""
    return Graph()
