"""The base of Triton's errors is that of Lanewise's."""

from lanewise._values.errors import Error

TritonError = Error
