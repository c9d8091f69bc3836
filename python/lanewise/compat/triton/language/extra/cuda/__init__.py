"""`tl.extra.cuda`, as far as it means something without NVIDIA's hardware."""

from lanewise.compat.triton.language.extra.cuda import libdevice as libdevice


def gdc_wait() -> None:
    """A launch begins only once the one before it has ended."""


def gdc_launch_dependents() -> None:
    """A hint."""
