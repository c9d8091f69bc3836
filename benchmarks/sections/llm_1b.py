"""examples/llm beside llama.cpp, at the sizes of Llama 3.2 1B and with random weights."""

from benchmarks.llm_models import LLAMA_1B
from benchmarks.sections.llm import section

SECTION = section("Llama 3.2 1B's sizes", LLAMA_1B, {})
