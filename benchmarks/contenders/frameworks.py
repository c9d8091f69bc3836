"""The workloads in PyTorch, JAX and NumPy, with a framework's own operator where it has one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Trial, UnavailableError, require


def _torch_function(torch: Any, name: str) -> Callable[..., Any]:
    torch.set_grad_enabled(False)
    functional = torch.nn.functional
    operators: dict[str, Callable[..., Any]] = {
        "gelu": lambda x: functional.gelu(x, approximate="tanh"),
        "softmax": lambda x: torch.softmax(x, -1),
        "rms_norm": lambda x, gain: functional.rms_norm(x, gain.shape, gain, workloads.EPSILON),
    }
    return operators.get(name) or workloads.formula(
        name, torch, torch.Tensor.float, torch.Tensor.to
    )


def to_torch(torch: Any, array: np.ndarray) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def torch_eager(name: str, arrays: list[np.ndarray]) -> Trial:
    torch = require("torch")
    function = _torch_function(torch, name)
    tensors = [to_torch(torch, array) for array in arrays]
    if name in ("add", "launch"):
        x, y = tensors
        out = torch.empty_like(x)
        return Trial(lambda: torch.add(x, y, out=out))
    return Trial(lambda: function(*tensors))


def torch_compile(name: str, arrays: list[np.ndarray]) -> Trial:
    torch = require("torch")
    if not require("torch._inductor.cpu_vec_isa").pick_vec_isa():
        raise UnavailableError(
            "Inductor found no vector instructions, so it would be unfairly slow"
        )
    # Left to itself, it would make sizes dynamic on meeting `add` at a second size.
    function = torch.compile(_torch_function(torch, name), dynamic=False)
    tensors = [to_torch(torch, array) for array in arrays]
    return Trial(lambda: function(*tensors))


def jax_jit(name: str, arrays: list[np.ndarray]) -> Trial:
    jax = require("jax")
    function = jax.jit(workloads.formula(name, jax.numpy, lambda x: x.astype(np.float32)))
    resident = [jax.numpy.asarray(array) for array in arrays]
    if name in workloads.ON_ARRAYS:
        return Trial(lambda: jax.block_until_ready(function(*resident)))
    return Trial(lambda: function(*resident).block_until_ready())


def numpy_plain(name: str, arrays: list[np.ndarray]) -> Trial:
    function = workloads.formula(name, np, lambda x: x.astype(np.float32))
    return Trial(lambda: function(*arrays))
