"""What a launch needs of PyTorch. It is imported only once a PyTorch tensor has been seen."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from lanewise._arrays import tape
from lanewise._values.errors import LaunchError
from lanewise._values.lines import find_user_line

_torch: Any = sys.modules["torch"]


def _find_version_bumper() -> Callable[[tuple[object, ...]], None]:
    # The public function wraps this native one in Python, and both took one tensor before 2.5.
    native: Callable[[tuple[object, ...]], None] = _torch._C._increment_version
    try:
        native(())
    except TypeError:
        return lambda tensors: _torch.autograd.graph.increment_version(*tensors)
    return native


def _find_native(symbol: str) -> int:
    """The address of one of PyTorch's functions, or 0 in a release without it."""
    function = getattr(ctypes.CDLL(_torch._C.__file__), symbol, None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


# The last two say whether a tracer's dispatch key is on, which spares a launch `refuse_tracer`.
native_functions = (
    *(
        _find_native(f"aoti_torch_get_{name}")
        for name in ("storage_size", "storage_offset", "data_ptr")
    ),
    _find_native("_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"),
    [int(_torch._C._parse_dispatch_key(name)) for name in ("Tracer", "Python", "PreDispatch")],
)
is_negated: Callable[[object], bool] = _torch.Tensor.is_neg
bump_versions = _find_version_bumper()
untyped_storage: Callable[[object], object] = _torch.Tensor.untyped_storage
storage_address: Callable[[object], int] = _torch.UntypedStorage.data_ptr
storage_bytes: Callable[[object], int] = _torch.UntypedStorage.nbytes
is_shared: Callable[[object], bool] = _torch.UntypedStorage.is_shared


@functools.lru_cache(maxsize=256)
def find_hidden_meaning(kind: Any) -> str | None:
    """What an error calls a tensor of this class, or None if it may be read as a plain one."""
    if kind.__torch_dispatch__ is _torch.Tensor.__torch_dispatch__:
        return None
    return f"a {kind.__name__}, which has its own arithmetic"


def is_transformed(tensor: object) -> bool:
    """Whether it belongs to a transform of `torch.func`, such as `vmap`."""
    return bool(_torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def _refuse_transform() -> NoReturn:
    tape.refuse(
        "Lanewise cannot take part in this transform of torch.func",
        "Use backward() or torch.autograd.grad, and give the function the whole batch.",
    )


def refuse_derivative(tensor: object) -> None:
    """Refuses a tensor that is being differentiated by anything but PyTorch's own graph."""
    functorch = _torch._C._functorch
    while is_transformed(tensor):
        if functorch.is_gradtrackingtensor(tensor):
            _refuse_transform()
        tensor = functorch.get_unwrapped(tensor)
    if _torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        tape.refuse(
            "a PyTorch tensor carries a tangent, but Lanewise has no forward mode",
            "Use reverse mode: backward() or torch.autograd.grad.",
        )


def refuse_transformed(tensor: object) -> None:
    """Refuses a tensor whose derivative or batch a launch would drop."""
    if is_transformed(tensor):
        _refuse_transform()
    if _torch._C._functorch.is_legacy_batchedtensor(tensor):
        tape.refuse(
            "Lanewise cannot take a batch of gradients in one backward pass",
            "Leave out vectorize=True or is_grads_batched=True.",
        )
    refuse_derivative(tensor)


def refuse_tracer() -> None:
    """Refuses to work while PyTorch records a program, which would lack that work."""
    # The JIT keeps an `autograd.Function` whole. Only there is forward mode off outside inference.
    is_kept = not _torch._C._is_fwd_grad_enabled() and not _torch.is_inference_mode_enabled()
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if (_torch._C._is_tracing() and not is_kept) or (proxies and proxies.get_proxy_mode()):
        raise LaunchError(
            "PyTorch is tracing, and its trace would leave out what Lanewise does with this tensor",
            find_user_line(),
            "Register the function or the kernel with lw.torch.op, and call that.",
        )


def detach(tensor: Any) -> object:
    """Unseen by any mode that is tracing, to which the tensor may be a stranger."""
    with _torch._C._DisableTorchDispatch():
        return tensor.detach()


def alias_storage(storage: Any) -> object:
    """A storage that points to the same memory, owns none, and can change places with this one.

    PyTorch before 2.12 has no such exchange. There the storage is made fixed in size for good, as
    `Tensor.numpy` makes it, and the result is None.
    """
    if hasattr(storage, "_swap_data_ptr_"):
        address, size = storage.data_ptr(), storage.nbytes()
        return _torch._C._construct_storage_from_data_pointer(address, storage.device, size)
    _torch.empty(0, dtype=_torch.uint8, device="cpu").set_(storage).numpy()
    return None
