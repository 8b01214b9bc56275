"""The kinds of spanning forest that a committee can use, and their rooted form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array, allocating_kernel, helper
from sapflow.forests import keys as link_keys
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation.dataset import Topology
from sapflow_protocols.evaluation.randomness import generator

TREE_KINDS = ("engine", "wilson", "uniform", "heaviest")
ROOT = -1
_WALK_STEPS, _WALK_STEPS_A_VERTEX = 100_000_000, 1000


class Rooted(NamedTuple):
    """A forest with its vertices in preorder. `weight[v]` is that of the link to v's parent."""

    order: Array
    parent: Array
    weight: Array


def sampler(network: Topology, kind: str) -> Callable[[int, int], Topology]:
    """From a seed and a member's number to its forest, the same for every model and bound."""
    wilson = _wilson(network, kind == "wilson") if kind in ("wilson", "uniform") else None

    def forest(seed: int, member: int) -> Topology:
        rng = generator(seed, "forest", member)
        if wilson:
            return network.keeping(wilson(rng))
        if kind == "engine":
            order = _engine_order(network, seed, member)
        else:
            order = np.lexsort((rng.random(len(network.weights)), -network.weights))
        return network.keeping(_kruskal(network.size, network.sources, network.targets, order))

    return forest


def rooted(forest: Topology) -> Rooted:
    """Root each tree at a leaf. Siblings are shuffled, since a file's order can give their labels away."""
    rng = generator(0, "preorder")
    starts, neighbours, links = _incidence(forest, rng.permutation(2 * len(forest.weights)))
    leaves = rng.permutation(np.flatnonzero(np.diff(starts) <= 1))
    return Rooted(*_preorder(starts, neighbours, forest.weights[links], leaves))


def _engine_order(network: Topology, seed: int, member: int) -> Array:
    """The links by the engine's own keys, which is far quicker than asking an engine for its forest."""
    pairs, keys = _keys(
        network.name_hashes,
        network.sources,
        network.targets,
        network.weights,
        link_keys.salt_of(seed, member),
    )
    by_pair = np.argsort(pairs)
    bits = keys[by_pair].astype(np.float32).view(np.int32)  # positive floats sort as their bits do
    return by_pair[_stable_order(bits)]


def _stable_order(keys: Array) -> Array:
    """A stable argsort of 31-bit keys, at the speed of a plain sort."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF


@allocating_kernel
def _keys(
    name_hashes: Array, sources: Array, targets: Array, weights: Array, salt: int
) -> tuple[Array, Array]:
    pairs, keys = np.empty(len(weights), np.uint64), np.empty(len(weights))
    for link in range(len(weights)):
        pairs[link] = link_keys.pair_hash(name_hashes, sources[link], targets[link])
        keys[link] = link_keys.key_from(pairs[link], salt, weights[link])
    return pairs, keys


@allocating_kernel
def _kruskal(size: int, sources: Array, targets: Array, order: Array) -> Array:
    """Whether each link joins two trees when they are added in this order."""
    leaders, kept = np.arange(size), np.zeros(len(order), np.bool_)
    for link in order:
        a, b = find_leader(leaders, sources[link]), find_leader(leaders, targets[link])
        leaders[a], kept[link] = b, a != b
    return kept


@helper
def find_leader(leaders: Array, v: int) -> int:
    """Union-find, with path halving."""
    while leaders[v] != v:
        leaders[v] = leaders[leaders[v]]
        v = leaders[v]
    return v


def _incidence(network: Topology, shuffle: Array | None = None) -> tuple[Array, Array, Array]:
    """Where each vertex's entries start, and for each entry the neighbour and the link."""
    near = np.concatenate([network.sources, network.targets])
    far = np.concatenate([network.targets, network.sources])
    entries = np.arange(len(near)) if shuffle is None else shuffle
    entries = entries[_stable_order(near[entries])]
    starts = np.concatenate([[0], np.bincount(near, minlength=network.size).cumsum()])
    return starts, far[entries], entries % max(len(network.weights), 1)


@allocating_kernel
def _preorder(starts: Array, neighbours: Array, weights: Array, roots: Array) -> tuple[Array, Array, Array]:
    n = len(starts) - 1
    order, stack = np.empty(n, np.int64), np.empty(n, np.int64)
    parent, weight, seen, count = np.full(n, ROOT), np.zeros(n), np.zeros(n, np.bool_), 0
    for root in roots:
        if seen[root]:
            continue
        stack[0], depth = root, 1
        while depth:
            v, depth = stack[depth - 1], depth - 1
            order[count], seen[v], count = v, True, count + 1
            for entry in range(starts[v], starts[v + 1]):
                child = neighbours[entry]
                if child != parent[v]:
                    parent[child], weight[child] = v, weights[entry]
                    stack[depth], depth = child, depth + 1
    return order, parent, weight


def _wilson(network: Topology, weighted: bool) -> Callable[[np.random.Generator], Array]:
    """Wilson's loop-erased walks (STOC 1996): a forest as likely as the product of its weights."""
    # Pendant trees are in every forest, and walks would be slow to leave a long one.
    pendant = _pendant_links(*_incidence(network))
    cyclic = np.flatnonzero(~pendant)
    core = network.keeping(cyclic)
    starts, neighbours, links = _incidence(core)
    weights = core.weights[links] if weighted else np.ones(len(links))
    strength = np.bincount(neighbours, weights, core.size)
    by_strength = np.argsort(-strength, kind="stable")
    roots = by_strength[np.unique(core.components[by_strength], return_index=True)[1]]
    limit = _WALK_STEPS + _WALK_STEPS_A_VERTEX * core.size

    def draw(rng: np.random.Generator) -> Array:
        exits, finished = _walk(starts, neighbours, weights, roots, limit, rng)
        if not finished:
            raise InputError(
                f"Wilson's random walks did not span the graph in {limit:,} steps, as happens with very"
                " unequal weights or very long cycles: use the tree kind engine or heaviest"
            )
        kept = pendant.copy()
        kept[cyclic[links[exits[exits != ROOT]]]] = True
        return kept

    return draw


@allocating_kernel
def _pendant_links(starts: Array, neighbours: Array, links: Array) -> Array:
    """Whether each link goes when leaves are removed until none is left."""
    degree, pendant = starts[1:] - starts[:-1], np.zeros(len(links) // 2, np.bool_)
    for first in range(len(degree)):
        v = first
        while degree[v] == 1:
            entry = starts[v]
            while pendant[links[entry]]:
                entry += 1
            pendant[links[entry]], degree[v] = True, 0
            v = neighbours[entry]
            degree[v] -= 1
    return pendant


@allocating_kernel
def _walk(
    starts: Array, neighbours: Array, weights: Array, roots: Array, limit: int, rng: np.random.Generator
) -> tuple[Array, bool]:
    """For each vertex, the entry by which its walk last left it."""
    n = len(starts) - 1
    exits, joined, totals = np.full(n, ROOT), np.zeros(n, np.bool_), weights.copy()
    for v in range(n):
        for entry in range(starts[v] + 1, starts[v + 1]):
            totals[entry] += totals[entry - 1]
    for v in roots:
        joined[v] = True
    for first in range(n):
        v = first
        while not joined[v]:
            low, high = starts[v], starts[v + 1] - 1
            draw = rng.random() * totals[high]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if totals[middle] <= draw else (low, middle)
            exits[v], v, limit = low, neighbours[low], limit - 1
            if limit < 0:
                return exits, False
        v = first
        while not joined[v]:
            joined[v], v = True, neighbours[exits[v]]
    return exits, True
