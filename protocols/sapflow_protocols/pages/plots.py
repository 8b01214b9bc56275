"""A report's charts. They use no global state of Matplotlib's, and show names as plain text."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from sapflow_protocols.pages.parts import Chart, Picture, Series

# Okabe and Ito's colours, which stay apart for colour-blind readers, then three of Tol's.
_OKABE_ITO = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#777777")
COLOURS = (*_OKABE_ITO, "#332288", "#999933", "#882255")
_MARKERS = "osD^vP*X<>"
_MOST_MARKERS, _LONGEST_NAME = 12, 40
WIDTH = 4.8
"""In inches: narrow enough for the letters to be read on a phone."""
LEGEND: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "columnspacing": 1.2}
_LETTERS_A_LINE = 60


def pictures(charts: Sequence[Chart]) -> list[Picture]:
    style_of = styles(charts)
    return [Picture(chart.title, chart.caption, image(draw(chart, style_of))) for chart in charts]


def styles(charts: Sequence[Chart]) -> dict[str, int]:
    """A number for each model, so that it looks the same in every chart."""
    names = dict.fromkeys(s.name for chart in charts for s in chart.series if s.bound_of is None)
    return {name: i % len(COLOURS) for i, name in enumerate(names)}


def plain_text(name: object, longest: int = _LONGEST_NAME) -> str:
    """Short, printable, and never read as mathematics."""
    text = "".join(c if c.isprintable() else "?" for c in str(name))
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def draw(chart: Chart, style_of: dict[str, int]) -> Figure:
    names = [plain_text(series.name) for series in chart.series]
    columns = max(1, _LETTERS_A_LINE // (max(map(len, names)) + 5))
    figure = Figure(figsize=(WIDTH, 3.3 + 0.21 * math.ceil(len(names) / columns)), layout="constrained")
    axes = figure.subplots()
    handles = [_draw_series(axes, series, style_of, chart.dates) for series in chart.series]
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    if (chart.log_x or not chart.top) and all(1 < len(series.x) <= _MOST_MARKERS for series in chart.series):
        axes.set_xticks(sorted({x for series in chart.series for x in series.x}))
        axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.8g}"))
    if chart.dates:
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    if chart.top:
        axes.set_ylim(-0.02 * chart.top, 1.03 * chart.top)
    elif any(series.bound_of is not None for series in chart.series):
        # A vacuous bound leaves the picture rather than flatten the rest.
        trials = max(max(series.x) for series in chart.series)
        top = max(max(series.y) for series in chart.series if max(series.y) <= trials)
        axes.set(xlim=(0, trials), ylim=(0, 1.05 * top or 1))
    figure.legend(handles, names, ncols=columns, **LEGEND)
    return figure


def _draw_series(axes: Any, series: Series, style_of: dict[str, int], dates: bool) -> Any:
    if series.bound_of is not None:
        colour = COLOURS[style_of[series.bound_of]] if series.bound_of in style_of else "black"
        return axes.plot(series.x, series.y, "--", color=colour, linewidth=1.4)[0]
    style, points = style_of[series.name], len(series.x)
    return axes.errorbar(
        np.array(series.x).astype("datetime64[s]") if dates else series.x,
        series.y,
        series.spread,
        color=COLOURS[style],
        marker=_MARKERS[style] if points <= _MOST_MARKERS and not series.is_curve else None,
        markersize=9 if points == 1 else 5,
        linestyle="" if points == 1 else "-",
        linewidth=1.8,
        elinewidth=0.8,
    ).lines[0]


def image(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # users' names may be in any script
        figure.savefig(picture, format="png", dpi=180)
    return picture.getvalue()
