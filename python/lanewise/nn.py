"""The layers of neural networks, with the conventions of `torch.nn.functional`.

Each is a fused function: called from another, it becomes part of that one's kernel. They take
any rank and width.
"""

from lanewise._layers.activations import gelu, log_softmax, relu, silu, softmax
from lanewise._layers.attention import attention, rope
from lanewise._layers.convolution import conv1d, conv2d
from lanewise._layers.dropout import dropout
from lanewise._layers.linear import embedding, linear, linear_int4, linear_int8
from lanewise._layers.losses import cross_entropy
from lanewise._layers.norms import batch_norm, group_norm, layer_norm, rms_norm
from lanewise._layers.pooling import (
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from lanewise._layers.resampling import conv_transpose1d, conv_transpose2d, interpolate

__all__ = [
    "adaptive_avg_pool2d",
    "attention",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "interpolate",
    "layer_norm",
    "linear",
    "linear_int4",
    "linear_int8",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "relu",
    "rms_norm",
    "rope",
    "silu",
    "softmax",
]
