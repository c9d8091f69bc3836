"""Encoding and decoding: a block cipher, packed integers, compressed textures and UTF-8."""

from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned
from lanewise import Tensor

ROUNDS = 10
PAGE = 128
TEXELS = 16


def _mixed_column(tables: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return (
        tables[a & 255]
        ^ tables[256 + (b >> 8 & 255)]
        ^ tables[512 + (c >> 16 & 255)]
        ^ tables[768 + (d >> 24)]
    )


def _last_column(box: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return box[a & 255] | box[b >> 8 & 255] << 8 | box[c >> 16 & 255] << 16 | box[d >> 24] << 24


@lw.kernel
def aes_encrypt_kernel(
    Tables: Tensor, Box: Tensor, Keys: Tensor, In: Tensor, Out: Tensor, blocks: int
) -> None:
    """AES-128 by look-ups in shared memory, with a thread for each 16 bytes."""
    t, i = lw.local_id(0), global_id(0)
    tables, box = lw.shared_memory(1024, dtype=lw.UInt32), lw.shared_memory(256, dtype=lw.UInt32)
    for k in range(4):
        tables[256 * k + t] = Tables[k, t]
    box[t] = Box[t]
    lw.barrier()
    if i >= blocks:
        return
    a, b = In[i, 0] ^ Keys[0, 0], In[i, 1] ^ Keys[0, 1]
    c, d = In[i, 2] ^ Keys[0, 2], In[i, 3] ^ Keys[0, 3]
    for turn in range(1, ROUNDS):
        a, b, c, d = (
            _mixed_column(tables, a, b, c, d) ^ Keys[turn, 0],
            _mixed_column(tables, b, c, d, a) ^ Keys[turn, 1],
            _mixed_column(tables, c, d, a, b) ^ Keys[turn, 2],
            _mixed_column(tables, d, a, b, c) ^ Keys[turn, 3],
        )
    Out[i, 0] = _last_column(box, a, b, c, d) ^ Keys[ROUNDS, 0]
    Out[i, 1] = _last_column(box, b, c, d, a) ^ Keys[ROUNDS, 1]
    Out[i, 2] = _last_column(box, c, d, a, b) ^ Keys[ROUNDS, 2]
    Out[i, 3] = _last_column(box, d, a, b, c) ^ Keys[ROUNDS, 3]


def _aes_encrypt(tables: ndarray, box: ndarray, keys: ndarray, text: ndarray, out: ndarray) -> None:
    def mixed(a: Any, b: Any, c: Any, d: Any) -> Any:
        low = tables[0, uint8(a)] ^ tables[1, uint8(b >> 8)]
        return low ^ tables[2, uint8(c >> 16)] ^ tables[3, uint8(d >> 24)]

    def last(a: Any, b: Any, c: Any, d: Any) -> Any:
        low = uint32(box[uint8(a)] | box[uint8(b >> 8)] << 8)
        return low | uint32(box[uint8(c >> 16)] << 16 | box[uint8(d >> 24)] << 24)

    for i in prange(len(text)):
        a, b = text[i, 0] ^ keys[0, 0], text[i, 1] ^ keys[0, 1]
        c, d = text[i, 2] ^ keys[0, 2], text[i, 3] ^ keys[0, 3]
        for turn in range(1, ROUNDS):
            a, b, c, d = (
                mixed(a, b, c, d) ^ keys[turn, 0],
                mixed(b, c, d, a) ^ keys[turn, 1],
                mixed(c, d, a, b) ^ keys[turn, 2],
                mixed(d, a, b, c) ^ keys[turn, 3],
            )
        out[i, 0] = last(a, b, c, d) ^ keys[ROUNDS, 0]
        out[i, 1] = last(b, c, d, a) ^ keys[ROUNDS, 1]
        out[i, 2] = last(c, d, a, b) ^ keys[ROUNDS, 2]
        out[i, 3] = last(d, a, b, c) ^ keys[ROUNDS, 3]


def _doubled(x: ndarray) -> Any:
    """Bytes times two, in the cipher's field."""
    return x << 1 ^ (x >> 7) * uint8(0x1B)


def _substitution_box() -> Any:
    """Each byte's inverse in the field, through an affine map."""
    powers = np.ones(255, uint8)
    for k in range(1, 255):
        powers[k : k + 1] = powers[k - 1 : k] ^ _doubled(powers[k - 1 : k])
    inverses = np.zeros(256, uint8)
    inverses[powers] = powers[-np.arange(255)]
    turns = [inverses << k | inverses >> (8 - k) for k in range(1, 5)]
    return np.bitwise_xor.reduce([inverses, *turns]) ^ uint8(0x63)


@untuned(256, threads_meet=True)
def aes_encrypt(data: Data) -> Case:
    """The round keys are random words, since expanding a key is the host's work."""
    blocks, box = data.size(40_000, 301), _substitution_box()
    column = np.stack([_doubled(box), box, box, _doubled(box) ^ box], 1)
    tables = aligned(np.stack([np.roll(column, k, 1).view(uint32)[:, 0] for k in range(4)]))
    keys = data.integers(2**32, ROUNDS + 1, 4, dtype=uint32)
    text = data.integers(2**32, blocks, 4, dtype=uint32)
    arrays = (tables, aligned(box.astype(uint32)), keys, text, data.blank(blocks, 4, dtype=uint32))

    def by_bytes() -> Any:
        round_keys = keys.view(uint8).reshape(-1, 4, 4)
        state = text.view(uint8).reshape(-1, 4, 4) ^ round_keys[0]
        for turn in range(1, ROUNDS + 1):
            state = np.stack([np.roll(box[state[..., row]], -row, 1) for row in range(4)], 2)
            if turn < ROUNDS:
                whole = np.bitwise_xor.reduce(state, 2, keepdims=True)
                state ^= whole ^ _doubled(state ^ np.roll(state, -1, 2))
            state ^= round_keys[turn]
        return state.reshape(-1, 16).view(uint32)

    return Case(
        arrays,
        [Launch(aes_encrypt_kernel, (blocks,), *arrays, blocks)],
        reference=by_bytes,
        loops=partial(_aes_encrypt, *arrays),
    )


@lw.kernel
def unpack_bits_kernel(
    Words: Tensor, Starts: Tensor, Widths: Tensor, Bases: Tensor, Out: Tensor, n: int
) -> None:
    """Each page of a column stores its values' distances from a base, in as few bits as fit."""
    i = global_id(0)
    if i >= n:
        return
    page = i // PAGE
    width = Widths[page]
    bit = i % PAGE * width
    word, shift = Starts[page] + bit // 32, bit % 32
    value = Words[word] >> shift
    if shift + width > 32:
        value |= Words[word + 1] << (32 - shift)
    Out[i] = Bases[page] + (value & ((1 << width) - 1))


def _unpack_bits(
    words: ndarray, starts: ndarray, widths: ndarray, bases: ndarray, out: ndarray
) -> None:
    """Always reads two words, which spares a branch. The column ends with a spare one."""
    for page in prange(starts.size):
        source, target = words[starts[page] :], out[page * PAGE : page * PAGE + PAGE]
        width, base = uint64(widths[page]), bases[page]
        mask = (uint64(1) << width) - uint64(1)
        for i in range(target.size):
            bit = uint64(i) * width
            word = bit >> uint64(5)
            both = uint64(source[word]) | uint64(source[word + uint64(1)]) << uint64(32)
            target[i] = base + int32(both >> (bit & uint64(31)) & mask)


@untuned(PAGE)
def unpack_bits(data: Data) -> Case:
    """The words are packed from known values, which are the reference."""
    pages = data.size(12_000, 9)
    n, bases = pages * PAGE - 5, data.integers(2**20, pages)
    widths = aligned(1 + data.integers(20, pages, dtype=uint8))
    distances = data.integers(2**20, pages, PAGE) >> (20 - widths[:, None])
    bits = np.unpackbits(distances[..., None].view(uint8), 2, bitorder="little")
    kept = bits[np.broadcast_to(np.arange(32) < widths[:, None, None], bits.shape)]
    words = aligned(np.pad(np.packbits(kept, bitorder="little").view(uint32), (0, 1)))
    starts = aligned((widths.cumsum(dtype=int32) - widths) * (PAGE // 32))
    arrays = (words, starts, widths, bases, data.blank(n, dtype=int32))
    return Case(
        arrays,
        [Launch(unpack_bits_kernel, (n,), *arrays, n)],
        reference=lambda: (bases[:, None] + distances).ravel()[:n],
        loops=partial(_unpack_bits, *arrays),
    )


def _rgb565(red: Any, green: Any, blue: Any) -> Any:
    return red >> 3 << 11 | green >> 2 << 5 | blue >> 3


@lw.kernel
def texture_blocks_kernel(Image: Tensor, Out: Tensor, columns: int, rows: int) -> None:
    """BC1: two corners of a 4x4 block's box of colours, and each texel's nearest of four blends."""
    x, y = global_id(0), global_id(1)
    if x >= columns or y >= rows:
        return
    texels, palette = lw.local_array(3 * TEXELS, dtype=lw.Int32), lw.local_array(12, dtype=lw.Int32)
    for k in range(TEXELS):
        pixel = Image[4 * y + k // 4, 4 * x + k % 4]
        for channel in range(3):
            texels[3 * k + channel] = pixel >> 8 * channel & 255
    for channel in range(3):
        low, high = 255, 0
        for k in range(TEXELS):
            low, high = min(low, texels[3 * k + channel]), max(high, texels[3 * k + channel])
        palette[channel], palette[3 + channel] = high, low
        palette[6 + channel], palette[9 + channel] = (2 * high + low) // 3, (high + 2 * low) // 3
    choices = 0
    for k in range(TEXELS):
        least, choice = 1 << 30, 0
        for blend in range(4):
            error = 0
            for channel in range(3):
                difference = texels[3 * k + channel] - palette[3 * blend + channel]
                error += difference * difference
            if error < least:
                least, choice = error, blend
        choices |= choice << 2 * k
    first = _rgb565(palette[0], palette[1], palette[2])
    Out[y, x, 0] = first | _rgb565(palette[3], palette[4], palette[5]) << 16
    Out[y, x, 1] = choices


def _texture_blocks(image: ndarray, out: ndarray) -> None:
    """A row of blocks side by side."""
    rows, columns, _ = out.shape

    def rgb565(palette: ndarray, blend: int, x: int) -> Any:
        red, green, blue = palette[blend, 0, x], palette[blend, 1, x], palette[blend, 2, x]
        return red >> 3 << 11 | green >> 2 << 5 | blue >> 3

    for y in prange(rows):
        texels, palette = np.empty((TEXELS, 3, columns), uint8), np.empty((4, 3, columns), uint8)
        choices = np.zeros(columns, uint32)
        for k in range(TEXELS):
            line = image[4 * int64(y) + k // 4, k % 4 :]
            for x in range(columns):
                pixel = line[4 * x]
                texels[k, 0, x], texels[k, 1, x], texels[k, 2, x] = pixel, pixel >> 8, pixel >> 16
        for c in range(3):
            for x in range(columns):
                low = high = texels[0, c, x]
                for k in range(1, TEXELS):
                    low, high = min(low, texels[k, c, x]), max(high, texels[k, c, x])
                palette[0, c, x], palette[1, c, x] = high, low
            for x in range(columns):
                high, low = palette[0, c, x], palette[1, c, x]
                palette[2, c, x] = uint32(2 * high + low) // uint32(3)
                palette[3, c, x] = uint32(high + 2 * low) // uint32(3)
        for k in range(TEXELS):
            for x in range(columns):
                least, choice = int32(1 << 30), int32(0)
                for blend in range(4):
                    error = int32(0)
                    for c in range(3):
                        difference = int32(texels[k, c, x]) - int32(palette[blend, c, x])
                        error = int32(error + difference * difference)
                    choice = int32(blend) if error < least else choice
                    least = min(least, error)
                choices[x] |= uint32(choice << 2 * k)
        for x in range(columns):
            out[y, x, 0] = rgb565(palette, 0, x) | rgb565(palette, 1, x) << 16
            out[y, x, 1] = choices[x]


@untuned(8, 8)
def texture_blocks(data: Data) -> Case:
    rows, columns = data.size((192, 256), (5, 11))
    image = data.integers(2**32, 4 * rows, 4 * columns, dtype=uint32)
    out = data.blank(rows, columns, 2, dtype=uint32)

    def reference() -> Any:
        tiles = image.view(uint8).reshape(rows, 4, columns, 4, 4).swapaxes(1, 2)
        texels = tiles.reshape(rows, columns, TEXELS, 4)[..., :3].astype(int64)
        low, high = texels.min(2), texels.max(2)
        palette = np.stack([high, low, (2 * high + low) // 3, (high + 2 * low) // 3], 2)
        choices = np.square(texels[:, :, :, None] - palette[:, :, None]).sum(4).argmin(3)
        corners = _rgb565(*np.moveaxis(high, 2, 0)) | _rgb565(*np.moveaxis(low, 2, 0)) << 16
        return np.stack([corners, choices @ 4 ** np.arange(TEXELS)], 2)

    return Case(
        (image, out),
        [Launch(texture_blocks_kernel, (columns, rows), image, out, columns, rows)],
        reference=reference,
        loops=partial(_texture_blocks, image, out),
    )


@lw.kernel
def utf8_decode_kernel(Text: Tensor, Starts: Tensor, Places: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each string of a column, which is known to be valid."""
    i = global_id(0)
    if i >= n:
        return
    at, end, place = Starts[i], Starts[i + 1], Places[i]
    while at < end:
        lead = Text[at]
        if lead < 0x80:
            point, length = lead, 1
        elif lead < 0xE0:
            point, length = lead & 0x1F, 2
        elif lead < 0xF0:
            point, length = lead & 0x0F, 3
        else:
            point, length = lead & 0x07, 4
        for k in range(1, length):
            point = point << 6 | Text[at + k] & 0x3F
        Out[place] = point
        at += length
        place += 1


def _utf8_decode(text: ndarray, starts: ndarray, places: ndarray, out: ndarray) -> None:
    for i in prange(starts.size - 1):
        source, target, at = text[starts[i] : starts[i + 1]], out[places[i] : places[i + 1]], 0
        for place in range(target.size):
            lead = source[at]
            if lead < 0x80:
                target[place] = lead
                at += 1
            elif lead < 0xE0:
                target[place] = (lead & 0x1F) << 6 | source[at + 1] & 0x3F
                at += 2
            else:
                length = 3 if lead < 0xF0 else 4
                point = lead & 0x7F >> length
                for k in range(1, length):
                    point = point << 6 | source[at + k] & 0x3F
                target[place] = point
                at += length


@untuned(256)
def utf8_decode(data: Data) -> Case:
    """Nine characters in ten are ASCII. The text is encoded from the reference."""
    n = data.size(20_000, 75)
    places = aligned(np.concatenate([[0], data.integers(60, n).cumsum()]).astype(int32))
    lengths = data.random.choice([1, 2, 3, 4], places[-1], p=[0.9, 0.06, 0.03, 0.01])
    firsts = np.array([0x20, 0x410, 0x4E00, 0x1F600])
    points = (firsts[lengths - 1] + data.integers(64, lengths.size)).astype(int32)
    encoded = points.tobytes().decode("utf-32-le").encode()
    starts = aligned(np.concatenate([[0], lengths.cumsum()])[places].astype(int32))
    text = aligned(np.frombuffer(encoded, uint8))
    arrays = (text, starts, places, data.blank(points.size, dtype=int32))
    return Case(
        arrays,
        [Launch(utf8_decode_kernel, (n,), *arrays, n)],
        reference=lambda: points,
        loops=partial(_utf8_decode, *arrays),
        numpy=lambda: np.frombuffer(encoded.decode().encode("utf-32-le"), int32),
    )
