"""Forward and backward passes in Lanewise, PyTorch and JAX. Each gives its inputs' gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks import fused, workloads
from benchmarks.harness import Trial, UnavailableError, require

# Heads and tokens, of width 64.
_ATTENTIONS = {"attention_1024": (8, 1024), "attention_8192": (2, 8192)}
NAMES = ("rms_norm", "cross_entropy", "sum_lstm", *_ATTENTIONS)
STEP = "digits_step"


def _arrays(name: str) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
    """The inputs that get gradients, those that do not, and the gradients of the results."""
    random = np.random.default_rng(1)
    if name == "cross_entropy":
        rows, classes = workloads.SIZES["softmax"]
        logits = random.standard_normal((rows, classes), np.float32)
        return [logits], [random.integers(0, classes, rows)], [np.ones((), np.float32)]
    if name in _ATTENTIONS:
        *inputs, seed = random.standard_normal((4, 1, *_ATTENTIONS[name], 64), np.float32)
        return inputs, [], [seed]
    inputs = workloads.inputs(name, workloads.SIZES[name])
    likes = [inputs[0]] if name == "rms_norm" else [inputs[2]] * 2
    return inputs, [], [random.standard_normal(like.shape).astype(like.dtype) for like in likes]


def _our_sum_lstm(*arrays: lw.Tensor) -> tuple[lw.Tensor, ...]:
    results = lw.empty_like(arrays[2]), lw.empty_like(arrays[2])
    fused.sum_lstm(*arrays, *results)
    return results


def ours(name: str) -> Trial:
    if name == STEP:
        return _our_step()
    functions: dict[str, Callable[..., Any]] = {
        "rms_norm": lambda x, gain: lw.nn.rms_norm(x, None, gain, workloads.EPSILON),
        "cross_entropy": lw.nn.cross_entropy,
        "sum_lstm": _our_sum_lstm,
        **dict.fromkeys(_ATTENTIONS, lw.nn.attention),
    }
    inputs, constants, seeds = ([lw.tensor(each) for each in group] for group in _arrays(name))
    for each in inputs:
        each.requires_grad = True

    def run() -> tuple[Any, ...]:
        lw.zero_grad(inputs)
        results = functions[name](*inputs, *constants)
        lw.backward(results, seeds if len(seeds) > 1 else seeds[0])
        return tuple(each.grad for each in inputs)

    return Trial(run)


def in_torch(name: str, is_compiled: bool = False, is_wide: bool = False) -> Trial:
    torch = require("torch")
    if is_compiled and not require("torch._inductor.cpu_vec_isa").pick_vec_isa():
        raise UnavailableError("Inductor found no vector instructions")

    def prepare(function: Any) -> Any:
        return torch.compile(function, dynamic=False) if is_compiled else function

    if name == STEP:
        return _torch_step(torch, prepare)
    nn = torch.nn.functional
    widen = torch.Tensor.double if is_wide else torch.Tensor.float
    functions = {
        "rms_norm": lambda x, gain: nn.rms_norm(x, gain.shape, gain, workloads.EPSILON),
        "cross_entropy": nn.cross_entropy,
        "sum_lstm": workloads.formula("sum_lstm", torch, widen, torch.Tensor.to),
        **dict.fromkeys(_ATTENTIONS, nn.scaled_dot_product_attention),
    }
    function = prepare(functions[name])
    inputs, constants, seeds = ([torch.tensor(each) for each in group] for group in _arrays(name))
    if is_wide:
        inputs, seeds = list(map(widen, inputs)), list(map(widen, seeds))
    for each in inputs:
        each.requires_grad = True
    return Trial(lambda: torch.autograd.grad(function(*inputs, *constants), inputs, seeds))


def in_jax(name: str) -> Trial | None:
    if name == STEP or name in _ATTENTIONS:  # On a CPU, JAX stores all of an attention's scores.
        return None
    jax = require("jax")

    def cross_entropy(logits: Any, labels: Any) -> Any:
        return -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    is_formula = name != "cross_entropy"
    function = (
        workloads.formula(name, jax.numpy, lambda x: x.astype(np.float32))
        if is_formula
        else cross_entropy
    )

    def both_passes(inputs: list[Any], constants: list[Any], seeds: list[Any]) -> Any:
        results, pull_back = jax.vjp(lambda *each: function(*each, *constants), *inputs)
        return results, pull_back(tuple(seeds) if len(seeds) > 1 else seeds[0])

    compiled = jax.jit(both_passes)
    groups = [[jax.numpy.asarray(each) for each in group] for group in _arrays(name)]
    return Trial(lambda: jax.block_until_ready(compiled(*groups))[1])


def expected(name: str) -> Any:
    """PyTorch's gradients in Float64, or its weights after one step."""
    return in_torch(name, is_wide=True).result()


def _batch() -> tuple[Any, np.ndarray, np.ndarray]:
    pixels, labels = require("sklearn.datasets", "pip install scikit-learn").load_digits(
        return_X_y=True
    )
    digits = require("examples.digits")
    return digits, (pixels[: digits.BATCH] / 16).astype(np.float32), labels[: digits.BATCH]


def _our_step() -> Trial:
    digits, *batch = _batch()
    images, labels = map(lw.tensor, batch)
    weights = [lw.tensor(each, requires_grad=True) for each in digits.initial_weights()]
    optimizer = lw.optim.AdamW(weights, lr=digits.LEARNING_RATE)

    def step() -> tuple[Any, ...]:
        optimizer.zero_grad()
        digits.loss_of(weights, images, labels).backward()
        optimizer.step()
        # A copy, since handing a weight to NumPy would make the tape copy it from then on.
        return (lw.tensor(weights[2]),)

    return Trial(step)


def _torch_step(torch: Any, prepare: Callable[..., Any]) -> Trial:
    digits, *batch = _batch()
    images, labels = map(torch.tensor, batch)
    weights = [torch.tensor(each, requires_grad=True) for each in digits.initial_weights()]
    optimizer = torch.optim.AdamW(weights, lr=digits.LEARNING_RATE, fused=True)
    nn = torch.nn.functional

    def loss_of(images: Any, labels: Any, *weights: Any) -> Any:
        hidden = nn.relu(nn.linear(images, *weights[:2]))
        return nn.cross_entropy(nn.linear(hidden, *weights[2:]), labels)

    prepared = prepare(loss_of)

    def step() -> tuple[Any, ...]:
        optimizer.zero_grad()
        prepared(images, labels, *weights).backward()
        optimizer.step()
        return (weights[2].detach(),)

    return Trial(step)
