"""Lanewise's cache of machine code, which `LOCOMP_CACHE_DIR` moves too."""

from __future__ import annotations

from pathlib import Path

from lanewise._compile import cache

cache.VARIABLES.insert(0, "LOCOMP_CACHE_DIR")


def kernel_cache_dir() -> Path:
    """The cache's folder, whether or not it exists."""
    return Path(cache.directory())


def clear_kernel_cache(func: object = None) -> int:
    """Removes the entries of a kernel, a function or a name, or else all. Gives their number."""
    if func is None:
        return cache.clear()
    name = func if isinstance(func, str) else getattr(func, "__name__", None)
    if name is None:
        raise TypeError(f"clear_kernel_cache needs a kernel or a function, not {func!r:.60}")
    return cache.clear_kernel(name)
