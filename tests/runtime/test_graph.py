import copy
import gc
import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import lanewise as lw
from optional import require

OFFSET = 1


@lw.kernel
def scale(In, Out, factor: float):
    Out[lw.program_id(0)] = In[lw.program_id(0)] * factor


@lw.kernel
def add_offset(X):
    X[lw.program_id(0)] += OFFSET


@lw.kernel
def mark(Out, position: int):
    Out[position] = position


@lw.kernel
def running_sum(In, Out, count: int):
    for i in range(count):
        Out[i] = In[i] + 1


@lw.kernel
def spin(Flag):
    while lw.atomic_add(Flag, 0) == 0:
        pass


def floats(count=8):
    return np.arange(count, dtype=np.float32)


def test_recorded_launches_run_only_with_the_graph_and_in_order(device):
    x, out = floats(), np.zeros(8, np.float32)
    with lw.graph() as graph:
        scale[8](x, out, 2.0)
        add_offset[8].enqueue(out)
        graph.add(scale[8], out, x, factor=3.0)
    assert [launch.name for launch in graph] == ["scale", "add_offset", "scale"]
    assert not out.any()
    expected = floats()
    for _ in range(3):
        assert graph.run() > 0
        expected = (expected * 2 + 1) * 3
        np.testing.assert_array_equal(x, expected)


def test_a_block_that_fails_records_nothing_and_ends_the_recording():
    x, graph = floats(), lw.graph()
    with pytest.raises(lw.LaunchError, match="got no value"), graph:
        add_offset[8](x)
        scale[8](x)
    assert (len(graph), graph.run()) == (0, 0)
    add_offset[8](x)
    np.testing.assert_array_equal(x, floats() + 1)


def test_other_threads_launch_as_usual_during_a_recording():
    x = floats()
    with lw.graph() as graph:
        thread = threading.Thread(target=lambda: add_offset[8](x))
        thread.start()
        thread.join()
    assert len(graph) == 0
    np.testing.assert_array_equal(x, floats() + 1)


def test_a_graph_run_within_a_recording_joins_it():
    x = floats()
    inner = lw.graph().add(add_offset[8], x)
    with lw.graph() as outer:
        inner.run()
        inner.enqueue()
    inner.clear()
    outer.run()
    np.testing.assert_array_equal(x, floats() + 2)


def test_what_cannot_be_recorded_is_refused():
    x, out = lw.tensor(floats()), lw.zeros(8)
    with lw.graph() as graph:
        scale[8](x, out, 2.0)
        np.testing.assert_array_equal(x.numpy(), floats())
        with pytest.raises(
            lw.LaunchError, match="cannot be read here: 'scale' writes it"
        ) as caught:
            out[2:].numpy()
        assert caught.value.file == __file__
        with pytest.raises(lw.LaunchError, match="cannot be assigned to here: 'scale' reads it"):
            x[:2] = [1, 2]
        with pytest.raises(lw.LaunchError, match="cannot record a timed launch"):
            scale[8].timed(x, out, 2.0)
        with pytest.raises(lw.LaunchError, match="cannot record a benchmark"):
            lw.benchmark(scale[8], x, out, 2.0)
        with pytest.raises(lw.LaunchError, match="still recording"):
            graph.run()
    assert len(graph) == 1


@lw.kernel
def mark_positive(In, Out):
    i = lw.program_id(0)
    if In[i] > 0:
        Out[i] = 7


def assigned_in_halves():
    made = lw.empty(2)
    made[:1], made[1:] = [0], [0]
    return made


FILLS = {
    "zeros": lambda: lw.zeros(2),
    "full": lambda: lw.full(2, 0),
    "tensor": lambda: lw.tensor([0.0, 0.0]),
    "assignment": assigned_in_halves,
}


@pytest.mark.parametrize("fill", FILLS.values(), ids=FILLS)
def test_each_run_starts_from_what_the_block_filled_a_result_with(either_device, fill):
    with lw.graph() as graph:
        x, out = fill(), fill()  # `x` is only read, so it keeps what it is given later.
        mark_positive[2](x, out)
        out += 1
    for given, expected in (([1, 0], [8, 1]), ([0, 1], [1, 8])):
        x[...] = given
        graph.run()
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("fill", FILLS.values(), ids=FILLS)
def test_a_total_that_the_block_filled_must_say_where_each_run_starts(fill):
    graph, carried = lw.graph(), fill()
    with pytest.raises(lw.LaunchError, match="unclear whether each run starts") as caught, graph:
        add_offset[2](fill())
    assert (len(graph), caught.value.file) == (0, __file__)
    with graph:
        fresh = fill()
        fresh[...] = 0
        add_offset[2](fresh)
        add_offset[2](carried)
    graph.run()
    graph.run()
    assert (fresh[0].item(), carried[0].item()) == (1, 2)


