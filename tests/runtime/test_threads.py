import contextlib
import ctypes
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
import optional
from lanewise._compile import llvm


@lw.kernel
def visit(Counts):
    x, y, z = lw.program_id(0), lw.program_id(1), lw.program_id(2)
    Counts[z, y, x] += 1


@lw.kernel
def multiply(X, Out, factor: float):
    i = lw.program_id(0)
    Out[i] = X[i] * factor


@pytest.mark.parametrize(
    "shape", [(1, 1, 1_000_003), (1, 3, 333_331), (7, 211, 677), (997, 997, 1)]
)
def test_every_program_runs_once(cpu, four_threads, shape):
    counts = np.zeros(shape, np.int32)
    for _ in range(3):
        visit[shape[::-1]](counts)
    assert (counts == 3).all()


@pytest.mark.parametrize("block", [(1024, 1), (1000, 1), (127, 8), (6, 100), (32, 32)])
def test_each_thread_of_a_program_in_slices_runs_once(cpu, four_threads, block):
    @lw.kernel
    def walk(Out, steps: int):
        x = lw.program_id(0) * lw.group_size(0) + lw.local_id(0)
        y = lw.program_id(1) * lw.group_size(1) + lw.local_id(1)
        state = lw.UInt32(x + 1)
        for _ in range(steps):
            state = state * lw.UInt32(5)
        Out[y, x] = Out[y, x] + state

    out = np.zeros(block[::-1], np.uint32)
    for _ in range(3):
        walk[(1, 1), block](out, 20_000)
    expected = np.arange(1, block[0] + 1) * 3 * pow(5, 20_000, 2**32) % 2**32
    assert (out == expected).all()
    with pytest.raises(lw.BoundsError, match=r"thread .* of program \(0, 1"):
        walk[(1, 2), block](out, 20_000)


def test_a_bad_copy_to_shared_memory_stops_every_thread_of_its_program(cpu, four_threads):
    @lw.kernel
    def pairs(X, Out, steps: int):
        tile, t = lw.shared_memory(1024), lw.local_id(0)
        i = lw.program_id(0) * 1024 + t
        tile[t] = X[i]
        lw.barrier()
        if t < 512:
            value = tile[t] + tile[t + 512]
            for _ in range(steps):
                value = value * 0.5 + 1.0
            Out[i] = value

    x, out = np.ones(1024, np.float32)[:512], np.zeros(1024, np.float32)
    assert "only holds a copy" in pairs[(1,), (1024,)].compile(x, out, 20_000).explain()
    with pytest.raises(lw.BoundsError, match="index 512"):
        pairs[(1,), (1024,)](x, out, 20_000)
    assert not out.any()


def test_results_do_not_depend_on_the_number_of_threads(four_threads):
    @lw.kernel
    def row_sums(X, Out):
        row = lw.program_id(0)
        total = 0.0
        for column in range(X.shape[1]):
            total += lw.tanh(X[row, column])
        Out[row] = total

    x = np.random.default_rng(0).standard_normal((61, 20_011), np.float32)
    results = np.zeros((4, 61), np.float32)
    for count, out in zip((1, 2, 3, 7), results, strict=True):
        lw.set_num_threads(count)
        row_sums[61](x, out)
    assert (results == results[0]).all()
    np.testing.assert_allclose(results[0], np.tanh(x.astype(np.float64)).sum(1), atol=1e-2)


def test_the_error_is_that_of_the_first_failing_program(four_threads):
    @lw.kernel
    def scatter(Indices, Out):
        Out[Indices[lw.program_id(0)]] = 1

    indices = np.zeros(2_000_000, np.int32)
    indices[499_000] = 111
    indices[500_100:] = 222
    for _ in range(20):
        with pytest.raises(lw.BoundsError, match="111"):
            scatter[indices.size](indices, np.zeros(1))


def test_a_failure_inside_a_spin_lock_does_not_hang_the_others(four_threads):
    @lw.kernel
    def locked(Lock, Out):
        while lw.atomic_cas(Lock, 0, 1) != 0:
            pass
        Out[lw.program_id(0)] = 1
        lw.atomic_exchange(Lock, 0)

    with pytest.raises(lw.BoundsError):
        locked[400_000](np.zeros(1, np.int32), np.zeros(200_000))


