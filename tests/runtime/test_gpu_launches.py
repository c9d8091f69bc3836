"""Launches on a device with its own memory. PoCL compiles slowly, so the tests share kernels."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from optional import require

pytestmark = pytest.mark.usefixtures("opencl")
slow = pytest.mark.skipif(
    os.environ.get("LANEWISE_TEST_FULL") != "1", reason="set LANEWISE_TEST_FULL=1"
)


@lw.kernel
def scale(In, Out, factor: float):
    Out[lw.program_id(0)] = In[lw.program_id(0)] * factor


@lw.kernel
def gather(In, Positions, Out):
    i = lw.program_id(0)
    assert Positions[i] != 13, "unlucky"
    if Positions[i] == 1:
        print("program", i, "read", In[1])
    Out[i] = In[Positions[i]]


@lw.kernel
def write_then_read(First, Second, Out):
    First[2] = 7.0
    Out[0] = Second[1]


def floats():
    return np.arange(8, dtype=np.float32)


def positions(*numbers):
    return lw.tensor(np.resize(np.int32(numbers), 8))


def test_a_launch_on_tensors_moves_nothing_and_runs_where_they_live(opencl):
    whole = lw.tensor(np.arange(24, dtype=np.float32))
    before = opencl.stats()
    with lw.device("cpu"):
        scale[8](whole[3:11], whole[13:21], 2.0)
    after = opencl.stats()
    assert [after[name] - before[name] for name in ("launches", "sent", "fetched")] == [1, 0, 0]
    assert whole.numpy().tolist() == [*range(13), *range(6, 22, 2), 21, 22, 23]


def test_host_arrays_go_there_and_only_outputs_come_back(opencl):
    out = np.full(10, -1, np.float32)
    before = opencl.stats()
    scale[8](floats(), out, 3.0)
    assert out.tolist() == [*(3 * floats()), -1, -1]
    after = opencl.stats()
    assert [after[name] - before[name] for name in ("sent", "fetched")] == [72, 40]

    scale[8](lw.tensor(floats()), lw.from_dlpack(out), 5.0)
    assert out.tolist() == [*(5 * floats()), -1, -1]


@pytest.mark.parametrize("place", [np.asarray, lw.tensor])
def test_arguments_that_overlap_overlap_on_the_device(place):
    whole, out = place(floats()), np.zeros(1, np.float32)
    write_then_read[1](whole[1:], whole[6::-3], out)
    assert out[0] == 7
    assert np.asarray(whole).tolist() == [0, 1, 2, 7, 4, 5, 6, 7]


def test_pytorch_tensors_are_host_arrays_too():
    torch = require("torch")
    out = torch.zeros(8)
    scale[8](torch.arange(8.0), out, 2.0)
    assert out.tolist() == list(2 * floats()) and out._version == 1


def test_tensors_on_two_devices_are_refused():
    with pytest.raises(lw.LaunchError, match=r"a tensor on 'opencl'.*one on 'cpu'"):
        scale[8](lw.zeros(8), lw.zeros(8, device="cpu"), 1.0)


def test_failures_and_prints_read_as_on_the_cpu_and_leave_the_device_usable(capsys):
    def outcome(device, *numbers):
        with lw.device(device):
            out = lw.zeros(8)
            try:
                gather[8](lw.tensor(floats()), positions(*numbers), out)
            except lw.Error as error:
                return type(error), str(error)
            return out.numpy().tolist(), capsys.readouterr().out

    for last, expected in [(8, lw.BoundsError), (13, lw.KernelAssertionError), (1, None)]:
        found = outcome("opencl", 0, 2, 3, 4, 5, 6, 7, last)
        assert found == outcome("cpu", 0, 2, 3, 4, 5, 6, 7, last)
        assert found[0] is expected or found[1] == "program 7 read 1.0\n"


def test_a_print_may_use_the_device(monkeypatch):
    x, seen = lw.tensor(floats()), []

    class Output:
        def write(self, text):
            seen.append(x[3].item())

    monkeypatch.setattr("sys.stdout", Output())
    gather[8](x, positions(1, 0, 0, 0), lw.zeros(8))
    assert seen == [3, 3]


def test_queued_launches_keep_their_order_and_their_memory(opencl):
    x, y = lw.tensor(floats()), lw.zeros(8)
    for _ in range(5):
        scale[8].enqueue(x, y, 2.0)
        x, y = y, lw.empty(8)
    np.testing.assert_array_equal(x.numpy(), floats() * 32)


def test_a_queued_failure_drops_what_is_behind_it_and_is_raised_once():
    x, out, bad = lw.tensor(floats()), lw.zeros(8), positions(99)
    gather[8].enqueue(x, bad, lw.empty(8))
    scale[8].enqueue(x, out, 2.0)
    with lw.device("cpu"), pytest.raises(lw.BoundsError, match="index 99"):
        lw.sync()
    assert not out.numpy().any()


def test_the_cpu_and_a_gpu_take_turns_at_a_host_array():
    x, y = floats(), np.zeros(8, np.float32)
    for _ in range(10):
        with lw.device("cpu"):
            scale[8].enqueue(x, y, 2.0)
        scale[8].enqueue(y, x, 2.0)
    lw.sync()
    np.testing.assert_array_equal(x, floats() * 4**10)


def test_a_graph_replays_with_new_values_and_tensors(opencl):
    x, y, host = lw.tensor(floats()), lw.zeros(8), np.zeros(8, np.float32)
    with lw.graph() as graph:
        for _ in range(150):  # More launches than are sent at once.
            scale[8](x, y, 2.0)
            scale[8](y, x, 0.5)
        scale[8](y, host, 1.0)
    before = opencl.stats()["launches"]
    assert graph.run() > 0
    assert opencl.stats()["launches"] - before == 301
    np.testing.assert_array_equal(host, floats() * 2)

    graph.replace(x, lw.ones(8))
    graph[300].update(factor=10.0)
    graph.enqueue()
    lw.sync()
    assert host.tolist() == [20] * 8


def test_nothing_of_a_graph_runs_after_a_failure():
    x, before, after = lw.tensor(floats()), lw.zeros(8), lw.zeros(8)
    graph = lw.Graph().add(scale[8], x, before, 1.0)
    graph.add(gather[8], x, positions(-1), lw.empty(8)).add(scale[8], x, after, 1.0)
    with pytest.raises(lw.BoundsError):
        graph.run()
    assert before.numpy().any() and not after.numpy().any()


def test_a_graph_stays_on_one_queue():
    x, y = lw.zeros(8), lw.zeros(8)
    graph = lw.Graph().add(scale[8], x, y, 1.0).add(scale[8], y, x, 1.0)
    here, there = lw.zeros(8, device="cpu"), lw.zeros(8, device="cpu")
    with pytest.raises(lw.LaunchError, match="both 'opencl' and 'cpu'"):
        graph.add(scale[8], here, there, 1.0)
    with pytest.raises(lw.LaunchError, match="both 'opencl' and 'cpu'"):
        graph[1].update(In=here, Out=there)
    assert len(graph) == 2 and graph.run() > 0


def test_times_are_the_devices_own_and_leave_out_transfers():
    x, large = floats(), np.ones(16 << 20, np.float32)
    assert lw.benchmark(scale[8], x, large, 1.0, repeats=2, warmup=2).min > 0
    with lw.profile() as profile:
        seconds = scale[8].timed(x, large, 1.0)
    (launch,) = profile.launches
    assert launch.seconds == pytest.approx(seconds, abs=1e-9) and seconds > 0


def test_tuning_runs_on_copies(cache):
    @lw.autotune([lw.Config(STEP=1), lw.Config(STEP=2)], repeats=2)
    @lw.kernel
    def count(Out, Host, STEP: lw.constexpr):
        Out[lw.program_id(0)] += 1 + 0 * STEP
        Host[lw.program_id(0)] += 1

    out, host = lw.tensor(floats()), floats()
    count[4](out[2:], host)
    assert out.numpy().tolist() == [0, 1, 3, 4, 5, 6, 6, 7]
    assert host.tolist() == [1, 2, 3, 4, 4, 5, 6, 7]


def test_threads_launch_and_transfer_at_once():
    def work(factor):
        with lw.device("opencl"):
            for _ in range(20):
                out = lw.zeros(8)
                scale[8](floats(), out, factor)
                np.testing.assert_array_equal(out.numpy(), floats() * factor)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1.0, 2.0, 3.0, 4.0]))


def test_too_much_shared_memory_is_refused(opencl):
    @lw.kernel
    def hoard(Out, COUNT: lw.constexpr):
        shared = lw.shared_memory(COUNT)
        shared[lw.local_id(0)] = 1.0
        lw.barrier()
        Out[0] = shared[int(Out[1])]

    limit = opencl.gpu.max_shared_bytes
    with pytest.raises(lw.Error, match=f"shared memory.* {limit}"):
        hoard[(1,), (2,)](lw.zeros(2), limit // 4 + 1)


def test_a_fused_function_and_its_gradient():
    @lw.fuse
    def cube(x):
        return x * x * x

    result = cube(floats())
    assert isinstance(result, np.ndarray) and result.tolist() == list(floats() ** 3)
    here = lw.tensor(floats(), device="cpu", requires_grad=True)
    there = cube(here.to("opencl"))
    there.backward(np.ones(8, np.float32))
    assert there.device == "opencl" and here.grad.device == "cpu"
    np.testing.assert_array_equal(here.grad.numpy(), 3 * floats() ** 2)


def test_the_tape_notices_a_kernel_that_changes_what_it_saved():
    x = lw.tensor(floats(), requires_grad=True)
    other = lw.tensor(floats())
    product = x * other
    scale[8](floats(), other, 2.0)
    with pytest.raises(lw.GradientError, match="changed in place"):
        product.backward(lw.ones(8))


@slow
def test_a_model_trains_as_on_the_cpu():
    def train(device):
        random = np.random.default_rng(0)
        with lw.device(device):
            table, weight = (
                lw.tensor(random.standard_normal(shape, np.float32), requires_grad=True)
                for shape in [(10, 16), (4, 16)]
            )
            words, labels = (lw.tensor(random.integers(0, limit, 6)) for limit in (10, 4))
            optimizer = lw.optim.AdamW([table, weight], lr=0.05)
            for _ in range(3):
                optimizer.zero_grad()
                hidden = lw.nn.gelu(lw.nn.embedding(words, table))
                lw.nn.cross_entropy(lw.nn.linear(hidden, weight), labels).backward()
                optimizer.step()
        assert table.device == device
        return np.concatenate([table.numpy(), weight.numpy()])

    np.testing.assert_allclose(train("opencl"), train("cpu"), rtol=1e-3, atol=1e-4)


@slow
def test_a_grid_past_one_dispatch_is_split():
    @lw.kernel
    def mark_far(Out):
        if lw.program_id(0) % 2**30 == 5:
            Out[lw.program_id(0) // 2**30] = lw.program_id(0) + lw.num_groups(0)

    programs, out = 2**31 + 6, lw.zeros(3, lw.Int64)
    mark_far[programs](out)
    assert out.numpy().tolist() == [programs + 5 + 2**30 * each for each in range(3)]


@slow
def test_prints_past_the_limit_are_said_to_be_lost(capsys):
    count = 200_000
    gather[count](floats(), np.ones(count, np.int32), np.zeros(count, np.float32))
    *lines, last = capsys.readouterr().out.splitlines()
    assert 10_000 < len(lines) < count and lines[-1].endswith("read 1.0")
    assert "lines were lost" in last


def test_a_change_in_place_to_a_locomp_gradient_reaches_the_device():
    from lanewise.compat.locomp import ag

    x = ag.tensor([1.0, 2.0], requires_grad=True)
    ag.backward(ag.sum(x * x))
    x.grad[0] = 10
    assert x.grad.tolist() == [10, 4]
    x.grad[1] = 20
    ag.backward(ag.sum(x * x))
    assert x.grad.tolist() == [12, 24]
