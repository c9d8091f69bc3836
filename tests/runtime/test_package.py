"""What the package says about itself."""

import copy
from pathlib import Path

import lanewise as lw
from lanewise._arrays.function import ArrayFunction, parameters_of
from lanewise._values.records import Record


def test_all_lists_exactly_the_public_names():
    # `from lanewise import *` must neither need PyTorch nor take its name.
    public = [name for name in dir(lw) if not name.startswith("_") and name != "torch"]
    assert sorted(lw.__all__) == public


def test_the_version_is_the_one_that_pip_reports():
    project = Path(__file__).parents[2] / "pyproject.toml"
    assert f'\nversion = "{lw.__version__}"\n' in project.read_text()


def test_a_built_ins_parameters_are_those_of_its_signature():
    members = (*vars(lw).values(), *(getattr(lw.Tensor, name) for name in dir(lw.Tensor)))
    functions = [each for each in members if isinstance(each, ArrayFunction)]
    assert len(functions) > 50
    for function in functions:
        plain = [each._replace(kind=0) for each in function._parameters]
        assert plain == parameters_of(function._function), function


def test_a_record_acts_as_a_named_tuple():
    class Point(Record):
        x: int
        y: int = 2
        z: int = 3

    assert Point(1) == (1, 2, 3) and Point(1, 5).y == 5
    assert Point(1)._replace(z=None) == (1, 2, None)
    assert copy.deepcopy(Point(7, 8)).y == 8
