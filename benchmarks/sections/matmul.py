"""Products of many shapes, beside the libraries that specialise in them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import lanewise as lw
from benchmarks import harness
from benchmarks.contenders import frameworks
from benchmarks.harness import Section, Trial

# A row is named by its sizes: any batch, then rows, depth and columns. In an `nt` product the right
# operand is stored transposed, as a layer's weights are, and in a `tn` product the left.
_ROWS = [
    "1024x1024x1024",
    "1024x1024x1024_nt",
    "1024x1024x1024_tn",
    "1023x1025x1021",
    "257x513x129",
    "128x128x128",
    "64x64x64x64",
    "4096x16x4096",
    *(f"4096x4096x{count}" for count in (1, 4, 16, 64)),
    *(f"{count}x4096x4096" for count in (1, 4, 16, 64)),
    *(f"{count}x4096x4096_nt" for count in (1, 4, 16, 64)),
    "256x576x1536_nt_bf16",
]

Call = Callable[[Callable[..., Any], list[np.ndarray]], Trial]


def _lanewise(function: Callable[..., Any], arrays: list[np.ndarray]) -> Trial:
    return Trial(partial(function, *map(lw.tensor, arrays)))


def _numpy(function: Callable[..., Any], arrays: list[np.ndarray]) -> Trial:
    return Trial(partial(function, *arrays))


def _measure(call: Call, row: str) -> float:
    sizes, *marks = row.split("_")
    *batch, rows, depth, columns = map(int, sizes.split("x"))
    random = np.random.default_rng(0)
    left = harness.normal(random, *batch, *((depth, rows) if "tn" in marks else (rows, depth)))
    right = harness.normal(
        random, *batch, *((columns, depth) if "nt" in marks else (depth, columns))
    )
    if "bf16" in marks:
        # The peers multiply no Float32 by BFloat16, so they get the same weights widened.
        right = right.astype(ml_dtypes.bfloat16)
        right = right if call is _lanewise else right.astype(np.float32)

    def product(a: Any, b: Any) -> Any:
        return (a.T if flips_left else a) @ (b.T if flips_right else b)

    flips_left, flips_right = "tn" in marks, "nt" in marks
    expected = harness.remembered(row, lambda: product(left.astype(float), right.astype(float)))
    trial = call(product, [harness.aligned(left), harness.aligned(right)])
    return harness.check_and_time(trial, expected)


_PEERS: dict[str, Call] = {
    "torch_eager": frameworks.call_torch,
    "jax_jit": frameworks.call_jax,
    "numpy": _numpy,
}

SECTION = Section(
    title="Float32 products of rows x depth x columns, each into a new array",
    unit="us",
    rows=_ROWS,
    contenders={
        name: partial(_measure, call) for name, call in {"lanewise": _lanewise, **_PEERS}.items()
    },
    peers=list(_PEERS),
    names_fastest=True,
)
