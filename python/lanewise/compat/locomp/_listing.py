"""A kernel's text, before any launch has said what its arguments are."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise._reader import (
    MISSING,
    Argument,
    Constant,
    Parameter,
    ScalarType,
    TensorType,
    Translation,
)
from lanewise._values.dtypes import Float32
from lanewise._values.errors import CompileError

_SCALARS: dict[str, type] = {"constexpr": int, "int": int, "float": float, "bool": bool}
_PLACEHOLDER = 32
_THREADS = 256
_THREAD_OPS = ("local_id", "group_size", "simd_", "shared_array", "matrix_", "barrier", "group_")


def _general_argument(parameter: Parameter) -> Argument:
    if parameter.kind in _SCALARS:
        return ScalarType(_SCALARS[parameter.kind])
    return TensorType(parameter.dtype or Float32, 1)


class Listing:
    """The kernel with constexprs as `int` parameters, and tensors as Float32.

    A constexpr that the kernel needs at compile time takes its default, or else a placeholder.
    """

    def __init__(
        self, parameters: Sequence[Parameter], read: Callable[[list[Argument]], Translation]
    ) -> None:
        general = list(map(_general_argument, parameters))
        self._note = ""
        try:
            self._function = read(general).function
            return
        except CompileError:
            arguments = [
                Constant(_PLACEHOLDER if each.default is MISSING else each.default)
                if each.kind == "constexpr"
                else argument
                for each, argument in zip(parameters, general, strict=True)
            ]
        self._function = read(arguments).function
        for position, fixed in enumerate(arguments):
            if not isinstance(fixed, Constant):
                continue
            trial = [*arguments[:position], general[position], *arguments[position + 1 :]]
            try:
                self._function = read(trial).function
                arguments[position] = general[position]
            except CompileError:
                self._note += f"// Shown for {parameters[position].name} = {fixed.value!r}.\n"

    def dump(self) -> str:
        """Lanewise's IR."""
        return self._note + self._function.text()

    def metal(self) -> str:
        """Metal source, for programs of 256 threads if the kernel knows of threads."""
        text = self._function.text()
        threads = _THREADS if any(f" {op}" in text for op in _THREAD_OPS) else 1
        return self._note + self._function.gpu_source("metal", threads, True)

    __str__ = dump
