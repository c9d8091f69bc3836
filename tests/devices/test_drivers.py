"""Our host code for CUDA, HIP and Metal, against libraries that enforce their rules."""

import gc
import itertools
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw

from .isolation import isolated
from .mocks import Mock
from .targets import TARGETS


def on(*names):
    return pytest.mark.parametrize("target", [TARGETS[name] for name in names], ids=str)


each_driver = on("cuda", "hip-64", "metal")

# Nothing is to be done if one of these fails.
_CLEANING_UP = ("cuCtxPop", "cuMemFree", "hipFree", "ModuleUnload", "DestroyProgram")
# Metal's other methods cannot fail.
_MAY_GIVE_NIL = ("newCommandQueue", "newBuffer", "newLibrary", "newFunction", "newCompute")
_MAY_GIVE_NIL += ("commandBuffer", "computeCommandEncoder", "MTLCopyAllDevices")


@lw.kernel
def look_up(Table, Keys, Out, shift: int):
    i = lw.program_id(0)
    Out[i] = Table[Keys[i]] + shift


def squares(device, shift=0, size=50):
    """Sends, fills, launches, fetches and checks."""
    table = lw.tensor(np.arange(size) ** 2, device=device)
    keys = lw.tensor(np.arange(size)[::-1], device=device)
    out = lw.zeros(size, dtype=lw.Int64, device=device)
    look_up[size](table, keys, out, shift)
    assert out.numpy().tolist() == [key**2 + shift for key in reversed(range(size))]


def can_fail(call):
    if call.startswith(("cu", "hip", "nvrtc")):
        return not any(part in call for part in _CLEANING_UP)
    return call.startswith(_MAY_GIVE_NIL)


def calls_of(action):
    """Each call that may fail, with the number of its namesakes before it."""
    mock = Mock()
    mock["logs calls"] = 1
    action()
    mock["logs calls"] = 0
    counts = Counter(call for call in mock.take("calls") if can_fail(call))
    return [(call, after) for call, count in counts.items() for after in range(count)]


@each_driver
@isolated
def test_a_failure_of_any_call_is_an_error_and_the_next_launch_works(target):
    os.environ["LANEWISE_CACHE_SIZE"] = "0"
    mock, device = Mock(), lw.Device(target.device)

    def start_afresh():
        """The next launch then allocates and compiles."""
        gc.collect()
        device.empty_cache()
        lw._core.forget_compiled_code()

    def launch():
        kernel = lw.kernel_from_source("def fill(X, K):\n    X[K[0]] = 7\n")
        x, key = lw.zeros(2, device=device), np.ones(1, np.int32)
        kernel[1](x, key)
        assert x.numpy().tolist() == [0, 7]

    gc.freeze()
    launch()
    start_afresh()
    calls = calls_of(launch)
    assert len({call for call, _ in calls}) >= 6, calls
    # Waits go first, since a failed launch leaves a second stream, whose waits are cleaning up.
    calls.sort(key=lambda each: "Synchronize" not in each[0])
    # HIP's second `hipSetDevice` of each pair puts the old device back, which is cleaning up.
    for call, after in (each for each in calls if each[0] != "hipSetDevice" or each[1] % 2 == 0):
        start_afresh()
        # An allocation is tried twice.
        failing = mock.failing(call, after, times=2 if call.startswith("newBuffer") else 1)
        cause = f"{call}|the kernel|Metal could not|no room"
        with failing, pytest.raises((lw.DeviceError, MemoryError), match=cause):
            launch()
        launch()
    assert (mock["programs"], mock["pushed contexts"], mock["waiting work"]) == (0, 0, 0)


@isolated
def calls_to_open(target):
    return calls_of(lambda: lw.Device(target.device))


@isolated
def open_with_each_failure(target, calls):
    for call in calls:
        with Mock().failing(call, times=1000), pytest.raises(lw.DeviceError, match="is missing"):
            lw.Device(target.device)
    squares(target.device)


@each_driver
def test_a_failure_while_opening_is_an_error_and_a_later_try_works(target):
    calls = {call for call, _ in calls_to_open(target=target)}
    assert len(calls) >= 2
    open_with_each_failure(target=target, calls=calls)


