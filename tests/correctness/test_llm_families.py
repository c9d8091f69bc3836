"""Each family of model that examples/llm loads, against transformers, with random weights."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optional

torch = optional.require("torch")
transformers = optional.require("transformers")

from examples.llm.checkpoint import ModelError  # noqa: E402
from examples.llm.model import Model  # noqa: E402

SHAPE = {
    "vocab_size": 101,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 96,
    "initializer_range": 0.2,
}
# Of a head's eight pairs, two keep their speed, two are slowed in part and four in full.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 0.7,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
FAMILIES = {
    "llama3": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 500.0}}),
    "qwen2": ("qwen2", {"rope_theta": 1e6}),
    "qwen3": ("qwen3", {"head_dim": 32, "rms_norm_eps": 0.05}),
}
TOKENS = np.random.default_rng(0).integers(0, SHAPE["vocab_size"], 70).tolist()


def write_model(folder, family, tied=False):
    model_type, fields = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type, **SHAPE, **fields, tie_word_embeddings=tied
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.data.uniform_(0.5, 1.5)
        elif "bias" in name:
            parameter.data.normal_()
    model.bfloat16().save_pretrained(folder)


def change_config(folder, change, without=()):
    path = folder / "config.json"
    kept = {key: it for key, it in json.loads(path.read_text()).items() if key not in without}
    path.write_text(json.dumps(kept | change))


def reference_logits(folder, tokens):
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    with torch.inference_mode():
        return reference(torch.tensor([tokens])).logits[0].numpy()


def logits_of(model, tokens):
    return np.concatenate([batch.numpy() for batch in model.logits(tokens)])


def assert_matches_transformers(folder):
    model, prompt = Model(folder), TOKENS
    answer = list(itertools.islice(model.generate(prompt), 16))
    expected = reference_logits(folder, prompt + answer[:-1])
    assert answer == expected[len(prompt) - 1 :].argmax(-1).tolist()
    assert len(set(answer)) > 2
    assert_allclose(logits_of(model, prompt), expected[: len(prompt)], atol=2e-4)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_greedy_tokens_match_transformers(tmp_path, family, tied):
    write_model(tmp_path, family, tied)
    assert_matches_transformers(tmp_path)


@pytest.mark.parametrize("key", ["rope_type", "type"])
def test_scaled_positions_are_read_in_their_older_spellings(tmp_path, key):
    write_model(tmp_path, "llama3")
    scaling = {key if name == "rope_type" else name: it for name, it in LLAMA3.items()}
    change_config(tmp_path, {"rope_scaling": scaling, "rope_theta": 500}, ["rope_parameters"])
    assert_matches_transformers(tmp_path)


@pytest.mark.parametrize("is_on", [False, True])
def test_a_window_that_no_layer_uses_is_ignored(tmp_path, is_on):
    write_model(tmp_path, "qwen2")
    window = {"use_sliding_window": is_on, "sliding_window": 8, "max_window_layers": 2 * is_on}
    change_config(tmp_path, window, ["layer_types"])
    assert_matches_transformers(tmp_path)


@pytest.mark.parametrize("family", ["qwen2", "qwen3"])
def test_quantised_weights_keep_the_biases_and_norms(tmp_path, family):
    write_model(tmp_path, family)
    expected = reference_logits(tmp_path, TOKENS)
    error = logits_of(Model(tmp_path, "int8"), TOKENS) - expected
    assert 0 < np.linalg.norm(error) < 0.05 * np.linalg.norm(expected)


OTHER_PROMPTS = """
import pathlib, sys
import compilations
from examples.llm.model import Model

with compilations.counted() as compiled:
    model = Model(pathlib.Path(sys.argv[1]))
    next(model.generate(range(5)))
    before = compiled.call_count
    for length in range(1, model.context + 1):
        next(model.generate(range(length)))
    assert compiled.call_count == before > 0, (before, compiled.call_count)
"""


@pytest.mark.parametrize("family", ["qwen2", "qwen3"])
def test_no_other_length_of_prompt_compiles_anything(tmp_path, family):
    """In a new process, as a fused function becomes more general with each layout that it meets."""
    write_model(tmp_path, family)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", OTHER_PROMPTS, tmp_path], env=environment, check=True)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("qwen2", {"model_type": "qwen2_moe"}, "model_type is 'qwen2_moe', and only 'llama' or"),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}, "sliding windows are not"),
        ("qwen2", {"tie_word_embeddings": "false"}, "tie_word_embeddings is 'false'"),
        ("qwen2", {"eos_token_id": 1.5}, "eos_token_id must be integers"),
        ("qwen2", {"layer_types": 3}, "layer_types has 3"),
        ("qwen2", {"quantization_config": {"bits": 4}}, "quantization_config is"),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, "'sliding_attention'"),
        ("qwen3", {"attention_bias": True}, "attention_bias is True"),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type is 'yarn'"),
        ("qwen3", {"rope_parameters": {"full_attention": LLAMA3}}, "one set of rope parameters"),
        ("llama3", {"rope_scaling": {"type": "linear"}}, "rope_type is 'linear'"),
        ("llama3", {"rope_scaling": LLAMA3 | {"factor": None}}, ": factor must be a positive"),
        ("llama3", {"rope_scaling": LLAMA3 | {"low_freq_factor": 4}}, "must exceed low_freq"),
        ("llama3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ("llama3", {"mlp_bias": True}, "mlp_bias is True"),
        ("llama3", {"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ("llama3", {"model_type": "qwen2"}, "holds model.layers.0.self_attn.q_proj.bias"),
        ("llama3", {"model_type": "qwen3"}, "holds model.layers.0.self_attn.q_norm.weight"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, family, change, message):
    write_model(tmp_path, family)
    change_config(tmp_path, change, ["layer_types", "sliding_window"])
    with pytest.raises(ModelError, match=message):
        Model(tmp_path)
