"""Active link classification: ask about some edges, and predict the signs of all the others."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.errors import brief
from sapflow.events.values import plain
from sapflow.offline.selection.circuits import Covering
from sapflow.offline.selection.network import Network, as_number, generator, ranks

METHODS = ("cccc", "scccc", "tree")
DEFAULT_RHO = 4.0

Edge = tuple[Any, Any]


class EdgeSelection:
    """The `edges` to ask about, chosen from the graph's shape alone.

    For any split of the vertices into two camps, `predict` makes at most `load` mistakes for each
    edge that violates the split. `method` is the one that was used, and `note` says why if it is
    not the one that was asked for.
    """

    def __init__(
        self,
        graph: Any,
        rho: float = DEFAULT_RHO,
        method: str = "cccc",
        randomised: bool = False,
        seed: int = 0,
        theta: float | None = None,
    ) -> None:
        self.rho = checked_rho(rho, method)
        if theta is not None and method != "scccc":
            raise ValueError("theta is a setting of the method scccc alone")
        if theta is not None and not as_number(theta) >= 1:
            raise ValueError(f"theta must be a number from 1 up, not {brief(theta)}")
        self.network = network = Network.of(graph, weighted=False)
        self.method, self.note = method, None
        count, linked = len(network.edges), np.count_nonzero(network.degrees)
        if method == "cccc" and self.rho * linked > count:
            self.method = "tree"
            self.note = (
                f"the graph is too sparse for rho = {self.rho:g}: it has {count / linked:.2f} edges "
                "for each linked vertex, so one breadth-first tree is asked instead"
            )

        # Hubs come first, so that they are the roots and paths are short. Taking edges by their
        # lesser end keeps a vertex in few batches, each of which must ask for a tree edge to it.
        hubs_first = ranks(np.argsort(-np.bincount(network.edges.ravel()), kind="stable"))
        ends = np.sort(hubs_first[network.edges], axis=1)
        order = np.argsort(ends[:, 1] * network.size + ends[:, 0])
        step = math.ceil(self.rho * linked) if self.method == "cccc" else count
        rng = generator(seed)
        self._batches = [
            (batch, self._cover(ends[batch], theta, rng if randomised else None))
            for batch in (order[start : start + step] for start in range(0, count, max(step, 1)))
        ]
        self.asked = self._gather(covering.asked for _, covering in self._batches).astype(bool)

    def _cover(self, ends: Array, theta: float | None, rng: np.random.Generator | None) -> Covering:
        sheaf = min(math.ceil(self.rho), len(ends)) + 1
        if self.method == "tree":
            theta = math.inf
        elif theta is None:
            theta = max(math.sqrt(len(ends)), sheaf)  # a full sheaf at least, or the budget would not hold
        return Covering(ends, sheaf, as_number(theta), rng)

    def _gather(self, parts: Iterable[Array]) -> Array:
        whole = np.zeros(len(self.network.edges), np.int64)
        for (batch, _), part in zip(self._batches, parts, strict=True):
            whole[batch] = part
        return whole

    @cached_property
    def edges(self) -> list[Edge]:
        return self.network.pairs(self.asked)

    @cached_property
    def load(self) -> int:
        """The greatest number of predictions that rest on one edge."""
        return max((int(covering.loads().max()) for _, covering in self._batches), default=0)

    def predict(self, signs: Mapping[Edge, Any] | Iterable[tuple[Any, Any, Any]]) -> dict[Edge, int]:
        """The sign, 1 or -1, of every edge that was not asked.

        `signs` maps each asked edge, either way round, to a non-zero number or a boolean. Triples
        of source, target and sign do as well. Signs of other edges are not used.
        """
        known = self.read(signs)
        if len(missing := np.flatnonzero(self.asked & (known == 0))):
            raise ValueError(
                f"{len(missing)} of the {len(self.edges)} asked edges have no sign, "
                f"such as {brief(self.network.pairs(missing[:1])[0])}"
            )
        return dict(
            zip(self.network.pairs(~self.asked), self.infer(known)[~self.asked].tolist(), strict=True)
        )

    def read(self, signs: Mapping[Edge, Any] | Iterable[tuple[Any, Any, Any]]) -> Array:
        """A sign for each of the network's edges, or 0. An edge's own direction beats its reverse."""
        triples = ((a, b, sign) for (a, b), sign in signs.items()) if isinstance(signs, Mapping) else signs
        find = self.network.get
        given = {(find(a), find(b)): _sign(a, b, sign) for a, b, sign in triples}
        found = [given.get((a, b)) or given.get((b, a), 0) for a, b in self.network.edges.tolist()]
        return np.array(found, np.int64)

    def infer(self, known: Array) -> Array:
        """Each asked edge's own sign, and each other's product along its circuit; 0 if one is missing."""

        def count(marks: Array) -> Array:
            return self._gather(covering.circuit_sums(marks[batch]) for batch, covering in self._batches)

        products = np.where(count(known == 0) == 0, 1 - 2 * (count(known < 0) % 2), 0)
        return np.where(self.asked, known, products)

    def __repr__(self) -> str:
        return f"<EdgeSelection: {self.method} asks {self.asked.sum()} of {len(self.asked)} edges>"


def checked_rho(rho: Any, method: str = "cccc") -> float:
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {brief(method)}")
    least = 0 if method == "scccc" else 3
    if not least < as_number(rho) < math.inf:
        raise ValueError(f"rho must be a finite number above {least}, not {brief(rho)}")
    return as_number(rho)


def _sign(a: Any, b: Any, given: Any) -> int:
    if isinstance(given := plain(given), bool):
        return 1 if given else -1
    if not abs(number := as_number(given)) > 0:
        raise ValueError(
            f"the sign of edge ({brief(a)}, {brief(b)}) must be a non-zero number "
            f"or a boolean, not {brief(given)}"
        )
    return 1 if number > 0 else -1
