"""What an export writes, where, and under which names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lanewise as lw
from devices.tools import program
from exported import STRICT, code_in, run
from lanewise._cli import commands as _cli

FIXTURES = Path(__file__).parent / "fixtures"
SOURCE = """
import lanewise as lw

@lw.kernel
def scale(X, O, factor: float, N: lw.constexpr):
    i = lw.program_id(0)
    O[i] = X[i] * factor + N

@lw.fuse
def row_sums(x):
    return x.sum(-1)

if __name__ == "__main__":
    raise SystemExit("this is for the script alone")
"""


@lw.kernel
def fill(O, value: float):
    O[lw.program_id(0)] = value


def compiled_fill(dtype=lw.Float32):
    return fill[8].compile(lw.empty(8, dtype=dtype), 1.0)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_export_needs_no_program_and_always_writes_the_same_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    paths = compiled_fill().export(tmp_path / "a" / "b", "riscv")
    names = ["lw_fill.h", "lw_fill.c", "lw_fill.kernels.o", "lw_fill.cmake", "lanewise.h"]
    assert paths == [tmp_path / "a" / "b" / name for name in names]
    compiled_fill().export(str(tmp_path / "c"), "rvv128")
    assert contents(tmp_path / "c") == contents(tmp_path / "a" / "b")
    assert not [
        data for data in contents(tmp_path / "c").values() if bytes(FIXTURES.parent) in data
    ]


def test_an_export_replaces_its_own_files_and_leaves_all_others(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    compiled_fill().export(tmp_path)
    header = compiled_fill(lw.Float64).export(tmp_path)[0]
    assert "double* O" in header.read_text()
    assert (tmp_path / "CMakeLists.txt").read_text() == "mine"
    assert len(contents(tmp_path)) == 6


@pytest.mark.parametrize("name", ["lw_fill.c", "lw_fill.kernels.o", "lanewise.h"])
def test_a_file_that_was_changed_stops_the_whole_export(tmp_path, name):
    compiled_fill().export(tmp_path)
    with open(tmp_path / name, "ab") as file:
        file.write(b"// mine\n")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=f"Nothing was exported.*{name}"):
        compiled_fill(lw.Float64).export(tmp_path)
    assert contents(tmp_path) == before


def test_a_link_is_neither_followed_nor_replaced(tmp_path):
    (tmp_path / "lw_fill.h").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(FileExistsError):
        compiled_fill().export(tmp_path)
    assert os.listdir(tmp_path) == ["lw_fill.h"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "mips"}, lw.DeviceError, "no target 'mips'.*\n.*x86-64, aarch64, riscv"),
        ({"target": 3}, TypeError, "a target is a name"),
        ({"name": "--"}, ValueError, "makes no name in C"),
        ({"name": "x" * 201}, ValueError, "makes no name in C"),
    ],
)
def test_a_bad_option_writes_nothing(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        compiled_fill().export(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_awkward_names_make_headers_that_c_and_cpp_accept(tmp_path):
    kernel = lw.kernel_from_source(
        "def größe(int, I, I_size: float, context: bool, EOF: float, int64_t: float, 数: float):\n"
        "    if context:\n"
        "        I[lw.program_id(0)] = int[0] + I_size + EOF + int64_t + 数\n"
    )
    compiled = kernel[1].compile(lw.empty(1), lw.empty(1), 1.0, True, 1.0, 1.0, 1.0)
    names = [compiled.export(tmp_path)[0].name]
    names.append(compiled.export(tmp_path, name="../new */ 'one'\n")[0].name)
    assert names == ["lw_grxc3xb6xc3x9fe.h", "lw_new_one.h"]
    includes = [f"#include <{name}>\n" for name in ("complex.h", "stdio.h", *names, *names)]
    for language in (["c", "-std=c99"], ["c++", "-std=c++11"]):
        command = [program("gcc", "gcc"), "-fsyntax-only", *STRICT, "-I", tmp_path, "-x", *language]
        run([*command, "-", tmp_path / "lw_new_one.c"], input="".join(includes))


def test_an_object_from_another_export_does_not_link(tmp_path):
    compiled_fill().export(tmp_path / "narrow")
    compiled_fill(lw.Float64).export(tmp_path / "wide")
    code = [tmp_path / "narrow" / "lw_fill.c", tmp_path / "wide" / "lw_fill.kernels.o"]
    command = [program("gcc", "gcc"), "-shared", "-fPIC", *code, "-o", tmp_path / "mixed.so"]
    assert "lw_fill_" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `lanewise export` beside kernels.py, and gives its status and its errors."""
    (tmp_path / "kernels.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda *words: (_cli.main(["export", *words]), capsys.readouterr().err)


def test_a_program_written_for_the_first_interface_works_with_a_new_export(command, tmp_path):
    arguments = "Float32[64], Float32[64], 2.0, N=1"
    assert command("kernels.py:scale", "out", "--grid", "64", "--arguments", arguments) == (0, "")
    assert command("kernels.py:row_sums", "out", "--arguments", "Float32[4, 8]") == (0, "")
    caller = FIXTURES / "interface_v1" / "caller.c"
    sources = [caller, *code_in(tmp_path / "out")]
    run([program("gcc", "gcc"), *STRICT, "-pthread", *sources, "-o", "caller"])
    assert run(["./caller"]) == "right\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.py"], "no file 'missing.py'"),
        (["no_such_module:scale"], "no file or module"),
        (["kernels.py"], "keeps no result of compile()"),
        (["kernels.py", "--grid", "4"], "kernels.py:NAME"),
        (["kernels.py:absent"], "defines no absent"),
        (["kernels.py:lw"], "neither a kernel"),
        (["kernels.py:scale"], "needs --arguments"),
        (["kernels.py:scale", "--arguments", "1"], "needs --grid"),
        (["kernels.py:scale", "--arguments", "1", "--grid", "x"], "--grid takes numbers"),
        (["kernels.py:scale", "--arguments", "Float32[4]", "--grid", "4"], "'O'"),
        (["kernels.py:row_sums", "--arguments", "open('x', 'w')"], "takes arrays, dtypes and"),
        (["kernels.py:row_sums", "--arguments", f"Int8[{2**70}]"], "--arguments is too large"),
        (["kernels.py:row_sums", "--arguments", "Int8[2], 3"], "too many"),
        (["kernels.py:row_sums", "--arguments", "Int8[2]", "--target", "z80"], "no target 'z80'"),
    ],
)
def test_the_command_says_what_is_wrong(command, tmp_path, words, message):
    status, errors = command(words[0], "out", *words[1:])
    assert status == 1
    assert message in errors
    assert not (tmp_path / "out").exists()


def test_the_command_refuses_globals_whose_names_are_one_in_c(command, tmp_path):
    both = "sums = row_sums.compile(lw.empty(4))\n_sums = row_sums.compile(lw.empty(8))\n"
    (tmp_path / "kernels.py").write_text(SOURCE + both)
    status, errors = command("kernels.py", "out")
    assert (status, errors) == (1, "lanewise: sums and _sums would both be lw_sums. Rename one\n")
    assert not (tmp_path / "out").exists()
