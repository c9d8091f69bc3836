"""Saved results of the benchmarks become tables and a chart."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import families
from benchmarks.contenders import families_ours
from benchmarks.harness import check

# Version 1 of the format, which later releases must still read.
RESULTS = {
    "version": 1,
    "sections": {
        "kernels": {
            "machine": "Some CPU, 2 cores",
            "values": [
                ["gelu", "lanewise", 0.001],
                ["gelu", "numpy", 0.008],
                ["gelu", "jax_jit", 0.003],
                ["gelu", "hand_tuned", 0.0005],
                ["rope", "lanewise", 0.002],
                ["rope", "numba", 0.001],
            ],
            "failures": [],
            "absences": [["rope", "pocl", "not installed"]],
        }
    },
}


def report(path, *arguments):
    command = [sys.executable, "-m", "benchmarks", "--load", path, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_the_lead_is_over_the_fastest_peer_and_a_loss_is_marked(tmp_path):
    saved, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    saved.write_text(json.dumps(RESULTS))
    page = tmp_path / "page.md"
    page.write_text("<!-- benchmarks: kernels -->\n| old |\n\n<!-- benchmarks: sim -->\n| kept |\n")
    shown = report(saved, "--chart", chart, "--page", page)
    assert shown.returncode == 0, shown.stderr
    rows = [line.replace("|", " ").split() for line in shown.stdout.splitlines()]
    assert ["gelu", "1,000", "3,000", "8,000", "500", "3.00"] in rows
    assert ["rope", "2,000", "1,000", "**0.50**"] in rows
    assert "pocl: not installed" in shown.stdout
    assert "3.00x jax_jit" in chart.read_text()
    filled = page.read_text(encoding="utf-8")
    assert "**0.50** |\n\n<!-- benchmarks: sim -->\n| kept |\n" in filled
    assert "old" not in filled


def test_a_long_table_shows_each_peer_in_the_terminal_and_the_fastest_on_the_page(tmp_path):
    saved, page = tmp_path / "results.json", tmp_path / "page.md"
    times = {"lanewise": 0.001, "numpy": 0.008, "jax_jit": 0.003}
    values = [["add_odd", name, seconds] for name, seconds in times.items()]
    section = {"machine": "Some CPU", "values": values, "failures": [], "absences": []}
    saved.write_text(json.dumps({"version": 1, "sections": {"sizes": section}}))
    page.write_text("<!-- benchmarks: sizes -->\n")
    shown = report(saved, "--page", page)
    assert "8,000" in shown.stdout, shown.stderr
    row = page.read_text(encoding="utf-8").splitlines()[-1]
    assert row.replace("|", " ").split() == ["add_odd", "1,000", "jax_jit", "3.00"]


def test_a_file_of_something_else_is_refused(tmp_path):
    (tmp_path / "other.json").write_text("[1, 2]")
    shown = report(tmp_path / "other.json")
    assert shown.returncode == 2
    assert "holds no results of the benchmarks" in shown.stderr


@pytest.mark.parametrize("name", ["swiglu", "stencil"])
def test_the_check_passes_a_right_result_and_fails_one_wrong_element(name):
    arrays = families.inputs(name)
    result, expected = families_ours.prepare(name, arrays).result(), families.expected(name, arrays)
    check(result, expected)
    result[-1, -1] = float("nan")
    with pytest.raises(AssertionError, match="wrong result"):
        check(result, expected)


def shown_rows(tmp_path, section, values):
    figures = {"machine": "Some CPU", "values": values, "failures": [], "absences": []}
    saved = tmp_path / "results.json"
    saved.write_text(json.dumps({"version": 1, "sections": {section: figures}}))
    shown = report(saved)
    assert shown.returncode == 0, shown.stderr
    return [line.replace("|", " ").split() for line in shown.stdout.splitlines()]


def test_the_classics_show_other_units_the_fastest_peer_and_the_mean_of_a_group(tmp_path):
    values = [
        ["saxpy", "lanewise", 0.001],
        ["saxpy", "torch_eager", 0.009],
        ["saxpy", "numba", 0.008],
        ["saxpy", "bandwidth", 0.9],
        ["saxpy", "compile", 0.04],
        ["nbody", "lanewise", 0.002],
        ["nbody", "numba", 0.001],
    ]
    rows = shown_rows(tmp_path, "classics", values)
    assert ["saxpy", "1,000", "9,000", "8,000", "90", "40", "numba", "8.00"] in rows
    assert ["Geometric", "mean,", "tuned", "2.00"] in rows


def test_the_spread_over_blocks_is_the_worst_time_over_the_best(tmp_path):
    values = [["saxpy", "32", 1.2], ["saxpy", "256", 0.8], ["saxpy", "1024", 2.0]]
    rows = shown_rows(tmp_path, "classics_blocks", values)
    assert ["saxpy", "120", "80", "200", "2.50"] in rows
