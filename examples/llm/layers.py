"""The arithmetic between the matrices. A row of activations belongs to one token."""

import math
from typing import Annotated

import lanewise as lw

# The sizes that vary with the prompt are dynamic, so that another prompt compiles nothing.
Rows = Annotated[lw.Tensor, lw.Float32, lw.dynamic, lw.static]
RowsOfHeads = Annotated[lw.Tensor, lw.Float32, lw.dynamic, lw.static, lw.static]
Sequences = Annotated[lw.Tensor, lw.static, lw.dynamic, lw.static]
Columns = Annotated[lw.Tensor, lw.Float32, lw.static, lw.static, lw.dynamic]


@lw.fuse
def rms_norm(x: Rows, gain: lw.Tensor, out: Rows, epsilon: float) -> None:
    out[...] = lw.nn.rms_norm(x, weight=gain, eps=epsilon)


@lw.fuse
def swiglu(gate_and_up: Rows, out: Rows) -> None:
    width = out.shape[1]
    out[...] = lw.nn.silu(gate_and_up[:, :width]) * gate_and_up[:, width:]


@lw.fuse
def add_bias(x: Rows, bias: lw.Tensor) -> None:
    x += bias


@lw.fuse
def normalize_heads(heads: RowsOfHeads, gains: lw.Tensor, epsilon: float) -> None:
    """`gains` has a row for each of the first heads, and the others stay as they are."""
    count = gains.shape[0]
    heads[:, :count] = lw.nn.rms_norm(heads[:, :count], eps=epsilon) * gains


@lw.fuse
def fill_rotations(
    cos: lw.Tensor,
    sin: lw.Tensor,
    base: float,
    slowdown: float,
    first_context: float,
    few_turns: float,
    many_turns: float,
) -> None:
    """The angle for each position and each pair of a head's elements, given a `Rope`'s fields."""
    positions, pairs = cos.shape
    speeds = 1 / lw.pow(base, lw.arange(pairs) / pairs)
    turns = speeds * first_context / math.tau
    kept = lw.clamp((turns - few_turns) / (many_turns - few_turns), 0, 1)
    angles = lw.arange(positions)[:, None] * (speeds * (1 / slowdown + kept * (1 - 1 / slowdown)))
    cos[...] = lw.cos(angles)
    sin[...] = lw.sin(angles)


@lw.kernel
def rotate_and_cache(
    Heads: lw.Tensor,
    Cos: lw.Tensor,
    Sin: lw.Tensor,
    Keys: lw.Tensor,
    Values: lw.Tensor,
    position: int,
    WIDTH: lw.constexpr,
) -> None:
    """Rotates queries and keys, and keeps keys and values. One program for each head of each token.

    A token's heads are its queries, its keys and then its values. The cache holds keys in tiles of
    WIDTH positions, each transposed.
    """
    head, token = lw.program_id(0), lw.program_id(1)
    at = position + token
    key_heads = Keys.shape[0]
    key_head = head - (Heads.shape[1] - key_heads - key_heads)
    low = lw.arange(WIDTH // 2)
    high = low + WIDTH // 2
    x, y = Heads[token, head, low], Heads[token, head, high]
    if key_head >= key_heads:
        Values[key_head - key_heads, at, low], Values[key_head - key_heads, at, high] = x, y
        return
    x, y = x * Cos[at, low] - y * Sin[at, low], y * Cos[at, low] + x * Sin[at, low]
    if key_head >= 0:
        tile, slot = divmod(at, WIDTH)
        Keys[key_head, tile, low, slot], Keys[key_head, tile, high, slot] = x, y
    else:
        Heads[token, head, low], Heads[token, head, high] = x, y


@lw.kernel
def join_tiles(Keys: lw.Tensor, Out: lw.Tensor, WIDTH: lw.constexpr) -> None:
    """Copies the first keys as `[heads, width, positions]`. WIDTH threads for each tile."""
    tile, key_head, slot = lw.program_id(0), lw.program_id(1), lw.local_id(0)
    if tile * WIDTH + slot < Out.shape[2]:
        for element in range(WIDTH):
            Out[key_head, element, tile * WIDTH + slot] = Keys[key_head, tile, element, slot]


@lw.fuse
def attend_in_batch(queries: Sequences, keys: Columns, values: Sequences, out: Sequences) -> None:
    """Causal attention for the last positions. The first axis is of heads."""
    count, length = queries.shape[1], values.shape[1]
    seen = lw.arange(length) <= lw.arange(count)[:, None] + (length - count)
    out[...] = lw.nn.attention(queries, keys.mT, values, seen, enable_gqa=True)


@lw.kernel
def attend(
    Heads: lw.Tensor,
    Keys: lw.Tensor,
    Values: lw.Tensor,
    Out: lw.Tensor,
    position: int,
    WIDTH: lw.constexpr,
    SHARING: lw.constexpr,
) -> None:
    """Attention for one token. One program of WIDTH threads for each head.

    In each tile a thread scores one position, and then sums one element of the values. A graph can
    change a kernel's `position`, where it could not lengthen the keys of `lw.nn.attention`.
    """
    head, me = lw.program_id(0), lw.local_id(0)
    key_head = head // SHARING
    length = position + 1
    shares = lw.shared_memory(WIDTH)

    top, total, mixed = -math.inf, 0.0, 0.0
    for tile in range((length - 1) // WIDTH + 1):
        score = 0.0
        for element in range(WIDTH):
            score += Heads[0, head, element] * Keys[key_head, tile, element, me]
        filled = min(length - tile * WIDTH, WIDTH)
        score = score * WIDTH**-0.5 if me < filled else -math.inf

        new_top = max(top, lw.group_max(score))
        decay = lw.exp(top - new_top)
        shares[me] = lw.exp(score - new_top)
        top, total, mixed = new_top, total * decay + lw.group_sum(shares[me]), mixed * decay
        for slot in range(filled):
            mixed += shares[slot] * Values[key_head, tile * WIDTH + slot, me]
    Out[0, head, me] = mixed / total


def scramble(number: int) -> lw.UInt32:
    bits = lw.cast(number, lw.UInt32)
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@lw.kernel
def add_noise(Logits: lw.Tensor, temperature: float, seed: int) -> None:
    """With Gumbel noise, the largest logit is a sample of the softmax. One program for each."""
    token = lw.program_id(0)
    uniform = (lw.cast(scramble(scramble(token) + seed) >> 9, lw.Float32) + 0.5) / 2**23
    Logits[token] -= temperature * lw.log(-lw.log(uniform))


@lw.fuse
def choose_largest(logits: lw.Tensor, tokens: lw.Tensor) -> None:
    tokens[...] = logits.argmax(-1)