def test_a_copy_of_an_array_is_recorded_or_refused():
    array, tensor, out = floats(), lw.tensor(floats()), lw.zeros(8)
    with lw.graph() as graph:
        for attempt in (
            lambda: lw.tensor(array),
            lambda: lw.tensor(tensor),
            lambda: lw.full(8, tensor[0]),
            lambda: tensor.to("sim"),
            lambda: copy.deepcopy(tensor),
            lambda: out.__setitem__(..., array),
        ):
            with pytest.raises(lw.LaunchError, match="cannot record a copy"):
                attempt()
        out[...] = lw.from_dlpack(array)
    array[:] = 5
    graph.run()
    np.testing.assert_array_equal(out, 5)


def test_new_values_reach_every_launch_with_that_parameter_and_stay(device):
    x, first, second = floats(), floats(), floats()
    graph = lw.graph().add(scale[8], x, first, 1.0).add(scale[8], first, second, 1.0)
    graph.run(factor=3.0)
    graph.run()
    np.testing.assert_array_equal(second, x * 9)
    graph[-1].update(4, factor=2.0)
    graph.run()
    np.testing.assert_array_equal(second, x * ([6] * 4 + [9] * 4))


def test_a_grid_function_sees_new_values(device):
    out = np.zeros(8, np.float32)
    graph = lw.graph().add(scale[lambda meta: meta["In"].size], floats(2), out, 1.0)
    graph.run(In=floats(8))
    np.testing.assert_array_equal(out, floats())


def test_bounds_are_proved_again_for_new_scalars_grids_and_tensors(device):
    memory = np.zeros(16, np.int64)
    graph = lw.graph().add(mark[1], memory[:8], 7)
    graph.run()
    with pytest.raises(lw.BoundsError, match="in kernel 'mark'"):
        graph.run(position=8)
    with pytest.raises(lw.BoundsError, match="in kernel 'mark'"):
        graph.run(position=5, Out=memory[:5])
    graph.clear().add(add_offset[8], memory[:8])
    graph[0].update(9)
    with pytest.raises(lw.BoundsError, match="in kernel 'add_offset'"):
        graph.run()
    assert not memory[8:].any()


def test_a_failed_launch_stops_the_later_ones(device):
    out = np.zeros(4, np.int64)
    graph = lw.graph().add(mark[1], out, 1).add(mark[1], out, 9).add(mark[1], out, 3)
    with pytest.raises(lw.BoundsError):
        graph.run()
    assert out.tolist() == [0, 1, 0, 0]


def test_overlap_is_analysed_again_for_new_tensors(device):
    memory = np.zeros(101, np.float32)
    graph = lw.graph().add(running_sum[1], floats(100), floats(100), 100)
    graph.run()
    graph.run(In=memory[:-1], Out=memory[1:])
    np.testing.assert_array_equal(memory, floats(101))


def test_new_tensors_may_have_other_dtypes_and_strides(device):
    out = np.zeros(8)
    graph = lw.graph().add(scale[8], floats(), floats(), 0.1)
    graph.run(In=np.arange(16.0)[::-2], Out=out)
    np.testing.assert_array_equal(out, np.arange(16.0)[::-2] * 0.1)


def test_an_update_that_fails_changes_no_launch():
    x, out = floats(), np.zeros(8, np.float32)
    graph = lw.graph().add(scale[8], x, out, 2.0).add(mark[1], out, 1)
    with pytest.raises(lw.LaunchError, match="'position' needs an int") as caught:
        graph.update(factor=5.0, position=1.5)
    assert (caught.value.kernel, caught.value.file) == ("mark", __file__)
    with pytest.raises(lw.LaunchError, match="no launch of the graph takes a value for 'facter'"):
        graph.run(facter=5.0)
    with pytest.raises(lw.LaunchError, match="does not take a value for 'factor'"):
        graph[1].update(factor=5.0)
    graph.run()
    assert out.tolist() == [0, 1, 4, 6, 8, 10, 12, 14]


def test_replace_follows_a_tensor_and_its_views_through_every_launch(device):
    old, new, out = floats(), floats() + 10, np.zeros(4, np.float32)
    graph = lw.graph().add(add_offset[8], old).add(scale[4], old[::-2], out, 1.0)
    graph.replace(old, new)
    graph.run()
    np.testing.assert_array_equal(old, floats())
    assert out.tolist() == [18, 16, 14, 12]
    with pytest.raises(lw.LaunchError, match="no launch of the graph uses the tensor"):
        graph.replace(old, new)
    with pytest.raises(lw.LaunchError, match=r"(?s)'scale'.*shape, strides, dtype"):
        graph.replace(new, floats(4))


