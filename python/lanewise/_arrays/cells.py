"""What has changed since a notebook's cell took a number. A cell with no operation runs unseen."""

from __future__ import annotations

import ast
import contextlib
import gc
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lanewise._arrays.homes import home_of, is_open
from lanewise._arrays.scopes import has_elements
from lanewise._arrays.statements import ITEM, statements_of
from lanewise._values.references import is_library, own_attributes, reachable

# The hashes of the facts before the latest cell's first number, which serve all of its rounds.
_latest: dict[tuple[CodeType, int, int], set[int]] = {}


def cell_among(frames: Iterable[FrameType]) -> FrameType | None:
    """Code at the top level, after whose end other code may use the same globals."""
    for each in frames:
        if each.f_code.co_name == "<module>" and (
            sys.flags.interactive or each.f_code.co_filename != each.f_globals.get("__file__")
        ):
            return each
    return None


def _mark(value: object) -> object:
    """An integer has no gradient to lose."""
    return (
        None if type(value) in (int, bool) else repr(value) if type(value) is float else id(value)
    )


def _checksum(array: Any) -> object:
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        elements = np.ascontiguousarray(array).reshape(-1)
        return elements.dtype.kind in "biu" or zlib.crc32(elements.view(np.uint8).data)
    return object()


def _members(value: object) -> list[Any]:
    own_attributes(value)  # Python may keep them in no dict until it is asked for one.
    return [] if is_open(value) or home_of(value) == "lanewise" else gc.get_referents(value)


def _facts(names: Mapping[str, Any]) -> Iterator[tuple[object, str, object]]:
    """Each owner with a step from it, and a mark of what is there. A variable's owner is None."""
    modules = [each for each in names.values() if type(each) is ModuleType]
    modules = [each for each in modules if not is_library(home_of(each))]
    variables = [*names.items(), *(pair for each in modules for pair in vars(each).items())]
    variables = [(name, value) for name, value in variables if not name.startswith("__")]
    for each in reachable((value for _, value in variables), True, _members):
        if type(each) is FunctionType:
            cells = zip(each.__code__.co_freevars, each.__closure__ or (), strict=True)
            variables += ((name, value) for name, cell in cells for value in gc.get_referents(cell))
        elif issubclass(type(each), ModuleType) or is_open(each):
            continue
        elif issubclass(type(each), type):
            yield from ((each, name, _mark(value)) for name, value in vars(each).items())
        elif has_elements(each):
            if own_attributes(each) or not getattr(each, "requires_grad", False):
                yield each, ITEM, _checksum(each)
        elif issubclass(type(each), dict):
            for key, value in dict.items(each):
                yield each, f"[{key}" if type(key) is str else ITEM, _mark(value)
        elif home_of(each) != "lanewise":
            yield each, ITEM, tuple(map(_mark, gc.get_referents(each)))
    for name, value in variables:
        is_recorded = has_elements(value) and getattr(value, "requires_grad", False)
        if not (is_recorded or issubclass(type(value), ModuleType | FunctionType)):
            yield None, name, _mark(value)


def _bound_first(code: CodeType) -> set[str]:
    """The variables that it binds before it reads them."""
    bound: set[str] = set()
    read: set[str] = set()
    for statement in statements_of(code):
        read.update(each.path[0] for each in statement.reads)
        bound.update({each.target.path[0] for each in statement.stores} - read)
    return bound


class Cell:
    """One that is running as this is made."""

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self._line = frame.f_lineno
        self._entries = len(self._history())
        key = frame.f_code, id(frame.f_globals), id(frame)
        if key not in _latest:
            _latest.clear()
            _latest[key] = {hash((id(a), b, c)) for a, b, c in _facts(frame.f_globals)}
        self._facts = _latest[key]

    def _history(self) -> list[str]:
        """IPython keeps each cell's text."""
        found = self.frame.f_globals.get("_ih")
        return found if type(found) is list else []

    def code_since(self) -> CodeType | None:
        """All that has run after it, if that is known."""
        history, own = self._history()[self._entries - 1 :], self.frame.f_code
        shell = self.frame.f_globals.get("get_ipython")
        if not (history and shell and f"[{self._entries - 1}]" in str(_title_of(shell(), own))):
            return None
        try:
            first, *others = (ast.parse(each).body for each in history)
            body = [each for each in first if (each.end_lineno or 0) >= self._line]
            code = compile(ast.unparse(ast.Module(sum(others, body), [])), "<cells>", "exec")
        except SyntaxError:
            return None
        return None if "get_ipython" in code.co_names else code  # A magic may run anything.

    def changes(self, following: FrameType | None) -> Iterator[tuple[object, str]]:
        """Owners and steps, but for what the following cell binds anew and this one spells out."""
        bound = _bound_first(following.f_code) if following else ()
        names = {name: each for name, each in self.frame.f_globals.items() if name not in bound}
        literals = set(map(id, self.frame.f_code.co_consts))
        for owner, step, mark in _facts(names):
            is_new = mark is not None and hash((id(owner), step, mark)) not in self._facts
            if is_new and not (owner is None and id(names.get(step, names)) in literals):
                yield owner, step


def _title_of(shell: Any, code: CodeType) -> object:
    return shell.compile.format_code_name(code.co_filename)
