"""Attention that never stores the matrix of scores.

Each thread owns a query. The program takes keys and values through shared memory a tile at a time,
and each thread rescales its partial result whenever its highest score grows.
"""

import math

import numpy as np

import lanewise as lw

QUERIES = 32  # a program, one for each thread
KEYS = 32  # a tile


@lw.kernel
def attention_kernel(
    Q: lw.Tensor, K: lw.Tensor, V: lw.Tensor, Out: lw.Tensor, tokens: int, DIM: lw.constexpr
) -> None:
    me = lw.local_id(0)
    token = lw.thread_id(0)
    head = lw.program_id(1) * tokens * DIM
    keys = lw.shared_memory(KEYS * DIM)
    values = lw.shared_memory(KEYS * DIM)
    query = lw.local_array(DIM, lw.Float32)
    result = lw.local_array(DIM, lw.Float32)
    scores = lw.local_array(KEYS, lw.Float32)

    for d in range(DIM):
        query[d] = lw.load(Q + head + token * DIM + d, mask=token < tokens) / math.sqrt(DIM)
        result[d] = 0.0

    top = -math.inf
    total = 0.0
    for start in range(0, tokens, KEYS):
        count = min(KEYS, tokens - start)
        for at in range(me, count * DIM, QUERIES):
            keys[at] = K[head + start * DIM + at]
            values[at] = V[head + start * DIM + at]
        lw.barrier()

        new_top = top
        for key in range(count):
            score = 0.0
            for d in range(DIM):
                score += query[d] * keys[key * DIM + d]
            scores[key] = score
            new_top = max(new_top, score)

        shrink = lw.exp(top - new_top)
        top = new_top
        total *= shrink
        for d in range(DIM):
            result[d] *= shrink

        for key in range(count):
            weight = lw.exp(scores[key] - top)
            total += weight
            for d in range(DIM):
                result[d] += weight * values[key * DIM + d]
        lw.barrier()

    if token < tokens:
        for d in range(DIM):
            Out[head + token * DIM + d] = result[d] / total


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, out: np.ndarray) -> None:
    heads, tokens, dim = q.shape
    grid = (math.ceil(tokens / QUERIES), heads)
    attention_kernel[grid, (QUERIES,)](q, k, v, out, tokens, DIM=dim)


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    scores = q.astype(np.float64) @ k.swapaxes(1, 2) / math.sqrt(q.shape[2])
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


if __name__ == "__main__":
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 100, 64), np.float32)
    out = np.empty_like(q)
    attention(q, k, v, out)
    np.testing.assert_allclose(out, reference(q, k, v), atol=1e-5)
    print("Flash attention agrees with NumPy.")
