"""Winners on disk. Whatever goes wrong here costs a tuning, and nothing else.

Each is a JSON file in the cache's `tuning` folder, named after the digest of its problem:

    format    "lanewise-tuning"
    version   1
    problem   what `identity.identify` gave
    winner    a position among the configs
    seconds   each config's time, or null if it failed
    checksum  the digest of the other members

A digest is BLAKE2b-256 of JSON with sorted keys, no spaces and only ASCII.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any, NamedTuple

from lanewise._compile import cache

_HEADER = {"format": "lanewise-tuning", "version": 1}
_MOST_FILES = 4096
# The folder is counted after about one write in this many.
_WRITES_PER_COUNT = 64


class Record(NamedTuple):
    """The outcome of timing every config."""

    winner: int
    seconds: tuple[float | None, ...]


def digest(document: object) -> str:
    """Equal for equal documents."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return cache.digest(text.encode()).hex()


def encode(problem: dict[str, Any], record: Record) -> bytes:
    """The contents of a winner's file."""
    body = {**_HEADER, "problem": problem, "winner": record.winner, "seconds": record.seconds}
    return json.dumps({**body, "checksum": digest(body)}, indent=1).encode() + b"\n"


def decode(problem: dict[str, Any], data: bytes) -> Record | None:
    """None unless `data` is a whole file of a known format, made for this problem."""
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        body = dict(json.loads(data))
        is_whole = body.pop("checksum") == digest(body)
        if is_whole and _HEADER.items() <= body.items() and body["problem"] == problem:
            winner, seconds = body["winner"], tuple(body["seconds"])
            count = len(problem["configs"])
            if type(winner) is int and 0 <= winner < count == len(seconds):
                return Record(winner, seconds)
    return None


def _file_name(problem: dict[str, Any]) -> str:
    return digest(problem) + cache.TUNING.suffix


def load(problem: dict[str, Any]) -> Record | None:
    """The record for a problem, if there is a sound one."""
    if cache.limit_bytes() > 0:
        with contextlib.suppress(OSError), cache.private_folder(cache.TUNING.name) as folder:
            return decode(problem, cache.read_file(folder, _file_name(problem)))
    return None


def save(problem: dict[str, Any], record: Record) -> None:
    """Keeps a record if it can."""
    if cache.limit_bytes() == 0:
        return
    name = _file_name(problem)
    with contextlib.suppress(OSError), cache.private_folder(cache.TUNING.name, True) as folder:
        cache.write_file(folder, name, encode(problem, record))
    if int(name[:4], 16) % _WRITES_PER_COUNT == 0:
        cache.clear(cache.TUNING, keep=_MOST_FILES)
