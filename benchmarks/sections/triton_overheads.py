"""What a Triton kernel costs besides its work: a warm launch, and each first compilation."""

import contextlib
import functools
import os
import statistics
from collections.abc import Callable
from importlib import import_module
from typing import Any
from unittest import mock

from benchmarks.harness import Section, median_time, require, time_once
from benchmarks.triton_programs import timing


def _launch() -> float:
    kernel, torch = timing.load("tutorials").add_kernel, require("torch")
    x, y, out = (torch.randn(16) for _ in range(3))
    seconds = median_time(lambda: kernel[(1,)](x, y, out, 16, BLOCK=16))
    timing.check([out], [x + y])
    return seconds


def _run_everything() -> None:
    tutorials, libraries, torch = (
        timing.load("tutorials"),
        timing.load("libraries"),
        require("torch"),
    )
    for name in timing.TUTORIALS:
        getattr(tutorials, name)(*timing.tutorial(name, 256)[1])
    tutorials.softmax(torch.randn(2, 2**20))  # The largest block that there is.
    for dtype in (torch.float32, torch.bfloat16):
        operators = [libraries.liger(name, dtype, 8, 4096, 40_000) for name in libraries.LIGER[:-1]]
        operators.append(libraries.liger("rms_norm", dtype, 2, 65536, 2))
        operators += [libraries.fla(name, dtype, 128, 2, 128) for name in [*libraries.FLA][:-1]]
        for operator in operators:
            operator.prepare(operator.library, operator.seeds())()


@functools.cache
def _compile_times() -> list[float]:
    """Each kernel is compiled, for each kind of arguments, just before it is first launched."""
    timing.load("tutorials")
    require("liger_kernel", "pip install liger-kernel")
    require("fla", "pip install fla-core")
    function, times = import_module("triton").JITFunction, {}
    launch = function.run

    def run(self: Any, *args: Any, warmup: bool, **kwargs: Any) -> Any:
        kinds = [getattr(each, "dtype", each) for each in (*args, *kwargs.values())]
        key = self, str([each for each in kinds if not callable(each)])
        if key not in times:
            times[key] = time_once(lambda: launch(self, *args, warmup=True, **kwargs))
        return launch(self, *args, warmup=warmup, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(function, "run", run))
        stack.enter_context(mock.patch.dict(os.environ, LANEWISE_TUNING_SECONDS="0"))
        _run_everything()
    return list(times.values())


_ROWS: dict[str, Callable[[], float]] = {
    "launch": _launch,
    "median_compilation": lambda: statistics.median(_compile_times()),
    "longest_compilation": lambda: max(_compile_times()),
}

SECTION = Section(
    title="a warm launch of a Triton kernel, and first compilations",
    unit="us",
    rows=list(_ROWS),
    contenders={"triton": lambda row: _ROWS[row]()},
)
