"""Workloads of other families, as array operations and as thread kernels, beside the peers."""

from functools import partial

from benchmarks import families
from benchmarks.contenders import families_frameworks, families_numba, families_ours
from benchmarks.harness import Section
from benchmarks.workloads import Prepare

_PEERS: dict[str, Prepare] = {
    "torch_eager": families_frameworks.torch_eager,
    "torch_compile": families_frameworks.torch_compile,
    "jax_jit": families_frameworks.jax_jit,
    "numpy": families_frameworks.numpy_plain,
    "numba": families_numba.prepare,
}
_CONTENDERS: dict[str, Prepare] = {
    "lanewise": families_ours.prepare,
    "lanewise_threads": families_ours.in_threads,
    **_PEERS,
}

SECTION = Section(
    title="workloads of other families, on arrays and as thread kernels",
    unit="us",
    rows=list(families.SHAPES),
    contenders={name: partial(families.measure, each) for name, each in _CONTENDERS.items()},
    peers=list(_PEERS),
    names_fastest=True,
    geometric_mean=True,
)
