"""Puts a kernel's call into the graph that PyTorch is tracing, as an operator that writes tensors.

`torch.compile` runs a function under `allow_in_graph` on tensors that have no memory.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from lanewise._arrays import tape
from lanewise._torch.shapes import find_written
from lanewise._values.containers import replace_parts
from lanewise._values.errors import Error, LaunchError
from lanewise._values.lines import find_user_line
from lanewise.compat.pypto._wording import reword

if TYPE_CHECKING:
    from lanewise.compat.pypto._kernel import Kernel


class _Place:
    """Stands for a tensor among a call's arguments."""

    __slots__ = ("is_written", "position")

    def __init__(self, is_written: bool, position: int) -> None:
        self.is_written = is_written
        self.position = position


class _Call(NamedTuple):
    kernel: Kernel
    arguments: Any


# An operator can be given only numbers and tensors, so a graph holds a position in this list.
_calls: list[_Call] = []


def _versions(tensors: Sequence[Any]) -> list[int]:
    return [tensor._version for tensor in tensors if not tensor.is_inference()]


def _run_recorded(number: int, read: Sequence[Any], written: Sequence[Any]) -> None:
    kernel, template = _calls[number]
    arguments, keywords = replace_parts(
        template,
        lambda part: type(part) is _Place,
        lambda place: (written if place.is_written else read)[place.position],
    )
    versions = _versions(read)
    kernel._run(arguments, keywords)
    if _versions(read) != versions:
        cause = "at these sizes it writes a tensor that it only read when PyTorch traced it"
        raise LaunchError(cause, None, "Compile with dynamic=False.", kernel.__name__)


_operator = torch.library.custom_op(
    "lanewise_pypto::call",
    _run_recorded,
    mutates_args=["written"],
    schema="(int number, Tensor[] read, Tensor(a!)[] written) -> ()",
)


def _as_constant(number: Any) -> object:
    """PyTorch then guards on the value, as a kernel's constant needs."""
    if isinstance(number, torch.SymBool):
        return bool(number)
    return int(number) if isinstance(number, torch.SymInt) else float(number)


def _base_of(tensor: Any) -> int:
    return id(tensor if tensor._base is None else tensor._base)


def record_or_run(
    kernel: Kernel, arguments: tuple[object, ...], keywords: Mapping[str, object]
) -> object:
    tensors: dict[int, Any] = {}
    replace_parts((arguments, keywords), torch.is_tensor, lambda t: tensors.setdefault(id(t), t))
    if all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in tensors.values()):
        return kernel._run(arguments, keywords)

    symbols = (torch.SymInt, torch.SymFloat, torch.SymBool)
    arguments, keywords = replace_parts(
        (arguments, keywords), lambda part: isinstance(part, symbols), _as_constant
    )
    bound = inspect.signature(kernel._function).bind(*arguments, **keywords)
    bound.apply_defaults()
    try:
        written, has_results = find_written(kernel, list(bound.arguments.values()))
    except Error as error:
        reword(error)
        raise
    if has_results:
        cause = "a kernel that returns tensors cannot be part of a graph that PyTorch traces"
        raise LaunchError(cause, find_user_line(), "Pass its outputs to it.", kernel.__name__)

    if any(map(tape.is_recorded_by_torch, tensors.values())):
        tape.refuse(
            f"no gradient can flow through '{kernel.__name__}' in a graph that PyTorch traces",
            "Run the model under torch.no_grad(), or detach() the kernel's arguments.",
        )

    # A view of what is written counts as written, so that PyTorch keeps their memory shared.
    bases = set(map(_base_of, written))
    lists: dict[bool, list[Any]] = {False: [], True: []}
    places = {}
    for key, tensor in tensors.items():
        is_written = _base_of(tensor) in bases
        places[key] = _Place(is_written, len(lists[is_written]))
        lists[is_written].append(tensor)
    template = replace_parts((arguments, keywords), torch.is_tensor, lambda t: places[id(t)])
    _calls.append(_Call(kernel, template))
    with torch.no_grad():
        _operator(len(_calls) - 1, lists[False], lists[True])
    return None
