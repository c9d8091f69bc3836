"""Machine code on disk. Whatever goes wrong here costs a compilation, and nothing else.

An entry is one file, named after its key. Its numbers are little-endian:

    bytes  0-3    "LWKC"
           4-7    the format's version
           8-39   the BLAKE2b-256 checksum of all that follows
          40-71   the key
          72-87   the plan: scratch bytes (64 bits), granule and width (32 each)
          88-     an object file and the checksum of its kernel's name, or a GPU driver's binary
                  with a plan of zeros
"""

from __future__ import annotations

import contextlib
import os
import stat
import struct
import time
from _blake2 import blake2b  # As `hashlib` has it, but that takes milliseconds to load OpenSSL.
from collections.abc import Iterator

from lanewise import _core
from lanewise._values.errors import DeviceError
from lanewise._values.records import Record

Plan = tuple[int, int, int]

VARIABLES = ["LANEWISE_CACHE_DIR"]
"""The first of these that is set names the cache's root."""

_PREAMBLE = b"LWKC" + (1).to_bytes(4, "little")
_DIGEST_BYTES = 32
_FIELDS = struct.Struct(f"<{_DIGEST_BYTES}sqii")
_SUFFIX = ".kernel"
_UNFINISHED_SUFFIX = ".unfinished"

_DEFAULT_LIMIT_MIB = 256
_MAX_ENTRY_BYTES = 64 << 20
_ABANDONED_SECONDS = 3600
# The folder is measured about this often while a limit's worth is written.
_MEASUREMENTS_PER_LIMIT = 32


class Entry(Record):
    """One variant of one kernel."""

    plan: Plan
    code: bytes


class File(Record):
    """A file of the cache. Files sort from the least recently used."""

    last_used: float
    name: str
    size: int


class Folder(Record):
    """One of the cache's folders, and how the names of its entries end."""

    name: str
    suffix: str


KERNELS = Folder("kernels", _SUFFIX)
TUNING = Folder("tuning", ".json")


def digest(data: bytes) -> bytes:
    """The hash that keys and checksums are made with."""
    return blake2b(data, digest_size=_DIGEST_BYTES).digest()


def name_tag(kernel: str) -> bytes:
    """What follows the code of the kernel that an entry was compiled for. Loaders ignore it."""
    return digest(kernel.encode(errors="backslashreplace"))


def encode(key: bytes, entry: Entry) -> bytes:
    """The contents of an entry's file."""
    body = _FIELDS.pack(key, *entry.plan) + entry.code
    return _PREAMBLE + digest(body) + body


def decode(key: bytes, data: bytes) -> Entry | None:
    """None unless `data` is a whole entry of this format, made for this key."""
    body = data[len(_PREAMBLE) + _DIGEST_BYTES :]
    if len(body) < _FIELDS.size or not data.startswith(_PREAMBLE + digest(body) + key):
        return None
    return Entry(_FIELDS.unpack_from(body)[1:], body[_FIELDS.size :])


def directory() -> str:
    """The cache's root, whether or not it exists."""
    for variable in VARIABLES:
        if chosen := os.environ.get(variable):
            return os.path.abspath(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "lanewise")


def limit_bytes() -> int:
    """How large the cache may grow. At zero it is neither read nor written."""
    text = os.environ.get("LANEWISE_CACHE_SIZE") or str(_DEFAULT_LIMIT_MIB)
    with contextlib.suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 2**20)
    mend = "Set it to a number of MiB, or to 0 for no cache."
    raise DeviceError(f"LANEWISE_CACHE_SIZE is {text!r}", mend=mend)


def _check_private(status: os.stat_result) -> None:
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user could put code in the cache")


@contextlib.contextmanager
def private_folder(name: str = KERNELS.name, create: bool = False) -> Iterator[int]:
    """A descriptor of one of the cache's folders. Raises OSError unless only we can write there.

    Files are opened through it, so the folder cannot be swapped for another after the check.
    """
    root = directory()
    if not os.path.isabs(root):
        raise FileNotFoundError("this user has no home")
    path = os.path.join(root, name)
    if create:
        os.makedirs(root, mode=0o700, exist_ok=True)
        os.makedirs(path, mode=0o700, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _check_private(os.fstat(folder))
        yield folder
    finally:
        os.close(folder)


def read_file(folder: int, name: str, *, is_use: bool = True) -> bytes:
    """Reads a file that only we can have written, and notes that it was used. Raises OSError."""

    def open_plain_file(path: str, flags: int) -> int:
        # Opening a pipe would otherwise wait for a writer.
        return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)

    with open(name, "rb", opener=open_plain_file) as file:
        status = os.fstat(file.fileno())
        _check_private(status)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_ENTRY_BYTES:
            raise OSError("not a file of the cache")
        if is_use:
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
        return file.read()


