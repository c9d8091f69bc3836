"""`lw.grad` and `lw.value_and_grad`, which run a function on a tape of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import tensor, zeros_like
from lanewise._arrays.tensor import Tensor
from lanewise._values.containers import is_array, replace_parts


def _is_input(value: object) -> bool:
    return is_array(value) or isinstance(value, int | float) or hasattr(value, "__array__")


def as_leaf(value: Any, subject: str) -> Tensor:
    """It shares the array's memory, unless the array holds an element twice."""
    if isinstance(value, int):
        tape.refuse(f"only floats have gradients, but {subject} is an int", "Write it as a float.")
    if isinstance(value, Tensor):
        leaf = value.detach()
    else:
        leaf = (
            _core.share_array(value, _core.current_device()) if is_array(value) else tensor(value)
        )
    tape.require_floats(leaf, subject)
    if _core.repeats_elements(leaf):
        leaf = tensor(leaf)
    _core.make_leaf(leaf, True, is_argument=True)
    return leaf


def _split(returned: Any, has_aux: bool, name: str) -> tuple[Tensor, object]:
    if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
        tape.refuse(f"with has_aux=True, '{name}' must return a pair: the loss and anything else")
    loss, aux = returned if has_aux else (returned, None)
    if not isinstance(loss, Tensor):
        tape.refuse(
            f"the loss must be a scalar Tensor, but '{name}' returned a {type(loss).__name__}",
            "To return more than the loss, pass has_aux=True." if isinstance(loss, tuple) else "",
        )
    tape.require_floats(loss, "the loss")
    return loss, aux


def _cut_loose(result: Any, is_opaque: bool) -> object:
    if not isinstance(result, Tensor):
        return result
    loose = result.detach()
    if is_opaque:
        _core.make_opaque(
            loose,
            "the loss depends on a result of lw.grad or lw.value_and_grad, which cannot be "
            "differentiated again",
            "To use that result as a constant, detach() it.",
        )
    return loose


def _evaluate(
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> tuple[Any, Any]:
    tape.refuse_in_trace("lw.grad")
    name = getattr(function, "__name__", type(function).__name__)
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    for position in positions:
        if not -len(arguments) <= position < len(arguments):
            tape.refuse(f"argnums names argument {position}, but the call has {len(arguments)}")
    leaves: list[Tensor] = []
    sources: list[object] = []

    def add_leaf(position: int, value: object) -> Tensor:
        sources.append(value)
        leaves.append(as_leaf(value, f"argument {position} of '{name}'"))
        return leaves[-1]

    for position in sorted({position % len(arguments) for position in positions}):
        given, count = arguments[position], len(leaves)
        arguments[position] = replace_parts(given, _is_input, functools.partial(add_leaf, position))
        if len(leaves) == count:
            tape.refuse(
                f"argument {position} of '{name}', a {type(given).__name__}, holds no array"
            )
    # The function may change the containers that it is given.
    numbers = {id(leaf): number for number, leaf in enumerate(leaves)}
    layout = replace_parts(
        [arguments[position] for position in positions], is_array, lambda leaf: numbers[id(leaf)]
    )

    with tape.recording(True):
        loss, aux = _split(function(*arguments, **keywords), has_aux, name)
    seed = tape.unit_seed(loss, "Reduce it with sum() or mean().")
    found, has_other_sources = _core.Derivation([loss], leaves).run([seed], retains=False)
    is_opaque = _core.records_gradients() and (
        has_other_sources
        or any(isinstance(each, Tensor) and each.requires_grad for each in sources)
    )

    def gradient_of(number: int) -> object:
        gradient = found[number]
        return _cut_loose(zeros_like(leaves[number]) if gradient is None else gradient, is_opaque)

    def cut_aux(part: Any) -> object:
        # It may depend on tensors that the loss does not.
        is_tracked = isinstance(part, Tensor) and part.requires_grad
        return _cut_loose(part, _core.records_gradients()) if is_tracked else part

    gradients = replace_parts(layout, lambda part: type(part) is int, gradient_of)
    value = _cut_loose(loss, is_opaque)
    return (
        (value, replace_parts(aux, is_array, cut_aux)) if has_aux else value,
        gradients[0] if isinstance(argnums, int) else tuple(gradients),
    )


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that gives `(loss, gradient)`, or with `has_aux`, `((loss, aux), gradient)`.

    The gradient is by the positional argument `argnums`, and has its structure: an array, a float,
    or tuples, lists, dicts and dataclasses of them. Several `argnums` give a tuple.
    """
    if not callable(function):
        tape.refuse(f"lw.grad takes a function, not a {type(function).__name__}")
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    if not positions or any(type(position) is not int for position in positions):
        tape.refuse(f"argnums is an int or a sequence of ints, not {argnums!r:.60}")

    @functools.wraps(function, updated=())
    def with_gradient(*arguments: Any, **keywords: Any) -> Any:
        return _evaluate(function, argnums, has_aux, list(arguments), keywords)

    return with_gradient


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, without the loss: `gradient`, or with `has_aux`, `(gradient, aux)`."""
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def gradient_alone(*arguments: Any, **keywords: Any) -> Any:
        value, gradient = both(*arguments, **keywords)
        return (gradient, value[1]) if has_aux else gradient

    return gradient_alone
