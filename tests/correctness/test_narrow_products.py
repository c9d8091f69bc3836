"""Products of bytes, 16-bit integers and BFloat16, with each instruction that serves them."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from devices.tools import program
from lanewise import _core

INSTRUCTIONS = {
    "avx512+vnni+bf16": ("vpdpbusd", "vdpbf16ps"),
    "avx2+vnni": ("vpdpbusd", None),
    "avx2": ("pmaddwd", None),
    "sse": ("pmaddwd", None),
    "aarch64:max": ("sdot", "bfdot"),
}
# Rows, depth and columns: ragged words, several tiles of rows, and several of depth.
SHAPES = [(9, 9, 70), (531, 13, 50), (13, 4099, 67), (24, 64, 64), (11, 0, 64)]


@pytest.fixture(params=INSTRUCTIONS)
def target(request, monkeypatch):
    is_emulated = request.param.startswith("aarch64")
    if is_emulated:
        program("qemu-aarch64", "qemu-user")
        program("aarch64-linux-gnu-ld", "binutils-aarch64-linux-gnu")
    elif _core.named_cpu_target(request.param).runs_on_host():
        monkeypatch.setenv("LANEWISE_CPU", request.param)
    else:
        pytest.skip(f"this CPU lacks {request.param}")
    with lw.device(request.param if is_emulated else "cpu"):
        yield request.param


def integers(dtype, *shape):
    """A third of them are the least or the greatest."""
    limits, random = np.iinfo(dtype), np.random.default_rng(sum(shape))
    any_value = random.integers(limits.min, limits.max, shape, endpoint=True)
    extreme = random.choice([limits.min, limits.max], shape)
    return np.where(random.random(shape) < 1 / 3, extreme, any_value).astype(dtype)


def widened_product(a, b):
    return a.astype(lw.Int32) @ b.astype(lw.Int32)


def assembly_of(function, *arguments):
    compiled = function.compile(*arguments)
    return "".join(kernel.source("asm") for kernel in compiled.kernels)


@pytest.mark.parametrize(
    ("left", "right"),
    [*itertools.product(["int8", "uint8"], repeat=2), ("int16", "int16"), ("uint8", "int16")],
)
def test_integers_give_numpys_product(target, left, right):
    product = lw.fuse(widened_product)
    for (rows, depth, columns), order in zip(SHAPES, itertools.cycle(["CC", "CF", "FC"])):
        a = np.asarray(integers(left, rows, depth), order=order[0])
        b = np.asarray(integers(right, depth, columns), order=order[1])
        found = product(lw.from_dlpack(a), lw.from_dlpack(b)).numpy()
        np.testing.assert_array_equal(found, a.astype(np.int32) @ b.astype(np.int32))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_product_in_the_operands_own_type_wraps(target, dtype):
    a, b = integers(dtype, 2, 20, 37), integers(dtype, 37, 70)
    np.testing.assert_array_equal((lw.tensor(a) @ lw.tensor(b)).numpy(), a @ b)


def test_bfloat16_gives_the_exact_product_of_small_integers(target):
    product = lw.fuse(lambda a, b: a.astype(lw.Float32) @ b.mT.astype(lw.Float32))
    for rows, depth, columns in SHAPES:
        a, b = (integers("int8", count, depth) // 4 for count in (rows, columns))
        found = product(*(lw.tensor(each.astype(ml_dtypes.bfloat16)) for each in (a, b)))
        np.testing.assert_array_equal(found.numpy(), a.astype(np.float32) @ b.T)


@lw.kernel
def multiply_blocks(A, B, Out, M: lw.constexpr, K: lw.constexpr, N: lw.constexpr):
    rows, k, columns = lw.arange(M)[:, None], lw.arange(K), lw.arange(N)
    a, b = lw.load(A + rows * K + k), lw.load(B + columns[:, None] * K + k)
    places = Out + rows * N + columns
    lw.store(places, lw.dot(a, b.T, lw.load(places)))


@pytest.mark.parametrize(
    ("left", "right"), [("int8", "int8"), ("uint8", "uint8"), ("int8", "uint8"), ("bfloat16",) * 2]
)
def test_a_kernels_blocks_use_them_too(target, left, right):
    is_float = left == "bfloat16"
    for sizes in [(9, 13, 21), (32, 64, 16)]:
        a, b = (
            integers("int8" if is_float else name, count, sizes[1]).astype(name)
            for name, count in ((left, sizes[0]), (right, sizes[2]))
        )
        start = np.full(sizes[::2], 7 if is_float else 2**40, np.float32 if is_float else np.int64)
        out = start.copy()
        multiply_blocks[1](a, b, out, *sizes)
        np.testing.assert_array_equal(out, start + a.astype(out.dtype) @ b.T.astype(out.dtype))
    instruction = INSTRUCTIONS[target][is_float]
    if instruction and (instruction, left) != ("sdot", "uint8"):
        assert instruction in multiply_blocks[1].compile(a, b, out, *sizes).source("asm")


def test_an_infinity_at_the_end_of_an_odd_depth_stays_one(target):
    a = np.ones((12, 13), ml_dtypes.bfloat16)
    a[:, -1] = np.inf
    assert (lw.tensor(a) @ lw.tensor(np.ones((13, 64), a.dtype)) == np.inf).all()


def test_the_instructions_are_used_and_strict_math_keeps_subnormals(target):
    for_bytes, for_halves = INSTRUCTIONS[target]
    a = lw.tensor(integers("int8", 64, 64))
    assert for_bytes in assembly_of(lw.fuse(widened_product), a, a)

    tiny = lw.tensor(np.full((64, 64), 2.0**-130, ml_dtypes.bfloat16))
    large = lw.tensor(np.full((64, 64), 2.0**100, ml_dtypes.bfloat16))
    strict = lw.fuse(lambda a, b: a @ b, math="strict")
    assert (strict(tiny, large) == 2.0**-24).all()
    if for_halves:
        chain = lw.fuse(lambda x, w: lw.tanh(x @ w) @ w)
        assert not re.search("fmadd|fmla", assembly_of(lw.fuse(lambda a, b: a @ b), tiny, large))
        assert (
            assembly_of(chain, tiny, large).count(for_halves)
            >= 2 * assembly_of(lw.fuse(lambda a, b: a @ b), tiny, large).count(for_halves)
            > 0
        )


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_a_stage_may_be_exported_for_a_processor_without_them(target, dtype, tmp_path):
    a = lw.tensor(np.ones((64, 64), dtype))
    stage = lw.fuse(lambda a, b: a @ b).compile(a, a).kernels[0]
    assert stage.export(tmp_path, target="neon")


def test_extensions_come_in_any_order_and_only_where_they_exist():
    assert _core.named_cpu_target("avx512+bf16+vnni").full_name() == "avx512+vnni+bf16"
    for name in ("avx2+bf16", "avx512+", "avx512+vnni+vnni", "+vnni"):
        with pytest.raises(lw.DeviceError, match=r"avx512\+vnni\+bf16, avx2\+vnni"):
            _core.named_cpu_target(name)