def write_file(folder: int, name: str, data: bytes) -> None:
    """Writes a file so that readers see all of it or none. Raises OSError."""

    def open_private_file(path: str, flags: int) -> int:
        return os.open(path, flags, 0o600, dir_fd=folder)

    unfinished = os.urandom(16).hex() + _UNFINISHED_SUFFIX
    try:
        with open(unfinished, "xb", opener=open_private_file) as file:
            file.write(data)
        os.replace(unfinished, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        _remove(folder, unfinished)
        raise


def is_enabled() -> bool:
    """Whether entries are read and written at all."""
    return limit_bytes() > 0 and _core.BUILD_ID != ""


def load(key: bytes) -> Entry | None:
    """The entry for a key, if there is a sound one."""
    if is_enabled():
        with contextlib.suppress(OSError), private_folder() as folder:
            return decode(key, read_file(folder, key.hex() + _SUFFIX))
    return None


def store(key: bytes, entry: Entry) -> None:
    """Keeps an entry if it can."""
    if not is_enabled():
        return
    data = encode(key, entry)
    limit = limit_bytes()
    with contextlib.suppress(OSError), private_folder(create=True) as folder:
        write_file(folder, key.hex() + _SUFFIX, data)
        # Measuring is slow in a large folder. The key serves as a die, so that short-lived
        # processes take their turn too.
        chance = len(data) * _MEASUREMENTS_PER_LIMIT / limit
        if int.from_bytes(key[:4], "little") < chance * 2**32:
            _evict(folder, limit)


def _is_ours(name: str, suffix: str) -> bool:
    """The user may have chosen a folder that holds other files."""
    stem = name.removesuffix(suffix)
    return stem != name and len(stem) in (32, 64) and not stem.strip("0123456789abcdef")


def _list(folder: int, suffix: str) -> list[File]:
    found = []
    for name in os.listdir(folder):
        if _is_ours(name, suffix):
            with contextlib.suppress(OSError):  # Another process may have removed it.
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                found.append(File(status.st_mtime, name, status.st_size))
    return sorted(found)


def _remove(folder: int, name: str) -> bool:
    try:
        os.unlink(name, dir_fd=folder)
    except OSError:
        return False
    return True


def _evict(folder: int, limit: int) -> None:
    for file in _list(folder, _UNFINISHED_SUFFIX):
        if file.last_used < time.time() - _ABANDONED_SECONDS:
            _remove(folder, file.name)
    kept = _list(folder, _SUFFIX)
    # Leaving room means that the limit is seldom passed before the next measurement.
    excess = sum(file.size for file in kept) - limit * 7 // 8
    for file in kept:
        if excess <= 0:
            break
        _remove(folder, file.name)
        excess -= file.size


def files(kind: Folder = KERNELS) -> list[File]:
    """A folder's entries, from the least recently used."""
    with contextlib.suppress(OSError), private_folder(kind.name) as folder:
        return _list(folder, kind.suffix)
    return []


def clear(kind: Folder = KERNELS, keep: int = 0) -> int:
    """Removes a folder's entries but for the `keep` latest, and gives how many it removed."""
    with contextlib.suppress(OSError), private_folder(kind.name) as folder:
        for file in _list(folder, _UNFINISHED_SUFFIX):
            _remove(folder, file.name)
        return sum(_remove(folder, file.name) for file in _list(folder, kind.suffix)[::-1][keep:])
    return 0


def clear_kernel(name: str) -> int:
    """Removes the entries that were compiled for kernels of this name, and gives their number."""
    removed = 0
    with contextlib.suppress(OSError), private_folder() as folder:
        for file in _list(folder, _SUFFIX):
            with contextlib.suppress(OSError):
                if read_file(folder, file.name, is_use=False).endswith(name_tag(name)):
                    removed += _remove(folder, file.name)
    return removed
