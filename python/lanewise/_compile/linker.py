"""Links code for an emulated processor, with GNU's cross linker."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from lanewise import _core
from lanewise._compile import llvm
from lanewise._values.errors import DeviceError

SCRIPT = f"""
ENTRY({_core.ENTRY_NAME})
PHDRS {{ all PT_LOAD FILEHDR PHDRS FLAGS(5); }}
SECTIONS {{
  . = 0x10000 + SIZEOF_HEADERS;
  .text : {{ *(.text .text.* .rodata .rodata.* .srodata .srodata.*) }} :all
  /DISCARD/ : {{ *(*) }}
}}
"""
"""One segment that starts with the file, which can so be copied to any page and run there."""

_MOST_SECONDS = 120


def linked_code(text: str, target: _core.Target) -> bytes:
    """Compiles LLVM text to an ELF executable. An undefined symbol is an error."""
    code = llvm.object_code(text, target)
    linker = f"{target.architecture}-linux-gnu-ld"
    # Relaxing would turn relative addresses into absolute ones.
    command = [linker, "--no-relax", "-static", "-s", "-T", "script", "-o", "linked", "code.o"]
    try:
        with tempfile.TemporaryDirectory(prefix="lanewise-") as name:
            folder = Path(name)
            (folder / "script").write_text(SCRIPT)
            (folder / "code.o").write_bytes(code)
            subprocess.run(
                command, cwd=folder, capture_output=True, check=True, timeout=_MOST_SECONDS
            )
            return (folder / "linked").read_bytes()
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip()
        trouble = f"failed with status {error.returncode}: {said[:500]}"
    except (OSError, subprocess.TimeoutExpired) as error:
        trouble = f"did not run: {error}"
    raise DeviceError(
        f"the linker {linker} {trouble}",
        mend=f"Install it with: apt-get install binutils-{target.architecture}-linux-gnu",
    )
