"""Packages that only some tests need. A missing one skips the test, except in CI."""

import importlib
import os

import pytest

_INSTALL_COMMANDS = {
    "torch": "pip install torch (its CPU build is enough: see docs/internals/development.md)",
    "pyopencl": "pip install pyopencl && apt-get install pocl-opencl-icd",
    "fla": "pip install fla-core",
    "liger_kernel": "pip install liger-kernel (after PyTorch's CPU build)",
    "IPython": "pip install ipython",
}

done_without = set()
"""The packages that the running test would have used too. See `incomplete.py`."""


def _install_command(package):
    return _INSTALL_COMMANDS.get(package, f"pip install {package}")


def _fail_in_ci(what, command):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have {what}: {command}", pytrace=False)


def unavailable(what, command):
    """Ends a test that lacks something, and gives the command that installs it."""
    _fail_in_ci(what, command)
    pytest.skip(f"needs {what}: {command}", allow_module_level=True)


def find(package):
    """Import a package that a test has a use for but can do without, or else return None."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError:
        done_without.add(package)
    _fail_in_ci(package, _install_command(package))
    return None


def require(package):
    """Import and return a package that is compared with or run beside."""
    module = find(package)
    if module is None:
        unavailable(package, _install_command(package))
    if package == "pyopencl" and not _has_pocl(module):
        unavailable("PoCL", _install_command(package))
    return module


def _has_pocl(opencl):
    try:
        return any("Portable Computing" in each.name for each in opencl.get_platforms())
    except opencl.Error:
        return False
