import errno
import os
import pathlib
import stat

import numpy as np
import pytest

import lanewise as lw
from lanewise import _core
from lanewise._compile import cache as _cache, llvm as _llvm
from lanewise._reader import redefinition


def _launch_new(value=5, size=40):
    """Defines a kernel afresh and checks its result."""

    @lw.kernel
    def fill(Out):
        Out[lw.program_id(0)] = value

    out = np.zeros(size, np.int32)
    fill[size](out)
    assert (out == value).all()


def _launch_as_a_new_process(value=5):
    _core.forget_compiled_code()
    _launch_new(value)


def test_equal_ir_finds_its_code_in_memory(compilations, monkeypatch, cache):
    monkeypatch.setenv("LANEWISE_CACHE_SIZE", "0")
    for _ in range(3):
        _launch_new()
    assert len(compilations) == 1
    _launch_new(6)
    assert len(compilations) == 2
    assert not cache.parent.exists()


_OFFSETS = {"all": 0}


def test_a_def_that_runs_again_is_read_again_only_if_something_changed(monkeypatch):
    def define_and_launch(value, times=1):
        @lw.kernel
        def put(Out, TIMES: lw.constexpr):
            Out[0] = (value - _OFFSETS["all"]) * TIMES

        out = np.ones(1)
        for _ in range(20):
            put[1](out, times)
        first = repr(out.item())
        value = 7
        put[1](out, times)
        assert out[0] == (7 - _OFFSETS["all"]) * times
        return first

    readings = []
    read = redefinition.read
    monkeypatch.setattr(redefinition, "read", lambda *given: readings.append(1) or read(*given))
    for _ in range(3):
        readings.clear()
        assert [define_and_launch(each) for each in (0, 0.0, -0.0)] == ["0.0", "0.0", "-0.0"]
        assert define_and_launch(2, -0.0) == "-0.0"
        assert define_and_launch(2, 0.0) == "0.0"
    assert not readings
    monkeypatch.setitem(_OFFSETS, "all", 5)
    assert define_and_launch(0) == "-5.0"


def test_shared_code_still_reports_the_name_and_line_of_its_own_kernel(compilations):
    @lw.kernel
    def first(Out):
        Out[lw.program_id(0) + 1] = 1

    @lw.kernel
    def second(Out):
        Out[lw.program_id(0) + 1] = 1

    for kernel in (first, second, first):
        with pytest.raises(lw.BoundsError) as caught:
            kernel[4](np.zeros(4))
        line = kernel.__wrapped__.__code__.co_firstlineno + 2
        assert (caught.value.kernel, caught.value.line) == (kernel.__name__, line)
    assert len(compilations) == 1


def test_launches_that_prove_different_things_need_few_variants(compilations):
    @lw.kernel
    def guarded(A, B, C, D, E, F, limit: int):
        i = lw.program_id(0)
        if i * i < limit:
            F[i] = A[i] + B[i] + C[i] + D[i] + E[i]

    for lengths in range(64):
        arrays = [np.ones(4 if lengths >> bit & 1 else 64, np.int32) for bit in range(6)]
        guarded[64](*arrays, 16)
        assert arrays[-1][:4].tolist() == [5] * 4
        if lengths:
            with pytest.raises(lw.BoundsError):
                guarded[64](*arrays, 64 * 64)
    assert len(compilations) <= 7


def test_an_empty_grid_compiles_nothing(compilations):
    _launch_new(size=0)
    assert compilations == []


def test_a_second_process_compiles_nothing(scripts, cache):
    scripts.run("check_add()")
    scripts.run("from lanewise._compile import llvm; llvm.object_code = None; check_add()")


def test_a_helper_or_global_edited_between_two_runs_gives_the_new_result(scripts, cache):
    body = """
        import settings

        @lw.kernel
        def apply(Out):
            Out[0] = settings.helper(settings.START)

        out = np.zeros(1, np.int64)
        apply[1](out)
        print(out[0])
    """
    for start, operator, expected in [(5, "+", "8"), (5, "*", "15"), (6, "*", "18")]:
        text = f"START = {start}\ndef helper(x):\n    return x {operator} 3\n"
        (scripts.folder / "settings.py").write_text(text)
        assert scripts.run(body, PYTHONDONTWRITEBYTECODE="1") == expected


def test_eight_processes_fill_one_cache(scripts, cache):
    body = """
        for value in range(6):
            out = np.zeros(40, np.int32)
            lw.kernel_from_source(f"def k(X):\\n    X[0] = {value}")[1](out)
            assert out[0] == value
    """
    for process in [scripts.start(body) for _ in range(8)]:
        scripts.finish(process)
    assert [path.suffix for path in cache.iterdir()] == [".kernel"] * 6


