"""What a warm call of a fused function costs, where its arrays are too small to matter."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks.harness import Section, Trial, check_and_time

_WIDTH = 16
_Function = Callable[[Any], Any]


class _Layer:
    def __init__(self, shift: float) -> None:
        self.gain, self.bias = lw.full(_WIDTH, 0.5), lw.full(_WIDTH, shift)

    def __call__(self, x: Any) -> Any:
        return lw.tanh(x * self.gain + self.bias)


class _Model:
    def __init__(self) -> None:
        self.layers = [_Layer(shift) for shift in range(4)]
        self.calls, self.last = 0, None

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def counting(self, x: Any) -> Any:
        self.calls += 1
        self.last = self.forward(x)
        return self.last


def _function(x: Any) -> Any:
    return lw.tanh(x * 0.5 + 1)


def _printing(x: Any) -> Any:
    print(end="")
    return _function(x)


# Each row's function, and the shifts of the layers that it computes.
_ROWS: dict[str, tuple[Callable[[], _Function], range]] = {
    "function": (lambda: _function, range(1, 2)),
    "model": (lambda: _Model().forward, range(4)),
    "function_with_effect": (lambda: _printing, range(1, 2)),
    "model_with_effect": (lambda: _Model().counting, range(4)),
}


def _time(row: str, prepare: Callable[[_Function], _Function]) -> float:
    make, shifts = _ROWS[row]
    expected = np.linspace(-1, 1, _WIDTH, dtype=np.float32)
    function, x = prepare(make()), lw.tensor(expected)
    for shift in shifts:
        expected = np.tanh(expected * 0.5 + shift)
    return check_and_time(Trial(lambda: function(x)), expected)


SECTION = Section(
    title="a warm call of 3 operations, and of a model of 12, fused and one operation at a time",
    unit="us",
    rows=list(_ROWS),
    contenders={
        "fused": lambda row: _time(row, lw.fuse),
        "unfused": lambda row: _time(row, lambda function: function),
    },
)
