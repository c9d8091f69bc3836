"""The few of Triton's settings that host code reads. Each starts from Triton's variable."""

import os
from types import SimpleNamespace

runtime = SimpleNamespace(
    interpret=False,
    debug=os.environ.get("TRITON_DEBUG") != "0",
    launch_enter_hook=None,
    launch_exit_hook=None,
)
autotuning = SimpleNamespace(print=os.environ.get("TRITON_PRINT_AUTOTUNING") == "1")
