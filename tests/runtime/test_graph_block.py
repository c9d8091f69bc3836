"""In a graph's block, NumPy and PyTorch may not use an array ahead of its recorded launches."""

import contextlib
import copy
import ctypes
import dataclasses
import functools
import heapq
import io
import logging
import pickle
import queue
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
import optional


@lw.kernel
def double(X, Out):
    i = lw.program_id(0)
    Out[i] = 2 * X[i]


@dataclasses.dataclass
class Pair:
    first: object
    second: object


@pytest.fixture(params=["numpy", "torch"])
def library(request):
    return np if request.param == "numpy" else optional.require("torch")


def update(array):
    array += 1


def store(array):
    array[1] = 0


READS = {
    "operator": lambda xp, out: out * 2,
    "comparison": lambda xp, out: out[1:] > 0,
    "element": lambda xp, out: float(out[0]),
    "method": lambda xp, out: out.sum(),
    "function": lambda xp, out: xp.concatenate([out, out]),
    "unpacked": lambda xp, out: xp.add(*(out, out)),
    "partial": lambda xp, out: functools.partial(xp.add, out)(1),
    "copy": lambda xp, out: out[[0, 1]],
    "text": lambda xp, out: f"{out}",
    "loop": lambda xp, out: [float(each) for each in out],
    "truth": lambda xp, out: bool(out[:1]),
    "flat": lambda xp, out: out.flat[0] if xp is np else out.tolist(),
    "filling": lambda xp, out: xp.full_like(xp.ones(4), out[0]),
    "mapped": lambda xp, out: list(map(xp.sum, [out])),
    "deepcopy": lambda xp, out: copy.deepcopy({"out": out}),
    "pickle": lambda xp, out: pickle.dumps(Pair(out, 1)),
    "nested": lambda xp, out: np.array([[[[[[out]]]]]]),
    "is_nonzero": lambda xp, out: out[:1].any() if xp is np else out[:1].is_nonzero(),
    "builtin": lambda xp, out: max(out),
}
WRITES = {
    "update": lambda xp, x: update(x),
    "store": lambda xp, x: store(x),
    "out": lambda xp, x: xp.add(xp.ones(4, dtype=x.dtype), 1, out=x),
    "at": lambda xp, x: np.add.at(x, [0], 1) if xp is np else x.add_(1),
    "shuffle": lambda xp, x: np.random.shuffle(x) if xp is np else x.normal_(),
    "fill": lambda xp, x: x.fill(0) if xp is np else x.zero_(),
}


@pytest.mark.parametrize("name", [*READS, *WRITES])
def test_a_use_ahead_of_a_recorded_launch_is_refused(library, name):
    x, out = library.ones(4), library.zeros(4)
    with pytest.raises(lw.LaunchError, match="recorded but not run") as caught, lw.graph():
        double[4](x, out)
        READS[name](library, out) if name in READS else WRITES[name](library, x)
    assert caught.value.file == __file__
    assert x.tolist() == [1] * 4


def test_views_containers_and_other_arrays_are_free_to_use(library):
    x, other, buffers = library.ones(4), library.ones(4), library.zeros((3, 4))
    halve = lw.fuse(lambda source, target: target.__setitem__(..., source / 2))
    with lw.graph() as graph:
        double[len(x)](x, buffers[0])
        pair = Pair(buffers[0], buffers.reshape(-1)[4:8])
        rows = [pair.first]
        rows.append(pair.second)
        for source, target in zip(rows, buffers[1:], strict=True):
            if source is not None and isinstance(source, type(x)) and rows:
                double[source.shape[0]](source, target)
        halve(buffers[2], target=x)
        other *= other.sum()
        spare = library.zeros_like(buffers)
    graph.run()
    assert buffers[:, 0].tolist() == [2, 4, 8] and x[0] == other[0] == 4 and not spare.any()


HARMLESS = {
    "numpy": """np.array_split(o, 2), np.atleast_2d(o), np.flip(o), np.result_type(o), len(o),
        np.lib.stride_tricks.sliding_window_view(o, 2), np.shares_memory(o, o), np.isscalar(o),
        sorted([o, o], key=len), sys.getsizeof(o), np.empty_like(o), np.asarray(o)""",
    "torch": """len(o), o.new_empty(2), o.new_full((2,), 1), o.split(2), torch.split(o, 2), hash(o),
        o.view_as(o), o.unflatten(0, (2, 2)), torch.nn.Dropout().eval()(o), o.unfold(0, 2, 1),
        torch.ones(4).type_as(o), o.storage_offset(), o.type(),
        torch.randn_like(o), o.new_tensor([1]), torch.nn.Parameter(o), torch.from_dlpack(o),
        o.numpy(), o.float(), o.requires_grad_(False), o in {o: 1}, torch.ones(4).to(o)""",
}


