"""What the back end's code holds, on every target. None of it is run here."""

import re
import subprocess

import pytest

from lanewise import _core
from lanewise._compile import llvm
from machine_ir import (
    DIVISIONS,
    DTYPES,
    FLOATS,
    INTEGERS,
    access_task,
    atomic_task,
    map_task,
    native_lanes,
    task,
)

X86 = ["avx512", "avx2", "sse"]


def machine_for(name):
    with llvm._machine(_core.named_cpu_target(name)) as machine:
        return machine


def undefined_symbols(llvm_texts, target, folder):
    machine, paths = machine_for(target), []
    for number, text in enumerate(llvm_texts):
        paths.append(folder / f"{number}.o")
        with llvm._optimized(text, machine) as module:
            paths[-1].write_bytes(machine.emit_object(module))
    listing = subprocess.run(["nm", "-u", *paths], check=True, capture_output=True, text=True)
    return re.findall(r"^ +U (\S+)", listing.stdout, re.MULTILINE)


def assembly(text, target):
    machine = machine_for(target)
    with llvm._optimized(_core.emit_task(text, target)[0], machine) as module:
        return machine.emit_assembly(module)


def mnemonics(text, target):
    return re.findall(r"^\t([a-z]\w*)", assembly(text, target), re.MULTILINE)


def one_op(target, element, op, result=None):
    return map_task(element, native_lanes(target), [(result or element, op)])


def every_op(element, lanes):
    ops = []
    if element in INTEGERS:
        ops = [f"{op} %a, {divisor}" for op in DIVISIONS for divisor in ("%b", "{type} 7")]
        ops += [f"{op} %a, %b" for op in ("mul", "shl", "shr", "min", "pow")]
    if element in FLOATS:
        ops = [f"{op} %a" for op in ("sqrt", "floor", "ceil", "round", "trunc", "exp", "abs")]
        ops += [f"{op} %a, %b" for op in ("div", "min", "max", "copysign", "mod")]
        ops += ["fma %a, %b, %a", "mul_add %a, %b, %b"]
    results = [(element, op) for op in ops] + [(result, "cast %a") for result in DTYPES]
    return map_task(element, lanes, results)


@pytest.mark.parametrize("target", [*X86, "neon", "rvv128", "rvv256"])
def test_objects_have_no_undefined_symbols(target, tmp_path):
    lanes, tasks = native_lanes(target), []
    for element in DTYPES:
        tasks += [every_op(element, 1), every_op(element, lanes), access_task(element, lanes)]
        if element != "bool":
            tasks.append(atomic_task(element, in_array=False))
    llvm_texts = [_core.emit_task(text, target)[0] for text in tasks]
    assert undefined_symbols(llvm_texts, target, tmp_path) == []


@pytest.mark.parametrize("target", ["sse", "neon", "rvv128"])
def test_a_call_to_a_library_would_be_noticed(target, tmp_path):
    text = "define float @f(float %a, float %b) {\n %r = frem float %a, %b\n ret float %r\n}"
    assert undefined_symbols([text], target, tmp_path) == ["fmodf"]


def test_avx512_uses_whole_registers():
    assert re.search(r"vaddps.*%zmm", assembly(one_op("avx512", "f32", "add %a, %b"), "avx512"))


@pytest.mark.parametrize("target", X86)
def test_max_with_a_constant_is_one_instruction(target):
    code = [
        each.lstrip("v") for each in mnemonics(one_op(target, "f32", "max %a, {type} 3"), target)
    ]
    assert code.count("maxps") == 1
    assert not [each for each in code if re.match("cmp.*ps|blend|andps|orps", each)]


@pytest.mark.parametrize("target", X86)
@pytest.mark.parametrize("op", ["floor_div %a, %b", "mod %a, %b", "floor_div %a, {type} 7"])
def test_vectors_of_i32_are_never_divided_lane_by_lane(target, op):
    code = mnemonics(one_op(target, "i32", op), target)
    assert not [each for each in code if re.match("i?div[lq]|v?pextr", each)]
    assert [each for each in code if re.match("v?divpd|v?pmulu?dq", each)]


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_float16_is_converted_by_one_instruction(target):
    assert mnemonics(one_op(target, "f16", "cast %a", "f32"), target).count("vcvtph2ps") == 1
    assert mnemonics(one_op(target, "f32", "cast %a", "f16"), target).count("vcvtps2ph") == 1


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_a_gather_keeps_32_bit_indices_that_were_widened_outside_its_loop(target):
    lanes = native_lanes(target)
    # A short loop has no poll, round which LLVM would lift the whole address out of it.
    body = f"""
        %narrow: i32x{lanes} = load %Index, bool 1, i32x{lanes} 0, i64 0
        %wide: i64x{lanes} = cast %narrow
        for i64 0, i64 1000, i64 1 [0] (%i: i64) {{
          %found: f32x{lanes} = load %X, bool 1, f32x{lanes} 0, %wide
          store %X, bool 1, %found, %i
        }}
    """
    code = mnemonics(task(body, Index="i32", X="f32"), target)
    assert [each for each in code if "gather" in each] == ["vgatherdps"]


@pytest.mark.parametrize("target", X86)
@pytest.mark.parametrize("element", ["u8", "f32"])
def test_masked_accesses_have_no_branch_for_each_lane(target, element):
    code = mnemonics(access_task(element, 32), target)
    assert len([each for each in code if each.startswith("j")]) < 24


def test_a_small_array_with_constant_indices_stays_in_registers():
    body = """
        %array: buffer<f32> = local_array [32] "array"
        %x: f32x16 = load %X, bool 1, f32x16 0, i64 0
        %positive: boolx16 = lt f32x16 0, %x
        store %array, bool 1, f32x16 1, i64 16
        store %array, %positive, %x, i64 16
        %y: f32x16 = load %array, bool 1, f32x16 0, i64 16
        store %X, bool 1, %y, i64 0
    """
    text = task(body, X="f32")
    assert _core.emit_task(text, "avx512")[1] == 0
    assert "%rsp" not in assembly(text, "avx512")


def test_a_long_run_of_stores_is_cut_into_blocks():
    stores = "\n".join(f"store %X, bool 1, f32x16 1, i64 {16 * at}" for at in range(500))
    blocks = re.split(r"^b\d+:$", _core.emit_task(task(stores, X="f32"), "avx512")[0], flags=re.M)
    counts = [block.count("  store ") for block in blocks]
    assert sum(counts) == 500
    assert max(counts) <= 64


def test_the_text_holds_no_name_of_the_user():
    body = """
        %array: buffer<f32> = shared_array [8] "secret_array"
        %x: f32 = load %array, bool 1, f32 0, %secret_scalar
        store %Secret_tensor, bool 1, %x, i64 0
    """
    text = task(body, Secret_tensor="f32", secret_scalar="i64").replace('"task"', '"secret_kernel"')
    llvm_text = _core.emit_task(text, "sse")[0]
    assert "secret" not in llvm_text.lower()
    assert "triple" not in llvm_text
