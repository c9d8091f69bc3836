"""`triton.runtime.cache`. Compiled kernels and tuning results go to Lanewise's own cache."""

from __future__ import annotations

import os

from lanewise import _core
from lanewise._compile import cache


def triton_key() -> str:
    return f"lanewise-{_core.BUILD_ID}"


class FileCacheManager:
    """Libraries subclass it to change how Triton stores its files. Lanewise never asks one to."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = os.path.join(cache.directory(), "triton", key)
