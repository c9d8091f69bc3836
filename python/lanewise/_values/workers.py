"""How many threads to use in another library's worker process."""

from __future__ import annotations

import os
import sys

from lanewise import _core


def leave_cores_to_other_workers() -> None:
    """Dask runs a task on every core already, and tells libraries so in `OMP_NUM_THREADS`.

    It sets that variable in its client too, which is why only its workers heed it.
    """
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None or os.environ.get("LANEWISE_NUM_THREADS"):
        return
    if multiprocessing.current_process().name.startswith("Dask Worker"):
        allowed = os.environ.get("OMP_NUM_THREADS", "")
        count = int(allowed) if allowed.isdecimal() else 1
        _core.set_thread_count(max(1, min(count, _core.thread_count())))
