"""What is watched for drift under a schema: each column of the rows, their scores, and the labels.

A column makes three series. The first says whether its value is missing. The second says whether the value is
unseen, which is to say that it first came after the last row that the model learned from; or for a number it
is the size, unless that is 0. The third is the value itself: for a date its distance from the row's time, for
a text its number of words, and for an entity whether the row before had the same.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, nested, on_demand, real
from sapflow.events.values import text_of
from sapflow.features.columns import MOST_ROLES, role_title
from sapflow.features.inputs import Inputs
from sapflow.features.roles import entity_of
from sapflow.feedback.drift import monitor as kinds
from sapflow.feedback.drift.monitor import Monitor, Reference, Series, add_line
from sapflow.graph.features import cells, clipped

MISSING, UNSEEN, VALUE = MEASURES = range(3)
SIZE = UNSEEN
CLASS, DELAY, GAP = range(3)  # a label's series. The gap is the number of rows since the label before.
_KINDS = {"entities": kinds.FLAG, "categories": kinds.CATEGORY}
_READINGS = ("numbers", "dates", "categories", "texts")
_NUMBER, _DATE, _CATEGORY, _TEXT = range(4)
_LEAST_SILENCE, _LONGER = 1000, 5  # rows without a label; and times as many as were usual
_MONITORS, _NUMBERS = ("rows", "scores", "labels"), ("silence", "usual_silence")
_ARRAYS = ("vertices_seen", "features_seen", "codes_seen")


class Drift(Struct):
    inputs: Inputs = nested(Inputs)
    rows: Monitor = nested(Monitor)
    scores: Monitor = nested(Monitor)
    labels: Monitor = nested(Monitor)
    # Where a column's series start, or -1 where they are not watched:
    of_fields: Array = array(np.int64, 2)  # with how it is read
    of_roles: Array = array(np.int64)  # by the place of a selected role
    of_value: int = integer()  # a schema's value that is no input
    positive: int = integer()  # the class that the score is of: -1 for the likeliest, -2 for none yet
    previous: Array = array(np.int64)  # by the place of a selected role: its entity in the row before
    # Numbers of rows:
    learned: int = integer()  # the last that the model learned from, or 0
    vertices_seen: Array = array(np.int64)  # a row's own, and an entity's first
    features_seen: Array = array(np.int64)  # the first that had it,
    codes_seen: Array = array(np.float32)  # while it had this code
    silence: int = integer()  # since the last label
    usual_silence: float = real()  # about the longest, lately

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.graph, self.of_value, self.positive = inputs, inputs.graph, -1, -1
        self.rows = Monitor(window=250, step=50, floor=0.65, ceiling=2.5)
        # These two move as a young model matures, and as the slower class's labels begin to come.
        self.scores = Monitor(window=250, step=50, floor=0.65, ceiling=3.0)
        self.labels = Monitor(window=500, step=100, floor=0.45, ceiling=3.0)
        self.previous = np.zeros(MOST_ROLES)
        self.columns: dict[str, str] = {}  # with their kinds

    def follow(self) -> None:
        """The schema, and the selection of roles."""
        graph, schema = self.graph, self.graph.rows.schema
        if not schema:
            return
        columns = dict.fromkeys(schema.entities, "entities") | schema.cell_kinds
        if list(columns) != list(self.columns) or not self.scores.series:
            self.columns = columns
            self.rows.follow([one for name, kind in columns.items() for one in _series_of(name, kind)])
            self.scores.follow([Series("score", kinds.PROBABILITY, True)])
            of_labels = ("class", kinds.CATEGORY), ("delay", kinds.DURATION), ("gap", kinds.NUMBER)
            self.labels.follow([Series(*one) for one in of_labels])
        starts = {name: len(MEASURES) * place for place, name in enumerate(columns)}
        self.of_fields = np.array(
            [
                (starts[name], _READINGS.index(columns[name])) if name in schema.features else (-1, 0)
                for name in graph.columns.field_names
            ]
        )
        self.of_roles = np.array(
            [starts.get(role_title(graph, role), -1) for role in self.inputs.selection.roles]
        )
        self.of_value = -1 if schema.value in schema.features else starts.get(schema.value, -1)
        self.reserve()

    def reserve(self) -> None:
        graph = self.graph
        if schema := graph.rows.schema:
            self.vertices_seen = grown(self.vertices_seen, graph.room)
            self.features_seen = grown(self.features_seen, len(graph.columns.keys))
            self.codes_seen = grown(self.codes_seen, len(graph.columns.keys))
            self.positive = (
                -1 if schema.positive is None else graph.classes.numbers.get(text_of(schema.positive), -2)
            )

    def reference_of(self, first: int, last: int, labels: int) -> Reference:
        """For a model of the rows with these numbers, and of so many of the latest labels."""
        told = self.labels.count
        return {
            "rows": self.rows.reference_of(first, last),
            "scores": self.scores.reference_of(first, last),
            "labels": self.labels.reference_of(told - labels, told),
            "learned": max(0, min(last, self.rows.last_past)),
        }

    def compare_with(self, reference: Reference | None) -> None:
        self.learned = reference["learned"] if reference else 0
        for name in _MONITORS:
            getattr(self, name).compare_with(reference and reference[name])

    @property
    def labels_have_stopped(self) -> bool:
        return self.learned > 0 and self.silence > max(_LEAST_SILENCE, _LONGER * self.usual_silence)

    def state(self) -> dict[str, Any]:
        features = len(self.graph.columns.keys)
        sizes = zip(_ARRAYS, (len(self.graph.names.texts), features, features), strict=True)
        state = {name: getattr(self, name)[:size].copy() for name, size in sizes}
        state |= {name: getattr(self, name) for name in _NUMBERS}
        return (
            state
            | {name: getattr(self, name).state() for name in _MONITORS}
            | {"previous": self.previous.copy()}
        )

    def restore(self, state: dict[str, Any]) -> None:
        for name in _ARRAYS:
            getattr(self, name)[: len(state[name])] = state[name]
        for name in _NUMBERS:
            setattr(self, name, state[name])
        for name in _MONITORS:
            getattr(self, name).restore(state[name])
        self.previous[:] = state["previous"]


def _series_of(column: str, kind: str) -> list[Series]:
    return [
        Series(f"missing:{column}", kinds.FLAG),
        Series(f"size:{column}", kinds.SCALE)
        if kind == "numbers"
        else Series(f"unseen:{column}", kinds.RISING_FLAG, True),
        Series(f"value:{column}", _KINDS.get(kind, kinds.NUMBER)),
    ]


@on_demand
def note_row(drift: Drift, vertex: int, value: float) -> None:
    """It has just come, and has this value of the schema's."""
    line, number = drift.rows.line, drift.rows.count + 1
    for i in range(len(line)):
        line[i] = np.nan
    _read_entities(drift, vertex, number)
    _read_cells(drift, vertex, number)
    if drift.of_value >= 0:
        line[drift.of_value + MISSING], line[drift.of_value + VALUE] = np.isnan(value), value
        line[drift.of_value + SIZE] = abs(value) if value else np.nan
    for series, kind in enumerate(drift.rows.kinds):
        if kind == kinds.RISING_FLAG and not drift.learned:
            line[series] = np.nan
    drift.vertices_seen[vertex], drift.silence = number, drift.silence + 1
    add_line(drift.rows)


