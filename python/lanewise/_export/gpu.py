"""The files of an export for a GPU: each stage's source, and the launch description."""

from __future__ import annotations

import json
from collections.abc import Sequence

from lanewise import _core
from lanewise._compile import listing
from lanewise._export.folder import NOTICE, STAMP, short_hash, stamped

_SUFFIXES = {"cuda": "cu", "hip": "hip", "metal": "metal", "opencl": "cl"}


def make_files(
    subject: _core.ExportSubject, name: str, constants: Sequence[bytes], language: str
) -> dict[str, bytes]:
    text, sources = subject.for_gpu(language, listing.LISTING)
    description = {"stamp": STAMP, **json.loads(text), "constants": []}
    files = {}
    for number, source in enumerate(sources):
        file = f"{name}{f'.{number}' if len(sources) > 1 else ''}.{_SUFFIXES[language]}"
        files[file] = stamped(f"// {NOTICE}\n{source}")
        description["stages"][number] = {"source": file, **description["stages"][number]}
    for number, elements in enumerate(constants):
        # These have no room for a stamp, so other contents get another name.
        file = f"{name}.{short_hash(elements)}.bin"
        files[file] = elements
        description["constants"].append({"name": f"_constant{number}", "file": file})
    return {f"{name}.{language}.json": stamped(json.dumps(description, indent=2) + "\n"), **files}
