"""Runs the plain function where PyTorch's graph needs an edge between two of a call's results.

A fused call is one node, so a hook, `retain_grad` or `autograd.grad` on one result would miss what
reaches it from another. An operator or a PyPTO kernel stays fused, and refuses those.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.function import ArrayFunction
from lanewise._values.errors import Error, GradientError, Span
from lanewise._values.records import Record

if TYPE_CHECKING:
    from lanewise._observer.watch import Obstacle

_is_one_node = contextvars.ContextVar("is_one_node", default=False)
_MEND = (
    "Split the function at that result, or return it with detach(). If nothing needs that "
    "result's own gradient, register the function with lw.torch.op."
)


@contextlib.contextmanager
def as_one_node() -> Iterator[None]:
    """For an operator."""
    token = _is_one_node.set(True)
    try:
        yield
    finally:
        _is_one_node.reset(token)


class Link(Record):
    span: Span
    """Where a result that requires a gradient feeds another."""
    find_lasting: Callable[[], Obstacle | None] | None

    def run_unfused(
        self,
        function: ArrayFunction,
        arguments: Sequence[object],
        keywords: Mapping[str, object] | None,
        undo: Callable[[], None] | None,
    ) -> Any:
        """`undo` takes back what the function's Python did, if this call has traced it."""
        if undo is not None:
            undo()
        if self.find_lasting is not None and (lasting := self.find_lasting()):
            (file, line, *_), reason, _ = lasting
            raise self._refusal(function, f"{file}:{line} would run twice, and it {reason}")
        try:
            return function._function(*arguments, **keywords or {})
        except (AttributeError, TypeError) as error:
            if isinstance(error, Error):
                raise
            raise self._refusal(function, f"that fails on PyTorch's tensors: {error}") from error

    def _refusal(self, function: ArrayFunction, problem: str) -> GradientError:
        cause = (
            "this line computes one result from another, so PyTorch's graph needs the function to "
            f"run unfused, but {problem}"
        )
        return GradientError(cause, self.span, _MEND, function.__name__)


class FusedLinks(Record):
    """Those of a call that stays one node. Positions count its outputs, and then its inputs."""

    sources: Mapping[int, Collection[int]]
    span: None = None

    def guard(self, outputs: Sequence[object], inputs: Sequence[object]) -> None:
        _core.hooks.torch_graph.guard_links([*outputs, *inputs], self.sources)


def link_finder(
    feeders: Mapping[int, Span],
    fused: FusedLinks,
    can_run_unfused: bool,
    find_lasting: Callable[[], Obstacle | None] | None,
) -> Callable[[Sequence[object]], Link | FusedLinks | None]:
    """`feeders` are by the positions of inputs."""

    def find_link(inputs: Sequence[object]) -> Link | FusedLinks | None:
        spans = (span for at, span in feeders.items() if tape.is_recorded_by_torch(inputs[at]))
        if (span := next(spans, None)) is None:
            return None
        return Link(span, find_lasting) if can_run_unfused and not _is_one_node.get() else fused

    return find_link
