"""locomp's host side: kernels as objects, tensors, tuning, graphs, profiles and the cache."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise.compat import locomp
from lanewise.compat.locomp.backends.metal_runtime import get_runtime
from optional import require
from tests import compilations


@locomp.kernel
def add(X: locomp.Tensor, Out: locomp.Tensor, N: locomp.constexpr):
    i = locomp.program_id(0)
    locomp.store(Out + i, locomp.load(X + i) + N)


@locomp.kernel
def reverse(X: locomp.Tensor, SIZE: locomp.constexpr, SHIFT: locomp.constexpr):
    t = locomp.local_id(0)
    tile = locomp.shared_memory(SIZE)
    locomp.shared_store(tile, t, locomp.load(X + t))
    locomp.store(X + t, locomp.shared_load(tile, SIZE - 1 - t) + SHIFT)


def test_a_kernel_gives_its_function_its_ir_and_metal_before_any_launch():
    kernel = locomp.kernel(add.func)
    assert (kernel.func_name, kernel.func.__code__.co_name) == ("add", "add")
    assert 'buffer<f32> "X"' in kernel.ir.dump()
    assert 'i64 "N"' in kernel.ir.dump()
    assert "kernel void" in kernel.msl
    assert isinstance(locomp.__version__, str)


def test_a_listing_names_the_constexprs_that_it_had_to_fix():
    assert reverse.ir.dump().startswith("// Shown for SIZE = 32.\nkernel")
    assert 'i64 "SHIFT"' in reverse.ir.dump()
    assert "threadgroup_barrier" in reverse.msl


def test_clearing_the_variants_loads_them_again_and_other_attributes_change_nothing():
    with lw.device("cpu"), compilations.counted() as loaded:
        kernel, out = locomp.kernel(add.func), locomp.zeros(1)
        for step in range(3):
            if step == 2:
                kernel._specialized.clear()
            kernel._compiled, kernel._ir, kernel._msl, kernel._pipeline = False, None, None, None
            kernel[(1,)](out, out, N=2)
    assert (loaded.call_count, out.item()) == (2, 6)


@pytest.mark.parametrize(("backend", "kind"), [("cuda",) * 2, ("rocm", "hip"), ("metal",) * 2])
def test_absent_hardware_raises_when_it_is_used(backend, kind):
    if lw.device_count(kind):
        pytest.skip(f"this machine has {kind}")
    kernel, x = locomp.kernel(backend=backend)(add.func), locomp.zeros(1)
    with pytest.raises(locomp.DeviceError, match=f"backend='{backend}'") as caught:
        kernel[1](x, x, 1)
    assert caught.value.file == __file__
    with pytest.raises(locomp.DeviceError, match="lanewise run --device"):
        locomp.zeros(1, backend=backend)
    if backend != "metal":
        assert getattr(locomp, f"{backend}_available")() is False
        assert getattr(locomp, f"{backend}_device_count")() == 0
        with pytest.raises(locomp.DeviceError):
            getattr(locomp, f"{backend}_set_device")(0)


@pytest.mark.parametrize("backend", ["cpu", "riscv"])
def test_a_kernel_runs_on_its_own_back_end(backend, sim):
    x, before = locomp.zeros(2), lw.Device(backend).stats()["launches"]
    locomp.kernel(backend=backend)(add.func)[2](x, x, 5)
    assert lw.Device(backend).stats()["launches"] == before + 1
    assert x.numpy().tolist() == [5, 5]


def test_an_unknown_back_end_is_refused_at_once():
    with pytest.raises(ValueError, match="there is no backend 'vulkan'"):
        locomp.kernel(backend="vulkan")


def test_the_hardware_is_described():
    with lw.device("cpu"):
        before = locomp.hardware_info()
        held = locomp.ones(2**20)
        assert locomp.hardware_info()["allocated_mb"] >= before["allocated_mb"] + 4
        held.free()
        assert locomp.hardware_info() == before
        assert before["max_threads_per_threadgroup"] == 1024
        assert before["gpu_memory_mb"] >= max(before["max_buffer_mb"], before["memory_budget_mb"])
        assert before["device"] == get_runtime().device_name
        assert before["device"].endswith("(cpu)")
        locomp.set_device(0)
        with pytest.raises(locomp.DeviceError, match=r"set_device\(1\)"):
            locomp.set_device(1)


def test_the_runtime_waits_for_a_batch():
    memory, runtime = np.zeros(1, np.float32), get_runtime()
    for wait in (runtime.end_batch, runtime.sync):
        runtime.begin_batch()
        add[1].enqueue(memory, memory, 1)
        wait()
    assert memory[0] == 2


def test_jit_takes_its_grid_from_the_first_tensor():
    x, out = locomp.ones((2, 3)), locomp.zeros(6)
    locomp.jit(add.func)(x, out, 1)
    locomp.jit(grid=lambda first: (first.shape[0],))(add.func)(N=4, Out=out, X=x)
    assert out.numpy().tolist() == [5, 5, 2, 2, 2, 2]
    with pytest.raises(locomp.LaunchError, match="got no tensor"):
        locomp.jit(add.func)(1, 2, 3)


def test_an_array_keeps_its_dtype_and_dtype_applies_to_lists():
    assert locomp.tensor(np.zeros(2, np.int8), dtype=np.float16).dtype == np.int8
    assert locomp.tensor(np.zeros(2)).dtype == np.float32
    assert locomp.tensor([1, 2]).dtype == np.float32
    assert locomp.tensor([1, 2], dtype=np.int32).dtype == np.int32
    assert locomp.empty(3).shape == (3,)
    assert isinstance(locomp.empty(3).dtype, np.dtype)
    assert_array_equal(locomp.zeros((2, 1), np.uint8).numpy(), [[0], [0]])
    assert_array_equal(locomp.ones(2, dtype=locomp.Float16).numpy(), np.ones(2, "f2"), strict=True)


@pytest.mark.parametrize("name", ["cpu", "opencl"])
def test_writes_to_data_reach_the_next_launch_and_numpy_is_a_snapshot(name):
    if name == "opencl":
        require("pyopencl")
    with lw.device(name):
        x = locomp.zeros(3)
    snapshot, data = x.numpy(), x.data
    graph = locomp.graph().add(add, 3, x, x, 1)
    data[0] = 10
    add[3](x, x, 1)
    data[1] = 20
    graph.run()
    assert (snapshot.tolist(), x.data.tolist()) == ([0, 0, 0], [12, 21, 2])
    x.data += 1
    assert x.numpy().tolist() == [13, 22, 3]
    x.data = np.ones(2)
    add[2](x, x, 1)
    assert x.numpy().tolist() == [2, 2]


def test_a_tensor_has_views_and_operations():
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    x = locomp.tensor(array)
    pairs = [
        (x.transpose(), array.swapaxes(1, 2)),
        (x.transpose(0, 2).contiguous(), array.swapaxes(0, 2)),
        (x.view(4, -1), array.reshape(4, 6)),
        (x.permute(2, 0, 1)[1:, 0], array.transpose(2, 0, 1)[1:, 0]),
        (x.unsqueeze(0).squeeze().flatten(), array.ravel()),
        ((1 - x * x).sum(0), (1 - array * array).sum(0)),
        (locomp.abs(-x), array),
        (pickle.loads(pickle.dumps(copy.deepcopy(x))), array),
    ]
    for found, expected in pairs:
        assert isinstance(found, locomp.Tensor)
        assert_array_equal(found, expected)
    assert (x.size, x.ndim, x.itemsize, len(x), x.T.is_contiguous()) == (24, 3, 4, 2, False)
    add[3](x[0].transpose(), x[1, 0], 100)
    assert x.numpy()[1, 0].tolist() == [100, 104, 108, 15]


def test_a_tensor_accepts_new_attributes_and_says_when_it_has_been_freed():
    x = locomp.zeros(1)
    x.scale = x._metal_buffer = 2
    assert (x.scale, x._metal_buffer) == (2, 2)
    x.free()
    x.free()
    for use in (x.numpy, lambda: add[1](x, x, 1)):
        with pytest.raises(locomp.LaunchError, match="has been freed"):
            use()


def test_a_missing_name_says_that_the_alias_lacks_it():
    for owner in (locomp, locomp.ag, locomp.gpu_ag, locomp.zeros(1), add, get_runtime()):
        with pytest.raises(AttributeError, match=r"locomp alias does not implement .*\.nothing'"):
            owner.nothing  # noqa: B018


def test_a_config_resolves_its_values_and_its_grid():
    config = locomp.Config(lambda N, B, **_: (N // B,), (8,), B=8, STEPS=lambda N, B: N // B)
    assert (config.static, list(config.derived), config.tg) == ({"B": 8}, ["STEPS"], (8,))
    assert config.resolve({"N": 32}) == {"N": 32, "B": 8, "STEPS": 4}
    assert config.get_grid({"N": 64, "B": 8}) == (8,)
    assert (locomp.Config().tg, locomp.Config(grid=(3,)).get_grid({})) == ((256,), (3,))


@locomp.kernel
def spin(Out: locomp.Tensor, WORK: locomp.constexpr, N: locomp.constexpr, STEP: locomp.constexpr):
    total = 0.0
    for i in range(WORK):
        total = locomp.sin(total + i)
    Out[locomp.thread_id(0)] += STEP + locomp.group_size(0) * 100 + (total > 9)


def test_autotune_takes_the_fastest_config_once_for_each_key(sim):
    configs = [
        locomp.Config(lambda N, **_: (N // 2,), (2,), WORK=5000, STEP=1),
        locomp.Config(lambda N, **_: (N // 4,), (4,), WORK=1, STEP=lambda N, WORK: N + WORK),
    ]
    tuned = locomp.autotune(configs, ["N"], warmup=0, rep=3)(spin)
    assert (tuned.func_name, tuned.func) == ("spin", spin.func)

    def trials(n):
        out, before = locomp.zeros(n), sim.stats()["launches"]
        tuned(out, n)
        assert out.numpy().tolist() == [400 + n + 1] * n
        return sim.stats()["launches"] - before - 1

    locomp.clear_cache()
    assert [trials(4), trials(4), trials(8), trials(4)] == [6, 0, 6, 0]
    for clear in (tuned.clear_cache, locomp.clear_cache):
        clear()
        assert trials(4) == 6


def test_an_array_with_no_axes_may_be_in_a_key(sim):
    configs = [locomp.Config((1,), (1,), N=1)] * 2
    out, tuned = locomp.zeros(1), locomp.autotune(configs, ["X"])(add)
    tuned(np.array(5, np.float32), out)
    before = sim.stats()["launches"]
    tuned(np.array(7, np.float32), out)
    assert (out.item(), sim.stats()["launches"] - before) == (8, 1)
    with pytest.raises(locomp.LaunchError, match="'N' needs a constant"):
        locomp.autotune([locomp.Config((1,), (1,))], ["N"])(add)(out, out, np.array(1))


def test_a_winner_is_found_on_disk_by_a_kernel_that_is_defined_again(sim):
    def trials(n, slow_work):
        configs = [locomp.Config((1,), (1,), WORK=work, STEP=work) for work in (slow_work, 2)]
        tuned = locomp.autotune(configs, ["N"], warmup=0, rep=3)(spin.func)
        out, before = locomp.zeros(1), sim.stats()["launches"]
        tuned(out, n)
        assert out.item() == 100 + tuned.best_config.static["STEP"]
        return sim.stats()["launches"] - before - 1

    for _ in range(2):
        locomp.clear_cache()
        assert [trials(1, 50), trials(1, 50), trials(2, 50), trials(1, 60)] == [6, 0, 6, 6]


def test_without_a_grid_the_caller_subscripts_and_num_warps_gives_the_threads(sim):
    tuned = locomp.autotune([locomp.Config(num_warps=2, WORK=0, STEP=1)] * 2, key=["N"])(spin)
    plain = locomp.autotune([locomp.Config(WORK=0, STEP=1)], key=[])(spin)
    for launcher, threads in ((tuned[(1,)], 64), (tuned[(1,), (3,)], 3), (plain[(1,)], 1)):
        out = locomp.zeros(threads)
        launcher(out, N=1)
        assert out.numpy().tolist() == [100 * threads + 1] * threads
    with pytest.raises(locomp.LaunchError, match="no grid"):
        tuned(out, N=1)


def test_a_config_that_fails_is_skipped_and_bad_options_are_refused(sim):
    configs = [locomp.Config((1,), (threads,), WORK=0, STEP=0) for threads in (2048, 1)]
    out = locomp.zeros(1)
    with pytest.warns(lw.TuningWarning, match="1024 threads"):
        locomp.autotune(configs, ["N"])(spin)(out, 1)
    assert out.item() == 100
    with pytest.raises(locomp.LaunchError, match="1024 threads"):
        locomp.autotune(configs[:1] * 2, ["N"])(spin)(out, 1)
    for bad in (lambda: locomp.autotune([], []), lambda: locomp.autotune(configs, ["M"])(spin)):
        with pytest.raises(locomp.LocompKernelError):
            bad()


def test_a_graph_runs_its_launches_in_order_any_number_of_times():
    x, graph = locomp.tensor([1, 2]), locomp.graph()
    assert graph.add(add, (2,), x, x, N=10).add(reverse, ((1,), (2,)), x, 2, SHIFT=0) is graph
    assert (isinstance(graph, locomp.KernelGraph), len(graph), x.data.tolist()) == (True, 2, [1, 2])
    for _ in range(3):
        graph.run()
    assert x.numpy().tolist() == [32, 31]
    assert graph.clear() is graph
    graph.run()
    assert (len(graph), x.numpy().tolist()) == (0, [32, 31])


def test_a_with_block_runs_its_graph_only_on_a_clean_exit():
    x = locomp.zeros(1)
    with locomp.KernelGraph() as graph:
        graph.add(add, (1,), x, x, N=1)
        assert x.item() == 0
    with pytest.raises(KeyError), graph:
        raise KeyError
    assert x.item() == 1


def test_a_profile_lists_launches_and_totals():
    x = locomp.zeros(4)
    with locomp.profile() as profiler:
        add[(4,)](x, x, 1)
        add[(2, 3)](locomp.ones(2), x, 1)
        reverse[(1,), (4,)](x, 4, 0)
    add[(4,)](x, x, 1)
    result = profiler.result
    assert (type(profiler), type(result)) == (locomp.Profiler, locomp.ProfileResult)
    launches = [("add", (4,)), ("add", (2, 3)), ("reverse", (1,))]
    assert [(each.name, each.grid) for each in result.entries] == launches
    first, second, third = (each.ms for each in result.entries)
    assert result.total_ms() == pytest.approx(first + second + third)
    assert result.by_kernel()["add"] == {
        "calls": 2,
        "total_ms": first + second,
        "avg_ms": (first + second) / 2,
        "min_ms": min(first, second),
        "max_ms": max(first, second),
    }
    assert third > 0
    assert profiler.report().splitlines()[-1].split()[:2] == ["TOTAL", "3"]


def test_the_cache_moves_and_is_cleared_by_kernel_or_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCOMP_CACHE_DIR", str(tmp_path))
    assert locomp.kernel_cache_dir() == tmp_path
    x, first, second = np.zeros(2, np.float32), locomp.kernel(add.func), locomp.kernel(reverse.func)
    first._specialized.clear()
    with lw.device("cpu"):
        for n in (1, 2):
            first[2](x, x, n * 0.5)
        second[(1,), (2,)](x, 2, 0)
    assert len(list(tmp_path.rglob("*.kernel"))) == 3
    assert [locomp.clear_kernel_cache(each) for each in (first, add.func, None, None)] == [
        2,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_embed_lookup_copies_rows_whatever_the_shapes(dtype):
    table = np.arange(24, dtype=dtype).reshape(2, 12)
    for ids in ([5, 0, 5], np.array([5, 0, 5], np.int32), locomp.tensor([5, 0, 5, 9])):
        out = locomp.ones(16, dtype)
        locomp.embed_lookup(ids, locomp.tensor(table), out, 3, 4)
        assert_array_equal(out.numpy(), [*table.reshape(6, 4)[[5, 0, 5]].ravel(), 1, 1, 1, 1])
    for ids in ([6], [-1], [2**62]):
        with pytest.raises(IndexError, match="outside the table") as caught:
            locomp.embed_lookup(ids, table, out, 1, 4)
        assert caught.value.file == __file__
