"""The same Triton kernels on the alias and under `TRITON_INTERPRET=1`."""

import os

from benchmarks.harness import Section, median_time, time_once
from benchmarks.triton_programs import timing

_SIDE = 512


def _time(name: str) -> float:
    tutorials, (form, arguments) = timing.load("tutorials"), timing.tutorial(name, _SIDE)
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if is_interpreted:  # Tuning needs a GPU's driver. The largest tiles suit the interpreter best.
        del tutorials.matmul_kernel.configs[1:], tutorials.attention_kernel.configs[:-1]
    function = getattr(tutorials, name)
    timing.check_tutorial(name, function(*arguments), form, arguments)
    return (time_once if is_interpreted else median_time)(lambda: function(*arguments))


SECTION = Section(
    title="Triton kernels on the alias and on Triton's interpreter",
    unit="us",
    rows=timing.TUTORIALS,
    contenders={"triton": _time, "interpreter": _time},
    environments={"interpreter": {"TRITON_INTERPRET": "1"}},
    peers=["interpreter"],
    geometric_mean=True,
)
