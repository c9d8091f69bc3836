"""Pointers made from integers, indices and steps that are out of range give no silent result."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.compat import triton
from lanewise.compat.triton import language as tl

pytestmark = pytest.mark.parametrize("device", ["sim", "cpu"], indirect=True)


@triton.jit
def fill(Table, n):
    p = tl.load(Table).to(tl.pointer_type(tl.float32))
    for _ in range(0, n, 2):
        tl.store(p + tl.arange(0, 2), 1.0)
        p += 2


def test_a_pointer_outside_every_argument_is_refused_after_a_loop(device):
    other = np.zeros(4, np.float32)
    table = np.full(2, other.ctypes.data)
    with pytest.raises(lw.Error, match="none of the kernel's tensor arguments"):
        fill[(1,)](table, 4)
    assert (table == other.ctypes.data).all()


@triton.jit
def inspect(Table, Out):
    at = tl.program_id(0)
    p = tl.load(Table + at).to(tl.pointer_type(tl.float32))
    tl.store(Out + at, (p + 1).to(tl.int64) if p else p.to(tl.int64) - 1)


def test_such_a_pointer_keeps_its_address(device):
    out = np.zeros(3, np.int64)
    inspect[(3,)](np.array([0, 4096, out.ctypes.data]), out)
    assert out.tolist() == [-1, 4100, out.ctypes.data + 4]


@triton.jit
def pick(X, shift):
    at = tl.arange(0, 4)
    tl.store(X + at, tl.gather(tl.load(X + at), at + shift, 0))


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_gather_checks_its_indices(device, shift):
    with pytest.raises(lw.BoundsError):
        pick[(1,)](np.zeros(4), shift)


@triton.jit
def count_down(X, step):
    for at in range(3, 0, step):
        tl.store(X + at, 1.0)


def test_a_negative_step_that_is_no_constexpr_is_refused(device):
    with pytest.raises(lw.KernelAssertionError, match="count down"):
        count_down[(1,)](np.zeros(4), -1)


@triton.jit
def unpack(X, Out):
    at = tl.arange(0, 4)
    key = (tl.load(X + at) << 32) + at
    tl.store(Out + at, tl.load(X + key.to(tl.int32)))


def test_a_cast_to_int32_truncates_an_offset(device):
    x, out = np.arange(5, 9), np.zeros(4, np.int64)
    unpack[(1,)](x, out)
    assert (out == x).all()
