"""`kohakuaccel.lang`."""

from lanewise.compat.kohakuaccel.lang import kernel as kernel
