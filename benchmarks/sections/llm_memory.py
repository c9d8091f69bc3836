"""The peak memory of examples/llm, from loading its tokenizer to filling its context.

It is the process's resident size, less what that was once every library had been imported.
"""

import importlib
import itertools
import re
from pathlib import Path

from benchmarks.harness import Section, UnavailableError
from benchmarks.llm_models import ANSWER, QUESTION, SMOLLM
from benchmarks.sections.llm import DECODED, GGUF_TYPES

_STATUS = Path("/proc/self/status")


def _bytes_of(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", _STATUS.read_text() if _STATUS.exists() else "")
    if found is None:
        raise UnavailableError(f"needs {field} in {_STATUS}")
    return int(found[1]) * 1024


def _weights_and_cache(weights: str) -> float:
    folder = SMOLLM.folder()
    from examples.llm.model import Model

    model = Model(folder, weights)
    return model.weight_bytes + model.cache_bytes


def _lanewise(weights: str) -> float:
    folder = SMOLLM.folder()
    from examples.llm.model import Model
    from examples.llm.text import Tokenizer

    importlib.import_module("llvmlite.binding")
    before = _bytes_of("VmRSS")
    tokenizer = Tokenizer(folder)
    model = Model(folder, weights)
    tokens = itertools.islice(model.generate(tokenizer.encode(QUESTION)), len(ANSWER))
    if (answer := "".join(tokenizer.stream(tokens))) != ANSWER:
        raise AssertionError(f"wrong result: {answer!r} follows {QUESTION!r}")
    list(model.generate(range(model.context - DECODED)))
    return _bytes_of("VmHWM") - before


SECTION = Section(
    title="SmolLM2-135M: the peak memory of loading, compiling and decoding to a full context",
    unit="MB",
    rows=list(GGUF_TYPES),
    contenders={"weights_and_cache": _weights_and_cache, "lanewise": _lanewise},
    process_per_row=True,
)
