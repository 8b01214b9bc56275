"""Shazoo's partition of a whole forest, in linear time, for people to look at."""

from collections.abc import Collection, Iterable

from sapflow.events.summaries import Partition
from sapflow.events.values import Name


def partition(
    vertices: list[Name], links: Iterable[tuple[Name, Name, float]], revealed: Collection[Name]
) -> Partition:
    """The forks and the hinge trees, in the text order of their names."""
    around: dict[Name, list[Name]] = {vertex: [] for vertex in sorted(vertices, key=str)}
    for a, b, _ in links:
        around[a].append(b)
        around[b].append(a)
    forks = _forks(around, revealed)
    hinges = {*forks, *revealed}
    trees, seen = [], set()
    for first in around:
        if first in hinges:
            trees.append({"vertices": [first], "connection_nodes": [first]})
        elif first not in seen:
            seen.add(first)
            members, connections = [first], []
            for member in members:
                connections += [other for other in around[member] if other in hinges]
                new = [other for other in around[member] if other not in hinges and other not in seen]
                seen.update(new)
                members += new
            trees.append(
                {"vertices": sorted(members, key=str), "connection_nodes": sorted(connections, key=str)}
            )
    return {"forks": forks, "hinge_trees": trees}


def _forks(around: dict[Name, list[Name]], revealed: Collection[Name]) -> list[Name]:
    """Prune unrevealed leaves until none is left: a fork then still has three links."""
    degree = {vertex: len(others) for vertex, others in around.items()}
    leaves = [vertex for vertex in around if degree[vertex] == 1 and vertex not in revealed]
    for leaf in leaves:
        for other in around[leaf]:
            degree[other] -= 1
            if degree[other] == 1 and other not in revealed:
                leaves.append(other)
    return [vertex for vertex in around if degree[vertex] >= 3 and vertex not in revealed]