@each_driver
@isolated
def test_a_driver_without_gpus_is_an_error_and_auto_takes_the_cpu(target):
    Mock()["gpus"] = 0
    assert lw.device_count(target.kind) == 0
    with pytest.raises(lw.DeviceError, match="finds no device"):
        lw.device(target.kind)
    assert lw.device("auto") == "cpu"


@each_driver
@isolated
def test_auto_takes_a_gpu_once_it_has_given_the_known_answer(target):
    assert lw.device("auto") == target.kind
    assert Mock()["dispatches on 0"] == 1


@on("cuda", "metal")
@pytest.mark.parametrize(
    ("setting", "words"),
    [("skips kernels", "wrong answer"), ("faults", "kernel"), ("refuses source", "on request")],
)
@isolated
def test_auto_leaves_a_bad_gpu_aside_and_says_why(target, setting, words):
    os.environ["LANEWISE_CACHE_SIZE"] = "0"
    Mock()[setting] = 1
    with pytest.warns(RuntimeWarning, match=words):
        assert lw.device("auto") == "cpu"


@on("cuda")
@isolated
def test_auto_takes_the_next_gpu_after_a_bad_one(target):
    with Mock().failing("cuLaunchKernel"), pytest.warns(RuntimeWarning, match="cuLaunchKernel"):
        assert lw.device("auto") == "cuda:1"


@each_driver
@isolated
def test_each_gpu_runs_its_own_launches(target):
    count = lw.device_count(target.kind)
    names = [f"{target.kind}:{index}" for index in range(count)]
    assert len({lw.Device(name).gpu.model for name in names}) == count > 1
    for index, name in enumerate(names):
        assert Mock()[f"dispatches on {index}"] == 0
        squares(name)
        assert Mock()[f"dispatches on {index}"] > 0
    with pytest.raises(lw.DeviceError, match=f"only {count}"):
        lw.device(f"{target.kind}:{count}")

    first = lw.tensor(np.arange(3), device=names[0])
    second = first.to(names[1])
    assert second.numpy().tolist() == [0, 1, 2]
    with pytest.raises(lw.LaunchError):
        look_up[3](first, first, second, 0)


