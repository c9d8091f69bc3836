import os

import pytest

import optional

_USES = {
    "numba": "import numba; assert numba.njit(lambda x: x + 1)(1) == 2",
    "jax": "import jax; assert jax.jit(lambda x: x + 1)(1) == 2",
    "pyopencl": """
import pyopencl, pyopencl.array
_platform = next(each for each in pyopencl.get_platforms() if "Portable" in each.name)
_queue = pyopencl.CommandQueue(pyopencl.Context(_platform.get_devices()))
assert (pyopencl.array.zeros(_queue, 1, "int32") + 2).get() == 2
""",
}


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("package", _USES)
def test_another_llvm_may_be_loaded_before_or_after_ours(scripts, cache, package, order):
    optional.require(package)
    compile_again = "lw.kernel(math='strict')(add.__wrapped__)[1](*np.ones((3, 1)))"
    if order == "before":
        scripts.run(f"check_add()\n{_USES[package]}", first=_USES[package])
    else:
        scripts.run(f"check_add()\n{_USES[package]}\ncheck_add()\n{compile_again}")


def test_pytorchs_thread_count_is_untouched(scripts):
    optional.require("torch")
    body = """
        lw.set_num_threads(2)
        check_add(1 << 22)
        print(torch.get_num_threads(), pool_threads())
    """
    assert scripts.run(body, first="import torch; torch.set_num_threads(3)") == "3 1"


def test_importing_loads_nothing_heavy_and_starts_no_thread(scripts):
    # Only where they are installed could they be loaded.
    optional.find("torch")
    optional.find("jax")
    body = """
        heavy = {"llvmlite", "ml_dtypes", "torch", "jax", "hashlib", "json"}
        print(sorted(heavy & set(sys.modules) - before), len(os.listdir("/proc/self/task")))
    """
    assert scripts.run(body, first="import sys, numpy; before = set(sys.modules)") == "[] 1"


def test_without_llvmlite_the_cpu_says_what_is_missing_and_sim_still_works(scripts):
    body = """
        try:
            check_add()
        except lw.DeviceError as error:
            print(error)
        with lw.device("sim"):
            check_add()
    """
    output = scripts.run(body, first="import sys; sys.modules['llvmlite'] = None")
    assert "pip install llvmlite" in output


_RESIDENT = """
        import gc

        def resident():
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
"""
_IS_FULL = os.environ.get("LANEWISE_TEST_FULL") == "1"


def test_launches_leak_nothing(scripts):
    body = f"""
        x, tensor = np.ones(16, np.float32), lw.ones(16)

        def launch(count):
            for _ in range(count // 1000):
                for _ in range(997):
                    add[16](x, tensor, Out=x)
                add[lambda meta: 16].enqueue(x, tensor, x)
                for grid in (17, -1):
                    try:
                        add[grid](x, tensor[::-1], x[:8] if grid < 0 else "no tensor")
                    except lw.LaunchError:
                        pass
            lw.sync()

        launch(20_000)
        before, references = resident(), sys.getrefcount(x) + sys.getrefcount(add)
        launch({10_000_000 if _IS_FULL else 1_000_000})
        assert sys.getrefcount(x) + sys.getrefcount(add) == references
        print(resident() - before)
    """
    assert int(scripts.run(_RESIDENT + body)) < 256 << 10


def test_memory_stays_bounded_when_a_kernel_is_defined_again_and_again(scripts):
    body = f"""
        def define_and_launch(count):
            out = np.zeros(8, np.float32)
            for _ in range(count):
                @lw.kernel
                def increment(Out):
                    Out[lw.program_id(0)] += 1
                increment[8](out)
            assert (out == count).all()

        define_and_launch(500)
        before = resident()
        define_and_launch({100_000 if _IS_FULL else 4000})
        print(resident() - before)
    """
    assert int(scripts.run(_RESIDENT + body)) < 1 << 20


def test_compiled_code_is_freed_and_what_is_still_in_use_is_not(scripts):
    body = """
        def compile_many(values):
            out = np.zeros(1, np.int64)
            for value in values:
                @lw.kernel
                def put(Out):
                    Out[0] = value
                put[1](out)
                assert out[0] == value
                lw._core.forget_compiled_code()

        check_add()
        compile_many(range(64))
        before = resident()
        compile_many(range(64, 256))
        check_add()
        print(resident() - before)
    """
    # llvmlite's pass builder leaks 2 KB each time. Code that stayed loaded would take over 12.
    assert int(scripts.run(_RESIDENT + body, LANEWISE_CACHE_SIZE="0")) < 192 * 5000
