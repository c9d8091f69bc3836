"""Data into other bytes: a prefix code, decimal text, and SHA-3's digests."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
from numpy import int32, int64, ndarray, uint8, uint32, uint64

import lanewise as lw
from benchmarks.classics.workload import (
    CORES,
    Case,
    Data,
    Launch,
    global_id,
    prange,
    tuned,
    untuned,
)
from benchmarks.harness import aligned
from lanewise import Tensor

THREADS, SYMBOLS, LONGEST = 256, 4, 12
PAGE = THREADS * SYMBOLS
PAGE_WORDS = PAGE * LONGEST // 32
MINUS, ZERO = ord("-"), ord("0")
BATCH = 64
PARITIES = 2 * 25  # Where the columns' parities start, after two states.
ROUNDS, MESSAGE, RATE, DIGEST = 24, 8, 17, 4


@lw.kernel
def huffman_encode_kernel(
    Text: Tensor, Codes: Tensor, Lengths: Tensor, Out: Tensor, n: int
) -> None:
    """A block for each page scans its threads' lengths. A page starts with its count of bits."""
    page, t, first = lw.program_id(0), lw.local_id(0), global_id(0) * SYMBOLS
    ends, words = lw.shared_memory(THREADS, lw.Int32), lw.shared_memory(PAGE_WORDS, lw.UInt32)
    for k in range(t, PAGE_WORDS, THREADS):
        words[k] = 0
    bits, length = lw.cast(0, lw.UInt64), 0
    for i in range(first, min(first + SYMBOLS, n)):
        symbol = Text[i]
        bits = bits << Lengths[symbol] | Codes[symbol]
        length += Lengths[symbol]
    ends[t] = length
    lw.barrier()
    stride = 1
    while stride < THREADS:
        earlier = ends[t - stride] if t >= stride else 0
        lw.barrier()
        ends[t] += earlier
        lw.barrier()
        stride *= 2
    place = ends[t] - length
    while length > 0:
        room = 32 - place % 32
        taken = min(room, length)
        length -= taken
        words[place // 32] |= lw.cast(bits >> length & (1 << taken) - 1, lw.UInt32) << room - taken
        place += taken
    lw.barrier()
    if t == 0:
        Out[page, 0] = ends[THREADS - 1]
    for k in range(t, PAGE_WORDS, THREADS):
        Out[page, 1 + k] = words[k]


def _huffman_encode(text: ndarray, codes: ndarray, lengths: ndarray, out: ndarray) -> None:
    """Adds two codes at a time to a register, and stores its top word whether it is full or not."""
    word, low = uint64(32), uint64(31)
    for page in prange(len(out)):
        own, target = text[page * PAGE : page * PAGE + PAGE], out[page, 1:]
        held, place = uint64(0), uint64(0)
        target[:] = 0
        for pair in range(own.size // 2):
            a, b = own[2 * pair], own[2 * pair + 1]
            length = uint64(lengths[a]) + uint64(lengths[b])
            held = held << length | uint64(codes[a]) << uint64(lengths[b]) | uint64(codes[b])
            target[place // word] = held << (word + word - (place & low) - length) >> word
            place += length
        if own.size % 2:
            length = uint64(lengths[own[-1]])
            held = held << length | uint64(codes[own[-1]])
            target[place // word] = held << (word + word - (place & low) - length) >> word
            place += length
        if place & low:
            target[place // word] = held << (word - (place & low))
        out[page, 0] = place


@untuned(THREADS, threads_meet=True)
def huffman_encode(data: Data) -> Case:
    """The code is canonical, and its lengths suit symbols that follow Zipf's law."""
    n, shares = data.size(800_000, 2351), 1 / np.arange(1, 257)
    shares /= shares.sum()
    lengths = aligned(np.ceil(-np.log2(shares)).astype(uint8))
    spans = 1 << LONGEST - lengths.astype(int)
    codes = aligned(((spans.cumsum() - spans) // spans).astype(uint32))
    text, pages = aligned(data.random.choice(256, n, p=shares).astype(uint8)), -(-n // PAGE)
    arrays = (text, codes, lengths, data.blank(pages, 1 + PAGE_WORDS, dtype=uint32))

    def reference() -> Any:
        shifts, rows = lengths[:, None].astype(int) - 1 - np.arange(LONGEST), []
        digits = codes[:, None] >> shifts.clip(0) & 1
        for page in np.split(text, range(PAGE, n, PAGE)):
            bits = digits[page][shifts[page] >= 0]
            packed = np.packbits(np.pad(bits, (0, 32 * PAGE_WORDS - bits.size)))
            rows.append(np.append(bits.size, packed.view(">u4")))
        return np.stack(rows)

    return Case(
        arrays,
        [Launch(huffman_encode_kernel, (pages * THREADS,), *arrays, n)],
        reference=reference,
        loops=partial(_huffman_encode, *arrays),
    )


@lw.kernel
def format_integers_kernel(Values: Tensor, Starts: Tensor, Out: Tensor, n: int) -> None:
    """A thread for each number writes its digits backwards, into the room that a scan gave it."""
    i = global_id(0)
    if i >= n:
        return
    rest, place = abs(Values[i]), Starts[i + 1]
    if Values[i] < 0:
        Out[Starts[i]] = MINUS
    while True:
        place -= 1
        Out[place] = ZERO + rest % 10
        rest //= 10
        if rest == 0:
            break


def _format_integers(
    values: ndarray, starts: ndarray, words: ndarray, out: ndarray, cores: int
) -> None:
    """Makes eight digits in a word, and stores whole words, whose excess the next overwrites.

    `words` has a word at each byte of `out`. A core's last numbers go digit by digit."""
    byte, zeros = uint64(8), uint64(0x3030303030303030)
    for part in prange(cores):
        begin, end = values.size * part // cores, values.size * (part + 1) // cores
        safe, texts = max(begin, end - 8), np.empty((2, PAGE), uint64)
        for first in range(begin, safe, PAGE):
            own, places = values[first : min(first + PAGE, safe)], starts[first:]
            for i in range(own.size):
                size = uint32(abs(own[i]))
                top = uint64(size * uint64(1441151881) >> uint64(57))
                rest = uint32(size - top * uint64(10**8))
                upper = uint64(rest * uint64(109951163) >> uint64(40))
                fours = upper | (rest - upper * uint64(10**4)) << uint64(32)
                upper = fours * uint64(10486) >> uint64(20) & uint64(0x7F0000007F)
                twos = upper | (fours - upper * uint64(100)) << uint64(16)
                upper = twos * uint64(103) >> uint64(10) & uint64(0x000F000F000F000F)
                digits = upper | (twos - upper * uint64(10)) << byte | zeros
                upper = top * uint64(103) >> uint64(10)
                lead = upper | (top - upper * uint64(10)) << byte | uint64(0x3030)
                count = uint64(places[i + 1] - places[i] - (own[i] < 0))
                lead >>= byte * uint64(count == 9)
                texts[0, i] = lead << byte | uint64(MINUS) if own[i] < 0 else lead
                texts[1, i] = digits >> byte * (byte - min(count, byte))
            for i in range(own.size):
                start, stop = places[i], places[i + 1]
                words[uint64(start)] = texts[0, i]
                words[uint64(max(start + (own[i] < 0), stop - 8))] = texts[1, i]
        for i in range(safe, end):
            left = abs(int(values[i]))
            for place in range(starts[i + 1] - 1, starts[i] - 1, -1):
                out[place], left = ZERO + left % 10, left // 10
            if values[i] < 0:
                out[starts[i]] = MINUS


@untuned(256)
def format_integers(data: Data) -> Case:
    n = data.size(300_000, 301)
    signs = np.where(data.integers(4, n) == 0, -1, 1)
    values = aligned((signs * (data.integers(2**31, n) >> data.integers(31, n))).astype(int32))
    texts = values.astype("S11")
    starts = aligned(np.concatenate([[0], np.char.str_len(texts).cumsum()]).astype(int32))
    out = data.blank(starts[-1], dtype=uint8)
    words = np.ndarray((out.size - 7,), uint64, out.data, strides=(1,))
    return Case(
        (values, starts, out),
        [Launch(format_integers_kernel, (n,), values, starts, out, n)],
        reference=lambda: np.frombuffer(b"".join(texts), uint8),
        loops=partial(_format_integers, values, starts, words, out, CORES),
    )


def _keccak_walk() -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The places through which a round moves the state's second word, and each move's rotation."""
    places, x, y = [], 1, 0
    for _ in range(24):
        x, y = y, (2 * x + 3 * y) % 5
        places.append(x + 5 * y)
    return tuple(places), tuple((step + 1) * (step + 2) // 2 % 64 for step in range(24))


def _keccak_constants() -> ndarray:
    """Each round takes seven bits from a linear feedback shift register."""
    constants, register = [0] * ROUNDS, 1
    for step in range(7 * ROUNDS):
        constants[step // 7] |= (register & 1) << 2 ** (step % 7) - 1
        register = register << 1 ^ (register >> 7) * 0x171
    return aligned(np.array(constants, uint64))


PLACES, TURNS = _keccak_walk()
# For each place, the one that its word comes from, and by how much it turns.
MOVES = np.array([(0, 0, 0), *sorted(zip(PLACES, (1, *PLACES), TURNS, strict=False))])[:, 1:].copy()


def _rotate(word: Any, turn: int) -> Any:
    return word << turn | word >> 64 - turn


@lw.kernel
def sha3_kernel(Messages: Tensor, Constants: Tensor, Out: Tensor, n: int) -> None:
    """SHA3-256, with a thread for each message of 64 bytes."""
    i = global_id(0)
    if i >= n:
        return
    state, row = lw.local_array(25, dtype=lw.UInt64), lw.local_array(5, dtype=lw.UInt64)
    for k in range(25):
        state[k] = Messages[i, k] if k < MESSAGE else 0
    state[MESSAGE], state[RATE - 1] = 6, 1 << 63
    for step in range(ROUNDS):
        for x in range(5):
            row[x] = state[x] ^ state[x + 5] ^ state[x + 10] ^ state[x + 15] ^ state[x + 20]
        for x in range(5):
            parity = row[(x + 4) % 5] ^ _rotate(row[(x + 1) % 5], 1)
            for y in range(0, 25, 5):
                state[y + x] ^= parity
        moving = state[1]
        for k in range(24):
            displaced = state[PLACES[k]]
            state[PLACES[k]] = _rotate(moving, TURNS[k])
            moving = displaced
        for y in range(0, 25, 5):
            for x in range(5):
                row[x] = state[y + x]
            for x in range(5):
                state[y + x] = row[x] ^ ~row[(x + 1) % 5] & row[(x + 2) % 5]
        state[0] ^= Constants[step]
    for k in range(DIGEST):
        Out[i, k] = state[k]


def _sha3(messages: ndarray, constants: ndarray, out: ndarray) -> None:
    """A batch side by side. Rounds go to and fro between two states, with a pass for each row."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        own, target = messages[batch * BATCH : batch * BATCH + BATCH], out[batch * BATCH :]
        words = np.zeros((PARITIES + 5, BATCH + 8), uint64)
        # Numba aligns an array to only half a cache line.
        skip = -int64(words.ctypes.data) // 8 & 7

        def turned(word: Any, turn: int) -> Any:
            return word << uint64(turn & 63) | word >> uint64(-turn & 63)

        def column(w: ndarray, x: int, i: int) -> Any:
            return w[x, i] ^ w[x + 5, i] ^ w[x + 10, i] ^ w[x + 15, i] ^ w[x + 20, i]

        def moved(w: ndarray, old: int, place: int, i: int) -> Any:
            source = MOVES[place, 0]
            return turned(w[old + source, i] ^ w[PARITIES + source % 5, i], MOVES[place, 1])

        def make_row(w: ndarray, skip: int, old: int, y: int, constant: Any) -> None:
            new = 25 - old + y
            for i in range(skip, skip + BATCH):
                a, b, c = moved(w, old, y, i), moved(w, old, y + 1, i), moved(w, old, y + 2, i)
                d, e = moved(w, old, y + 3, i), moved(w, old, y + 4, i)
                w[new, i], w[new + 1, i] = a ^ ~b & c ^ constant, b ^ ~c & d
                w[new + 2, i], w[new + 3, i], w[new + 4, i] = c ^ ~d & e, d ^ ~e & a, e ^ ~a & b

        def make_state(w: ndarray, skip: Any, old: int, constant: Any) -> None:
            for i in range(skip, skip + BATCH):
                a, b, c = column(w, old, i), column(w, old + 1, i), column(w, old + 2, i)
                d, e = column(w, old + 3, i), column(w, old + 4, i)
                w[PARITIES, i], w[PARITIES + 1, i] = e ^ turned(b, 1), a ^ turned(c, 1)
                w[PARITIES + 2, i], w[PARITIES + 3, i] = b ^ turned(d, 1), c ^ turned(e, 1)
                w[PARITIES + 4, i] = d ^ turned(a, 1)
            make_row(w, skip, old, 0, constant)
            make_row(w, skip, old, 5, uint64(0))
            make_row(w, skip, old, 10, uint64(0))
            make_row(w, skip, old, 15, uint64(0))
            make_row(w, skip, old, 20, uint64(0))

        for i in range(len(own)):
            for k in range(MESSAGE):
                words[k, skip + i] = own[i, k]
        words[MESSAGE], words[RATE - 1] = 6, uint64(1) << uint64(63)
        for step in range(0, ROUNDS, 2):
            make_state(words, skip, 0, constants[step])
            make_state(words, skip, 25, constants[step + 1])
        for i in range(len(own)):
            for k in range(DIGEST):
                target[i, k] = words[k, skip + i]


@tuned(128)
def sha3(data: Data) -> Case:
    n = data.size(10_000, 151)
    messages = data.integers(2**64, n, MESSAGE, dtype=uint64)
    arrays = (messages, _keccak_constants(), data.blank(n, DIGEST, dtype=uint64))

    def by_hashlib() -> Any:
        digests = b"".join(hashlib.sha3_256(each).digest() for each in messages)
        return np.frombuffer(digests, uint64)

    return Case(
        arrays,
        [Launch(sha3_kernel, (n,), *arrays, n)],
        reference=by_hashlib,
        loops=partial(_sha3, *arrays),
        numpy=by_hashlib,
    )
