"""Optimizers, which update tensors in place from their gradients."""

from lanewise._gradients.optimizers import SGD, AdamW

__all__ = ["SGD", "AdamW"]
