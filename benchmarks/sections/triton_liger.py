"""Liger Kernel's operators, forward and backward, beside their plain forms in PyTorch."""

from functools import partial

from benchmarks.harness import Section, require
from benchmarks.triton_programs import timing

_TOKENS, _WIDTH, _VOCABULARY = 1024, 1024, 8000
_OPERATORS = "rms_norm layer_norm rope swiglu geglu cross_entropy fused_linear_cross_entropy"


def _time(who: str, row: str) -> float:
    libraries, torch = timing.load("libraries"), require("torch")
    require("liger_kernel", "pip install liger-kernel")
    name, _, dtype = row.rpartition("_")
    operator = libraries.liger(name, getattr(torch, dtype), _TOKENS, _WIDTH, _VOCABULARY)
    form = operator.library if who == "triton" else operator.plain
    if who == "torch_compile":
        form = torch.compile(form, dynamic=False)
    seeds = operator.seeds()
    found, expected = operator.prepare(form, seeds)(), operator.expected(operator.plain, seeds)
    # Eager PyTorch sums the gradient of a norm's weight in its own narrow type.
    timing.check(found, expected, getattr(torch, dtype), slack=3 if who == "torch" else 1)
    return timing.time_steps(lambda: operator.prepare(form, seeds))


SECTION = Section(
    title="Liger Kernel's operators on the alias, forward and backward",
    unit="us",
    rows=[f"{name}_{dtype}" for dtype in ("float32", "bfloat16") for name in _OPERATORS.split()],
    contenders={who: partial(_time, who) for who in ("triton", "torch", "torch_compile")},
    peers=["torch", "torch_compile"],
    geometric_mean=True,
)
