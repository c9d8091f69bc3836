"""`triton.testing`: timing a function, and tables of such times."""

from __future__ import annotations

import csv
import dataclasses
import importlib
import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lanewise import _core

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.mean,
    "median": statistics.median,
    "all": list,
}


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds of a call. It is warmed up for `warmup` of them, and timed for `rep`."""
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(_SUMMARIES)}, not {return_mode!r}")

    def sample_for(milliseconds: float) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + milliseconds / 1e3
        while not times or time.perf_counter() < end:
            for each in grad_to_none or ():
                each.grad = None
            start = time.perf_counter()
            fn()
            _core.sync_all()
            times.append(1e3 * (time.perf_counter() - start))
        return times

    fn()  # It may compile.
    sample_for(warmup)
    times = sample_for(rep)
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    found = np.quantile(times, quantiles).tolist()
    return found[0] if len(found) == 1 else found


def do_bench_cudagraph(fn: Callable[[], object], rep: float = 20, **options: Any) -> Any:
    """The same as `do_bench`."""
    return do_bench(fn, rep=rep, **options)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    first, second = (
        n.detach().double().cpu().numpy() if hasattr(n, "detach") else n for n in (x, y)
    )
    np.testing.assert_allclose(
        first, second, rtol or 0, 1e-2 if atol is None else atol, err_msg=err_msg
    )


@dataclasses.dataclass
class Benchmark:
    """A table with a row for each of `x_vals` and a column for each of `line_vals`."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: Mapping[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


class Mark:
    """A function that measures one cell, with the tables to fill."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def _measure(self, table: Benchmark, others: Mapping[str, Any]) -> list[list[Any]]:
        rows = []
        for x in table.x_vals:
            row = list(x) if isinstance(x, tuple | list) else [x] * len(table.x_names)
            given = {**dict(zip(table.x_names, row, strict=True)), **table.args, **others}
            found = [self.fn(**given, **{table.line_arg: each}) for each in table.line_vals]
            rows.append(row + [n[0] if isinstance(n, tuple | list) else n for n in found])
        return rows

    def _plot(self, table: Benchmark, rows: list[list[Any]], shows: bool, path: str) -> None:
        from matplotlib import pyplot

        figure, axes = pyplot.subplots()
        for at, name in enumerate(table.line_names):
            color, style = table.styles[at] if table.styles else (None, None)
            heights = [row[len(table.x_names) + at] for row in rows]
            axes.plot([row[0] for row in rows], heights, label=name, color=color, linestyle=style)
        axes.set(xlabel=table.xlabel or table.x_names[0], ylabel=table.ylabel)
        axes.set(
            xscale="log" if table.x_log else "linear", yscale="log" if table.y_log else "linear"
        )
        axes.legend()
        if path:
            figure.savefig(f"{path}.png")
        if shows:
            pyplot.show()
        pyplot.close(figure)

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        **kwargs: Any,
    ) -> Any:
        """With `return_df` it gives a pandas DataFrame for each table."""
        is_single, frames = isinstance(self.benchmarks, Benchmark), []
        for table in (
            [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        ):
            heading, rows = [*table.x_names, *table.line_names], self._measure(table, kwargs)
            path = save_path and os.path.join(save_path, table.plot_name)
            if print_data:
                lines = [
                    [f"{n:.6g}" if isinstance(n, float) else str(n) for n in row]
                    for row in (heading, *rows)
                ]
                widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
                print(
                    f"{table.plot_name}:",
                    *("  ".join(map(str.rjust, n, widths)) for n in lines),
                    sep="\n",
                )
            if path:
                os.makedirs(save_path, exist_ok=True)
                with open(f"{path}.csv", "w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows([heading, *rows])
            if table.plot_name and (show_plots or path):
                self._plot(table, rows, show_plots, path)
            if return_df:
                frames.append(importlib.import_module("pandas").DataFrame(rows, columns=heading))
        return None if not return_df else frames[0] if is_single else frames


def perf_report(
    benchmarks: Benchmark | Sequence[Benchmark],
) -> Callable[[Callable[..., Any]], Mark]:
    return lambda fn: Mark(fn, benchmarks)