def test_code_for_one_width_is_never_loaded_for_another(compilations, monkeypatch):
    names = [
        n for n in ("avx512", "avx2", "sse", "neon") if _core.named_cpu_target(n).runs_on_host()
    ]
    for name in names * 2:
        monkeypatch.setenv("LANEWISE_CPU", name)
        _launch_as_a_new_process()
    assert compilations == names


@pytest.mark.parametrize(("module", "name"), [(_core, "BUILD_ID"), (_llvm, "RECIPE")])
def test_another_compiler_does_not_use_the_entry(compilations, monkeypatch, module, name):
    assert getattr(module, name)
    _launch_as_a_new_process()
    _launch_as_a_new_process()
    assert len(compilations) == 1
    monkeypatch.setattr(module, name, "another")
    _launch_as_a_new_process()
    assert len(compilations) == 2


def _flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: os.truncate(path, 1 << 36),
        _flip_a_bit,
        lambda path: path.write_bytes(_cache.encode(bytes(32), _cache.Entry((0, 1, 1), b"other"))),
        lambda path: path.chmod(0o666),
        lambda path: (path.unlink(), os.mkfifo(path)),
    ],
)
def test_a_bad_entry_is_rebuilt(compilations, cache, damage):
    _launch_as_a_new_process()
    (entry,) = cache.iterdir()
    damage(entry)
    _launch_as_a_new_process()
    _launch_as_a_new_process()
    assert len(compilations) == 2


def test_the_folder_is_private_and_is_not_used_once_others_can_write_to_it(compilations, cache):
    _launch_as_a_new_process()
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    for count, mode in enumerate((0o770, 0o707), start=2):
        cache.chmod(mode)
        _launch_as_a_new_process()
        assert len(compilations) == count


def test_another_users_folder_is_not_used(compilations, monkeypatch):
    _launch_as_a_new_process()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    _launch_as_a_new_process()
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_made_costs_only_time(compilations, cache):
    cache.parent.write_text("a file is in the way")
    _launch_as_a_new_process()
    _launch_as_a_new_process()
    assert len(compilations) == 2


def test_a_read_only_cache_is_still_read(compilations, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    _launch_as_a_new_process()
    # Permissions would not stop root, so the calls that write are refused instead.
    for name in ("utime", "replace", "makedirs"):
        monkeypatch.setattr(os, name, refuse)
    _launch_as_a_new_process()
    _launch_as_a_new_process(6)
    assert len(compilations) == 2


def test_a_full_disk_leaves_no_debris(scripts, cache):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    scripts.run("check_add()", first=limit, PYTHONDONTWRITEBYTECODE="1")
    assert list(cache.iterdir()) == []


def test_what_a_killed_writer_leaves_is_ignored_and_later_removed(scripts, cache, monkeypatch):
    killed = scripts.start("os.replace = lambda *a, **k: os.kill(os.getpid(), 9)\ncheck_add()")
    killed.communicate()
    (debris,) = cache.iterdir()
    scripts.run("check_add()")
    os.utime(debris, (0, 0))
    monkeypatch.setenv("LANEWISE_CACHE_SIZE", "0.01")
    _launch_as_a_new_process()
    assert not debris.exists()


def test_the_least_recently_used_entries_make_room(cache, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_SIZE", "0.1")
    entry = _cache.Entry((0, 1, 1), bytes(10_000))
    keys = [_cache.digest(bytes([number])) for number in range(30)]
    for age, key in enumerate(keys):
        _cache.store(key, entry)
        os.utime(cache / f"{key.hex()}.kernel", (age, age))
        assert _cache.load(keys[0]) == entry
        assert sum(file.size for file in _cache.files()) <= 0.1 * 2**20
    assert (_cache.load(keys[1]), _cache.load(keys[-2])) == (None, entry)
    count = len(_cache.files())
    assert (_cache.clear(), _cache.files()) == (count, [])


@pytest.mark.parametrize("size", ["lots", "-1", "nan", "inf"])
def test_a_bad_size_is_named(cache, monkeypatch, size):
    monkeypatch.setenv("LANEWISE_CACHE_SIZE", size)
    with pytest.raises(lw.DeviceError, match="LANEWISE_CACHE_SIZE"):
        _launch_new()


def test_version_1_of_the_format_is_read_and_written_and_no_other():
    stored = (pathlib.Path(__file__).parent / "fixtures" / "entry_v1.kernel").read_bytes()
    key, entry = bytes(range(32)), _cache.Entry((4096, 2, 64), b"object code")
    assert _cache.decode(key, stored) == entry
    assert _cache.encode(key, entry) == stored
    assert _cache.decode(key, stored[:4] + b"\2" + stored[5:]) is None
