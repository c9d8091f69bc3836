"""The files of an export for a CPU: the headers, the C source, the object and the CMake file."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from lanewise import _core
from lanewise._compile import llvm
from lanewise._export.folder import NOTICE, STAMP, short_hash, stamped

_ARCHITECTURE_TESTS = {
    "x86_64": "defined(__x86_64__)",
    "aarch64": "defined(__aarch64__)",
    "riscv64": "defined(__riscv) && __riscv_xlen == 64",
}

_SOURCE = """\
// {notice}
// It checks a call, chooses among the kernels in {name}.kernels.o, and runs them on threads.
// It is valid as C and as C++. The interface is in {name}.h, and the rest is private.
#if !({architecture_test}) || defined(_WIN32)
#error "{name} was exported for {triple}"
#endif

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "{name}.h"

{system_headers}
// An object of another export, or a runtime of another release, has other names.
#define SYMBOL(name) {prefix}##name
#define RT_SHARED_NAME(name) lanewise_{runtime_hash}_##name
#define RT_SHARED __attribute__((weak, visibility("hidden")))
#define RT_API static

// No export needs all of the runtime.
#pragma GCC diagnostic ignored "-Wunused-function"

#ifdef __cplusplus
extern "C" {{
#endif

{runtime}
{source}
#ifdef __cplusplus
}}
#endif
"""

_CMAKE = """\
# {notice}
#   include(FOLDER/{name}.cmake)
#   target_link_libraries(PROGRAM PRIVATE {name})
if(TARGET {name})
  return()
endif()

find_package(Threads REQUIRED)
add_library({name} STATIC
  "${{CMAKE_CURRENT_LIST_DIR}}/{name}.c"
  "${{CMAKE_CURRENT_LIST_DIR}}/{name}.kernels.o")
if(NOT CMAKE_C_COMPILER_LOADED)
  set_source_files_properties("${{CMAKE_CURRENT_LIST_DIR}}/{name}.c" PROPERTIES LANGUAGE CXX)
endif()
set_target_properties({name} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
target_compile_options({name} PRIVATE -O2)
target_include_directories({name} PUBLIC "${{CMAKE_CURRENT_LIST_DIR}}")
target_link_libraries({name} PUBLIC Threads::Threads)
"""


def _find(name: str) -> Path:
    """A wheel holds src/rt beside the export's own headers. A checkout has it where it was."""
    here = Path(__file__).resolve().parent
    packaged = here / "runtime" / name
    return packaged if packaged.exists() else here.parents[2] / "src" / name


@functools.cache
def _runtime() -> tuple[str, str]:
    """The system's headers that the runtime includes, and its own parts in one text."""
    seen = {"lanewise.h"}

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = _find(name).read_text("utf-8").replace("#pragma once\n", "")
        own = re.compile(r'^#include "(.*)"\n', re.MULTILINE)
        return "".join(map(expand, own.findall(text))) + own.sub("", text) + "\n"

    system = re.compile(r"^#include <[^/\n]*>\n", re.MULTILINE)
    linked = sorted(f"rt/{path.name}" for path in _find("rt").glob("*.c"))
    text = "".join(map(expand, [*linked, "call.h"]))
    return "".join(sorted(set(system.findall(text)))), re.sub(
        "\n{3,}", "\n\n", system.sub("", text)
    )


def _constant(symbol: str, data: bytes) -> str:
    escaped = "\\" + data.hex("\\") if data else ""
    return f'@{symbol} = hidden constant [{len(data)} x i8] c"{escaped}", align 64\n'


def make_files(
    subject: _core.ExportSubject,
    name: str,
    constants: Sequence[bytes],
    targets: Sequence[_core.Target],
) -> dict[str, bytes]:
    header, source, modules = subject.for_cpu(targets)
    system_headers, runtime = _runtime()
    contents = [source.encode(), *(text.encode() for text in modules), *constants]
    prefix = f"{name}_{short_hash(''.join(map(short_hash, contents)).encode())}_"

    data = _constant(f"{prefix}stamp", STAMP.encode()) + "".join(
        _constant(f"{prefix}constant{number}", each) for number, each in enumerate(constants)
    )
    kernels = [
        text.replace(
            f"define i32 @{_core.ENTRY_NAME}", f"define hidden i32 @{prefix}kernel{number}"
        )
        for number, text in enumerate(modules)
    ]
    # Each function names its own processor, so the least of them serves for the file.
    code = llvm.object_code(data, targets[-1], kernels)
    whole_source = _SOURCE.format(
        notice=NOTICE,
        name=name,
        architecture_test=_ARCHITECTURE_TESTS[targets[-1].architecture],
        triple=llvm.triple_for(targets[-1]),
        system_headers=system_headers,
        prefix=prefix,
        runtime_hash=short_hash(runtime.encode()),
        runtime=runtime,
        source=source,
    )
    return {
        f"{name}.h": stamped(f"// {NOTICE}\n{header}"),
        f"{name}.c": stamped(whole_source),
        f"{name}.kernels.o": stamped(code),
        f"{name}.cmake": stamped(_CMAKE.format(notice=NOTICE, name=name)),
        "lanewise.h": stamped(f"// {NOTICE}\n{_find('lanewise.h').read_text('utf-8')}"),
    }
