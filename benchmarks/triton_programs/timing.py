"""What the sections on Triton programs share: which Triton runs, the work, and its timing."""

import os
import statistics
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import lanewise.compat
from benchmarks.harness import SECONDS_VARIABLE, require, time_once

TUTORIALS = ("add", "softmax", "layer_norm", "dropout", "matmul", "attention")
_TOLERANCES = {"torch.float32": 1e-4, "torch.bfloat16": 3e-2}


def load(module: str) -> Any:
    """`tutorials` or `libraries`: on the alias, unless Triton's interpreter is asked for."""
    require("torch")
    if os.environ.get("TRITON_INTERPRET") == "1":
        require("triton")
    else:
        lanewise.compat.install("triton")
    return import_module(f"benchmarks.triton_programs.{module}")


def tutorial(name: str, side: int) -> tuple[Callable[..., Any], list[Any]]:
    """Its form in PyTorch, and its arguments."""
    torch = require("torch")
    functional = torch.nn.functional
    torch.manual_seed(0)
    forms: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
        "add": (torch.add, [(side * side,)] * 2),
        "softmax": (lambda x: x.softmax(-1), [(side, side - 24)]),
        "layer_norm": (
            lambda x, *others: functional.layer_norm(x, [side], *others),
            [(side, side), (side,), (side,)],
        ),
        "dropout": (lambda x: functional.dropout(x, 0.25), [(side * side,)]),
        "matmul": (torch.matmul, [(side, side)] * 2),
        "attention": (functional.scaled_dot_product_attention, [(1, 8, side, 64)] * 3),
    }
    form, shapes = forms[name]
    return form, [torch.randn(each) for each in shapes]


def check(found: Any, expected: Any, tolerance_of: Any = None, slack: float = 1) -> None:
    """Within a share of the largest expected value."""
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours.double() - theirs.double()).abs().max() / theirs.abs().max()
        if not error < slack * _TOLERANCES[str(tolerance_of or theirs.dtype)]:
            raise AssertionError(f"wrong result: off by {error:.3g} of the largest value")


def check_tutorial(name: str, found: Any, form: Callable[..., Any], arguments: list[Any]) -> None:
    if name != "dropout":
        return check([found], [form(*arguments)])
    check([found], [arguments[0] * (found != 0) / 0.75])
    if abs((found == 0).float().mean() - 0.25) > 0.01:
        raise AssertionError("wrong result: it does not drop a quarter")


def time_steps(prepare: Callable[[], Callable[[], object]]) -> float:
    """The median time of a step, without that of preparing it."""
    times: list[float] = []
    end = time.perf_counter() + 2 * float(os.environ.get(SECONDS_VARIABLE, "0.25"))
    while time.perf_counter() < end or len(times) < 5:
        times.append(time_once(prepare()))
    return statistics.median(times)
