"""Kernels in the style of Triton's tutorials, with the blocks that one would choose for a GPU."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def add_kernel(X: Any, Y: Any, Out: Any, n: Any, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    exists = at < n
    tl.store(Out + at, tl.load(X + at, mask=exists) + tl.load(Y + at, mask=exists), mask=exists)


def add(x: Any, y: Any) -> Any:
    out, n = torch.empty_like(x), x.numel()
    add_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n, BLOCK=1024)
    return out


@triton.jit
def softmax_kernel(X: Any, Out: Any, stride: Any, rows: Any, n: Any, BLOCK: tl.constexpr) -> None:
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        at = tl.arange(0, BLOCK)
        x = tl.load(X + row * stride + at, mask=at < n, other=-float("inf"))
        shares = tl.exp(x - tl.max(x, axis=0))
        tl.store(Out + row * stride + at, shares / tl.sum(shares, axis=0), mask=at < n)


def softmax(x: Any) -> Any:
    out, (rows, n) = torch.empty_like(x), x.shape
    block = triton.next_power_of_2(n)
    softmax_kernel[(min(rows, 256),)](x, out, x.stride(0), rows, n, BLOCK=block, num_warps=8)
    return out


@triton.jit
def layer_norm_kernel(
    X: Any, W: Any, B: Any, Out: Any, stride: Any, n: Any, eps: Any, BLOCK: tl.constexpr
) -> None:
    X += tl.program_id(0) * stride
    Out += tl.program_id(0) * stride
    sums = tl.zeros([BLOCK], dtype=tl.float32)
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        sums += tl.load(X + at, mask=at < n, other=0.0).to(tl.float32)
    mean = tl.sum(sums, axis=0) / n
    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(X + at, mask=at < n, other=0.0).to(tl.float32)
        x = tl.where(at < n, x - mean, 0.0)
        squares += x * x
    scale = 1 / tl.sqrt(tl.sum(squares, axis=0) / n + eps)
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        exists = at < n
        x = tl.load(X + at, mask=exists, other=0.0).to(tl.float32)
        y = (x - mean) * scale * tl.load(W + at, mask=exists) + tl.load(B + at, mask=exists)
        tl.store(Out + at, y, mask=exists)


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    out, (rows, n) = torch.empty_like(x), x.shape
    block = min(65536 // x.element_size(), triton.next_power_of_2(n))
    layer_norm_kernel[(rows,)](x, weight, bias, out, x.stride(0), n, 1e-5, BLOCK=block)
    return out


@triton.jit
def dropout_kernel(X: Any, Out: Any, n: Any, p: Any, seed: Any, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + at, mask=at < n)
    tl.store(Out + at, tl.where(tl.rand(seed, at) > p, x / (1 - p), 0.0), mask=at < n)


def dropout(x: Any, p: float = 0.25, seed: int = 123) -> Any:
    out, n = torch.empty_like(x), x.numel()
    dropout_kernel[(triton.cdiv(n, 1024),)](x, out, n, p, seed, BLOCK=1024)
    return out


@triton.autotune(
    configs=[
        triton.Config({"BM": m, "BN": n, "BK": k, "GROUP": 8}, num_stages=stages, num_warps=warps)
        for m, n, k, stages, warps in [
            (128, 256, 64, 3, 8),
            (64, 256, 32, 4, 4),
            (128, 128, 32, 4, 4),
            (128, 64, 32, 4, 4),
            (64, 128, 32, 4, 4),
            (64, 32, 32, 5, 2),
        ]
    ],
    key=["M", "N", "K"],
)
@triton.jit
def matmul_kernel(
    A: Any,
    B: Any,
    C: Any,
    M: Any,
    N: Any,
    K: Any,
    a_row: Any,
    a_column: Any,
    b_row: Any,
    b_column: Any,
    c_row: Any,
    c_column: Any,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    program, per_group = tl.program_id(0), GROUP * tl.cdiv(N, BN)
    top = program // per_group * GROUP
    height = min(tl.cdiv(M, BM) - top, GROUP)
    rows = (top + program % per_group % height) * BM + tl.arange(0, BM)
    columns = program % per_group // height * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    a_at = A + ((rows % M)[:, None] * a_row + k[None, :] * a_column)
    b_at = B + (k[:, None] * b_row + (columns % N)[None, :] * b_column)
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK)):
        a = tl.load(a_at, mask=k[None, :] < K - step * BK, other=0.0)
        b = tl.load(b_at, mask=k[:, None] < K - step * BK, other=0.0)
        total = tl.dot(a, b, total)
        a_at += BK * a_column
        b_at += BK * b_row
    c_at = C + c_row * rows[:, None] + c_column * columns[None, :]
    tl.store(c_at, total, mask=(rows[:, None] < M) & (columns[None, :] < N))


def matmul(a: Any, b: Any) -> Any:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)

    def grid(meta: Any) -> tuple[int]:
        return (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]),)

    matmul_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), *c.stride())
    return c


@triton.autotune(
    configs=[
        triton.Config({"BM": m, "BN": n}, num_stages=stages, num_warps=warps)
        for m in (64, 128)
        for n in (32, 64, 128)
        for stages in (2, 3, 4)
        for warps in (4, 8)
    ],
    key=["length", "D"],
)
@triton.jit
def attention_kernel(
    Q: Any,
    K: Any,
    V: Any,
    Out: Any,
    scale: Any,
    length: Any,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """The length is a multiple of 128."""
    head, top = tl.program_id(1).to(tl.int64) * length * D, tl.program_id(0) * BM
    q = tl.load(tl.make_block_ptr(Q + head, (length, D), (D, 1), (top, 0), (BM, D), (1, 0)))
    keys = tl.make_block_ptr(K + head, (D, length), (1, D), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(V + head, (length, D), (D, 1), (0, 0), (BN, D), (1, 0))
    most = tl.zeros([BM], dtype=tl.float32) - float("inf")
    weight = tl.zeros([BM], dtype=tl.float32)
    total = tl.zeros([BM, D], dtype=tl.float32)
    scale *= 1.44269504
    for _ in range(0, length, BN):
        scores = tl.dot(q, tl.load(keys))
        higher = tl.maximum(most, tl.max(scores, 1) * scale)
        shares = tl.math.exp2(scores * scale - higher[:, None])
        decay = tl.math.exp2(most - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(q.dtype), tl.load(values), total * decay[:, None])
        most = higher
        keys, values = tl.advance(keys, (0, BN)), tl.advance(values, (BN, 0))
    out = tl.make_block_ptr(Out + head, (length, D), (D, 1), (top, 0), (BM, D), (1, 0))
    tl.store(out, (total / weight[:, None]).to(Out.type.element_ty))


def attention(q: Any, k: Any, v: Any) -> Any:
    out, (batch, heads, length, width) = torch.empty_like(q), q.shape
    attention_kernel[lambda meta: (length // meta["BM"], batch * heads)](
        q, k, v, out, width**-0.5, length, D=width
    )
    return out
