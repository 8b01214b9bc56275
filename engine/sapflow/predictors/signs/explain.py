"""The reasons for an answer about a sign."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.answers import EVIDENCE, PRIOR
from sapflow.graph.signs import Signs
from sapflow.predictors.signs import layout
from sapflow.predictors.signs.descriptions import Pair
from sapflow.predictors.signs.inputs import MOST_SCANNED
from sapflow.predictors.signs.stage import SignStage
from sapflow.values import Label

NEAREST = 5
_EXPERT_OF = [layout.EXPERTS.index(entry.expert) for entry in layout.INPUTS[: layout.LEARNED]]


def expert_log_odds(stage: SignStage, position: int) -> dict[str, float]:
    """Each expert's part of the log odds of positive, for the step that has just run."""
    row, (basis, _, model, _) = stage.rows[position], stage.results[position].item()
    if basis != EVIDENCE:
        return {"majority": float(row[layout.PRIOR])} if basis == PRIOR else {}
    parts = np.bincount(_EXPERT_OF, stage.online.weights * row[: layout.LEARNED], len(layout.EXPERTS))
    if not math.isnan(model):
        online, extra = stage.mixer.weights
        parts *= online
        parts[layout.EXPERTS.index("retrained")] = extra * (model - row[layout.ONLINE])
    return {name: part for name, part in zip(layout.EXPERTS, parts.tolist(), strict=True) if part}


def expert_shares(parts: dict[str, float], positive: bool, labels: tuple[Label, Label]) -> dict[str, Any]:
    """The parts as seen from the answer, the largest first. One that pulls the other way is negative."""
    total, towards = sum(map(abs, parts.values())), 1 if positive else -1
    return {
        name: {
            "share": towards * part / total if total else 1.0,
            "label": labels[part >= 0],
            "log_odds": towards * part,
        }
        for name, part in sorted(parts.items(), key=lambda item: -towards * item[1])
    }


def nearest_signs(signs: Signs, source: int, target: int, stamp_of: Callable[[Pair], int]) -> list[Pair]:
    """A few signed pairs near this one. `stamp_of` is negative for a pair without a sign.

    The reverse sign comes first, then the two sides of the newest triangle, then by turns the newest
    that the target got, the source gave, the source got and the target gave.
    """

    def newest(*pairs: Pair) -> list[Pair]:
        stamped = sorted(((stamp_of(pair), pair) for pair in pairs), reverse=True)
        return [pair for stamp, pair in stamped[:NEAREST] if stamp >= 0]

    ours, theirs = (signs.partners(end)[-MOST_SCANNED:].tolist() for end in (source, target))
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
    by_stamp = {stamp_of((source, target)): (source, target)}  # the pair's own sign is no reason
    for pair in found:
        by_stamp.setdefault(stamp_of(pair), pair)
    return list(by_stamp.values())[1 : 1 + NEAREST]
