"""The package that holds the error of the KohakuTPU alias."""

from lanewise.compat._missing import refuse_missing as _refuse_missing
from lanewise.compat.kohakuaccel import lang as lang

_refuse_missing(__name__)
