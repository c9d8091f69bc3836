"""locomp's Tensor, which holds one of Lanewise's, and the functions that make it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import lanewise as lw
from lanewise._arrays.protocols import call_torch, call_ufunc
from lanewise._arrays.tensor import read_nested
from lanewise._values.containers import is_array
from lanewise._values.errors import Error, LaunchError
from lanewise._values.lines import find_caller
from lanewise.compat._missing import describe_missing
from lanewise.compat.locomp._errors import rephrase
from lanewise.compat.locomp._hardware import device_of

HostArray = np.ndarray[Any, Any]


def _bits(array: HostArray) -> HostArray:
    return array.view(f"u{array.itemsize}")


class _Mirror:
    """The `data` of a tensor that is not in the host's memory."""

    def __init__(self, tensor: lw.Tensor) -> None:
        self.tensor = tensor
        self.array = tensor.numpy()
        self._as_sent = self.array.copy()

    def send(self) -> lw.Tensor:
        """Sends only what the host has changed, since a launch may have changed the rest."""
        changed = _bits(self.array) != _bits(self._as_sent)
        if changed.any():
            self.tensor[...] = np.where(changed, self.array, self.tensor.numpy())
            self._as_sent[...] = self.array
        return self.tensor

    def fetch(self) -> HostArray:
        self.array[...] = self._as_sent[...] = self.send().numpy()
        return self.array


class Tensor:
    """An array on a device. As the annotation of a kernel's parameter, it asks for any array."""

    # A launch finds the tensor in `_lanewise_tensor`, or else by way of `__getattr__`.
    __slots__ = ("__dict__", "__weakref__", "_lanewise_tensor", "_mirror")
    __module__ = "lanewise.compat.locomp"
    __array_priority__ = 1000
    __hash__ = object.__hash__

    def __init__(self, data: object) -> None:
        native = data if isinstance(data, lw.Tensor) else _copy(data, np.float32, None)
        self._lanewise_tensor: lw.Tensor = native
        self._mirror: _Mirror | None = None

    def __getattr__(self, name: str) -> Any:
        if name == "_lanewise_tensor":
            if self._mirror is None:
                raise LaunchError("the tensor has been freed", find_caller())
            return self._mirror.send()
        if name.startswith("_") or not hasattr(lw.Tensor, name):
            raise AttributeError(describe_missing("locomp.Tensor", name))
        found = getattr(self._lanewise_tensor, name)
        return on_tensors(found) if callable(found) else _wrap(found)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as NumPy spells it."""
        return self._lanewise_tensor.dtype.numpy

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._lanewise_tensor.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._lanewise_tensor.size

    @property
    def data(self) -> HostArray:
        """The elements. What is written to them reaches the next launch."""
        if self._mirror is None:
            if self._lanewise_tensor._is_on_host:
                return self._lanewise_tensor.numpy()
            self._mirror = _Mirror(self._lanewise_tensor)
            del self._lanewise_tensor
        return self._mirror.fetch()

    @data.setter
    def data(self, value: Any) -> None:
        native, array = self._lanewise_tensor, read_nested(value)
        if array.shape == native.shape:
            native[...] = array
            if self._mirror is not None:
                self._mirror.fetch()
        else:
            self._lanewise_tensor, self._mirror = _copy(array, None, native._device), None

    def numpy(self) -> HostArray:
        """Waits for the device, and gives a copy of the elements."""
        native = self._lanewise_tensor
        return native.numpy().copy() if native._is_on_host else native.numpy()

    def reshape(self, *shape: Any) -> Tensor:
        """A view, or a copy where the strides allow none. One extent may be -1."""
        return Tensor(self._lanewise_tensor.reshape(*shape))

    view = reshape

    def transpose(self, dim0: int = -2, dim1: int = -1) -> Tensor:
        """A view with two axes swapped, by default the last two."""
        return Tensor(self._lanewise_tensor.transpose(dim0, dim1))

    def contiguous(self) -> Tensor:
        """The tensor itself if its elements are in row-major order, and otherwise such a copy."""
        native = self._lanewise_tensor
        return self if native.is_contiguous() else Tensor(native.contiguous())

    def free(self) -> None:
        """Lets go of the memory, which is given back once no view or graph holds it."""
        self._mirror = None
        with contextlib.suppress(AttributeError):
            del self._lanewise_tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.asarray(self.data if copy is False else self.numpy(), dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **keywords: Any
    ) -> Any:
        if "out" in keywords:
            keywords["out"] = tuple(map(unwrap, keywords["out"]))
        return on_tensors(call_ufunc)(ufunc, method, tuple(map(unwrap, inputs)), keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, arguments: Sequence[Any] = (), keywords: object = None
    ) -> Any:
        return on_tensors(call_torch)(function, tuple(map(unwrap, arguments)), keywords)

    def __iter__(self) -> Iterator[Tensor]:
        return map(Tensor, self._lanewise_tensor)

    def __reduce__(self) -> tuple[object, ...]:
        return Tensor, (self._lanewise_tensor,), self.__dict__

    def __repr__(self) -> str:
        try:
            return f"locomp.Tensor(shape={self.shape}, dtype={self.dtype})"
        except LaunchError:
            return "locomp.Tensor(freed)"


def unwrap(value: Any) -> Any:
    return value._lanewise_tensor if isinstance(value, Tensor) else value


def _wrap(value: object) -> Any:
    return Tensor(value) if isinstance(value, lw.Tensor) else value


def on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of Lanewise's functions, as it takes and gives locomp's tensors."""

    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def call(*arguments: object, **keywords: object) -> Any:
        named = {name: unwrap(value) for name, value in keywords.items()}
        try:
            return _wrap(function(*map(unwrap, arguments), **named))
        except Error as error:
            raise rephrase(error) from None

    return call


