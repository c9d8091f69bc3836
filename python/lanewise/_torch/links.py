"""Keeps a result's own gradient from being read where that lacks what other results send it.

A call that is one node of PyTorch's graph takes all results' gradients to its inputs at once.
A hook, `retain_grad` or `autograd.grad` on a result that feeds another would see only a part.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

import torch

from lanewise._arrays import tape

_aten = torch.ops.aten


class _Incomplete(torch.Tensor):  # type: ignore[misc]
    """Autograd can add to it and pass it on. Any other use is refused."""

    known: torch.Tensor | None

    @classmethod
    def of(cls, shape: torch.Size, dtype: torch.dtype, known: torch.Tensor | None = None) -> Any:
        made = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device="cpu")
        made.known, made.form = known, (shape, dtype)
        return made

    @classmethod
    def __torch_function__(cls, *_: object, **__: object) -> NoReturn:
        """Only Python's calls come here, and not autograd's."""
        _refuse()

    @classmethod
    def __torch_dispatch__(
        cls, operator: Any, _: Any, operands: Any = (), named: Any = None
    ) -> Any:
        form = next((each.form for each in operands if isinstance(each, cls)), None)
        if form is not None and operator is _aten.add.Tensor:
            parts = [part for part in map(_known, operands) if part is not None]
            return cls.of(form[0], form[1], sum(parts[1:], parts[0]) if parts else None)
        if form is not None and operator is _aten.isnan.default:
            # Anomaly detection asks. It meets the true gradient at the call's own node.
            return torch.zeros(form[0], dtype=torch.bool, device="cpu")
        _refuse()


def _refuse(*_: object) -> NoReturn:
    tape.refuse(
        "this is the gradient of a result that feeds another result of the same operator or "
        "PyPTO kernel, and what comes back that way is not known apart",
        "Split the function at that result.",
    )


# PyTorch's own operators would take the refusal, which is a TypeError, for NotImplemented.
for _name in "add sub mul truediv floordiv mod pow matmul".split():
    for _form in ("", "r", "i"):
        setattr(_Incomplete, f"__{_form}{_name}__", _refuse)
for _name in "eq ne lt le gt ge".split():
    setattr(_Incomplete, f"__{_name}__", _refuse)


def _known(gradient: torch.Tensor | None) -> torch.Tensor | None:
    return gradient.known if isinstance(gradient, _Incomplete) else gradient


class LanewiseResult(torch.autograd.Function):  # type: ignore[misc]
    """A result, with an edge to each that feeds it."""

    @staticmethod
    def forward(ctx: Any, result: torch.Tensor, *feeders: torch.Tensor) -> torch.Tensor:
        ctx.feeders = [(each.grad_fn, each.shape, each.dtype) for each in feeders]
        ctx.incomplete_in = None  # The last backward pass that has sent this node such a gradient.
        ctx.mark_dirty(result)
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, seed: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        running = torch._C._current_graph_task_id()
        if ctx.incomplete_in == running and not isinstance(seed, _Incomplete):
            _refuse()  # A hook has put another gradient in its place.
        if seed is None:
            return (None,) * (1 + len(ctx.feeders))
        for node, _, _ in ctx.feeders:
            if isinstance(node, torch.autograd.function.FunctionCtx):
                node.incomplete_in = running
        return _known(seed), *(_Incomplete.of(*form) for _, *form in ctx.feeders)


def guard_links(tensors: Sequence[Any], links: Mapping[int, Collection[int]]) -> None:
    """`links` has, by its position, every result that a result is computed from.

    A view that feeds another result refuses every backward pass, since its node computes.
    """
    done: dict[int, torch.Tensor] = {}
    for at in sorted(set(links).union(*links.values()), key=lambda k: len(links.get(k, ()))):
        if getattr(tensors[at], "grad_fn", None) is not None:
            feeders = (done[each] for each in links.get(at, ()) if each in done)
            with torch.autograd._unsafe_preserve_version_counter(tensors[at]):
                done[at] = LanewiseResult.apply(tensors[at], *feeders)
