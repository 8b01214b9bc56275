"""Why a vertex got its answer, in words.

The trees' score is shared out along each tree's path, to the columns that its forks read (Saabas 2014).
Columns about one thing, such as an entity's labels, then make one reason, which states the fact behind them.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import text_of
from sapflow.features.columns import Column, columns_of, feature_title
from sapflow.feedback.learning import FOR_ANSWER
from sapflow.graph.graph import Graph
from sapflow.models.ensemble import BUILT_IN, find_entity
from sapflow.runtime.tasks.vertices import VertexTask

MOST_REASONS = 5
_LEAST_SHARE = 0.02
_OF_FEATURES = ("feature_counts", "feature_regression")
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))
_KINDS = {
    "frequencies": "the classes' frequencies",
    "degrees": "the numbers of links",
    "nearby_labels": "labels nearby",
    "nearby_features": "features nearby",
    "hints": "neighbours' features and labels together",
}
Topic = Column  # `what` is the kind of fact, and `label` is not used


def reasons(task: VertexTask, vertex: int, experts: dict[str, float], answer: int) -> list[dict[str, Any]]:
    """What speaks for a class, strongest first. `experts` are the blend's, with their shares.

    The vertex must be the one last consulted, with its row written.
    """
    told = _told(task, vertex, experts, answer)
    total = sum(part for part, _, _ in told)
    merged: dict[str, dict[str, Any]] = {}
    for part, _, fact in told:
        merged.setdefault(fact["text"], {**fact, "share": 0.0})["share"] += part / total
    strongest = sorted(merged.values(), key=lambda reason: -reason["share"])
    return [reason for reason in strongest[:MOST_REASONS] if reason["share"] >= _LEAST_SHARE]


def drivers(task: VertexTask, vertex: int, experts: dict[str, float], answer: int) -> dict[str, float]:
    """The same by kind of evidence, in log odds, so that they add up over vertices."""
    parts: dict[str, float] = defaultdict(float)
    for part, topic, _ in _told(task, vertex, experts, answer):
        parts[_kind_of(topic, task.graph)] += part
    return dict(parts)


def _kind_of(topic: Topic, graph: Graph) -> str:
    feature = feature_title(graph, topic.feature) if topic.feature >= 0 else ""
    if topic.family == "memories" and graph.timeline:
        entity, where = f"the {graph.timeline.roles.texts[topic.role]}", " in other roles" * topic.others
        kinds = {"labels": f"{entity}'s past labels", "rows": f"{entity}'s activity"}
        return kinds.get(topic.what, f"{feature} beside {entity}'s usual") + where
    if feature:
        return feature if topic.family == "features" else f"{feature} nearby"
    if topic.family in ("likeness", "features"):
        return "features nearby" if topic.what == "nearby" else "its features together"
    return _KINDS[topic.family]


def _told(
    task: VertexTask, vertex: int, experts: dict[str, float], answer: int
) -> list[tuple[float, Topic, dict[str, Any]]]:
    facts, boosted = _Facts(task, vertex, answer), task.retraining.boosted
    parts: dict[Topic, float] = defaultdict(float)
    trust = 0.0
    if task.model.has_row == FOR_ANSWER and boosted.source == BUILT_IN:
        trust = float(np.clip(boosted.mixer.weights[0, 1], 0, 1))
        for column, part in _path_parts(task, answer).items():
            parts[_topic(column)] += trust * part
    online = (1 - trust) * _online_lift(task, answer)
    whole = sum(map(abs, experts.values()))
    for expert, share in experts.items():
        parts[facts.topic_of(expert)] += online * share / whole
    return [(part, topic, fact) for topic, part in parts.items() if part > 0 and (fact := facts.about(topic))]


def _online_lift(task: VertexTask, answer: int) -> float:
    """How far the blend's log odds are above those of the class's frequency, and at least a little."""
    labels, row = task.graph.labels, task.retraining.boosted.row
    count = int(labels.counts[answer])
    odds = float(row[answer]) if answer < task.retraining.shape.classes else 0.0
    return max(0.1, odds - math.log((count + 1) / (labels.labelled - count + 1)))


def _path_parts(task: VertexTask, answer: int) -> dict[Column, float]:
    model, boosted = task.retraining.built_in or {}, task.retraining.boosted
    is_opposite = answer == model["opposite"]
    own = np.flatnonzero((model["owners"] == answer) | is_opposite)
    values, trees = np.hstack([model["splits"], model["leaves"]]), boosted.trees
    nodes, parts = np.zeros(len(own), np.int64), np.zeros(len(boosted.row))
    for _ in range(trees.inputs.shape[1].bit_length()):
        read = trees.inputs[own, nodes]
        below = 2 * nodes + 1 + (boosted.row[read] > trees.thresholds[own, nodes])
        np.add.at(parts, read, values[own, below] - values[own, nodes])
        nodes = below
    columns = columns_of(task.retraining.shape).values()
    return {
        c: -part if is_opposite else part for c, part in zip(columns, parts.tolist(), strict=True) if part
    }


def _topic(column: Column) -> Topic:
    if column.family != "memories":
        return Column(
            column.family, column.what.partition(".")[0] * ("hop" in column.what), -1, column.feature
        )
    what = "feature" if column.feature >= 0 else "labels" if column.label >= 0 else "rows"
    return column._replace(what=what, label=-1)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def _ago(seconds: float) -> str:
    unit, length = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("seconds", 1))
    return _counted(seconds / length, unit[:-1]) + " ago"


class _Facts:
    """Reads the row, to state what a topic comes to for one vertex and one class."""

    def __init__(self, task: VertexTask, vertex: int, label: int) -> None:
        self.graph, self.vertex, self.label, self.boosted = task.graph, vertex, label, task.retraining.boosted
        row: Array = self.boosted.row
        self.values = dict(zip(columns_of(task.retraining.shape).values(), row.tolist(), strict=True))
        self.name = text_of(task.graph.classes.names[label])

    def topic_of(self, expert: str) -> Topic:
        if expert in ("majority", "recent"):
            return Column("frequencies", "")
        if expert in (*_OF_FEATURES, "nearby_features"):
            return Column("likeness", "own" if expert in _OF_FEATURES else "nearby")
        if expert == "degree":
            return Column("degrees", "")
        is_near = expert != "two_hops" and self._read(Column("nearby_labels", "hop1.labelled")) > 0
        return Column("nearby_labels", "hop1" if is_near else "hop2")

    def _read(self, column: Column, **changes: Any) -> float:
        return self.values.get(column._replace(**changes), math.nan)

    def about(self, topic: Topic) -> dict[str, Any] | None:
        subject = self.vertex
        if topic.family == "memories":
            subject = find_entity(self.boosted, self.vertex, topic.role)
            text = self._memory(topic, self.graph.names.texts[subject]) if subject else None
        elif topic.family == "hints":
            chance = self._read(topic, what="hint.most", label=self.label)
            subject = 0 if math.isnan(chance) else int(self.boosted.memories.hints.strongest[self.label])
            text = (
                f"{self.graph.names.texts[subject]}: by its features and the labels around it, "
                f"its other neighbours are {chance:.0%} likely to be {self.name}"
            )
        else:
            text = self._around(topic)
        if text and topic.feature >= 0:
            return {"text": text, "feature": feature_title(self.graph, topic.feature)}
        return {"text": text, "vertex": self.graph.names[subject]} if text and subject else None

    def _around(self, topic: Topic) -> str | None:
        who, name = "its neighbours" if topic.what == "hop1" else "its neighbours' neighbours", self.name
        if topic.family == "frequencies":
            labels = self.graph.labels
            return f"{labels.counts[self.label] / labels.labelled:.0%} of all labels are {name}"
        if topic.family == "likeness":
            whose = "its" if topic.what == "own" else "its neighbours'"
            return f"{whose} features are like those that go with {name}"
        if topic.family == "features" and topic.feature < 0:
            return f"it has {_counted(self._read(topic, what='features'), 'feature')}"
        if topic.family == "features":
            value, title = self._read(topic, what="own"), feature_title(self.graph, topic.feature)
            if math.isnan(value):
                return f"it has no {title}"
            is_number = isinstance(self.graph.columns.keys[topic.feature], str)
            return f"{title} is {_number(value)}" if is_number else f"it has {title}"
        if topic.family == "degrees" and not topic.what:
            return f"it has {_counted(self._read(topic, what='degree'), 'link')}"
        if topic.family == "nearby_labels":
            labelled = self._read(topic, what=f"{topic.what}.labelled")
            count = self._read(topic, what=f"{topic.what}.count", label=self.label)
            if not labelled > 0 or math.isnan(count):
                return (
                    f"labels further off point to {name}"
                    if topic.what == "hop2"
                    else "no neighbour has a label"
                )
            if topic.what == "hop1":
                verb = "is" if count == 1 else "are"
                return f"{count:,.0f} of its {_counted(labelled, 'labelled neighbour')} {verb} {name}"
            return f"{count / labelled:.0%} of the labels two links away are {name}"
        measure = "log_degree" if topic.family == "degrees" else "mean" if topic.feature >= 0 else "features"
        value = self._read(topic, what=f"{topic.what}.{measure}")
        if math.isnan(value):
            return None
        if topic.family == "degrees":
            return f"{who} typically have {_counted(math.exp(value), 'link')}"
        if topic.feature < 0:
            return f"{who} have {_counted(value, 'feature')} on average"
        return f"{feature_title(self.graph, topic.feature)} averages {_number(value)} over {who}"

    def _memory(self, topic: Topic, entity: str) -> str | None:
        where = " in other roles" * topic.others
        if topic.what == "feature":
            title = feature_title(self.graph, topic.feature)
            mean, ratio = self._read(topic, what="mean_month"), self._read(topic, what="over_mean_month")
            if math.isnan(ratio):
                return None if math.isnan(mean) else f"{entity}: its mean {title}{where} is {_number(mean)}"
            own = dict(zip(*self.graph.features.get(self.vertex), strict=True))[topic.feature]
            return f"{title} {_number(own)} is {ratio:.2g} times {entity}'s mean{where}"
        if not (rows := self._read(topic, what="rows")):
            return f"{entity}: it has no other row{where}"
        if topic.what == "rows":
            last = self._read(topic, what="since_last")
            return f"{entity}: it has {_counted(rows, 'other row')}{where}" + f", the last {_ago(last)}" * (
                last > 0
            )
        if not (labelled := self._read(topic, what="labelled")):
            return f"{entity}: none of its rows{where} has a label"
        share, run = (self._read(topic, what=what, label=self.label) for what in ("share", "run"))
        if run > 0:
            latest = f"{run:,.0f} labelled rows{where} were" if run > 1 else f"labelled row{where} was"
            return f"{entity}: its last {latest} {self.name}"
        if math.isnan(share):
            return None
        count, whole = round(share * labelled), _counted(labelled, "labelled row")
        return f"{entity}: {count:,} of its {whole}{where} {'was' if count == 1 else 'were'} {self.name}"
