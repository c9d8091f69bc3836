"""`explain()`: what the compiler made of each line, and how near the machine's limits it runs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat

from lanewise import _core
from lanewise._values import errors
from lanewise._values.quantities import printable, show_amount, show_size

if TYPE_CHECKING:
    from lanewise._observer.watch import Obstacle
    from lanewise._reports.roofline import Roofline

# Lines without code, such as `else:`, are shown if so few lie between two that have some.
_LONGEST_GAP = 3
_MAX_SHOWN_CHARACTERS = 160
_KINDS = ("python", "label", "vectorized", "scalar", "cost", "atomic", "access", "bounds")
# In the order of `Findings::fields`.
_FINDINGS = "target grid threads remarks lines labels flops bytes tensor_bytes has_unknown_loops"


class Remark(NamedTuple):
    """One thing that the compiler says. The line is 0 if it is about the whole kernel."""

    file: str
    line: int
    kind: str
    """One of "python", "label", "vectorized", "scalar", "cost", "atomic", "access", "bounds"."""
    text: str


class Explanation(str):
    """The report's text, which also has its parts as `remarks` and `roofline`."""

    remarks: tuple[Remark, ...] = ()
    roofline: Roofline | None = None
    _name = ""

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draws the roofline, saves it if there is a path, and gives the matplotlib figure."""
        if self.roofline is None:
            raise ValueError("a plot needs a timing: explain(lw.benchmark(kernel[grid], ...))")
        from lanewise._reports.roofline_plot import draw

        figure = draw(self._name, self.roofline)
        if path is not None:
            figure.savefig(path)
        return figure

    def __repr__(self) -> str:
        return str(self)


def _count(extents: Sequence[int], noun: str) -> str:
    shown = list(extents)
    while len(shown) > 1 and shown[-1] == 1:
        shown.pop()
    return f"{' x '.join(map(str, shown))} {noun}{'' if shown == [1] else 's'}"


def _list_file(file: str, numbers: set[int], remarks: Sequence[Remark]) -> Iterator[str]:
    source = errors._sources.get(file, ())
    width = len(str(max(numbers)))
    by_line: dict[int, list[Remark]] = {}
    for remark in sorted(remarks, key=lambda remark: _KINDS.index(remark.kind)):
        by_line.setdefault(remark.line, []).append(remark)

    def text_of(number: int) -> str:
        text = source[number - 1] if number <= len(source) else ""
        return printable(text.expandtabs(4).rstrip()[:_MAX_SHOWN_CHARACTERS])

    yield printable(file)
    previous = min(numbers) - 1
    for number in sorted(numbers):
        if number - previous > _LONGEST_GAP + 1:
            yield f"  {'':{width}} :"
            previous = number - 1
        for shown in range(previous + 1, number + 1):
            yield f"  {shown:{width}} | {text_of(shown)}".rstrip()
        indentation = " " * (len(text_of(number)) - len(text_of(number).lstrip()))
        for remark in by_line.get(number, ()):
            yield f"  {'':{width}} | {indentation}^ {printable(remark.text)}"
        previous = number


def _list_launch(
    launch: _core.BoundLaunch, findings: dict[str, Any], remarks: Sequence[Remark]
) -> Iterator[str]:
    where = f"cpu ({findings['target']})"
    where = f"on {where}" if launch.device == "cpu" else f"as it would be compiled for {where}"
    shape = f"{_count(findings['grid'], 'program')} of {_count(findings['threads'], 'thread')}"
    yield f"{printable(launch.name)} {where}: {shape}"
    yield from (f"  {printable(remark.text)}" for remark in remarks if remark.line == 0)

    places = findings["lines"] | {(each.file, each.line) for each in remarks if each.line != 0}
    for file in sorted({file for file, _ in places}):
        numbers = {line for other, line in places if other == file}
        yield ""
        yield from _list_file(file, numbers, [each for each in remarks if each.file == file])
    yield ""


def _check_figure(name: str, figure: Any, may_be_zero: bool) -> float:
    if isinstance(figure, bool) or not hasattr(figure, "__float__"):
        raise TypeError(f"{name} must be a number, not {figure!r:.60}")
    value = float(figure)
    if not math.isfinite(value) or value < 0 or (value == 0 and not may_be_zero):
        least = "zero or more" if may_be_zero else "above zero"
        raise ValueError(f"{name} must be finite and {least}, not {value}")
    return value


def explain(
    launches: Sequence[_core.BoundLaunch],
    timing: SupportsFloat | None = None,
    flops: float | None = None,
    bytes: float | None = None,
    obstacle: Obstacle | None = None,
    link: errors.Span | None = None,
) -> Explanation:
    """The timing is of all the launches together. The last two are a fused function's."""
    seconds = None if timing is None else _check_figure("a timing in seconds", timing, False)
    if seconds is not None and any(launch.device != "cpu" for launch in launches):
        raise errors.DeviceError(f"there is no roofline for device '{launches[0].device}'")

    all_findings = [
        dict(zip(_FINDINGS.split(), _core.findings_of(launch), strict=True)) for launch in launches
    ]
    lines: list[str] = []
    all_remarks: list[Remark] = []
    if link is not None:
        text = (
            "while PyTorch records gradients, the plain function runs in place of these kernels, "
            "because this line computes one result from another and autograd needs that edge"
        )
        all_remarks.append(Remark(link.file, link.line, "python", text))
        lines += [*_list_file(link.file, {link.line}, all_remarks), ""]
    elif obstacle is not None:
        (file, line, *_), reason, _ = obstacle
        text = f"every call runs the Python again, because this line {reason}"
        all_remarks.append(Remark(file, line, "python", text))
        lines += [*_list_file(file, {line}, all_remarks), ""]
    for launch, findings in zip(launches, all_findings, strict=True):
        remarks = [Remark(*row) for row in findings["remarks"]]
        for file, line, label in sorted(findings["labels"]):
            remarks.append(Remark(file, line, "label", f"[{label}]"))
        lines += _list_launch(launch, findings, remarks)
        all_remarks += remarks

    def total(name: str, given: float | None) -> float:
        if given is None:
            return float(sum(findings[name] for findings in all_findings))
        return _check_figure(name, given, True)

    is_guess = flops is None and any(findings["has_unknown_loops"] for findings in all_findings)
    flops, bytes = total("flops", flops), total("bytes", bytes)
    roofline = None
    if is_guess:
        lines.append("A loop's length depends on the data, so the work cannot be counted.")
        lines.append("For a roofline, pass flops= and bytes= with the timing.")
    else:
        ratio = f", {flops / bytes:.3g} flops a byte" if bytes else ""
        lines.append(f"Work: about {show_amount(flops, 'flop')} and {show_size(bytes)}{ratio}.")
        if seconds is not None:
            from lanewise._reports import roofline as _roofline

            touched = min(bytes, total("tensor_bytes", None))
            roofline = _roofline.place(seconds, flops, bytes, touched)
            lines += _roofline.describe(roofline)

    explanation = Explanation("\n".join(lines))
    explanation.remarks = tuple(all_remarks)
    explanation.roofline = roofline
    explanation._name = launches[0].name if launches else ""
    return explanation
