"""Products of BFloat16 and of bytes, beside the libraries that use the same instructions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import lanewise as lw
from benchmarks import harness
from benchmarks.contenders import frameworks
from benchmarks.harness import Section, Trial, require

# Rows, depth and columns. In an `nt` product the right operand is stored transposed. An `mlp` is
# two such products with a GELU between them.
_SHAPES = [
    "1024x1024x1024",
    "1023x1025x1021_nt",
    "256x256x256",
    "64x4096x4096_nt",
    "1x4096x4096_nt",
]
_ROWS = [
    *(f"{dtype}_{shape}" for dtype in ("bf16", "int8") for shape in _SHAPES),
    "bf16_512x768x3072_nt_mlp",
]

Prepare = Callable[[list[np.ndarray]], Trial | None]


def _formula(gelu: Callable[..., Any], x: Any, *weights: Any) -> Any:
    return x @ weights[0] if len(weights) == 1 else gelu(x @ weights[0]) @ weights[1]


def _lanewise(arrays: list[np.ndarray]) -> Trial:
    @lw.fuse
    def product(*factors: Any) -> Any:
        if factors[0].dtype is lw.Int8:
            return factors[0].astype(lw.Int32) @ factors[1].astype(lw.Int32)
        return _formula(lw.nn.gelu, *factors)

    tensors = [
        lw.tensor(each) if each.flags.c_contiguous else lw.tensor(each.T).T for each in arrays
    ]
    return Trial(partial(product, *tensors))


def _torch(call: Callable[..., Trial], arrays: list[np.ndarray]) -> Trial:
    torch = require("torch")
    is_bytes = arrays[0].dtype == np.int8
    return call(torch._int_mm if is_bytes else partial(_formula, torch.nn.functional.gelu), arrays)


def _onnx_runtime(arrays: list[np.ndarray]) -> Trial | None:
    """At its best: unsigned inputs, and weights that it packs once. It has no BFloat16 product."""
    if arrays[0].dtype != np.int8:
        return None
    onnx, runtime = require("onnx"), require("onnxruntime")
    helper, types = onnx.helper, onnx.TensorProto
    constants = {"weight": np.ascontiguousarray(arrays[1]), "zero": np.array(128, np.uint8)}
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", *constants], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", types.UINT8, arrays[0].shape)],
        [helper.make_tensor_value_info("y", types.INT32, None)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = runtime.SessionOptions()
    options.intra_op_num_threads = lw.get_num_threads()
    session = runtime.InferenceSession(model.SerializeToString(), options)
    inputs = {"x": arrays[0].view(np.uint8) ^ 128}
    return Trial(lambda: session.run(None, inputs)[0])


def _measure(prepare: Prepare, row: str) -> float | None:
    dtype, sizes, *marks = row.split("_")
    rows, depth, columns = map(int, sizes.split("x"))
    random = np.random.default_rng(0)

    def draw(*shape: int) -> np.ndarray:
        if dtype == "int8":
            return harness.aligned(random.integers(-128, 128, shape, np.int8))
        return harness.aligned((harness.normal(random, *shape) / 4).astype(ml_dtypes.bfloat16))

    shapes = [(depth, columns), (columns, depth)][: 1 + ("mlp" in marks)]
    arrays = [
        draw(rows, depth),
        *(draw(n, k).T if "nt" in marks else draw(k, n) for k, n in shapes),
    ]

    def exact() -> np.ndarray:
        erf = require("scipy.special").erf
        wide = _formula(
            lambda x: x * (1 + erf(x * 0.5**0.5)) / 2, *(a.astype(float) for a in arrays)
        )
        return np.asarray(wide, np.int32 if dtype == "int8" else float)

    trial = prepare(arrays)
    return None if trial is None else harness.check_and_time(trial, harness.remembered(row, exact))


_PEERS: dict[str, Prepare] = {
    "torch_eager": partial(_torch, frameworks.call_torch),
    "onnx_runtime": _onnx_runtime,
}

SECTION = Section(
    title="products of BFloat16, and of Int8 into Int32",
    unit="us",
    rows=_ROWS,
    contenders={
        name: partial(_measure, each) for name, each in {"lanewise": _lanewise, **_PEERS}.items()
    },
    peers=list(_PEERS),
    names_fastest=True,
)
