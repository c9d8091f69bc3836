"""Threads with loop bounds or neighbours of their own still load whole vectors."""

import numpy as np
from numpy.testing import assert_array_equal

import lanewise as lw


@lw.kernel
def later_pairs(Points: lw.Tensor, Out: lw.Tensor, n: int):
    i, total = lw.program_id(0), 0.0
    for j in lw.scalar_loop(range(i + 1, n)):
        total += Points[i, 0] * Points[j, 1]
    Out[i] = total


@lw.kernel
def count_later(Out: lw.Tensor, n: int):
    i, count = lw.program_id(0), 0
    for j in lw.scalar_loop(range(i + 1, n)):
        Out[i] += count * j
        count += 1


@lw.kernel
def downhill(Heights: lw.Tensor, Slopes: lw.Tensor, Out: lw.Tensor):
    x, y = lw.program_id(0), lw.program_id(1)
    dx = 1 if Slopes[0, y, x] > 0 else -1
    dy = 1 if Slopes[1, y, x] > 0 else 0
    Out[y, x] = Heights[y + dy, x + 1 + dx]


def test_a_triangular_loop_shares_its_index(cpu):
    points = np.random.default_rng(0).integers(-9, 9, (77, 2)).astype(np.float32)
    out = np.zeros(77, np.float32)
    later_pairs[77](points, out, 77)
    assert_array_equal(out, np.triu(np.outer(*points.T), 1).sum(1))
    assert "share its index" in later_pairs[77].compile(points, out, 77).explain()


def test_a_triangular_loop_counts_from_each_threads_start(cpu):
    out = np.zeros(40, np.int64)
    count_later[40](out, 40)
    assert out.tolist() == [sum(k * j for k, j in enumerate(range(i + 1, 40))) for i in range(40)]


def test_a_step_that_the_data_chooses_needs_no_gather(cpu):
    rng = np.random.default_rng(0)
    heights, slopes = (rng.standard_normal(shape, np.float32) for shape in ((6, 72), (2, 5, 70)))
    out = np.zeros((5, 70), np.float32)
    downhill[(70, 5), (1,)](heights, slopes, out)
    y, x = np.indices(out.shape)
    assert_array_equal(out, heights[y + (slopes[1] > 0), x + 2 * (slopes[0] > 0)])
    report = downhill[(70, 5), (1,)].compile(heights, slopes, out).explain()
    assert "parts, by plain moves" in report or "(sse)" in report


def test_a_stage_streams_its_stores_only_if_its_result_may_be_large(cpu):
    def text_of(length):
        x = np.empty(length, np.float32)
        return lw.fuse(lambda x: x + 1).compile(x).kernels[0].source("llvm")

    assert "nontemporal" not in text_of(1 << 20)
    assert "nontemporal" in text_of(1 << 23) or "x86" not in text_of(1 << 23)
