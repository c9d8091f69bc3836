"""`pypto.frontend`."""

from lanewise.compat.pypto._kernel import jit

__all__ = ["jit"]
