"""What a family needs to put its columns into words."""

import math
from typing import Any, NamedTuple

import numpy as np

from sapflow.events.values import text_of
from sapflow.features.columns import Column
from sapflow.features.source import Source
from sapflow.graph.graph import Graph

Topic = Column
"""`what` is the kind of fact, and `label` is not used."""
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


class Reason(NamedTuple):
    """`vertex` is the one that it speaks of, if that is not the one asked about."""

    text: str
    vertex: int = 0


class Facts(NamedTuple):
    """The row of one vertex, as it bears on one class."""

    graph: Graph
    source: Source
    values: dict[Column, float]
    vertex: int
    label: int

    @property
    def label_name(self) -> str:
        return text_of(self.graph.classes.names[self.label])

    def read(self, topic: Topic, what: str, **fields: Any) -> float:
        return self.values.get(topic._replace(what=what, **fields), math.nan)

    def entity(self, role: int) -> int:
        return self.source.roles.entities(np.array([self.vertex]), role).item()


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def ago(seconds: float) -> str:
    unit, length = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("second", 1))
    return counted(seconds / length, unit) + " ago"
