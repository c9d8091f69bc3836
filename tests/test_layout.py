"""Dependencies point one way in both languages, as docs/internals/architecture.md lists them."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src"
PACKAGE = ROOT / "python" / "lanewise"
PAGE = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
CPP_FILES = sorted(path for path in SOURCE.rglob("*") if path.suffix in (".h", ".c", ".cpp"))

# Siblings that must do without one another.
APART = [
    {"passes/cpu", "passes/gpu"},
    {"fusion/cpu", "fusion/gpu"},
    {"emit/llvm", "emit/c_family"},
    {f"devices/{path.name}" for path in (SOURCE / "devices").iterdir() if path.is_dir()},
]
# A package loads its public submodules when they are first named, as `import` would.
SUBMODULES = {f"lanewise.{name}" for name in "array_api compat nn optim random torch".split()}


def includes():
    for path in CPP_FILES:
        for header in re.findall(r'^#include "(.+?)"', path.read_text("utf-8"), re.MULTILINE):
            found = SOURCE / header if "/" in header else path.parent / header
            yield path.relative_to(SOURCE), found.relative_to(SOURCE)


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(path): path for path in sorted(PACKAGE.rglob("*.py"))}


def names_in(node, package, counts_types):
    """What it imports, at any depth, and the modules that it names in strings to import later."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        anchor = package[: len(package) + 1 - node.level] if node.level else ()
        module = ".".join([*anchor, *filter(None, [node.module])])
        for name in (f"{module}.{alias.name}" for alias in node.names):
            yield name if name in MODULES or name == "lanewise._core" else module
    elif isinstance(node, ast.Constant) and re.fullmatch(r"lanewise[\w.]*:\w+", str(node.value)):
        module = node.value.partition(":")[0]
        assert module in MODULES, node.value
        yield module
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    is_skipped = is_for_types and not counts_types and not isinstance(node.test, ast.UnaryOp)
    for child in node.orelse if is_skipped else ast.iter_child_nodes(node):
        yield from names_in(child, package, counts_types)


def imports():
    for module, path in MODULES.items():
        tree, package = ast.parse(path.read_text("utf-8")), path.relative_to(PACKAGE.parent).parts
        # What `lanewise` imports for type checkers, it loads on first use.
        is_root = module == "lanewise"
        for name in names_in(tree, package[:-1], counts_types=is_root):
            if name in MODULES and not (is_root and name in SUBMODULES):
                yield module, name


def assert_no_circle(edges):
    sorter = graphlib.TopologicalSorter()
    for user, used in edges:
        if user != used:
            sorter.add(user, used)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(map(str, error.args[1])))
    assert sorter.get_ready()


def test_includes_point_only_up_the_list_of_folders():
    folders = re.findall(r"^\| `src/(\w+)` \|", PAGE, re.MULTILINE)
    assert set(folders) == {path.relative_to(SOURCE).parts[0] for path in CPP_FILES}
    assert not [
        f"{user} includes {used}"
        for user, used in includes()
        if folders.index(used.parts[0]) > folders.index(user.parts[0])
    ]


def test_no_files_include_one_another_in_a_circle():
    assert_no_circle((user.with_suffix(""), used.with_suffix("")) for user, used in includes())


def test_back_ends_do_without_one_another():
    pairs = {("/".join(user.parts[:2]), "/".join(used.parts[:2])) for user, used in includes()}
    assert not [
        pair for pair in pairs if len(set(pair)) == 2 and any(set(pair) <= s for s in APART)
    ]


@pytest.mark.parametrize("folder", ["emit", "runtime", "autograd"])
def test_a_folder_that_runs_no_pass_includes_none(folder):
    used = {used.parts[0] for user, used in includes() if user.parts[0] == folder}
    assert used and "passes" not in used


def test_each_folder_has_its_own_namespace():
    wrong = []
    for path in (
        each
        for each in CPP_FILES
        if each.parent.name != "rt" and "namespace lanewise" in each.read_text("utf-8")
    ):
        parts = path.parent.relative_to(SOURCE).parts
        spelled = {"export": "exporting", "support": "inline support", "common": "inline common"}
        wanted = "::".join(["lanewise", *(spelled.get(part, part) for part in parts)])
        text = re.sub(
            r"namespace [\w: ]+ \{\n((class|struct) \w+;\n)+\}", "", path.read_text("utf-8")
        )
        found = set(re.findall(r"^namespace (lanewise[\w: ]*) \{", text, re.MULTILINE))
        if not all(f"{each}::".startswith(f"{wanted}::") for each in found):
            wrong.append(f"{path.relative_to(SOURCE)} opens {sorted(found)}")
    assert not wrong


def test_each_cpp_test_keeps_its_names_to_itself():
    # They are compiled as one unit.
    tests = sorted((ROOT / "tests/cpp").glob("*_test.cpp"))
    assert tests
    assert not [path.name for path in tests if f"::{path.stem} {{" not in path.read_text("utf-8")]


def test_no_two_headers_define_one_class():
    # The linker would keep one's inline members for both, and say nothing.
    homes = {}
    for header in (path for path in CPP_FILES if path.suffix == ".h"):
        pattern = r"^(?:class|struct) (\w+)(?: final)?(?: : [^;\n]*)? \{"
        for name in re.findall(pattern, header.read_text("utf-8"), re.MULTILINE):
            assert homes.setdefault((header.parent, name), header) == header, name
    assert homes


def test_imports_point_only_up_the_list_of_packages():
    rows = re.findall(r"^\| ((?:`lanewise[\w.]*`(?:, )?)+) \|", PAGE, re.MULTILINE)
    layers = {name: at for at, row in enumerate(rows) for name in re.findall(r"`(.+?)`", row)}

    def package_of(module):
        return ".".join(module.split(".")[:2])

    assert sorted(layers) == sorted(set(map(package_of, MODULES)))
    assert not [
        f"{user} imports {used}"
        for user, used in imports()
        if layers[package_of(used)] > layers[package_of(user)]
    ]


def test_no_modules_import_one_another_in_a_circle():
    assert_no_circle(imports())


def test_only_the_command_line_imports_the_aliases():
    users = {user for user, used in imports() if used.startswith("lanewise.compat")}
    assert {user for user in users if not user.startswith("lanewise.compat")} == {
        "lanewise._cli.commands"
    }


def users_of(pattern):
    found = (path for path in CPP_FILES if re.search(pattern, path.read_text("utf-8")))
    return {path.relative_to(SOURCE).parts[0] for path in found}


def test_the_bindings_leave_the_interpreter_and_its_lifetimes_alone():
    internals = r"\b_Py|->(tp|ob|ma|wr)_|Py_REFCNT|PyWeak|PyThreadState|PyGILState|PyCapsule"
    assert users_of(internals) == {"interpreter"}


def test_only_the_bindings_add_to_the_module():
    assert users_of(r"nb::class_|nb::module_&") == {"bindings"}
