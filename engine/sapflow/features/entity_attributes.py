"""Under a schema, the features that a row's entities were described with: a number, or a category's code."""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper
from sapflow.events.values import text_of
from sapflow.features.columns import Block, Column, Selection
from sapflow.features.roles import entity_of
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import Facts, Legend, Reason, Topic, number
from sapflow.graph.feature_index import NUMBER
from sapflow.graph.features import cells, clipped


def _attributes(selection: Selection) -> list[dict[str, Any]]:
    return [{"role": role, "field": field} for role, field in selection.attributes]


BLOCKS = {
    "attributes": Block("own code", _attributes),
    "attribute_features": Block("its_feature", _attributes, is_input=False),
}
QUOTED = {"value": "own its_feature"}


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
            place = places[role, index.fields[feature]]
            out = source.out.attributes[place]
            if index.codes[feature] == NUMBER:
                out.own = clipped(features.values[cell])
            else:
                out.code, source.out.attribute_features[place].its_feature = index.codes[feature], feature


def topic(column: Column) -> Topic:
    return column._replace(what="value")


def subject(legend: Legend, topic: Topic) -> str:
    return "the {}'s {}".format(*legend.members(topic))


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if (entity := facts.entity(topic.role)) is None:
        return None
    title, value = facts.legend.fields[topic.field], facts.read(topic, "own")
    if not math.isnan(category := facts.read(topic, "its_feature")):
        key = facts.named(category)
        return Reason(f"{entity}: its {title} is {text_of(key[1])}", entity) if key else None
    if math.isnan(value):
        return Reason(f"{entity} has no {title}", entity)
    return Reason(f"{entity}: its {title} is {number(value)}", entity)