def _in_place(name: str) -> Callable[[Tensor, object], Tensor]:
    def update(self: Tensor, other: object) -> Tensor:
        getattr(self._lanewise_tensor, name)(unwrap(other))
        return self

    return update


def _add_operators() -> None:
    binary = "add sub mul truediv floordiv mod matmul and or xor lshift rshift pow".split()
    others = "eq ne lt le gt ge neg pos abs invert bool int float len getitem setitem".split()
    for stem in (*binary, *(f"r{each}" for each in binary), *others, "dlpack", "dlpack_device"):
        setattr(Tensor, f"__{stem}__", on_tensors(getattr(lw.Tensor, f"__{stem}__")))
    for stem in binary:
        setattr(Tensor, f"__i{stem}__", _in_place(f"__i{stem}__"))


_add_operators()


def _copy(data: Any, dtype: object, device: str | None) -> lw.Tensor:
    data = unwrap(data)
    if isinstance(data, np.ndarray) and data.dtype == np.float64:
        dtype = np.float32
    elif is_array(data):
        dtype = None
    return lw.tensor(data, dtype, device)


def tensor(data: object, dtype: object = np.float32, backend: str | None = "auto") -> Tensor:
    """A copy. An array keeps its dtype, but float64 becomes float32. `dtype` applies to lists."""
    return Tensor(_copy(data, dtype, device_of(backend)))


def zeros(shape: Any, dtype: object = np.float32, backend: str | None = "auto") -> Tensor:
    """A tensor of zeros. The shape may be an int."""
    return Tensor(lw.zeros(shape, dtype, device_of(backend)))


def empty(shape: Any, dtype: object = np.float32, backend: str | None = "auto") -> Tensor:
    """The same as `zeros`, since programs come to rely on a GPU's fresh buffers being clear."""
    return zeros(shape, dtype, backend)


def ones(shape: Any, dtype: object = np.float32, backend: str | None = "auto") -> Tensor:
    """A tensor of ones. The shape may be an int."""
    return Tensor(lw.ones(shape, dtype, device_of(backend)))
