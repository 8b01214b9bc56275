"""The labels of a row's entities, such as an account's `takeover`: 1 if it has that one, and else 0."""

import numpy as np

from sapflow.compiled import Array, array, helper
from sapflow.features.columns import Block, Column, Selection, each
from sapflow.features.roles import entity_of
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import Facts, Legend, Reason, Topic

BLOCKS = {
    "entity_has": Block("label", each("role", "roles"), each("entity_label", "entity_labels")),
    "entity_is": Block(
        "number",
        lambda selection: each("role", "roles")(selection) * bool(selection.entity_labels),
        is_input=False,
    ),
}
QUOTED = {"label": "number"}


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
        source.out.entity_is[role].number = theirs
        for place in range(len(labels)):
            out[role, place].label = theirs == labels[place]


def topic(column: Column) -> Topic:
    return column._replace(what="label", entity_label=-1)


def subject(legend: Legend, topic: Topic) -> str:
    return f"the {legend.roles[topic.role]}'s own label"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if (entity := facts.entity(topic.role)) is None:
        return None
    if (number := facts.read(topic, "number")) >= 0:
        return Reason(f"{entity} is labelled {facts.legend.entity_classes[int(number)]}", entity)
    return Reason(f"{entity} has no label", entity)
