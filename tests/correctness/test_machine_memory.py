"""The back end's masked accesses, atomics and moves between lanes."""

import ctypes
import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise import _core
from machine_ir import (
    ATOMICS,
    DTYPES,
    FLOATS,
    Compiled,
    access_task,
    atomic_task,
    map_task,
    native_lanes,
    task,
    vector,
)

NUMBERS = [element for element in DTYPES if element != "bool"]


def before_unmapped_page(values):
    """A copy whose last byte is the last that may be touched."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[mmap.PAGESIZE - values.nbytes : mmap.PAGESIZE].view(values.dtype)
    copy[:] = values
    return copy


@pytest.mark.parametrize("element", ["bool", "u8", "f16", "f32", "i64"])
@pytest.mark.parametrize("lanes", [1, 2, "native", 64])
def test_a_masked_off_lane_touches_nothing(cpu, element, lanes):
    lanes = native_lanes(cpu) if lanes == "native" else lanes
    size, padded, dtype = 273, 384, DTYPES[element]
    generator = np.random.default_rng(0)
    mask = generator.random(padded) < 0.5
    mask[:64], mask[64:128], mask[size - 1], mask[size:] = True, False, True, False
    whole = mask.reshape(-1, lanes).all(axis=1).repeat(lanes)
    index = np.where(mask, generator.integers(0, size, padded), 2**55)
    data = generator.integers(0, 2 if element == "bool" else 100, size).astype(dtype)
    loaded, gathered, chunks = np.zeros((3, padded), dtype)
    stored, scattered, stored_chunks = (before_unmapped_page(np.zeros_like(data)) for _ in range(3))

    run = Compiled(access_task(element, lanes), cpu)
    source = before_unmapped_page(data)
    run(mask, index, source, loaded, gathered, chunks, stored, scattered, stored_chunks)

    assert_array_equal(loaded, np.where(mask, np.resize(data, padded), 1))
    assert_array_equal(gathered, np.where(mask, data[index % size], 1))
    assert_array_equal(chunks, np.where(whole, np.resize(data, padded), 1))
    assert_array_equal(stored, np.where(mask[:size], data, 0))
    assert_array_equal(stored_chunks, np.where(whole[:size], data, 0))
    last_writers = np.zeros_like(data)
    for lane in np.flatnonzero(mask):
        last_writers[index[lane]] = data[lane]
    assert_array_equal(scattered, last_writers)


@pytest.mark.parametrize("element", ["u8", "f16", "f32", "f64"])
def test_a_kernel_stops_at_the_end_of_its_tensors(cpu, element):
    @lw.kernel
    def by_programs(X, Out):
        Out[lw.program_id(0)] = X[lw.program_id(0)] + 1

    @lw.kernel
    def by_block(X, Out):
        lanes = lw.arange(64)
        lw.store(Out + lanes, lw.load(X + lanes, mask=lanes < X.size) + 1, mask=lanes < X.size)

    x = before_unmapped_page(np.arange(17, dtype=DTYPES[element]))
    for launch in (by_programs[17], by_block[1]):
        out = before_unmapped_page(np.zeros_like(x))
        launch(x, out)
        assert_array_equal(out, x + 1)


def test_a_strided_load_of_a_few_lanes_stops_at_the_end_of_its_tensor(cpu):
    @lw.kernel(bounds="zero")
    def every_third(X, Out):
        program = lw.program_id(0)
        for j in range(5):
            Out[5 * program + j] = X[5 * program + 3 * j]

    x, out = before_unmapped_page(np.arange(413.0)), np.zeros((80, 5))
    every_third[80](x, out)
    assert_array_equal(out, 5 * np.arange(80)[:, None] + 3 * np.arange(5))


def test_any_byte_but_zero_is_true(cpu):
    bytes_, out = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)
    Compiled(map_task("bool", native_lanes(cpu), [("bool", "and %a, %b")]), cpu)(
        bytes_, bytes_, out
    )
    assert_array_equal(out, bytes_ != 0)


@pytest.mark.parametrize("element", NUMBERS)
@pytest.mark.parametrize("in_array", [False, True], ids=["tensor", "array"])
def test_atomics_give_the_old_element(cpu, element, in_array):
    dtype = DTYPES[element]
    values, mask = np.array([2, 9, 5, 1], dtype), np.array([True, False, True, True])
    cells, seen = np.full(8, 3, dtype), np.zeros((4, len(ATOMICS)), dtype)
    Compiled(atomic_task(element, in_array), cpu)(values, mask, cells, seen)
    assert cells.tolist() == [11, 5, 1, 1, 2, 11, 5, 1]
    assert seen.tolist() == [[3, 3, 3, 3, 3], [9, 9, 9, 9, 9], [5, 3, 2, 2, 2], [10, 5, 2, 5, 2]]


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_a_nan_wins_an_atomic_max_or_min(cpu, element):
    dtype = DTYPES[element]
    values, cells = np.array([1, np.nan, 7], dtype), np.full(8, 3, dtype)
    Compiled(atomic_task(element, False), cpu)(values, np.ones(3, bool), cells, np.zeros(15, dtype))
    assert np.isnan(cells.astype(float)).tolist() == [1, 1, 1, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("element", ["i32", "f32"])
def test_atomics_lose_no_update_among_cpu_threads(cpu, element):
    dtype, count, threads = DTYPES[element], 20_000, 4
    run, cells = Compiled(atomic_task(element, False), cpu), np.zeros(8, dtype)
    seen = np.zeros((threads, count, len(ATOMICS)), dtype)
    with ThreadPoolExecutor(threads) as pool:
        list(
            pool.map(lambda own: run(np.ones(count, dtype), np.ones(count, bool), cells, own), seen)
        )
    assert cells[0] == cells[len(ATOMICS)] == threads * count
    assert_array_equal(np.sort(seen[..., 0], axis=None), np.arange(threads * count))


@pytest.mark.parametrize("lanes", [1, 2, 8, 16, 64])
@pytest.mark.parametrize("element", ["f32", "i32", "f64"])
def test_permute_reads_the_low_bits_of_its_indices(cpu, element, lanes):
    entries = native_lanes(cpu) * 4 // DTYPES[element].itemsize
    body = f"""
        %table: {element}x{entries} = load %Table, bool 1, {element}x{entries} 0, i64 0
        %index: {vector("i32", lanes)} = load %Index, bool 1, {vector("i32", lanes)} 0, i64 0
        %found: {vector(element, lanes)} = permute %table, %index
        store %Out, bool 1, %found, i64 0
    """
    table = np.arange(entries, dtype=DTYPES[element]) * 3 + 1
    index = np.random.default_rng(0).integers(-99, 99, lanes, np.int32)
    out = np.zeros(lanes, table.dtype)
    Compiled(task(body, Table=element, Index="i32", Out=element), cpu)(table, index, out)
    assert_array_equal(out, table[index % entries])


@pytest.mark.parametrize("lanes", [1, 2, 4, 16, 64])
@pytest.mark.parametrize("element", FLOATS)
def test_scale_takes_any_number_of_lanes(element, lanes):
    if not _core.named_cpu_target("avx512").runs_on_host():
        pytest.skip("this CPU lacks avx512")
    a, b = np.random.default_rng(0).uniform(-9, 9, (2, 64)).astype(FLOATS[element])
    out = np.zeros_like(a)
    Compiled(map_task(element, lanes, [(element, "scale %a, %b")]), "avx512")(a, b, out)
    assert_array_equal(out, np.ldexp(a, np.floor(b).astype(int)))


@pytest.mark.parametrize("threshold", [-1, 0, 1, 2])
def test_lanes_are_found_extracted_and_shuffled(cpu, threshold):
    body = """
        %table: buffer<i64> = table [10, 20, 30, 40]
        %listed: i64x4 = lanes [5, -1, 7, 9]
        %counting: i64x4 = iota
        %thresholds: i64x4 = splat %threshold
        %above: boolx4 = lt %thresholds, %counting
        %first: i64 = first_lane %above
        %holds: bool = extract %above, %first
        %number: i64 = extract %listed, %first
        %entry: i64 = load %table, bool 1, i64 0, %first
        %pair: i64x2 = shuffle %thresholds, %listed [5, 3]
        store %Out, %holds, %number, i64 0
        store %Out, bool 1, %entry, i64 1
        store %Out, bool 1, %pair, i64 2
    """
    out, first = np.zeros(4, np.int64), threshold + 1
    Compiled(task(body, Out="i64", threshold="i64"), cpu)(out, threshold)
    assert out.tolist() == [[5, -1, 7, 9][first], [10, 20, 30, 40][first], -1, threshold]


def test_arrays_past_the_scratch_limit_are_refused():
    body = """
        %array: buffer<f64> = local_array [200000000] "array"
        %element: f64 = load %array, bool 1, f64 0, %at
        store %Out, bool 1, %element, i64 0
    """
    with pytest.raises(lw.CompileError, match="need more than 1024 MiB"):
        _core.emit_task(task(body, Out="f64", at="i64"), "sse")
