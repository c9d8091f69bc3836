"""The corpus, the examples and the fuzzer's kernels give on each target what they give on `sim`."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

import pytest

import lanewise as lw
from fuzz import harness
from fuzz.generator import TILE_PERIOD, generate
from lanewise import _selftest
from lanewise._selftest.check import Outcome, Status

from . import example_checks
from .isolation import isolated
from .targets import TARGETS
from .tools import FULL

CHECKS = (*_selftest.CHECKS, *example_checks.CHECKS)

# The default run takes one check in so many, and so many random kernels. Targets that compile
# slowly, or that differ little from another, take fewer.
_SAMPLES = {
    "pocl": (13, 3),
    "oclgrind": (10, 4),
    "cuda": (3, 12),
    "cuda-small": (20, 2),
    "hip-32": (20, 2),
    "hip-small": (40, 1),
    "hip-64": (5, 8),
    "metal": (4, 10),
    "metal-radeon": (20, 2),
    "riscv-128": (10, 5),
    "riscv-256": (20, 3),
    "aarch64": (10, 5),
}
_FULL_FUZZ_FACTOR = 5
_WAITS_ON_AN_ATOMIC = re.compile(r"while lw\.atomic_cas|lw\.atomic_add\(.*\) ==")

_TOO_LARGE = {"faults.offsets_past_two_to_the_31"}
_WIDE = {check.name for check in CHECKS if check.needs}
_UNSUPPORTED = {
    "oclgrind": _TOO_LARGE,
    "cuda-small": _TOO_LARGE,
    "hip-small": _TOO_LARGE,
    "metal": _WIDE,
    "metal-radeon": _WIDE | _TOO_LARGE,
}

each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=str)


def place_of(target):
    """Each target starts elsewhere, so that the samples together cover more."""
    return list(TARGETS).index(target.name)


def sampled_checks(target):
    step = 1 if FULL else _SAMPLES[target.name][0]
    slow = {*example_checks.SLOW_TO_IMPORT, *_TOO_LARGE}
    quick = [check for check in CHECKS if check.name not in slow]
    return CHECKS if FULL else quick[place_of(target) % step :: step]


@contextlib.contextmanager
def oclgrind_reports(target):
    """Gives a list, which afterwards holds what Oclgrind wrote to the standard error stream."""
    reports = []
    with tempfile.TemporaryFile("w+") as log, os.fdopen(os.dup(2)) as outer:
        if target.name == "oclgrind":
            os.dup2(log.fileno(), 2)
        try:
            yield reports
        finally:
            os.dup2(outer.fileno(), 2)
        log.seek(0)
        reports += re.split(r"^(?=\S)", log.read(), flags=re.MULTILINE)


def complaint(reports, shares_under_atomics):
    """Oclgrind knows nothing of locks, so it takes whatever they guard for a race."""
    excused = "data race" if shares_under_atomics else "nothing"
    return "".join(each for each in reports if excused not in each).strip()[:2000]


@isolated
def run_checks(target):
    outcomes = {}
    for check in sampled_checks(target):
        with oclgrind_reports(target) as reports:
            outcomes[check.name] = check.run(target.device)
        if text := complaint(reports, "spin_lock" in check.name):
            outcomes[check.name] = Outcome(Status.FAILED, text)
    return outcomes


@each_target
def test_the_corpus_and_the_examples_agree_with_sim(target):
    outcomes = run_checks(target=target)
    unsupported = _UNSUPPORTED.get(target.name, set())
    surprises = [
        f"{name}: {outcome.status.value} {outcome.detail}"
        for name, outcome in outcomes.items()
        if outcome.status is not (Status.UNSUPPORTED if name in unsupported else Status.PASSED)
    ]
    assert outcomes
    assert not surprises, "\n".join(surprises)


@isolated
def run_rounding_checks(target):
    return [check.run(target.device) for check in CHECKS if check.name.startswith("rounding.")]


@pytest.mark.parametrize("target", [TARGETS["metal"], TARGETS["pocl"]], ids=str)
def test_rounding_holds_without_float64_and_where_the_vendor_regroups(target):
    assert set(run_rounding_checks(target=target)) == {Outcome(Status.PASSED)}


@isolated
def run_random_kernels(target):
    count = _SAMPLES[target.name][1] * (_FULL_FUZZ_FACTOR if FULL else 1)
    first = 1000 * place_of(target)
    verdicts = {}
    tiles = [TILE_PERIOD * (first + each) + 1 for each in range(count // 3 + 1)]
    for seed in (*range(first, first + count), *tiles):
        case = generate(seed)
        with oclgrind_reports(target) as reports:
            verdicts[seed] = harness.check(case, [target.device])
        if text := complaint(reports, _WAITS_ON_AN_ATOMIC.search(case.source)):
            verdicts[seed] = harness.Verdict("report", target.name, text)
    return verdicts


@each_target
def test_random_kernels_agree_with_sim(target):
    verdicts = run_random_kernels(target=target)
    failures = [
        f"seed {seed}: {verdict.kind} {verdict.detail}"
        for seed, verdict in verdicts.items()
        if verdict.kind not in ("agree", "unsupported")
    ]
    assert not failures, "\n".join(failures)
    assert any(verdict.kind == "agree" for verdict in verdicts.values())


@isolated
def race(target):
    kernel = lw.kernel_from_source("def race(X):\n    X[0] = X[0] + lw.thread_id(0)\n")
    with oclgrind_reports(target) as reports:
        kernel[(1,), (4,)](lw.zeros(1, device=target.device))
    return complaint(reports, shares_under_atomics=False)


def test_oclgrind_is_heard_when_it_finds_a_race():
    assert "data race" in race(target=TARGETS["oclgrind"])


def test_every_example_has_a_check():
    scripts = Path(example_checks.demo.__file__).parent.glob("*.py")
    names = {f"examples.{script.stem}" for script in scripts}
    assert names == {check.name for check in example_checks.CHECKS}