@helper
def _read_entities(drift: Drift, vertex: int, number: int) -> None:
    line = drift.rows.line
    for place, start in enumerate(drift.of_roles):
        if start < 0:
            continue
        entity = entity_of(drift.inputs.roles, vertex, 1 << place)
        line[start + MISSING] = entity == 0
        if entity:
            if drift.inputs.links.lists[entity].degree == 1:
                drift.vertices_seen[entity] = number
            line[start + UNSEEN] = drift.vertices_seen[entity] > drift.learned
            line[start + VALUE], drift.previous[place] = entity == drift.previous[place], entity


@helper
def _read_cells(drift: Drift, vertex: int, number: int) -> None:
    """A text is unseen if all of its words are."""
    line, features, index = drift.rows.line, drift.inputs.features, drift.inputs.feature_index
    for field in range(len(drift.of_fields)):
        if drift.of_fields[field, 0] >= 0:
            line[drift.of_fields[field, 0] + MISSING] = 1
    for cell in cells(features, vertex):
        feature = features.columns[cell]
        start, reading = drift.of_fields[index.fields[feature], 0], drift.of_fields[index.fields[feature], 1]
        if start < 0:
            continue
        is_first, line[start + MISSING] = line[start + MISSING] == 1, 0
        if reading <= _DATE:
            line[start + VALUE] = value = clipped(features.values[cell])
            line[start + SIZE] = abs(value) if value and reading == _NUMBER else np.nan
            continue
        if drift.codes_seen[feature] != index.codes[feature]:
            drift.features_seen[feature], drift.codes_seen[feature] = number, index.codes[feature]
        line[start + UNSEEN] = drift.features_seen[feature] > drift.learned and (
            is_first or line[start + UNSEEN] > 0
        )
        words = 1 if is_first else line[start + VALUE] + 1
        line[start + VALUE] = words if reading == _TEXT else index.codes[feature]


@on_demand
def note_score(drift: Drift, probabilities: Array, pick: int) -> None:
    """Those of the row that came last. Before the first model they say little."""
    label = pick if drift.positive == -1 else drift.positive
    drift.scores.line[0] = probabilities[label] if label >= 0 and pick >= 0 and drift.learned else np.nan
    add_line(drift.scores)


@on_demand
def note_label(drift: Drift, vertex: int, label: int, now: float) -> None:
    line, time = drift.labels.line, drift.inputs.by_row.rows[vertex].time
    line[CLASS], line[DELAY], line[GAP] = label, now - time if now and time else np.nan, drift.silence
    kept = math.exp(-drift.silence / (8 * drift.usual_silence + _LEAST_SILENCE))
    drift.usual_silence, drift.silence = max(drift.silence, kept * drift.usual_silence), 0
    add_line(drift.labels)
