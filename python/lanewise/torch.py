"""Kernels and fused functions as PyTorch operators. Only this module needs PyTorch."""

from lanewise._torch.operator import op

__all__ = ["op"]
