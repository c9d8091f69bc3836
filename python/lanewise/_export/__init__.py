"""`compile(...).export(folder)`. The core writes the code, and this package makes files of it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from lanewise import _core
from lanewise._export import cpu, gpu
from lanewise._export.folder import write_files
from lanewise._export.targets import Targets, find_targets
from lanewise._export.traces import trace_for_export
from lanewise._launch.example import ExampleCall

_MOST_NAME_LENGTH = 200


def _c_name(name: str) -> str:
    """The prefix keeps it, and the files named after it, apart from all of C's own."""
    if not isinstance(name, str):
        raise TypeError(f"an export's name is a str, not a {type(name).__name__}")
    stem = _core.c_identifier(name)
    if not 0 < len(stem) <= _MOST_NAME_LENGTH:
        raise ValueError(
            f"{name!r:.60} makes no name in C of 1 to {_MOST_NAME_LENGTH} letters and digits. "
            "Give the export another, with name=."
        )
    return f"lw_{stem}"


def _write(
    subject: _core.ExportSubject,
    name: str,
    constants: Sequence[bytes],
    folder: Path,
    targets: Targets,
) -> list[Path]:
    if isinstance(targets, str):
        return write_files(folder, gpu.make_files(subject, name, constants, targets))
    return write_files(folder, cpu.make_files(subject, name, constants, targets))


def export_kernel(
    launch: _core.BoundLaunch, folder: str | os.PathLike[str], target: str | None, name: str | None
) -> list[Path]:
    path, targets = Path(folder), find_targets(target, launch.device)
    c_name = _c_name(launch.name if name is None else name)
    return _write(_core.ExportSubject.of_kernel(c_name, launch), c_name, (), path, targets)


def export_function(
    example: ExampleCall,
    device: str,
    folder: str | os.PathLike[str],
    target: str | None,
    name: str | None,
) -> list[Path]:
    path, targets = Path(folder), find_targets(target, device)
    c_name = _c_name(example.function.__name__ if name is None else name)
    graphs, constants = trace_for_export(example, only_general=isinstance(targets, str))
    subject = _core.ExportSubject.of_function(c_name, graphs, example.arguments)
    return _write(subject, c_name, constants, path, targets)
