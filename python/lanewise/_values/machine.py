"""What this machine's processor is."""

from __future__ import annotations

import contextlib
import functools
import platform


@functools.cache
def _facts() -> dict[str, str]:
    facts: dict[str, str] = {}
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        for line in file:
            if not line.strip():  # The other cores follow.
                break
            name, _, value = line.partition(":")
            facts[name.strip()] = value.strip()
    return facts


def processor() -> str:
    """Its maker's name for it, or failing that its architecture and whatever numbers it has."""
    facts = _facts()
    numbers = [facts[name] for name in ("CPU implementer", "CPU part") if name in facts]
    return facts.get("model name") or " ".join([platform.machine(), *numbers])


def processor_identity() -> str:
    """Virtual machines give many processors one name, so this adds the model's numbers."""
    numbers = [_facts()[name] for name in ("cpu family", "model") if name in _facts()]
    return " ".join([processor(), *numbers])
