"""Traces a fused function for export: for the example's sizes, and for any."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING

from lanewise import _core
from lanewise._arrays.tensor import Tensor
from lanewise._launch.tracing import History, Outcome
from lanewise._values.errors import CompileError

if TYPE_CHECKING:
    from lanewise._launch.example import ExampleCall

_MOST_CONSTANT_BYTES = 256 << 20


class _Constants:
    """The elements of the arrays that traces have captured. Equal ones share a number."""

    def __init__(self, function: str) -> None:
        self._function = function
        self.numbers: dict[bytes, int] = {}

    def add(self, array: object) -> int:
        tensor = array if isinstance(array, Tensor) else _core.share_array(array, "cpu")
        self._check(math.prod(tensor.shape) * tensor.itemsize)
        number = self.numbers.setdefault(tensor.detach().numpy().tobytes(), len(self.numbers))
        self._check(sum(map(len, self.numbers)))
        return number

    def _check(self, size: int) -> None:
        if size > _MOST_CONSTANT_BYTES:
            raise CompileError(
                f"it captures over {_MOST_CONSTANT_BYTES >> 20} MiB of arrays, which an export "
                "would have to hold",
                mend="Make the large ones parameters.",
                kernel=self._function,
            )


def _refuse_changes(example: ExampleCall, outcome: Outcome) -> None:
    """An export holds what the function reads as constants. It cannot hold what that changes."""
    obstacle = outcome.effect or outcome.obstacle
    if obstacle is None:
        return
    if outcome.effect is None:
        again, constants = example.trace(), _Constants(example.function.__name__)
        first, second = (list(map(constants.add, each.captured)) for each in (outcome, again))
        if again.graph == outcome.graph and first == second:
            return
    raise CompileError(
        f"an export runs no Python, but this function must, as this line {obstacle.reason}",
        obstacle.span,
        "Move that out of the function.",
        example.function.__name__,
    )


def trace_for_export(
    example: ExampleCall, only_general: bool
) -> tuple[list[tuple[_core.ArrayGraph, list[int]]], list[bytes]]:
    """Gives each graph with the numbers of its constants, the most general last, and those."""
    name = example.function.__name__
    if _core.current_tracer() is not None:
        raise RuntimeError("one fused function cannot be exported while another is traced")
    outcomes = [example.trace()]
    _refuse_changes(example, outcomes[0])
    # The history holds the axes that no annotation marks. It makes those dynamic that are None.
    unmarked = outcomes[0].history.sizes
    if unmarked or outcomes[0].has_chosen_by_size:
        try:
            outcomes.append(example.trace(History(dict.fromkeys(unmarked), {}), is_general=True))
        except Exception as error:
            warnings.warn(
                f"the export of {name} serves only the example's sizes, because tracing it with "
                f"dynamic ones failed: {error}",
                stacklevel=4,
            )
    constants = _Constants(name)
    graphs = [
        (outcome.graph, [constants.add(array) for array in outcome.captured])
        for outcome in outcomes[-1 if only_general else 0 :]
    ]
    return graphs, list(constants.numbers)
