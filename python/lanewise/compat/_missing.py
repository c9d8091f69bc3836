"""The error for a name that an alias lacks."""

from __future__ import annotations

import dis
import functools
import sys
from typing import NoReturn

from lanewise.compat._finder import PREFIX


def describe_missing(owner: str, name: str) -> str:
    """`owner` is a module or a class as the user spells it, such as "pypto.Tensor"."""
    return f"Lanewise's {owner.partition('.')[0]} alias does not implement '{owner}.{name}'"


def _refuse(module: str, name: str) -> NoReturn:
    owner, caller = module.removeprefix(PREFIX), sys._getframe(1)
    # `from module import name` would put its own message in place of an AttributeError's.
    is_import = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
    if is_import and f"{module}.{name}" not in sys.modules:
        raise ImportError(describe_missing(owner, name), name=owner)
    raise AttributeError(describe_missing(owner, name))


def refuse_missing(package: str) -> None:
    """An alias calls this once it has imported all of its public modules, and it covers those."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{package}.") and "._" not in name:
            vars(module)["__getattr__"] = functools.partial(_refuse, name)
