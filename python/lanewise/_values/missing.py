"""Stands for a default that is not given, and for a name that a namespace does not hold."""

from typing import Final

MISSING: Final = object()
