"""A kernel's text is found wherever Python keeps it, and is never another than the one that ran."""

import importlib.util
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from optional import require

IMPORTS = "import lanewise as lw, numpy as np\n"
HELPER = "def twice(x):\n    return x * 2\n\n"
KERNEL = """\
@lw.kernel
def fill(O: lw.Float32, value: lw.constexpr = 20):
    # A comment.
    O[0] = twice(value)
    O[0] += 1
    O[0] += 1

"""
PROGRAM = IMPORTS + HELPER + KERNEL
LAUNCH = "out = np.zeros(1, 'f4'); fill[1](out); print('result', out[0])\n"
INDENTED = textwrap.indent(KERNEL, "    ")
AT_THE_MARGIN = '# To the margin.\n        """\ndef fill():\n"""\n        (1 +\n2)\n'
FORWARDING = """\
import functools
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        print("calling", function.__name__)
        return function(*args, **kwargs)
    return wrapper
"""

SAVED_FORMS = {
    "crlf": PROGRAM.replace("\n", "\r\n").encode(),
    "cr": PROGRAM.replace("\n", "\r").encode(),
    "tabs": PROGRAM.replace("    ", "\t").encode(),
    "bom": PROGRAM.encode("utf-8-sig"),
    "no last newline": PROGRAM.rstrip().encode(),
    "latin-1": ("# coding: latin-1\n" + PROGRAM.replace("value", "größe")).encode("latin-1"),
    "shift-jis": ("# coding: shift_jis\n" + PROGRAM.replace("twice", "二倍")).encode("shift_jis"),
    "normalised name": PROGRAM.replace("twice", "\ufb01t").encode(),
    "other line breaks": PROGRAM.replace("A comment", "\f \u2028 \x85 def fill(").encode(),
    "form feed": PROGRAM.replace("def ", "\fdef ").encode(),
    "future": "from __future__ import annotations\n" + PROGRAM,
    "alias": PROGRAM.replace("lw", "lanes"),
    "in a class": f"{IMPORTS}{HELPER}class C:\n{INDENTED.replace('value', '__v')}fill = C.fill",
    "in a function": (
        f"from __future__ import annotations\n{HELPER}def make():\n    {IMPORTS}"
        + INDENTED.replace("        # A comment.\n", AT_THE_MARGIN)
        + "    return fill\nfill = make()"
    ),
    "stacked decorators": FORWARDING + PROGRAM.replace("@lw.kernel", "@lw.kernel(\n)\n@logged"),
    "same name twice": PROGRAM + "first = fill\n" + KERNEL.replace("+=", "-=") + "fill = first",
}


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    specification = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def result_of(kernel):
    out = np.zeros(1, "f4")
    kernel[1](out)
    return out[0]


def python(*arguments, **options):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    return done.stdout + done.stderr


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_source_as_people_save_it(sim, tmp_path, form):
    assert result_of(load(tmp_path / "saved.py", SAVED_FORMS[form]).fill) == 42


def test_a_path_is_only_text(sim, tmp_path):
    path = tmp_path / 'a "b" {} %s\n数.py'
    module = load(path, PROGRAM.replace("O[0] = ", "O[1] = "))
    with pytest.raises(lw.BoundsError, match=r"O\[1\] = twice") as caught:
        result_of(module.fill)
    assert caught.value.file == str(path)


def test_a_file_edited_or_removed_after_import_still_runs_as_imported(sim, tmp_path):
    edited, removed = load(tmp_path / "a.py", PROGRAM), load(tmp_path / "b.py", PROGRAM)
    (tmp_path / "a.py").write_text(PROGRAM.replace("* 2", "* 3").replace("+=", "-="))
    (tmp_path / "b.py").unlink()
    assert (result_of(edited.fill), result_of(removed.fill)) == (42, 42)


@pytest.mark.parametrize(
    ("old", "new"), [("2", "3"), ("2", "2.0"), ("x - y", "y - x"), ("        y +=", "    y +=")]
)
def test_text_that_differs_from_what_ran_is_refused(sim, tmp_path, old, new):
    text = "def helper(x):\n    y = 0\n    if x:\n        y = 1\n        y += 2\n    return x - y\n"
    helper = load(tmp_path / "helpers.py", text).helper
    (tmp_path / "helpers.py").write_text(text.replace(old, new))

    @lw.kernel
    def use(O):
        O[0] = helper(O[0])

    with pytest.raises(lw.CompileError, match="has changed since 'helper' was defined"):
        result_of(use)


def test_a_helper_that_only_moved_is_found(sim, tmp_path):
    twice = load(tmp_path / "helpers.py", HELPER).twice
    (tmp_path / "helpers.py").write_text("# More\n# lines.\n" + HELPER)
    assert result_of(lw.kernel_from_source(KERNEL, {"twice": twice})) == 42


def test_a_decorator_that_would_change_the_kernel_is_refused(sim, tmp_path):
    text = SAVED_FORMS["stacked decorators"].replace("n(*args, **kwargs)", "n(args[0], 5)")
    with pytest.raises(lw.CompileError, match="is never run"):
        result_of(load(tmp_path / "saved.py", text).fill)


def test_exec_points_to_kernel_from_source(sim):
    namespace = {}
    exec(PROGRAM, namespace)
    with pytest.raises(lw.CompileError, match=r"(?s)keeps no source.*lw\.kernel_from_source"):
        result_of(namespace["fill"])
    assert result_of(lw.kernel_from_source(textwrap.indent(PROGRAM, "  "))) == 42


def test_python_dash_c(sim):
    assert "result 42" in python("-c", PROGRAM + LAUNCH, "an argument")


def test_standard_input_points_to_kernel_from_source(sim):
    assert "lw.kernel_from_source" in python("-", input=PROGRAM + LAUNCH)


def test_the_repl_on_a_terminal(sim, tmp_path):
    pty = require("pty")
    terminal, its_end = pty.openpty()
    environment = {**os.environ, "HOME": str(tmp_path), "TERM": "dumb"}
    streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    with subprocess.Popen([sys.executable, "-q"], env=environment, **streams):
        os.close(its_end)
        os.write(terminal, f"{PROGRAM}{LAUNCH}exit()\n".encode())
        shown = b""
        try:
            while chunk := os.read(terminal, 4096):
                shown += chunk
        except OSError:  # This is how Linux reports that the other end has closed.
            pass
    os.close(terminal)
    assert b"result 42" in shown


def test_a_notebook_whose_helper_is_redefined(sim, tmp_path):
    require("IPython")
    kernel = KERNEL.replace("O[0] += 1", "lw.store(O, lw.load(O) + 1)")
    cells = [IMPORTS, HELPER, kernel, LAUNCH, HELPER.replace("2", "3"), LAUNCH]
    shell = "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
    script = f"{shell}for cell in {cells!r}: shell.run_cell(cell, store_history=True)"
    shown = python("-c", script, env={**os.environ, "IPYTHONDIR": str(tmp_path)})
    assert shown.split() == ["result", "42.0", "result", "62.0"]


def test_the_examples_in_the_manual_run(device, tmp_path):
    manual = Path(__file__).parents[2] / "docs/guide/language.md"
    examples = re.findall(r"```python\n(.*?)```", manual.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) > 1
    load(tmp_path / "manual.py", "\n".join(examples))
