"""The page of a backtest."""

from collections import Counter
from typing import Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.times import as_duration, text_of_time
from sapflow_protocols.backtesting import tables
from sapflow_protocols.backtesting.figures import Case, Figures
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.reading.columns import LABEL_TIME
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.savings import EARLIER, LATER, THRESHOLDS
from sapflow_protocols.backtesting.scoring import BASE_RATE, ENGINE
from sapflow_protocols.backtesting.tables import TITLES
from sapflow_protocols.formats.reading import counted
from sapflow_protocols.pages import page, plots
from sapflow_protocols.pages.parts import Chart, Series, Table

_CASES, _REASONS, _DRIVERS, _POINTS = 4, 3, 8, 400
Explained = dict[int, dict[str, Any]]


def render(result: dict[str, Any], rows: Rows, plan: Plan, figures: Figures, explained: Explained) -> bytes:
    charts = [_curve(figures), _periods(figures), _trade_off(figures), _calibration(figures)]
    if figures.savings and plan.review_cost:
        charts.append(_savings(figures, result))
    cases = sorted(figures.cases, key=lambda case: -case.probability)
    caught, missed = ([case for case in cases if case.is_caught is kind] for kind in (True, False))
    stories = [
        _drivers(explained),
        _cases("Caught", "why it scored high", [(c, explained[c.number], "for") for c in _spread(caught)]),
        _cases("Missed", "why it scored low", [(c, explained[c.number], "against") for c in _spread(missed)]),
    ]
    opening = [f"Data: {rows.report.source}. {tables.describe(result)}", _method(rows, plan)]
    opening += [f"Warning: {warning}" for warning in result["warnings"]]
    opening += [
        line for sheet in rows.sheets for line in (*sheet.report.notes, sheet.report.refusals()) if line
    ]
    overall = tables.overall(result)
    return page.render(
        "sapflow backtest",
        result["conclusion"],
        opening,
        [
            overall._replace(remarks=[*overall.remarks, *_TERMS]),
            *tables.of_money(result),
            plots.pictures(charts),
            *(table for table in stories if table.rows),
            tables.by_budget(result),
            tables.by_period(result),
        ],
    )


_TERMS = (
    "Average precision is the share of positive rows at or above a positive row's score, on average."
    " Guessing gets the base rate, and 1 is perfect.",
    "AUC is the chance that a positive row scores above another. Calibration error is how far the"
    " probabilities are from the shares that came true.",
    "The features alone are boosted trees and a regression on a row's own features, refitted as labels come.",
)


def _method(rows: Rows, plan: Plan) -> str:
    entities = ", ".join(brief(entity.name) for entity in rows.entities)
    features = ", ".join(brief(feature.name) for feature in rows.features) or "none"
    when = f"at its {brief(rows.title(LABEL_TIME))}"
    if plan.delay is not None:
        when = f"{as_duration(f'{plan.delay:f}s', 'delay')} later" if plan.delay else "straight after"
    options = plan.options
    sentences = [
        f"Entities: {entities}. Features: {features}.",
        f"Each row was scored at its own time, and its label came {when}.",
        options.assume_after
        and f"A row with none after {options.assume_after} was taken as {brief(options.assume)}.",
        options.keep_links and f"Links were kept for {options.keep_links}.",
        options.keep_labels and f"Labels were kept for {options.keep_labels}.",
    ]
    return " ".join(filter(None, sentences))


def _curve(figures: Figures) -> Chart:
    series = []
    for name, ranking in figures.overall.items():
        recall, precision = ranking.curve()
        kept = np.unique(np.linspace(0, len(recall) - 1, _POINTS).round().astype(int))
        steps = np.append(0, recall[kept].repeat(2)[:-1])
        series.append(
            Series(
                TITLES[name],
                (100 * steps).tolist(),
                (100 * precision[kept]).repeat(2).tolist(),
                is_curve=True,
            )
        )
    caption = "As the threshold falls, more of the positive rows are caught, and more others with them."
    return Chart("Precision against recall", caption, "recall, %", "precision, %", series, top=100)


