"""The package that holds the error of the KohakuTPU alias."""

import typing as _typing

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakuaccel import lang as lang

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_missing(__name__)
