"""Installs the aliases in each Python that `lanewise run` starts, and in those that it starts.

Python runs this file because its folder is on PYTHONPATH. It imports Lanewise only when an alias is
asked for, so a script can still set variables that NumPy reads as it loads.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))


class _InstallOnDemand:
    def __init__(self) -> None:
        self._aliases = {name for name in os.listdir(os.path.dirname(_FOLDER)) if name[0] != "_"}
        if os.environ.get("LANEWISE_TRITON") != "1":
            self._aliases.discard("triton")

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._aliases:
            return None
        from lanewise.compat._finder import FINDER, install

        install(name)
        return FINDER.find_spec(name)


def _run_hidden_sitecustomize() -> None:
    """Runs the file that Python would have run in place of this one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _InstallOnDemand())
    _run_hidden_sitecustomize()
