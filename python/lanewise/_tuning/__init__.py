"""`@lw.autotune`: times a kernel's configs once for each key, and keeps the winner."""

from lanewise._tuning.config import Config
from lanewise._tuning.kernel import TunedKernel, TuningResult, TuningWarning, autotune

__all__ = ["Config", "TunedKernel", "TuningResult", "TuningWarning", "autotune"]
