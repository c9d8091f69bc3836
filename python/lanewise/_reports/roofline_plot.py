"""Draws a roofline with matplotlib, which need not be installed."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise._reports.roofline import Roofline
from lanewise._values.quantities import printable, show_amount, show_size


def _new_figure() -> Any:
    try:
        # Unlike pyplot, this needs no display and keeps no list of figures.
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("a plot needs matplotlib: pip install matplotlib") from error
    return Figure(figsize=(7, 4.5), dpi=120, layout="constrained")


def draw(name: str, roofline: Roofline) -> Any:
    """Gives the figure."""
    if not (roofline.flops and roofline.bytes):
        raise ValueError(
            f"'{name}' does no float arithmetic or moves no data, so it has no place on the plot's "
            "axes. The explanation's text has its figures."
        )
    figure = _new_figure()
    axes = figure.add_subplot(xscale="log", yscale="log")
    roofs = {roofline.peak_bandwidth: f"over {show_size(roofline.working_set)}"}
    roofs[roofline.memory_bandwidth] = "from main memory"
    ridges = [roofline.peak_flops / bandwidth for bandwidth in roofs]
    left, right = min(roofline.intensity, *ridges) / 8, max(roofline.intensity, *ridges) * 8
    peak = roofline.peak_flops / 1e9

    for (bandwidth, where), ridge, style in zip(roofs.items(), ridges, ("-", "--"), strict=False):
        across = np.array([left, ridge])
        label = f"{show_amount(bandwidth, 'B/s')} {where}"
        axes.plot(across, across * bandwidth / 1e9, style, color="tab:blue", label=label)
    label = f"{show_amount(roofline.peak_flops, 'flop/s')} in Float32"
    axes.plot([min(ridges), right], [peak, peak], color="tab:gray", label=label)

    rate = roofline.flops / roofline.seconds
    label = f"{show_amount(rate, 'flop/s')}, {roofline.efficiency:.0%} of its roof"
    axes.plot(roofline.intensity, rate / 1e9, "o", color="tab:red", markersize=8, label=label)
    axes.set(xlim=(left, right), xlabel="flops per byte", ylabel="Gflop/s")
    axes.set_title(printable(name), parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure
