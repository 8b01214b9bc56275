"""The page of an evaluation."""

from collections.abc import Sequence
from typing import Any

from sapflow_protocols.evaluation import partition, tables, verdict
from sapflow_protocols.evaluation.dataset import Dataset
from sapflow_protocols.evaluation.plans import plan_of
from sapflow_protocols.evaluation.settings import Settings
from sapflow_protocols.pages import page, plots
from sapflow_protocols.pages.parts import Chart, Picture


def render(
    result: dict[str, Any], charts: list[Chart], dataset: Dataset, settings: Settings, files: Sequence[str]
) -> bytes:
    pictures = plots.pictures(charts)
    if "cut" in result and dataset.network.size <= partition.MOST_VERTICES:
        figure = partition.draw(plan_of(dataset, settings, 0))
        pictures.append(Picture("Shazoo's partition", partition.CAPTION, plots.image(figure)))
    return page.render(
        "sapflow evaluation",
        verdict.sentence(result),
        [f"Data: {', '.join(files) or 'given in Python'}.", tables.describe(result)],
        [*tables.tables(result), pictures, *([tables.tree_table(result)] if "cut" in result else [])],
    )
