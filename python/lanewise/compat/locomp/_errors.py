"""Lanewise's errors, under locomp's class and in locomp's words."""

from __future__ import annotations

import re
from typing import Any

from lanewise._values.errors import CompileError, Error, KernelAssertionError

_NATIVE_NAME = re.compile(r"\blanewise\.compat\.locomp\b|\b(?:lw|lanewise)(?=\.\w)")


class LocompKernelError(CompileError):
    """A kernel cannot be compiled. Most are also a NameError, a TypeError or the like."""

    __module__ = "lanewise.compat.locomp"

    def __reduce__(self) -> tuple[Any, ...]:
        return LocompKernelError, *super().__reduce__()[1:]


_classes: dict[type[Error], type[Error]] = {CompileError: LocompKernelError}


def _class_for(kind: type[Error]) -> type[Error]:
    if not issubclass(kind, CompileError) or issubclass(kind, LocompKernelError):
        return kind
    if kind not in _classes:
        bases = LocompKernelError, kind
        _classes[kind] = type(LocompKernelError.__name__, bases, {"__module__": "locomp"})
    return _classes[kind]


def _reword(text: str) -> str:
    return _NATIVE_NAME.sub("locomp", text).replace("Lanewise's built-ins", "locomp's built-ins")


def rephrase(error: BaseException) -> BaseException:
    """The error as a locomp program should meet it. It is the same object if nothing changes."""
    if not isinstance(error, Error):
        return error
    kind = _class_for(type(error))
    # An assertion's message is the user's own.
    cause = error.cause if isinstance(error, KernelAssertionError) else _reword(error.cause)
    mend = _reword(error.mend)
    if (kind, cause, mend) == (type(error), error.cause, error.mend):
        return error
    rephrased = kind(cause, mend=mend)
    rephrased._calls = error._calls
    rephrased._locate(error._span, error.kernel)
    return rephrased
