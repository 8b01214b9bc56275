"""Why a vertex got its answer, in words. They need no engine, so they can be made long after the answer.

To put reasons into words takes several times as long as an answer, so it is done only when someone asks.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sapflow.features.inputs import MODULES
from sapflow.features.topics import FREQUENCIES, OWN
from sapflow.features.words import Case, Facts, Legend, Reason, Topic
from sapflow.models.attribution import Side

MOST_REASONS = 5
_LEAST_SHARE = 0.02


def reasons(legend: Legend, case: Case, side: Side) -> list[dict[str, Any]]:
    """What speaks for the side's class, strongest first."""
    told = list(_told(legend, case, side))
    total = sum(part for part, _, _ in told)
    merged: dict[str, dict[str, Any]] = {}
    for part, _, fact in told:
        merged.setdefault(fact["text"], {**fact, "share": 0.0})["share"] += part / total
    strongest = sorted(merged.values(), key=lambda reason: -reason["share"])
    return [reason for reason in strongest[:MOST_REASONS] if reason["share"] >= _LEAST_SHARE]


def drivers(legend: Legend, case: Case, side: Side) -> dict[str, float]:
    """The same by kind of evidence, in log odds, so that they add up over vertices."""
    parts: dict[str, float] = defaultdict(float)
    for part, topic, _ in _told(legend, case, side):
        parts[MODULES[topic.family].subject(legend, topic) if topic.family in MODULES else topic.what] += part
    return dict(parts)


def _told(legend: Legend, case: Case, side: Side) -> Iterator[tuple[float, Topic, dict[str, Any]]]:
    facts = Facts(legend, case, *side[1:])
    for topic, part in side.parts.items():
        reason = (MODULES[topic.family].reason if topic.family in MODULES else _of_blend)(facts, topic)
        if reason is None:
            continue
        if topic.feature >= 0 or reason.feature:
            yield (
                part,
                topic,
                {"text": reason.text, "feature": reason.feature or legend.feature(topic.feature)},
            )
        else:
            yield (
                part,
                topic,
                {"text": reason.text, "vertex": case.name if reason.vertex is None else reason.vertex},
            )


def _of_blend(facts: Facts, topic: Topic) -> Reason:
    if topic == FREQUENCIES:
        return Reason(f"{facts.rate:.0%} of all labels are {facts.label_name}")
    whose = "its" if topic == OWN else "its entities'" if facts.legend.of_rows else "its neighbours'"
    return Reason(f"{whose} features are like those that go with {facts.label_name}")
