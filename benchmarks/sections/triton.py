"""Kernels in the style of Triton's tutorials, beside Lanewise's own operations and PyTorch's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import lanewise as lw
from benchmarks.harness import Section, median_time, require
from benchmarks.triton_programs import timing

_SIDE = 1024


@lw.kernel
def _dropout_kernel(X: lw.Tensor, Out: lw.Tensor, p: float, seed: int) -> None:
    at = lw.program_id(0)
    Out[at] = X[at] / (1 - p) if lw.philox_uniform(seed, at) > p else 0


def _dropout(x: Any) -> Any:
    _dropout_kernel[len(x)](x, out := x.new_empty(len(x)), 0.25, 123)
    return out


_NATIVE: dict[str, Callable[..., Any]] = {
    "add": lw.fuse(lambda x, y: x + y),
    "softmax": lw.nn.softmax,
    "layer_norm": lambda x, *others: lw.nn.layer_norm(x, [_SIDE], *others),
    "dropout": _dropout,
    "matmul": lw.fuse(lambda a, b: a @ b),
    "attention": lw.nn.attention,
}


def _time(who: str, name: str) -> float:
    form, arguments = timing.tutorial(name, _SIDE)
    if who == "triton":
        function = getattr(timing.load("tutorials"), name)
    elif who == "native":
        function = _NATIVE[name]
    else:
        function = require("torch").compile(form) if who == "torch_compile" else form
    timing.check_tutorial(name, function(*arguments), form, arguments)
    return median_time(lambda: function(*arguments))


SECTION = Section(
    title="Triton kernels on the alias, beside Lanewise's own operations and PyTorch's",
    unit="us",
    rows=timing.TUTORIALS,
    contenders={who: partial(_time, who) for who in ("triton", "native", "torch", "torch_compile")},
    peers=["torch", "torch_compile"],
)
