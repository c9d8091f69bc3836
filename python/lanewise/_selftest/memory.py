"""Loads, stores, views, arrays, blocks and atomics."""

import numpy as np

import lanewise as lw
from lanewise._selftest.check import Results, check, expect
from lanewise._selftest.data import filled, integers, normal, put, unwritten

_NARROW = (lw.Bool, lw.Int8, lw.UInt8, lw.Int16, lw.UInt16, lw.Float16, lw.BFloat16)


@lw.kernel
def _rotate_dtypes(
    A: lw.Tensor, B: lw.Tensor, C: lw.Tensor, D: lw.Tensor, E: lw.Tensor, F: lw.Tensor, G: lw.Tensor
) -> None:
    i = lw.program_id(0)
    A[i], B[i], C[i], D[i] = B[i], C[i], D[i], E[i]
    E[i], F[i], G[i] = F[i] * 1.5, G[i] / 3, A[i] + F[i]


@check()
def narrow_dtypes() -> Results:
    tensors = [integers(-300, 300, 37, dtype=dtype) for dtype in _NARROW]
    _rotate_dtypes[36](*tensors)
    return tensors


@lw.kernel(bounds="zero")
def _masked_and_padded(X: lw.Tensor, Out: lw.Tensor) -> None:
    i = lw.program_id(0)
    lw.store(Out + i, lw.load(X + 2 * i, mask=i % 3 != 0, other=-1.0) + X[i - 4], mask=i != 5)


@check()
def masks_and_zero_padding() -> Results:
    out = unwritten(40)
    _masked_and_padded[40](normal(33), out)
    return [out]


@lw.kernel
def _add_by_axes(X: lw.Tensor, Y: lw.Tensor, Out: lw.Tensor) -> None:
    row, column = lw.program_id(1), lw.program_id(0)
    Out[row, column] = X[row, column] + Y[row * Out.shape[1] + column] + Y.size


@check()
def strided_views() -> Results:
    x, y, out = normal(12, 21), normal(7, 5), unwritten(11, 9)
    _add_by_axes[7, 5](x[10:0:-2, 2::3], y.T, out[1::2, 1:8])
    return [out]


@check()
def numpy_arrays() -> Results:
    x, out = np.arange(35, dtype=np.float32).reshape(5, 7), np.zeros((5, 14), np.float32)
    _add_by_axes[7, 5](x[::-1], x, out[:, ::2])
    expect(out[:, ::2], x[::-1] + x + 35)
    return [out]


@lw.kernel
def _propagate(Source: lw.Tensor, Target: lw.Tensor) -> None:
    for at in range(Target.size):
        Target[at] = Source[at] + 1


@check()
def overlapping_arguments() -> Results:
    x = filled(0, 20, dtype=lw.Int32)
    _propagate[1](x[:-1], x[1:])
    expect(x, range(20))
    return [x]


@check()
def queued_launches() -> Results:
    stages = [filled(0, 9, dtype=lw.Int32) for _ in range(5)]
    for at in range(4):
        _propagate[1].enqueue(stages[at], stages[at + 1])
    lw.sync()
    expect(stages[4], [4] * 9)
    return stages


@lw.kernel
def _sort_rows(X: lw.Tensor) -> None:
    row, items = lw.program_id(0), lw.local_array(9, lw.Int16)
    for count in range(9):
        at, item = count, X[row, count]
        while at > 0 and items[at - 1] > item:
            items[at] = items[at - 1]
            at -= 1
        items[at] = item
    for at in range(9):
        X[row, at] = items[at]


@check()
def local_arrays() -> Results:
    x = integers(-99, 99, 45, 9)
    _sort_rows[45](x)
    return [x]


@lw.kernel
def _block_softmax(X: lw.Tensor, Least: lw.Tensor, width: int) -> None:
    columns = lw.arange(128)
    row, inside = X + lw.program_id(0) * width + columns, columns < width
    values = lw.load(row, mask=inside, other=-np.inf)
    weights = lw.exp(values - lw.max(values))
    lw.store(row, weights / lw.sum(weights), mask=inside)
    Least[lw.program_id(0)] = lw.min(lw.where(inside, values, np.inf))


