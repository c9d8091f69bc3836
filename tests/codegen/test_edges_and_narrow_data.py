"""Edges, tiles and bytes that lie apart run without gathers, and give NumPy's results."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import lanewise as lw


def position(axis):
    return lw.program_id(axis) * lw.group_size(axis) + lw.local_id(axis)


def random_bytes(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def launch(kernel, grid, block, *arguments):
    """Gives the report."""
    kernel[grid, block](*arguments)
    return kernel[grid, block].compile(*arguments).explain()


@lw.kernel
def erode(In, Out, width: int, radius: int):
    x, y = position(0), position(1)
    if x < width:
        least = 255
        for column in range(max(x - radius, 0), min(x + radius + 1, width)):
            least = min(least, In[y * width + column])
        Out[y * width + x] = least


@pytest.mark.parametrize("radius", [0, 1, 3, 40, 10**9])
def test_a_window_with_clamped_ends_needs_no_gather(cpu, radius):
    image = random_bytes(4, 150)
    out = np.zeros_like(image)
    report = launch(erode, (5, 4), (32, 1), image.ravel(), out.ravel(), 150, radius)
    reach = min(radius, 150)
    padded = np.pad(image, ((0, 0), (reach, reach)), constant_values=255)
    assert_array_equal(out, sliding_window_view(padded, 2 * reach + 1, axis=1).min(axis=2))
    assert "gathered" not in report


@lw.kernel
def decayed_mean(In, Out, n: int):
    i = position(0)
    if i < n:
        total, weight, count = 0.0, 1.0, 0
        for k in range(max(i - 2, 0), min(i + 3, n)):
            total += weight * In[k]
            weight *= 0.5
            count += 1
        Out[i] = total / count


def test_such_a_window_carries_values_that_only_count_its_steps(cpu):
    x, out = np.arange(200, dtype=np.float32), np.zeros(200, np.float32)
    report = launch(decayed_mean, (7,), (32,), x, out, 200)
    windows = [x[max(i - 2, 0) : i + 3] for i in range(200)]
    expected = [np.mean(each * 0.5 ** np.arange(len(each))) for each in windows]
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    assert "gathered" not in report


@lw.kernel
def tiled_sum(In, Out, width: int, height: int, gain: lw.constexpr):
    tile = lw.shared_memory(18 * 18, dtype=lw.Int32)
    tx, ty = lw.local_id(0), lw.local_id(1)
    left, top = lw.program_id(0) * 16, lw.program_id(1) * 16
    for i in range(ty * 16 + tx, 18 * 18, 256):
        row = min(max(top + i // 18 - 1, 0), height - 1)
        column = min(max(left + i % 18 - 1, 0), width - 1)
        tile[i] = In[row * width + column] * gain
    lw.barrier()
    if left + tx < width and top + ty < height:
        Out[(top + ty) * width + left + tx] = tile[ty * 18 + tx] + tile[(ty + 2) * 18 + tx + 2]


@pytest.mark.parametrize("shape", [(1, 1), (16, 16), (33, 49), (50, 64)])
@pytest.mark.parametrize(
    ("gain", "remark"), [(1, "tile only holds a copy"), (2, "programs away from the edges")]
)
def test_a_tile_is_read_through_or_else_filled_without_clamps(cpu, shape, gain, remark):
    image = random_bytes(*shape).astype(np.int32)
    out = np.zeros_like(image)
    grid = -(-shape[1] // 16), -(-shape[0] // 16)
    report = launch(tiled_sum, grid, (16, 16), image.ravel(), out.ravel(), *shape[::-1], gain)
    padded = np.pad(image * gain, 1, mode="edge")
    assert_array_equal(out, padded[:-2, :-2] + padded[2:, 2:])
    assert remark in report


FILLS_THAT_OVERRUN = {
    "a halo that no thread reads": "tile[t] = In[i]\nif t == 0:\n    tile[64] = In[i + 64 + n]",
    "in a while loop": "k = 0\nwhile k * k < 2:\n    tile[t] = In[i + k * n]\n    k += 1",
    "after a while loop": "k = 0\nwhile In[k * n] >= 0:\n    k += 1\ntile[t] = In[i]",
    "loaded outside a branch": "own = In[i * n]\nif n > 0:\n    tile[t] = own",
}


@pytest.mark.parametrize("name", FILLS_THAT_OVERRUN)
def test_a_tile_that_is_read_through_keeps_the_errors_of_its_filling(cpu, name):
    lines = ["tile = lw.shared_memory(65)", "t, i = lw.local_id(0), lw.thread_id(0)"]
    lines += FILLS_THAT_OVERRUN[name].split("\n")
    within = "    " * ("branch" in name)
    lines += [within + "lw.barrier()", within + "Out[i] = tile[min(t + 1, 63)]"]
    kernel = lw.kernel_from_source("\n    ".join(["def kernel(In, Out, n: int):", *lines]))
    with pytest.raises(lw.BoundsError, match="for In"):
        kernel[(4,), (64,)](np.zeros(256, np.float32), np.zeros(256, np.float32), 10**9)


@lw.kernel
def running_sums(Out, n: int):
    for i in range(lw.local_id(0), n, 8):
        Out[i] = (Out[i - 8] if i >= 8 else 0) + i


def test_a_thread_of_a_block_stride_loop_sees_its_own_earlier_store(cpu):
    out = np.zeros(800, np.int32)
    running_sums[(1,), (8,)](out, 800)
    assert_array_equal(out, np.arange(800).reshape(-1, 8).cumsum(axis=0).ravel())


@lw.kernel
def remap(In, Places, Out, n: int):
    i = position(0)
    if i < n:
        for channel in range(3):
            Out[channel * n + i] = In[3 * Places[i] + channel]


@pytest.mark.parametrize("pixels", [1, 2, 100])
def test_gathered_bytes_reach_both_ends_of_their_tensor(cpu, pixels):
    image = random_bytes(pixels, 3)
    places = np.resize(np.arange(pixels, dtype=np.int32)[::-1], 130)
    out = np.zeros((3, 130), np.uint8)
    remap[(3,), (64,)](image.ravel(), places, out.ravel(), 130)
    assert_array_equal(out.T, image[places])


@pytest.mark.parametrize("divisor", [3, 7, 255, 1000, 65535, 2**20 - 1])
@pytest.mark.parametrize("bits", [12, 16, 20])
def test_small_numbers_divide_exactly_by_a_constant(cpu, divisor, bits):
    @lw.kernel
    def divide(Quotients, Remainders):
        i = position(0)
        dividend = Quotients[i] & (2**bits - 1)
        Quotients[i], Remainders[i] = dividend // divisor, dividend % divisor

    dividends = np.arange(2**bits, dtype=np.int32)
    quotients, remainders = dividends.copy(), np.zeros_like(dividends)
    divide[(2**bits // 256,), (256,)](quotients, remainders)
    assert_array_equal([quotients, remainders], divmod(dividends, divisor))


@lw.kernel
def keep_positive(In, Out, Count, n: int):
    i = position(0)
    if i < n and In[i] > 0:
        Out[lw.atomic_add(Count, 1)] = In[i]


def test_lanes_that_share_a_counter_get_places_of_their_own(cpu):
    values = np.random.default_rng(0).permutation(100_000).astype(np.int32) - 30_000
    out, count = np.zeros_like(values), np.zeros(1, np.int32)
    report = launch(keep_positive, (391,), (256,), values, out, count, values.size)
    assert_array_equal(np.sort(out[: count[0]]), np.arange(1, 70_000))
    assert "done once for all lanes" in report


@lw.kernel
def row_sums(In, Out, rows: int, columns: int):
    row = position(0)
    if row < rows:
        total = 0
        for column in range(columns):
            total += In[row * columns + column]
            Out[row * columns + column] = total


@pytest.mark.parametrize("columns", [3, 64, 131])
def test_lanes_that_each_write_a_row_transpose_it(cpu, columns):
    values = random_bytes(200, columns).astype(np.int32)
    out = np.zeros_like(values)
    row_sums[(2,), (128,)](values.ravel(), out.ravel(), 200, columns)
    assert_array_equal(out, values.cumsum(axis=1))


def test_a_small_scalar_is_guessed_until_it_keeps_changing(cpu):
    @lw.kernel
    def stretch(In, Out, n: int, scale: int):
        i = position(0)
        if i < n:
            Out[i] = In[i // scale]

    values, out = np.arange(2**18, dtype=np.int32), np.zeros(2**18, np.int32)
    reports = []
    for scale in range(2, 14):
        reports.append(launch(stretch, (1024,), (256,), values, out, out.size, scale))
        assert_array_equal(out, values // scale)
    assert "compiled for the value 2 of scale" in reports[0]
    assert "compiled for the value" not in reports[-1]
    assert "proved in bounds" in reports[-1]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("start", [-1000, 3, 70_000])
def test_the_lanes_of_a_reduction_start_within_its_range(cpu, dtype, start):
    @lw.kernel
    def extremes(In, Out, n: int):
        least, greatest, total = start, start, start
        for i in range(n):
            least = min(least, In[i])
            greatest = max(greatest, In[i] % 100 - 200)
            total += In[i] & 1
        Out[0], Out[1], Out[2] = least, greatest, total

    values, out = (random_bytes(300) | 4).astype(np.int64), np.zeros(3, np.int64)
    extremes[1](values.astype(dtype), out, 300)
    expected = min(start, values.min()), max(start, (values % 100 - 200).max())
    assert_array_equal(out, [*expected, start + (values & 1).sum()])


@pytest.mark.parametrize("length", [4, 8])
@pytest.mark.parametrize("stride", [-2, 0, 2])
def test_rows_that_overlap_are_stored_in_order(cpu, length, stride):
    @lw.kernel
    def overlap(In, Out, stride: int):
        for i in range(256):
            Out[150 + i // length * stride + i % length] = In[i]

    values, out = np.arange(256, dtype=np.float32), np.zeros(300, np.float32)
    expected = out.copy()
    for i in range(256):
        expected[150 + i // length * stride + i % length] = i
    overlap[1](values, out, stride)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_a_short_table_is_guessed_until_it_grows(cpu, dtype):
    @lw.kernel
    def look_up(Table, Places, Out):
        Out[position(0)] = Table[Places[position(0)]]

    out = np.zeros(2**17, dtype)
    for length in (5, 16, 33, 300):
        table = random_bytes(length).astype(dtype)
        places = np.resize(np.arange(length, dtype=np.int32), out.size)
        look_up[(512,), (256,)](table, places, out)
        assert_array_equal(out, table[places])
        places[777] = length
        with pytest.raises(lw.BoundsError):
            look_up[(512,), (256,)](table, places, out)


def test_an_edge_that_a_loaded_offset_moves_needs_no_masks_within_it(cpu):
    @lw.kernel
    def bands(Offsets, In, Out, n: int):
        i, total = position(0), 0
        for k in range(Offsets.shape[0]):
            column = i + Offsets[k]
            if 0 <= column < n:
                total += In[column]
        Out[i] = total

    n, offsets = 512, np.array([0, -1, 70, -300, 511, 2**63 - 20, -(2**63), 2**62])
    values, out = np.arange(n, dtype=np.int32), np.zeros(n, np.int32)
    assert "no lane passes its edge" in launch(bands, (2,), (256,), offsets, values, out, n)
    columns = np.arange(n) + offsets[:5, None]
    assert_array_equal(out, np.where((columns >= 0) & (columns < n), columns, 0).sum(0))
