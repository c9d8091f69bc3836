"""llama.cpp, run as a program on a GGUF file that is written here from a Llama checkpoint."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (It teaches NumPy the name "bfloat16", which safetensors asks for.)
import numpy as np

from benchmarks.harness import require


def _describe(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_tokenizer(writer: Any, tokenizer: dict[str, Any], count: int) -> None:
    kinds = require("gguf").TokenType
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    tokens += [f"<unused{number}>" for number in range(len(tokens), count)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)


def _pair_neighbours(weight: np.ndarray, head_width: int) -> np.ndarray:
    """llama.cpp rotates neighbouring elements of a head, where the checkpoint pairs its halves."""
    halves = weight.reshape(-1, 2, head_width // 2, weight.shape[1])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def _slowdowns(config: dict[str, Any], head_width: int) -> np.ndarray:
    """What Llama 3 divides the angle of each pair by."""
    scaling = config["rope_scaling"]
    speeds = config["rope_theta"] ** -(np.arange(0, head_width, 2) / head_width)
    turns = speeds * scaling["original_max_position_embeddings"] / (2 * np.pi)
    ends = scaling["low_freq_factor"], scaling["high_freq_factor"]
    return np.asarray(1 / np.interp(turns, ends, (1 / scaling["factor"], 1)), np.float32)


def write_gguf(folder: Path, kind: str, path: Path) -> None:
    """Every matrix, the embedding too, takes the type `kind`, such as "Q4_0"."""
    gguf = require("gguf")
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    _describe(writer, config)
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    _add_tokenizer(writer, tokenizer, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_width = config["hidden_size"] // config["num_attention_heads"]
    if config["rope_scaling"]:
        writer.add_tensor("rope_freqs.weight", _slowdowns(config, head_width))
    for name, stored in (
        require("safetensors.numpy").load_file(folder / "model.safetensors").items()
    ):
        weight = stored.astype(np.float32)
        if "q_proj" in name or "k_proj" in name:
            weight = _pair_neighbours(weight, head_width)
        dtype = gguf.GGMLQuantizationType[kind if weight.ndim == 2 else "F32"]
        new_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(new_name, gguf.quants.quantize(weight, dtype), raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass(frozen=True)
class Runner:
    programs: Path
    model: Path
    threads: int
    flash_attention: bool

    def _run(self, name: str, *options: object) -> str:
        flash = "on" if self.flash_attention else "off"
        common = ("-m", self.model, "-t", self.threads, "-fa", flash)
        command = list(map(str, (self.programs / name, *common, *options)))
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if child.returncode:
            raise RuntimeError(
                f"{name} ended with status {child.returncode}: {child.stderr[-300:]}"
            )
        return child.stdout

    def logits(self, text: str, in_one_batch: bool) -> tuple[list[int], np.ndarray]:
        """The text's tokens, and the scores after each. Decoding takes them one at a time."""
        with tempfile.TemporaryDirectory() as folder:
            path, batch = Path(folder, "results.gguf"), 256 if in_one_batch else 1
            self._run("llama-results", "-p", text, "-c", 256, "-ub", batch, "-o", path)
            found = {each.name: each.data for each in require("gguf").GGUFReader(path).tensors}
            tokens = found["tokens"].tolist()
            return tokens, np.array(found["logits"]).reshape(len(tokens), -1)

    def _median_time(self, repeats: int, *options: object) -> float:
        (report,) = json.loads(self._run("llama-bench", "-r", repeats, "-o", "json", *options))
        return float(np.median(report["samples_ns"])) / 1e9

    def prefill_time(self, tokens: int, repeats: int) -> float:
        return self._median_time(repeats, "-p", tokens, "-n", 0)

    def decoding_time(self, context: int, tokens: int, repeats: int) -> float:
        """For one of `tokens` that follow a prompt of `context`."""
        return self._median_time(repeats, "-p", 0, "-d", context, "-n", tokens) / tokens
