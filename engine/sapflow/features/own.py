"""A vertex's own features, with 1 for a category, and how many it has."""

import math

from sapflow.compiled import helper
from sapflow.features.columns import Block, Column, each
from sapflow.features.source import NO_PLACE, Source
from sapflow.features.words import Facts, Legend, Reason, Topic, counted, number, word_in_text
from sapflow.graph.features import cells, clipped

BLOCKS = {"own_values": Block("own", each("feature", "own")), "own_count": Block("features")}


@helper
def write(source: Source, vertex: int, now: float) -> None:
    features = source.features
    for cell in cells(features, vertex):
        place = source.feature_places[features.columns[cell]].own
        if place != NO_PLACE:
            source.out.own_values[place].own = clipped(features.values[cell])
    source.out.own_count[0].features = features.lengths[vertex]


def topic(column: Column) -> Topic:
    return column


def subject(legend: Legend, topic: Topic) -> str:
    return legend.feature(topic.feature) if topic.feature >= 0 else "its features together"


def reason(facts: Facts, topic: Topic) -> Reason:
    value, legend = facts.values[topic], facts.legend
    if topic.feature < 0:
        return Reason(f"it has {counted(value, 'feature')}")
    title, key = legend.feature(topic.feature), legend.features[topic.feature]
    if math.isnan(value):
        return Reason(f"it has no {title}")
    if title in legend.dates:
        return Reason(f"{title} is {counted(abs(value), 'day')} {'before' if value >= 0 else 'after'} it")
    if isinstance(key, tuple) and key[1] is True and key[0].rpartition(":")[0] in legend.texts:
        return Reason(word_in_text(key[0]))
    return Reason(f"{title} is {number(value)}" if isinstance(key, str) else f"it has {title}")
