"""Colliding updates and unwritten arrays, on the GPU back ends and the emulated processors."""

import numpy as np
import pytest

import lanewise as lw
from lanewise import _selftest
from lanewise._selftest.check import Status

from .isolation import isolated
from .targets import TARGETS

_NAMES = ("pocl", "cuda", "hip-64", "metal", "riscv-128", "aarch64")
each_target = pytest.mark.parametrize("target", [TARGETS[name] for name in _NAMES], ids=str)
WIDE = np.random.default_rng(0).integers(-(2**63), 2**63, 120)


@lw.kernel
def fold_wide(Values, Out, Unwritten):
    i, me = lw.thread_id(0), lw.local_id(0)
    shared, local = lw.shared_memory(40, lw.Int64), lw.local_array(2, lw.Int32)
    local[me % 2] += 1
    shared[me % 2] += Values[i]
    lw.barrier()
    Out[0] += shared[me]
    Out[1] ^= Values[i]
    Out[2] |= Values[i] & (0x300 << 32 | 5)
    Out[3] &= Values[i] | ~(0x300 << 32 | 5)
    Unwritten[i] = local[1]


@isolated
def run_updates(target):
    [check] = [each for each in _selftest.CHECKS if "colliding_updates" in each.name]
    outcome = check.run(target.device)
    with lw.device(target.device):
        out, unwritten = np.array([0, 0, 0, -1]), np.full(120, -1, np.int32)
        fold_wide[(3,), (40,)](WIDE, out, unwritten)
    return outcome, out.tolist(), unwritten.tolist()


@each_target
def test_totals_are_right_and_unwritten_elements_are_zeros(target):
    """Metal has no 64-bit atomics, so there each half is updated by itself."""
    outcome, out, unwritten = run_updates(target=target)
    assert outcome.status is Status.PASSED, outcome.detail
    bits = 0x300 << 32 | 5
    assert out == [WIDE.sum(), np.bitwise_xor.reduce(WIDE), bits, ~bits]
    assert unwritten == [0, 1] * 60
