"""Compile time at one and at ten times a kernel's length. Linear growth is a ratio of 10."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks.contenders import ours
from benchmarks.harness import Section, Trial, compile_time

_REPEATS = 20
_THREADS = 64
_PROGRAMS = 4

_FRAME = """
import lanewise as lw

@lw.kernel
def long_kernel(In: lw.Tensor, Out: lw.Tensor, turns: int):
    me = lw.local_id(0)
    ring = lw.shared_memory({threads})
    x = In[lw.thread_id(0)]
{body}
    Out[lw.thread_id(0)] = x
"""


@dataclass(frozen=True)
class _Stretch:
    """Lines to repeat, each time with another constant `{c}`, and what they do to `x`."""

    source: str
    reference: Callable[[np.ndarray, float], np.ndarray]
    is_unrolled: bool = False  # The compiler repeats them, in a loop over the constants.


def _input() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_PROGRAMS, _THREADS), np.float32)


_STRETCHES = {
    "arithmetic": _Stretch(
        "x = (x + {c}) * (0.5 - x * x * 0.01)", lambda x, c: (x + c) * (0.5 - x * x * 0.01)
    ),
    "math": _Stretch("x = lw.tanh(x + {c})", lambda x, c: np.tanh(x + c)),
    "branches": _Stretch(
        "if x > {c}:\n    x = (x + {c}) * 0.5\nelse:\n    x = 2.0 * {c} - x",
        lambda x, c: np.where(x > c, (x + c) * 0.5, 2 * c - x),
    ),
    "loops": _Stretch(
        "for turn in range(turns):\n    x = x * 0.9 + {c}", lambda x, c: (x * 0.9 + c) * 0.9 + c
    ),
    "unrolled_loop": _Stretch(
        "x = x * 0.5 + (In[lw.thread_id(0)] if x > {c} else {c})",
        lambda x, c: x * 0.5 + np.where(x > c, _input(), c),
        is_unrolled=True,
    ),
    "barriers": _Stretch(
        "ring[me] = x\nlw.barrier()\nx = ring[(me + 1) % lw.group_size(0)] + {c}\nlw.barrier()",
        lambda x, c: np.roll(x, -1, axis=1) + c,
    ),
}


def _measure(repeats: int, name: str) -> float:
    stretch = _STRETCHES[name]
    x = _input()
    constants = [1 / (index + 2) for index in range(repeats)]
    expected = x.astype(np.float64)
    for constant in constants:
        expected = stretch.reference(expected, constant)

    ours.start_compiler()
    lines = [stretch.source.format(c=c) for c in constants]
    if stretch.is_unrolled:
        lines = [f"for c in {tuple(constants)}:", "    " + stretch.source.format(c="c")]
    body = textwrap.indent("\n".join(lines), "    ")
    kernel = lw.kernel_from_source(_FRAME.format(threads=_THREADS, body=body))
    out = np.empty_like(x)
    return compile_time(Trial(lambda: kernel[(_PROGRAMS,), (_THREADS,)](x, out, 2), out), expected)


SECTION = Section(
    title=f"compile time of {_REPEATS} and of {10 * _REPEATS} stretches of each kind",
    unit="ms",
    rows=list(_STRETCHES),
    contenders={"short": partial(_measure, _REPEATS), "long": partial(_measure, 10 * _REPEATS)},
    process_per_row=True,
)
