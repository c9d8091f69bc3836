"""`lanewise run`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lanewise import _core


def run(arguments: Sequence[str], device: str | None, has_triton: bool = False) -> NoReturn:
    """Replaces this process with `python ARGUMENTS`, in which the aliases are installed.

    So the program has Python's own `sys.argv`, `sys.path`, tracebacks, signals and exit status.
    """
    environment = dict(os.environ)
    if device is not None:
        environment["LANEWISE_FORCE_DEVICE"] = _core.open_device(device)
    if has_triton:
        environment["LANEWISE_TRITON"] = "1"
    folders = [str(Path(__file__).with_name("_startup")), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.execve(sys.executable, [sys.executable, *arguments], environment)
