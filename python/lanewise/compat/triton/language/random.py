"""Random numbers from Philox, with the keys, counters and scales that Triton gives it."""

from __future__ import annotations

import math
from typing import Any

from lanewise.compat.triton.language._arithmetic import maximum
from lanewise.compat.triton.language._casts import convert, literal
from lanewise.compat.triton.language._shapes import constant_int
from lanewise.compat.triton.language._tensor import to_tensor
from lanewise.compat.triton.language._types import get_int_dtype, uint32, uint64
from lanewise.compat.triton.language.math import cos, log, sin, sqrt, umulhi

# By the size of a word: two multipliers, and what each round adds to the two keys.
_CONSTANTS = {
    32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}
# The greatest floats that keep a word without its sign below 1.
_SCALES = {32: 4.6566127342e-10, 64: 1.0842020432385337e-19}


def _halves_of_product(word: Any, factor: int) -> tuple[Any, Any]:
    if word.dtype is uint64:
        return umulhi(word, literal(factor, uint64)), word * factor
    product = convert(word, uint64) * factor
    return convert(product >> 32, uint32), convert(product, uint32)


def philox_impl(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: Any = 10) -> Any:
    first, second, first_step, second_step = _CONSTANTS[c0.dtype.int_bitwidth]
    for _ in range(constant_int(n_rounds, "the number of rounds")):
        (high_0, low_0), (high_2, low_2) = (
            _halves_of_product(c0, first),
            _halves_of_product(c2, second),
        )
        c0, c1, c2, c3 = high_2 ^ c1 ^ k0, low_2, high_0 ^ c3 ^ k1, low_0
        k0, k1 = k0 + first_step, k1 + second_step
    return c0, c1, c2, c3


def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: Any = 10) -> Any:
    bits = to_tensor(c0).dtype.primitive_bitwidth
    if not to_tensor(seed).dtype.is_int() or bits not in _CONSTANTS:
        raise TypeError("it needs an integer seed, and counters of 32 or 64 bits")
    word, key = get_int_dtype(bits, False), convert(seed, uint64)
    a, b, c, d = (to_tensor(each).to(word, bitcast=True) for each in (c0, c1, c2, c3))
    high = convert(key >> 32 if bits == 32 else 0, word)
    return philox_impl(a, b, c, d, convert(key, word), high, n_rounds)


def randint4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    counter, zero = to_tensor(offset), literal(0, uint32)
    high = convert(counter >> 32, uint32) if counter.dtype.primitive_bitwidth > 32 else zero
    words = philox(seed, convert(counter, uint32), high, zero, zero, n_rounds)
    return tuple(each.broadcast_to(counter.shape) if not each.shape else each for each in words)


def randint(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: Any) -> Any:
    bits = x.dtype.primitive_bitwidth
    word = x.to(get_int_dtype(bits, False), bitcast=True)
    return (word ^ -(word >> bits - 1)).to(get_int_dtype(bits, True)) * _SCALES[bits]


def rand(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed: Any, offsets: Any, n_rounds: Any = 10) -> Any:
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


def pair_uniform_to_normal(u1: Any, u2: Any) -> Any:
    radius, angle = sqrt(-2.0 * log(maximum(u1, 1e-7))), math.tau * u2
    return radius * cos(angle), radius * sin(angle)


def randn4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return (*pair_uniform_to_normal(a, b), *pair_uniform_to_normal(c, d))


def randn(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    return randn4x(seed, offset, n_rounds)[0]
