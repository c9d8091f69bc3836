"""Triton's language on the alias. These need neither PyTorch nor Triton."""

import collections
import math

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import lanewise as lw
from lanewise.compat import triton
from lanewise.compat.triton import language as tl
from lanewise.compat.triton.tools.tensor_descriptor import TensorDescriptor
from tests.compat import triton_cases

LIMIT = tl.constexpr(3)


@pytest.fixture(params=["sim", "cpu"])
def both(request):
    with lw.device(request.param):
        yield


@pytest.fixture
def evaluate(tmp_path, both):
    """Runs lines in which `x` and `y` are blocks. The last is what it gives, as `dtype`."""

    def run(text, x, y=None, dtype=None, shape=None):
        x, y = np.asarray(x), np.asarray(x if y is None else y)
        out = np.zeros(x.shape if shape is None else shape, dtype or x.dtype)
        *lines, last = text.split("\n")
        body = [
            f"{name} = tl.load({name.upper()} + tl.arange(0, {each.size})).reshape({each.shape})"
            for name, each in (("x", x), ("y", y))
        ]
        body += [*lines, f"tl.store(Out + tl.arange(0, {out.size}).reshape({out.shape}), {last})"]
        source = "\n    ".join(["@triton.jit\ndef kernel(X, Y, Out):", *body]) + "\n"
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        triton_cases.load(triton, source, path)[(1,)](x, y, out)
        return out

    return run


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def test_constexprs_floor_and_assigned_values_truncate(evaluate):
    zero = np.zeros(1, np.int32)
    assert evaluate("-7 // 2 * 10 + -7 % 2", zero) == -39
    assert evaluate("a = -7\na // 2 * 10 + a % 2", zero) == -31
    assert evaluate("a: tl.constexpr = -7\na // 2", zero) == -4


def test_an_int_argument_has_the_first_type_that_holds_it_and_one_is_a_constexpr(capsys):
    @triton.jit(do_not_specialize=["kept"])
    def kernel(n, kept, wide: tl.int64, real):
        tl.static_print(isinstance(n, tl.constexpr) or n.dtype, kept.dtype, wide.dtype, real.dtype)

    for n in (1, 2**31 - 1, 2**31, 2**63):
        kernel[(1,)](n, 1, 1, 0.5)
    assert capsys.readouterr().out.splitlines() == [
        f"{first} int32 int64 fp32" for first in (True, "int32", "int64", "uint64")
    ]


def test_a_float_argument_is_not_weak_and_a_float64_one_keeps_its_digits(both):
    @triton.jit
    def kernel(X, Out, scale, exact: tl.float64):
        tl.store(Out, tl.load(X) * scale)
        tl.store(Out + 1, tl.load(X) * 0.1)
        tl.store(Out + 2, exact)

    x, out = np.array([3], np.float16), np.zeros(3)
    kernel[(1,)](x, out, 0.1, 0.1)
    assert out.tolist() == [np.float32(3) * np.float32(0.1), x[0] * np.float16(0.1), 0.1]


def test_bfloat16_is_rounded_after_each_operation(evaluate):
    x, y = (each.astype(ml_dtypes.bfloat16) for each in floats(2, 64))
    assert (evaluate("x * y + x", x, y, np.float32) == x * y + x).all()


@pytest.mark.usefixtures("special_values")
def test_extremes_ignore_a_nan_unless_told_not_to(evaluate):
    x = np.array([[1, np.nan], [np.nan, np.nan], [-np.inf, np.nan], [-2, -3]], np.float32)
    y = x[:, ::-1].copy()
    same = np.testing.assert_array_equal
    same(evaluate("tl.maximum(x, y)", x, y), np.fmax(x, y))
    same(evaluate("tl.minimum(x, 0.0)", x), np.fmin(x, 0))
    same(evaluate("tl.maximum(x, y, tl.PropagateNan.ALL)", x, y), np.maximum(x, y))
    same(evaluate("tl.max(x, 1)", x, shape=4), np.fmax.reduce(x, 1))
    same(evaluate("tl.min(x, 1)", x, shape=4), np.fmin.reduce(x, 1))
    same(evaluate("tl.argmin(x, 1)", x, shape=4), [0, 0, 0, 1])