def test_views_and_questions_about_layout_are_accepted(library):
    out = library.zeros(4)
    use = eval(
        f"lambda o: ({HARMLESS[library.__name__]})", {"np": np, "torch": library, "sys": sys}
    )
    with lw.graph() as graph:
        double[4](library.ones(4), out)
        use(out)
    graph.run()
    assert out.tolist() == [2] * 4


def test_a_write_that_only_its_effect_shows_is_refused():
    x = np.ones(4)
    with pytest.raises(lw.LaunchError, match="assigned to"), lw.graph():
        double[4](x, np.zeros(4))
        np.clip(np.full(4, 5.0), 0, 9, x)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("use", [lambda view: view[0], bytes, list, store])
def test_a_memoryview_is_its_array(use):
    out = np.zeros(4)
    view = memoryview(out)
    with pytest.raises(lw.LaunchError, match="recorded but not run"), lw.graph():
        double[4](np.ones(4), out)
        use(view)


def start(thread):
    thread.start()
    thread.join()


HANDING_OVER = {
    "argument": lambda pool, work, x: start(threading.Thread(target=work, args=[x])),
    "closure": lambda pool, work, x: start(threading.Thread(target=lambda: work(x))),
    "timer": lambda pool, work, x: start(threading.Timer(0, work, [x])),
    "submit": lambda pool, work, x: pool.submit(work, x).result(),
    "method": lambda pool, work, x: pool.submit(work, pool.submit(x.sum).result()).result(),
    "partial": lambda pool, work, x: pool.submit(functools.partial(work, x)).result(),
    "map": lambda pool, work, x: list(pool.map(work, [x])),
    "item": lambda pool, work, x: (lambda d: pool.submit(lambda: work(d["x"])).result())({"x": x}),
    "attribute": lambda pool, work, x: pool.submit(Holder(x).give, work).result(),
    "nested": lambda pool, work, x: pool.submit(lambda p: work(p.first[0]), Pair([x], 0)).result(),
}


class Holder:
    __slots__ = ("array",)

    def __init__(self, array):
        self.array = array

    @property
    def held(self):
        return self.array

    def give(self, work):
        work(self.held)


def store(pointer):
    pointer[3] = 1


@pytest.mark.parametrize("use", [lambda p: p[2], lambda p: p[1:3], store])
def test_a_pointer_from_before_the_block_reaches_only_other_memory(use):
    out, other = np.zeros(4), np.zeros(4)
    pending, free = (each.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for each in (out, other))
    with lw.graph():
        double[2](np.ones(2), out[2:])
        use(free)
        assert pending[1] == 0
    with pytest.raises(lw.LaunchError, match="recorded"), lw.graph():
        double[2](np.ones(2), out[2:])
        use(pending)


@pytest.mark.parametrize("name", HANDING_OVER)
@pytest.mark.parametrize("is_pending", [False, True])
def test_another_thread_may_be_given_only_other_arrays(library, name, is_pending):
    out, sums = library.zeros(4), []
    used = out if is_pending else library.ones(4)
    refusal = pytest.raises(lw.LaunchError, match=r"test_graph_block.py(.|\n)*another thread")
    with ThreadPoolExecutor(1) as pool:
        with refusal if is_pending else contextlib.nullcontext(), lw.graph():
            double[4](library.ones(4), out)
            HANDING_OVER[name](pool, lambda x: sums.append(x.sum()), used)
    assert sums == ([] if is_pending else [4])


def test_nor_a_recorded_tensor():
    out = lw.zeros(4)
    with pytest.raises(lw.LaunchError, match="another thread"), lw.graph():
        double[4](lw.ones(4), out)
        start(threading.Thread(target=lambda: out.numpy()))


class Trainer:
    def __init__(self):
        self.out, self.batches, self.steps = np.zeros(4), queue.Queue(1), 0

    def load(self):
        for batch in range(3):
            self.batches.put(batch)


def test_ordinary_code_is_accepted_beside_a_thread_that_could_reach_the_arrays():
    trainer, log = Trainer(), logging.Logger("graph")
    log.addHandler(logging.StreamHandler(text := io.StringIO()))
    loader = threading.Thread(target=trainer.load, daemon=True)
    with lw.graph() as graph:
        double[4](np.ones(4), trainer.out)
        loader.start()
        trainer.steps += trainer.batches.qsize() < 2
        log.warning("%d %d", ctypes.c_int(3).value, ctypes.sizeof(ctypes.c_float))
        np.random.default_rng(0).normal(size=3)
        queue.SimpleQueue().put(trainer.out)
        batches = [trainer.batches.get() for _ in range(3)]
        loader.join()
    graph.run()
    assert (batches, text.getvalue(), trainer.out.tolist()) == ([0, 1, 2], "3 4\n", [2] * 4)


