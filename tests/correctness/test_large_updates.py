"""Sums into tensors too large for a task's own totals: by copies, by owners, and by atomics."""

import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw


@lw.kernel
def add_rows(Rows, Values, Table, n: int, width: int):
    column = lw.program_id(0) * lw.group_size(0) + lw.local_id(0)
    row = lw.program_id(1) * lw.group_size(1) + lw.local_id(1)
    if row < n and column < width:
        Table[Rows[row], column] += Values[row, column]


@lw.kernel
def add_and_count(Places, Values, Table, Visits, Total):
    i = lw.program_id(0)
    lw.atomic_add(Table + Places[i], Values[i])
    Visits[i] += 1
    lw.atomic_add(Total, 1)


@lw.kernel
def take_tickets(Table, Tickets):
    Tickets[lw.program_id(0)] = lw.atomic_add(Table + lw.program_id(0) % 64, 1)


@lw.kernel
def pass_messages(Sources, Targets, X, Out, edges: int, width: int):
    i = lw.program_id(0) * lw.group_size(0) + lw.local_id(0)
    if i < edges * width:
        edge, column = i // width, i % width
        Out[Targets[edge] * width + column] += X[Sources[edge] * width + column]


@lw.kernel
def add_corners(Corners, Points, Sums, Counts):
    i = lw.program_id(0)
    a, b = Corners[i, 0], Corners[i, 1]
    x, y, z = Points[a, 0], Points[a, 1], Points[a, 2]
    for corner in (a, b):
        Sums[3 * corner] += x
        Sums[3 * corner + 1] += y
        Counts[corner] += 1
        Sums[3 * corner + 2] += z


@pytest.fixture(params=["alone", "beside a thread"])
def company(request):
    """A launch adds straight into its tensors only while the process's other threads sleep."""
    is_over = threading.Event()
    thread = threading.Thread(
        target=is_over.wait, args=(None if request.param == "alone" else 600,)
    )
    thread.start()
    time.sleep(0.005)
    yield
    is_over.set()
    thread.join()


@pytest.fixture(params=[1, 2, 3, 8])
def threads(request, company):
    before = lw.get_num_threads()
    lw.set_num_threads(request.param)
    with lw.device("cpu"):
        yield
    lw.set_num_threads(before)