@check(tolerance=1e-5)
def blocks() -> Results:
    x, least = normal(5, 100), unwritten(5)
    _block_softmax[5](x, least, 100)
    return [x, least]


@lw.kernel
def _contend(X: lw.Tensor, Common: lw.Tensor, Own: lw.Tensor, Old: lw.Tensor) -> None:
    i, me = lw.thread_id(0), lw.local_id(0)
    value, staged = X[i], lw.shared_memory(3, X.dtype)
    if me < 3:
        staged[me] = 0
    lw.barrier()
    for target in (Common, staged):
        lw.atomic_add(target, value)
        lw.atomic_max(target + 1, value)
        lw.atomic_min(target + 2, value)
    lw.barrier()
    if me < 3:
        lw.atomic_add(Common + 3 + me, staged[me])
    lw.reduce_sum(value, Common + 6)
    lw.reduce_max(value, Common + 7)
    lw.reduce_min(value, Common + 8)
    # Old values are compared only where the order of the threads cannot matter.
    swapped = lw.atomic_exchange(Own + i, value)
    put(Old, i, swapped, lw.atomic_cas(Own + i, 1, 9), lw.atomic_add(Own + i, 2))


def _atomics(*dtypes: lw.DType) -> Results:
    results = []
    for dtype in dtypes:
        common, own = filled(0, 9, dtype=dtype), filled(5, 120, dtype=dtype)
        old = unwritten(3, 120, dtype=dtype)
        _contend[(3,), (40,)](integers(-2, 3, 120, dtype=dtype), common, own, old)
        results += [common, own, old]
    return results


@check()
def atomics() -> Results:
    return _atomics(lw.Int32, lw.UInt32, lw.Float32)


@check()
def narrow_atomics() -> Results:
    return _atomics(lw.Int8, lw.UInt16, lw.Float16, lw.BFloat16)


@check(needs=["Int64", "Float64"])
def wide_atomics() -> Results:
    return _atomics(lw.Int64, lw.Float64)


@lw.kernel
def _collide(Values: lw.Tensor, Out: lw.Tensor, HAS_BITS: lw.constexpr) -> None:
    value, me = Values[lw.thread_id(0)], lw.local_id(0)
    staged = lw.shared_memory(3, Out.dtype)
    if me < 3:
        staged[me] = 0
    lw.barrier()
    staged[me % 3] -= value
    lw.barrier()
    if me < 3:
        Out[0, me] += staged[me]
    Out[1, me % 3] *= value if me == 7 else -1
    if me == 0:
        Out[2, lw.arange(4) % 3] //= 2
    if HAS_BITS:
        Out[3, me % 3] &= ~(1 << me) if me < 4 else -1
        Out[4, me % 3] |= value & 26
        Out[5, me % 3] ^= value


@check()
def colliding_updates() -> Results:
    results = []
    for dtype in (lw.Int32, lw.Int8, lw.Float32, lw.Float16):
        results.append(filled(101, 6, 3, dtype=dtype))
        values = integers(1, 4, 120, dtype=dtype)
        _collide[(3,), (40,)](values, results[-1], dtype in (lw.Int32, lw.Int8))
    return results


@lw.kernel
def _count_under_lock(Lock: lw.Tensor, Total: lw.Tensor) -> None:
    while lw.atomic_cas(Lock, 0, 1) != 0:
        pass
    Total[0] += lw.thread_id(0)
    lw.atomic_exchange(Lock, 0)


@check()
def spin_locks() -> Results:
    lock, total = filled(0, 1, dtype=lw.Int32), filled(0, 1, dtype=lw.Int32)
    _count_under_lock[70](lock, total)
    _count_under_lock[(2,), (35,)](lock, total)
    expect(total, [2 * sum(range(70))])
    return [lock, total]
