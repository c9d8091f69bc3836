"""The language model of examples/llm, beside transformers and llama.cpp."""

import functools
import inspect
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from benchmarks.contenders import llama_cpp, llama_cpp_build
from benchmarks.harness import Contender, Section, median_time, require
from benchmarks.llm_models import ANSWER, QUESTION, SMOLLM, LanguageModel, made_once

GGUF_TYPES = {"bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
DECODED = 32
REPEATS = 3

# Gives the tokens that follow a prompt.
Generate = Callable[[list[int]], Iterator[int]]


class Work(NamedTuple):
    """A prefill of a prompt of that length, or the decoding of a token after it."""

    stage: str
    prompt: int
    weights: str


_ROWS = {
    f"{stage}_{prompt}_{weights}": Work(stage, prompt, weights)
    for weights in GGUF_TYPES
    for stage, prompt in [("prefill", 256), ("decode", 1), ("decode", 1000)]
}


def _check(model: LanguageModel, generate: Generate, logits: Callable[[list[int]], Any]) -> None:
    """The model checks a prefill's logits. Decoding must then choose as a prefill would."""
    from examples.llm.text import Tokenizer

    tokens = Tokenizer(model.folder()).encode(QUESTION + ANSWER)
    decoded = list(itertools.islice(generate(tokens), 8))
    scores = logits(tokens + decoded[:-1])
    model.check(tokens, scores[: len(tokens)])
    for token, row in zip(decoded, scores[len(tokens) - 1 :], strict=True):
        if not row[token] >= row.max() - 0.1 * row.std():  # Rounding may decide a near tie.
            raise AssertionError(f"wrong result: decoded {token}, where {row.argmax()} is best")


def _time(work: Work, generate: Generate) -> float:
    def once() -> float:
        start = time.perf_counter()
        tokens = generate(list(range(work.prompt)))
        next(tokens)
        if work.stage == "prefill":
            return time.perf_counter() - start
        start = time.perf_counter()
        for _ in range(DECODED):
            next(tokens)
        return (time.perf_counter() - start) / DECODED

    return statistics.median(once() for _ in range(REPEATS))


@functools.lru_cache(maxsize=1)
def _load(model: LanguageModel, weights: str) -> Any:
    folder = model.folder()
    from examples.llm.model import Model

    return Model(folder, weights)


def _lanewise(model: LanguageModel, row: str) -> float:
    work = _ROWS[row]
    ours = _load(model, work.weights)

    def logits(tokens: list[int]) -> np.ndarray:
        return np.concatenate([batch.numpy() for batch in ours.logits(tokens)])

    _check(model, ours.generate, logits)
    return _time(work, ours.generate)


def _transformers(dtype: str, row: str) -> float | None:
    work = _ROWS[row]
    if work.weights != "bfloat16":
        return None
    torch, folder = require("torch"), SMOLLM.folder()
    model = require("transformers").AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    is_renamed = "cache" in inspect.signature(model.forward).parameters
    cache_name = "cache" if is_renamed else "past_key_values"

    def generate(tokens: list[int]) -> Iterator[int]:
        memory = {cache_name: None}
        while True:
            with torch.inference_mode():
                output = model(torch.tensor([tokens]), logits_to_keep=1, **memory)
            memory[cache_name] = output[cache_name]
            tokens = [int(output.logits[0, -1].argmax())]
            yield tokens[0]

    def logits(tokens: list[int]) -> Any:
        with torch.inference_mode():
            return model(torch.tensor([tokens])).logits[0].float().numpy()

    _check(SMOLLM, generate, logits)
    return _time(work, generate)


def _llama_cpp(model: LanguageModel, row: str) -> float:
    work, programs, threads = _ROWS[row], llama_cpp_build.programs(), lw.get_num_threads()
    kind = GGUF_TYPES[work.weights]
    path = made_once(f"{kind}.gguf", functools.partial(llama_cpp.write_gguf, model.folder(), kind))
    times = []
    for flash_attention in (False, True):  # Which is faster depends on the work.
        runner = llama_cpp.Runner(programs, path, threads, flash_attention)
        is_prefill = work.stage == "prefill"
        model.check(*runner.logits(QUESTION + ANSWER, in_one_batch=is_prefill))
        if is_prefill:
            times.append(runner.prefill_time(work.prompt, REPEATS))
        else:
            times.append(runner.decoding_time(work.prompt, DECODED, REPEATS))
    return min(times)


@lw.kernel
def _read(Words: lw.Tensor, Out: lw.Tensor) -> None:
    """Four runs of memory at once, which is as fast as a core reads."""
    block = lw.program_id(0)
    seen = lw.cast(0, lw.UInt32)
    for at in range(Words.shape[2]):
        for run in range(4):
            seen |= Words[run, block, at]
    Out[block] = seen


def _reading(model: LanguageModel, row: str) -> float | None:
    """The time to read as many bytes as the weights have, and do nothing with them."""
    work = _ROWS[row]
    if (work.stage, work.prompt) != ("decode", 1):
        return None
    blocks = 64
    size = _load(model, work.weights).weight_bytes
    words = np.ones((4, blocks, size // 16 // blocks), np.uint32)
    out = np.zeros(blocks, np.uint32)
    seconds = median_time(lambda: _read[blocks](words, out))
    if not (out == 1).all():
        raise AssertionError("wrong result")
    return seconds


def section(name: str, model: LanguageModel, others: Mapping[str, Contender]) -> Section:
    return Section(
        title=f"{name}: the prefill of a prompt of that length, or decoding a token after it",
        unit="ms",
        rows=list(_ROWS),
        contenders={
            "lanewise": functools.partial(_lanewise, model),
            "reading": functools.partial(_reading, model),
            **others,
            "llama.cpp": functools.partial(_llama_cpp, model),
        },
        peers=["llama.cpp"],
    )


SECTION = section(
    "SmolLM2-135M",
    SMOLLM,
    {
        "transformers": functools.partial(_transformers, "float32"),
        "transformers_bf16": functools.partial(_transformers, "bfloat16"),
    },
)
