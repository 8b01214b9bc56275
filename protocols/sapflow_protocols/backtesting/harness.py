"""`backtest`: how well sapflow would have done on a table, had it been running."""

import contextlib
import itertools
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from sapflow import Engine
from sapflow.compiled import cores
from sapflow.events.errors import brief
from sapflow.events.options import Arguments, Options
from sapflow.events.times import text_of_time
from sapflow.events.values import Label
from sapflow.tables.frames import DataFrame, is_frame
from sapflow_protocols.backtesting import checks
from sapflow_protocols.backtesting.events import last_attributes
from sapflow_protocols.backtesting.figures import Figures
from sapflow_protocols.backtesting.headline import conclusion
from sapflow_protocols.backtesting.plan import FEATURE_FLAGS, USUAL_BUDGET, Plan, Progress, plan_of
from sapflow_protocols.backtesting.preparing import Listener, prepare
from sapflow_protocols.backtesting.reading.columns import COMPARED
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.scoring import ENGINE, score
from sapflow_protocols.backtesting.spool import Spool, query
from sapflow_protocols.drivers import retrain_here
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.csv_out import write_csv
from sapflow_protocols.formats.output import PathLike, open_output, rehearse_outputs
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.store import Store

_SCORES = ("row", "time", "probability", "id", "label")
_BACKWARDS = 0.4  # an AUC
_READING = (
    "header",
    "delimiter",
    "comments",
    "encoding",
    "sheet",
    "max_megabytes",
    "decimal",
    "date_order",
    "time_format",
    "time_unit",
    "time_zone",
    "keep_missing",
)


class Outputs(NamedTuple):
    out: PathLike | None = None
    report: PathLike | None = None
    state: PathLike | None = None
    schema: PathLike | None = None


def backtest(
    table: DataFrame | PathLike,
    *,
    entities: str | Iterable[str] | Mapping[str, str | None] = (),
    time_column: str | Iterable[str] | None = None,
    label_column: str | None = None,
    positive: Label | None = None,
    delay: str | timedelta | None = None,
    label_time_column: str | None = None,
    features: str | Iterable[str] = (),
    numbers: str | Iterable[str] = (),
    categories: str | Iterable[str] = (),
    dates: str | Iterable[str] = (),
    texts: str | Iterable[str] = (),
    id_column: str | None = None,
    label_file: DataFrame | PathLike | None = None,
    join: str | Iterable[str] | Mapping[str, DataFrame | PathLike] | None = None,
    from_: str | float | date | None = None,
    budget: str = USUAL_BUDGET,
    value: str | None = None,
    review_cost: float | None = None,
    compare: str | None = None,
    noun: str | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    state: PathLike | None = None,
    write_schema: PathLike | None = None,
    progress: Progress | None = None,
    **choices: Any,
) -> dict[str, Any]:
    """Score each row as it would have been at its time, and return what `sapflow backtest --json` prints.

    Args:
        table: A frame of pandas, polars or Arrow, or a file.
        entities: The columns that name what a row is linked to, each as "COLUMN" or "COLUMN=TYPE"; or a
            mapping from column to type.
        time_column: When each row came. Several columns are joined in their order.
        label_column: What it turned out to be.
        positive: The label to look for.
        delay: How long each label took, such as "7d".
        label_time_column: In place of `delay`, the column that says when each label came.
        features: The columns that describe a row, whose kinds their cells tell. No other is read.
        numbers: Those that are known to be quantities; and likewise `categories`, `dates` and `texts`.
        id_column: Names the rows, which are otherwise numbered from 1.
        label_file: A frame or a file that has the labels, by the rows' ids.
        join: Entities' attributes, each as "FILE:COLUMN"; or a mapping from column to frame or file.
        from_: Where the warm-up ends. By default after a quarter of the time.
        budget: How many rows are reviewed in how long.
        value: The column that says what a positive row loses. Reviews then go by probability times value.
        review_cost: What one review costs, in the same unit.
        compare: The column of a rival's score, which is higher where the positive label is likelier.
        noun: What reasons and the dashboard call a row, such as "payment".
        out: Where to write each row's probability, as CSV.
        report: Where to write a page of HTML.
        state: A new directory for the engine, which `load` and `sapflow serve` go on from.
        write_schema: Where to write the schema, as TOML. With too few columns named, it is a proposal.
        progress: Is called with the rows done, and their number.
        choices: The arguments of `Engine`, and the flags that say how to read a file, such as `date_order`.
            `entity` is accepted for `entities`, and likewise for the other plurals. A `schema` takes the
            place of all of those, and of `time_column`, `id_column` and `positive`.

    Example:
        >>> import pandas
        >>> rows = pandas.DataFrame({"at": range(400), "shop": [1, 2, 3, 4] * 100, "bad": [1, 0, 0, 0] * 100})
        >>> names = {"entities": "shop", "time_column": "at", "label_column": "bad", "positive": 1}
        >>> backtest(rows, time_unit="1h", delay="10h", **names)["average_precision"]
        1.0
    """
    if not (is_frame(table) or isinstance(table, str) or hasattr(table, "__fspath__")):
        raise TypeError(f"backtest() takes a data frame or the path of a file, not {type(table).__name__}")
    plurals = zip(
        ("entity", *FEATURE_FLAGS), (entities, features, numbers, categories, dates, texts), strict=True
    )
    named: dict[str, Any] = {flag: choices.pop(flag, plural) for flag, plural in plurals}
    reading = Reading(**{name: choices.pop(name) for name in _READING if name in choices})
    if unknown := choices.keys() - Arguments.__annotations__.keys():
        raise TypeError(f"backtest() got an unexpected keyword argument {min(unknown)!r}")
    named |= {
        "time_column": time_column,
        "label_column": label_column,
        "label_time_column": label_time_column,
        "label_file": label_file,
        "join": join,
    }
    named |= {"id_column": id_column, "positive": positive, "delay": delay, "from_": from_, "budget": budget}
    named |= {"value": value, "review_cost": review_cost, "compare": compare, "noun": noun}
    said = list[str]()
    listener = Listener(
        proposed=lambda text: warnings.warn(f"The proposed schema:\n{text}", stacklevel=6),
        read=lambda rows: said.extend(
            line for s in rows.sheets for line in (s.report.refusals(), *s.report.notes)
        ),
        stage=lambda name: contextlib.nullcontext(progress if name == "Backtesting" else None),
    )
    result = run(
        table, plan_of(named | choices), reading, choices, Outputs(out, report, state, write_schema), listener
    )
    for warning in filter(None, [*said, *result["warnings"]]):
        warnings.warn(warning, stacklevel=2)
    return result


