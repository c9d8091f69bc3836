"""Matrices of 8-bit and 4-bit weights: how they are quantised, laid out and multiplied.

Weights are packed into 32-bit words, and a matrix is cut into panels of `PANEL` rows. One thread
takes each row, and neighbouring threads read neighbouring words. A row's words are dealt in turn
to `STREAMS` planes, because a CPU fetches several runs of memory at once much faster than one.

`lw.nn.linear_int8` and `linear_int4` multiply in floats, which is slower than these integers.
"""

from collections.abc import Iterable

import numpy as np

import lanewise as lw

PANEL = 32
STREAMS = 4
GROUP = 32  # Columns that share a scale. A group of n-bit weights therefore fills n words.
TOKENS_AT_ONCE = 8  # In a prefill, each weight that is unpacked serves this many tokens.


def place_of(
    Words: lw.Tensor, panel: int, group: int, step: int, lane: int, BITS: int
) -> lw.Tensor:
    """Points to a word of a row's group."""
    first = (panel * Words.shape[2] + group * (BITS // STREAMS)) * PANEL + lane
    return Words + first + step % STREAMS * (Words.size // STREAMS) + step // STREAMS * PANEL


def lowest_bit(at: int, BITS: int) -> int:
    """Weights go in turn to a word's two halves, since a CPU can multiply both halves at once."""
    return at % 2 * 16 + at // 2 * BITS


def unpack(word: int, at: int, BITS: int) -> int:
    """The level of one of a word's weights."""
    return lw.cast(word << (32 - BITS - lowest_bit(at, BITS)), lw.Int32) >> (32 - BITS)


def nearest_level(value: float, scale: float, BITS: int) -> int:
    level = lw.round(value / scale) if scale != 0 else 0.0
    return lw.cast(lw.clamp(level, -(2 ** (BITS - 1)), 2 ** (BITS - 1) - 1), lw.Int32)


@lw.kernel
def pack(
    Rows: lw.Tensor, Words: lw.Tensor, Scales: lw.Tensor, first_row: int, BITS: lw.constexpr
) -> None:
    """Stores rows of a matrix, from `first_row` on. One program for each group of each row."""
    group, row = lw.program_id(0), lw.program_id(1)
    panel, lane = divmod(first_row + row, PANEL)
    weights = Rows[row, group * GROUP + lw.arange(GROUP)]
    low, high = lw.min(weights), lw.max(weights)
    # The levels reach further below zero than above, so the extreme weight goes there.
    scale = lw.cast((high if high > -low else low) / -(2 ** (BITS - 1)), lw.Float16)
    Scales[panel, group, lane] = scale

    for step in range(BITS):
        word = 0
        for at in tuple(range(32 // BITS)):
            weight = Rows[row, group * GROUP + step * (32 // BITS) + at]
            field = nearest_level(weight, scale, BITS)
            word |= (field & (2**BITS - 1)) << lowest_bit(at, BITS)
        lw.store(place_of(Words, panel, group, step, lane, BITS), word)


@lw.kernel
def look_up(
    Tokens: lw.Tensor, Words: lw.Tensor, Scales: lw.Tensor, Out: lw.Tensor, BITS: lw.constexpr
) -> None:
    """Copies each token's row. One program for each group of each token."""
    group, token = lw.program_id(0), lw.program_id(1)
    panel, lane = divmod(Tokens[token], PANEL)
    scale = Scales[panel, group, lane]
    for step in range(BITS):
        word = lw.load(place_of(Words, panel, group, step, lane, BITS))
        for at in tuple(range(32 // BITS)):
            Out[token, group * GROUP + step * (32 // BITS) + at] = unpack(word, at, BITS) * scale


@lw.kernel
def quantize_inputs(X: lw.Tensor, Levels: lw.Int16, Scales: lw.Tensor) -> None:
    """Lets quantised weights be multiplied in integers. One program for each group."""
    group = lw.program_id(0)
    columns = group * GROUP + lw.arange(GROUP)
    scale = lw.max(abs(X[columns])) / (2**15 - 1)
    Levels[columns] = nearest_level(X[columns], scale, 16)
    Scales[group] = scale


@lw.kernel
def project(
    X: lw.Tensor,
    XScales: lw.Tensor,
    Words: lw.Tensor,
    Scales: lw.Tensor,
    Out: lw.Tensor,
    BITS: lw.constexpr,
    TOKENS: lw.constexpr,
    ACCUMULATE: lw.constexpr,
) -> None:
    """`X @ weights.T`, stored or added to `Out`. One program for each TOKENS of each panel."""
    first, panel, lane = lw.program_id(0) * TOKENS, lw.program_id(1), lw.local_id(0)
    last = X.shape[0] - 1
    totals = (0.0,) * TOKENS
    for group in range(X.shape[1] // GROUP):
        dots = (0,) * TOKENS
        # Unrolled, one token's loop is too long to take several panels, and so too many streams.
        for step in tuple(range(BITS)) if TOKENS == 1 else range(BITS):
            word = lw.load(place_of(Words, panel, group, step, lane, BITS))
            for at in tuple(range(32 // BITS)):
                weight, column = unpack(word, at, BITS), group * GROUP + step * (32 // BITS) + at
                before, dots = dots, ()
                for offset, dot in enumerate(before):
                    dots += (dot + weight * X[min(first + offset, last), column],)

        before, totals = totals, ()
        for offset, dot in enumerate(dots):
            scale = Scales[panel, group, lane] * XScales[min(first + offset, last), group]
            totals += (before[offset] + dot * scale,)

    row = panel * PANEL + lane
    for offset, total in enumerate(totals):
        token = first + offset
        if token <= last and row < Out.shape[1]:
            Out[token, row] = Out[token, row] + total if ACCUMULATE else total


class QuantizedMatrix:
    """`parts` gives its rows, some at a time. `columns` is a multiple of `GROUP`."""

    def __init__(self, parts: Iterable[np.ndarray], rows: int, columns: int, bits: int) -> None:
        self._bits = bits
        self._panels, self._groups = -(-rows // PANEL), columns // GROUP
        steps = self._groups * bits // STREAMS
        self._weights = (
            lw.zeros((STREAMS, self._panels, steps, PANEL), dtype=lw.Int32),
            lw.zeros((self._panels, self._groups, PANEL), dtype=lw.Float16),
        )
        self.bytes = sum(each.size * each.itemsize for each in self._weights)
        first = 0
        for part in parts:
            pack[self._groups, len(part)](part, *self._weights, first, bits)
            first += len(part)

    def look_up(self, tokens: lw.Tensor, out: lw.Tensor) -> None:
        look_up[self._groups, len(tokens)](tokens, *self._weights, out, self._bits)

    def project(self, x: lw.Tensor, out: lw.Tensor, accumulate: bool = False) -> None:
        levels, scales = lw.empty(x.shape, dtype=lw.Int16), lw.empty((len(x), self._groups))
        quantize_inputs[scales.size](x, levels, scales)
        at_once = 1 if len(x) == 1 else TOKENS_AT_ONCE
        launch = project[(-(-len(x) // at_once), self._panels), (PANEL,)]
        launch(levels, scales, *self._weights, out, self._bits, at_once, accumulate)