def test_a_library_finishes_its_call_before_its_read_is_refused():
    out, steps = np.zeros(1), []
    scope = {"__name__": "library"}
    source = "def read(x, lock):\n    lock.acquire()\n    x.sum()\n    lock.release()"
    exec(compile(source, "site-packages/library.py", "exec"), scope)
    lock = threading.Lock()
    with pytest.raises(lw.LaunchError, match=r"scope\[.read.\]"), lw.graph():
        double[1](np.ones(1), out)
        scope["read"](out, lock)
        steps.append(1)
    assert not lock.locked() and not steps


def test_so_does_one_that_calls_back():
    out, seen = np.zeros(1), []
    with pytest.raises(lw.LaunchError, match="recorded but not run"), lw.graph():
        double[1](np.ones(1), out)
        heapq.nsmallest(2, range(3), key=lambda each: (out.sum(), seen.append(each)))
    assert seen == [0, 1, 2]


def test_a_refusal_leaves_a_with_statement_by_its_exit():
    out, lock, steps = np.zeros(4), threading.Lock(), []

    def total():
        with lock:
            return out.sum()

    with pytest.raises(lw.LaunchError, match="recorded but not run"), lw.graph():
        double[4](np.ones(4), out)
        steps.append(total())
    assert not lock.locked() and not steps


def test_a_function_under_errstate_is_watched_as_any_other():
    quietly, out = np.errstate(all="ignore"), np.zeros(4)
    with lw.graph() as graph:
        double[4](np.ones(4), out)
        quietly(lambda x: double[4](x, x))(out)
    graph.run()
    assert out.tolist() == [4] * 4


@pytest.mark.parametrize(
    "use",
    [
        lambda address: ctypes.string_at(address, 8),
        lambda address: ctypes.c_double.from_address(address).value,
        lambda address: ctypes.memset(address, 0, 8),
    ],
)
def test_a_raw_pointer_into_a_recorded_array_is_refused(use):
    out = np.zeros(1 << 23)  # It is large, to lie high in memory.
    address = out.ctypes.data
    with pytest.raises(lw.LaunchError, match="raw memory"), lw.graph():
        double[4](np.ones(4), out)
        use(address)


@pytest.mark.parametrize(
    ("name", "take"),
    [
        ("numpy", lambda out: out.ctypes),
        ("numpy", lambda out: out[1:].__array_interface__),
        ("numpy", lambda out: getattr(out, "__array_struct__", None)),
        ("numpy", memoryview),
        ("torch", lambda out: out.data.data_ptr()),
        ("torch", lambda out: list(map(type(out).data_ptr, [out]))),
        ("torch", lambda out: out.untyped_storage()),
    ],
)
def test_so_is_taking_the_address_of_one(name, take):
    library = np if name == "numpy" else optional.require("torch")
    out = library.zeros(4)
    with lw.graph():
        take(out)
    with pytest.raises(lw.LaunchError, match="recorded but not run"), lw.graph():
        double[4](library.ones(4), out)
        take(out)


def test_so_is_an_older_address_that_native_code_is_given():
    out, other = np.zeros(1 << 23), np.zeros(1 << 23)  # They are large, to lie high in memory.
    inside, outside = out.ctypes.data + 8, other.ctypes.data
    with pytest.raises(lw.LaunchError, match=r"inside(.|\n)*raw memory"), lw.graph():
        double[4](np.ones(4), out)
        struct.pack("P", outside)
        struct.pack("P", inside)


def test_a_refusal_stands_although_the_block_catches_it():
    out = np.zeros(4)
    with pytest.raises(lw.LaunchError, match="recorded but not run"), lw.graph() as graph:
        double[4](np.ones(4), out)
        with contextlib.suppress(lw.LaunchError):
            out.sum()
    assert len(graph) == 0


def test_an_object_is_asked_nothing_while_it_is_being_made():
    class Proxy:
        def __init__(self, inner):
            object.__setattr__(self, "inner", inner)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    with lw.graph():
        assert Proxy(2.5).real == 2.5


def test_a_debugger_that_starts_in_a_block_gets_its_lines():
    events = []

    def set_trace():
        sys._getframe(1).f_trace = note
        sys.settrace(lambda *_: None)

    def note(frame, event, argument):
        events.append(event)
        return note

    before = sys.gettrace()
    try:
        with lw.graph():
            set_trace()
            double[4](np.ones(4), np.zeros(4))
    finally:
        sys.settrace(before)
    assert set(events) == {"line"}


def test_a_block_in_a_context_manager_is_watched_and_leaves_no_trace_function():
    @contextlib.contextmanager
    def recording():
        with lw.graph() as graph:
            yield graph

    before, out = sys.gettrace(), np.zeros(4)
    with pytest.raises(lw.LaunchError, match="recorded but not run"), recording():
        double[4](np.ones(4), out)
        out.sum()
    assert sys.gettrace() is before
