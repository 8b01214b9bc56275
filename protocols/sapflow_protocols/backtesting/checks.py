"""Which rows count as positive, and the checks without which a backtest would mean nothing."""

from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.errors import brief, briefs
from sapflow.events.times import seconds_of, text_of_time
from sapflow.events.values import Label, text_of
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.reading.columns import COMPARED, LABEL, VALUE
from sapflow_protocols.backtesting.reading.labels import NO_LABEL, folded
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.spool import Part
from sapflow_protocols.formats.reading import counted
from sapflow_protocols.formats.tables.names import to_label

UNKNOWN = -1
WARM_UP = 0.25
_MOST_LISTED, _FEWEST_FOR_A_GAP = 12, 20


class Truth(NamedTuple):
    """`by_label` has 1, 0 or UNKNOWN at each label's position, and last the same for no label."""

    positive: Label
    by_label: Array

    def of(self, part: Part) -> Array:
        return self.by_label[part["label"]]


def truth_of(rows: Rows, plan: Plan) -> Truth:
    """The case of a label's letters counts only where it tells two labels apart."""
    assumed = plan.assumed
    labels = {text_of(label): label for label in (*rows.labels, *assumed)}
    wanted = text_of(spelled) if (spelled := to_label(plan.positive, keep_missing=True)) is not None else ""
    alike = [text for text in labels if folded(text) == folded(wanted)]
    if wanted not in labels and len(alike) != 1:
        raise rows.report.error(
            f"the positive label {brief(plan.positive)} never occurs in {brief(rows.title(LABEL))},"
            f" which has {briefs(list(labels), _MOST_LISTED) or 'no label at all'}"
        )
    positive = wanted if wanted in labels else alike[0]
    if len(labels) == 1:
        raise rows.report.error(
            f"every label is {brief(positive)}; if a row with none is good, say so with --assume,"
            " as in --assume ok"
        )
    if len(labels) > 2 or len(alike) > 1:  # a stray spelling would otherwise pass unseen
        others = briefs([text for text in labels if text != positive], _MOST_LISTED)
        rows.report.note(f"only {brief(positive)} is positive, and not {others}; each is a class of its own")
    meanings = [text_of(label) == positive for label in (*rows.labels, *assumed)]
    return Truth(labels[positive], np.array(meanings + [UNKNOWN] * (not assumed), np.int8))


def start_of(rows: Rows, plan: Plan) -> float:
    return rows.first + WARM_UP * (rows.last - rows.first) if plan.start is None else plan.start


def check_scored(rows: Rows, plan: Plan, truth: Truth) -> int:
    """There must be something to judge, and something to learn from. Returns how many positive rows count."""
    start, scored, arrived = start_of(rows, plan), np.zeros(2, int), np.zeros(2, int)
    undated = np.zeros(2, int)
    for part in rows.parts:
        truths = truth.of(part)
        scored += np.bincount(truths[(part["time"] >= start) & (truths != UNKNOWN)], minlength=2)
        arrived += np.bincount(truths[part["known"] <= rows.last], minlength=2)
        undated += np.bincount(truths[np.isnan(part["known"]) & (part["label"] != NO_LABEL)], minlength=2)
    span = f"its rows run from {text_of_time(rows.first)} to {text_of_time(rows.last)}"
    kinds, assumes = ("another label", f"the label {brief(truth.positive)}"), plan.options.assume is not None
    if not arrived.any() and undated.sum() < sum((part["label"] != NO_LABEL).sum() for part in rows.parts):
        flag = "--label-time-column" if plan.delay is None else "--delay"
        units = (
            "; if the times are steps or dates, pass --time-unit or --time-format" * rows.time.holds_counts
        )
        raise rows.report.error(f"by {flag}, no label comes before the table ends: {span}{units}")
    if not scored.all():
        which = (
            f"has {kinds[scored.argmin()]}"
            if scored.any()
            else "has a label" * (start <= rows.last) or "is left"
        )
        raise rows.report.error(
            f"no row from {text_of_time(start)} on {which}, so there is nothing to score; {span}, and --from"
            " says where the warm-up ends"
        )
    if undated[0] and not arrived[0] and not assumes:
        raise rows.report.error(
            f"only rows with {kinds[1]} have a label's time, so no good row would be learned from; say when a"
            " quiet row counts as good, as in --assume ok --assume-after 30d"
        )
    if undated.any():
        outcome = "with no time: scored, but not learned from" + " except by --assume" * assumes
        rows.report.count("undated", undated.sum(), "label", outcome)
    if not arrived[1]:
        rows.report.note(
            f"no label {brief(truth.positive)} comes before the table ends, so none is learned; {span}"
        )
    if assumes and start < (learned := rows.first + 2 * seconds_of(plan.options.assume_after)):
        rows.report.note(
            "the model needs twice --assume-after to learn, which is until "
            f"{text_of_time(learned)}, so the figures include its start; --from leaves that out"
        )
    return int(scored[1])


def check_judging(rows: Rows) -> None:
    """Say what becomes of a row that has no value, a negative one, or no rival's score."""
    for column in (*rows.table.with_use(VALUE), *rows.table.with_use(COMPARED)):
        signs = [
            (np.isnan(cells).sum(), (cells < 0).sum(), (cells > 0).sum())
            for cells in (part[column.key] for part in rows.parts)
        ]
        missing, negative, positive = np.sum(signs, axis=0).tolist()
        name = brief(column.name)
        if missing == len(rows.parts):
            raise rows.report.error(
                f"{name} is empty, so it cannot be given to --{column.use.removesuffix('d')}"
            )
        if column.use == COMPARED:
            if missing:
                rows.report.note(f"{counted(missing, 'row')} with no {name}: last in the rival's order")
        elif negative >= positive:
            raise rows.report.error(
                f"few values of {name} are above 0; --value must be what a row loses, with no minus"
            )
        elif missing + negative:
            rows.report.note(
                f"{counted(missing + negative, 'row')} with no {name}, or a negative one: no loss"
            )


def note_gap(rows: Rows) -> None:
    """One wrong date stretches the table's time, and so the warm-up and the periods."""
    previous = rows.first
    for part in rows.parts:
        gaps, previous = np.diff(part["time"], prepend=previous), part["time"][-1]
        if gaps[at := gaps.argmax()] > (rows.last - rows.first) / 2 and len(rows.parts) >= _FEWEST_FOR_A_GAP:
            rows.report.note(
                f"there is no row from {text_of_time(part['time'][at] - gaps[at])} to"
                f" {text_of_time(part['time'][at])}, which is most of its time; is a date wrong?"
            )
