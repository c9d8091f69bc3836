"""examples/llm against transformers: a tiny random model, and in a full run the real one."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import compilations
import lanewise as lw
import optional

torch = optional.require("torch")
tokenizers = optional.require("tokenizers")
transformers = optional.require("transformers")

from examples.llm.__main__ import main  # noqa: E402
from examples.llm.checkpoint import DEFAULT_MODEL, ModelError, find_folder  # noqa: E402
from examples.llm.matrices import FORMATS  # noqa: E402
from examples.llm.model import Model  # noqa: E402
from examples.llm.quantized import GROUP  # noqa: E402
from examples.llm.text import Tokenizer  # noqa: E402

ROOT = Path(__file__).parents[2]
CONTEXT = 90
TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}[me]"

full = pytest.mark.skipif(
    os.environ.get("LANEWISE_TEST_FULL") != "1", reason="needs LANEWISE_TEST_FULL=1"
)


def write_byte_tokenizer(folder):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {character: number for number, character in enumerate(alphabet)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": TEMPLATE, "eos_token": "<end>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def load_reference(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model in several files, whose vocabulary fills no whole number of panels."""
    path = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=257,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=CONTEXT,
        initializer_range=0.2,
        eos_token_id=256,
    )
    model = transformers.LlamaForCausalLM(config)
    for name, gain in model.named_parameters():
        if "norm" in name:
            gain.data.uniform_(0.5, 1.5)
    model.bfloat16().save_pretrained(path, max_shard_size="100KB")
    write_byte_tokenizer(path)
    return path


@pytest.fixture(scope="module")
def reference(folder):
    return load_reference(folder)


@pytest.fixture(scope="module")
def model(folder):
    return Model(folder)


def some_tokens(count):
    return np.random.default_rng(count).integers(0, 257, count).tolist()


def take(count, tokens):
    return list(itertools.islice(tokens, count))


def is_greedy(reference, prompt, tokens):
    """Whether each token is the likeliest after those before it."""
    with torch.inference_mode():
        logits = reference(torch.tensor([prompt + tokens[:-1]])).logits[0]
    return logits[len(prompt) - 1 :].argmax(-1).tolist() == tokens


def test_logits_and_perplexity_match_transformers(model, reference):
    tokens = some_tokens(CONTEXT)
    with torch.inference_mode():
        expected = reference(torch.tensor([tokens]), labels=torch.tensor([tokens]))
    logits = np.concatenate([batch.numpy() for batch in model.logits(tokens)])
    assert_allclose(logits, expected.logits[0], atol=2e-4)
    assert_allclose(model.perplexity(tokens), expected.loss.exp(), rtol=1e-4)


@pytest.mark.parametrize("length", [1, 7, 65, CONTEXT])
def test_greedy_tokens_match_transformers_until_the_context_is_full(model, reference, length):
    prompt = some_tokens(length)
    tokens = list(model.generate(prompt))
    assert len(tokens) == CONTEXT - length + 1
    assert is_greedy(reference, prompt, tokens)


def test_the_simulator_finds_no_fault(sim, folder, reference):
    prompt = some_tokens(18)
    assert is_greedy(reference, prompt, take(3, Model(folder).generate(prompt)))


def rounded(weights, bits):
    if bits == 32:
        return weights
    if bits == 16:
        return torch.from_numpy(weights).bfloat16().float().numpy()
    groups, limit = weights.reshape(-1, GROUP), 2 ** (bits - 1)
    extremes = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1)
    scales = (extremes / -limit).astype(np.float16).astype(np.float32)
    levels = np.rint(groups / np.where(scales == 0, 1, scales)).clip(-limit, limit - 1)
    return (levels * scales).reshape(weights.shape)


@pytest.mark.parametrize(
    ("format", "bits"), [("float32", 32), ("bfloat16", 16), ("int8", 8), ("int4", 4)]
)
@pytest.mark.parametrize("where", ["cpu", "sim"])
def test_a_matrix_rounds_its_weights_and_multiplies_by_them(where, format, bits):
    random = np.random.default_rng(0)
    weights, x = (random.standard_normal((rows, 96), np.float32) for rows in (45, 6))
    weights[3, :GROUP] = x[0, GROUP : 2 * GROUP] = 0
    expected = rounded(weights, bits)
    with lw.device(where):
        matrix = FORMATS[format]([weights[:7], weights[7:]], *weights.shape)
        rows = lw.empty(weights.shape)
        matrix.look_up(lw.arange(45, dtype=lw.Int64), rows)
        assert np.array_equal(rows.numpy(), expected)
        for count in (1, 6):
            out = lw.ones((count, 45))
            matrix.project(lw.tensor(x[:count]), out, accumulate=True)
            assert_allclose(out.numpy(), 1 + x[:count] @ expected.T, atol=2e-3)


@pytest.mark.parametrize("weights", ["bfloat16", "int4"])
def test_nothing_compiles_after_the_first_token(folder, weights):
    with compilations.counted() as compiled:
        model = Model(folder, weights)
        tokens = model.generate(some_tokens(5), temperature=1.0)
        next(tokens)
        before = compiled.call_count
        assert len(list(tokens)) == CONTEXT - 5
        for length in (1, 2, 33, 65, CONTEXT):
            take(2, model.generate(some_tokens(length), temperature=0.5))
        assert compiled.call_count == before > 0


