"""Tensors: arrays that live on a device."""

from __future__ import annotations

import contextvars
import operator
import sys
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, SupportsIndex, cast, overload

import numpy as np

from lanewise import _core
from lanewise._arrays import elementwise, escapes, protocols, tape
from lanewise._arrays.methods import ArrayMethods, has_array_index
from lanewise._values.device import Device, device_name
from lanewise._values.dtypes import BY_CODE, OF_ML_DTYPES, DType, is_integer
from lanewise._values.subclasses import refuse_hidden_meaning

if TYPE_CHECKING:
    from lanewise._arrays.annotations import ArrayType

Shape = SupportsIndex | Sequence[SupportsIndex]

_DLPACK_HOST = (1, 0)
_DLPACK_UNSHARED = (4, 8)  # OpenCL and Metal.
_is_reading_list = contextvars.ContextVar("is_reading_list", default=False)


def as_shape(shape: Any) -> list[int]:
    """The extents of a shape, or of a lone extent."""
    try:
        many = isinstance(shape, Sequence) or (isinstance(shape, np.ndarray) and shape.ndim > 0)
        extents = [operator.index(extent) for extent in (shape if many else (shape,))]
    except TypeError:
        raise TypeError(f"a shape is an int or a tuple of ints, not {shape!r}") from None
    if any(extent >= 2**63 for extent in extents):
        raise MemoryError("no tensor can have an extent of 2**63 or more")
    if any(extent < -(2**63) for extent in extents):
        raise ValueError("a shape has a negative extent")
    return extents


def read_nested(data: object) -> np.ndarray[Any, Any]:
    """`np.asarray`, but a Tensor in a list may not lose its gradient, nor an array its mask."""
    refuse_hidden_meaning(data)
    token = _is_reading_list.set(isinstance(data, list | tuple))
    try:
        return np.asarray(data)
    finally:
        _is_reading_list.reset(token)


def refuse_copy_in_graph(source: object) -> None:
    """The host would copy it once, and each run of the graph would miss its later elements."""
    if hasattr(source, "__dlpack__"):
        _core.refuse_while_recording("a copy of an array by the host")


def host_array(data: object, dtype: DType) -> object:
    """Numbers, nested lists or any array, as an array of `dtype` that the core can read."""
    if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__"):
        shared = data if isinstance(data, Tensor) else _core.share_array(data, "cpu")
        if shared.dtype is dtype:
            return shared
        data = shared._elements()
    if isinstance(data, np.ndarray):
        _core.sync("cpu")  # A queued launch may be writing it.
    # NumPy would parse strings, drop imaginary parts and turn None into NaN.
    found = read_nested(data)
    if found.dtype.kind in "cSU" or (found.dtype.kind == "O" and None in found):
        raise TypeError(f"cannot make elements of {dtype} from {data!r:.80}")
    return np.require(np.asarray(data, dtype.numpy), requirements="A")


class _NumpyExport:
    """Describes a tensor to NumPy, and keeps it alive as the base of the array."""

    def __init__(self, tensor: Tensor, is_for_user: bool) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor._host_address(is_for_user), tensor._read_only),
            "shape": tensor.shape,
            "strides": tuple(stride * tensor.itemsize for stride in tensor._strides),
            "typestr": f"=u{tensor.itemsize}"
            if tensor.dtype in OF_ML_DTYPES
            else tensor.dtype.numpy.str,
        }


