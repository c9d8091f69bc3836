"""Answer a prompt with a Llama-shaped language model."""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from examples.llm.checkpoint import DEFAULT_MODEL, ModelError, find_folder
from examples.llm.matrices import FORMATS
from examples.llm.model import DEFAULT_CONTEXT, Model
from examples.llm.text import Tokenizer


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m examples.llm", description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sky blue?")
    add("--model", default=DEFAULT_MODEL, help="a folder, or a name on the Hugging Face Hub")
    add("--weights", choices=FORMATS, default="bfloat16")
    add("--tokens", type=int, default=256, help="the most to generate (256)")
    add("--context", type=int, help=f"the most tokens in the cache ({DEFAULT_CONTEXT})")
    add("--temperature", type=float, default=0.0, help="0, the default, takes the likeliest token")
    add("--seed", type=int, help="makes sampling repeatable")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--perplexity", type=Path, metavar="FILE", help="score this text instead")
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    return options


def _answer(model: Model, tokenizer: Tokenizer, options: argparse.Namespace) -> None:
    if options.raw:
        prompt = tokenizer.encode(options.prompt)
    else:
        prompt = tokenizer.encode_chat([{"role": "user", "content": options.prompt}])
    generated = model.generate(prompt, options.temperature, options.seed)
    times = [time.perf_counter()]

    def until_stop() -> Iterator[int]:
        for token in itertools.islice(generated, options.tokens):
            times.append(time.perf_counter())
            if token in model.config.stop_tokens:
                return
            yield token

    for piece in tokenizer.stream(until_stop()):
        print(piece, end="", flush=True)
    print()
    start, first, *later = times
    report = f"{len(prompt)} tokens of prompt in {first - start:.2f} s"
    if later:
        report += f", then {len(later) / (later[-1] - first):.0f} tokens a second"
    if len(prompt) + len(later) == model.context:
        report += "; the context is full"
    print(f"[{report}]", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    try:
        folder = find_folder(options.model)
        tokenizer = Tokenizer(folder)
        model = Model(folder, options.weights, options.context)
        if options.perplexity:
            tokens = tokenizer.encode(options.perplexity.read_text(encoding="utf-8"))
            print(f"perplexity {model.perplexity(tokens):.3f} over {len(tokens)} tokens")
        else:
            _answer(model, tokenizer, options)
    except (ModelError, OSError, UnicodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