def _periods(figures: Figures) -> Chart:
    periods = {start: each for start, each in figures.periods.items() if each[ENGINE].positives}
    series = [
        Series(
            TITLES[name],
            list(periods),
            [each[name].average_precision or 0 for each in periods.values()],
        )
        for name in figures.overall
    ]
    caption = f"Each point is one {figures.period}, at its start. One with no positive row has none."
    return Chart("Average precision by period", caption, "", "average precision", series, dates=True, top=1)


def _trade_off(figures: Figures) -> Chart:
    series = [
        Series(TITLES[name], figures.budgets.tolist(), (100 * ranking.saved / (ranking.value or 1)).tolist())
        for name, ranking in figures.overall.items()
    ]
    reviews = "reviews " + str(figures.budget).partition(" ")[2]
    caption = f"What more or fewer reviews than {figures.budget} would have caught."
    what = "value caught" if figures.savings else "recall"
    return Chart(
        f"{what.capitalize()} against the budget", caption, reviews, f"{what}, %", series, log_x=True, top=100
    )


def _savings(figures: Figures, result: dict[str, Any]) -> Chart:
    savings, value = figures.savings[ENGINE], result["value"]
    nets = {"earlier rows": savings.nets(EARLIER), "later rows": savings.nets(LATER)}
    best = max(each.max() for each in nets.values())
    shown = (
        np.minimum(*nets.values()) >= -best / 2 if best > 0 else THRESHOLDS >= 0
    )  # or deep losses flatten the rest
    series = [
        Series(name, THRESHOLDS[shown].tolist(), each[shown].tolist(), is_curve=True)
        for name, each in nets.items()
    ]
    series.append(Series(f"{value['threshold']:g}, as chosen", [value["threshold"]], [value["later"]["net"]]))
    split = tables.moment(value["chosen_before"])
    caption = (
        "The value caught less the reviews' cost, if every row above a probability is reviewed. The threshold"
        f" was chosen on the rows before {split}, and the point is how it did after."
    )
    return Chart("Net saving against the threshold", caption, "threshold", "net saving", series)


def _calibration(figures: Figures) -> Chart:
    rows, positives, scores = (
        sums[figures.overall[ENGINE].bins[0] > 0] for sums in figures.overall[ENGINE].bins
    )
    shares, smoothed = positives / rows, (positives + 0.5) / (rows + 1)
    spread = np.sqrt(smoothed * (1 - smoothed) / rows)
    series = [
        Series(
            TITLES[ENGINE], (100 * scores / rows).tolist(), (100 * shares).tolist(), (100 * spread).tolist()
        ),
        Series("perfect", [0, 100], [0, 100], bound_of=BASE_RATE),
    ]
    caption = "The rows in ten bins of their probability. Bars are one standard error."
    return Chart("Calibration", caption, "probability served, %", "positive, %", series, top=100)


def _drivers(explained: Explained) -> Table:
    parts = Counter[str]()
    for explanation in explained.values():
        parts.update(explanation["drivers"])
    rows = [
        [title, f"{part / parts.total():.0%}"]
        for title, part in parts.most_common(_DRIVERS)
        if part > parts.total() / 100
    ]
    remark = (
        f"Shares of what raised the scores of {counted(len(explained), 'positive row')}, from all periods."
    )
    return Table("What drove the scores", ["evidence", "share"], rows, [remark])


def _spread(cases: list[Case]) -> list[Case]:
    """Some from the whole range of scores, and not just the best."""
    positions = (np.arange(_CASES) + 0.5) / _CASES * len(cases)
    return [cases[position] for position in np.unique(positions.astype(int))] if cases else []


def _cases(title: str, why: str, cases: list[tuple[Case, dict[str, Any], str]]) -> Table:
    rows = [
        [
            explanation["name"],
            tables.moment(text_of_time(case.time)),
            f"{case.probability:.1%}" if case.probability >= 0.001 else "under 0.1%",
            f"{case.place:,}",
            "\n".join(reason["text"] for reason in explanation[side][:_REASONS]) or "none is known",
        ]
        for case, explanation, side in cases
    ]
    return Table(title, ["positive row", "time", "probability", "place in the queue", why], rows, prose=True)
