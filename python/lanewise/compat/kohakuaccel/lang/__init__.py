"""`kohakuaccel.lang`."""

import typing as _typing

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakuaccel.lang import kernel as kernel

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_missing(__name__)
