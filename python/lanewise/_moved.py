"""A pickle names the module of each object in it. These have moved since a release wrote theirs."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOMES = {
    "_arrays.chunks": "_tracer.chunks",
    "_arrays.fused": "_launch.fused",
    "_benchmark": "_reports.benchmark",
    "_creation": "_arrays.creation",
    "_device": "_values.device",
    "_dtypes": "_values.dtypes",
    "_errors": "_values.errors",
    "_explain": "_reports.explain",
    "_gradients.tape": "_arrays.tape",
    "_gradients.torch_operator": "_torch.operator",
    "_graph": "_launch.graph",
    "_kernel": "_launch.kernel",
    "_language": "_arrays.language",
    "_profile": "_reports.profile",
    "_roofline": "_reports.roofline",
    "_simulator": "_values.simulator",
    "_tensor": "_arrays.tensor",
}


class _Finder:
    """Python asks it last, and so only for a module that has no file."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_moved = name.startswith("lanewise.") and name.partition(".")[2] in _HOMES
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = _HOMES[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = importlib.import_module(f"lanewise.{home}")


def install() -> None:
    sys.meta_path.append(_Finder())
