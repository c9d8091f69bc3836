"""A launch that adds without atomic instructions loses nothing to code that it knows nothing of."""

import ctypes
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from devices.tools import program
from exported import OK, Exported, run

WIDTH, ROWS = 64, 20_000
# Too many rows for a task's own totals, then a table for owners, and then one of mostly idle rows.
HEIGHTS = [1100, 15_000, 100_000]

# A thread that Python does not know. Between its bursts it spins, or waits in one way or another.
ADDER = r"""
#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

static pthread_t thread;
static sem_t never;
static int *row, manner, rounds, must_stop;

static void* add(void* unused) {
  while (!__atomic_load_n(&must_stop, __ATOMIC_SEQ_CST)) {
    for (int burst = 0; burst < 20; ++burst, ++rounds)
      for (int at = 0; at < 64; ++at) __atomic_fetch_add(row + at, 1, __ATOMIC_SEQ_CST);
    struct timespec soon;
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_nsec = (soon.tv_nsec + 200000) % 1000000000;
    if (manner == 1) usleep(200);
    if (manner == 2) sem_timedwait(&never, &soon);
  }
  return unused;
}

void start(int* first, int how) {
  row = first, manner = how, rounds = must_stop = 0;
  sem_init(&never, 0, 0);
  pthread_create(&thread, 0, add, 0);
}

int stop(void) {
  __atomic_store_n(&must_stop, 1, __ATOMIC_SEQ_CST);
  pthread_join(thread, 0);
  return rounds;
}
"""


@lw.kernel
def add_rows(Rows, Values, Table):
    row, column = lw.program_id(0), lw.local_id(0)
    lw.atomic_add(Table + Rows[row] * WIDTH + column, Values[row, column])


@pytest.fixture(params=[1, 2], autouse=True)
def threads(request):
    before = lw.get_num_threads()
    lw.set_num_threads(request.param)
    with lw.device("cpu"):
        yield
    lw.set_num_threads(before)


@pytest.fixture(scope="module")
def adder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adder")
    (folder / "adder.c").write_text(ADDER)
    flags = ["-O1", "-shared", "-fPIC", "-pthread"]
    run([program("gcc", "gcc"), *flags, "adder.c", "-o", "adder.so"], cwd=folder)
    return ctypes.CDLL(str(folder / "adder.so"))


def add_to_first_row(table):
    """Gives what it added to each element."""
    rows, values = np.zeros(ROWS, np.int64), np.ones((ROWS, WIDTH), table.dtype)
    for _ in range(40):
        add_rows[(ROWS,), (WIDTH,)](rows, values, table)
    return 40 * ROWS


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
@pytest.mark.parametrize("height", HEIGHTS)
def test_exported_code_may_add_to_the_same_tensor(tmp_path, height, dtype):
    table = np.zeros(height * WIDTH, dtype)
    arguments = np.zeros(100, np.int64), np.ones((100, WIDTH), dtype), table
    exported = Exported(add_rows[(100,), (WIDTH,)].compile(*arguments), tmp_path)
    statuses, is_over = [], threading.Event()

    def call():
        while not is_over.is_set():
            statuses.append(exported(100, *arguments))

    thread = threading.Thread(target=call)
    thread.start()
    try:
        added = add_to_first_row(table)
    finally:
        is_over.set()
        thread.join()
    assert set(statuses) == {OK}
    assert_array_equal(table[:WIDTH], added + 100 * len(statuses))


@pytest.mark.parametrize("manner", ["spins", "sleeps", "waits with a limit"])
@pytest.mark.parametrize("height", HEIGHTS)
def test_a_thread_of_c_may_add_to_the_same_tensor(adder, height, manner):
    table = np.zeros(height * WIDTH, np.int32)
    time.sleep(0.1)  # Other libraries' threads spin for a while before they sleep.
    how = ["spins", "sleeps", "waits with a limit"].index(manner)
    adder.start(ctypes.c_void_p(table.ctypes.data), how)
    try:
        added = add_to_first_row(table)
    finally:
        rounds = adder.stop()
    assert_array_equal(table[:WIDTH], added + rounds)
