"""The numbers that `float(x)` has taken since the last backward pass."""

from __future__ import annotations

import collections
import sys
from collections.abc import Sequence
from types import FrameType

from lanewise._arrays.cells import Cell, cell_among
from lanewise._arrays.fingerprints import Fingerprint
from lanewise._arrays.homes import CLOSED, is_stdout_redirected
from lanewise._arrays.scopes import Stack
from lanewise._arrays.taint import Taint
from lanewise._values.references import OWN_PACKAGES, package_in

_MOST_PENDING = 64


class Round:
    """Most often no operation follows a number, or an earlier round has shown what it reaches.

    So the analysis waits until its verdict is needed. Frames are given with the innermost first.
    """

    def __init__(self, frames: Sequence[FrameType]) -> None:
        self._numbers: collections.deque[float] = collections.deque(maxlen=16)
        self._taint = Taint(frames)
        self._fingerprint = Fingerprint()
        self._cell: Cell | None = None
        self._asleep = [(each, each.f_lasti) for each in frames]
        self._new: list[tuple[Stack, bool]] = []  # Sources that the fingerprint lacks.
        self._pending: list[tuple[Stack, bool]] = []  # Those that only the analysis lacks.

    def add(self, number: float, frames: Sequence[FrameType]) -> None:
        home = package_in(frames[0].f_globals) if frames else "lanewise"
        if home not in CLOSED and home not in sys.stdlib_module_names:
            OWN_PACKAGES.add(home)
        self._note_cell(frames)
        self._numbers.append(number)
        self._new.append(([(each, each.f_lasti) for each in frames], is_stdout_redirected()))
        if len(self._new) + len(self._pending) >= _MOST_PENDING:
            self._follow_sources(frames)

    def reaches(self, frames: Sequence[FrameType], floats: set[int], has_others: bool) -> bool:
        """Whether one may be a constant of the running operation. Floats go by their identity."""
        if not floats.isdisjoint(map(id, self._numbers)):
            return True
        self._note_cell(frames)
        asleep = self._note_sources(frames)
        stack = [(each, each.f_lasti) for each in frames if each not in asleep]
        self._fingerprint.add(stack, len(floats), has_others, len(OWN_PACKAGES))
        if (verdict := self._fingerprint.verdict) is None:
            self._follow_sources(frames)
            verdict = self._taint.reaches(frames, None if has_others else floats)
            self._fingerprint.remember(verdict, self._taint.owners)
        return verdict

    def _note_sources(self, frames: Sequence[FrameType]) -> set[FrameType]:
        """Gives the frames that are of no account so far."""
        asleep = self._taint.asleep_among(frames)
        if len(asleep) < len(self._asleep):
            self._fingerprint.add([each for each in self._asleep if each[0] not in asleep])
            self._asleep = [each for each in self._asleep if each[0] in asleep]
        for stack, is_redirected in self._new:
            self._fingerprint.add([each for each in stack if each[0] not in asleep], is_redirected)
        self._pending += self._new
        self._new.clear()
        return asleep

    def _follow_sources(self, frames: Sequence[FrameType]) -> None:
        self._note_sources(frames)
        self._taint.add_sources(self._pending, frames)
        self._pending.clear()

    def _note_cell(self, frames: Sequence[FrameType]) -> None:
        ended = self._cell
        if ended is not None and ended.frame in frames:
            return
        frame = cell_among(frames)
        if ended is not None:
            self._fingerprint.is_valid = False
            self._follow_sources(frames)
            if code := ended.code_since():
                self._taint.add_cells(code, ended.frame.f_globals)
            else:
                self._taint.suspect(ended.changes(frame))
        self._cell = None if frame is None else Cell(frame)
