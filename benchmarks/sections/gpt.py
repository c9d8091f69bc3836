"""A training step of `examples/gpt.py`, beside the same model in PyTorch."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks import harness
from benchmarks.harness import Section, require
from examples import gpt

_VOCABULARY = 96
_TEXT = np.random.default_rng(0).integers(0, _VOCABULARY, 100_000)
_WINDOWS = _TEXT[: gpt.BATCH * (gpt.CONTEXT + 1)].reshape(gpt.BATCH, -1)

Step = Callable[[], Any]


def _torch_loss(weights: Any, windows: Any, dropout: float) -> Any:
    nn = require("torch").nn.functional

    def norm(x: Any, gain: Any) -> Any:
        return nn.layer_norm(x, (gpt.WIDTH,), gain)

    x = nn.embedding(windows[:, :-1], weights["tokens"]) + weights["places"]
    for layer in weights["layers"]:
        qkv = nn.linear(norm(x, layer["first_gain"]), layer["qkv"])
        heads = qkv.view(*x.shape[:2], 3, gpt.HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = nn.scaled_dot_product_attention(*heads, dropout_p=dropout, is_causal=True)
        x = x + nn.dropout(nn.linear(mixed.transpose(1, 2).flatten(2), layer["out"]), dropout)
        hidden = nn.gelu(nn.linear(norm(x, layer["second_gain"]), layer["up"]))
        x = x + nn.dropout(nn.linear(hidden, layer["down"]), dropout)
    logits = nn.linear(norm(x, weights["gain"]), weights["tokens"])
    return nn.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def _in_torch(weights: gpt.Weights) -> tuple[Any, list[Any]]:
    torch = require("torch")
    leaves, layout = torch.utils._pytree.tree_flatten(weights)
    leaves = [torch.tensor(each.numpy(), requires_grad=True) for each in leaves]
    return layout.unflatten(leaves), leaves


def _lanewise(is_fused: bool, weights: gpt.Weights) -> Step:
    if is_fused:
        gpt.loss_of = lw.fuse(gpt.loss_of)
    return partial(gpt.train_step, weights, lw.optim.AdamW(weights), lw.tensor(_TEXT))


def _torch(is_compiled: bool, ours: gpt.Weights) -> Step:
    torch = require("torch")
    (weights, leaves), text = _in_torch(ours), torch.tensor(_TEXT)
    optimizer = torch.optim.AdamW(leaves, fused=True)
    loss_of = torch.compile(_torch_loss) if is_compiled else _torch_loss

    def step() -> None:
        starts = torch.randint(len(text) - gpt.CONTEXT, (gpt.BATCH, 1))
        optimizer.zero_grad()
        loss_of(weights, text[starts + torch.arange(gpt.CONTEXT + 1)], gpt.DROPOUT).backward()
        torch.nn.utils.clip_grad_norm_(leaves, 1.0, foreach=True)
        optimizer.step()

    return step


def _check(weights: gpt.Weights) -> None:
    """Without dropout, the two models have the same gradients."""
    theirs, _ = _in_torch(weights)
    _torch_loss(theirs, require("torch").tensor(_WINDOWS), 0.0).backward()
    ours = lw.grad(gpt.loss_of)(weights, lw.tensor(_WINDOWS), 0.0)
    harness.check(ours["tokens"].numpy(), theirs["tokens"].grad.numpy())


def _measure(prepare: Callable[[gpt.Weights], Step], row: str) -> float:
    lw.random.seed(0)
    weights = gpt.initial_weights(_VOCABULARY)
    step = prepare(weights)
    first = harness.time_once(step)
    _check(weights)
    if row == "first_step":
        return first
    time.sleep(0.1)
    return min(harness.median_time(step) for _ in range(4))


SECTION = Section(
    title="a small GPT's training step, with dropout, clipping and AdamW",
    unit="ms",
    rows=["first_step", "step"],
    contenders={
        "lanewise": partial(_measure, partial(_lanewise, False)),
        "lanewise_all_fused": partial(_measure, partial(_lanewise, True)),
        "torch_eager": partial(_measure, partial(_torch, False)),
        "torch_compile": partial(_measure, partial(_torch, True)),
    },
    peers=["torch_eager", "torch_compile"],
)
