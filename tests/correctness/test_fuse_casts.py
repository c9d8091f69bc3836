"""In a fused function, numbers are cast, compared and refused as in the array's own library."""

import operator

import numpy as np
import pytest

import lanewise as lw
import optional

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast")

INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()
LARGE = [300.7, -1.5, -0.5, 60000, -60000]
HUGE = [3e9, -3e9, 1e19, -1e19, 1e30, np.nan, np.inf, -np.inf]


@pytest.fixture(params=["numpy", "torch"])
def lift(request):
    return np.asarray if request.param == "numpy" else optional.require("torch").from_numpy


def assign(out, x):
    out[...] = x


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_cast_wraps(lift, source, dtype):
    # Past its range, the libraries' own UInt32 depends on the element's position.
    x = np.array(LARGE + HUGE * (dtype != "uint32")).astype(source)
    expected, got = (lift(np.zeros(len(x), dtype)) for _ in range(2))
    assign(expected, lift(x))
    lw.fuse(assign)(got, lift(x))
    assert got.tolist() == expected.tolist()
    assert lw.fuse(lambda x: x.astype(dtype))(lift(x)).tolist() == expected.tolist()


def test_lanewises_own_cast_saturates():
    x = np.array([300.7, -1.5], np.float32)
    assert lw.fuse(lambda x: lw.astype(x, lw.UInt8))(x).tolist() == [255, 0]
    assert lw.fuse(lambda x: x.astype(lw.UInt8))(lw.tensor(x)).numpy().tolist() == [255, 0]


def put_constant(out, x, value):
    out[0] = value


def put_argument(out, x, value: float):
    out[0] = value


def put_total(out, x, value):
    out[0] = x.sum()


def outcome(function, out, *arguments):
    try:
        function(out, *arguments)
    except (OverflowError, ValueError, RuntimeError) as error:
        return type(error), out.tolist()
    return out.tolist()


@pytest.mark.parametrize("put", [put_constant, put_argument, put_total])
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_a_number_that_is_assigned_must_fit_where_the_library_says_so(lift, put, dtype):
    fused = lw.fuse(put)
    for value in (3.5, 255.5, 300.5, -1.5, 1e12, np.nan, 7.0):
        plain, got = (
            outcome(each, lift(np.ones(2, dtype)), lift(np.array([value])), value)
            for each in (put, fused)
        )
        assert got == plain, value


@pytest.mark.filterwarnings("default")
def test_a_number_that_does_not_fit_stops_only_later_writes():
    @lw.fuse
    def flush(out, pending):
        out[1] = 7
        out[0] = pending.sum()
        pending[:] = 0

    out, pending = np.ones(2, np.int8), np.array([100.0, 200.0])
    with np.errstate(all="ignore"), pytest.raises(OverflowError, match="does not fit"):
        flush(out, pending)
    assert (out.tolist(), pending.tolist()) == ([1, 7], [100, 200])


