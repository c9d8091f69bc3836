"""`locomp.gpu_ag`: gradients of flat float32 tensors. An operation is told their shapes."""

from __future__ import annotations

import lanewise as lw
from lanewise import nn, no_grad
from lanewise.compat.locomp._tape import TapedTensor, backward, operation, zero_grad

__all__ = [
    "GPUTensor",
    "add",
    "backward",
    "cross_entropy",
    "div",
    "empty",
    "exp",
    "log",
    "matmul",
    "matvec",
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

_LEAST_PROBABILITY = 1e-8


class GPUTensor(TapedTensor):
    """A flat float32 tensor, whose gradient is one too."""

    @staticmethod
    def _shaped(native: lw.Tensor) -> lw.Tensor:
        return native if native.ndim == 1 else native.reshape(native.size)

    @property
    def grad(self) -> GPUTensor | None:
        """The sum of what `backward` has found so far, or None."""
        gradient = self._gradient()
        return None if gradient is None else GPUTensor._apply(lambda: gradient)

    @grad.setter
    def grad(self, value: object) -> None:
        self._set_gradient(value)


def tensor(data: object, requires_grad: bool = False) -> GPUTensor:
    """A flat float32 copy. Under `no_grad` it never requires a gradient."""
    return GPUTensor(data, requires_grad)


def empty(n: int, requires_grad: bool = False) -> GPUTensor:
    """A tensor of `n` zeros."""
    return GPUTensor(lw.zeros(n), requires_grad)


add = operation(GPUTensor, lw.add)
sub = operation(GPUTensor, lw.subtract)
mul = operation(GPUTensor, lw.multiply)
div = operation(GPUTensor, lw.divide)
exp = operation(GPUTensor, lw.exp)
log = operation(GPUTensor, lw.log)
relu = operation(GPUTensor, nn.relu)
sigmoid = operation(GPUTensor, lw.sigmoid)
tanh = operation(GPUTensor, lw.tanh)


def pow(a: object, p: object) -> GPUTensor:
    """`a ** p`."""
    return GPUTensor._apply(lw.pow, a, p)


def sum(a: object) -> GPUTensor:
    """The sum of all elements, as a tensor of one."""
    return GPUTensor._apply(lambda x: x.sum(), a)


def mean(a: object) -> GPUTensor:
    """The mean of all elements, as a tensor of one."""
    return GPUTensor._apply(lambda x: x.mean(), a)


def matvec(A: object, x: object, M: int, K: int) -> GPUTensor:
    """An M by K matrix times a vector."""
    return GPUTensor._apply(lambda left, right: left.reshape(M, K) @ right, A, x)


def matmul(A: object, B: object, M: int, K: int, N: int) -> GPUTensor:
    """An M by K matrix times a K by N one."""
    return GPUTensor._apply(lambda left, right: left.reshape(M, K) @ right.reshape(K, N), A, B)


def softmax(a: object, M: int, N: int) -> GPUTensor:
    """The softmax of each of M rows of N."""
    return GPUTensor._apply(lambda x: nn.softmax(x.reshape(M, N)), a)


def cross_entropy(q: object, p: object, B: int, N: int) -> GPUTensor:
    """`-sum(p * log(q + 1e-8))` for each of B rows of N probabilities."""

    def loss(predicted: lw.Tensor, wanted: lw.Tensor) -> lw.Tensor:
        terms: lw.Tensor = -wanted * lw.log(predicted + _LEAST_PROBABILITY)
        total: lw.Tensor = terms.reshape(B, N).sum(1)
        return total

    return GPUTensor._apply(loss, q, p)
