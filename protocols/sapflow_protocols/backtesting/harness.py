"""`backtest`: how well sapflow would have done on a table, had it been running."""

import contextlib
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from sapflow import Engine
from sapflow.events.options import Arguments, Options
from sapflow.events.times import text_of_time
from sapflow.events.values import Label
from sapflow.tables.frames import DataFrame, is_frame
from sapflow_protocols.backtesting import checks, leaks, tables
from sapflow_protocols.backtesting.events import schema_of
from sapflow_protocols.backtesting.figures import Figures
from sapflow_protocols.backtesting.plan import USUAL_BUDGET, Plan, plan_of
from sapflow_protocols.backtesting.rows import Rows, rows_of
from sapflow_protocols.backtesting.scoring import ENGINE, Progress, score
from sapflow_protocols.backtesting.spool import Spool
from sapflow_protocols.drivers import retrain_here
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.csv_out import write_csv
from sapflow_protocols.formats.output import PathLike, open_output, rehearse_outputs
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.store import Store

_READING = (
    "header",
    "delimiter",
    "comments",
    "encoding",
    "sheet",
    "max_megabytes",
    "decimal",
    "date_order",
    "keep_missing",
)


class Outputs(NamedTuple):
    out: PathLike | None = None
    report: PathLike | None = None
    state: PathLike | None = None


def backtest(
    table: DataFrame | PathLike,
    *,
    entities: str | Iterable[str] | Mapping[str, str | None] = (),
    time_column: str | None = None,
    label_column: str,
    positive: Label | None = None,
    delay: str | timedelta | None = None,
    label_time_column: str | None = None,
    features: str | Iterable[str] = (),
    id_column: str | None = None,
    from_: str | float | date | None = None,
    budget: str = USUAL_BUDGET,
    out: PathLike | None = None,
    report: PathLike | None = None,
    state: PathLike | None = None,
    progress: Progress | None = None,
    **choices: Any,
) -> dict[str, Any]:
    """Score each row as it would have been at its time, and return what `sapflow backtest --json` prints.

    Args:
        table: A frame of pandas, polars or Arrow, or a file.
        entities: The columns that name what a row is linked to, each as "COLUMN" or "COLUMN=TYPE"; or a
            mapping from column to type.
        time_column: When each row came.
        label_column: What it turned out to be.
        positive: The label to look for.
        delay: How long each label took, such as "7d".
        label_time_column: Or else when each label came.
        features: The columns that describe a row. No other is read.
        id_column: Names the rows, which are otherwise numbered from 1.
        from_: Where the warm-up ends. By default after a quarter of the time.
        budget: How many rows are reviewed in how long.
        out: Where to write each row's probability, as CSV.
        report: Where to write a page of HTML.
        state: A new directory for the engine, which `load` and `sapflow serve` go on from.
        progress: Is called with the rows done, and their number.
        choices: The arguments of `Engine`, and the flags that say how to read a file, such as `date_order`.
            `entity` and `feature`, as the flags are spelled, stand for `entities` and `features`. A `schema`
            takes the place of those, and of `time_column`, `id_column` and `positive`.

    Example:
        >>> import pandas
        >>> rows = pandas.DataFrame({"at": range(400), "shop": [1, 2, 3, 4] * 100, "bad": [1, 0, 0, 0] * 100})
        >>> names = {"entities": "shop", "time_column": "at", "label_column": "bad", "positive": 1}
        >>> backtest(rows, delay="10s", **names)["average_precision"]
        1.0
    """
    if not (is_frame(table) or isinstance(table, str) or hasattr(table, "__fspath__")):
        raise TypeError(f"backtest() takes a data frame or the path of a file, not {type(table).__name__}")
    named = {"entity": choices.pop("entity", entities), "feature": choices.pop("feature", features)}
    reading = Reading(**{name: choices.pop(name) for name in _READING if name in choices})
    if unknown := choices.keys() - Arguments.__annotations__.keys():
        raise TypeError(f"backtest() got an unexpected keyword argument {min(unknown)!r}")
    named |= {
        "time_column": time_column,
        "label_column": label_column,
        "label_time_column": label_time_column,
    }
    named |= {"id_column": id_column, "positive": positive, "delay": delay, "from_": from_, "budget": budget}
    outputs, reports = Outputs(out, report, state), list[Report]()
    result = run(table, plan_of(named | choices), reading, choices, outputs, reports.append, progress)
    for warning in filter(None, [reports[0].refusals(), *reports[0].notes, *result["warnings"]]):
        warnings.warn(warning, stacklevel=2)
    return result


