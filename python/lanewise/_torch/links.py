"""Keeps a result's own gradient from being read where that lacks what other results send it.

A call that is one node of PyTorch's graph takes all results' gradients to its inputs at once.
A hook, `retain_grad` or `autograd.grad` on a result that feeds another would see only a part.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import torch

from lanewise._arrays import tape

_aten = torch.ops.aten


class _Incomplete(torch.Tensor):  # type: ignore[misc]
    """Autograd can add to it and pass it on. Any other use is refused."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    known: torch.Tensor | None

    @classmethod
    def of(cls, shape: torch.Size, dtype: torch.dtype, known: torch.Tensor | None = None) -> Any:
        made = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device="cpu")
        made.known = known
        return made

    @classmethod
    def __torch_dispatch__(
        cls, operator: Any, _: Any, operands: Any = (), named: Any = None
    ) -> Any:
        first = operands[0]
        if operator is _aten.add.Tensor and not named and all(map(torch.is_tensor, operands)):
            parts = [part for part in map(_known, operands) if part is not None]
            total = parts[0] + parts[1] if parts[1:] else parts[0] if parts else None
            return cls.of(first.shape, first.dtype, total)
        if operator is _aten.isnan.default:  # Anomaly detection asks.
            return torch.zeros(first.shape, dtype=torch.bool, device="cpu")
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
        ctx.forms = [(each.shape, each.dtype) for each in feeders]
        ctx.mark_dirty(result)
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, seed: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        sent = (None if seed is None else _Incomplete.of(*form) for form in ctx.forms)
        return _known(seed), *sent


def guard_links(tensors: Sequence[Any], links: Mapping[int, Iterable[int]]) -> None:
    """`links` has, by its position, every result that a result is computed from."""
    feeders = {at: set(sources) for at, sources in links.items()}
    done: dict[int, torch.Tensor] = {}
    for at in sorted(set(feeders).union(*feeders.values()), key=lambda k: len(feeders.get(k, ()))):
        if getattr(tensors[at], "grad_fn", None) is None:
            continue
        whole = tensors[at] if tensors[at]._base is None else tensors[at]._base
        sources = (done[each] for each in feeders.get(at, ()) if each in done)
        with torch.autograd._unsafe_preserve_version_counter(whole):
            done[at] = LanewiseResult.apply(whole, *(s for s in sources if s is not whole))
