"""The `sim` device's counts, prints, memory and response to Ctrl-C."""

import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.usefixtures("sim")


@lw.kernel
def scale_and_sum(X, Out, Total):
    i = lw.program_id(0) * 8 + lw.local_id(0)
    tile = lw.shared_memory(8)
    tile[lw.local_id(0)] = lw.fma(X[i], X[i], 1.0)
    lw.barrier()
    Out[i] = tile[0] / 3.0
    lw.atomic_add(Total, 1)


def test_operations_and_bytes_are_counted_within_the_block():
    arguments = np.ones(24, np.float16), np.ones(24, np.float64), np.zeros(1, np.int32)
    scale_and_sum[(3,), (8,)](*arguments)
    with lw.OperationCounts() as counts:
        scale_and_sum[(3,), (8,)](*arguments)
    scale_and_sum[(3,), (8,)](*arguments)
    assert (counts.float_operations, counts.integer_operations) == (24 * 3, 24 * 2)
    assert (counts.bytes_read, counts.bytes_written) == (24 * (2 + 2 + 4), 24 * (8 + 4))
    assert (counts.shared_bytes_read, counts.shared_bytes_written) == (24 * 4, 24 * 4)
    assert (counts.atomics, counts.barriers) == (24, 3)
    assert "barriers=3" in repr(counts)


def test_queued_launches_are_counted_and_a_matrix_counts_once_for_its_group():
    @lw.kernel
    def square(X):
        matrix = lw.simdgroup_matrix_load_device(X, 8)
        lw.simdgroup_matrix_store_device(lw.simdgroup_mac(matrix, matrix, matrix), X, 8)

    with lw.OperationCounts() as counts:
        square[(1,), (32,)].enqueue(lw.zeros(64, lw.Float32))
    assert (counts.float_operations, counts.bytes_read, counts.bytes_written) == (1024, 256, 256)


def test_prints_show_numbers_as_python_does(capsys):
    @lw.kernel
    def show(X):
        print("{x}", lw.program_id(0) - 1, X[lw.program_id(0)], lw.program_id(0) == 1)

    values = [0.1, -0.0, 1e16, 123456789012345.6, 1e-4, 1.5e-5, 100.0, float("nan"), -float("inf")]
    show[len(values)](np.array(values))
    show[1](np.array([0.1], np.float32))
    lines = [f"{{x}} {at - 1} {value} {at == 1}" for at, value in enumerate(values)]
    assert capsys.readouterr().out.splitlines() == [*lines, lines[0]]


def test_atomics_lose_no_update_to_a_launch_on_another_thread():
    @lw.kernel
    def count(Total):
        lw.atomic_add(Total, 1)

    total = np.zeros(1, np.int64)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(count[(300,), (1000,)], [total] * 4))
    assert total[0] == 1_200_000


def test_a_huge_tensor_costs_only_the_elements_that_are_touched():
    @lw.kernel
    def touch(X):
        X[lw.program_id(0) * 2**26 + 5] = lw.program_id(0)

    huge = np.zeros(2**31 + 6, np.uint8)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    touch[33](huge)
    assert huge[2**31 + 5] == 32
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200 * 1024


@pytest.mark.parametrize(("programs", "stop"), [(1, 2**62), (2**30, 0)])
def test_ctrl_c_stops_an_endless_launch(programs, stop):
    @lw.kernel
    def endless(Started, stop):
        lw.atomic_exchange(Started, 1)
        for _ in range(stop):
            lw.barrier()

    def interrupt():
        while not started[0] and not finished.wait(0.01):
            pass
        if started[0]:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    started, finished = np.zeros(1, np.int32), threading.Event()
    watcher = threading.Thread(target=interrupt)
    watcher.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            endless[(programs,), (1024,)](started, stop)
    finally:
        finished.set()
        watcher.join()
    endless[1](started, 1)
