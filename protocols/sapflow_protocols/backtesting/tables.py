"""A backtest's result in words and rows of text, for the terminal and the page."""

from pathlib import Path
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.backtesting.plan import Budget
from sapflow_protocols.backtesting.reading.columns import ENTITY, FEATURE, LABEL_TIME, SINCE
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.scoring import BASE_RATE, ENGINE, ENTITIES, FEATURES
from sapflow_protocols.formats.reading import counted
from sapflow_protocols.pages.parts import Table

TITLES = {
    ENGINE: "sapflow",
    FEATURES: "features alone",
    ENTITIES: "entities' past bad share",
    BASE_RATE: "base rate",
}
_EXAMPLE = 50
_FIGURES = {
    "average_precision": ("average precision", ".3f"),
    "auc": ("AUC", ".3f"),
    "precision_at_budget": ("precision", ".1%"),
    "recall_at_budget": ("recall", ".1%"),
    "calibration_error": ("calibration error", ".4f"),
}


def columns(rows: Rows) -> Table:
    """What was read, from each file."""
    uses = {
        LABEL_TIME: "label's time",
        SINCE: "valid from",
        "numbers": "number",
        "categories": "category",
        "dates": "date",
        "texts": "text",
    }
    lines = []
    for sheet in rows.sheets:
        for column in (column for column in sheet.columns if column.places):
            kind = str(column.kind) if column.use == FEATURE else column.use
            kind = f"entity of type {column.kind}" if column.use == ENTITY else uses.get(kind, kind)
            name = column.name if sheet is rows.table else f"{Path(sheet.report.source).name}: {column.name}"
            lines.append([name, kind, column.example[:_EXAMPLE], f"{column.missing:.1%}"])
    return Table("Columns", ["column", "kind", "example", "missing"], lines, [])


def describe(result: dict[str, Any]) -> str:
    text = (
        f"{counted(result['rows'], 'row')} from {moment(result['first'])} to {moment(result['last'])} UTC."
        f" The figures are of the {result['scored']:,} from {moment(result['from'])} on, of which"
        f" {result['positives']:,} ({result['positives'] / result['scored']:.2%}) have the label"
        f" {brief(result['positive'])}."
    )
    if result["unlabelled"]:
        text += f" Left out, with no label: {result['unlabelled']:,}; --assume gives such rows one."
    return text


def overall(result: dict[str, Any]) -> Table:
    rows = [[TITLES[name], *_cells(figures)] for name, figures in by_score(result).items()]
    remarks = [
        f"Precision and recall are those of reviewing the highest scores, {Budget(**result['budget'])}."
    ]
    if result["reviewed"] == result["scored"]:
        remarks.append("That is every row, so they say nothing: give a smaller --budget.")
    over = f"the last {window}" if (window := result["entities_window"]) else "all time"
    remarks.append(f"The past bad share is that of the row's worst entity, over {over}.")
    return Table("Figures", ["score", *(title for title, _ in _FIGURES.values())], rows, remarks)


def by_period(result: dict[str, Any]) -> Table:
    rivals = [name for name in result["baselines"] if name != BASE_RATE]
    header = [f"{result['period']} from", "rows", "positive", *(title for title, _ in _FIGURES.values())]
    rows = [
        [
            moment(period["start"]),
            f"{period['scored']:,}",
            f"{period['positives']:,}",
            *_cells(period),
            *(_cells(period["baselines"][name])[0] for name in rivals),
        ]
        for period in result["periods"]
    ]
    remark = f"Under {' and '.join(rivals)} is that baseline's average precision."
    return Table("By period", header + rivals, rows, [remark])


def conclusion(result: dict[str, Any]) -> str:
    """What a review would have caught, and then what the graph added to the best that is had without one."""
    ours, gain, rival = result["average_precision"], result["gain"], result["gain"]["over"]
    theirs, plain = (result["baselines"][name]["average_precision"] for name in (rival, ENTITIES))
    without = f"{theirs:.3f} {'with the features alone' if rival == FEATURES else 'at the base rate'}"
    if abs(gain["average_precision"]) <= gain["noise"]:
        said = f"added nothing beyond the noise of ±{gain['noise']:.3f}: average precision is {ours:.3f},"
        said += f" against {without}"
    elif ours > theirs:
        periods = [period for period in result["periods"] if period["positives"]]
        leads = sum(p["average_precision"] > p["baselines"][rival]["average_precision"] for p in periods)
        said = f"raised average precision from {without} to {ours:.3f}"
        said += f", and was ahead in {leads} of {len(periods)} periods" * (len(periods) > 1)
    else:
        said = f"added nothing: it lowered average precision from {without} to {ours:.3f}"
    return (
        f"Reviewing {Budget(**result['budget'])} would have caught {result['recall_at_budget']:.0%} of the"
        f" {counted(result['positives'], 'positive row')}, and {result['precision_at_budget']:.0%} of the"
        f" reviews would have found one. The graph {said}; the {TITLES[ENTITIES]}"
        f" {'does better, at' if plain > ours else 'reaches'} {plain:.3f}."
    )


def by_score(figures: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {ENGINE: figures, **figures["baselines"]}


def moment(text: str) -> str:
    return text.removesuffix("Z").removesuffix("T00:00:00").replace("T", " ")


def _cells(figures: dict[str, Any]) -> list[str]:
    return [
        "-" if figures[key] is None else format(figures[key], form) for key, (_, form) in _FIGURES.items()
    ]
