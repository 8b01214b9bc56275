"""p-resistance (Herbster, "A triangle inequality for p-resistance", 2010), with a certificate.

An interior-point method narrows two proven bounds, one from a potential and one from a flow, until
they meet. Each of its few dozen steps is one Laplacian solve.
"""

import math
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sapflow.compiled import Array
from sapflow.events.errors import brief
from sapflow.events.values import NetworkxGraph
from sapflow.offline.laplacian import LaplacianSolver, NotConvergedError
from sapflow.offline.selection.cuts import minimum_cut
from sapflow.offline.selection.energy import derivatives, lower_bound, soft_maximum, step_length, upper_bound
from sapflow.offline.selection.network import (
    Network,
    adjacency_of,
    as_number,
    components_of,
    pair_codes,
    ranks,
)
from sapflow.offline.selection.rooted import RootedForest
from sapflow.offline.selection.star_mesh import StarMesh, TooDenseError

TOLERANCE = 1e-6
MAX_STEPS = 200
_AIM = 1e-7
_NEGLIGIBLE = 1e-14
_DIRECT_WORK = 3e7  # multiplications in one elimination; beyond this, solves are iterative
_SINK, _SOURCE = 0, 1


def p_resistance(graph: NetworkxGraph, a: Hashable, b: Hashable, p: float = 2, *, log: bool = False) -> float:
    """The p-resistance `1 / min{Σ w |u_i - u_j|^p : u_a = 1, u_b = 0}`, to a relative error of 1e-6.

    p = 2 gives the effective resistance, and p = 1 one over the minimum cut.

    Args:
        graph: A networkx graph whose `weight` is a conductance.
        a: One vertex.
        b: Another. In another component, the result is infinite.
        p: The exponent, which is at least 1.
        log: Return the natural logarithm, which does not overflow at large p.

    Example:
        >>> import networkx
        >>> round(p_resistance(networkx.path_graph(4), 0, 3), 3)
        3.0
    """
    p = checked_p(p)
    network = Network.of(graph)
    value = log_resistance(network, network.find(a), network.find(b), p)
    if log:
        return value
    if math.log(sys.float_info.max) < value < math.inf:
        raise OverflowError(
            f"the p-resistance is about 10^{value / math.log(10):.6g}, too large for a float: pass log=True"
        )
    return math.exp(value)


def checked_p(p: Any) -> float:
    if not 1 <= as_number(p) < math.inf:
        raise ValueError(f"p must be a finite number from 1 up, not {brief(p)}")
    return as_number(p)


def log_resistance(network: Network, a: int, b: int, p: float, cap: float = math.inf) -> float:
    """The lesser of `cap` and the logarithm of the p-resistance, sooner if that is `cap`."""
    if a == b:
        return -math.inf
    if network.components[a] != network.components[b]:
        return cap
    if (p - 1) * math.log(network.size) <= _AIM:  # r_1 ≤ r_p ≤ n^(p-1) r_1
        return min(cap, -math.log(minimum_cut(network.adjacency, a, b)))
    low, high = -math.inf, math.inf
    for lower, upper in _Terminals.of(network, a, b).bounds(p):
        low, high = max(low, lower), min(high, upper)
        if low >= cap or high - low <= _AIM + _NEGLIGIBLE * abs(low):
            return min(cap, low)
    if high - low <= TOLERANCE:
        return low
    raise NotConvergedError(
        f"the p-resistance of {brief(network.names[a])} and {brief(network.names[b])} at p = {p!r} "
        f"did not converge: its logarithm is between {low:.9g} and {high:.9g}"
    )


