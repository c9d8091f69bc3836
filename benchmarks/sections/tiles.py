"""The tutorial's kernels on blocks, at several sizes of tile, beside Lanewise's own operations."""

import math
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks.harness import Section, Trial, check_and_time, normal

_SIDE, _HEADS, _WIDTH = 1024, 8, 64


@lw.kernel
def matmul(
    A: lw.Tensor, B: lw.Tensor, C: lw.Tensor, M: lw.constexpr, N: lw.constexpr, K: lw.constexpr
) -> None:
    rows = lw.program_id(1) * M + lw.arange(M)[:, None]
    columns = lw.program_id(0) * N + lw.arange(N)
    height, depth = A.shape
    width = B.shape[1]
    total = lw.zeros((M, N))
    for first in range(0, depth, K):
        k = first + lw.arange(K)
        a = lw.load(A + rows * depth + k, mask=(rows < height) & (k < depth))
        b = lw.load(B + k[:, None] * width + columns, mask=(k[:, None] < depth) & (columns < width))
        total += a @ b
    lw.store(C + rows * width + columns, total, mask=(rows < height) & (columns < width))


@lw.kernel
def attention(
    Q: lw.Tensor,
    K: lw.Tensor,
    V: lw.Tensor,
    Out: lw.Tensor,
    D: lw.constexpr,
    M: lw.constexpr,
    N: lw.constexpr,
) -> None:
    length = Q.shape[1]
    head = lw.program_id(1) * length * D
    rows, d = lw.program_id(0) * M + lw.arange(M)[:, None], lw.arange(D)
    q = lw.load(Q + head + rows * D + d, mask=rows < length) * D**-0.5
    top, weight, total = lw.full((M, 1), -math.inf), lw.zeros((M, 1)), lw.zeros((M, D))
    for first in range(0, length, N):
        keys = first + lw.arange(N)
        at, exists = head + keys[:, None] * D + d, keys[:, None] < length
        scores = lw.where(keys < length, q @ lw.load(K + at, mask=exists).T, -math.inf)
        higher = lw.maximum(top, scores.max(1, keepdims=True))
        shares, decay = lw.exp(scores - higher), lw.exp(top - higher)
        weight = weight * decay + shares.sum(1, keepdims=True)
        total = total * decay + shares @ lw.load(V + at, mask=exists)
        top = higher
    lw.store(Out + head + rows * D + d, total / weight, mask=rows < length)


def _time(is_built_in: bool, row: str) -> float:
    name, _, size = row.partition("_")
    tile, random = tuple(map(int, size.split("x"))), np.random.default_rng(0)
    if name == "matmul":
        a, b = normal(random, 2, _SIDE, _SIDE)
        expected, out = a.astype(np.float64) @ b, lw.zeros((_SIDE, _SIDE))
        left, right = lw.tensor(a), lw.tensor(b)
        launch = matmul[(_SIDE // tile[1], _SIDE // tile[0]), 1]
        trials = Trial(lambda: launch(left, right, out, *tile), out), Trial(lambda: left @ right)
    else:
        q, k, v = arrays = normal(random, 3, _HEADS, _SIDE, _WIDTH)
        shares = np.exp(q.astype(np.float64) @ k.mT * _WIDTH**-0.5)
        expected, out = shares / shares.sum(-1, keepdims=True) @ v, lw.zeros(q.shape)
        inputs, launch = list(map(lw.tensor, arrays)), attention[(_SIDE // tile[0], _HEADS), 1]
        trials = (
            Trial(lambda: launch(*inputs, out, _WIDTH, *tile), out),
            Trial(lambda: lw.nn.attention(*inputs)),
        )
    return check_and_time(trials[is_built_in], expected)


SECTION = Section(
    title="a user's kernels on blocks, beside @ and lw.nn.attention",
    unit="us",
    rows=[
        *(f"matmul_{tile}" for tile in ("32x32x32", "64x64x32", "128x128x64", "256x256x128")),
        *(f"attention_{tile}" for tile in ("32x32", "64x64", "128x128")),
    ],
    contenders={"lanewise": partial(_time, False), "built_in": partial(_time, True)},
    peers=["built_in"],
)
