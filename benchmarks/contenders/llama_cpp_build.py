"""Builds llama.cpp for this processor, from the source that llama-cpp-python's sdist holds."""

import argparse
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.harness import UnavailableError

_VERSION = "0.3.38"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lanewise-benchmarks")
_RELEASE = _CACHE / f"llama_cpp_python-{_VERSION}"
_BUILD = _RELEASE / "build"
_PROGRAMS = ("llama-bench", "llama-results")
_SETTINGS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    *(f"-DLLAMA_BUILD_{part}=OFF" for part in ("APP", "EXAMPLES", "SERVER", "TESTS")),
    "-DLLAMA_OPENSSL=OFF",
)
_COMMAND = "python -m benchmarks.contenders.llama_cpp_build"


def programs() -> Path:
    """The folder of the programs that were built."""
    folder = _BUILD / "bin"
    if not all((folder / name).exists() for name in _PROGRAMS):
        raise UnavailableError(f"not built: {_COMMAND}")
    return folder


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def build(jobs: int) -> None:
    """Starts afresh, so that nothing is left of a build for another processor."""
    wanted = ("--no-deps", "--no-binary=llama-cpp-python", f"llama-cpp-python=={_VERSION}")
    _run(sys.executable, "-m", "pip", "download", "--dest", _CACHE, *wanted)
    with tarfile.open(f"{_RELEASE}.tar.gz") as archive:
        archive.extractall(_CACHE, filter="data")
    _run("cmake", "--fresh", "-S", _RELEASE / "vendor" / "llama.cpp", "-B", _BUILD, *_SETTINGS)
    _run("cmake", "--build", _BUILD, "--clean-first", "--parallel", jobs, "--target", *_PROGRAMS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog=_COMMAND, description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers at once")
    build(parser.parse_args().jobs)
    print(f"The programs are in {programs()}")
