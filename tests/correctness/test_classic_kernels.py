"""The thread kernels of benchmarks/classics agree with their references, at small sizes."""

import numpy as np
import pytest

from benchmarks.classics import WORKLOADS
from benchmarks.harness import check


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_classic_kernel_agrees_with_its_reference(name):
    workload = WORKLOADS[name]
    others = [] if workload.threads_meet else [workload.block_of(32), workload.block_of(1024)]
    for block in [workload.block, *others]:
        case = workload.case(small=True)
        expected = case.reference()
        with pytest.raises(AssertionError, match="wrong result"):
            check(case.out, expected, case.outliers)
        check(case.trial(block).result(), expected, case.outliers)


def test_the_check_allows_only_its_share_of_outliers():
    expected = np.arange(100)
    result = np.where(expected < 2, -1, expected)
    check(result, expected, outliers=0.02)
    with pytest.raises(AssertionError, match="wrong result"):
        check(result, expected, outliers=0.01)