def test_a_long_launch_lets_other_python_threads_run(either_device):
    @lw.kernel
    def handshake(Flags):
        lw.atomic_exchange(Flags, 1)
        while Flags[1] == 0:
            lw.atomic_add(Flags, 0)

    flags = np.zeros(2, np.int32)
    thread = threading.Thread(target=handshake[1], args=[flags])
    thread.start()
    while not flags[0]:
        thread.join(0.001)
    assert thread.is_alive()
    flags[1] = 1
    thread.join()


def test_many_threads_compile_and_launch_at_once(four_threads, cache):
    @lw.kernel
    def shift(X, Out, BY: lw.constexpr):
        Out[lw.program_id(0)] = X[lw.program_id(0)] + BY

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(60):
            by, size = int(random.integers(6)), int(random.choice([5, 300_000]))
            x = np.arange(size, dtype=np.int32)
            out = lw.empty_like(x)
            kernel = shift if random.random() < 0.8 else lw.kernel(shift.__wrapped__)
            launch = kernel[size] if random.random() < 0.7 else kernel[size].enqueue
            launch(x, out, by)
            assert np.array_equal(out, x + by)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def three_stages(x):
    for _ in range(3):
        x = (x - x.sum(0)).T[1:]
    return x


def test_the_stages_of_a_function_compile_on_several_threads(four_threads, cache, monkeypatch):
    arrived, compile_object, meeting = [], llvm.object_code, threading.Barrier(2, timeout=60)

    def meet(*arguments):
        arrived.append(threading.get_ident())
        if len(arrived) <= 2:
            meeting.wait()
        return compile_object(*arguments)

    monkeypatch.setattr(llvm, "object_code", meet)
    monkeypatch.setattr(llvm, "turn", lambda job: contextlib.nullcontext())  # Two may share a lock.
    x, before = np.ones((1100, 1000), np.int64), threading.active_count()
    with lw.device("cpu"):
        assert np.array_equal(lw.fuse(three_stages)(x), three_stages(x))
    assert len(set(arrived)) > 1
    assert threading.active_count() == before


@pytest.mark.parametrize("raised", [MemoryError, KeyboardInterrupt])
def test_a_stage_that_fails_to_compile_fails_its_call_alone(four_threads, cache, raised):
    def fail_here(*arguments):
        if threading.current_thread() is threading.main_thread():
            raise raised
        raise MemoryError

    x, function = np.ones((1100, 1000), np.int64), lw.fuse(three_stages)
    with lw.device("cpu"):
        with mock.patch.object(llvm, "object_code", fail_here), pytest.raises(raised):
            function(x)
        assert np.array_equal(function(x), three_stages(x))


def test_the_callers_floating_point_mode_neither_reaches_kernels_nor_changes(four_threads):
    torch = optional.require("torch")
    tiny = np.full(1 << 20, 1e-40, np.float32)
    expected, out = tiny * 2, np.zeros_like(tiny)
    torch.set_flush_denormal(True)
    try:
        multiply[tiny.size](tiny, out, 2.0)
        is_still_flushing = (tiny[:1] * 2).tobytes() == bytes(4)
    finally:
        torch.set_flush_denormal(False)
    assert is_still_flushing
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (1025, ValueError), (2.0, TypeError)]
)
def test_a_bad_thread_count_is_refused(count, error):
    with pytest.raises(error):
        lw.set_num_threads(count)


def test_only_large_launches_start_threads_and_idle_ones_sleep(scripts):
    body = """
        check_add(16)
        assert (lw.get_num_threads(), pool_threads()) == (3, 0)
        check_add(1 << 22)
        assert pool_threads() == 2
        lw.set_num_threads(5)
        check_add(1 << 22)
        assert pool_threads() == 4

        def states():
            for task in os.listdir("/proc/self/task"):
                status = open(f"/proc/self/task/{task}/status").read()
                if "lanewise-pool" in status:
                    lines = status.splitlines()
                    yield [line for line in lines if "ctxt" in line or "State" in line]

        while "running" in str(list(states())):
            time.sleep(0.01)
        asleep = list(states())
        time.sleep(0.2)
        assert list(states()) == asleep
    """
    scripts.run(body, LANEWISE_NUM_THREADS="3")


