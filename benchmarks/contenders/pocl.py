"""The kernels of kernels.py on PoCL, the open-source way to run GPU kernels on a CPU."""

import numpy as np

from benchmarks import kernels, workloads
from benchmarks.contenders import opencl
from benchmarks.harness import Trial


def prepare(name: str, arrays: list[np.ndarray]) -> Trial | None:
    if name in workloads.ON_ARRAYS:
        return None
    size = workloads.SIZES[name]
    grid, threads = size[:1], None
    constants: dict[str, object] = {}
    match name:
        case "launch":
            name = "add"
        case "rms_norm":
            threads = (kernels.THREADS,)
            constants = {"THREADS": threads[0], "WIDTH": size[1], "EPS": f"{workloads.EPSILON}f"}
        case "softmax":
            threads = (32,)
            constants = {"THREADS": threads[0], "WIDTH": size[1]}
        case "rope":
            grid = size[:2]
            constants = {"TOKENS": size[1], "DIM": size[2]}
        case "int4_matvec":
            constants = {"COLS": size[1], "GROUP": size[2]}

    in_place = name == "rope"
    tensors = arrays if in_place else [*arrays, workloads.output(name, arrays)]
    launch = opencl.Program(name, fast_math=True, **constants).bind(name, grid, threads, *tensors)
    return opencl.trial(tensors[0 if in_place else -1], launch)