def test_floats_of_8_bits_saturate_and_round_to_even(evaluate):
    x = np.concatenate([floats(62) * 10.0 ** (np.arange(62) % 7 - 4), [1e6, -1e6]]).astype("f4")
    kinds = {"e4nv": "e4m3fn", "e5": "e5m2", "e4b8": "e4m3fnuz", "e5b16": "e5m2fnuz"}
    for ours, theirs in kinds.items():
        kind = getattr(ml_dtypes, f"float8_{theirs}")
        most = float(ml_dtypes.finfo(kind).max)
        expected = x.clip(-most, most).astype(kind)
        assert (evaluate(f"x.to(tl.float8{ours})", x) == expected.astype(np.float32)).all()
        bits = evaluate(f"x.to(tl.float8{ours}).to(tl.uint8, bitcast=True)", x, dtype=np.uint8)
        assert (bits == expected.view(np.uint8)).all()


def test_a_cast_can_round_toward_zero(evaluate):
    x = floats(64)
    expected = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
    assert (evaluate("x.to(tl.bfloat16, fp_downcast_rounding='rtz')", x) == expected).all()


SHAPES = [
    ("tl.trans(x)", lambda x, y: x.T),
    ("x.reshape(2, 2, 8).permute(2, 0, 1)", lambda x, y: x.reshape(2, 2, 8).transpose(2, 0, 1)),
    ("tl.join(x, y)", lambda x, y: np.stack([x, y], -1)),
    ("tl.split(x.reshape(4, 4, 2))[1]", lambda x, y: x[:, 1::2]),
    ("tl.interleave(x, y)", lambda x, y: np.stack([x, y], -1).reshape(4, 16)),
    ("tl.cat(x, y, dim=1)", lambda x, y: np.hstack([x, y])),
    ("tl.cat(x.ravel(), y.ravel(), can_reorder=True)", lambda x, y: np.append(x, y)),
    ("tl.flip(x, 0)", lambda x, y: x[::-1]),
    ("tl.expand_dims(x, (0, -1))", lambda x, y: x[None, ..., None]),
    ("tl.gather(x, (y > 0).to(tl.int32), 0)", lambda x, y: np.where(y > 0, x[1], x[0])),
    ("tl.sort(x, descending=True)", lambda x, y: -np.sort(-x)),
    ("tl.topk(x, 2)", lambda x, y: -np.sort(-x)[:, :2]),
    ("tl.cumsum(x, reverse=True)", lambda x, y: x[::-1].cumsum(0)[::-1]),
    ("tl.cumprod(x, 1)", lambda x, y: x.cumprod(1)),
    ("tl.softmax(x, 1)", lambda x, y: scipy.special.softmax(x, 1)),
    ("tl.sum(x, keep_dims=True)", lambda x, y: x.sum(keepdims=True)),
    ("tl.max(x, 1, return_indices=True)[1]", lambda x, y: x.argmax(1)),
    ("tl.dot(x, y.T, tl.full((4, 4), 2, tl.float32))", lambda x, y: x @ y.T + 2),
    ("tl.clamp(x, -0.5, 0.5)", lambda x, y: x.clip(-0.5, 0.5)),
    ("tl.fma(x, y, 2) + tl.sigmoid(x)", lambda x, y: x * y + 2 + scipy.special.expit(x)),
    ("[each * 2 for each in (x, y)][1] if x.shape == [4, 8] else x", lambda x, y: 2 * y),
    ("(x > 0 and y > 0) or not x > -1", lambda x, y: (x > 0) & (y > 0) | (x <= -1)),
    ("tl.math.log1p(x * x) + tl.extra.intel.tanh(y)", lambda x, y: np.log1p(x * x) + np.tanh(y)),
    ("tl.extra.cuda.libdevice.atan2(x, y)", np.arctan2),
    ("tl.extra.libdevice.erfc(3 * x)", lambda x, y: scipy.special.erfc(3.0 * x)),
    ("tl.extra.libdevice.round(tl.floor(x) + 0.5)", lambda x, y: np.floor(x) + (x >= 0)),
    ("tl.extra.libdevice.ldexp(x, 5)", lambda x, y: x * 32),
    (
        "tl.extra.libdevice.popc(x.to(tl.int32, bitcast=True))",
        lambda x, y: np.bitwise_count(x.view("u4")),
    ),
    ("tl.xor_sum(x.to(tl.int16), 0)", lambda x, y: np.bitwise_xor.reduce(x.astype(int))),
    (
        "tl.histogram((x * 2).to(tl.int32).ravel(), 2)",
        lambda x, y: [((x * 2).astype(int) == n).sum() for n in (0, 1)],
    ),
    (
        "tl.inline_asm_elementwise('{.reg .f32 t; mul.f32 t, $1, 0f40000000;"
        " ex2.approx.ftz.f32 $0, t;}', '=r,r', [x], tl.float32, True, 1)",
        lambda x, y: 4**x,
    ),
]


