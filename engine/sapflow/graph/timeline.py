"""What a graph with a clock knows besides: how old each fact is, and what has expired. All as accepted."""

from collections import OrderedDict
from itertools import takewhile
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.options import Options
from sapflow.events.summaries import Expired
from sapflow.graph.ages import Ages, Holds
from sapflow.graph.clock import Clock
from sapflow.graph.types import Roles

_KINDS = ("links", "labels", "signs", "pair_features", "isolated", "history")
_COLUMNS = ("firsts", "seconds", "times")


def _redate(times: dict[Any, float], after: float, time: float) -> None:
    times.update(dict.fromkeys(takewhile(lambda key: times[key] > after, reversed(times)), time))


class Timeline:
    """A link is dated under its lesser end first. A vertex is `held` while it has a link, a label or a sign.

    `isolated` has when a vertex that was not held was last named. It may have been held since.
    Under a schema, `history` has the order in which things became known, for an export. The pair (v, NOBODY)
    is the making of a row or the describing of an entity, and (NOBODY, v) is its label.
    `asked` has the first question about each name that has had no label since, and `assumed` the same for
    each vertex whose label that question has brought about. Both have the oldest first.
    """

    def __init__(self, options: Options) -> None:
        self.held, self.roles = Holds(), Roles()
        self.links, self.labels, self.signs = held = Ages(self.held), Ages(self.held), Ages(self.held)
        self.clock = Clock(options, lambda: sum(map(len, held)))
        self.pair_features, self.isolated, self.history = Ages(), Ages(), Ages()
        self.asked: OrderedDict[str, float] = OrderedDict()
        self.assumed: dict[int, float] = {}
        self.expired = Expired(links=0, labels=0, signs=0, pair_features=0, vertices=0)

    def times_of_links(self, ends: Array | int, others: Array) -> Array:
        return self.links.times_of(np.minimum(ends, others), np.maximum(ends, others))

    def start(self, time: float) -> None:
        """What came before the first time is dated at that time."""
        self.asked = OrderedDict.fromkeys(self.asked, time)
        for kind in _KINDS:
            getattr(self, kind).start(time)

    def redate(self, after: float, time: float) -> Array:
        """Give this time to all that is dated after the first. Returns the entries of the links among it."""
        _redate(self.asked, after, time)
        _redate(self.assumed, after, time)
        return {kind: getattr(self, kind).redate(after, time) for kind in _KINDS}["links"]

    def state(self) -> dict[str, Any]:
        dated = {kind: getattr(self, kind).in_order() for kind in _KINDS}
        return {
            "clock": self.clock.state(),
            "ages": {kind: dict(zip(_COLUMNS, facts, strict=False)) for kind, facts in dated.items()},
            "roles": self.roles.state(dated["links"].entries),
            "asked": [list(self.asked), list(self.asked.values())],
            "assumed": [list(self.assumed), list(self.assumed.values())],
            "expired": dict(self.expired),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.clock.restore(state["clock"])
        for kind in _KINDS:
            getattr(self, kind).date_many(**state["ages"][kind])
        self.roles.restore(state["roles"])
        self.asked.update(zip(*state["asked"], strict=True))
        self.assumed.update(zip(*state["assumed"], strict=True))
        self.expired.update(state["expired"])
