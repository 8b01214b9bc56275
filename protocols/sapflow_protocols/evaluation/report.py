"""The report: one HTML page with no script, and nothing to fetch."""

import base64
from importlib import resources
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from sapflow_protocols.evaluation import partition, plots, tables
from sapflow_protocols.evaluation.dataset import Dataset
from sapflow_protocols.evaluation.findings import Chart
from sapflow_protocols.evaluation.plans import plan_of
from sapflow_protocols.evaluation.settings import Settings


class Picture(NamedTuple):
    title: str
    caption: str
    source: str


def render(result: dict[str, Any], charts: list[Chart], dataset: Dataset, settings: Settings) -> str:
    styles = plots.styles(charts)
    pictures = [_picture(chart.title, chart.caption, plots.draw(chart, styles)) for chart in charts]
    if "cut" in result and dataset.network.size <= partition.MOST_VERTICES:
        figure = partition.draw(plan_of(dataset, settings, 0))
        pictures.append(_picture("Shazoo's partition", partition.CAPTION, figure))
    text = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    return jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined).render(
        summary=tables.describe(result),
        tables=tables.tables(result),
        remarks=tables.remarks(result),
        pictures=pictures,
        trees=tables.tree_table(result) if "cut" in result else None,
    )


def _picture(title: str, caption: str, figure: Figure) -> Picture:
    encoded = base64.b64encode(plots.image(figure, "png")).decode()
    return Picture(title, caption, f"data:image/png;base64,{encoded}")
