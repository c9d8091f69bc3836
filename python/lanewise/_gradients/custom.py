"""`lw.custom_gradient`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import zeros_like
from lanewise._arrays.tensor import Tensor
from lanewise._values.containers import is_array, replace_parts
from lanewise._values.dtypes import is_floating


class _Slot:
    """Stands for a saved array. The rule must not hold the arrays themselves, which hold it."""

    def __init__(self, position: int) -> None:
        self.position = position


class _Rule:
    """What the tape calls in the backward pass."""

    def __init__(
        self, name: str, backward: Callable[..., Any], template: object, wanted: Sequence[int]
    ) -> None:
        self._name = name
        self._backward = backward
        self._template = template
        self._wanted = wanted

    def __call__(self, seeds: list[Any], saved: list[Tensor]) -> list[Any]:
        returned, arguments, keywords = replace_parts(
            self._template, lambda part: type(part) is _Slot, lambda slot: saved[slot.position]
        )
        remaining = iter(seeds)

        def seed_of(result: Tensor) -> Tensor | None:
            if not is_floating(result.dtype):
                return None
            seed = next(remaining)
            return zeros_like(result) if seed is None else seed.reshape(result.shape)

        gradient = replace_parts(returned, is_array, seed_of)
        found = self._backward(gradient, returned, *arguments, **keywords)
        gradients = list(found) if isinstance(found, tuple | list) else [found]
        if not self._wanted[-1] < len(gradients) <= len(arguments):
            tape.refuse(
                f"the backward function of '{self._name}' returned {len(gradients)} gradients for "
                f"{len(arguments)} arguments",
                "Return one for each argument, in order, with None where there is none.",
            )
        return [self._checked(gradients[at], arguments[at], at) for at in self._wanted]

    def _checked(self, gradient: object, argument: Tensor, position: int) -> Tensor | None:
        subject = f"the gradient of argument {position} of '{self._name}'"
        return None if gradient is None else tape.own_copy(gradient, argument, subject)


def _own_result(result: object, name: str) -> Tensor:
    if not isinstance(result, Tensor):
        tape.refuse(f"'{name}' must return Tensors, not a {type(result).__name__}")
    if result.requires_grad:
        tape.refuse(
            f"'{name}' uses a tensor that requires a gradient and is not one of its arguments",
            "Pass that tensor as an argument of its own, or detach() it.",
        )
    if _core.is_borrowed(result) or not result.is_contiguous():
        return _core.copy_array(result, result._device)
    return result.detach()


def _record(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    wanted = [
        at for at, each in enumerate(arguments) if isinstance(each, Tensor) and each.requires_grad
    ]
    loose = [each.detach() if at in wanted else each for at, each in enumerate(arguments)]
    arrays = [
        each if isinstance(each, Tensor) else _core.share_array(each, _core.current_device())
        for each in tape.tensors_in((loose, keywords))
    ]
    # They are saved before the call, so that one that it changes in place is noticed.
    saved = [_core.SavedTensor(each, "one of its arguments") for each in arrays] if wanted else []
    returned = forward(*loose, **keywords)
    if not isinstance(returned, tuple | list):
        returned = _own_result(returned, name)
    else:
        returned = tuple(_own_result(each, name) for each in returned)
    if not wanted:
        return returned

    results = tape.tensors_in(returned)
    saved += [_core.SavedTensor(each, "its result") for each in results]
    slots = map(_Slot, range(len(saved)))
    given, named, made = replace_parts((loose, keywords, returned), is_array, lambda _: next(slots))
    rule = _Rule(name, backward, (made, given, named), wanted)
    floats = [each for each in results if is_floating(each.dtype)]
    _core.attach(name, rule, [arguments[at] for at in wanted], floats, saved)
    return returned


def custom_gradient(
    forward: Callable[..., Any], backward: Callable[..., Any]
) -> Callable[..., Any]:
    """Makes a function that runs `forward`, and whose gradient is what `backward` says.

    Both are Python functions, which usually launch a kernel each. `forward(*arguments)` returns a
    Tensor or a tuple of them. `backward(gradient, result, *arguments)` returns the gradient of each
    argument, or None for it; `gradient` is that of `result`, and has its structure.
    """
    for function in (forward, backward):
        if not callable(function) or isinstance(function, _core.Kernel):
            tape.refuse(
                f"custom_gradient takes two functions, not a {type(function).__name__}",
                "Wrap each kernel in a function that makes its outputs and launches it on a grid.",
            )
    name = str(getattr(forward, "__name__", type(forward).__name__))
    signature = inspect.signature(forward)

    @functools.wraps(forward, updated=())
    def with_gradient(*arguments: Any, **keywords: Any) -> Any:
        tape.refuse_in_trace(f"'{name}', which has a custom gradient,")
        if not _core.records_gradients():
            return forward(*arguments, **keywords)
        if any(map(tape.is_recorded_by_torch, tape.tensors_in((arguments, keywords)))):
            tape.refuse(
                f"'{name}' got a PyTorch tensor that requires a gradient, which would not reach it",
                "Register the function with lw.torch.op, or detach() the tensor.",
            )
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return _record(name, forward, backward, bound.args, bound.kwargs)

    return with_gradient
