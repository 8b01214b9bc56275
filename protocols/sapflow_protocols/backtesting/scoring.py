"""The run itself: every row's score from the engine, and from the baselines beside it."""

import contextlib
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sapflow import Engine, Prediction
from sapflow.compiled import Array
from sapflow.events import Event, Row, Update
from sapflow.events.errors import EventError
from sapflow.events.values import Label
from sapflow.reads.reader import Reader
from sapflow_protocols.backtesting.baselines import FeaturesAlone, PastShare, windows_of
from sapflow_protocols.backtesting.checks import Truth, start_of
from sapflow_protocols.backtesting.events import batches_of
from sapflow_protocols.backtesting.plan import Plan, Progress
from sapflow_protocols.backtesting.reading.columns import COMPARED, VALUE
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.spool import Spool

ENGINE, FEATURES, ENTITIES, BASE_RATE = "sapflow", "features", "entities", "base_rate"
MOST_EXPLAINED = 500
Item = TypeVar("Item")


def share_key(window: str | None) -> str:
    return f"{ENTITIES} {window or ''}"


def score(
    rows: Rows,
    plan: Plan,
    truth: Truth,
    engine: Engine,
    scores: Spool,
    explain: int,
    progress: Progress | None,
    overlaps: bool,
) -> dict[int, dict[str, Any]]:
    """Adds each row's `number`, `id`, `time`, `label`, `truth`, scores and any `value` to `scores`.

    `explain` is 0, or the number of positive rows after the warm-up. An even sample of those is then
    explained, which changes no answer. Returns the explanations by the rows' numbers.

    If it `overlaps`, a thread makes the next events, and trains the baselines, while the engine works.
    """
    start = start_of(rows, plan)
    baselines: dict[str, PastShare | FeaturesAlone] = {
        share_key(window): PastShare(rows, plan, truth, window) for window in windows_of(plan)
    }
    if rows.features:
        baselines[FEATURES] = FeaturesAlone(rows, plan, truth)
    prepared = (
        (part, events, {key: baseline.scores(part) for key, baseline in baselines.items()})
        for part, events in batches_of(rows, plan, None)
    )
    stride, passed, explained = math.ceil(explain / MOST_EXPLAINED), 0, dict[int, dict[str, Any]]()
    with Reader(engine).explaining(truth.positive) if explain else contextlib.nullcontext():
        for part, events, found in _one_ahead(prepared) if overlaps else prepared:
            truths = truth.of(part)
            positives = np.flatnonzero((truths == 1) & (part["time"] >= start))
            chosen = positives[-passed % stride :: stride].tolist() if stride else []
            passed += len(positives)
            if chosen:
                _explain(events, chosen)
            # A label is refused, and counted, if its row was dated at the clock and so has expired early.
            answers = engine.apply(events, partial(_unless_label, rows, events))
            explained |= {
                int(part["number"][row]): {"name": answers[row].vertex, **(answers[row].explanation or {})}
                for row in chosen
            }
            found = {ENGINE: _chances(answers, truth.positive)} | found
            found |= {key: part[key] for key in ("number", "time", "label")}
            if VALUE in part:
                found[VALUE] = np.fmax(0.0, part[VALUE])
            if COMPARED in part:
                found[COMPARED] = np.where(np.isnan(part[COMPARED]), -np.inf, part[COMPARED])
            scores.add({"truth": truths, "id": pa.array(part["id"], pa.string()), **found})
            if progress:
                progress(len(scores), len(rows.parts))
    return explained


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    with ThreadPoolExecutor(1, "sapflow-backtest") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _unless_label(rows: Rows, events: list[Event], index: int, error: EventError) -> None:
    if type(events[index]) is not Update:
        raise rows.report.error(str(error))


def _explain(events: list[Event], chosen: list[int]) -> None:
    rows = [event for event in events if type(event) is Row]
    for place in chosen:
        rows[place].explain = True


def _chances(answers: list[Prediction], positive: Label) -> Array:
    return np.array([answer.probabilities.get(positive, 0.0) for answer in answers])
