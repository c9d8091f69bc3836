"""The nodes that Lanewise adds to PyTorch's graph. The core calls these after a launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from lanewise import _core
from lanewise._arrays import tape
from lanewise._torch.links import guard_links as guard_links

_SOURCES = "lanewise.sources"


def to_torch(tensor: Any) -> torch.Tensor:
    """A contiguous tensor in the host's memory, wherever the work was done."""
    near = tensor.contiguous() if tensor._is_on_host else tensor.to("cpu")
    shared: torch.Tensor = torch.from_dlpack(near._export(True, False))
    return shared


def refuse_second_derivative() -> None:
    """A backward pass runs with gradients enabled only if it is to be differentiated."""
    if torch.is_grad_enabled():
        tape.refuse(
            "Lanewise's gradients cannot be differentiated again, as create_graph=True asks",
            "Use PyTorch's own operations where you need a second derivative.",
        )


def is_of_leaf(tensor: torch.Tensor) -> bool:
    """Whether it is a leaf that requires a gradient, or a view of one."""
    return any(
        each is not None and each.is_leaf and each.requires_grad for each in (tensor, tensor._base)
    )


class LanewiseCall(torch.autograd.Function):  # type: ignore[misc]
    """A call that has already run. Only `targets` are inputs to autograd."""

    @staticmethod
    def forward(
        ctx: Any,
        pullback: _core.TorchPullback,
        saved: list[torch.Tensor],
        outputs: list[torch.Tensor],
        *targets: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        ctx.pullback = pullback
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *seeds: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        refuse_second_derivative()
        if all(seed is None for seed in seeds):
            return (None,) * len(ctx.needs_input_grad)
        plain = [
            None if seed is None else seed.to_dense().resolve_neg().contiguous() for seed in seeds
        ]
        found = ctx.pullback.run(ctx.saved_tensors, plain)
        return None, None, None, *(None if each is None else to_torch(each) for each in found)


def join(
    pullback: _core.TorchPullback,
    saved: Sequence[torch.Tensor],
    targets: Sequence[torch.Tensor],
    outputs: Sequence[torch.Tensor],
    written: Sequence[int],
) -> None:
    """Gives each output its history. Those at the positions `written` are arguments."""
    fresh = list(outputs)
    for at in written:
        fresh[at] = outputs[at].detach()
    joined = LanewiseCall.apply(pullback, list(saved), fresh, *targets)
    for at in written:
        # It moves no data, since both are the same memory, but autograd follows it through views.
        outputs[at].copy_(joined[at])


class LanewiseKernel(torch.autograd.Function):  # type: ignore[misc]
    """What a kernel has written. It leads to the kernel's sources, so no pass can go round it."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, name: str, *sources: torch.Tensor) -> torch.Tensor:
        ctx.kernel = name
        ctx.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, *seeds: torch.Tensor) -> None:
        tape.refuse(
            f"the kernel '{ctx.kernel}' used a tensor that requires a gradient, and the loss "
            "depends on what it wrote, but a kernel has no gradient of its own",
            "Pair it with a backward kernel by lw.custom_gradient and lw.torch.op, or launch it "
            "under torch.no_grad() to treat what it writes as a constant.",
        )


def make_opaque(tensor: torch.Tensor, sources: Sequence[torch.Tensor], name: str) -> None:
    """Makes any backward pass that reaches the tensor, or another view of its base, raise."""
    whole = tensor if tensor._base is None else tensor._base
    if is_of_leaf(tensor) or tensor.is_inference() or not tensor.is_floating_point():
        return
    # A buffer that is written again and again must not grow a chain of nodes.
    others = [each for each in sources if each is not whole and each._base is not whole]
    origins = {id(each): each for each in (source.grad_fn or source for source in others)}
    known = None if whole.grad_fn is None else whole.grad_fn.metadata.get(_SOURCES)
    if known is None or not origins.keys() <= known.keys():
        LanewiseKernel.apply(whole, name, *others)
        assert whole.grad_fn is not None
        whole.grad_fn.metadata[_SOURCES] = origins
