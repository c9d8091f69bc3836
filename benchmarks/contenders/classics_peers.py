"""The workloads of classics/ on each peer that has a way to compute them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.classics.workload import Case
from benchmarks.contenders import frameworks
from benchmarks.contenders.numba_loops import compile_loop
from benchmarks.harness import Trial, require

Prepare = Callable[[Case], Trial | None]


def _torch_eager(case: Case) -> Trial | None:
    if case.torch is None:
        return None
    return frameworks.call_torch(partial(case.torch, require("torch")), list(case.arrays))


def _torch_compile(case: Case) -> Trial | None:
    if case.torch is None or not case.fuses:
        return None
    formula = partial(case.torch, require("torch"))
    # Every `partial` shares one entry of Dynamo's cache, and a full entry falls back to eager.
    require("torch").compiler.reset()
    return frameworks.call_torch_compiled(formula, list(case.arrays))


def _numpy_scipy(case: Case) -> Trial | None:
    return None if case.numpy is None else Trial(case.numpy)


def _numba(case: Case) -> Trial:
    loops: Any = case.loops.func
    loops.__globals__["prange"] = require("numba").prange
    return Trial(partial(compile_loop(loops, cache=True), *case.loops.args), case.out)


PEERS: dict[str, Prepare] = {
    "torch_eager": _torch_eager,
    "torch_compile": _torch_compile,
    "numpy_scipy": _numpy_scipy,
    "numba": _numba,
}
