"""What the package says about itself."""

from pathlib import Path

import lanewise as lw


def test_all_lists_exactly_the_public_names():
    # `from lanewise import *` must neither need PyTorch nor take its name.
    public = [name for name in dir(lw) if not name.startswith("_") and name != "torch"]
    assert sorted(lw.__all__) == public


def test_the_version_is_the_one_that_pip_reports():
    project = Path(__file__).parents[2] / "pyproject.toml"
    assert f'\nversion = "{lw.__version__}"\n' in project.read_text()