def run(
    source: Any,
    plan: Plan,
    reading: Reading,
    arguments: Mapping[str, Any],
    outputs: Outputs,
    listener: Listener,
) -> dict[str, Any]:
    """All that can be refused is refused before the engine starts, and the `listener` hears of the rest.

    Of the engine's `arguments`, those that are options are taken from the plan.
    """
    inputs = [*([] if is_frame(source) else [source]), *plan.files]
    _check_outputs(outputs, inputs)
    rows, truth, schema, cautions, leaks, positives = prepare(
        source, plan, reading, listener, outputs.schema, True
    )
    others = {name: arguments[name] for name in arguments.keys() - {*Options.__struct_fields__}}
    others["schema"] = schema.to_dict()
    engine, scores = Engine(**asdict(plan.options), **others), Spool()
    retrain_here(engine, time.perf_counter)
    with Store(Path(outputs.state)) if outputs.state else contextlib.nullcontext() as store:
        with listener.stage("Backtesting") as progress:
            explain, overlaps = positives if outputs.report else 0, (others.get("workers") or cores()) > 1
            explained = score(rows, plan, truth, engine, scores, explain, progress, overlaps)
        start = checks.start_of(rows, plan)
        figures = Figures(scores, max(start, rows.first), rows.last, plan, explained)
        summary = engine.summary()
        later = summary["warnings"]
        if refused := summary["rejected"]:
            later.insert(
                0, f"{refused:,} labels came after their rows had expired, and were not learned from."
            )
        if COMPARED in figures.overall and (figures.overall[COMPARED].figures(0)["auc"] or 0) < _BACKWARDS:
            later.insert(
                0,
                f"{brief(plan.compare)} is lower for positive rows. If low means risky, negate it.",
            )
        for warning in later:
            listener.warned(warning)
        result = {
            "rows": len(scores),
            "rejected": sum(len(sheet.report.rejected) for sheet in rows.sheets),
            "unlabelled": sum(
                int(((p["truth"] == checks.UNKNOWN) & (p["time"] >= start)).sum()) for p in scores
            ),
            "first": text_of_time(rows.first),
            "from": text_of_time(start),
            "last": text_of_time(rows.last),
            "positive": truth.positive,
            "schema": schema.to_dict(),
            "budget": plan.budget._asdict(),
            **figures.result(),
            "entities_window": figures.entities_window,
            "warnings": cautions + later,
        }
        result["conclusion"] = conclusion(result, leaks)
        if store:
            attributes = last_attributes(rows)
            while events := list(itertools.islice(attributes, 10_000)):
                engine.apply(events)
            store.begin(engine)
        if outputs.out:
            write_csv(outputs.out, _SCORES, _in_the_files_order(scores, rows), inputs)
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
        for path in filter(None, (outputs.out, outputs.report, outputs.schema)):
            directory.require_apart(Path(path))
    rehearse_outputs(
        {"the scores": outputs.out, "the report": outputs.report, "the schema": outputs.schema}, inputs
    )


def _in_the_files_order(scores: Spool, rows: Rows) -> Iterator[tuple[Any, ...]]:
    has_fractions, in_order, last = False, True, 0
    for part in scores:
        has_fractions |= bool((part["time"] % 1).any())
        in_order &= bool((np.diff(part["number"], prepend=last) > 0).all())
        last = part["number"][-1]
    if not in_order:
        scores = query("from scores order by number", scores=scores)
    unit: Any = "us" if has_fractions else "s"
    labels = np.array([*rows.labels, None], object)
    for part in scores:
        times = np.datetime_as_string((1e6 * part["time"]).round().astype("datetime64[us]"), unit, "UTC")
        columns = part["number"], times, part[ENGINE], part["id"], labels[part["label"]]
        yield from zip(*(column.tolist() for column in columns), strict=True)
