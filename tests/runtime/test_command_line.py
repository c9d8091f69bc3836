import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw
from lanewise._cli.commands import main


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "a $folder; with 'text'"
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(folder))
    return folder


def rows(text):
    return {line[:20].strip(): line[20:] for line in text.splitlines()}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=60)


def test_info_shows_devices_features_and_the_cache(cpu, cache, capsys):
    assert main(["info"]) == 0
    shown = rows(capsys.readouterr().out)
    assert shown["cpu"].endswith("(current)") and {"cuda", "hip", "metal", "opencl"} <= set(shown)
    assert shown["target"].startswith(cpu) and cpu in shown["can run"]
    assert shown["threads"] == str(lw.get_num_threads())
    assert shown["folder"] == str(cache) and not cache.exists()


@pytest.mark.parametrize("variable", ["LANEWISE_CPU", "LANEWISE_DEVICE", "LANEWISE_CACHE_SIZE"])
def test_info_names_a_bad_setting_and_shows_the_rest(variable, monkeypatch, capsys):
    monkeypatch.setenv(variable, "nonsense")
    assert main(["info"]) == 1
    output = capsys.readouterr()
    assert variable in output.err and "folder" in rows(output.out)


def test_clearing_the_cache_removes_our_files_and_no_others(cache, capsys):
    plain = lw.kernel_from_source("def k(X, V: lw.constexpr):\n    X[0] = V + 918273")
    lw.autotune([lw.Config(V=1), lw.Config(V=2)], repeats=1)(plain)[1](np.zeros(1))
    names = ["notes.txt", "kernels/my.kernel", "kernels/draft.unfinished", "tuning/mine.json"]
    for name in names:
        (cache / name).write_text("the user's")

    assert main(["cache"]) == 0
    shown = rows(capsys.readouterr().out)
    assert shown["compiled kernels"].startswith("2 (") and shown["tuning results"].startswith("1 (")
    assert main(["cache", "clear"]) == 0
    assert capsys.readouterr().out == "compiled kernels removed: 2\ntuning results removed: 1\n"
    assert {path for path in cache.rglob("*") if path.is_file()} == {cache / name for name in names}


def test_clearing_does_not_follow_a_link_out_of_the_cache(cache, tmp_path, capsys):
    outside = tmp_path / ("0" * 64 + ".json")
    outside.touch()
    cache.mkdir()
    (cache / "tuning").symlink_to(tmp_path)
    assert main(["cache", "clear"]) == 1
    assert outside.exists() and "tuning results: not used" in capsys.readouterr().err


def test_the_package_runs_as_a_command():
    assert python("-m", "lanewise", "--version").stdout == f"lanewise {lw.__version__}\n"
    refused = python("-m", "lanewise", "cache", "burn")
    assert refused.returncode == 2 and "invalid choice: 'burn'" in refused.stderr


def test_tuning_and_profiling_load_only_when_used():
    script = """
import sys, lanewise as lw
parts = "_cli _launch.graph _reports _tuning".split()
print([part for part in parts if f"lanewise.{part}" in sys.modules], "autotune" in dir(lw))
from lanewise import Config
print(Config(BLOCK=2), hasattr(lw, "autotunes"))
"""
    assert python("-c", script).stdout == "[] True\nConfig(BLOCK=2) False\n"
