"""Kernels and fused functions as PyTorch operators. Only this module needs PyTorch."""

from lanewise._gradients.torch_operator import op

__all__ = ["op"]
