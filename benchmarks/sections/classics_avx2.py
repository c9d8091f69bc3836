"""The workloads of `classics` with Lanewise and every peer held to AVX2."""

from dataclasses import replace
from functools import partial

from benchmarks.sections import avx2, classics

SECTION = replace(
    classics.SECTION,
    title="the classic thread kernels, with everyone held to AVX2",
    contenders={name: partial(avx2.held, each) for name, each in classics.TIMES.items()},
    environments=dict.fromkeys(classics.TIMES, avx2.VARIABLES),
)
