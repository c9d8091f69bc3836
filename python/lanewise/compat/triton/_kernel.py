"""The native kernel behind a `@triton.jit` function, for one layout of its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lanewise._launch.kernel import Kernel
from lanewise._reader import (
    MISSING,
    Argument,
    Constant,
    Definition,
    Parameter,
    TensorType,
    Translation,
    read,
)
from lanewise._reader.names import adopt
from lanewise._reader.state import Reader
from lanewise._reader.values import Buffer, Number
from lanewise._values.dtypes import BY_CODE, Bool, Int64
from lanewise.compat.triton import _dialect
from lanewise.compat.triton._arguments import PLAIN, KernelParam, Layout
from lanewise.compat.triton.language import core as tl
from lanewise.compat.triton.language._casts import convert
from lanewise.compat.triton.language._reading import Reading, View, begin, current
from lanewise.compat.triton.language._tensor import Pointer, tensor
from lanewise.compat.triton.language._types import OF_NATIVE

_WEAK_FLOAT = len(BY_CODE)


class Form(NamedTuple):
    """All that a native kernel is made for, besides its function."""

    layouts: tuple[Layout, ...]
    views: tuple[View, ...] = ()
    """They follow the plain arguments."""
    checks_assertions: bool = True
    is_strict: bool = False


class _Definition(Definition):
    def __init__(self, function: object, parameters: Sequence[Parameter]) -> None:
        self._given = tuple(parameters)
        super().__init__(function)

    def _read_parameters(self) -> tuple[Parameter, ...]:
        return self._given


class _Binder(_dialect.TritonDialect):
    def __init__(self, kernel: NativeKernel) -> None:
        self._params, self._form = kernel._params, kernel._form
        self._names = [each.name for each in kernel._definition.parameters]

    def _declare(self, reader: Reader, name: str, argument: Argument) -> Any:
        if isinstance(argument, Constant):
            reader.constexprs.append(argument.value)
            return adopt(reader, argument.value)
        if not isinstance(argument, TensorType):
            code = {bool: Bool._code, int: Int64._code, float: _WEAK_FLOAT}[argument.type]
            return reader.build.add_parameter(name, code, False)
        shown = f"the storage of {name}" if argument.rank else name
        value = reader.build.add_parameter(shown, argument.dtype._code, True)
        reader.buffers.append(Buffer(value, name, argument.dtype, None, len(reader.buffers)))
        return reader.buffers[-1]

    def _assemble(self, layout: Layout, plain: Iterator[Any], param: KernelParam | None) -> Any:
        if isinstance(layout.maker, type) and layout.maker is not tl.constexpr:
            parts = [self._assemble(each, plain, None) for each in layout.parts]
            if layout.maker is tl.tensor_descriptor:
                return tl.make_tensor_descriptor(*parts)
            return tuple.__new__(layout.maker, parts)
        argument, value, offset = next(plain)
        if isinstance(argument, Constant):
            return value
        if isinstance(argument, TensorType):
            element = layout.maker or OF_NATIVE[argument.dtype]
            kind = tl.pointer_type(element, const=param is not None and param.is_const)
            return Pointer(offset, kind, (value,), value.number)
        asked = param and param.scalar_type
        own = tl.int1 if argument.type is bool else OF_NATIVE[argument.dtype or Int64]
        if argument.type is float:
            own = tl.float64 if asked is tl.float64 else tl.float32
        raw = value if own is tl.int32 else current().reader.build.cast(value, own._stored._code)
        return convert(tensor(raw, own), asked or own)

    def bind(self, reader: Reader, arguments: Sequence[Argument]) -> Mapping[str, object]:
        reading, build = current(), reader.build
        reading.reader = reader
        named = list(zip(self._names, arguments, strict=True))
        values = [self._declare(reader, *each) for each in named]
        offsets: list[Number] = [
            build.add_parameter(f"{name}_offset", Int64._code, False)
            if isinstance(argument, TensorType) and argument.rank
            else 0
            for name, argument in named
        ]
        count = len(values) - len(self._form.views)
        for at, value in enumerate(values[:count]):
            if isinstance(value, Buffer):
                reading.positions[value], reading.views[at, value.dtype] = at, value
        for (at, dtype), value in zip(self._form.views, values[count:], strict=True):
            if isinstance(values[at], Buffer) and dtype is None:
                before = build.apply("mul", offsets[at], values[at].dtype.itemsize)
                reading.views[at, None] = build.apply("sub", value, before)
            elif isinstance(values[at], Buffer):
                reading.positions[reading.views.setdefault((at, dtype), value)] = at
        plain = zip(arguments, values, offsets, strict=True)
        pairs = zip(self._params, self._form.layouts, strict=True)
        return {param.name: self._assemble(layout, plain, param) for param, layout in pairs}


class NativeKernel(Kernel):
    _allows_unread_axes = True

    def __init__(self, function: object, params: Sequence[KernelParam], form: Form) -> None:
        parameters: list[Parameter] = []
        constant_if_one = []
        for param, layout in zip(params, form.layouts, strict=True):
            has_default = param.has_default and not layout.parts
            for each in layout.parameters(param.name, param.default if has_default else MISSING):
                if each.kind == "any" and (param.is_constant_if_one or layout != PLAIN):
                    constant_if_one.append(len(parameters))
                parameters.append(each)
        for at, dtype in form.views:
            name = f"{parameters[at].name} as {dtype or 'an address'}"
            parameters.append(Parameter(name, "any", dtype, MISSING, False, True))
        math: Any = "strict" if form.is_strict else "fast"
        super().__init__(_Definition(function, parameters), math, "check")
        self._params, self._form = params, form
        self._pass_pointers(constant_if_one)

    def _read_as_given(self, arguments: list[Argument]) -> Translation:
        own = self._definition.own_dependencies()
        with begin(Reading(_dialect.call, self._form.checks_assertions)):
            made = read(self._definition, arguments, self._math, self._bounds, _Binder(self))
        return made._replace(dependencies=made.dependencies + own)