@each_driver
@isolated
def test_threads_share_gpus(target):
    devices = itertools.cycle([target.kind, f"{target.kind}:1"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(squares, devices, range(40)))
    assert Mock()["pushed contexts"] == 0


@lw.kernel
def count_visits(Visits):
    x, y, z = lw.thread_id(0), lw.program_id(1), lw.program_id(2)
    lw.atomic_add(Visits + (z * Visits.shape[1] + y) * Visits.shape[2] + x, lw.num_groups(2))


@on("cuda-small", "hip-small")
@pytest.mark.parametrize(("grid", "threads"), [((7, 5, 3), 2), ((1000, 3, 5), 1)])
@isolated
def test_a_grid_past_the_limits_is_split_and_runs_each_program_once(target, grid, threads):
    visits = lw.zeros((grid[2], grid[1], grid[0] * threads), dtype=lw.Int32, device=target.device)
    count_visits[grid, (threads,)](visits)
    assert (visits.numpy() == grid[2]).all()
    assert Mock()["dispatches on 1"] > 1


@lw.kernel
def use_shared(Out, SIZE: lw.constexpr):
    me, items = lw.local_id(0), lw.shared_memory(SIZE)
    items[SIZE - 1 - me] = me
    lw.barrier()
    Out[me] = items[SIZE - 2 + me]


@each_driver
@isolated
def test_a_program_may_have_all_of_the_shared_memory_and_no_more(target):
    device = lw.device(target.device)
    size, out = device.gpu.max_shared_bytes // 4, lw.zeros(2)
    use_shared[(1,), (2,)](out, SIZE=size)
    assert out.numpy().tolist() == [1, 0]
    with pytest.raises(lw.Error, match="shared memory"):
        use_shared[(1,), (2,)](out, SIZE=size + 1)


@on("cuda-small")
@isolated
def test_too_many_threads_are_refused_with_the_limit(target):
    with pytest.raises(lw.Error, match="256"):
        count_visits[(1,), (257,)](lw.zeros((1, 1, 257), dtype=lw.Int32, device=target.device))


@on("cuda")
@isolated
def test_blocks_shrink_to_what_a_kernel_allows_and_larger_programs_are_refused(target):
    Mock()["kernel threads"] = 48
    squares(target.device, size=1000)
    with pytest.raises(lw.DeviceError, match="at most 48 threads, but it needs 64"):
        count_visits[(1,), (64,)](lw.zeros((1, 1, 64), dtype=lw.Int32, device=target.device))


@on("cuda")
@isolated
def test_auto_warns_of_a_driver_that_fails_to_start(target):
    with Mock().failing("cuInit"), pytest.warns(RuntimeWarning, match="'cuda': cuInit failed"):
        assert lw.Device("auto") == "cpu"


@on("metal")
@isolated
def test_metal_names_the_dtype_and_the_system_that_it_lacks(target):
    Mock()["macOS"] = 12
    with pytest.raises(lw.DeviceError, match="macOS 13"):
        lw.device("metal")
    Mock()["macOS"] = 13
    squares("metal")
    with lw.device("metal"), pytest.raises(lw.DeviceError, match="Float64"):
        look_up[1](np.ones(1), np.zeros(1, np.int32), np.ones(1), 0)


@on("cuda-small", "hip-small", "metal-radeon")
@isolated
def test_a_full_gpu_raises_memory_error_and_takes_back_its_idle_memory(target):
    megabytes = 1 << 18
    lw.device(target.device)
    held = lw.empty(40 * megabytes)
    with pytest.raises(MemoryError):
        lw.empty(30 * megabytes)
    del held
    assert lw.empty(30 * megabytes).size == 30 * megabytes


@each_driver
@isolated
def test_nothing_leaks(target):
    def live_after_use():
        for size in (10, 5000):
            squares(target.device, size=size)
        lw.Device(target.device).empty_cache()
        return [Mock()[name] for name in ("allocations", "modules", "events", "objects")]

    assert live_after_use() == live_after_use()
    assert Mock()["allocations"] == 1  # Where kernels report errors and prints.


@each_driver
@isolated
def test_a_kernel_that_crashes_raises_and_other_devices_still_work(target):
    Mock()["faults"] = 1
    with pytest.raises(lw.DeviceError, match="look_up"):
        squares(target.device)
    Mock()["faults"] = 0
    squares(f"{target.kind}:1")


@each_driver
@isolated
def test_queued_repeated_and_batched_launches_run_and_are_timed(target):
    lw.device(target.device)
    visits = lw.zeros((1, 1, 8), dtype=lw.Int32)
    count_visits[8].enqueue(visits)
    assert count_visits[8].timed(visits) > 0
    assert lw.benchmark(count_visits[8], visits, repeats=5, warmup=0).median > 0
    with lw.graph() as graph:
        for _ in range(300):
            count_visits[8](visits)
    assert graph.run() > 0
    assert visits.numpy().ravel().tolist() == [307] * 8

    keys = lw.tensor(np.array([9]))
    look_up[1].enqueue(keys, keys, lw.zeros(1), 0)
    with pytest.raises(lw.BoundsError):
        lw.sync()


@isolated
def compilations(target, cache):
    os.environ["LANEWISE_CACHE_DIR"] = str(cache)
    squares(target.device)
    return Mock()["compilations"]


@pytest.mark.parametrize(("first", "other"), [("cuda", "cuda-small"), ("hip-32", "hip-64")])
def test_the_cache_serves_a_later_process_on_the_same_gpu_alone(tmp_path, first, other):
    order = (first, first, other)
    assert [compilations(target=TARGETS[name], cache=tmp_path) for name in order] == [1, 0, 1]
    for path in tmp_path.glob("kernels/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert compilations(target=TARGETS[first], cache=tmp_path) == 1


class Foreign:
    """Another library's array, which has only DLPack."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


@on("cuda", "hip-64")
@isolated
def test_dlpack_shares_a_gpus_memory(target):
    ours = lw.zeros((1, 1, 4), dtype=lw.Int32, device=target.device)
    assert ours.__dlpack_device__() == {"cuda": (2, 0), "hip": (10, 2)}[target.kind]
    shared = lw.from_dlpack(Foreign(ours))
    count_visits[4](shared)
    assert (shared.device, ours.numpy().sum()) == (target.device, 4)
