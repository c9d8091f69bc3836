"""A tensor descriptor that is made on the host."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any


@dataclasses.dataclass
class TensorDescriptor:
    """As an argument, it becomes what `tl.make_tensor_descriptor` would make of its fields."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        if not 0 < len(self.shape) == len(self.strides) == len(self.block_shape):
            raise ValueError("a descriptor's shape, strides and block_shape must have one length")

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero"
    ) -> TensorDescriptor:
        return TensorDescriptor(tensor, tensor.shape, tensor.stride(), block_shape, padding)
