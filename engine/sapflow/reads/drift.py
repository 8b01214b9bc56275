"""How the stream stands against what the model learned from, and against its limits."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sapflow.events import readings
from sapflow.events.errors import brief, plural
from sapflow.events.times import text_of_span
from sapflow.events.values import text_of
from sapflow.feedback.drift import monitor as kinds
from sapflow.feedback.drift.monitor import Monitor, shares_of
from sapflow.feedback.drift.streams import CLASS, DELAY, GAP, MEASURES, MISSING, SIZE, UNSEEN, VALUE
from sapflow.graph.graph import Graph
from sapflow.reads.limits import limit_warnings, limits_of
from sapflow.runtime.machine import Machine

_KINDS = {
    "entities": "entity",
    "numbers": "number",
    "categories": "category",
    "dates": "date",
    "texts": "text",
}
_SUBJECTS = {"dates": "the gap from {} to the row's time", "texts": "the number of words in {}"}


class _Watched(NamedTuple):
    """One series, of a `subject` in some `things`. `say` puts a value in words."""

    monitor: Monitor
    place: int
    subject: str
    things: str
    say: Callable[[float], str]

    @property
    def is_ordered(self) -> bool:
        return bool(self.monitor.kinds[self.place] >= kinds.NUMBER)

    @property
    def values(self) -> np.ndarray:
        latest = self.monitor.latest[self.place]
        return latest[~np.isnan(latest)]

    def measure(self) -> readings.Measure:
        standing, history = self.monitor.standing[self.place], self.monitor.history(self.place)
        is_compared, is_flag = standing["is_compared"], self.monitor.kinds[self.place] < kinds.CATEGORY
        unjudged = float(self.values.mean()) if is_flag and len(self.values) else None
        return {
            "now": float(standing["now"]) if is_compared else unjudged,
            "learned": float(standing["learned"]) if is_compared else None,
            "drift": round(float(history[-1]), 3) if len(history) else 0.0,
            "broken": bool(standing["is_broken"]),
            "breaks": int(standing["breaks"]),
            "history": history.astype(np.float64).round(2).tolist(),
        }

    def distribution(self) -> readings.Distribution:
        measure = self.measure()
        of = (
            None
            if measure["learned"] is None
            else self._title(float(self.monitor.standing["cut"][self.place]))
        )
        found: readings.Distribution = {**measure, "of": of, "bins": self._bins()}
        if self.is_ordered:
            found["median"] = {
                "now": _figure(self._median()),
                "learned": _figure(self.monitor.learned(self.place, "median")),
            }
        return found

    def _median(self) -> float:
        return float(np.median(self.values)) if len(self.values) else math.nan

    def _title(self, cut: float) -> str:
        return f"above {self.say(cut)}" if self.is_ordered else self.say(cut)

    def _bins(self) -> list[readings.Bin]:
        is_cut = ~np.isnan(learned := self.monitor.shares[self.place])
        cuts, learned = self.monitor.cuts[self.place, is_cut], learned[is_cut]
        if not len(cuts):
            return []
        now = (
            shares_of(self.values, cuts, self.monitor.kinds[self.place]) if len(self.values) else 0 * learned
        )
        whole, titles = float(len(self.values) > 0), list(map(self.say, cuts.tolist()))
        if self.is_ordered:
            now, learned = -np.diff([whole, *now, 0]), -np.diff([1, *learned, 0])
            titles = [*(f"up to {title}" for title in titles), f"above {titles[-1]}"]
        else:
            now, learned = np.append(now, whole - now.sum()), np.append(learned, 1 - learned.sum())
            titles.append("any other")
        shares = zip(titles, now.clip(0).round(4).tolist(), learned.clip(0).round(4).tolist(), strict=True)
        return [{"title": title, "now": one, "learned": other} for title, one, other in shares]

    def warnings(self) -> Iterator[str]:
        if not (standing := self.monitor.standing[self.place])["is_broken"]:
            return
        title, now, learned = self._title(float(standing["cut"])), standing["now"], standing["learned"]
        if self.is_ordered and now < learned:
            title, now, learned = title.replace("above", "at most", 1), 1 - now, 1 - learned
        medians = self._median(), self.monitor.learned(self.place, "median")
        has_medians = self.is_ordered and not math.isnan(sum(medians))
        yield (
            f"Drift: {self.subject} is {title} in {_percent(now)} "
            f"of the latest {len(self.values):,} {self.things}, "
            f"against {_percent(learned)} when the model learned."
            + (" Its median is {}, against {}.".format(*map(self.say, medians)) if has_medians else "")
        )


def drift_of(machine: Machine) -> readings.Drift:
    drift, retention = machine.vertices.learner.drift, machine.retention
    columns: dict[str, Any] = {name: {"kind": _KINDS[kind]} for name, kind in drift.columns.items()}
    for name, measure, one in _of_columns(machine):
        columns[name][measure] = one.measure() if measure in ("missing", "unseen") else one.distribution()
    score, classes, delay = (
        (one.distribution() for one in _of_outcomes(machine)) if drift.scores.series else [None] * 3
    )
    return {
        "model": machine.vertex_retraining.registry.current,
        "rows": drift.rows.count,
        "columns": columns,
        "score": score,
        "labels": {"classes": classes, "delay": delay, "rate": _label_flow(machine)}
        if classes and delay
        else None,
        "behind": retention.clock.lag if retention else 0.0,
        "restarts": machine.duplicates.restarts(machine.ledger.events),
        "limits": limits_of(machine),
        "warnings": drift_warnings(machine) + (retention.clock.warnings() if retention else []),
    }


def drift_warnings(machine: Machine) -> list[str]:
    drift, found = machine.vertices.learner.drift, []
    if drift.scores.series:
        by_column: dict[str, str] = {}  # one fault may break several of a column's series
        for name, _, one in _of_columns(machine, only_broken=True):
            for warning in one.warnings():
                by_column.setdefault(name, warning)
        found += [
            *by_column.values(),
            *(warning for one in _of_outcomes(machine) for warning in one.warnings()),
        ]
    if drift.labels_have_stopped:
        found.append(
            f"Drift: no label has come during the last {drift.silence:,} {_rows(machine)}, "
            f"against a longest gap of about {drift.usual_silence:,.0f} before."
        )
    found += [
        f"Producer {brief(one['producer'])} has started its offsets or seqs again: "
        f"it is at {one['number']:,} after {one['last']:,}, "
        f"and {one['skipped']:,} of its events were skipped as duplicates. "
        "If they are new events, send them under a new producer's name."
        for one in machine.duplicates.restarts(machine.ledger.events)
    ]
    return found + limit_warnings(machine)


def _rows(machine: Machine) -> str:
    return plural(machine.graph.rows.schema.noun) if machine.graph.rows.schema else "rows"


def _of_columns(machine: Machine, only_broken: bool = False) -> Iterator[tuple[str, str, _Watched]]:
    monitor, rows = machine.vertices.learner.drift.rows, _rows(machine)
    if only_broken and not monitor.standing["is_broken"].any():
        return
    for number, (name, kind) in enumerate(machine.vertices.learner.drift.columns.items()):
        start, title = len(MEASURES) * number, f"column {brief(name)}"
        yield name, "missing", _Watched(monitor, start + MISSING, title, rows, lambda _: "missing")
        if kind == "numbers":
            yield name, "size", _Watched(monitor, start + SIZE, f"the size of {title}", rows, _number)
        elif kind != "dates":
            yield name, "unseen", _Watched(monitor, start + UNSEEN, title, rows, lambda _: "new to the model")
        subject = _SUBJECTS.get(kind, "{}").format(title)
        yield (
            name,
            "distribution",
            _Watched(monitor, start + VALUE, subject, rows, _sayer(machine.graph, name, kind)),
        )


def _of_outcomes(machine: Machine) -> list[_Watched]:
    drift, names = machine.vertices.learner.drift, machine.graph.classes.names
    return [
        _Watched(drift.scores, 0, "the score", _rows(machine), _number),
        _Watched(drift.labels, CLASS, "the label", "labels", lambda number: brief(names[int(number)])),
        _Watched(drift.labels, DELAY, "the delay", "labels", text_of_span),
    ]


def _label_flow(machine: Machine) -> readings.LabelFlow:
    drift = machine.vertices.learner.drift
    gaps, usual = drift.labels.latest[GAP], drift.labels.learned(GAP, "mean")
    rows = float(np.nansum(gaps)) + drift.silence
    return {
        "now": int(np.count_nonzero(~np.isnan(gaps))) / rows if rows else None,
        "learned": 1 / usual if usual > 0 else None,
        "silence": drift.silence,
        "broken": drift.labels_have_stopped,
    }


def _sayer(graph: Graph, column: str, kind: str) -> Callable[[float], str]:
    def category(code: float) -> str:
        index = graph.columns
        found = np.flatnonzero((index.codes == code) & (index.fields == index.field_numbers[column]))
        keys = filter(None, map(index.keys.__getitem__, found.tolist()))
        return next((brief(text_of(key[1])) for key in keys), "a value that no row has any more")

    others = {"categories": category, "entities": lambda _: "the same as in the row before"}
    return (others | {"dates": lambda days: f"{_number(days)} days"}).get(kind, _number)


def _number(value: float) -> str:
    """The cut just below a least value of 0 reads as 0."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{round(value, 30) + 0:.4g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if not 0 < min(share, 1 - share) < 0.01 else f"{share:.1%}"


def _figure(value: float) -> float | None:
    return None if math.isnan(value) else float(f"{value:.7g}")