def test_a_chunks_loop_may_divide_integers():
    torch = optional.require("torch")

    @lw.fuse
    def divide(out, x, y):
        for start, size in lw.chunks(0, x.shape[0]):
            out[start : start + size] = (x[start:] // y[start:]).sum() % (start + 100)

    out, x = torch.zeros(3, dtype=torch.int64), torch.tensor([8, 6, 4])
    divide(out, x, torch.tensor([2, 2, 2]))
    assert out.tolist() == [9, 5, 2]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(out, x, torch.tensor([1, 1, 0]))
    assert out.tolist() == [9, 5, 2]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        lw.fuse(operator.floordiv)(x.to(torch.uint8), torch.tensor(256))


def put_integer(out, x):
    out[0] = x[0]


def test_so_must_numpys_integer():
    for value in (-128, 127, 128, 300):
        plain, got = (
            outcome(each, np.ones(2, np.int8), np.array([value]))
            for each in (put_integer, lw.fuse(put_integer))
        )
        assert got == plain


@pytest.mark.filterwarnings("default")
def test_a_chunks_loop_may_assign_a_number():
    @lw.fuse
    def totals(out, x):
        for start, size in lw.chunks(0, x.shape[0]):
            out[start : start + size] = x[start : start + size].sum()

    out = np.zeros(3, np.int32)
    with np.errstate(all="ignore"):
        totals(out, np.array([1.5, 2.5, 3.5]))
    assert out.tolist() == [1, 2, 3]


def test_a_sum_casts_its_terms_so(lift):
    x = lift(np.array([300.7, -1.5, 2.5]))
    dtype = lift(np.zeros(1, np.uint8)).dtype
    assert lw.fuse(lambda x: x.sum(dtype=dtype))(x) == x.sum(dtype=dtype) == 45


def test_a_scalar_that_is_cast_stays_a_scalar():
    assert type(lw.fuse(lambda x: x.sum().astype(np.uint8))(np.ones(3))) is np.uint8


def test_jax_saturates_beside_numpy():
    x = np.array([300.7, -1.5], np.float32)
    theirs = optional.require("jax").numpy.asarray(x)
    casts = lw.fuse(lambda a, b: [each.astype("uint8") for each in (a, b, a * 1, a + 0 * b)])
    assert [each.tolist() for each in casts(x, theirs)] == [[44, 255], [255, 0]] * 2
    for meet in (lambda a, b: a * (b != 0), lambda a, b: a + 0 * b.astype("int32")):
        cast = lw.fuse(lambda a, b, meet=meet: meet(a, b).astype("uint8"))
        assert cast(x, theirs).tolist() == [255, 0]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int32", "float16"])
def test_a_comparison_takes_the_librarys_dtype(lift, dtype):
    def compare(x, wide, count: int):
        others = (-1, 256, 2049, 1.0001, count, x.shape[0] * 64, wide[0], wide.sum() * 1.0001)
        return [(x < other, other == x) for other in others]

    arguments = lift(np.array([0, 1, 100, 2048]).astype(dtype)), lift(np.array([257, -256])), 356
    plain, got = (each(*arguments) for each in (compare, lw.fuse(compare)))
    assert np.array(got).tolist() == np.array(plain).tolist()


def test_so_does_a_division_by_numpys_scalar(lift):
    x = lift(np.array([1, 2], np.int32))
    assert lw.fuse(operator.truediv)(x, np.int64(3)).dtype == (x / np.int64(3)).dtype


def test_so_does_the_truth_of_bytes(lift):
    def negate(x):
        return ~x.any(), ~x.all(0)

    x = lift(np.array([0, 2], np.uint8))
    assert list(map(int, lw.fuse(negate)(x))) == list(map(int, negate(x)))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std"])
def test_no_axes_would_mean_every_axis_to_pytorch(name):
    x = optional.require("torch").ones(2, 2)
    for reduce in (lambda x: getattr(x, name)(()), lambda x: getattr(x, name)(axis=())):
        with pytest.raises(lw.CompileError, match="an empty `dim`"):
            lw.fuse(reduce)(x)


def test_so_does_the_square_of_a_mask(lift):
    mask = lift(np.array([True, False]))
    assert lw.fuse(lambda x: x**2)(mask).dtype == (mask**2).dtype
    assert lw.fuse(lambda x: x ** x.shape[0])(mask).dtype == (mask**2).dtype


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("name", ["floordiv", "mod", "pow", "ifloordiv", "imod", "ipow"])
def test_integers_raise_where_their_library_does(lift, name):
    operation = getattr(operator, name)

    def by_array(out, y, number: int):
        out[...] = operation(out, y)

    def by_number(out, y, number: int):
        out[...] = operation(out, number)

    def of_number(out, y, number: int):
        out[...] = operation(7, y)

    for plain in (by_array, by_number, of_number):
        fused = lw.fuse(plain)
        for number in (2, 0, -1):
            expected, got = (
                outcome(each, lift(np.array([5, -1])), lift(np.array([number, 3])), number)
                for each in (plain, fused)
            )
            assert got == expected, (plain, number)


@pytest.mark.parametrize("other", [[1, 2], (0.5, 2), range(2), np.float64(0.1), np.int8(3)])
def test_an_update_in_place_takes_what_numpy_does(other):
    def add(x, other):
        x += other

    plain, got = np.ones(2, np.float32), np.ones(2, np.float32)
    add(plain, other)
    lw.fuse(add)(got, other)
    assert got.tolist() == plain.tolist()


def test_an_update_that_would_write_nothing_is_refused():
    class Reflecting:
        def __radd__(self, array):
            return array + 1

    with pytest.raises(lw.CompileError, match="in place with a Reflecting"):
        lw.fuse(lambda x: operator.iadd(x, Reflecting()))(np.ones(2))
    with pytest.raises(lw.CompileError, match="from_numpy"):
        lw.fuse(operator.iadd)(optional.require("torch").ones(2), np.ones(2))


def test_numpy_stores_no_signed_result_in_unsigned_elements():
    x = np.ones(2, np.uint8)
    for add in (operator.iadd, lw.fuse(operator.iadd)):
        with pytest.raises(TypeError):
            add(x, np.array([300, 1]))
    assert x.tolist() == [1, 1]


def test_pytorch_divides_in_place_by_numpys_zero_as_by_any():
    x = optional.require("torch").tensor([5, 6])
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        lw.fuse(operator.ifloordiv)(x, np.int64(0))
    assert x.tolist() == [5, 6]


@pytest.mark.parametrize("name", ["mean", "var", "std"])
def test_pytorchs_methods_take_their_axis_once(name):
    x = optional.require("torch").ones(2, 3)
    for reduce in (
        lambda x: getattr(x, name)(0, axis=1),
        lambda x: getattr(x, name)(axis=0, dim=1),
    ):
        with pytest.raises(TypeError, match="both are given"):
            lw.fuse(reduce)(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x / 2,
        lambda x, y: (x * 2**29).sum(),
        lambda x, y: x.mean() + x.argmax(),
        lambda x, y: y * 2**29 * x,
        lambda x, y: operator.iadd(x, 0.5) + x,
        lambda x, y: (x > 1).sum() * np.float64(2),
    ],
)
def test_jax_keeps_its_result_types(function):
    x, y = optional.require("jax").numpy.arange(4), np.arange(4)
    result, expected = lw.fuse(function)(x, y), function(x, y)
    assert result.dtype == expected.dtype
    assert result.numpy().tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numpy_makes_a_half_of_a_number_before_it_meets_one():
    x = np.array([0.1, 60000], np.float16)
    for function in (lambda x: x * 1e5, lambda x: x * 1e-8):
        assert lw.fuse(function)(x).tolist() == function(x).tolist()