def test_samples_follow_the_softmax_and_a_seed_repeats_them(model):
    (logits,) = model.logits([5])
    shares = torch.softmax(torch.from_numpy(logits.numpy()[0]) / 0.7, 0).numpy()
    samples = [next(model.generate([5], 0.7, seed)) for seed in range(1500)]
    assert_allclose(np.bincount(samples, minlength=257) / 1500, shares, atol=0.04)
    assert shares.max() > 0.1
    assert take(9, model.generate([5], 1.0, seed=3)) == take(9, model.generate([5], 1.0, seed=3))


def test_text_streams_in_whole_characters(folder):
    tokenizer = Tokenizer(folder)
    tokens = tokenizer.encode("aé語🙂")
    assert len(tokens) == 10
    assert list(tokenizer.stream(tokens)) == list("aé語🙂")


def test_a_chat_follows_the_template_and_its_content_stays_text(folder):
    tokenizer = Tokenizer(folder)
    prompt = tokenizer.encode_chat([{"role": "user", "content": "{{ 1 + 1 }}"}])
    assert prompt == tokenizer.encode("[user]{{ 1 + 1 }}<end>[me]")


def test_the_command_prints_the_answer_without_pytorch(folder, model):
    script = "import sys; sys.modules['torch'] = None; import examples.llm.__main__ as m; m.main()"
    command = [sys.executable, "-c", script, "Hi", "--model", folder, "--raw", "--tokens", "12"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout.decode()
    tokenizer = Tokenizer(folder)
    answer = "".join(tokenizer.stream(take(12, model.generate(tokenizer.encode("Hi")))))
    assert answer
    assert output == answer + "\n"


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ([1] * (CONTEXT + 1), "the prompt has 91 tokens, and the context holds 90"),
        ([], "the prompt is empty"),
        ([257], "tokens are 0 to 256"),
        ([-1], "tokens are 0 to 256"),
    ],
)
def test_a_bad_prompt_is_refused_and_disturbs_nothing(model, reference, prompt, message):
    tokens = model.generate([1, 2])
    first = next(tokens)
    with pytest.raises(ModelError, match=message):
        model.generate(prompt)
    assert is_greedy(reference, [1, 2], [first, next(tokens)])


def test_a_sequence_that_lost_the_cache_does_not_go_on(model):
    first = model.generate([1])
    next(first)
    next(model.generate([2]))
    with pytest.raises(ModelError, match="another sequence"):
        next(first)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ("config.json", {"rope_scaling": {"rope_type": "yarn"}}, "rope_type is 'yarn'"),
        ("config.json", {"hidden_size": 48}, "multiples of 32"),
        ("config.json", {"vocab_size": 300}, "should be floats of shape (300, 64)"),
        ("config.json", {"num_hidden_layers": 3}, "holds model.layers.2"),
        ("config.json", {"max_position_embeddings": 4}, "the context holds 4"),
        ("config.json", "[", "cannot read"),
        ("tokenizer.json", "", "cannot read"),
        ("tokenizer_config.json", {"chat_template": None}, "no chat template"),
        ("model.safetensors", "cut short", "cannot read"),
    ],
)
def test_a_model_that_cannot_run_is_explained(folder, tmp_path, capsys, file, change, message):
    path = shutil.copytree(folder, tmp_path / "model") / file
    is_text = isinstance(change, str)
    path.write_text(change if is_text else json.dumps(json.loads(path.read_text()) | change))
    assert main(["--model", str(path.parent)]) == 1
    assert message in capsys.readouterr().err


def test_a_missing_model_is_explained(tmp_path, capsys):
    assert main(["--model", str(tmp_path / "absent")]) == 1
    assert "absent' is neither a folder nor a model" in capsys.readouterr().err


@full
def test_the_real_model_gives_the_greedy_tokens_of_transformers():
    folder = find_folder(DEFAULT_MODEL)
    model, reference, tokenizer = Model(folder), load_reference(folder), Tokenizer(folder)
    reference.generation_config.eos_token_id = None
    messages = [{"role": "user", "content": "Explain how a rainbow forms, step by step."}]
    chat = tokenizer.encode_chat(messages)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    assert chat == theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    for prompt in (chat, *map(tokenizer.encode, ["Once upon a time", "def fibonacci(n):"])):
        # Without a mask, it would take the template's end of a turn for padding.
        ids, mask = torch.tensor([prompt]), torch.ones(1, len(prompt))
        output = reference.generate(ids, attention_mask=mask, do_sample=False, max_new_tokens=64)
        assert take(64, model.generate(prompt)) == output[0, len(prompt) :].tolist()


@full
def test_quantising_the_real_model_costs_little_perplexity():
    folder = find_folder(DEFAULT_MODEL)
    tokens = Tokenizer(folder).encode((ROOT / "LICENSE").read_text())[:256]
    exact, int8, int4 = (
        Model(folder, weights).perplexity(tokens) for weights in ("bfloat16", "int8", "int4")
    )
    assert int8 == pytest.approx(exact, rel=0.03)
    assert exact < int4 < 2 * exact
