"""Makes `import pypto`, and the like, give the module of that name under `lanewise.compat`."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

PREFIX = "lanewise.compat."

_ALIASES = frozenset(
    each.name
    for each in pkgutil.iter_modules([str(Path(__file__).parent)])
    if each.ispkg and not each.name.startswith("_")
)
# The real one is often installed, and other packages import it unasked.
_ON_REQUEST = frozenset(("triton",))


class _Finder:
    """It is its own loader."""

    def __init__(self) -> None:
        self.aliases: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.aliases:
            return None
        real = importlib.util.find_spec(PREFIX + name)
        if real is None:
            cause = f"No module named {name!r}: Lanewise's {name.partition('.')[0]} alias lacks it"
            raise ModuleNotFoundError(cause, name=name)
        is_package = real.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=real.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own empty module serves until `exec_module` replaces it."""

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module(PREFIX + module.__name__)
        # Loading a submodule binds it in its package, and would replace a function of that name.
        for name, loaded in list(sys.modules.items()):
            if f"{name}.".startswith(f"{PREFIX}{module.__name__}."):
                sys.modules[name.removeprefix(PREFIX)] = loaded


FINDER = _Finder()


def install(*names: str) -> None:
    """Makes `import NAME` give Lanewise's alias, as in `install("triton")`.

    Without names it does so for `locomp`, `pypto` and `kohakutpu`. From here on they shadow any
    installed package of those names. Each is loaded when it is first imported. A second call
    changes nothing.
    """
    for name in names:
        if not isinstance(name, str) or name not in _ALIASES:
            choices = ", ".join(sorted(_ALIASES))
            raise ValueError(f"there is no alias called {name!r}. Choose from: {choices}.")
    if FINDER not in sys.meta_path:
        FINDER.aliases.clear()
        sys.meta_path.insert(0, FINDER)
    added = set(names or _ALIASES - _ON_REQUEST) - FINDER.aliases
    if "kohakutpu" in added:
        added |= {"kohakuaccel"} - FINDER.aliases
    for name in [name for name in sys.modules if name.partition(".")[0] in added]:
        del sys.modules[name]
    FINDER.aliases |= added
