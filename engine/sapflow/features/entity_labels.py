"""The labels of a row's entities, such as an account's `takeover`: 1 if it has that one, and else 0."""

import numpy as np

from sapflow.compiled import Array, array, helper
from sapflow.events.values import text_of
from sapflow.features.columns import Block, Column, Selection, each, role_title
from sapflow.features.roles import entity_of
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import Facts, Reason, Topic
from sapflow.graph.graph import Graph

BLOCKS = {"entity_has": Block("label", each("role", "roles"), each("entity_label", "entity_labels"))}


class Selected(FamilyState):
    labels: Array = array(np.int64)

    def follow(self, old: Selection, new: Selection) -> None:
        self.labels = np.array(new.entity_labels)


STATE = Selected


@helper
def write(source: Source, vertex: int, now: float) -> None:
    out, labels = source.out.entity_has, source.states.entity_labels.labels
    if not len(labels):
        return
    for role in range(len(out)):
        theirs = source.entity_labels.of[entity_of(source.roles, vertex, 1 << role)]
        for place in range(len(labels)):
            out[role, place].label = theirs == labels[place]


def topic(column: Column) -> Topic:
    return column._replace(entity_label=-1)


def subject(graph: Graph, topic: Topic) -> str:
    return f"the {role_title(graph, topic.role)}'s own label"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if not (entity := facts.entity(topic.role)):
        return None
    label, name = facts.graph.label_of(entity), facts.graph.names.texts[entity]
    return Reason(f"{name} has no label" if label is None else f"{name} is labelled {text_of(label)}", entity)
