"""`triton.language`. Its functions add their ops to the kernel that is being read."""

from lanewise.compat.triton.language import (
    core as core,
    extra as extra,
    math as math,
    random as random,
    standard as standard,
    target_info as target_info,
)
from lanewise.compat.triton.language.core import *  # noqa: F403
from lanewise.compat.triton.language.standard import _log2 as _log2

# Releases before 3.0 had all of libdevice in `tl.math`.
for _name, _function in vars(extra.libdevice).items():
    if callable(_function) and not _name.startswith("_"):
        vars(math).setdefault(_name, _function)
