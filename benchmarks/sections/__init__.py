"""Each module here defines `SECTION`, a `harness.Section`. To add one, name it in `NAMES`."""

import importlib

from benchmarks.harness import Section

NAMES = (
    "kernels",
    "sizes",
    "matmul",
    "narrow",
    "convolutions",
    "tiles",
    "families",
    "classics",
    "classics_avx2",
    "classics_blocks",
    "limits",
    "threads",
    "avx2",
    "operations",
    "layers",
    "gradients",
    "gradient_memory",
    "gpt",
    "scaling",
    "scratch",
    "examples",
    "opencl",
    "llm",
    "llm_1b",
    "llm_memory",
    "compile",
    "growth",
    "array_growth",
    "runtime",
    "fused_calls",
    "sim",
    "aliases",
    "triton",
    "triton_liger",
    "triton_fla",
    "triton_interpreter",
    "triton_overheads",
    "export",
)


def load(name: str) -> Section:
    section: Section = importlib.import_module(f"{__name__}.{name}").SECTION
    return section
