"""`lw.grad`, `lw.vjp` and their like, which run a function on a tape of its own."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import _core
from lanewise._arrays import tape
from lanewise._arrays.creation import ones_like, tensor, zeros_like
from lanewise._arrays.tensor import Tensor
from lanewise._values.containers import is_array, replace_parts

_is_transformed = contextvars.ContextVar("is_transformed", default=False)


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


def _split(returned: Any, has_aux: bool, name: str) -> tuple[Any, object]:
    if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
        tape.refuse(f"with has_aux=True, '{name}' must return a pair: the loss and anything else")
    return returned if has_aux else (returned, None)


def _is_nested() -> bool:
    """Whether an outer transform will differentiate what is computed now.

    Recording at other times would have a loop of updates keep every step's tape.
    """
    return _is_transformed.get() and _core.records_gradients()


def _cut_loose(result: Any, is_opaque: bool) -> Any:
    if not isinstance(result, Tensor) or _is_nested():
        return result
    loose = result.detach()
    if is_opaque and _core.records_gradients():
        _core.make_opaque(
            loose,
            "the loss depends on a result of lw.grad or its like, which only another of those "
            "can differentiate",
            "Call it within the function that you give to lw.grad, or detach() its result.",
        )
    return loose


def _cut_all_loose(value: object) -> Any:
    return replace_parts(value, tape.is_tensor, lambda part: _cut_loose(part, part.requires_grad))


class _Run:
    """One call of a function, on leaves that stand for some of its arguments."""

    def __init__(
        self,
        function: Callable[..., Any],
        positions: Sequence[int],
        arguments: list[Any],
        keywords: dict[str, Any],
    ) -> None:
        tape.refuse_in_trace("lw.grad")
        self.name = getattr(function, "__name__", type(function).__name__)
        for position in positions:
            if not -len(arguments) <= position < len(arguments):
                tape.refuse(f"argnums names argument {position}, but the call has {len(arguments)}")
        self.leaves: list[Tensor] = []
        self.has_tracked_sources = False
        for position in sorted({position % len(arguments) for position in positions}):
            given, count = arguments[position], len(self.leaves)
            add = functools.partial(self._add_leaf, position)
            arguments[position] = replace_parts(given, _is_input, add)
            if len(self.leaves) == count:
                kind = type(given).__name__
                tape.refuse(f"argument {position} of '{self.name}', a {kind}, holds no array")
        # The function may change the containers that it is given.
        numbers = {id(leaf): number for number, leaf in enumerate(self.leaves)}
        chosen = [arguments[position] for position in positions]
        self._layout = replace_parts(chosen, is_array, lambda leaf: numbers[id(leaf)])

        token = _is_transformed.set(True)
        try:
            with tape.recording(True):
                self.returned = function(*arguments, **keywords)
        finally:
            _is_transformed.reset(token)

    def _add_leaf(self, position: int, value: object) -> Tensor:
        self.leaves.append(as_leaf(value, f"argument {position} of '{self.name}'"))
        if isinstance(value, Tensor) and value.requires_grad:
            self.has_tracked_sources = True
            if _is_nested():
                _core.link_leaf(self.leaves[-1], value)
        return self.leaves[-1]

    def pull_back(
        self, derivation: _core.Derivation, seeds: Sequence[Any], retains: bool
    ) -> tuple[list[Any], bool]:
        """A gradient for each chosen argument, and whether they depend on other tensors too."""
        found, has_other_sources = derivation.run(seeds, retains, is_on_tape=_is_nested())
        is_opaque = has_other_sources or self.has_tracked_sources

        def gradient_of(number: int) -> object:
            gradient = found[number]
            return _cut_loose(
                zeros_like(self.leaves[number]) if gradient is None else gradient, is_opaque
            )

        return replace_parts(self._layout, lambda part: type(part) is int, gradient_of), is_opaque


def _evaluate(
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> tuple[Any, Any]:
    run = _Run(function, [argnums] if isinstance(argnums, int) else argnums, arguments, keywords)
    loss, aux = _split(run.returned, has_aux, run.name)
    if not isinstance(loss, Tensor):
        tape.refuse(
            f"the loss must be a scalar Tensor, but '{run.name}' returned a {type(loss).__name__}",
            "To return more than the loss, pass has_aux=True." if isinstance(loss, tuple) else "",
        )
    tape.require_floats(loss, "the loss")
    seed = tape.unit_seed(loss, "Reduce it with sum() or mean().")
    gradients, is_opaque = run.pull_back(_core.Derivation([loss], run.leaves), [seed], False)
    value = _cut_loose(loss, is_opaque)
    return (
        (value, _cut_all_loose(aux)) if has_aux else value,
        gradients[0] if isinstance(argnums, int) else tuple(gradients),
    )


def _match(model: object, given: Any, kind: str) -> list[Any]:
    """The part of `given` for each array of the model, which a dict finds by its key."""
    if is_array(model):
        if not _is_input(given):
            tape.refuse(f"each {kind} is an array or a float, not a {type(given).__name__}")
        return [given]
    if not tape.tensors_in(model):
        return []
    wanted, found = (_core.list_members(each) or [] for each in (model, given))
    if isinstance(model, tuple | list) and isinstance(given, tuple | list):
        wanted, found = list(enumerate(model)), list(enumerate(given))
    parts = dict(found)
    if parts.keys() != dict(wanted).keys():
        tape.refuse(f"the {kind}s must have the members {list(dict(wanted))}, not {list(parts)}")
    return [part for key, member in wanted for part in _match(member, parts[key], kind)]


def _is_tracked(value: object) -> bool:
    return any(isinstance(each, Tensor) and each.requires_grad for each in tape.tensors_in(value))


def _seeds(parts: Sequence[Any], models: Sequence[Tensor], kind: str) -> list[Tensor]:
    seeds = []
    for at, (part, model) in enumerate(zip(parts, models, strict=True)):
        array = part if is_array(part) else tensor(part, model.dtype)
        seeds.append(tape.own_copy(array, model, f"{kind} {at}"))
        if _is_tracked(part) and _is_nested():
            seeds[-1][...] = part
    return seeds


def _results_of(returned: object, name: str) -> list[Tensor]:
    results = tape.tensors_in(returned)
    if not results or not all(isinstance(each, Tensor) for each in results):
        tape.refuse(
            f"'{name}' must return a Tensor, or tuples, lists, dicts and dataclasses of them"
        )
    for at, result in enumerate(results):
        tape.require_floats(result, f"result {at} of '{name}'")
    return results


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Calls the function, and gives `(result, pullback)`, or with `has_aux`, also the rest.

    `pullback(cotangent)` takes a gradient for the result, in its structure, and gives a tuple with
    one for each argument. It can be called many times.
    """
    return _vjp(function, primals, has_aux, "cotangent")