class _Terminals(NamedTuple):
    """A connected graph in which vertex 1 is held at potential 1, and vertex 0 at 0."""

    size: int
    edges: Array
    weights: Array

    @classmethod
    def of(cls, network: Network, a: int, b: int) -> "_Terminals":
        inside = network.components == network.components[a]
        inside[[a, b]] = False
        number = np.full(network.size, -1)
        number[[b, a, *np.flatnonzero(inside)]] = np.arange(inside.sum() + 2)
        kept = number[network.edges[:, 0]] >= 0
        return cls(int(inside.sum()) + 2, number[network.edges[kept]], network.weights[kept])

    def drops(self, potential: Array) -> Array:
        return potential[self.edges[:, 0]] - potential[self.edges[:, 1]]

    def outflow(self, flows: Array) -> Array:
        return np.bincount(self.edges[:, 0], flows, self.size) - np.bincount(
            self.edges[:, 1], flows, self.size
        )

    def bounds(self, p: float) -> Iterator[tuple[float, float]]:
        """Ever better lower and upper bounds, each computed on the graph as it was given."""
        logs = np.log(self.weights)
        start, path_bound = self._geodesic(p)
        lower = lower_bound(self.drops(start), logs, p)
        yield lower, path_bound

        group, kept = self._simplified(logs + lower, p)
        firsts = np.unique(group, return_index=True)[1]
        merged = _Terminals(len(firsts), group[self.edges[kept]], self.weights[kept])
        tree, flows = self._heaviest_tree(), np.zeros(len(logs))
        for potential, flows[kept] in _central_path(merged, start[firsts], p):
            lower = lower_bound(self.drops(potential[group]), logs, p)
            yield lower, upper_bound(self._unit_flow(flows, *tree), logs, p)

    def _simplified(self, relative_logs: Array, p: float) -> tuple[Array, Array]:
        """Each vertex's group and the edges that still matter, given log(weight / a start's energy).

        Edges too heavy to resist are contracted, and those too light to conduct are dropped. Both
        kinds would only magnify rounding errors.
        """
        heavy = relative_logs > 1e-6 + (1 - p) * math.log(_NEGLIGIBLE)
        conducting = relative_logs > math.log(_NEGLIGIBLE / len(self.edges))
        group = components_of(self.size, self.edges[heavy])
        reach = components_of(self.size, self.edges[conducting])
        group[reach != reach[_SINK]] = group[_SINK]
        _, firsts, group = np.unique(group, return_index=True, return_inverse=True)
        group = ranks(np.argsort(firsts))[group]  # the ends stay 0 and 1
        return group, conducting & (group[self.edges[:, 0]] != group[self.edges[:, 1]])

    def _geodesic(self, p: float) -> tuple[Array, float]:
        """A potential that is best as p grows and within a factor m for any p; a path's resistance."""
        lengths = adjacency_of(self.size, self.edges, self.weights ** (-1 / p))
        distances, previous = csgraph.dijkstra(lengths, indices=[_SINK, _SOURCE], return_predecessors=True)
        path = [_SOURCE]
        while path[-1] != _SINK:
            path.append(previous[_SINK, path[-1]])
        steps = pair_codes(np.column_stack([path[:-1], path[1:]]), self.size)
        weights = self.weights[np.isin(pair_codes(self.edges, self.size), steps)]
        return distances[_SINK] / distances.sum(axis=0), soft_maximum(-np.log(weights), p - 1)

    def _heaviest_tree(self) -> tuple[RootedForest, Array]:
        order = np.argsort(-self.weights, kind="stable")
        places = sparse.csr_matrix((ranks(order) + 1.0, tuple(self.edges.T)), shape=(self.size, self.size))
        chosen = order[csgraph.minimum_spanning_tree(places).data.astype(np.int64) - 1]
        return RootedForest(self.size, self.edges[chosen]), chosen

    def _unit_flow(self, flows: Array, tree: RootedForest, chosen: Array) -> Array:
        """Scale a nearly conserved flow to one unit, and let the tree carry exactly what is missing."""
        flows = flows.copy()
        flows[chosen] = 0.0
        excess = -self.outflow(flows)
        excess[_SOURCE] += 1.0
        upwards = np.where(tree.edges[tree.tree_edges, 0] == tree.children, 1.0, -1.0)
        flows[chosen[tree.tree_edges]] = upwards * tree.subtree_sums(excess)[tree.children]
        return flows


def _central_path(graph: _Terminals, potential: Array, p: float) -> Iterator[tuple[Array, Array]]:
    """Newton's steps on the smoothed energy: after each, the potential and a flow of about one unit."""
    logs = np.log(graph.weights)
    solve = _solver(graph, _DIRECT_WORK / 100 if p == 2 else _DIRECT_WORK)  # one step is enough at p = 2
    barrier = 1.0 / len(logs)
    for _ in range(MAX_STEPS):
        # Scaled so that the energy, Σ |x|^p, is 1.
        scales = np.exp((logs + lower_bound(graph.drops(potential), logs, p)) / p)
        x = scales * graph.drops(potential)
        first, second = derivatives(x, p, barrier)
        conductances = scales * scales * second
        step, drops = solve(conductances, -graph.outflow(scales * first))
        flows = scales * first + conductances * drops
        descent = conductances @ drops**2
        potential = potential + step_length(x, scales * drops, p, barrier, descent) * step
        yield potential, flows / (flows @ graph.drops(potential))
        if descent < 2 * barrier:
            barrier = max(barrier / 10, _AIM / 100 / len(logs))


def _solver(graph: _Terminals, budget: float) -> Callable[[Array, Array], tuple[Array, Array]]:
    """A function from conductances and currents to potentials and drops, with both ends grounded."""

    def iterate(conductances: Array, currents: Array) -> tuple[Array, Array]:
        adjacency = adjacency_of(graph.size, graph.edges, conductances)
        potentials = LaplacianSolver(adjacency, grounded=[_SINK, _SOURCE]).solve(currents, 1e-8)
        return potentials, graph.drops(potentials)

    try:
        return StarMesh(graph.size, graph.edges, (_SINK, _SOURCE), budget).solve
    except TooDenseError:
        return iterate