def test_the_default_thread_count_follows_the_affinity_mask(scripts):
    first = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert scripts.run("print(lw.get_num_threads())", first, LANEWISE_NUM_THREADS="") == "1"


def test_a_bad_thread_variable_is_named(scripts):
    body = """
        try:
            check_add(1 << 22)
        except lw.DeviceError as error:
            print(error)
        lw.set_num_threads(2)
        check_add(1 << 22)
    """
    assert "LANEWISE_NUM_THREADS is 'two'" in scripts.run(body, LANEWISE_NUM_THREADS="two")


def test_a_forked_child_launches_on_threads_of_its_own(scripts):
    body = """
        def keep_busy():
            for number in range(10**9):
                check_add(1 << 18)
                lw.kernel_from_source(f"def k(X):\\n    X[0] = {number}")[1](np.zeros(1))

        check_add(1 << 22)
        threading.Thread(target=keep_busy, daemon=True).start()
        for number in range(8):
            if os.fork() == 0:
                signal.alarm(60)
                check_add(1 << 22)
                lw.kernel_from_source(f"def k(X):\\n    X[0] = {number}.5")[1](np.zeros(1))
                os._exit(0 if pool_threads() == 1 else 1)
            assert os.wait()[1] == 0
    """
    scripts.run(body, LANEWISE_NUM_THREADS="2")


_ENDLESS = """
    @lw.kernel
    def endless_while(Flags):
        lw.atomic_exchange(Flags, 1)
        while Flags[1] == 0:
            lw.atomic_add(Flags, 0)

    @lw.kernel
    def endless_for(Flags, count: int):
        lw.atomic_exchange(Flags, 1)
        value = 1
        for i in range(count):
            value = value * 3 + (i ^ value)
        lw.atomic_exchange(Flags + 2, value)

    @lw.kernel
    def endless_grid(Flags):
        lw.atomic_exchange(Flags, 1)

    def interrupt_once_started():
        flags = np.zeros(3, np.int64)

        def interrupt():
            while not flags[0]:
                time.sleep(0.002)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        return flags

    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_ctrl_c_stops_any_launch_and_the_process_goes_on(scripts, name):
    body = """
    def queued(flags):
        endless_while[1].enqueue(flags)
        endless_while[1].enqueue(flags)
        lw.sync()

    for launch in (
        endless_while[1],
        endless_while[(64,), (32,)],
        lambda flags: endless_for[4](flags, 2**62),
        endless_grid[2**60],
        queued,
    ):
        try:
            launch(interrupt_once_started())
        except KeyboardInterrupt:
            print("stopped")
        check_add()
    """
    assert scripts.run(_ENDLESS + body, LANEWISE_DEVICE=name).split() == ["stopped"] * 5


def test_the_users_own_handler_decides_whether_a_launch_stops(scripts):
    body = """
    def let_it_finish(*_):
        add[1](np.ones(1, np.int64), np.ones(1, np.int64), flags[1:])

    signal.signal(signal.SIGINT, let_it_finish)
    flags = interrupt_once_started()
    endless_while[1](flags)
    print(flags[1])

    signal.signal(signal.SIGINT, lambda *_: sys.exit("handled"))
    try:
        endless_while[1](interrupt_once_started())
    except SystemExit as exit:
        print(exit)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    flags = interrupt_once_started()
    threading.Timer(0.1, flags.fill, [1]).start()
    endless_while[1](flags)
    print(flags[1])
    """
    assert scripts.run(_ENDLESS + body).split() == ["2", "handled", "1"]


def test_a_launch_leaves_the_native_signal_handler_as_it_found_it():
    native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
        ("PyOS_getsig", ctypes.pythonapi)
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        expected = native_handler(signal.SIGINT)
        multiply[1 << 23](*[np.zeros(1 << 23, np.int8)] * 2, 1.0)
        assert native_handler(signal.SIGINT) == expected
    finally:
        signal.signal(signal.SIGINT, before)