def launch_rows(rows, values, table):
    n, width = values.shape
    add_rows[(-(-width // 32), -(-n // 8)), (32, 8)](rows, values, table, n, width)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(("n", "height"), [(3000, 20_000), (20_000, 1500), (9000, 4000)])
def test_rows_add_up_however_sparse(threads, dtype, n, height):
    random = np.random.default_rng(0)
    rows, values = random.integers(0, height, n), random.integers(-9, 9, (n, 77)).astype(dtype)
    table, expected = np.ones((2, height, 77), dtype)
    np.add.at(expected, rows, 2 * values)
    for _ in range(2):
        launch_rows(rows, values, table)
    assert_array_equal(table, expected)


@pytest.mark.parametrize("width", [5, 64, 77, 1500])
@pytest.mark.parametrize("updates", [0.3, 4])
def test_messages_add_up_at_any_width(threads, width, updates):
    random, nodes = np.random.default_rng(0), 200_000 // width
    sources, targets = random.integers(0, nodes, (2, int(updates * nodes)))
    x = random.integers(-9, 9, (nodes, width)).astype(np.float32)
    out, expected = np.zeros((2, nodes, width), np.float32)
    np.add.at(expected, targets, x[sources])
    launch = pass_messages[(-(-len(sources) * width // 256),), (256,)]
    launch(sources, targets, x.ravel(), out.ravel(), len(sources), width)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("bad", ["source", "target"])
def test_the_first_bad_message_is_reported_whoever_owns_its_row(threads, bad):
    nodes, width = 8000, 64
    edges = {name: np.arange(3000) * 16 % nodes for name in ("source", "target")}
    edges[bad][[1001, 1002]] = nodes + 16, nodes
    x, out = np.zeros((2, nodes * width), np.float32)
    with pytest.raises(lw.BoundsError, match=f"index {(nodes + 16) * width} "):
        pass_messages[(750,), (256,)](edges["source"], edges["target"], x, out, 3000, width)


@pytest.mark.parametrize(("n", "points"), [(200_000, 30_000), (30_000, 200_000)])
def test_several_scattered_updates_of_records_add_up(threads, n, points):
    random = np.random.default_rng(0)
    corners = random.integers(0, points, (n, 2), np.int32)
    corners[::1000] = points - 1
    places = random.integers(-9, 9, (points, 3)).astype(np.float32)
    (sums, expected), counts = np.zeros((2, points, 3), np.float32), np.zeros(points, np.int64)
    np.add.at(expected, corners, places[corners[:, :1]])
    add_corners[n](corners, places, sums.ravel(), counts)
    assert_array_equal(sums, expected)
    assert_array_equal(counts, np.bincount(corners.ravel(), minlength=points))


@pytest.mark.parametrize("start", [1, 2, 7, 16])
def test_a_tensor_may_start_and_end_within_a_cache_line(threads, start):
    memory = np.ones(1501 * 77 + 40, np.float32)
    table = memory[start : start + 1501 * 77]
    launch_rows(
        np.arange(3 * 1501) % 1501, np.ones((3 * 1501, 77), np.float32), table.reshape(-1, 77)
    )
    assert (table == 4).all()
    assert np.count_nonzero(memory != 1) == table.size


def test_a_launch_that_fails_leaves_nothing_for_the_next(threads):
    rows, values = np.arange(20_000) % 1500, np.ones((20_000, 77), np.float32)
    with pytest.raises(lw.BoundsError):
        launch_rows(np.append(rows[1:], 1500), values, np.zeros((1500, 77), np.float32))
    table = np.zeros((1500, 77), np.float32)
    launch_rows(rows, values, table)
    assert_array_equal(table, np.bincount(rows)[:, None].repeat(77, 1))


def test_an_untouched_element_keeps_its_sign(threads):
    table = np.full((1500, 77), -0.0, np.float32)
    launch_rows(np.arange(20_000) % 1000, np.ones((20_000, 77), np.float32), table)
    assert (table[:1000] == 20).all()
    assert np.signbit(table[1000:]).all()


@pytest.mark.parametrize("size", [70_000, 3_000_000])
def test_other_effects_happen_once(threads, size):
    n = 400_000
    places = np.random.default_rng(0).integers(0, size, n)
    table, visits, total = (np.zeros(count, np.int32) for count in (size, n, 1))
    add_and_count[n](places, np.ones(n, np.int32), table, visits, total)
    assert_array_equal(table, np.bincount(places, minlength=size))
    assert (visits == 1).all()
    assert total[0] == n


@pytest.mark.parametrize("height", [1500, 40_000])
def test_a_bad_row_is_reported(threads, height):
    rows = np.zeros(20_000, np.int64)
    rows[12_345] = height
    with pytest.raises(lw.BoundsError, match=re.escape(str(height))):
        launch_rows(rows, np.ones((20_000, 77), np.float32), np.zeros((height, 77), np.float32))


def test_launches_from_several_threads_lose_nothing():
    table = np.zeros((2000, 64), np.int32)
    rows, values = np.zeros(20_000, np.int64), np.ones((20_000, 64), np.int32)

    def work(number):
        with lw.device("cpu"):
            for _ in range(10):
                if number % 2:
                    take_tickets[64_000](table.ravel(), np.zeros(64_000, np.int32))
                else:
                    launch_rows(rows, values, table)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (table[0] == 20 * 21_000).all()


def test_processes_that_share_a_file_lose_nothing(tmp_path):
    script = """
import sys, time, numpy as np, lanewise as lw

@lw.kernel
def add(Places, Table):
    Table[Places[lw.program_id(0)]] += 1

table, places = np.memmap(sys.argv[1], np.int32, "r+"), np.zeros(100_000, np.int32)
add[1](places + 1, table)
while table[1] < 2:
    time.sleep(0.001)
for _ in range(100):
    add[len(places)](places, table)
"""
    path = tmp_path / "table"
    np.zeros(100_000, np.int32).tofile(path)
    (tmp_path / "add.py").write_text(script)
    with ThreadPoolExecutor(2) as pool:
        command = [sys.executable, tmp_path / "add.py", path]
        list(pool.map(lambda _: subprocess.run(command, check=True, timeout=120), range(2)))
    assert np.fromfile(path, np.int32)[0] == 20_000_000


def test_elements_that_a_launch_leaves_alone_may_be_written_meanwhile(threads):
    table = np.zeros((1500, 77), np.int32)
    rows, values = np.arange(20_000) % 100 * 2, np.ones((20_000, 77), np.int32)

    def launch():
        with lw.device("cpu"):
            for _ in range(30):
                launch_rows(rows, values, table)

    with ThreadPoolExecutor(1) as pool:
        launching, rounds = pool.submit(launch), 0
        while not launching.done():
            table[1::2] += 1
            rounds += 1
        launching.result()
    assert (table[1::2] == rounds).all()


def test_a_long_sum_into_a_small_tensor_keeps_its_digits(threads):
    @lw.kernel
    def count(Lengths, Table):
        for _ in range(Lengths[lw.program_id(0)]):
            lw.reduce_sum(1.0, Table + lw.program_id(0) // 64)

    table = np.zeros(1000, np.float32)
    count[64](np.full(64, 2**19), table)
    assert table[0] == 2**25


def test_a_launch_that_prints_keeps_no_other_waiting(tmp_path):
    (tmp_path / "prints.py").write_text("""
import threading, numpy as np, lanewise as lw

@lw.kernel
def chatty(Places, Table):
    i = lw.program_id(0)
    Table[Places[i]] += 1
    if i % 1000 == 0:
        print(i)

@lw.kernel
def once(Table):
    lw.atomic_add(Table, 1)

table, places = np.zeros(100_000, np.int32), np.zeros(100_000, np.int32)
once[1](table)
thread, count = threading.Thread(target=chatty[100_000], args=(places, table)), 1
thread.start()
while thread.is_alive():
    once[1](table)
    count += 1
assert table[0] == 100_000 + count
""")
    subprocess.run([sys.executable, tmp_path / "prints.py"], check=True, timeout=120)


@lw.kernel
def combine(Places, Values, Least, Greatest):
    i = lw.thread_id(0)
    lw.atomic_min(Least + Places[i], Values[i])
    lw.reduce_max(Values[i], Greatest + Places[i])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32, np.float64])
@pytest.mark.parametrize("size", [70_001, 900_001])
def test_extrema_keep_signs_nans_and_untouched_elements(threads, dtype, size):
    random = np.random.default_rng(0)
    places = random.integers(0, size - 99, 400 * 1024, np.int32)
    values = random.integers(-9, 9, places.size).astype(dtype)
    least = random.integers(-3, 3, size).astype(dtype)
    if values.dtype.kind == "f":
        values[::1000], least[::777] = np.nan, np.nan
        values[values == 1], least[least == 1] = -0.0, -0.0
    greatest = least.copy()
    expected = [least.copy(), least.copy()]
    with np.errstate(invalid="ignore"):
        np.minimum.at(expected[0], places, values)
        np.maximum.at(expected[1], places, values)
    has_minus_zero = (least == 0) & np.signbit(least)
    has_minus_zero[places[(values == 0) & np.signbit(values)]] = True
    combine[(400,), (1024,)](places, values, least, greatest)
    assert_array_equal([least, greatest], expected)
    assert_array_equal(np.signbit(least)[least == 0], has_minus_zero[least == 0])


@lw.kernel
def set_bits(Places, Words):
    place = Places[lw.thread_id(0)]
    Words[place >> 5] |= 1 << (place & 31)


def test_bits_that_many_threads_set_are_all_kept(threads):
    places = np.random.default_rng(0).integers(0, 32 * 70_000, 400 * 1024)
    words, expected = np.zeros((2, 70_000), np.uint32)
    set_bits[(400,), (1024,)](places, words)
    np.bitwise_or.at(expected, places >> 5, (1 << (places & 31)).astype(np.uint32))
    assert_array_equal(words, expected)
