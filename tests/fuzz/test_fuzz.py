"""A seeded minute of the fuzzer, and proof that it can fail."""

import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw

from . import harness, reach
from .campaign import Campaign, host_widths, write_script
from .generator import generate
from .harness import Case, Launch, Storage, Verdict, View
from .sandbox import Sandbox
from .shrink import shrink

COPY = Case(
    "def kernel(X, O):\n    O[lw.program_id(0)] = X[lw.program_id(0)]\n",
    "strict",
    "check",
    [
        Launch(
            (5,),
            (1,),
            {
                "X": Storage("Float32", 5, "edges", 1, "after"),
                "O": Storage("Float32", 9, "small", 2),
            },
            {"X": View("X", 0, (5,), (1,)), "O": View("O", 2, (5,), (1,))},
        )
    ],
    "BoundsError",
)


def test_random_kernels_agree_on_every_device(tmp_path):
    campaign = Campaign(host_widths(), tmp_path, seconds=60, shrink_seconds=10, max_scripts=3).run()
    print(campaign.summary())
    assert campaign.failures == 0, [
        path.read_text().partition('"""[1:]')[0] for path in campaign.scripts
    ]
    assert campaign.verdicts["agree"] > 0


def test_a_seed_gives_one_case():
    assert [repr(generate(seed)) for seed in range(50)] == [
        repr(generate(seed)) for seed in range(50)
    ]
    assert len({generate(seed).source for seed in range(50)}) > 45


def test_every_built_in_and_dtype_is_generated():
    used = set(
        re.findall(r"lw\.(\w+)", "".join(generate(seed, 0.5).source for seed in range(5000)))
    )
    exported = {name: getattr(lw, name) for name in dir(lw)}
    language = {
        name
        for name, value in exported.items()
        if isinstance(value, lw.DType)
        or getattr(value, "__module__", "") == "lanewise._arrays.language"
    }
    assert {"simd_sum", "Float16"} <= language
    assert language - used == set()


@pytest.mark.skipif("avx2" not in host_widths(), reason="some need a target that permutes")
def test_every_transformation_of_grids_is_reached():
    assert [name for name, number in reach.count(300).items() if number == 0] == []


def damage_the_cpu(monkeypatch, damage):
    run = harness._run

    def run_badly(kernel, launch, contents, device):
        outcome = run(kernel, launch, contents, "sim")
        if device != "sim":
            damage(outcome)
        return outcome

    monkeypatch.setattr(harness, "_run", run_badly)


@pytest.mark.parametrize(("programs", "offset"), [(5, 3), (5, 1), (5, 7), (6, 7)])
def test_one_wrong_bit_is_a_mismatch_in_a_tensor_or_beside_it(monkeypatch, programs, offset):
    def flip(outcome):
        outcome.memory["O"].view(np.uint32)[offset] ^= 1

    case = replace(COPY, launches=[replace(COPY.launches[0], grid=(programs,))])
    damage_the_cpu(monkeypatch, flip)
    assert harness.check(case, ["sse"]).kind == "mismatch"


def test_a_missing_error_is_a_failure(monkeypatch):
    case = replace(COPY, launches=[replace(COPY.launches[0], grid=(6,))])
    damage_the_cpu(monkeypatch, lambda outcome: setattr(outcome, "error", None))
    assert harness.check(case, ["sse"]).kind == "error"


def misbehave(case, widths, announce):
    announce(widths[0])
    if widths[0] == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if widths[0] == "hang":
        time.sleep(600)
    return Verdict("agree")


def test_the_sandbox_outlives_a_crash_and_a_hang():
    with Sandbox(timeout=2, checker=misbehave) as sandbox:
        assert sandbox.check(COPY, ["crash"]) == Verdict("crash", "crash", "SIGKILL")
        assert sandbox.check(COPY, ["hang"]).kind == "hang"
        assert sandbox.check(COPY, ["well"]).kind == "agree"


def test_shrinking_leaves_little_but_the_cause():
    def still_fails(case):
        return "simd_sum" in case.source and harness.check(case, []).kind == "agree"

    cases = (generate(seed) for seed in range(10_000))
    case = next(
        each
        for each in cases
        if each.math == "strict" and len(each.source) > 900 and "while" not in each.source
        if still_fails(each)
    )
    small = shrink(case, still_fails, seconds=60)
    assert still_fails(small)
    assert len(small.source) < 100
    assert len(small.launches) == 1


@pytest.mark.parametrize(
    ("source", "status"), [(COPY.source, 0), (COPY.source.replace("O[", "O[0 * "), 1)]
)
def test_a_script_stands_alone_and_exits_with_its_verdict(tmp_path, source, status):
    path = tmp_path / "case.py"
    write_script(
        path, 0, replace(COPY, source=source), Verdict("mismatch", host_widths()[-1], "a\nb")
    )
    result = subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (status, "")
