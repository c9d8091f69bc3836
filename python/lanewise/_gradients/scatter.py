"""The last part of the gradient of a `take` from a large table. No fused function can do it."""

from __future__ import annotations

from lanewise._arrays.language import group_size, local_id, program_id
from lanewise._arrays.tensor import Tensor
from lanewise._launch.kernel import kernel

_COLUMNS = 64


# Each thread has a column to itself, so repeated indices add up in order, with no atomics.
@kernel
def take_backward(Table: Tensor, Indices: Tensor, Values: Tensor, blocks: int) -> None:
    outer = program_id(0) // blocks
    column = program_id(0) % blocks * group_size(0) + local_id(0)
    if column < Table.shape[2]:
        for position in range(Indices.size):
            index = Indices[position]
            row = index + Table.shape[1] if index < 0 else index
            Table[outer, row, column] += Values[outer, position, column]


def add_rows(table: Tensor, indices: Tensor, values: Tensor) -> None:
    """Adds `values[:, i]` to `table[:, indices[i]]`. Both have three axes."""
    outer, _, width = table.shape
    threads = 1 if width == 1 else _COLUMNS
    blocks = -(-width // threads)
    sums = table.astype(values.dtype, copy=False)
    take_backward[(outer * blocks,), (threads,)](sums, indices, values, blocks)
    if sums is not table:
        table[...] = sums