def _vjp(
    function: Callable[..., Any], primals: Sequence[Any], has_aux: bool, kind: str
) -> tuple[Any, ...]:
    run = _Run(function, range(len(primals)), list(primals), {})
    returned, aux = _split(run.returned, has_aux, run.name)
    results = _results_of(returned, run.name)
    derivation = _core.Derivation(results, run.leaves)

    def pullback(cotangent: object) -> tuple[Any, ...]:
        tape.refuse_in_trace("a pullback")
        run.has_tracked_sources |= _is_tracked(cotangent)
        seeds = _seeds(_match(returned, cotangent, kind), results, kind)
        return tuple(run.pull_back(derivation, seeds, True)[0])

    is_opaque = run.has_tracked_sources or derivation.has_other_sources()
    loose = replace_parts(returned, is_array, lambda part: _cut_loose(part, is_opaque))
    return (loose, pullback, _cut_all_loose(aux)) if has_aux else (loose, pullback)


def jvp(
    function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], /
) -> tuple[Any, Any]:
    """Gives `function(*primals)`, and its derivative in the direction of `tangents`.

    Both are tuples of arguments. It differentiates the backward pass, so it costs about two.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        tape.refuse("jvp takes a tuple of arguments, and a tuple of their tangents")
    result, pullback = vjp(function, *primals)
    # The pullback is linear, so its own is the same at any cotangent.
    somewhere = replace_parts(result, is_array, ones_like)
    _, push_forward = _vjp(pullback, [somewhere], False, "tangent")
    (slope,) = push_forward(tangents)
    if not _is_tracked((result, tangents)):  # Its only other sources are the first call's leaves.
        slope = replace_parts(slope, is_array, Tensor.detach)
    return result, slope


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
