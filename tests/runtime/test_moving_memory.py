"""Other libraries can free the memory of a live array. Lanewise never touches it afterwards."""

import mmap
import threading

import numpy as np
import pytest

import lanewise as lw
import optional

# Memory of this size is unmapped when it is freed, so that a stray write would end the process.
LARGE = 1 << 24


@lw.kernel
def fill(X):
    X[lw.program_id(0)] = 7


@lw.kernel
def fill_when_told(X, Flags):
    lw.atomic_add(Flags + 0, 1)
    while lw.atomic_add(Flags + 1, 0) == 0:
        pass
    X[X.size - 1] = 7


@pytest.fixture
def torch():
    return optional.require("torch")


def resize_numpy(array):
    array.resize(4 * array.size, refcheck=False)


def refused(move):
    def attempt(array):
        with pytest.raises((RuntimeError, ValueError), match="resiz"):
            move(array)

    return attempt


# What can be done to a large array while Lanewise uses it, and whether it then sees the write.
MOVES = {
    "resize_": ("torch", refused(lambda a: a.resize_(4 * LARGE).sum()), True),
    "storage": ("torch", refused(lambda a: a.untyped_storage().resize_(0)), True),
    "share_memory_": ("torch", lambda a: a.share_memory_(), False),
    "set_": ("torch", lambda a: a.set_(a.clone()), False),
    "data": ("torch", lambda a: setattr(a, "data", a.double()), False),
    "numpy": ("numpy", refused(resize_numpy), True),
}


@pytest.mark.parametrize("how", ["queued", "queued_graph", "thread", "graph_in_thread"])
@pytest.mark.parametrize("move", MOVES)
def test_a_launch_keeps_its_memory_until_it_ends(how, move):
    library, change, is_written = MOVES[move]
    array, flags = optional.require(library).zeros(LARGE), np.zeros(2, np.int32)
    graph = lw.graph().add(fill_when_told[1], array, flags)
    start = {
        "queued": lambda: fill_when_told[1].enqueue(array, flags),
        "queued_graph": graph.enqueue,
        "thread": lambda: fill_when_told[1](array, flags),
        "graph_in_thread": graph.run,
    }[how]
    if "graph" not in how:
        graph.clear()
    thread = threading.Thread(target=start)
    thread.start()
    try:
        while flags[0] == 0:
            thread.join(0.001)
        change(array)
    finally:
        flags[1] = 1
        thread.join()
        lw.sync()
    assert array[LARGE - 1] == (7 if is_written else 0)


@pytest.mark.parametrize("move", MOVES)
def test_a_tensor_keeps_the_memory_that_it_shares(move):
    library, change, is_written = MOVES[move]
    array = optional.require(library).zeros(LARGE)
    shared = lw.from_dlpack(array[1:])
    elements = shared.numpy()
    change(array)
    elements[-1] = 7
    assert array[LARGE - 1] == (7 if is_written else 0)


def test_a_tensor_that_pytorch_has_left_behind_says_so(torch):
    array = torch.zeros(8)
    shared = lw.from_dlpack(array)
    graph = lw.graph().add(fill[8], shared)
    array.share_memory_()
    assign = shared.__setitem__
    uses = [lambda: assign(..., 7), lambda: assign(0, [7]), lambda: fill[8](shared)]
    for use in (*uses, shared.numpy, shared.sum, graph.run):
        with pytest.raises(lw.LaunchError, match="PyTorch has moved the storage"):
            use()
    lw.from_dlpack(array)[...] = 7
    assert array.is_shared() and array.tolist() == [7] * 8


def test_a_numpy_view_of_a_pytorch_tensor_keeps_its_memory_too(torch):
    array = torch.zeros(LARGE)
    shared = lw.from_dlpack(array.numpy())
    array.share_memory_()
    shared[...] = 7
    assert shared[-1].item() == 7


def test_an_array_can_be_resized_again_once_lanewise_has_let_go(torch):
    array, other = torch.zeros(8), np.zeros(8)
    first, second, third = lw.from_dlpack(array), lw.from_dlpack(array[2:]), lw.from_dlpack(other)
    fill[8].enqueue(array)
    lw.sync()
    del first
    refused(lambda a: a.untyped_storage().resize_(0))(array)
    del second, third
    resize_numpy(other)
    assert array.resize_(LARGE)[:8].tolist() == [7] * 8


def test_a_memory_map_stays_open_while_it_is_shared():
    memory = mmap.mmap(-1, 4096)
    shared = lw.from_dlpack(np.ndarray(8, np.float32, memory))
    with pytest.raises(BufferError):
        memory.close()
    del shared
    memory.close()


def test_a_graph_does_not_write_a_result_whose_storage_has_moved(torch):
    with lw.graph() as graph:
        result = lw.exp(torch.zeros(LARGE))
    result.resize_(2 * LARGE)
    with pytest.raises(lw.LaunchError, match="resized or given other storage"):
        graph.run()


@pytest.mark.parametrize("size", [0, 16])
def test_a_tensor_whose_storage_has_shrunk_is_refused(torch, size):
    array = torch.zeros(LARGE)[4:]
    graph = lw.graph().add(fill[8], array)
    array.untyped_storage().resize_(size)
    uses = [fill[8], fill[8].enqueue, lw.exp, lw.tensor, lw.from_dlpack, lambda _: graph.run()]
    for use in uses:
        with pytest.raises(lw.LaunchError, match=r"outside its memory|no storage"):
            use(array)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_array_that_moves_while_a_launch_is_prepared_is_refused(library):
    array = optional.require(library).zeros(LARGE)

    def grid(meta):
        array.resize(8, refcheck=False) if library == "numpy" else array.resize_(2 * LARGE)
        return LARGE

    @lw.autotune([lw.Config({"value": 7})], key=[])
    @lw.kernel
    def tuned(X, value: lw.constexpr):
        X[lw.program_id(0)] = value

    with pytest.raises(lw.LaunchError, match="outside its memory"):
        tuned[grid](array)
