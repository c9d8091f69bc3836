"""What a GPU driver means for a whole process: libraries, signals, forks, exit and the cache."""

import pytest

pytestmark = pytest.mark.usefixtures("opencl")

SPIN = """
@lw.kernel
def spin(Flag):
    while lw.atomic_add(Flag, 0) == 0:
        pass

lw.device("opencl")
flag = lw.ones(1, lw.Int32)
spin[1](flag)
flag[:] = np.int32([0])

def press_ctrl_c_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
"""
ABSENT = {f"LANEWISE_{kind}_LIBRARY": "/absent" for kind in ("CUDA", "HIP", "METAL", "OPENCL")}


def test_a_missing_library_is_named_and_can_be_supplied_later(scripts):
    body = """
    for kind in ("cuda", "hip", "metal", "opencl"):
        assert lw.device_count(kind) == 0
        try:
            lw.device(kind)
        except lw.DeviceError as error:
            print(error.cause.partition(": /absent")[0])
    print(lw.device("auto"))
    os.environ["LANEWISE_OPENCL_LIBRARY"] = _core.__file__
    try:
        lw.device("opencl")
    except lw.DeviceError as error:
        assert "has no function clGetPlatformIDs" in error.cause
        del os.environ["LANEWISE_OPENCL_LIBRARY"]
        print(lw.ones(1, device="opencl").item())
    """
    assert scripts.run(body, "from lanewise import _core", **ABSENT).splitlines() == [
        f"device '{kind}' is missing: LANEWISE_{kind.upper()}_LIBRARY"
        for kind in ("cuda", "hip", "metal", "opencl")
    ] + ["cpu", "1.0"]


def test_auto_does_not_take_opencl_on_the_cpu(scripts, opencl):
    hidden = ABSENT | {"LANEWISE_OPENCL_LIBRARY": ""}
    chosen = scripts.run("print(lw.device())", LANEWISE_DEVICE="auto", **hidden)
    assert chosen == ("opencl" if opencl.gpu.is_gpu else "cpu")


def test_a_driver_leaves_the_programs_signal_handlers_alone(scripts):
    body = """
    import ctypes

    def handlers():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGXFSZ):
            action = ctypes.create_string_buffer(256)
            assert ctypes.CDLL(None).sigaction(number, None, action) == 0
            yield action.raw[:8]

    before = list(handlers())
    lw.ones(1, device="opencl")
    print(list(handlers()) == before)
    """
    assert scripts.run(body) == "True"


def test_ctrl_c_ends_an_endless_launch_and_the_device_goes_on(scripts):
    body = """
def queued():
    spin[1].enqueue(flag)
    lw.sync()

for launch in (lambda: spin[1](flag), queued, lw.Graph().add(spin[1], flag).run):
    press_ctrl_c_soon()
    try:
        launch()
    except KeyboardInterrupt:
        spin[1](lw.ones(1, lw.Int32))
        print("interrupted", flag.item())
"""
    assert scripts.run(SPIN + body).splitlines() == ["interrupted 0"] * 3


def test_a_forked_child_gets_an_error_and_exit_waits_for_the_queue(scripts):
    body = """
    @lw.kernel
    def say(X):
        print("queued", X[0])

    x = lw.ones(1, device="opencl")
    say[1](x)
    sys.stdout.flush()
    if os.fork() == 0:
        for use in (x.numpy, lambda: say[1](x), lambda: lw.empty(1, device="opencl")):
            try:
                use()
            except lw.DeviceError as error:
                print("forked" in error.cause and "spawn" in error.mend)
        del x
        check_add()
        sys.exit()
    assert os.wait()[1] == 0
    say[1].enqueue(x)
    """
    assert scripts.run(body).splitlines() == ["queued 1.0", "True", "True", "True", "queued 1.0"]


def test_a_binary_is_stored_once_and_one_that_the_driver_refuses_is_made_again(scripts, cache):
    body = """
    from lanewise import _core
    from lanewise._compile import cache as _cache
    from lanewise._compile import jit
    stored = []
    store = _cache.store
    _cache.store = lambda key, entry: (stored.append(key), store(key, entry))

    def launch_afresh():
        _core.forget_compiled_code()
        out = lw.zeros(1, device="opencl")
        lw.kernel_from_source("def fill(Out):\\n    Out[0] = 5")[1](out)
        print(out.item(), len(stored))

    launch_afresh()
    launch_afresh()
    store(stored[0], _cache.Entry((0, 0, 0), b"no driver made this"))
    launch_afresh()
    """
    assert scripts.run(body).splitlines() == ["5.0 1", "5.0 1", "5.0 2"]
    assert len(list(cache.iterdir())) == 1
