"""`kohakuaccel.lang.kernel`."""

import typing as _typing

from lanewise._values.errors import Error as _Error
from lanewise.compat._missing import refuse_missing as _refuse_missing


class KernelError(_Error, ValueError, RuntimeError):
    """An operation cannot take its operands."""


if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_missing(__name__)