def run(
    source: Any,
    plan: Plan,
    reading: Reading,
    arguments: Mapping[str, Any],
    outputs: Outputs,
    on_read: Callable[[Report], None],
    progress: Progress | None,
) -> dict[str, Any]:
    """All that can be refused is refused before the engine starts, and `on_read` hears of the rest.

    Of the engine's `arguments`, those that are options are taken from the plan.
    """
    inputs = [] if is_frame(source) else [source]
    _check_outputs(outputs, inputs)
    with rows_of(source, plan, reading) as rows, contextlib.ExitStack() as stack:
        try:
            truth = checks.truth_of(rows, plan)
            checks.note_gap(rows)
            positives, cautions = (
                checks.check_scored(rows, plan, truth),
                leaks.check_inputs(rows, truth),
            )
        finally:
            on_read(rows.report)  # refused rows may be why nothing is left
        others = {name: arguments[name] for name in arguments.keys() - {*Options.__struct_fields__}}
        others["schema"] = schema_of(rows, plan, truth).to_dict()
        engine = Engine(**asdict(plan.options), **others)
        scores = Spool(stack.enter_context(tempfile.TemporaryFile()))
        retrain_here(engine, time.perf_counter)
        store = stack.enter_context(Store(Path(outputs.state))) if outputs.state else None
        explained = score(rows, plan, truth, engine, scores, positives if outputs.report else 0, progress)
        start = checks.start_of(rows, plan)
        figures = Figures(scores, max(start, rows.first), rows.last, plan, explained)
        if refused := engine.summary()["rejected"]:
            cautions.append(
                f"{refused:,} labels came after their rows had expired, and were not learned from."
            )
        result = {
            "rows": len(scores),
            "rejected": len(rows.report.rejected),
            "unlabelled": sum(
                int(((p["truth"] == checks.UNKNOWN) & (p["time"] >= start)).sum()) for p in scores
            ),
            "first": text_of_time(rows.first),
            "from": text_of_time(start),
            "last": text_of_time(rows.last),
            "positive": truth.positive,
            "budget": plan.budget._asdict(),
            **figures.result(),
            "entities_window": figures.entities_window,
            "warnings": cautions + engine.summary()["warnings"],
        }
        result["conclusion"] = tables.conclusion(result)
        if store:
            store.begin(engine)
        if outputs.out:
            write_csv(outputs.out, ("row", "time", "probability"), _in_the_files_order(scores, rows), inputs)
        if outputs.report:
            from sapflow_protocols.backtesting.report import render

            with open_output(outputs.report, inputs) as page:
                page.write(render(result, rows, plan, figures, explained))
    return result


def _check_outputs(outputs: Outputs, inputs: list[PathLike]) -> None:
    if outputs.state:
        directory = StateDirectory(Path(outputs.state))
        if directory.holds_state():
            raise InputError(f"{outputs.state}: already holds a state, and a backtest starts a new one")
        for path in filter(None, (outputs.out, outputs.report)):
            directory.require_apart(Path(path))
    rehearse_outputs({"the scores": outputs.out, "the report": outputs.report}, inputs)


def _in_the_files_order(scores: Spool, rows: Rows) -> Iterator[tuple[int, str, float]]:
    unit: Any = "us" if any((part["time"] % 1).any() for part in scores) else "s"
    if not rows.was_in_order:
        scores.sort("number")
    for part in scores:
        times = np.datetime_as_string((1e6 * part["time"]).round().astype("datetime64[us]"), unit, "UTC")
        yield from zip(part["number"].tolist(), times.tolist(), part[ENGINE].tolist(), strict=True)
