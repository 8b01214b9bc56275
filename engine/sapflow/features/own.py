"""A vertex's own features, with 1 for a category, and how many it has."""

import math

from sapflow.compiled import helper
from sapflow.features.columns import Block, Column, each, feature_title
from sapflow.features.source import NO_PLACE, Source
from sapflow.features.words import Facts, Reason, Topic, counted, number, word_in_text
from sapflow.graph.features import cells, clipped
from sapflow.graph.graph import Graph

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


def subject(graph: Graph, topic: Topic) -> str:
    return feature_title(graph, topic.feature) if topic.feature >= 0 else "its features together"


def reason(facts: Facts, topic: Topic) -> Reason:
    value, graph = facts.values[topic], facts.graph
    if topic.feature < 0:
        return Reason(f"it has {counted(value, 'feature')}")
    title = feature_title(graph, topic.feature)
    if math.isnan(value):
        return Reason(f"it has no {title}")
    if graph.rows.schema and title in graph.rows.schema.dates:
        return Reason(f"{title} is {counted(abs(value), 'day')} {'before' if value >= 0 else 'after'} it")
    if (
        graph.rows.schema
        and graph.columns.field_names[graph.columns.fields[topic.feature]] in graph.rows.schema.texts
    ):
        return Reason(word_in_text(graph, topic.feature))
    is_number = isinstance(graph.columns.keys[topic.feature], str)
    return Reason(f"{title} is {number(value)}" if is_number else f"it has {title}")
