"""Whether hc_pre's time grows in step with its tokens."""

from benchmarks import workloads
from benchmarks.contenders import ours
from benchmarks.harness import Section, check_and_time

TOKENS = {f"{count}_tokens": count for count in (256, 512, 1024, 2560)}


def _time_a_token(row: str) -> float:
    arrays = workloads.inputs("hc_pre", (TOKENS[row], workloads.SIZES["hc_pre"][1]))
    expected = workloads.expected("hc_pre", arrays)
    return check_and_time(ours.prepare("hc_pre", arrays), expected) / TOKENS[row]


SECTION = Section(
    title="hc_pre's time for each token",
    unit="us",
    rows=list(TOKENS),
    contenders={"lanewise": _time_a_token},
)
