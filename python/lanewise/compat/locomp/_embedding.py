"""`locomp.embed_lookup`."""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise._values.containers import is_array
from lanewise._values.lines import find_caller
from lanewise.compat.locomp._tensor import on_tensors


@lw.kernel
def _copy_rows(ids: lw.Tensor, table: lw.Tensor, out: lw.Tensor, dim: int) -> None:
    row, column = lw.program_id(1), lw.program_id(0)
    chosen = int(ids[row])
    assert 0 <= chosen < table.size // dim, "embed_lookup got an id that is outside the table"
    out[row * dim + column] = table[chosen * dim + column]


@on_tensors
def embed_lookup(ids: Any, table: Any, out: Any, seq_len: int, dim: int) -> None:
    """Row i of `out` becomes row `ids[i]` of `table`. Both are taken as rows of `dim` elements."""
    try:
        _copy_rows[dim, seq_len](ids if is_array(ids) else np.asarray(ids), table, out, dim)
    except (lw.KernelAssertionError, lw.BoundsError) as error:
        raise lw.BoundsError(error.cause, find_caller()) from None
