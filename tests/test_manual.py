"""Runs the code blocks of the README and the manual, and follows their links.

A `console` block is not run: its commands take minutes, or need root, a download or a GPU.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lanewise as lw
from optional import require

ROOT = Path(__file__).parents[1]
# If NumPy's own were errors, each fused function on its arrays would be compiled with checks.
WARNINGS = "error,default::RuntimeWarning"
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
BLOCK = re.compile(r"^```(\w*)(?: title=\"(.*)\")?\n((?s:.*?))^```$", re.MULTILINE)
# CI runs these as steps of its own.
NOT_RUN = re.compile(r"pip install |make (demo|test)\b")


def name_of(page):
    return str(page.relative_to(ROOT))


def steps_of(page):
    """Python blocks make one script. A block with a title is a file, for the shell blocks."""
    files, script, commands = {}, "", ""
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            files[title] = text
        elif language == "python":
            script += text
        elif language == "sh":
            commands += "".join(line for line in text.splitlines(True) if not NOT_RUN.match(line))
        else:
            assert language in ("", "text", "console"), f"nothing runs this {language} block"
    return files, script, commands


@pytest.mark.parametrize("page", [each for each in PAGES if "```" in each.read_text()], ids=name_of)
def test_a_pages_code_runs(page, tmp_path):
    files, script, commands = steps_of(page)
    for package in ("torch", "matplotlib"):
        if f"import {package}" in script:
            require(package)
    for name, text in (files | {"page.py": script}).items():
        (tmp_path / name).write_text(text)
    for folder in ("examples", "tools"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    ended = subprocess.run(
        ["bash", "-ec", ("python page.py\n" if script else "") + commands],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg", "PYTHONWARNINGS": WARNINGS},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "RuntimeWarning" not in ended.stderr


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_sites_navigation_has_every_page():
    listed = re.findall(r'"([^"]+\.md)"', (ROOT / "zensical.toml").read_text())
    assert sorted(ROOT / "docs" / each for each in listed) == sorted(ROOT.glob("docs/**/*.md"))


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    members = re.findall(r"^::: lanewise\n +options:\n +members: \[([^]]*)\]", text, re.MULTILINE)
    modules = re.findall(r"^::: lanewise\.([a-z_]+)$", text, re.MULTILINE)
    errors = re.findall(r"`(?:lw\.)?(\w*(?:Error|Warning))`", text)
    listed = {*re.findall(r"\w+", " ".join(members)), *modules}
    assert listed | (set(errors) & set(lw.__all__)) == {*lw.__all__, "torch"}
