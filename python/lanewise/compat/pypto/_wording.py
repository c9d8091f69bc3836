"""Puts Lanewise's errors into PyPTO's words."""

from __future__ import annotations

import re

from lanewise._values.errors import Error
from lanewise.compat.pypto._dtypes import NAMES

_WORDS = {
    **{dtype.name: name for dtype, name in NAMES.items()},
    "a chunks loop": "a loop",
    "chunks loops": "loops",
    "go through chunks": "go through a loop",
    "a chunk's start": "a loop's index",
    "from `start`": "from the index",
    "chunk": "iteration",
    "astype": "pypto.cast",
    "broadcast_to": "expand_clone",
    "lw.where": "pypto.where",
    "Use Lanewise's function": "Use PyPTO's function",
    "To index by an array, use lw.take.": "",
    "Make a tensor of it with lw.tensor.": "Pass it to the kernel as a tensor.",
    "fused function": "kernel",
}
# What stands in quotes is the user's own name for something, and stays.
_PATTERN = re.compile(rf"(?<!\w)(?:'[^']*'|(?:{'|'.join(map(re.escape, _WORDS))})(?!\w))")


def reword(error: Error) -> None:
    error.cause, error.mend = (
        _PATTERN.sub(lambda match: _WORDS.get(match[0], match[0]), text)
        for text in (error.cause, error.mend)
    )
    error._locate(error._span, error.kernel)
