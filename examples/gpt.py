"""Trains a small GPT on the characters of a text, keeps a checkpoint, and samples from it.

python examples/gpt.py [TEXT] [--steps 300] [--checkpoint FILE]

With a checkpoint that exists, it goes on from there, exactly as an unbroken run would.
"""

import argparse
import inspect
from pathlib import Path
from typing import Any

from tqdm import trange

import lanewise as lw

LAYERS, HEADS, WIDTH, CONTEXT, BATCH = 4, 4, 128, 64, 16
DROPOUT, LEARNING_RATE = 0.1, 2e-3

Weights = dict[str, Any]


def initial_weights(vocabulary: int) -> Weights:
    def matrix(*shape: int) -> lw.Tensor:
        return lw.tensor(lw.random.normal(shape, std=0.02), requires_grad=True)

    def gain() -> lw.Tensor:
        return lw.tensor(lw.ones(WIDTH), requires_grad=True)

    def layer() -> Weights:
        sizes = {"qkv": (3, 1), "out": (1, 1), "up": (4, 1), "down": (1, 4)}
        matrices = {name: matrix(a * WIDTH, b * WIDTH) for name, (a, b) in sizes.items()}
        return {"first_gain": gain(), "second_gain": gain(), **matrices}

    return {
        "tokens": matrix(vocabulary, WIDTH),
        "places": matrix(CONTEXT, WIDTH),
        "layers": [layer() for _ in range(LAYERS)],
        "gain": gain(),
    }


# A fused call's backward pass computes its forward pass again, so the products stay outside.
@lw.fuse
def attend(qkv: lw.Tensor, dropout: Any) -> lw.Tensor:
    batch, length, _ = qkv.shape
    query, key, value = qkv.reshape(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    mixed = lw.nn.attention(query, key, value, dropout_p=dropout, is_causal=True)
    return mixed.transpose(1, 2).reshape(batch, length, WIDTH)


@lw.fuse
def add_branch(x: lw.Tensor, branch: lw.Tensor, dropout: Any) -> lw.Tensor:
    return x + lw.nn.dropout(branch, dropout)


def predict(weights: Weights, tokens: lw.Tensor, dropout: float = 0.0) -> lw.Tensor:
    x = weights["tokens"][tokens] + weights["places"][: tokens.shape[1]]
    for layer in weights["layers"]:
        qkv = lw.nn.linear(lw.nn.layer_norm(x, weight=layer["first_gain"]), layer["qkv"])
        x = add_branch(x, lw.nn.linear(attend(qkv, dropout), layer["out"]), dropout)
        hidden = lw.nn.linear(lw.nn.layer_norm(x, weight=layer["second_gain"]), layer["up"])
        x = add_branch(x, lw.nn.linear(lw.nn.gelu(hidden), layer["down"]), dropout)
    return lw.nn.linear(lw.nn.layer_norm(x, weight=weights["gain"]), weights["tokens"])


def loss_of(weights: Weights, windows: lw.Tensor, dropout: float = DROPOUT) -> lw.Tensor:
    logits = predict(weights, windows[:, :-1], dropout)
    return lw.nn.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


@lw.fuse
def draw_windows(text: lw.Tensor) -> lw.Tensor:
    starts = lw.random.integers((BATCH, 1), 0, text.size - CONTEXT)
    return text[starts + lw.arange(CONTEXT + 1, dtype=lw.Int64)]


def train_step(weights: Weights, optimizer: lw.optim.AdamW, text: lw.Tensor) -> lw.Tensor:
    optimizer.zero_grad()
    loss = loss_of(weights, draw_windows(text))
    loss.backward()
    lw.optim.clip_grad_norm(weights, 1.0)
    optimizer.step()
    return loss.detach()


def train(text: lw.Tensor, vocabulary: int, steps: int, checkpoint: Path | None) -> Weights:
    lw.random.seed(0)
    weights = initial_weights(vocabulary)
    optimizer = lw.optim.AdamW(weights, LEARNING_RATE)
    run, done = {"weights": weights, "optimizer": optimizer, "random": lw.random.state()}, 0
    if checkpoint is not None and checkpoint.exists():
        done = lw.load_checkpoint(checkpoint, into=run)["steps"].item()
    for step in (bar := trange(done + 1, steps + 1, desc="training")):
        bar.set_postfix_str(f"loss {train_step(weights, optimizer, text):.3f}", refresh=False)
        if checkpoint is not None and (step % 100 == 0 or step == steps):
            lw.save_checkpoint(checkpoint, {**run, "steps": step})
    return weights


@lw.no_grad()
def sample(weights: Weights, prompt: lw.Tensor, count: int, choices: int = 5) -> list[int]:
    """Draws each token from the likeliest few."""
    tokens = prompt
    for _ in range(count):
        logits, likeliest = lw.topk(predict(weights, tokens[None, -CONTEXT:])[0, -1], choices)
        tokens = lw.concat([tokens, likeliest[lw.random.categorical(logits)][None]])
    return [int(each) for each in tokens.numpy()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", type=Path, help="by default, Python's argparse.py")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--checkpoint", type=Path)
    options = parser.parse_args()
    source = options.text.read_text("utf-8-sig") if options.text else inspect.getsource(argparse)
    if len(source) <= CONTEXT:
        parser.error(f"the text needs more than {CONTEXT} characters")
    letters, text = lw.unique_inverse(lw.tensor([ord(each) for each in source]))
    weights = train(text, len(letters), options.steps, options.checkpoint)
    tokens = sample(weights, text[:8], 400, min(5, len(letters)))
    print("".join(map(chr, letters.numpy()[tokens])))


if __name__ == "__main__":
    main()
