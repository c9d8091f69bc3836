"""The arguments that a native launch cannot take as they are: tuples, descriptors and wrappers.

Each becomes some plain arguments, and a layout that tells the reader how to put them together.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lanewise._arrays.tensor import Tensor
from lanewise._reader import MISSING, Parameter
from lanewise._values.containers import is_array
from lanewise._values.dtypes import find_dtype
from lanewise._values.errors import LaunchError
from lanewise._values.lines import find_caller
from lanewise.compat.triton.language import core as tl
from lanewise.compat.triton.language._types import OF_NATIVE
from lanewise.compat.triton.tools.tensor_descriptor import TensorDescriptor

_SHORT_NAMES = {"float": "fp32", "bool": "int1", "i1": "int1", "u1": "int1"}
_OTHER_FLOAT8 = {"torch.float8_e4m3fnuz": tl.float8e4b8, "torch.float8_e5m2fnuz": tl.float8e5b16}


class KernelParam:
    """A parameter of a `@triton.jit` function."""

    def __init__(self, num: int, parameter: inspect.Parameter, *unspecialized: bool) -> None:
        self.num, self.name, self.default = num, parameter.name, parameter.default
        self.do_not_specialize, self.do_not_specialize_on_alignment = unspecialized
        self.has_default = parameter.default is not parameter.empty
        given = parameter.annotation
        text = given.__name__ if isinstance(given, type) else str(given)
        self.annotation = "" if given is parameter.empty else text.rpartition(".")[2]
        self.is_constexpr = "constexpr" in text
        self.is_const = not self.is_constexpr and "const" in text

    @property
    def scalar_type(self) -> tl.dtype | None:
        """The one that it is annotated with."""
        name = _SHORT_NAMES.get(self.annotation, self.annotation)
        name = name.replace("bfloat", "bf").replace("float", "fp")
        if name[1:].isdigit():
            name = {"i": "int", "u": "uint"}.get(name[0], "") + name[1:]
        return tl.dtype(name) if tl.dtype.is_dtype(name) else None

    @property
    def is_constant_if_one(self) -> bool:
        is_typed = self.scalar_type is not None or self.annotation == "int"
        return not (self.do_not_specialize or self.is_constexpr or is_typed)


class TensorWrapper:
    """A tensor whose memory a kernel reads as another type."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base, self.dtype = base, dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "base"), name)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    return TensorWrapper(tensor.base if isinstance(tensor, TensorWrapper) else tensor, dtype)


class MockTensor:
    """Stands for a tensor of some type, where a kernel is only compiled."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, dtype: Any, shape: Any = None) -> None:
        self.dtype, self.shape = dtype, shape or [1]

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        return MockTensor(arg) if type(arg).__module__ == "torch" and find_dtype(arg) else arg


class Layout(NamedTuple):
    """How an argument is made of plain ones. With no `maker` it is one itself."""

    maker: Any = None
    """A tuple's class, `tl.tensor_descriptor`, `tl.constexpr`, or the type of a wrapped tensor."""
    parts: tuple[Layout, ...] = ()

    def parameters(self, name: str, default: object = MISSING) -> Iterator[Parameter]:
        if self.maker is None or self.maker is tl.constexpr:
            kind: Any = "any" if self.maker is None else "constexpr"
            yield Parameter(name, kind, None, default, False)
        elif isinstance(self.maker, tl.dtype):
            yield Parameter(name, "tensor", self.maker._stored, default, False, True)
        for at, part in enumerate(self.parts):
            yield from part.parameters(f"{name}[{at}]")


PLAIN, CONSTANT = Layout(), Layout(tl.constexpr)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if type(value) is list else value


def flatten(value: Any, is_constexpr: bool, plain: list[Any]) -> Layout:
    """Adds the plain arguments to the list."""
    if is_constexpr or isinstance(value, tl.constexpr):
        plain.append(_frozen(value))
        return CONSTANT
    if isinstance(value, TensorDescriptor):
        fields = value.base, tuple(value.shape), tuple(value.strides)
        fixed = map(tl.constexpr, (tuple(value.block_shape), value.padding))
        return Layout(tl.tensor_descriptor, flatten((*fields, *fixed), False, plain).parts)
    if isinstance(value, tuple | list):
        maker = type(value) if hasattr(value, "_fields") else tuple
        return Layout(maker, tuple(flatten(each, False, plain) for each in value))
    if isinstance(value, MockTensor):
        value = TensorWrapper(np.zeros(1, np.int64), value.dtype)
    if kind := _OTHER_FLOAT8.get(str(getattr(value, "dtype", ""))):
        import torch

        value = TensorWrapper(value.view(torch.uint8), kind)
    if isinstance(value, TensorWrapper):
        plain.append(value.base)
        native = find_dtype(value.dtype)
        kind = value.dtype if native is None else OF_NATIVE[native]
        if address_of(value.base) % kind._stored.itemsize:
            raise LaunchError(f"a tensor is not aligned to be read as {kind}", find_caller())
        return Layout(kind)
    plain.append(value)
    is_symbolic = isinstance(value, str | tl.dtype) or callable(value)
    return CONSTANT if is_symbolic and not is_array(value) else PLAIN


def address_of(tensor: Any) -> int:
    if isinstance(tensor, Tensor):
        return tensor._host_address(False)
    return int(tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor.data_ptr())
