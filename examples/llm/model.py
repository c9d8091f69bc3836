"""A Llama-shaped transformer: prefill in batches, and decoding by replaying a graph."""

import collections
import dataclasses
import itertools
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import lanewise as lw
from examples.llm import layers
from examples.llm.checkpoint import Checkpoint, ModelError
from examples.llm.config import Config, read_config
from examples.llm.matrices import FORMATS, Matrix
from examples.llm.quantized import GROUP

DEFAULT_CONTEXT = 2048
BATCH = 256  # Tokens of a prefill that go through the layers together.


class Weights:
    """Reads a checkpoint's tensors into one format, and counts their bytes."""

    def __init__(self, folder: Path, format: str) -> None:
        if format not in FORMATS:
            raise ModelError(f"weights can be {', '.join(FORMATS)}, but not {format!r}")
        self._checkpoint = Checkpoint(folder)
        self._make_matrix = FORMATS[format]
        self.bytes = 0
        self.cache_dtype = lw.Float16 if format.startswith("int") else lw.Float32

    def matrix(self, columns: int, rows_by_name: dict[str, int]) -> Matrix:
        """Matrices that take the same input are stacked, so that one launch serves them all."""
        if columns % GROUP:
            raise ModelError(f"a model's widths must be multiples of {GROUP}, and one is {columns}")
        parts = itertools.chain.from_iterable(
            self._checkpoint.read(f"{name}.weight", rows, columns)
            for name, rows in rows_by_name.items()
        )
        matrix = self._make_matrix(parts, sum(rows_by_name.values()), columns)
        self.bytes += matrix.bytes
        return matrix

    def vector(self, width: int, name: str) -> lw.Tensor:
        vector = lw.concat([lw.tensor(part) for part in self._checkpoint.read(name, width)])
        self.bytes += vector.size * vector.itemsize
        return vector

    def gain(self, width: int, name: str) -> lw.Tensor:
        return self.vector(width, f"{name}.weight")


class Activations:
    """What passes between the kernels, for that many tokens."""

    def __init__(self, config: Config, count: int) -> None:
        self.tokens = lw.zeros(count, dtype=lw.Int64)
        self.stream = lw.empty((count, config.width))
        self.normed = lw.empty((count, config.width))
        self.heads = lw.empty((count, config.heads + 2 * config.key_heads, config.head_width))
        self.attended = lw.empty((count, config.heads, config.head_width))
        self.gate_and_up = lw.empty((count, 2 * config.inner_width))
        self.gated = lw.empty((count, config.inner_width))


