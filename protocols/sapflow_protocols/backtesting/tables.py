"""A backtest's result in words and rows of text, for the terminal and the page."""

from pathlib import Path
from typing import Any

from sapflow.events.errors import brief
from sapflow_protocols.backtesting.plan import Budget
from sapflow_protocols.backtesting.reading.columns import COMPARED, ENTITY, FEATURE, LABEL_TIME, SINCE
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.scoring import BASE_RATE, ENGINE, ENTITIES, FEATURES
from sapflow_protocols.formats.reading import counted
from sapflow_protocols.pages.parts import Table

TITLES = {
    ENGINE: "sapflow",
    COMPARED: "the rival's score",
    FEATURES: "features alone",
    ENTITIES: "entities' past bad share",
    BASE_RATE: "base rate",
}
_EXAMPLE = 50
_MONEY = ("value caught", "of all lost", "net saving")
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
        COMPARED: "rival's score",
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
    highest = "expected losses" if "value" in result else "scores"
    remarks = [
        f"Precision and recall are those of reviewing the highest {highest}, {Budget(**result['budget'])}."
    ]
    over = f"the last {window}" if (window := result["entities_window"]) else "all time"
    remarks.append(f"The past bad share is that of the row's worst entity, over {over}.")
    return Table("Figures", ["score", *(title for title, _ in _FIGURES.values())], rows, remarks)


def at_budget(result: dict[str, Any]) -> Table:
    """The money."""
    rows = [
        [TITLES[name], f"{figures['caught']:,.0f}", *_money(figures["value"])]
        for name, figures in by_score(result).items()
    ]
    value = result["value"]
    remarks = [
        f"The positive rows lose {amount(value['total'])} in all, and a review costs"
        f" {amount(value['review_cost'])}. Each score picks by probability times value.",
        "The base rate thus reviews the largest values.",
    ]
    return Table(f"Money, at {Budget(**result['budget'])}", ["score", "rows caught", *_MONEY], rows, remarks)


def by_threshold(result: dict[str, Any]) -> Table:
    value, rival = result["value"], result["baselines"].get(COMPARED)
    rules = {
        f"probability above {value['threshold']:g}, as chosen": value["later"],
        f"above {value['later_at_best']['threshold']:g}, the best in hindsight": value["later_at_best"],
        f"expected loss above {amount(value['review_cost'])}": value["later_by_expected_loss"],
    }
    if rival:
        rules["the rival, above its chosen threshold"] = rival["value"]["later"]
        rules["the rival, by expected loss"] = rival["value"]["later_by_expected_loss"]
    rows = [
        [rule, f"{its['reviewed']:,}", f"{its['positives']:,}", *_money(its)] for rule, its in rules.items()
    ]
    remark = (
        f"There is no budget here. The threshold was chosen on the rows before"
        f" {moment(value['chosen_before'])}, where it saved {amount(value['earlier']['net'])}."
        " These figures are of the rows from then on."
    )
    return Table(
        "Thresholds, on later rows", ["review if", "reviews", "rows caught", *_MONEY], rows, [remark]
    )


def by_budget(result: dict[str, Any]) -> Table:
    def cell(budget: dict[str, Any], name: str) -> str:
        if "value" in result:
            return f"{budget['caught'][name]:,.0f}, worth {amount(budget['value'][name])}"
        return f"{budget['caught'][name]:,.0f} ({budget['caught'][name] / result['positives']:.0%})"

    names, window = list(by_score(result)), result["budget"]["window"]
    rows = [
        [
            str(Budget(budget["rows"], window)),
            f"{budget['reviewed']:,}",
            *(cell(budget, name) for name in names),
        ]
        for budget in result["budgets"]
    ]
    remark = f"How many of the {counted(result['positives'], 'positive row')} each score would have caught."
    return Table(
        "The budget's trade-off", ["budget", "reviews", *map(TITLES.__getitem__, names)], rows, [remark]
    )


def of_money(result: dict[str, Any]) -> list[Table]:
    """With free reviews, no threshold is worth having."""
    if "value" not in result:
        return []
    return [at_budget(result), *[by_threshold(result)] * (result["value"]["review_cost"] > 0)]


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
    remark = "The last columns give each baseline's average precision."
    return Table("By period", header + rivals, rows, [remark])


def by_score(figures: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {ENGINE: figures, **figures["baselines"]}


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _money(value: dict[str, Any]) -> list[str]:
    share = f"{value['caught'] / value['total']:.1%}" if value["total"] else "-"
    return [amount(value["caught"]), share, amount(value["net"])]


def moment(text: str) -> str:
    return text.removesuffix("Z").removesuffix("T00:00:00").replace("T", " ")


def _cells(figures: dict[str, Any]) -> list[str]:
    return [
        "-" if figures[key] is None else format(figures[key], form) for key, (_, form) in _FIGURES.items()
    ]
