"""Optimizers, which update tensors in place from their gradients, and the clipping of those."""

from lanewise._gradients.clipping import clip_grad_norm, clip_grad_value
from lanewise._gradients.optimizers import SGD, AdamW

__all__ = ["SGD", "AdamW", "clip_grad_norm", "clip_grad_value"]
