"""That a missing package skips a test for a newcomer, is listed for later, and fails it in CI."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MODULES = {
    "test_whole.py": """
import optional
optional.require("rare_peer")

def test_in_a_module_that_needs_it(): pass
""",
    "test_parts.py": """
import pytest
import optional
from devices.isolation import isolated
from devices.targets import Target

class Plain(Target):
    def environment(self): return {}

def apart(test):
    return pytest.mark.parametrize("target", [Plain("cpu", "cpu")], ids=str)(isolated(test))

def test_needs(): optional.require("rare_peer")
def test_does_without(): optional.find("rare_peer")
def test_complete(): pass

@apart
def test_child_needs(target): optional.require("rare_peer")
@apart
def test_child_does_without(target): optional.find("rare_peer")
""",
}


@pytest.fixture
def run_pytest(tmp_path):
    for name, text in MODULES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p incomplete\n")
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])

    def run(*arguments, ci):
        variables = {"CI": ci, "PYTHONPATH": path, "PYTEST_ADDOPTS": ""}
        ended = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", *arguments],
            cwd=tmp_path,
            env=os.environ | variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        return ended.stdout

    return run


def test_what_a_newcomer_skips_is_listed_and_runs_once_the_package_is_there(run_pytest, tmp_path):
    report = run_pytest("-p", "xdist.plugin", "-n", "2", "--list-incomplete=list", ci="")
    assert "\n3 passed, 3 skipped in" in report, report
    assert set((tmp_path / "list").read_text().split()) == {
        "test_whole.py",
        "test_parts.py::test_needs",
        "test_parts.py::test_does_without",
        "test_parts.py::test_child_needs[cpu]",
        "test_parts.py::test_child_does_without[cpu]",
    }
    (tmp_path / "rare_peer.py").touch()
    report = run_pytest("@list", ci="true")
    assert "\n5 passed in" in report, report


def test_a_missing_package_fails_in_ci(run_pytest):
    report = run_pytest(ci="true")
    assert "\n4 failed, 1 passed, 1 error in" in report, report