class Block:
    """One layer, with its share of the cache."""

    def __init__(self, config: Config, weights: Weights, number: int, context: int) -> None:
        self._config = config
        width, inner, head = config.width, config.inner_width, config.head_width
        queries, keys = config.heads * head, config.key_heads * head
        name = f"model.layers.{number}"
        attention, mlp = f"{name}.self_attn", f"{name}.mlp"
        self._attention_gain = weights.gain(width, f"{name}.input_layernorm")
        parts = {
            f"{attention}.q_proj": queries,
            f"{attention}.k_proj": keys,
            f"{attention}.v_proj": keys,
        }
        self._to_heads = weights.matrix(width, parts)
        if config.has_head_biases:
            biases = [weights.vector(rows, f"{part}.bias") for part, rows in parts.items()]
            self._head_biases = lw.concat(biases)
        if config.has_head_norms:
            query, key = (weights.gain(head, f"{attention}.{part}_norm") for part in "qk")
            self._head_gains = lw.stack([query] * config.heads + [key] * config.key_heads)
        self._from_heads = weights.matrix(queries, {f"{attention}.o_proj": width})
        self._mlp_gain = weights.gain(width, f"{name}.post_attention_layernorm")
        self._up = weights.matrix(width, {f"{mlp}.gate_proj": inner, f"{mlp}.up_proj": inner})
        self._down = weights.matrix(inner, {f"{mlp}.down_proj": width})

        tiles = -(-context // head)
        self.keys = lw.zeros((config.key_heads, tiles, head, head), weights.cache_dtype)
        # Without a spare row, a full context would be contiguous, and so compile another kernel.
        self.values = lw.zeros((config.key_heads, context + 1, head), weights.cache_dtype)

    def _attend(self, now: Activations, position: int) -> None:
        count, heads, head = now.attended.shape
        if count == 1:
            sharing = heads // self._config.key_heads
            launch = layers.attend[(heads,), (head,)]
            launch(now.heads, self.keys, self.values, now.attended, position, head, sharing)
            return
        length = position + count
        keys = lw.empty((len(self.keys), head, length))
        layers.join_tiles[(-(-length // head), len(keys)), (head,)](self.keys, keys, head)
        layers.attend_in_batch(
            now.heads[:, :heads].permute(1, 0, 2),
            keys,
            self.values[:, :length],
            now.attended.permute(1, 0, 2),
        )

    def run(self, now: Activations, cos: lw.Tensor, sin: lw.Tensor, position: int) -> None:
        config = self._config
        count, all_heads, head = now.heads.shape
        cache = (self.keys, self.values)

        layers.rms_norm(now.stream, self._attention_gain, now.normed, config.epsilon)
        self._to_heads.project(now.normed, now.heads.reshape(count, -1))
        if config.has_head_biases:
            layers.add_bias(now.heads.reshape(count, -1), self._head_biases)
        if config.has_head_norms:
            layers.normalize_heads(now.heads, self._head_gains, config.epsilon)
        layers.rotate_and_cache[all_heads, count](now.heads, cos, sin, *cache, position, head)
        self._attend(now, position)
        self._from_heads.project(now.attended.reshape(count, -1), now.stream, accumulate=True)

        layers.rms_norm(now.stream, self._mlp_gain, now.normed, config.epsilon)
        self._up.project(now.normed, now.gate_and_up)
        layers.swiglu(now.gate_and_up, now.gated)
        self._down.project(now.gated, now.stream, accumulate=True)


class Model:
    """Works on one sequence at a time, of up to `context` tokens."""

    def __init__(self, folder: Path, format: str = "bfloat16", context: int | None = None) -> None:
        self.config = config = read_config(folder)
        self.context = min(DEFAULT_CONTEXT, config.longest_context) if context is None else context
        if not 1 <= self.context <= config.longest_context:
            limit = config.longest_context
            raise ModelError(f"this model's context is 1 to {limit} tokens, not {context}")

        weights = Weights(folder, format)
        self._embedding = weights.matrix(config.width, {"model.embed_tokens": config.vocabulary})
        self._to_logits = self._embedding
        if not config.shares_embedding:
            self._to_logits = weights.matrix(config.width, {"lm_head": config.vocabulary})
        self._blocks = [Block(config, weights, at, self.context) for at in range(config.layers)]
        self._gain = weights.gain(config.width, "model.norm")
        lw.device().empty_cache()
        self.weight_bytes = weights.bytes
        self.cache_bytes = sum(
            each.size * each.itemsize
            for block in self._blocks
            for each in (block.keys, block.values)
        )

        self._cos = lw.empty((self.context, config.head_width // 2))
        self._sin = lw.empty_like(self._cos)
        layers.fill_rotations(self._cos, self._sin, **dataclasses.asdict(config.rope))

        self._latest = Activations(config, 1)
        self._logits = lw.empty((1, config.vocabulary))
        self._sequence = object()
        # Code for a position that is late, and leaves a tile part empty, serves all the others.
        position = self.context - 1 - (self.context % config.head_width == 0)
        with lw.graph() as self._step:
            self._run_layers(self._latest, position)
            self._to_logits.project(self._latest.normed, self._logits)

    def _run_layers(self, now: Activations, position: int) -> None:
        self._embedding.look_up(now.tokens, now.stream)
        for block in self._blocks:
            block.run(now, self._cos, self._sin, position)
        layers.rms_norm(now.stream, self._gain, now.normed, self.config.epsilon)

    def _check(self, tokens: Sequence[int]) -> None:
        if len(tokens) == 0:
            raise ModelError("the prompt is empty")
        if len(tokens) > self.context:
            raise ModelError(
                f"the prompt has {len(tokens)} tokens, and the context holds {self.context} "
                f"(this model allows a context of up to {self.config.longest_context})"
            )
        if min(tokens) < 0 or max(tokens) >= self.config.vocabulary:
            raise ModelError(f"this model's tokens are 0 to {self.config.vocabulary - 1}")

    def _prefill(self, tokens: Sequence[int]) -> Iterator[lw.Tensor]:
        """Begins a sequence, and gives the last layer's output for each batch."""
        self._sequence = object()
        for position in range(0, len(tokens), BATCH):
            batch = tokens[position : position + BATCH]
            now = Activations(self.config, len(batch))
            now.tokens[...] = batch
            self._run_layers(now, position)
            # Attention's temporaries grow with each batch, so those that were freed fit no other.
            lw.device().empty_cache()
            yield now.normed

    def logits(self, tokens: Sequence[int]) -> Iterator[lw.Tensor]:
        """The scores of the token after each of `tokens`, a batch of rows at a time."""
        self._check(tokens)
        for normed in self._prefill(tokens):
            logits = lw.empty((len(normed), self.config.vocabulary))
            self._to_logits.project(normed, logits)
            yield logits

    def perplexity(self, tokens: Sequence[int]) -> float:
        """A text longer than the context is scored in windows, each of which starts afresh."""
        if len(tokens) < 2:
            raise ModelError("perplexity needs at least two tokens")
        inputs, targets = tokens[:-1], lw.tensor(tokens[1:], dtype=lw.Int64)
        loss, scored = lw.zeros(()), 0
        for first in range(0, len(inputs), self.context):
            for logits in self.logits(inputs[first : first + self.context]):
                wanted = targets[scored : scored + len(logits)]
                loss += lw.nn.cross_entropy(logits, wanted, reduction="sum")
                scored += len(logits)
        return lw.exp(loss / scored).item()

    def generate(
        self, prompt: Sequence[int], temperature: float = 0.0, seed: int | None = None
    ) -> Iterator[int]:
        """The tokens that follow, stop tokens too, until the context is full."""
        self._check(prompt)
        if not 0 <= temperature < math.inf:
            raise ModelError(f"the temperature must be 0 or more, not {temperature}")
        return self._decode(prompt, temperature, random.Random(seed))

    def _decode(
        self, prompt: Sequence[int], temperature: float, noise: random.Random
    ) -> Iterator[int]:
        (normed,) = collections.deque(self._prefill(prompt), maxlen=1)
        sequence = self._sequence
        self._to_logits.project(normed[-1:], self._logits)
        for position in itertools.count(len(prompt)):
            if temperature > 0:
                layers.add_noise[self._logits.size](
                    self._logits, temperature, noise.getrandbits(31)
                )
            layers.choose_largest(self._logits, self._latest.tokens)
            yield self._latest.tokens.item()
            if self._sequence is not sequence:
                raise ModelError("another sequence has taken this one's place in the cache")
            if position == self.context:
                return
            self._step.run(position=position)
