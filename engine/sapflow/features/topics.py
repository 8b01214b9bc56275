"""The columns by topic. Those about one thing, such as an entity's labels, make one reason."""

import functools
from typing import NamedTuple

from sapflow.features.columns import Column, Selection
from sapflow.features.inputs import MODULES, laid_out
from sapflow.features.words import Topic

# What only the blend's experts go by:
FREQUENCIES, OWN, NEARBY = (
    Topic("blend", what) for what in ("the classes' frequencies", "its features together", "features nearby")
)
DEGREE, ONE_HOP, TWO_HOPS = (
    Topic("neighbourhood", what) for what in ("degree", "hop1.labels", "hop2.labels")
)
VAGUE = (FREQUENCIES, OWN, NEARBY, DEGREE, ONE_HOP, TWO_HOPS)
NO_TOPIC = -1


class Topics(NamedTuple):
    """`topics` begin with the vague ones, and `quotes` has the places of the figures that each one quotes.

    `topic_of` goes by place, as `columns` do. The blend's own answer has no topic.
    """

    columns: list[Column]
    topic_of: list[int]
    topics: list[Topic]
    quotes: list[list[int]]


def topics_of(selection: Selection) -> Topics:
    return _topics_of(selection._replace(pruned=()))


@functools.lru_cache(maxsize=16)
def _topics_of(selection: Selection) -> Topics:
    columns, numbers = list(laid_out(selection).values()), {topic: n for n, topic in enumerate(VAGUE)}
    topic_of, places = [], dict[Column, list[int]]()
    for place, column in enumerate(columns):
        module = MODULES.get(column.family)
        topic_of.append(numbers.setdefault(module.topic(column), len(numbers)) if module else NO_TOPIC)
        places.setdefault(column._replace(label=-1), []).append(place)

    def quoted(topic: Topic) -> list[int]:
        names = getattr(MODULES.get(topic.family), "QUOTED", {}).get(topic.what, "").split()
        wanted = [topic._replace(what=name, feature=f) for name in names for f in sorted({topic.feature, -1})]
        return [place for column in wanted for place in places.get(column, ())]

    return Topics(columns, topic_of, list(numbers), list(map(quoted, numbers)))


def speaks_for(topic: Topic) -> Topic | None:
    """The vague topic that one of a table's trees is about, and so can speak for."""
    if topic.family in ("own", "texts", "categories"):
        return OWN
    if topic.family == "entity_attributes":
        return NEARBY
    return TWO_HOPS if (topic.family, topic.what) == ("entity_aggregates", "labels") else None