class Tensor(_core.Tensor, ArrayMethods):
    """An array on a device. As the annotation of a kernel's parameter, it asks for any array."""

    __slots__ = ("__weakref__",)
    __module__ = "lanewise"
    __hash__ = object.__hash__
    __array_priority__ = 1000  # So that the operators of NumPy's subclasses leave it to ours.

    def __class_getitem__(cls, subscript: object) -> ArrayType:
        """`Tensor[dtype, axis, ...]` annotates a fused function's parameter."""
        from lanewise._arrays.annotations import array_type

        return array_type(subscript)

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise TypeError(
            "make a Tensor with lw.tensor(data), lw.from_dlpack(array) or lw.empty(shape)"
        )

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return BY_CODE[self._dtype]

    @property
    def device(self) -> Device:
        """Where the tensor lives, and so where launches on it run."""
        return Device(self._device)

    @property
    def requires_grad(self) -> bool:
        """Whether the tape records what is done with it. Setting it makes the tensor a leaf."""
        return _core.is_tracked(self)

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        tape.set_requires_grad(self, value)

    @property
    def grad(self) -> Tensor | None:
        """The sum of what `backward` has found for a leaf so far, or None."""
        return _core.get_gradient(self)

    @grad.setter
    def grad(self, value: Any) -> None:
        tape.set_gradient(self, value)

    def backward(self, gradient: object = None, retain_graph: bool = False) -> None:
        """Adds this scalar's gradient to `.grad` of each leaf that it depends on.

        A tensor of another size needs its own `gradient`. The pass frees the tape behind it, unless
        `retain_graph` is true.
        """
        tape.backward(self, gradient, retain_graph)

    def detach(self) -> Tensor:
        """The same memory, as a tensor through which no gradient flows."""
        tracer = _core.current_tracer()
        if tracer is not None:
            return cast(Tensor, tracer.stand_in(self).detach())
        return _core.detach(self)

    def numpy(self) -> np.ndarray[Any, Any]:
        """Waits for queued launches, and gives the elements as a NumPy array.

        It shares the tensor's memory if that is the host's. From a GPU it is a copy.
        """
        _core.note_escape(self, is_explicit=True)
        return self._elements(is_for_user=True)

    def _elements(self, is_for_user: bool = False) -> np.ndarray[Any, Any]:
        """Unless it is for the user, the caller only reads it."""
        if not self._is_on_host:
            copy = np.empty(self.shape, self.dtype.numpy)
            self._fetch(copy)
            return copy
        array = np.asarray(_NumpyExport(self, is_for_user))
        return array.view(self.dtype.numpy) if self.dtype in OF_ML_DTYPES else array

    def item(self) -> Any:
        """The only element, as a Python number."""
        _core.note_escape(self, is_explicit=True)
        return self._only_element()

    def _only_element(self) -> Any:
        tracer = _core.current_tracer()
        if tracer is not None:
            return tracer.stand_in(self).item()
        if self.size != 1:
            raise ValueError(f"needs a tensor of one element, but its shape is {self.shape}")
        return self._elements().item()

    def to(self, device: str | Device) -> Tensor:
        """The tensor itself if it is on that device, and otherwise a copy there."""
        name = device_name(device)
        if name == self._device:
            return self
        refuse_copy_in_graph(self)
        return tape.move(self, name)

    def to_device(self, device: str | Device, /, *, stream: None = None) -> Tensor:
        """The array API's name for `to`."""
        return self.to(device)

    def contiguous(self) -> Tensor:
        """The tensor itself if its elements are in row-major order, and otherwise such a copy."""
        return self if self.is_contiguous() else cast(Tensor, +self)

    def reshape(self, *shape: Shape) -> Tensor:
        """A view, or a copy where the strides allow none. One extent may be -1."""
        tracer = _core.current_tracer()
        if tracer is not None:
            return cast(Tensor, tracer.stand_in(self).reshape(*shape))
        extents = as_shape(shape[0] if len(shape) == 1 else shape)
        view = self._reshape(extents)
        return self.contiguous().reshape(extents) if view is None else view

    def _permuted(self, order: list[int]) -> Tensor:
        tracer = _core.current_tracer()
        return self._permute(order) if tracer is None else tracer.stand_in(self)._permuted(order)

    @overload
    def __getitem__(self, key: slice) -> Tensor: ...
    @overload
    def __getitem__(self, key: object) -> Any: ...
    def __getitem__(self, key: object) -> Any:
        """A view, or with arrays for indices, a copy. In a kernel it is an element."""
        tracer = _core.current_tracer()
        if tracer is not None:
            return tracer.stand_in(self)[key]
        if has_array_index(key):
            return _core.hooks.operations.read(self, key)
        view, axis = self, 0
        for index in _spell_out(key, self.ndim):
            if index is None:
                view = view._unsqueeze(axis)
            elif isinstance(index, slice):
                chosen = range(view.shape[axis])[index]
                step = chosen.step if len(chosen) > 1 else 1
                view = view._slice(axis, chosen.start, len(chosen), step)
            else:
                position = _position(index, view.shape[axis])
                view = view._slice(axis, position, 1, 1)._squeeze(axis)
                continue
            axis += 1
        return view

    def __setitem__(self, key: object, value: object) -> None:
        tracer = _core.current_tracer()
        if tracer is not None:
            tracer.stand_in(self)[key] = value
            return
        if has_array_index(key):
            _core.hooks.operations.write(self, key, value)
            return
        target = self[key]
        if isinstance(value, Tensor):
            # `x[i] += y` ends by assigning a view to itself.
            if not target._is_same_view(value) or target.requires_grad != value.requires_grad:
                elementwise.assign(target, value)
        elif isinstance(value, int | float):
            elementwise.assign(target, value)
        elif tape.is_recorded_by_torch(value):
            elementwise.assign(target, value)
        elif target.requires_grad:
            elementwise.assign(target, host_array(value, self.dtype))
        else:
            refuse_copy_in_graph(value)
            target._assign(host_array(value, self.dtype))

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __index__(self) -> int:
        if self.ndim > 0 or not is_integer(self.dtype):
            raise TypeError(f"a tensor of {self.dtype} and shape {self.shape} is not an int")
        return int(self)

    def __float__(self) -> float:
        number = float(self._only_element())
        self._note_conversion(sys._getframe().f_back)
        return number

    def _note_conversion(self, caller: FrameType | None) -> None:
        if protocols.is_recorded(self):
            _core.note_escape(self, is_explicit=escapes.is_explicit(caller, self))

    def __format__(self, specification: str) -> str:
        if not specification and self.ndim > 0:
            return str(self)
        if self.size != 1:
            cause = f"the format '{specification}' needs a tensor of one element"
            raise TypeError(f"{cause}, but its shape is {self.shape}")
        return format(self._elements().item(), specification)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if _is_reading_list.get() and protocols.is_recorded(self):
            tape.refuse(
                "no gradient can flow through a list of tensors",
                "Join them with lw.stack, or detach them.",
            )
        if copy is False and not self._is_on_host:
            raise ValueError(f"NumPy cannot see a tensor on '{self._device}' without a copy")
        self._note_conversion(sys._getframe().f_back)
        array = self._elements(is_for_user=True)
        if dtype is None or array.dtype == dtype:
            return array.copy() if copy and self._is_on_host else array
        if copy is False:
            raise ValueError(f"a tensor of {self.dtype} cannot become {dtype} without a copy")
        return array.astype(dtype)

    def __array_function__(
        self, function: Any, types: object, arguments: object, keywords: object
    ) -> object:
        return protocols.call_function(function, arguments, keywords)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **keywords: object
    ) -> object:
        return protocols.call_ufunc(ufunc, method, inputs, keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, arguments: Sequence[Any] = (), keywords: object = None
    ) -> object:
        return protocols.call_torch(function, arguments, keywords)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        is_versioned = max_version is not None and max_version[0] >= 1
        home = self._dlpack_device()
        wanted = home if dl_device is None else tuple(dl_device)
        if wanted == _DLPACK_HOST and stream not in (None, -1):
            raise BufferError("the host's memory has no streams")
        if wanted != home and (wanted != _DLPACK_HOST or copy is False):
            raise BufferError(f"the tensor is on DLPack's device {home}, and not on {wanted}")
        if protocols.is_recorded(self):
            _core.note_escape(self, is_explicit=escapes.asks_for_dlpack(sys._getframe().f_back))
        # Whatever the consumer's stream, the tensor's launches have finished by then.
        if wanted[0] in _DLPACK_UNSHARED:
            cause = f"no other library can share the memory of device '{self._device}'"
            raise BufferError(f'{cause}. Pass a copy: x.to("cpu").')
        if wanted == home and not copy:
            if self._read_only and not is_versioned:
                raise BufferError("sharing a read-only tensor needs DLPack 1.0 or later")
            return self._export(is_versioned, False)
        place = self._device if wanted == home and not self._is_on_host else "cpu"
        return _core.copy_array(self, place)._export(is_versioned, True)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._dlpack_device()

    def __copy__(self) -> Tensor:
        refuse_copy_in_graph(self)
        return tape.duplicate(self)

    def __deepcopy__(self, copies: object) -> Tensor:
        return self.__copy__()

    def __reduce__(self) -> tuple[object, ...]:
        return _core.hooks.describe_tensor(self)

    def __repr__(self) -> str:
        elements = np.array2string(self._elements(), separator=", ", prefix="tensor(")
        is_abridged = self.size == 0 or "..." in elements
        shape = f", shape={self.shape}" if is_abridged else ""
        tracked = ", requires_grad=True" if self.requires_grad else ""
        return f"tensor({elements}{shape}, dtype={self.dtype}, device={self._device!r}{tracked})"


def _position(index: Any, extent: int) -> int:
    try:
        position = operator.index(index)
    except TypeError:
        position = None
    if position is None:
        kind = type(index).__name__
        raise TypeError(f"a tensor's index is an int, a slice, an array, ... or None, not a {kind}")
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is outside an axis of extent {extent}")
    return position % extent


def _spell_out(key: object, rank: int) -> list[object]:
    """The indices of a subscript, with slices in place of its `...`."""
    indices = list(key) if isinstance(key, tuple) else [key]
    gaps = [position for position, index in enumerate(indices) if index is ...]
    named = sum(index is not None for index in indices) - len(gaps)
    if len(gaps) > 1:
        raise IndexError("a subscript can have only one ...")
    if named > rank:
        raise IndexError(f"{named} indices are too many for a tensor with {rank} axes")
    for position in gaps:
        indices[position : position + 1] = [slice(None)] * (rank - named)
    return indices
