"""What a family needs to put its columns into words."""

import math
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.definition import ROW
from sapflow.events.errors import plural
from sapflow.events.values import text_of
from sapflow.features.aggregates import LATEST
from sapflow.features.columns import Column, feature_title
from sapflow.features.source import Source
from sapflow.graph.graph import Graph

Topic = Column
"""`what` is the kind of fact, and `label` is not used."""
WINDOWS = {"hour": "hour", "day": "day", "week": "7 days", "month": "30 days"}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_TELLING = 2  # times the usual share


class Reason(NamedTuple):
    """It speaks of a `feature`, or of a `vertex`, or else of the one asked about."""

    text: str
    vertex: int = 0
    feature: str = ""


class Facts(NamedTuple):
    """The row of one vertex, as it bears on one class. `leads` has each topic's weightiest column."""

    graph: Graph
    source: Source
    values: dict[Column, float]
    vertex: int
    label: int
    leads: dict[Topic, Column]
    class_links: Array  # links by the classes of their ends

    @property
    def label_name(self) -> str:
        return text_of(self.graph.classes.names[self.label])

    def read(self, topic: Topic, what: str, **fields: Any) -> float:
        return self.values.get(topic._replace(what=what, **fields), math.nan)

    @property
    def other(self) -> str:
        """What the rows are that a vertex sees."""
        return "earlier" if self.source.of_rows else "other"

    @property
    def row(self) -> str:
        return self.graph.rows.schema.noun if self.graph.rows.schema else ROW

    def backed_by(self, share: float, text: str) -> str | None:
        """A text about a share of labels, unless that would read as speaking against the class.

        Trees may have a use for a low share, but it is no reason that a person could act on.
        """
        usual = self.graph.labels.counts[self.label] / self.graph.labels.labelled
        if share >= 0.5:
            return text
        return f"{text}, against {100 * usual:.2g}% of all" if share > _TELLING * usual else None

    def lead(self, topic: Topic) -> str:
        return self.leads[topic].what

    def tracked(self) -> tuple[int | None, bool]:
        """The class whose columns tell of this one, and whether that is the other of two."""
        tracked = self.source.selection.tracked_classes
        if self.label in tracked:
            return self.label, False
        return (tracked[0], True) if tracked and len(self.graph.classes.names) == 2 else (None, False)

    def share(self, topic: Topic, what: str) -> float:
        tracked, is_other = self.tracked()
        share = self.read(topic, what, label=tracked)
        return 1 - share if is_other else share

    def features_of(self, vertex: int) -> dict[int, float]:
        return dict(zip(*self.graph.features.get(vertex), strict=True))

    def cell(self, vertex: int, field: int) -> str | None:
        """Its value in a column, in words."""
        index = self.graph.columns
        for feature, value in self.features_of(vertex).items():
            if index.fields[feature] == field:
                return text_of(key[1]) if isinstance(key := index.keys[feature], tuple) else number(value)
        return None

    def entity(self, role: int) -> int:
        return self.source.roles.entities(np.array([self.vertex]), role).item()


def of_labels(facts: Facts, topic: Topic, whose: str = "its", where: str = "") -> str | None:
    """Counts the labels behind a history's shares: the latest, if those weighed most."""
    labelled, labels, latest = facts.read(topic, "labelled"), facts.graph.labels, ""
    if not labelled:
        return f"none of {whose} {plural(facts.row)}{where} has a label"
    rate = labels.counts[facts.label] / labels.labelled
    count = facts.share(topic, "smoothed_share") * (labelled + 1) - rate
    if labelled > LATEST and facts.lead(topic).startswith(("share_", "count_")):
        count, labelled, latest = facts.share(topic, "share_last_64") * LATEST, LATEST, "last "
    if math.isnan(count):
        return None
    rows = f"{whose} {latest}{counted(labelled, f'labelled {facts.row}')}{where}"
    return facts.backed_by(
        round(count) / labelled, f"{round(count):,} of {rows} {were(count)} {facts.label_name}"
    )


def word_in_text(graph: Graph, feature: int) -> str:
    title, _, word = feature_title(graph, feature).removesuffix("=true").rpartition(":")
    return f'{title} has the word "{word}"'


def were(count: float) -> str:
    return "was" if round(count) == 1 else "were"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun if round(count) == 1 else plural(noun)}"


def ago(seconds: float) -> str:
    unit, length = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("second", 1))
    return counted(seconds / length, unit) + " ago"