@pytest.mark.parametrize(("text", "reference"), SHAPES, ids=[each[:30] for each, _ in SHAPES])
def test_a_function_gives_what_numpy_does(evaluate, text, reference):
    x, y = floats(2, 4, 8)
    expected = np.asarray(reference(x, y))
    np.testing.assert_allclose(evaluate(text, x, y, shape=expected.shape), expected, 2e-5, 1e-30)


def test_random_numbers_are_those_of_philox(evaluate):
    zero = np.zeros(1, np.uint32)
    # The first of the known answers that come with Random123.
    words = [evaluate(f"tl.randint4x(0, x)[{at}]", zero)[0] for at in range(4)]
    assert words == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    first, second = 0x6627E8D5 / 2**31, (0xFFFFFFFF - 0xE169C58D) / 2**31
    assert evaluate("tl.rand(0, x)", zero, dtype=np.float32) == pytest.approx(first)
    normal = math.sqrt(-2 * math.log(first)) * math.cos(math.tau * second)
    assert evaluate("tl.randn(0, x)", zero, dtype=np.float32) == pytest.approx(normal, 1e-4)


def test_umulhi_gives_the_high_half(evaluate):
    x, y = np.random.default_rng(0).integers(0, 2**64, (2, 8), np.uint64)
    expected = [int(a) * int(b) >> 64 for a, b in zip(x, y, strict=True)]
    assert evaluate("tl.umulhi(x, y)", x, y).tolist() == expected


def test_a_scaled_product_decodes_nibbles_and_exponents(evaluate):
    packed = np.random.default_rng(0).integers(0, 256, (4, 32), np.uint8)
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(4, 64)
    left = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32) * np.repeat([1, 2], 32)
    right = floats(64, 4).astype(ml_dtypes.bfloat16)
    text = "scale = (tl.zeros((4, 2), tl.int32) + 127 + tl.arange(0, 2)).to(tl.uint8)\n"
    text += "tl.dot_scaled(x, scale, 'e2m1', y, None, 'bf16')"
    found = evaluate(text, packed, right, np.float32, (4, 4))
    np.testing.assert_allclose(found, left @ right.astype(np.float32), atol=1e-4)


@triton.jit
def later_if_greater(best, place, value, position):
    if value > best:
        return value, position
    return best, place


