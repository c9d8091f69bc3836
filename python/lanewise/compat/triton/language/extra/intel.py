"""`tl.extra.intel`, which has the functions of libdevice."""

from lanewise.compat.triton.language.extra import libdevice as libdevice
from lanewise.compat.triton.language.extra.libdevice import *  # noqa: F403
