"""Steps of real models, each of which must become one kernel."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import compilations
import lanewise as lw
from benchmarks import fused, workloads

TOLERANCES = {"float16": 3e-3, "bfloat16": 1e-2, "float32": 2e-4}


def run_and_check(function, rows, width):
    arrays = workloads.inputs(function.__name__, (rows, width))
    outputs = workloads.fused_outputs(function.__name__, arrays)
    assert function(*arrays, *outputs) is None
    for output, expected in zip(
        outputs, workloads.expected(function.__name__, arrays), strict=True
    ):
        tolerance = TOLERANCES[output.dtype.name]
        assert_allclose(output.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["sum_lstm", "hc_pre"])
def test_a_program_agrees_with_numpy(device, name):
    run_and_check(lw.fuse(getattr(fused, name).__wrapped__), 23, 52)


@pytest.mark.parametrize("name", ["sum_lstm", "hc_pre"])
@pytest.mark.parametrize("batches", [(0, 1, 3, 37, 256, 1000), (1, 1000, 0, 256, 3, 37)], ids=str)
def test_one_kernel_and_one_compilation_serve_every_batch_size(name, batches):
    function = lw.fuse(getattr(fused, name).__wrapped__)
    with lw.device("cpu") as device, compilations.counted() as loads:
        for rows in batches:
            before = device.stats()["launches"]
            run_and_check(function, rows, 128)
            assert device.stats()["launches"] - before == (1 if rows else 0)
    assert loads.call_count == 1


def test_hc_pre_needs_little_memory_for_any_number_of_tokens():
    x = np.empty((2560, 4, 4096), ml_dtypes.bfloat16)
    weights = workloads.inputs("hc_pre", (0, 4096))[1:]
    outputs = x[:, 0].copy(), lw.empty((2560, 4)).numpy(), lw.empty((2560, 4, 4)).numpy()
    with lw.device("cpu"):
        compiled = fused.hc_pre.compile(x, *weights, *outputs)
    assert len(compiled.kernels) == 1
    assert compiled.scratch_bytes < 4_000_000


@dataclass
class Settings:
    temperature: float = 0.5
    rounds: int = 3


def balance(scores, rounds):
    """Tokens lie along the last axis here."""
    weights = lw.exp(scores - scores.max(-2, keepdims=True))
    for _ in range(rounds):
        weights = weights / weights.sum(-2, keepdims=True)
        weights = weights / (weights.sum(-3, keepdims=True) + 1e-6)
    return weights, lw.full(weights.shape, 1.0, weights.dtype) - weights


def route(
    x: lw.Tensor[lw.BFloat16, lw.dynamic, lw.static, lw.static],
    gate: lw.Tensor[lw.Float32, lw.dynamic, lw.static],
    bias: lw.Float32,
    chosen: lw.Tensor[lw.Float32, lw.dynamic, lw.static, lw.static],
    blend: lw.Tensor[lw.BFloat16, lw.dynamic, lw.static],
    settings: Settings,
    groups=2,
):
    """A mixture-of-experts router that lays its work out awkwardly on purpose."""
    tokens, heads, width = x.shape
    experts = groups * heads
    assert experts == gate.shape[0], f"gate has {gate.shape[0]} rows"
    flat = x.reshape(tokens, heads * width)
    column = bias.reshape(experts, 1)
    scores = bias  # Bound again in the loop, but never read from one chunk to the next.
    for at, count in lw.chunks(0, tokens, sizes=[1, 32, 4]):
        wide = flat[at : at + count].astype(lw.Float32)
        for head in range(heads):
            columns = slice(head * width, (head + 1) * width)
            part = gate[:experts, columns] @ wide[:, columns].T
            scores = part if head == 0 else scores + part
        length = lw.sqrt((wide * wide).sum(-1, keepdims=True) / wide.shape[-1])
        scores = scores / length.reshape(1, count) * settings.temperature
        scores = scores[0:, :] + lw.broadcast_to(column, (experts, 3))[:, 1:2]

        weights, rest = balance(scores.reshape(groups, heads, count), settings.rounds)
        chosen[at : at + count] = weights.transpose(1, 2).transpose(0, 1)
        shares = lw.sigmoid(rest.reshape(experts, count)[:heads, :]).transpose(0, 1)
        total = (shares.reshape(count, heads, 1) * wide.reshape(count, heads, width)).sum(-2)
        blend[at : at + count] = total.astype(x.dtype)


def route_in_numpy(x, gate, bias, settings):
    x = x.astype(np.float64)
    flat = x.reshape(len(x), -1)
    scores = flat @ gate.T / np.sqrt((flat**2).mean(-1, keepdims=True)) * settings.temperature
    weights = np.exp(scores + bias).reshape(len(x), 2, -1)
    for _ in range(settings.rounds):
        weights = weights / weights.sum(-1, keepdims=True)
        weights = weights / (weights.sum(-2, keepdims=True) + 1e-6)
    return weights, (x / (1 + np.exp(weights[:, 0] - 1))[:, :, None]).sum(1)


def test_a_router_with_transposes_and_split_products_is_one_kernel(device):
    random = np.random.default_rng(0)
    function, settings = lw.fuse(route), Settings()
    for tokens, settings.rounds in ((1, 3), (39, 3), (70, 5)):
        x = random.standard_normal((tokens, 3, 200)).astype(ml_dtypes.bfloat16)
        gate = random.standard_normal((6, 600), np.float32) * 0.05
        bias = random.standard_normal(6, np.float32)
        chosen, blend = np.empty((tokens, 2, 3), np.float32), np.empty_like(x[:, 0])
        before = device.stats()["launches"]
        function(x, gate, bias, chosen, blend, settings)
        assert device.stats()["launches"] - before == 1
        expected_chosen, expected_blend = route_in_numpy(x, gate, bias, settings)
        assert_allclose(chosen, expected_chosen, rtol=1e-4, atol=1e-5)
        assert_allclose(blend.astype(np.float64), expected_blend, rtol=1e-2, atol=1e-2)
