"""The same functions as `triton.language.extra.libdevice`."""

from lanewise.compat.triton.language.extra.libdevice import *  # noqa: F403
