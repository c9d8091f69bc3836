"""The layers of neural networks, with the conventions of `torch.nn.functional`.

Each is a fused function: called from another, it becomes part of that one's kernel. They take
any rank and width.
"""

from lanewise._layers.activations import gelu, log_softmax, relu, silu, softmax
from lanewise._layers.attention import attention, rope
from lanewise._layers.convolution import conv2d
from lanewise._layers.linear import embedding, linear, linear_int4, linear_int8
from lanewise._layers.losses import cross_entropy
from lanewise._layers.norms import group_norm, layer_norm, rms_norm

__all__ = [
    "attention",
    "conv2d",
    "cross_entropy",
    "embedding",
    "gelu",
    "group_norm",
    "layer_norm",
    "linear",
    "linear_int4",
    "linear_int8",
    "log_softmax",
    "relu",
    "rms_norm",
    "rope",
    "silu",
    "softmax",
]
