"""Why a vertex got its answer, in words.

The trees' score is shared out along each tree's path, to the columns that its splits read.
Columns about one thing, such as an entity's labels, then make one reason, which their family puts in words.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from sapflow.features.columns import Column, feature_title
from sapflow.features.inputs import MODULES
from sapflow.features.words import Facts, Reason, Topic
from sapflow.models.ensemble import BUILT_IN, FOR_ANSWER
from sapflow.models.trees import Trees, trees_of
from sapflow.runtime.tasks.vertices import VertexTask

MOST_REASONS = 5
_LEAST_SHARE = 0.02
# What only the blend's experts go by:
_FREQUENCIES, _OWN, _NEARBY = (
    Topic("blend", what) for what in ("the classes' frequencies", "its features together", "features nearby")
)
_TOPICS = {
    **dict.fromkeys(("majority", "recent"), _FREQUENCIES),
    **dict.fromkeys(("feature_counts", "feature_regression"), _OWN),
    "nearby_features": _NEARBY,
    "degree": Topic("neighbourhood", "degree"),
    "two_hops": Topic("neighbourhood", "hop2.labels"),
}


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
        parts[
            MODULES[topic.family].subject(task.graph, topic) if topic.family in MODULES else topic.what
        ] += part
    return dict(parts)


def _told(
    task: VertexTask, vertex: int, experts: dict[str, float], answer: int
) -> list[tuple[float, Topic, dict[str, Any]]]:
    ensemble, inputs = task.ensemble, task.ensemble.inputs
    figures = dict(zip(inputs.laid_out.values(), inputs.figures.tolist(), strict=True))
    facts = Facts(task.graph, inputs, figures, vertex, answer, {}, task.blend.tallies.pairs)
    parts: dict[Topic, float] = defaultdict(float)
    trust = through_trees = 0.0
    if ensemble.row_use == FOR_ANSWER and ensemble.source == BUILT_IN:
        trust = float(np.clip(ensemble.mixer.weights[0, 1], 0, 1))
        for column, part in sorted(_path_parts(task, answer).items(), key=lambda pair: pair[1]):
            if column.family not in MODULES:  # the blend's own answer
                through_trees += trust * part
                continue
            parts[topic := MODULES[column.family].topic(column)] += trust * part
            facts.leads[topic] = column
    online, whole = (
        (1 - trust) * _online_lift(facts) + max(0.0, through_trees),
        sum(map(abs, experts.values())),
    )
    hop = "hop1" if facts.values.get(Column("neighbourhood", "hop1.labelled"), 0) > 0 else "hop2"
    of_trees = dict(parts) if inputs.of_rows else {}
    for expert, share in experts.items():
        vague = _TOPICS.get(expert, Topic("neighbourhood", f"{hop}.labels"))
        exact = {t: part for t, part in of_trees.items() if part > 0 and _tells_of(t, vague)} or {vague: 1.0}
        for topic, part in exact.items():
            parts[topic] += online * share / whole * part / sum(exact.values())
    return [
        (part, topic, fact) for topic, part in parts.items() if part > 0 and (fact := _about(facts, topic))
    ]


def _tells_of(topic: Topic, vague: Topic) -> bool:
    """Whether a topic of a table's trees is about what an expert went by, and so can speak for it."""
    if vague == _OWN:
        return topic.family in ("own", "texts", "categories")
    if vague == _NEARBY:
        return topic.family == "entity_attributes"
    return vague.what.endswith("labels") and (topic.family, topic.what) == ("entity_aggregates", "labels")


def _online_lift(facts: Facts) -> float:
    """How far the blend's log odds are above those of the class's frequency, and at least a little."""
    labels, odds = facts.graph.labels, facts.values.get(Column("online", "online_log_odds", facts.label), 0.0)
    count = int(labels.counts[facts.label])
    return max(0.1, odds - math.log((count + 1) / (labels.labelled - count + 1)))


def _path_parts(task: VertexTask, answer: int) -> dict[Column, float]:
    model, trees, inputs = task.retraining.built_in or {}, Trees(), task.ensemble.inputs
    is_opposite, columns = answer == model["opposite"], [*inputs.columns.values()]
    own = (model["owners"] == answer) | is_opposite
    trees.load(trees_of(model, own), inputs.places_of(model["names"]))
    parts = trees.parts(model["splits"][own], inputs.row[None], np.zeros(1, np.int64))[1][0]
    found = zip(trees.reads.tolist(), (-parts if is_opposite else parts).tolist(), strict=True)
    return {columns[place]: part for place, part in found if part and place >= 0}


def _about(facts: Facts, topic: Topic) -> dict[str, Any] | None:
    reason = (
        MODULES[topic.family].reason(facts, topic) if topic.family in MODULES else _of_blend(facts, topic)
    )
    if reason is None:
        return None
    if topic.feature >= 0 or reason.feature:
        return {"text": reason.text, "feature": reason.feature or feature_title(facts.graph, topic.feature)}
    subject = reason.vertex or facts.vertex
    return {"text": reason.text, "vertex": facts.graph.names[subject]} if subject else None


def _of_blend(facts: Facts, topic: Topic) -> Reason | None:
    if topic == _FREQUENCIES:
        labels = facts.graph.labels
        share = labels.counts[facts.label] / labels.labelled
        is_commonest = labels.counts[facts.label] == labels.counts.max()
        return Reason(f"{share:.0%} of all labels are {facts.label_name}") if is_commonest else None
    if (
        topic == _NEARBY
        and facts.source.of_rows
        and not facts.graph.features.lengths[facts.graph.links.others(facts.vertex)].any()
    ):
        return None
    whose = "its" if topic == _OWN else "its entities'" if facts.source.of_rows else "its neighbours'"
    return Reason(f"{whose} features are like those that go with {facts.label_name}")
