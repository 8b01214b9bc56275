"""Under a schema, the features that a row's entities were described with: a number, or a category's code."""

import numpy as np

from sapflow.compiled import Array, array, helper
from sapflow.features.columns import Block, Column, Selection
from sapflow.features.roles import entity_of
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import Facts, Reason, Topic
from sapflow.graph.features import NUMBER, cells, clipped
from sapflow.graph.graph import Graph

BLOCKS = {
    "attributes": Block(
        "own code", lambda selection: [{"role": role, "field": field} for role, field in selection.attributes]
    )
}


class Attributes(FamilyState):
    places: Array = array(np.int64, 2)  # [a role's place, field]: in the block, or -1

    def follow(self, old: Selection, new: Selection) -> None:
        fields = max((field + 1 for _, field in new.attributes), default=0)
        self.places = np.full((len(new.roles) * bool(fields), fields), -1)
        for place, (role, field) in enumerate(new.attributes):
            self.places[new.roles.index(role), field] = place


STATE = Attributes


@helper
def write(source: Source, vertex: int, now: float) -> None:
    features, index, places = source.features, source.feature_index, source.states.entity_attributes.places
    for role in range(len(places)):
        for cell in cells(features, entity_of(source.roles, vertex, 1 << role)):
            feature = features.columns[cell]
            if index.fields[feature] >= places.shape[1] or places[role, index.fields[feature]] < 0:
                continue
            out = source.out.attributes[places[role, index.fields[feature]]]
            if index.codes[feature] == NUMBER:
                out.own = clipped(features.values[cell])
            else:
                out.code = index.codes[feature]


def topic(column: Column) -> Topic:
    return column._replace(what="value")


def subject(graph: Graph, topic: Topic) -> str:
    return "the {}'s {}".format(*topic.members(graph))


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if not (entity := facts.entity(topic.role)):
        return None
    name, title, value = (
        facts.graph.names.texts[entity],
        topic.members(facts.graph)[1],
        facts.cell(entity, topic.field),
    )
    if value is None:
        return Reason(f"{name} has no {title}", entity)
    return Reason(f"{name}: its {title} is {value}", entity)