def test_replace_lets_tensors_change_places():
    front, back = floats(), np.zeros(8, np.float32)
    graph = lw.graph().add(scale[8], front, back, 2.0)
    for _ in range(3):
        graph.run()
        graph.replace([front, back], [back, front])
    np.testing.assert_array_equal(back, floats() * 8)


def test_a_graph_follows_a_changed_global(device, monkeypatch):
    x = floats()
    graph = lw.graph().add(add_offset[8], x)
    graph.run()
    monkeypatch.setitem(globals(), "OFFSET", 100)
    graph.run()
    np.testing.assert_array_equal(x, floats() + 101)


def test_a_launch_stays_on_the_device_that_it_was_recorded_for():
    with lw.device("sim"):
        graph = lw.graph().add(scale[8], floats(), floats(), 1.0)
    with lw.device("cpu"), lw.OperationCounts() as counts:
        graph.run(factor=2.0)
    assert counts.bytes_written == 32


def test_a_graph_keeps_its_tensors_alive_and_no_longer():
    x, out = floats(), floats()
    watcher = weakref.ref(x)
    graph = lw.graph().add(scale[8], x, out, 2.0)
    graph.run()
    del x
    assert watcher() is not None
    graph.update(In=out)
    assert watcher() is None


def test_a_graph_in_a_cycle_is_collected():
    class Model:
        def __init__(self):
            self.graph = lw.graph().add(add_offset[lambda meta: self and 8], floats())
            self.graph.run()

    watcher = weakref.ref(Model())
    gc.collect()
    assert watcher() is None


def test_a_graph_follows_a_torch_tensor_to_new_storage():
    torch = require("torch")
    x = torch.zeros(8)
    graph = lw.graph().add(add_offset[8], x)
    graph.run()
    x.resize_(1 << 20)
    version = x._version
    graph.run()
    assert x[:8].tolist() == [2] * 8
    assert x._version > version


def test_a_queued_run_keeps_the_values_that_it_was_given():
    flag, out = lw.zeros(1, dtype=lw.Int32), lw.zeros(8, dtype=lw.Int64)
    release = flag.numpy()
    graph = lw.graph().add(mark[1], out, 0)
    spin[1].enqueue(flag)
    try:
        for position in range(8):
            graph.enqueue(position=position)
    finally:
        release[0] = 1
    assert out.numpy().tolist() == list(range(8))


def test_a_run_lets_other_threads_go_on_and_ctrl_c_stops_it():
    flag = np.zeros(1, np.int32)
    graph = lw.graph().add(spin[1], flag)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        graph.run()
        time.sleep(5)
    timer.join()
    flag[0] = 1
    assert graph.run() > 0


def test_many_threads_may_run_one_graph():
    @lw.kernel
    def count(Total):
        lw.atomic_add(Total, 1)

    total = np.zeros(1, np.int64)
    graph = lw.graph().add(count[3], total).add(count[2], total)
    threads = [threading.Thread(target=lambda: [graph.run() for _ in range(500)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total[0] == 4 * 500 * 5


def test_a_grid_function_that_changes_its_graph_does_not_hang():
    graph = lw.graph().add(add_offset[8], floats())
    with pytest.raises(lw.LaunchError, match="keeps changing"):
        graph[0].update(lambda meta: len(graph.add(add_offset[8], floats())) and 4)


def test_bad_uses_of_a_graph_say_what_is_wrong():
    graph = lw.graph().add(add_offset[8], floats())
    with pytest.raises(lw.LaunchError, match="a kernel with no grid"):
        graph.add(add_offset, floats())
    with pytest.raises(IndexError, match="no launch 1"):
        graph[1]
    with pytest.raises(lw.LaunchError, match="replace needs a tensor, but got None"):
        graph.replace(None, floats())
    with pytest.raises(lw.LaunchError, match="2 old tensors but 1 new"):
        graph.replace([floats(), floats()], floats())
    with pytest.raises(lw.LaunchError, match="negative extent"):
        graph[0].update(-1)
    with pytest.raises(lw.LaunchError, match="not the latest to have begun"):
        graph.__exit__(None, None, None)
    launch = graph[0]
    graph.clear()
    with pytest.raises(lw.LaunchError, match="has been cleared"):
        launch.update(4)


def test_replay_runs_with_new_values(device):
    @lw.kernel
    def shift(X, by: int):
        X[lw.program_id(0)] += by

    x = np.zeros(3, np.int32)
    with lw.graph() as graph:
        shift[3](x, 1)
    graph.replay()
    graph.replay(by=10)
    assert x.tolist() == [11, 11, 11]
