"""Where another tool's kernels mean something else than Python would.

A dialect only chooses ops, so nothing after the reader knows of it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Final

from lanewise._values.dtypes import DType

if TYPE_CHECKING:
    from lanewise._reader.interface import Argument
    from lanewise._reader.state import Handlers, Reader


class Dialect:
    """The defaults are Lanewise's own language. Another is an instance of a subclass."""

    truncates_division: bool = False
    """`/` on integers and `//` round toward zero, and `%` takes the dividend's sign, as in C."""
    truncates_indices: bool = False
    """A float may stand for an offset, an index or a loop's bound."""
    zeroes_unassigned: bool = False
    """A number or a matrix is 0 for a thread that has gone past every assignment to it."""
    passes_constants_at_run_time: bool = False
    """An `int` parameter may stand for a constant, so the reader says when the two agree."""
    names: Mapping[str, object] = {}
    """What a name, or the last part of a dotted one, means where nothing else resolves it."""
    dtype_names: Mapping[str, DType] = {}
    """The strings that may stand for dtypes."""
    ignored_keywords: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a built-in's name and a keyword that it takes to no effect."""
    allows_recursion: bool = False
    """A helper may call itself, if a condition that is known at compile time ends that."""
    expressions: ClassVar[Handlers] = {}
    statements: ClassVar[Handlers] = {}
    """These take the place of the reader's own, for those kinds of node."""

    def unwrap(self, value: object) -> object:
        """What a kernel sees in place of an object of the Python around it."""
        return value

    def bind(self, reader: Reader, arguments: Sequence[Argument]) -> Mapping[str, object] | None:
        """Adds the function's parameters and gives their values, or leaves that to the reader."""
        return None


NATIVE: Final = Dialect()
