"""`triton.tools`."""

from lanewise.compat.triton.tools import tensor_descriptor as tensor_descriptor
