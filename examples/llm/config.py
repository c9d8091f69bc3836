"""Reads a model's shape from its config.json, and refuses what the example cannot compute."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from examples.llm.checkpoint import ModelError, read_json

Fields = dict[str, Any]


@dataclass(frozen=True)
class Rope:
    """Rotary positions. Llama 3 slows down the pairs that turned little in its first training."""

    base: float
    slowdown: float = 1.0
    first_context: float = 1.0
    # Of a pair in that context. With few it is slowed in full, and with many not at all.
    few_turns: float = 0.0
    many_turns: float = 1.0


@dataclass(frozen=True)
class Config:
    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    head_width: int
    vocabulary: int
    longest_context: int
    epsilon: float
    rope: Rope
    has_head_biases: bool  # On queries, keys and values.
    has_head_norms: bool  # On queries and keys.
    shares_embedding: bool
    stop_tokens: tuple[int, ...]


def _choice(fields: Fields, name: str, default: Any, *others: Any) -> Any:
    found, supported = fields.get(name, default), (default, *others)
    if found not in supported:
        choices = " or ".join(map(repr, supported))
        raise ModelError(f"{name} is {found!r}, and only {choices} is supported")
    return found


def _size(fields: Fields, name: str, default: int | None = None) -> int:
    value = fields.get(name) or default
    if not isinstance(value, int) or value < 1:
        raise ModelError(f"{name} must be a positive integer, not {value!r}")
    return value


def _number(fields: Fields, name: str, default: float | None = None) -> float:
    value = fields.get(name, default)
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ModelError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def _listed(value: Any) -> tuple[Any, ...]:
    return () if value is None else tuple(value) if isinstance(value, list) else (value,)


def _rope(fields: Fields) -> Rope:
    """Older files have `rope_scaling` with the base beside it, and the oldest say `type`."""
    nested = fields.get("rope_scaling") or fields.get("rope_parameters") or {}
    if not isinstance(nested, dict) or any(isinstance(each, dict) for each in nested.values()):
        raise ModelError(f"all layers must share one set of rope parameters, not {nested!r}")
    rope = {"rope_type": nested.get("type", "default")} | fields | nested
    _choice(rope, "partial_rotary_factor", 1.0)
    base = _number(rope, "rope_theta", 10000)
    if _choice(rope, "rope_type", "default", "llama3") == "default":
        return Rope(base)
    few, many = _number(rope, "low_freq_factor"), _number(rope, "high_freq_factor")
    if many <= few:
        raise ModelError(f"high_freq_factor is {many}, and must exceed low_freq_factor, {few}")
    first_context = _number(nested | fields, "original_max_position_embeddings")
    return Rope(base, _number(rope, "factor"), first_context, few, many)


def _refuse_windows(fields: Fields, layers: int) -> None:
    """Qwen's files describe a sliding window even if no layer uses it."""
    kinds = fields.get("layer_types")
    if kinds is None:
        has_window = fields.get("use_sliding_window") and fields.get("sliding_window", True)
        first = fields.get("max_window_layers", 28)
        if has_window and not (isinstance(first, int) and first >= layers):
            raise ModelError("use_sliding_window is set, and sliding windows are not supported")
    for kind in _listed(kinds):
        if kind != "full_attention":
            raise ModelError(f"layer_types has {kind!r}, and only 'full_attention' is supported")


def _config(fields: Fields) -> Config:
    family = _choice({"model_type": None} | fields, "model_type", "llama", "qwen2", "qwen3")
    _choice(fields, "hidden_act", "silu")
    _choice(fields, "mlp_bias", False)
    _choice(fields, "quantization_config", None)
    if family != "qwen2":  # It has its biases whatever this says.
        _choice(fields, "attention_bias", False)
    layers = _size(fields, "num_hidden_layers")
    _refuse_windows(fields, layers)

    stops = _listed(fields.get("eos_token_id"))
    if not all(isinstance(each, int) for each in stops):
        raise ModelError(f"eos_token_id must be integers, not {fields['eos_token_id']!r}")
    width, heads = _size(fields, "hidden_size"), _size(fields, "num_attention_heads")
    config = Config(
        layers=layers,
        width=width,
        inner_width=_size(fields, "intermediate_size"),
        heads=heads,
        key_heads=_size(fields, "num_key_value_heads", heads),
        head_width=_size(fields, "head_dim", 128 if family == "qwen3" else width // heads),
        vocabulary=_size(fields, "vocab_size"),
        longest_context=_size(fields, "max_position_embeddings", 2048),
        epsilon=_number(fields, "rms_norm_eps", 1e-6),
        rope=_rope(fields),
        has_head_biases=family == "qwen2",
        has_head_norms=family == "qwen3",
        shares_embedding=_choice(fields, "tie_word_embeddings", False, True),
        stop_tokens=stops,
    )
    if config.heads % config.key_heads or config.head_width % 2:
        raise ModelError("heads must have an even width, and share keys in equal groups")
    return config


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    fields = read_json(path)
    try:
        return _config(fields)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
