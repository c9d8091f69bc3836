"""What lower packages call here, through `_core.hooks.operations`."""

from lanewise._operations.indexing import read, write
from lanewise._operations.numpy_functions import call_function
from lanewise._operations.numpy_ufuncs import call_ufunc
from lanewise._operations.rearranging import flip
from lanewise._operations.scans import cumsum
from lanewise._operations.scatters import take_along_axis
from lanewise._operations.sorting import sort

__all__ = [
    "call_function",
    "call_ufunc",
    "cumsum",
    "flip",
    "read",
    "sort",
    "take_along_axis",
    "write",
]
