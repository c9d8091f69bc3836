"""The chunked gated delta rule of flash-linear-attention, beside a chunked form in PyTorch."""

from functools import partial

from benchmarks.harness import Section, require
from benchmarks.triton_programs import timing

_TOKENS, _HEADS, _WIDTH = 2048, 4, 128


def _time(who: str, row: str) -> float:
    libraries, torch = timing.load("libraries"), require("torch")
    require("fla", "pip install fla-core")
    passes, _, dtype = row.rpartition("_")
    operator = libraries.fla(
        "chunk_gated_delta_rule", getattr(torch, dtype), _TOKENS, _HEADS, _WIDTH
    )
    seeds = [] if passes == "forward" else [torch.randn_like(operator.inputs[2])]
    form = operator.library if who == "triton" else libraries.chunked_delta_rule
    # The token-by-token form checks the chunked one, whose gradients check the library's.
    reference = libraries.chunked_delta_rule if seeds else operator.plain
    found, expected = operator.prepare(form, seeds)(), operator.expected(reference, seeds)
    timing.check(found, expected, getattr(torch, dtype))
    return timing.time_steps(lambda: operator.prepare(form, seeds))


SECTION = Section(
    title=f"the chunked gated delta rule on {_TOKENS} tokens and {_HEADS} heads of {_WIDTH}",
    unit="ms",
    rows=[
        f"{n}_{dtype}" for dtype in ("float32", "bfloat16") for n in ("forward", "with_backward")
    ],
    contenders={who: partial(_time, who) for who in ("triton", "torch")},
    peers=["torch"],
)