def test_jax_carries_a_total_through_chunks_and_changes_no_other_name():
    @lw.fuse
    def add_up(x):
        total = x[0] * 1
        first = total[:1]
        for start, rows in lw.chunks(0, x.shape[0], sizes=[2]):
            total += x[start : start + rows].sum(0)
        return total, first

    x = optional.require("jax").numpy.arange(10).reshape(5, 2)
    assert [each.numpy().tolist() for each in add_up(x)] == [[20, 26], [0]]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "uint32", "float16"])
def test_jax_compares_in_the_dtype_of_a_product(dtype):
    def compare(x, wide):
        return [(x < other, other == x) for other in (300, -1, 200, 2049, 5.0001, wide)]

    jnp = optional.require("jax").numpy
    arguments = jnp.array([5, 44, 100], dtype), jnp.array([3_000_000_000], "uint32")
    plain, got = (each(*arguments) for each in (compare, lw.fuse(compare)))
    assert np.array(got).tolist() == np.array(plain).tolist()


def test_jaxs_artefacts_of_integers_are_refused():
    jnp = optional.require("jax").numpy
    for function, bad in [(lambda x: 5 // x, 0), (lambda x: 2**x, 200), (lambda x: 3**x, -1)]:
        fused, good = lw.fuse(function), jnp.array([3, 40])
        assert fused(good).numpy().tolist() == function(good).tolist()
        with pytest.raises(lw.CompileError, match="JAX"):
            fused(jnp.array([3, bad]))


@pytest.mark.parametrize(("wide", "narrow"), [(2, "int8"), (2.0, "float16"), (2.0, "bfloat16")])
def test_a_weak_array_of_jax_never_gives_another_dtype(wide, narrow):
    jnp = optional.require("jax").numpy
    x, weak = jnp.ones(3, narrow), jnp.asarray(wide)
    strong, product = weak.astype(weak.dtype), lw.fuse(lambda a, b: a * b.reshape(1))
    assert product(x, strong).dtype == (x * strong).dtype != (x * weak).dtype
    assert lw.fuse(lambda a, b: (a > 0.5, a * b))(x, strong)[1].dtype == strong.dtype
    calls = [product, lw.fuse(lambda a, _: a * weak), lw.fuse(lambda a, _: (a > 0) * wide * a)]
    for call in calls:
        with pytest.raises(lw.CompileError, match="weak type"):
            call(x, weak)
