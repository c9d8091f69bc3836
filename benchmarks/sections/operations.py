"""Eager operations that index, scan, sort, rearrange and draw, beside NumPy's and PyTorch's."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.special

import lanewise as lw
from benchmarks import harness
from benchmarks.harness import Section, Trial, require

_WIDTH = 100
_SIZES = {"1e4": 10**4, "1e7": 10**7}
_RANDOM = ("uniform", "normal", "integers", "dropout")

# Lanewise's form, NumPy's and PyTorch's, of the inputs that `_inputs` makes. "=" is the first form,
# and None is for a library that has none.
_Form = Callable[[Any, Any], Any] | str | None
_OPERATIONS: dict[str, tuple[_Form, _Form, _Form]] = {
    "index": (lambda xp, a: a.x[a.index], "=", "="),
    "index_rows": (lambda xp, a: a.rows[a.row_index], "=", "="),
    "mask": (lambda xp, a: a.x[a.mask], "=", "="),
    "assign": (lambda xp, a: a.y.__setitem__(a.order, a.x) or a.y, "=", "="),
    "assign_mask": (lambda xp, a: a.y.__setitem__(a.mask, 0) or a.y, "=", "="),
    "take_along_axis": (
        lambda xp, a: xp.take_along_axis(a.rows, a.columns, 1),
        "=",
        lambda xp, a: xp.gather(a.rows, 1, a.columns),
    ),
    "scatter_add": (
        lambda xp, a: xp.scatter_add(a.y, 0, a.index, a.x),
        lambda xp, a: xp.add.at(total := a.y.copy(), a.index, a.x) or total,
        "=",
    ),
    "index_add": (lambda xp, a: xp.index_add(a.rows, 0, a.row_index, a.rows), None, "="),
    "nonzero": (lambda xp, a: xp.nonzero(a.mask)[0], "=", lambda xp, a: xp.nonzero(a.mask)),
    "cumsum": (lambda xp, a: xp.cumsum(a.x, 0), "=", "="),
    "cumsum_rows": (lambda xp, a: xp.cumsum(a.rows, 1), "=", "="),
    "cumsum_columns": (lambda xp, a: xp.cumsum(a.rows, 0), "=", "="),
    "cumprod": (lambda xp, a: xp.cumprod(a.signs, 0), "=", "="),
    "prod": (lambda xp, a: xp.prod(a.signs), "=", "="),
    "diff": (lambda xp, a: xp.diff(a.x), "=", "="),
    "sort": (lambda xp, a: xp.sort(a.x), None, lambda xp, a: xp.sort(a.x).values),
    "argsort": (lambda xp, a: xp.argsort(a.x, stable=True), "=", "="),
    "sort_rows": (lambda xp, a: xp.sort(a.rows), None, lambda xp, a: xp.sort(a.rows).values),
    "topk": (
        lambda xp, a: xp.topk(a.x, 10).values,
        lambda xp, a: xp.sort(xp.partition(a.x, -10)[-10:])[::-1],
        "=",
    ),
    "searchsorted": (lambda xp, a: xp.searchsorted(a.edges, a.x), "=", "="),
    "isin": (lambda xp, a: xp.isin(a.x, a.edges), "=", "="),
    "unique": (
        lambda xp, a: xp.unique_values(a.x),
        lambda xp, a: xp.unique(a.x),
        lambda xp, a: xp.unique(a.x),
    ),
    "roll": (lambda xp, a: xp.roll(a.x, 1234), "=", "="),
    "tile": (lambda xp, a: xp.tile(a.rows, (1, 2)), "=", "="),
    "repeat": (lambda xp, a: xp.repeat(a.x, 2), "=", lambda xp, a: a.x.repeat_interleave(2)),
    "pad": (
        lambda xp, a: xp.pad(a.rows, 2),
        "=",
        lambda xp, a: xp.nn.functional.pad(a.rows, (2,) * 4),
    ),
    "tril": (lambda xp, a: xp.tril(a.rows), "=", "="),
    "einsum": (
        lambda xp, a: xp.einsum("ij,ik->jk", a.rows, a.other_rows),
        lambda xp, a: xp.einsum("ij,ik->jk", a.rows, a.other_rows, optimize=True),
        "=",
    ),
    "vecdot": (
        lambda xp, a: xp.vecdot(a.rows, a.other_rows),
        "=",
        lambda xp, a: xp.linalg.vecdot(a.rows, a.other_rows),
    ),
    "logsumexp": (
        lambda xp, a: xp.logsumexp(a.rows, 1),
        lambda xp, a: scipy.special.logsumexp(a.rows, 1),
        "=",
    ),
    "log1p": (lambda xp, a: xp.log1p(a.y), "=", "="),
    "expm1": (lambda xp, a: xp.expm1(a.x), "=", "="),
    "asinh": (lambda xp, a: xp.asinh(a.x), "=", "="),
    "hypot": (lambda xp, a: xp.hypot(a.x, a.y), "=", "="),
    "logaddexp": (lambda xp, a: xp.logaddexp(a.x, a.y), "=", "="),
    "uniform": (
        lambda xp, a: xp.random.uniform(a.size),
        lambda xp, a: a.generator.random(a.size, np.float32),
        lambda xp, a: xp.rand(a.size),
    ),
    "normal": (
        lambda xp, a: xp.random.normal(a.size),
        lambda xp, a: a.generator.standard_normal(a.size, np.float32),
        lambda xp, a: xp.randn(a.size),
    ),
    "integers": (
        lambda xp, a: xp.random.integers(a.size, 0, 3),
        lambda xp, a: a.generator.integers(0, 3, a.size),
        lambda xp, a: xp.randint(3, (a.size,)),
    ),
    "dropout": (lambda xp, a: a.nn.dropout(a.y, 0.1), None, "="),
    "batch_norm": (lambda xp, a: a.nn.batch_norm(a.images, None, None, training=True), None, "="),
    "max_pool2d": (lambda xp, a: a.nn.max_pool2d(a.images, 3, 2, 1), None, "="),
    "avg_pool2d": (lambda xp, a: a.nn.avg_pool2d(a.images, 2), None, "="),
    "nearest": (lambda xp, a: a.nn.interpolate(a.images, scale_factor=2), None, "="),
    "bilinear": (lambda xp, a: a.nn.interpolate(a.images, None, 2, "bilinear"), None, "="),
    "conv1d": (lambda xp, a: a.nn.conv1d(a.lines, a.taps, padding=1), None, "="),
    "conv_transpose2d": (
        lambda xp, a: a.nn.conv_transpose2d(a.images, a.filters, None, 2),
        None,
        "=",
    ),
}


def _inputs(size: int, convert: Callable[[np.ndarray], Any], nn: Any = None) -> Any:
    random = np.random.default_rng(0)
    x, y = random.standard_normal(size, np.float32), random.random(size, np.float32)
    height, side = size // _WIDTH, 25 if size < 10**6 else 50
    makers: dict[str, Callable[[], np.ndarray]] = {
        "x": lambda: x,
        "y": lambda: y,
        "signs": lambda: np.where(x > 0, np.float32(1), np.float32(-1)),
        "mask": lambda: x > 0,
        "rows": lambda: x.reshape(height, _WIDTH),
        "other_rows": lambda: y.reshape(height, _WIDTH),
        "images": lambda: x.reshape(-1, 16, side, side),
        "lines": lambda: x.reshape(-1, 16, side * side),
        "taps": lambda: y[:768].reshape(16, 16, 3),
        "filters": lambda: y[:512].reshape(16, 8, 2, 2),
        "edges": lambda: np.sort(x[:1000]),
        "index": lambda: np.random.default_rng(1).integers(0, size, size),
        "order": lambda: np.random.default_rng(2).permutation(size),
        "row_index": lambda: np.random.default_rng(3).integers(0, height, height),
        "columns": lambda: np.random.default_rng(4).integers(0, _WIDTH, (height, _WIDTH)),
    }

    class Inputs(SimpleNamespace):
        def __getattr__(self, name: str) -> Any:
            setattr(self, name, convert(makers[name]()))
            return getattr(self, name)

    return Inputs(size=size, generator=random, nn=nn)


def _prepare(library: int, name: str, size: int) -> Trial | None:
    form = _OPERATIONS[name][library]
    function = _OPERATIONS[name][0] if form == "=" else form
    if not callable(function):
        return None
    if library == 2:
        torch = require("torch")
        return Trial(partial(function, torch, _inputs(size, torch.tensor, torch.nn.functional)))
    module, convert = (np, np.array) if library else (lw, lw.tensor)
    return Trial(partial(function, module, _inputs(size, convert, lw.nn)))


def _moments(result: np.ndarray) -> np.ndarray:
    return np.array([result.mean(dtype=np.float64), result.std(dtype=np.float64)])


def _measure(library: int, row: str) -> float | None:
    name, size = row.split()
    trial, model = (_prepare(each, name, _SIZES[size]) for each in (library, 2))
    if trial is None or model is None:
        return None
    if name not in _RANDOM:
        return harness.check_and_time(trial, model.result())
    np.testing.assert_allclose(_moments(trial.result()), _moments(model.result()), atol=0.06)
    return harness.median_time(trial.run)


_ROWS = [f"{name} {size}" for size in _SIZES for name in _OPERATIONS]

SECTION = Section(
    title="eager operations on Float32s, by the number of elements",
    unit="us",
    rows=_ROWS,
    contenders={
        name: partial(_measure, library)
        for library, name in enumerate(("lanewise", "numpy", "torch"))
    },
    peers=["numpy", "torch"],
    names_fastest=True,
    geometric_mean=True,
    groups={row: row.split()[-1] for row in _ROWS},
)
