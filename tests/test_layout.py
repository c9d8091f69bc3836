"""Dependencies point one way, as docs/internals/architecture.md lists them."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src"
PACKAGE = ROOT / "python" / "lanewise"


def _imported_names(path):
    package = path.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join([*anchor, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_includes_point_only_up_the_list_of_folders():
    page = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
    folders = re.findall(r"^\| `src/(\w+)` \|", page, re.MULTILINE)
    assert sorted(folders) == sorted(path.name for path in SOURCE.iterdir() if path.is_dir())

    wrong = []
    for position, folder in enumerate(folders):
        for path in [*(SOURCE / folder).rglob("*.h"), *(SOURCE / folder).rglob("*.cpp")]:
            text = path.read_text(encoding="utf-8")
            for header in re.findall(r'^#include "(.+?)"', text, re.MULTILINE):
                if header.partition("/")[0] not in folders[: position + 1]:
                    wrong.append(f"{path.relative_to(ROOT)} includes {header}")
    assert wrong == []


def test_only_the_command_line_and_the_package_itself_import_the_aliases():
    importers = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "compat")
        and any(name.startswith("lanewise.compat") for name in _imported_names(path))
    }
    assert importers == {"__init__.py", "_cli.py"}


def test_no_two_headers_define_one_class():
    # The linker would keep one's inline members for both, and say nothing.
    homes = {}
    for header in sorted((Path(__file__).parents[1] / "src").rglob("*.h")):
        pattern = r"^namespace ([\w:]+) \{|^(?:class|struct) (\w+)(?: final)?(?: : [^;\n]*)? \{"
        namespace = ""
        for opened, name in re.findall(pattern, header.read_text(), re.MULTILINE):
            namespace = opened or namespace
            assert not name or homes.setdefault((namespace, name), header) == header, name
    assert homes
