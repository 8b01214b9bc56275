"""What a family needs to put its columns into words."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sapflow.compiled import Array
from sapflow.events.definition import ROW
from sapflow.events.errors import plural
from sapflow.events.times import text_of_span
from sapflow.events.values import Feature, Name, text_of
from sapflow.features.aggregates import LATEST
from sapflow.features.columns import Column, Key, Selection, title_of
from sapflow.graph.graph import Graph

Topic = Column
"""`what` is the kind of fact, and `label` is not used."""
WINDOWS = {"hour": "hour", "day": "day", "week": "7 days", "month": "30 days"}
_TELLING = 2  # times the usual share


class Reason(NamedTuple):
    """It speaks of a `feature`, or of a `vertex`, or else of the one asked about."""

    text: str
    vertex: Name | None = None
    feature: str = ""


class Legend(NamedTuple):
    """What the numbers in a selection's columns stand for. It is plain, and outlasts the graph."""

    classes: list[str]
    tracked_classes: tuple[int, ...]
    entity_classes: list[str]
    roles: list[str]
    fields: list[str]
    features: dict[int, Key]
    of_rows: bool
    noun: str
    dates: list[str]
    texts: list[str]

    @classmethod
    def of(cls, graph: Graph, selection: Selection) -> "Legend":
        schema, keys = graph.rows.widest, graph.columns.keys
        return cls(
            list(map(text_of, graph.classes.names)),
            selection.tracked_classes,
            list(map(text_of, graph.entity_classes.names)),
            list(graph.timeline.roles.texts) if graph.timeline else [],
            graph.columns.field_names,
            {n: keys[n] for n in (*selection.own, *selection.averaged, *selection.tracked)},
            selection.of_rows,
            *((schema.noun, schema.dates, schema.texts) if schema else (ROW, [], [])),
        )

    def feature(self, feature: int) -> str:
        return title_of(self.features[feature], feature)

    def members(self, topic: Topic) -> list[str]:
        """The names of the roles and the schema's column that it is about."""
        roles = [self.roles[role] for role in (topic.role, topic.partner) if role >= 0]
        return roles + [self.fields[topic.field]] * (topic.field >= 0)


class Case(NamedTuple):
    """The vertex that was asked about. `entities` go by role, and `named` has the features that figures name.

    The last two are only for a graph: its links by the classes of their ends, and by tracked class the
    neighbour whose features say most.
    """

    name: Name
    degree: int
    cells: Mapping[str, Feature]
    entities: Mapping[str, Name]
    named: Mapping[int, Key]
    class_links: Array | None = None
    strongest: list[Name] | None = None


class Facts(NamedTuple):
    """The figures of one vertex, as they bear on one class. `leads` has each topic's weightiest column.

    Of the `labelled` vertices, `alike` have that class.
    """

    legend: Legend
    case: Case
    values: dict[Column, float]
    leads: dict[Topic, Column]
    label: int
    alike: float
    labelled: float

    @property
    def label_name(self) -> str:
        return self.legend.classes[self.label]

    @property
    def rate(self) -> float:
        return self.alike / self.labelled

    def read(self, topic: Topic, what: str, **fields: Any) -> float:
        return self.values.get(topic._replace(what=what, **fields), math.nan)

    @property
    def other(self) -> str:
        """What the rows are that a vertex sees."""
        return "earlier" if self.legend.of_rows else "other"

    @property
    def row(self) -> str:
        return self.legend.noun

    def backed_by(self, share: float, text: str) -> str | None:
        """A text about a share of labels, unless that would read as speaking against the class.

        Trees may have a use for a low share, but it is no reason that a person could act on.
        """
        if share >= 0.5:
            return text
        return f"{text}, against {100 * self.rate:.2g}% of all" if share > _TELLING * self.rate else None

    def lead(self, topic: Topic) -> str:
        return self.leads[topic].what

    def tracked(self) -> tuple[int | None, bool]:
        """The class whose columns tell of this one, and whether that is the other of two."""
        tracked = self.legend.tracked_classes
        if self.label in tracked:
            return self.label, False
        return (tracked[0], True) if tracked and len(self.legend.classes) == 2 else (None, False)

    def share(self, topic: Topic, what: str) -> float:
        tracked, is_other = self.tracked()
        share = self.read(topic, what, label=tracked)
        return 1 - share if is_other else share

    def named(self, figure: float) -> Key:
        """The feature that a figure has the number of, or None."""
        return None if math.isnan(figure) else self.case.named.get(int(figure))

    def entity(self, role: int) -> Name | None:
        return self.case.entities.get(self.legend.roles[role])


def of_labels(facts: Facts, topic: Topic, whose: str = "its", where: str = "") -> str | None:
    """Counts the labels behind a history's shares: the latest, if those weighed most."""
    labelled, latest = facts.read(topic, "labelled"), ""
    if not labelled:
        return f"none of {whose} {plural(facts.row)}{where} has a label"
    count = facts.share(topic, "smoothed_share") * (labelled + 1) - facts.rate
    if labelled > LATEST and facts.lead(topic).startswith(("share_", "count_")):
        count, labelled, latest = facts.share(topic, "share_last_64") * LATEST, LATEST, "last "
    if math.isnan(count):
        return None
    rows = f"{whose} {latest}{counted(labelled, f'labelled {facts.row}')}{where}"
    return facts.backed_by(
        round(count) / labelled, f"{round(count):,} of {rows} {were(count)} {facts.label_name}"
    )


def word_in_text(feature: str) -> str:
    title, _, word = feature.rpartition(":")
    return f'{title} has the word "{word}"'


def were(count: float) -> str:
    return "was" if round(count) == 1 else "were"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun if round(count) == 1 else plural(noun)}"


def ago(seconds: float) -> str:
    return f"{text_of_span(seconds)} ago"
