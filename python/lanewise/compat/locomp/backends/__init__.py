"""locomp's runtimes."""

from lanewise.compat.locomp.backends import metal_runtime

__all__ = ["metal_runtime"]
