"""`locomp.ag`: gradients of float32 tensors with shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise import nn, no_grad
from lanewise.compat.locomp._tape import TapedTensor, backward, operation, zero_grad
from lanewise.compat.locomp._tensor import HostArray

__all__ = [
    "AGTensor",
    "add",
    "backward",
    "cross_entropy",
    "div",
    "exp",
    "log",
    "matmul",
    "mean",
    "mul",
    "no_grad",
    "pow",
    "relu",
    "sigmoid",
    "softmax",
    "sub",
    "sum",
    "tanh",
    "tensor",
    "zero_grad",
]


class AGTensor(TapedTensor):
    """A float32 tensor whose gradient is a NumPy array."""

    @property
    def grad(self) -> HostArray | None:
        """The sum of what `backward` has found so far, or None."""
        return self._show_gradient()

    @grad.setter
    def grad(self, value: object) -> None:
        self._set_gradient(value)

    def __matmul__(self, other: object) -> AGTensor:
        return matmul(self, other)


def tensor(data: object, requires_grad: bool = False) -> AGTensor:
    """A float32 copy. Under `no_grad` it never requires a gradient."""
    return AGTensor(data, requires_grad)


add = operation(AGTensor, lw.add)
sub = operation(AGTensor, lw.subtract)
mul = operation(AGTensor, lw.multiply)
div = operation(AGTensor, lw.divide)
matmul = operation(AGTensor, lw.matmul)
exp = operation(AGTensor, lw.exp)
log = operation(AGTensor, lw.log)
relu = operation(AGTensor, nn.relu)
sigmoid = operation(AGTensor, lw.sigmoid)
tanh = operation(AGTensor, lw.tanh)


def pow(a: object, p: object) -> AGTensor:
    """`a ** p`."""
    return AGTensor._apply(lw.pow, a, p)


def sum(a: object, axis: Any = None, keepdims: bool = False) -> AGTensor:
    """The sum along some axes, or else along all."""
    return AGTensor._apply(lambda x: x.sum(axis, keepdims=keepdims), a)


def mean(a: object, axis: Any = None, keepdims: bool = False) -> AGTensor:
    """The mean along some axes, or else along all."""
    return AGTensor._apply(lambda x: x.mean(axis, keepdims=keepdims), a)


def softmax(a: object, axis: int = -1) -> AGTensor:
    """`exp(a)`, scaled to sum to 1 along an axis."""
    return AGTensor._apply(lambda x: nn.softmax(x, axis), a)


def cross_entropy(logits: object, targets: object) -> AGTensor:
    """The mean loss of rows of logits against the number of each row's class."""
    classes = np.asarray(targets.numpy() if isinstance(targets, TapedTensor) else targets)

    def loss(x: lw.Tensor) -> Any:
        rows = x.reshape(-1, x.shape[-1])
        return nn.cross_entropy(rows, lw.tensor(classes.reshape(-1), lw.Int64, x.device))

    return AGTensor._apply(loss, logits)
