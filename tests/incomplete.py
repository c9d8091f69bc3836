"""A pytest plugin that lists the tests which skipped, or did without a package.

After `pytest --list-incomplete FILE`, install what they lack, and `pytest @FILE` runs just those.
"""

from pathlib import Path

import pytest

import optional


def pytest_addoption(parser):
    parser.addoption(
        "--list-incomplete",
        type=Path,
        metavar="FILE",
        help="write to this file the tests that skip or do without a package",
    )


def pytest_sessionstart(session):
    listing = session.config.getoption("list_incomplete")
    if listing and not hasattr(session.config, "workerinput"):  # xdist's workers only add to it.
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text("")


def _note(node, report):
    listing = node.config.getoption("list_incomplete")
    if listing and (report.skipped or optional.done_without):
        # A test may have changed the working folder.
        with (node.config.invocation_params.dir / listing).open("a") as file:
            file.write(f"{node.nodeid}\n")
    optional.done_without.clear()
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _note(collector, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _note(item, (yield))
