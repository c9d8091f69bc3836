"""Array programs at one and at ten times a size. Linear growth is a ratio of 10."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks import harness
from benchmarks.contenders import ours
from benchmarks.harness import Section, Trial


def _take_gradient(scale: int) -> float:
    """A warm call, with a table of 2,000 rows that the function computes."""
    table = harness.normal(np.random.default_rng(0), 2000 * scale, 64)
    index = np.random.default_rng(1).integers(0, len(table), len(table))
    gradient = lw.grad(lw.fuse(lambda x, index: (lw.take(x * 2, index, axis=0) ** 2).sum()))
    expected = 8 * table * np.bincount(index, minlength=len(table))[:, None]
    return harness.check_and_time(
        Trial(partial(gradient, *map(lw.tensor, (table, index)))), expected
    )


def _concat(scale: int) -> float:
    """The first call, on 100 arrays of different lengths."""
    parts = [np.full(2 + at % 37, at, np.float32) for at in range(100 * scale)]
    trial = Trial(partial(lw.concat, list(map(lw.tensor, parts))))
    return harness.compile_time(trial, np.concatenate(parts))


def _mlp(tanh: Any, x: Any, weights: list[Any]) -> Any:
    for weight in weights:
        x = tanh(x @ weight)
    return x


def _layers(count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    random = np.random.default_rng(0)
    weights = [np.linalg.qr(harness.normal(random, 64, 64))[0] for _ in range(count)]
    return harness.normal(random, 32, 64), weights


def _forward(scale: int) -> float:
    """The first call of 100 fused layers."""
    x, weights = _layers(100 * scale)
    trial = Trial(partial(lw.fuse(partial(_mlp, lw.tanh)), x, weights))
    return harness.compile_time(trial, _mlp(np.tanh, x.astype(np.float64), weights))


def _gradient(scale: int) -> float:
    """The first gradient of 10 fused layers."""
    x, weights = _layers(10 * scale)
    torch = harness.require("torch")
    leaves = [torch.tensor(each, requires_grad=True) for each in weights]
    _mlp(torch.tanh, torch.tensor(x), leaves).sum().backward()
    gradient = lw.grad(lw.fuse(lambda x, weights: _mlp(lw.tanh, x, weights).sum()), 1)
    return harness.compile_time(Trial(lambda: gradient(x, weights)[0]), leaves[0].grad.numpy())


_ROWS: dict[str, Callable[[int], float]] = {
    "take_gradient": _take_gradient,
    "concat": _concat,
    "mlp": _forward,
    "mlp_gradient": _gradient,
}


def _measure(scale: int, row: str) -> float:
    ours.start_compiler()
    return _ROWS[row](scale)


SECTION = Section(
    title="array programs at one and at ten times a size",
    unit="ms",
    rows=list(_ROWS),
    contenders={"short": partial(_measure, 1), "long": partial(_measure, 10)},
    process_per_row=True,
)
