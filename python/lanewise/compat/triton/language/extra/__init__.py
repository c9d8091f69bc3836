"""`tl.extra`: the vendors' libraries."""

from lanewise.compat.triton.language.extra import cuda, intel, libdevice

__all__ = ["cuda", "intel", "libdevice"]