@triton.jit
def compose(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def halve_if_even(n):
    return n // 2 if n % 2 == 0 else n


def test_a_combining_function_takes_scalars_and_may_branch(both):
    @triton.jit
    def kernel(X, Places, States, Halves):
        columns = tl.arange(0, 8)
        at = tl.arange(0, 4)[:, None] * 8 + columns
        x = tl.load(X + at)
        _, places = tl.reduce((x, columns.broadcast_to(4, 8)), 1, later_if_greater)
        tl.store(Places + tl.arange(0, 4), places)
        tl.store(States + at, tl.associative_scan((x, x), 0, compose, reverse=True)[1])
        tl.store(Halves + columns, tl.map_elementwise(halve_if_even, columns))

    x, places, states, halves = floats(4, 8), np.zeros(4, int), floats(4, 8), np.zeros(8, int)
    kernel[(1,)](x, places, states, halves)
    expected = x.copy()
    for row in (2, 1, 0):
        expected[row] += expected[row + 1] * x[row]
    assert (places == x.argmax(1)).all() and halves.tolist() == [0, 1, 1, 3, 2, 5, 3, 7]
    np.testing.assert_allclose(states, expected, atol=1e-6)


@triton.jit
def total(values):
    return values[0] + total(values[1:]) if len(values) > 1 else values[0]


def test_control_flow_follows_tritons_rules(both):
    @triton.jit
    def kernel(Out, Absent, n, step):
        if tl.program_id(0) > 0:
            return
        if Absent is not None:
            tl.store(Absent, undefined)  # noqa: F821
        a, b, c = 0, 0, 0
        for i in range(n, 0, -2):
            a += i
        for i in range(n, 6, step):
            b += i
        for i in tl.static_range(LIMIT):
            c += tl.sum(tl.arange(0, 2 << i))
        while n < 100:  # It was given as 1, and so began as a constexpr.
            n *= 3
        tl.store(Out + tl.arange(0, 4), tl.cat(tl.join(a, b), tl.join(c, total((n, n, 1)))))

    out = np.zeros(4, int)
    kernel[(2,)](out, None, 5, 2)
    assert out.tolist() == [9, 5, 35, 271]
    kernel[(2,)](out, None, 1, 2)
    assert out.tolist() == [1, 9, 35, 487]


def test_atomics_give_the_old_value_and_count_every_lane(both):
    @triton.jit
    def kernel(Sums, Bits, Old, Most):
        at = tl.arange(0, 8)
        tl.atomic_add(Sums + at % 2, 1.5, mask=at < 7, sem="relaxed")
        tl.atomic_max(Most, -tl.program_id(0) - 0.5)
        bit = 1 << at + 8 * tl.program_id(0)
        tl.store(Old + 8 * tl.program_id(0) + at, tl.atomic_or(Bits + at * 0, bit) & bit)
        tl.atomic_xor(Bits + 1 + at * 0, bit)

    sums, bits, old = np.zeros(2, np.float32), np.array([1, 1], np.int32), np.zeros(24, np.int32)
    kernel[(3,)](sums, bits, old, most := np.array([-9], np.float32))
    assert sums.tolist() == [18, 13.5] and most == -0.5
    assert bits.tolist() == [2**24 - 1, 2**24 - 2] and old.tolist() == [1] + [0] * 23


def test_a_lock_orders_the_programs_that_take_it(both):
    @triton.jit
    def kernel(Lock, Sums):
        while tl.atomic_cas(Lock, 0, 1) == 1:
            pass
        at = tl.arange(0, 32)
        tl.store(Sums + at, tl.load(Sums + at) + at)
        tl.debug_barrier()
        tl.atomic_xchg(Lock, 0)

    kernel[(200,)](np.zeros(1, np.int32), sums := np.zeros(32, np.int32))
    assert (sums == 200 * np.arange(32)).all()


def test_a_block_pointer_pads_and_advances(both):
    @triton.jit
    def kernel(X, Out, m, n):
        source = tl.make_block_ptr(X, (m, n), (n, 1), (-1, 0), (4, 4), (1, 0))
        target = tl.make_block_ptr(Out, (4, 7), (1, 4), (0, 0), (4, 4), (0, 1))
        for _ in range(2):
            block = tl.load(source, boundary_check=(0, 1), padding_option="nan")
            tl.store(target, block, boundary_check=(1,))
            source, target = source.advance((0, 4)), tl.advance(target, (0, 4))

    x, out = floats(2, 6), np.zeros((7, 4), np.float32)
    kernel[(1,)](x, out, 2, 6)
    np.testing.assert_array_equal(out.T, np.pad(x, ((1, 1), (0, 1)), constant_values=np.nan))


def test_descriptors_come_from_the_host_or_the_kernel(both):
    @triton.jit
    def kernel(source, Out):
        target = tl.make_tensor_descriptor(Out, [3, 8], [8, 1], source.block_shape)
        at = [tl.program_id(0) * 2, 0]
        target.store(at, source.load(at).to(target.dtype))
        target.atomic_add(at, tl.full(source.block_shape, 1, tl.float32))

    x, out = floats(3, 6), np.zeros((3, 8), np.float32)
    kernel[(2,)](TensorDescriptor(x, x.shape, (6, 1), [2, 8]), out)
    assert (out == np.pad(x, ((0, 0), (0, 2))) + 1).all()


def test_arguments_may_be_tuples_functions_and_reinterpreted_tensors(both):
    @triton.jit
    def kernel(pair, strides, function, kind, name):
        at = tl.arange(0, 4)
        if name == "go":
            value = function(tl.load(pair.source + at * strides[0]).to(kind))
            tl.store(pair.target + at * strides[1], value)

    x, out = np.arange(8, dtype=np.uint8), np.zeros(4)
    pair = collections.namedtuple("Pair", "source target")(triton.reinterpret(x, tl.int16), out)
    kernel[(1,)](pair, (1, 1), tl.sqrt, tl.float32, "go")
    np.testing.assert_allclose(out, np.sqrt(x.view(np.int16)), 1e-6)


def test_pointers_can_be_chosen_cast_and_made_from_addresses(both):
    @triton.jit
    def kernel(A, B, Table, Out):
        at = tl.arange(0, 4)
        tl.store(Out + at, tl.load(tl.where(at < 2, A + at, B + at)))
        tl.store(Out + 4 + at, tl.load((A + 1).to(tl.pointer_type(tl.uint8)) + at))
        tl.store(Out + 8 + at, tl.load(tl.load(Table).to(tl.pointer_type(tl.int32)) + at))

    a, b = np.arange(4, dtype=np.int32), np.arange(10, 16, dtype=np.int32)
    out = np.zeros(12, int)
    kernel[(1,)](a, b, np.array([b[2:].ctypes.data]), out)
    assert out.tolist() == [0, 1, 12, 13, 1, 0, 0, 0, 12, 13, 14, 15]
    with pytest.raises(lw.KernelAssertionError, match="none of the kernel's tensor arguments"):
        kernel[(1,)](a, b, np.array([4096]), out)


def test_masked_lanes_may_be_wild_and_give_zero(evaluate):
    text = "at = tl.arange(0, 4)\ntl.load(X + at * 1000000, mask=at == 0)"
    assert evaluate(text, np.full(4, 7)).tolist() == [7, 0, 0, 0]


def test_prints_show_each_element(evaluate, capfd):
    evaluate("tl.device_print('x', x)\nx", np.array([[5, 6]]))
    assert capfd.readouterr().out.splitlines() == [
        "pid (0, 0, 0) idx (0, 0) x: 5",
        "pid (0, 0, 0) idx (0, 1) x: 6",
    ]


def test_assertions_are_checked_unless_debug_is_turned_off():
    @triton.jit
    def kernel(n):
        assert tl.arange(0, 4) < n, "too few"

    kernel[(1,)](4)
    kernel[(1,)](3, debug=False)
    with pytest.raises(lw.KernelAssertionError, match="too few"):
        kernel[(1,)](3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tl.nothing(x)", "does not implement 'triton.language.nothing'"),
        ("tl.extra.cuda.globaltimer()", "does not implement 'triton.language.extra.cuda.globalt"),
        ("x.nothing", "fp32\\[4\\] has no attribute 'nothing'"),
        ("tl.arange(0, 3)", "powers of two"),
        ("tl.zeros((2048, 1024), tl.int8)", "at most 1048576 elements"),
        ("tl.arange(0, tl.program_id(0))", "must be a constexpr"),
        ("tl.load(X, other=1)", "only together with `mask`"),
        ("tl.load(X, colour=1)", "unexpected keyword argument 'colour'"),
        ("tl.load(None)", "a pointer is needed here, not None"),
        ("tl.exp(x.to(tl.float16))", "takes fp32 or fp64"),
        ("x[0]", "only : and None"),
        ("x if x > 0 else y", "neither true nor false"),
        ("tl.store(X, x)", "cannot go to pointers"),
        ("tl.static_assert(x.numel == 8, 'eight')", "static assertion failed: eight"),
        ("for i in range(3): x = x.to(tl.float16)\nx", "fp32\\[4\\] on one path and fp16\\[4\\]"),
        ("raise ValueError('no')\nx", "comes to `raise ValueError"),
        ("tl.inline_asm_elementwise('prmt.b32 $0, $1;', '', [x], x.dtype, 1, 1)", "'prmt.b32'"),
    ],
)
def test_a_mistake_is_a_compile_error_at_the_users_line(evaluate, text, message):
    with pytest.raises(triton.CompilationError, match=message) as caught:
        evaluate(text, floats(4))
    assert caught.value.line == 5 and caught.value.kernel == "kernel"
