"""The `lanewise` command."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence

import lanewise
from lanewise import _core
from lanewise._compile import cache as _cache
from lanewise._values import machine
from lanewise._values.device import GPU_KINDS, device_count, gpu_properties
from lanewise._values.errors import DeviceError, Error
from lanewise._values.quantities import printable, show_size

_Rows = Iterator[tuple[str, str]]

_DEVICES = {
    "cpu": "vector code on this machine's cores",
    "sim": "the simulator, which finds races and uninitialised reads",
    "riscv": "emulated: RV64GCV code under QEMU",
    "aarch64": "emulated: NEON code under QEMU",
}
_TARGETS = ("avx512", "avx2", "sse", "neon")
_FOLDERS = {"compiled kernels": _cache.KERNELS, "tuning results": _cache.TUNING}


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _versions() -> _Rows:
    yield "lanewise", lanewise.__version__
    yield "Python", platform.python_version()
    for package in ("numpy", "llvmlite"):
        yield package, _version_of(package)


def _describe_device(name: str) -> str:
    gpu = gpu_properties(name)
    if gpu is None:
        return _DEVICES.get(name, "available")
    return f"{gpu.model}, {show_size(gpu.memory_bytes)}; {gpu.driver}"


def _devices() -> _Rows:
    current = _core.current_device()
    names = list(_DEVICES)
    for kind in GPU_KINDS:
        names += [kind, *(f"{kind}:{index}" for index in range(1, device_count(kind)))]
    for name in names:
        try:
            _core.open_device(name)
        except DeviceError as error:
            yield name, error.cause
        else:
            yield name, _describe_device(name) + (" (current)" if name == current else "")


def _cpu() -> _Rows:
    yield "processor", machine.processor()
    runnable = [name for name in _TARGETS if _core.named_cpu_target(name).runs_on_host()]
    yield "can run", ", ".join(runnable)
    target = _core.cpu_target()
    yield "target", f"{target.full_name()}, with vectors of {8 * target.vector_bytes} bits"
    features = [each.lstrip("+") for each in target.features.split(",") if each.startswith("+")]
    yield "features", ", ".join([target.cpu, *features])
    yield "threads", str(_core.thread_count())


def _trouble_with(folder: _cache.Folder) -> str:
    try:
        with _cache.private_folder(folder.name):
            return ""
    except FileNotFoundError:
        return ""
    except OSError as error:
        return f"not used: {error.strerror or error}"


def _cache_contents() -> _Rows:
    yield "folder", _cache.directory()
    for label, folder in _FOLDERS.items():
        files = _cache.files(folder)
        size = show_size(sum(file.size for file in files))
        yield label, _trouble_with(folder) or f"{len(files)} ({size})"
    limit = _cache.limit_bytes()
    yield "limit", show_size(limit) if limit else "0, so the cache is off"


def _complain(error: Error) -> None:
    print(f"lanewise: {printable(f'{error.cause}. {error.mend}')}", file=sys.stderr)


def _show(title: str, rows: Iterable[tuple[str, str]]) -> bool:
    """Gives false if a setting is bad, which must not hide the other sections."""
    print(title)
    try:
        for label, text in rows:
            print(f"  {label:<17} {printable(text)}")
    except Error as error:
        _complain(error)
        return False
    return True


def _info(options: argparse.Namespace) -> bool:
    sections = {"Versions": _versions, "Devices": _devices, "CPU": _cpu, "Cache": _cache_contents}
    results = [_show(title, rows()) for title, rows in sections.items()]
    return all(results)


def _use_cache(options: argparse.Namespace) -> bool:
    if options.action == "show":
        return _show("Cache", _cache_contents())
    is_clear = True
    for label, folder in _FOLDERS.items():
        print(f"{label} removed: {_cache.clear(folder)}")
        left = len(_cache.files(folder))
        if trouble := _trouble_with(folder) or (left and f"{left} could not be removed"):
            print(f"lanewise: {label}: {trouble}", file=sys.stderr)
            is_clear = False
    return is_clear


def _run(options: argparse.Namespace) -> bool:
    """Returns only if the program cannot be started."""
    from lanewise.compat._run import run

    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        print("lanewise: run needs a script, or -m and a module", file=sys.stderr)
        return False
    run(["-m" if options.is_module else "--", *program], options.device, options.triton)


def _selftest(options: argparse.Namespace) -> bool:
    from lanewise._selftest import report

    return report.run(options.device, options.only)


def _export(options: argparse.Namespace) -> bool:
    from lanewise._cli import export as command

    return command.run(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lanewise", description=lanewise.__doc__)
    parser.add_argument("--version", action="version", version=f"lanewise {lanewise.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.add_parser("info", help="show the devices, the CPU's features and the cache")
    cache = commands.add_parser("cache", help="show or clear the cache on disk")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    selftest = commands.add_parser("selftest", help="check a device's results against sim's")
    selftest.add_argument("--device", metavar="NAME", help="by default, the current device")
    selftest.add_argument("--only", metavar="TEXT", default="", help="the checks so named")
    export = commands.add_parser("export", help="write kernels for C and C++, or for a GPU")
    export.add_argument("source", metavar="FILE[:NAME]", help="a Python file, or a module's name")
    export.add_argument("folder", metavar="FOLDER", help="where the files go")
    export.add_argument("--target", help="x86-64, aarch64, riscv, avx2, cuda and so on")
    export.add_argument("--name", help="the C function's, after lw_")
    export.add_argument("--arguments", metavar="TEXT", help='such as "Float32[8, 64], 2.0, N=64"')
    export.add_argument("--grid", metavar="X[,Y[,Z]]", help="a typical launch's programs")
    export.add_argument("--threads", metavar="X[,Y[,Z]]", help="of each program")
    run = commands.add_parser(
        "run",
        help="run a program written for Triton, locomp, PyPTO or KohakuTPU",
        usage="lanewise run [--triton] [--device NAME] (SCRIPT | -m MODULE) [ARGUMENT ...]",
    )
    run.add_argument("--triton", action="store_true", help="make `import triton` give the alias")
    run.add_argument("--device", metavar="NAME", help="send every request for a device to NAME")
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a file")
    run.add_argument("program", nargs=argparse.REMAINDER, help="its name, and then its arguments")
    return parser


_COMMANDS = {
    "info": _info,
    "cache": _use_cache,
    "selftest": _selftest,
    "export": _export,
    "run": _run,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and gives its exit status."""
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        if options.command is None:
            parser.print_help()
        succeeded = options.command is None or _COMMANDS[options.command](options)
        sys.stdout.flush()
    except Error as error:
        _complain(error)
        return 1
    except BrokenPipeError:  # The reader has left, as `head` does, and Python would flush again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0 if succeeded else 1
