"""The tape as users meet it: `requires_grad`, `backward`, `.grad`, `no_grad` and `zero_grad`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

from lanewise import _core
from lanewise._arrays.elementwise import assign
from lanewise._values.containers import is_array, replace_parts
from lanewise._values.dtypes import is_floating
from lanewise._values.errors import GradientError
from lanewise._values.lines import find_user_line

Tensor: TypeAlias = Any
"""That class has these functions as methods, so this module cannot import it."""
Same = TypeVar("Same", bound=Tensor)


def refuse(cause: str, mend: str = "") -> NoReturn:
    raise GradientError(cause, find_user_line(), mend)


def refuse_in_trace(subject: str, mend: str = "Call it around the fused function.") -> None:
    if _core.current_tracer() is not None:
        refuse(f"{subject} cannot be used inside a fused function", mend)


def require_floats(tensor: Tensor, subject: str) -> None:
    if not is_floating(tensor.dtype):
        cause = f"only floats have gradients, but {subject} holds {tensor.dtype}"
        refuse(cause, "Convert it with astype(lw.Float32).")


@contextlib.contextmanager
def recording(is_enabled: bool) -> Iterator[None]:
    was_enabled = _core.records_gradients()
    _core.record_gradients(is_enabled)
    try:
        yield
    finally:
        _core.record_gradients(was_enabled)


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """Within it, this thread's operations record nothing. `@no_grad()` covers a function."""
    refuse_in_trace("no_grad", "To stop a gradient there, use x.detach().")
    with recording(False):
        yield


def tensors_in(value: object) -> list[Any]:
    """The arrays in tuples, lists, dicts and dataclasses, in order."""
    found: list[Any] = []

    def note(array: object) -> object:
        found.append(array)
        return array

    replace_parts(value, is_array, note)
    return found


def zero_grad(*tensors: object) -> None:
    """Sets `.grad` to None in each tensor. Tuples, lists, dicts and dataclasses are looked into."""
    for value in tensors:
        found = tensors_in(list(value) if isinstance(value, Iterator) else value)
        if (not found and _core.list_members(value) is None) or not all(map(is_tensor, found)):
            refuse(f"zero_grad needs Tensors, or containers of them, not a {type(value).__name__}")
        for tensor in found:
            _core.set_gradient(tensor, None)


def is_tensor(value: object) -> bool:
    return isinstance(value, _core.Tensor)


def is_recorded_by_torch(value: Any) -> bool:
    """Whether it is a PyTorch tensor, and what is computed from it now needs a gradient."""
    if is_tensor(value) or getattr(value, "requires_grad", None) is not True:
        return False
    torch = sys.modules.get("torch")
    is_theirs = torch is not None and isinstance(value, torch.Tensor) and torch.is_grad_enabled()
    return is_theirs and _core.records_gradients()


def duplicate(tensor: Same) -> Same:
    """For `copy.copy` and `copy.deepcopy`. A leaf gives a leaf, and a result keeps its history."""
    if (tracer := _core.current_tracer()) is not None:
        return cast(Same, tracer.array(tensor).__copy__())
    is_leaf = _core.is_leaf(tensor) and not _core.is_argument(tensor)
    if _core.is_tracked(tensor) and not is_leaf:
        with recording(True):
            return cast(Same, +tensor)
    copy = _core.copy_array(tensor, tensor._device)
    if is_leaf:
        _core.make_leaf(copy, True)
        if tensor.grad is not None:
            copy.grad = duplicate(tensor.grad)
    return cast(Same, copy)


def own_copy(value: object, model: Tensor, subject: str) -> Tensor:
    """A gradient for `model`, in new contiguous memory on its device."""
    if not is_array(value):
        refuse(f"{subject} must be an array, not a {type(value).__name__}")
    source: Any = value if is_tensor(value) else _core.share_array(value, "cpu")
    if source.shape != model.shape:
        refuse(f"{subject} must have the shape {model.shape}, not {source.shape}")
    require_floats(source, subject)
    copy = _core.allocate(list(model.shape), model._dtype, model._device, False)
    assign(copy, _core.detach(source).to(model._device))
    return copy


def _is_like(value: Any, model: Tensor) -> bool:
    names = ("shape", "_dtype", "_device")
    return is_tensor(value) and all(getattr(value, name) == getattr(model, name) for name in names)


def as_seed(gradient: Any, model: Tensor, subject: str) -> Tensor:
    """What a backward pass can start from. The pass never changes it."""
    if _is_like(gradient, model) and gradient.is_contiguous():
        return _core.detach(gradient)
    return own_copy(gradient, model, subject)


def unit_seed(loss: Tensor, mend: str) -> Tensor:
    if loss.size != 1:
        refuse(f"the loss must be a scalar, with one element, but its shape is {loss.shape}", mend)
    seed = _core.allocate(list(loss.shape), loss._dtype, loss._device, False)
    assign(seed, 1.0)
    return seed


def _seed(tensor: Any, gradient: object) -> tuple[Tensor, Tensor]:
    if not is_tensor(tensor):
        refuse(f"backward needs a Tensor, not a {type(tensor).__name__}")
    require_floats(tensor, "the loss")
    if gradient is None:
        seed = unit_seed(tensor, "Reduce it with sum() or mean(), or pass backward its gradient.")
    else:
        seed = as_seed(gradient, tensor, "the gradient given to backward")
    if not _core.is_tracked(tensor):
        refuse(
            "the loss does not depend on any tensor that requires a gradient",
            "Make its inputs with requires_grad=True, and compute it outside lw.no_grad().",
        )
    return tensor, seed


def backward(tensors: object, gradients: object = None, retain_graph: bool = False) -> None:
    """`Tensor.backward`, also for a tuple or a list of tensors, which then share one pass."""
    refuse_in_trace("backward")
    if not isinstance(tensors, tuple | list):
        tensors, gradients = [tensors], [gradients]
    elif gradients is None:
        gradients = [None] * len(tensors)
    if not isinstance(gradients, tuple | list) or len(gradients) != len(tensors):
        refuse(f"backward needs a list of {len(tensors)} gradients, one for each tensor")
    _core.backward(list(map(_seed, tensors, gradients)), bool(retain_graph))


def set_requires_grad(tensor: Tensor, requires_grad: bool) -> None:
    if bool(requires_grad) == _core.is_tracked(tensor):
        return
    if requires_grad:
        require_floats(tensor, "this tensor")
    elif not _core.is_leaf(tensor):
        refuse("only a leaf can stop requiring a gradient", "Use detach().")
    _core.make_leaf(tensor, bool(requires_grad))


def set_gradient(tensor: Tensor, gradient: Any) -> None:
    if gradient is not None:
        if not _core.is_leaf(tensor):
            refuse("only a leaf that requires a gradient can be given one")
        if not _is_like(gradient, tensor):
            gradient = own_copy(gradient, tensor, "a tensor's gradient")
    _core.set_gradient(tensor, gradient)


def move(tensor: Same, device: str) -> Same:
    """A copy on another device, whose gradient comes back."""
    moved = _core.copy_array(tensor, device)
    if _core.is_tracked(tensor) and _core.records_gradients():
        home = tensor._device

        def move_back(seeds: list[Any], saved: list[Tensor]) -> list[Any]:
            return [_core.copy_array(seeds[0], home)]

        _core.attach("to", move_back, [tensor], [moved], [])
    return cast(Same, moved)
