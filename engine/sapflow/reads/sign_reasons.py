"""The reasons for an answer about a sign."""

import itertools
import math

from sapflow.events.answers import Prediction
from sapflow.graph.graph import Graph
from sapflow.graph.signs import POSITIVE, Pair
from sapflow.models.sign_experts.survey import MOST_SCANNED
from sapflow.runtime.tasks.sign_steps import LAYOUT, SignModel
from sapflow.runtime.tasks.signs import SignTask

NEAREST = 5


def explain_sign(task: SignTask, answer: Prediction, subject: Pair) -> None:
    """The experts come as seen from the answer, the largest first. One that pulls against it is negative."""
    signs, names, parts = task.signs, task.graph.names, _log_odds(task.model, task.last, answer.basis)
    total, towards = sum(map(abs, parts.values())), 1 if answer.label == signs.names[POSITIVE] else -1
    experts = {}
    for name, part in sorted(parts.items(), key=lambda item: -towards * item[1]):
        share = towards * part / total if total else 1.0
        experts[name] = {"share": share, "label": signs.names[part >= 0], "log_odds": towards * part}
    nearest = [
        {"edge": [names[a], names[b]], "label": signs.names[signs.of((a, b))]}
        for a, b in _nearest(task.graph, *subject)
    ]
    answer.explanation = {"experts": experts, "nearest": nearest}


def _log_odds(model: SignModel, position: int, basis: str) -> dict[str, float]:
    """Each expert's part of the log odds of positive, for the step that has just run."""
    row, retrained = model.rows[position], model.results["model"][position].item()
    if basis != "evidence":
        return {"majority": float(row["overall_odds"])} if basis == "prior" else {}
    parts = LAYOUT.by_expert(model.online.weights[0] * model.vectors[position, : len(LAYOUT.inputs)])
    if not math.isnan(retrained):
        online, extra = model.mixer.weights[0].tolist()
        parts = {name: online * part for name, part in parts.items()}
        parts["retrained"] = extra * float(retrained - row["online_log_odds"])
    return {name: part for name, part in parts.items() if part}


def _nearest(graph: Graph, source: int, target: int) -> list[Pair]:
    """A few signed pairs near this one.

    The reverse sign comes first, then the two sides of the newest triangle, then by turns the newest
    that the target got, the source gave, the source got and the target gave.
    """

    def stamp_of(pair: Pair) -> int:
        return abs(graph.signs.stamped.get(graph.signs.pair(*pair), 0)) - 1

    def newest(*pairs: Pair) -> list[Pair]:
        stamped = sorted(((stamp_of(pair), pair) for pair in pairs), reverse=True)
        return [pair for stamp, pair in stamped[:NEAREST] if stamp >= 0]

    ours, theirs = (graph.signed_pairs.partners(end)[-MOST_SCANNED:].tolist() for end in (source, target))
    found = newest((target, source))
    common = set(theirs)
    for third in [third for third in ours if third in common][-1:]:
        found += [newest((end, third), (third, end))[0] for end in (source, target)]
    for turn in itertools.zip_longest(
        newest(*((third, target) for third in theirs)),
        newest(*((source, third) for third in ours)),
        newest(*((third, source) for third in ours)),
        newest(*((target, third) for third in theirs)),
    ):
        found += filter(None, turn)
    by_stamp = {stamp_of((source, target)): (source, target)}  # the pair's sign is no reason
    for pair in found:
        by_stamp.setdefault(stamp_of(pair), pair)
    return list(by_stamp.values())[1 : 1 + NEAREST]
