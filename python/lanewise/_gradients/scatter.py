"""The last part of the gradient of a `take` from a large table. No fused function can do it."""

from __future__ import annotations

import lanewise as lw

_COLUMNS = 64


# Each thread has a column to itself, so repeated indices add up in order, with no atomics.
@lw.kernel
def take_backward(Table: lw.Tensor, Indices: lw.Tensor, Values: lw.Tensor, blocks: int) -> None:
    outer = lw.program_id(0) // blocks
    column = lw.program_id(0) % blocks * lw.group_size(0) + lw.local_id(0)
    if column < Table.shape[2]:
        for position in range(Indices.size):
            index = Indices[position]
            row = index + Table.shape[1] if index < 0 else index
            Table[outer, row, column] += Values[outer, position, column]


def add_rows(table: lw.Tensor, indices: lw.Tensor, values: lw.Tensor) -> None:
    """Adds `values[:, i]` to `table[:, indices[i]]`. Both have three axes."""
    outer, _, width = table.shape
    threads = 1 if width == 1 else _COLUMNS
    blocks = -(-width // threads)
    sums = table.astype(values.dtype, copy=False)
    take_backward[(outer * blocks,), (threads,)](sums, indices, values, blocks)
    if sums is not table:
        table[...] = sums
