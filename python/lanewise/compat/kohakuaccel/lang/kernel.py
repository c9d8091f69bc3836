"""`kohakuaccel.lang.kernel`."""

from lanewise._values.errors import Error as _Error


class KernelError(_Error, ValueError, RuntimeError):
    """An operation cannot take its operands."""
