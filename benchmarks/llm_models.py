"""The language models that are timed, and how the results of each are checked."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from benchmarks.harness import FOLDER_VARIABLE, UnavailableError, normal, remembered, require

QUESTION = "1, 2, 3, 4, 5, 6, 7"
ANSWER = ", 8, 9"  # Each character is a token.

_LLAMA_1B = {
    "model_type": "llama",
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
    "bos_token_id": 1,
    "eos_token_id": 2,
}
# A share of the size of the right logits. Unrelated ones would be off by 1.4, and llama.cpp, which
# rounds its activations to 8 bits, by up to 0.06.
_TOLERANCE = 0.15


@dataclass(frozen=True)
class LanguageModel:
    folder: Callable[[], Path]
    # Takes the tokens of QUESTION and ANSWER, and the logits after each.
    check: Callable[[list[int], np.ndarray], None]


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    """A file or folder that the contenders of a run share."""
    path = Path(os.environ[FOLDER_VARIABLE], name)
    if not path.exists():
        partial = path.with_name(f"{name}.partial")
        make(partial)
        partial.replace(path)
    return path


def _download_smollm() -> Path:
    for package in ("huggingface_hub", "jinja2", "safetensors", "tokenizers"):
        require(package)
    from examples.llm.checkpoint import DEFAULT_MODEL, ModelError, find_folder

    try:
        return find_folder(DEFAULT_MODEL)
    except ModelError as error:
        raise UnavailableError(str(error)) from error


def _check_count(tokens: list[int], logits: np.ndarray) -> None:
    chosen, wanted = logits[-len(ANSWER) - 1 : -1].argmax(-1).tolist(), tokens[-len(ANSWER) :]
    if chosen != wanted:
        raise AssertionError(f"wrong result: the count goes on with {chosen}, not {wanted}")


def _on_int4_levels(noise: np.ndarray) -> np.ndarray:
    """Weights that four bits hold exactly, so that one reference serves every format."""
    groups = noise.reshape(-1, 32)
    levels = np.rint(2.25 * groups).clip(-7, 7)
    levels[:, 0] = np.copysign(8, groups[:, 0])  # A group's extreme weight sets its scale.
    return np.asarray(levels.reshape(noise.shape) / 128)


def _write_llama_1b(folder: Path) -> None:
    """It borrows SmolLM2's tokenizer, which has fewer tokens than the model."""
    tokenizer = _download_smollm() / "tokenizer.json"
    from examples.llm.config import read_config

    folder.mkdir(exist_ok=True)
    shutil.copyfile(tokenizer, folder / tokenizer.name)
    (folder / "config.json").write_text(json.dumps(_LLAMA_1B))
    config = read_config(folder)
    width, inner, keys = config.width, config.inner_width, config.key_heads * config.head_width
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"embed_tokens": (config.vocabulary, width), "norm": (width,)}
    for at in range(config.layers):
        shapes |= {f"layers.{at}.{name}": shape for name, shape in layer.items()}

    random, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        noise = normal(random, *shape)
        weight = _on_int4_levels(noise) if len(shape) == 2 else 1 + 0.1 * noise
        tensors[f"model.{name}.weight"] = weight.astype(ml_dtypes.bfloat16)
    require("safetensors.numpy").save_file(tensors, folder / "model.safetensors")


def _random_llama_1b() -> Path:
    return made_once("llama_1b", _write_llama_1b)


def _check_against_transformers(tokens: list[int], logits: np.ndarray) -> None:
    def compute() -> np.ndarray:
        torch, models = require("torch"), require("transformers").AutoModelForCausalLM
        model = models.from_pretrained(_random_llama_1b(), dtype="float32")
        with torch.inference_mode():
            return np.asarray(model(torch.tensor([tokens])).logits[0])

    expected = remembered("llama_1b_logits", compute)
    error = (np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
    if not error <= _TOLERANCE:
        raise AssertionError(f"wrong result: off by {error:.3g}, where {_TOLERANCE} is allowed")


SMOLLM = LanguageModel(_download_smollm, _check_count)
LLAMA_1B = LanguageModel(_random_llama_1b, _check_against_transformers)
