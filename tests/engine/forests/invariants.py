"""What must hold of a top tree between any two events."""

from functools import reduce
from operator import xor

import numpy as np

from sapflow.forests.forest import BLOCKED, MARKED, REVERSED
from tests.engine.twins import WORD, key_of, scramble


def forests_of(engine):
    engine.apply(())
    return engine._runtime.machine.committee.forests


def check(engine):
    """Check every forest, and return the depth of the deepest node."""
    vertices = range(1, len(engine._runtime.machine.graph.names.texts))
    return max((_check_forest(forest, vertices) for forest in forests_of(engine)), default=0)


def rank_of(forest, link):
    ends, _, weight = forest.links.records[link]
    key, _ = key_of(forest.links.name_hashes[ends].tolist(), forest.salt, weight)
    return 2**31 - 1 - int(key.view(np.int32))


def _check_forest(forest, vertices):
    nodes, links = forest.nodes, forest.links
    members = {link for link in links.live().tolist() if forest.members[link >> 3] >> (link & 7) & 1}
    found, deepest, vertex_at = [], 0, forest.places.argsort()

    def non_tree_at(vertex):
        start, degree, _ = links.lists[vertex].item()
        return set(links.neighbours["link"][start : start + degree].tolist()) - members

    def visit(x, parent, turned, depth):
        """Check a cluster, and return its path as (vertex, link above, link below)."""
        nonlocal deepest
        if not x:
            return []
        node, deepest = nodes[x], max(deepest, depth)
        assert node["parent"] == parent
        below = turned ^ bool(node["flags"] & REVERSED)
        parts = [visit(node["child"][side ^ turned], x, below, depth + 1) for side in (0, 1)]
        hanging = visit(node["mid"], x, 0, depth + 1)
        children = nodes["flags"][node["child"][0]] | nodes["flags"][node["child"][1]]
        inside = children | nodes["flags"][node["mid"]]
        assert bool(node["flags"] & MARKED) == bool(node["label"] or inside & MARKED)
        assert bool(node["flags"] & BLOCKED) == bool(node["label"] or children & BLOCKED)
        known, beneath = forest.non_tree[x], forest.non_tree[[*node["child"], node["mid"]]]
        own = [] if x < 0 else non_tree_at(vertex_at[x])
        assert known["own"] == max((rank_of(forest, link) for link in own), default=0)
        assert known["first"] == max(known["own"], *beneath["first"])
        hashes = [scramble((link ^ forest.salt) % WORD) for link in own]
        assert reduce(xor, [*hashes, *beneath["sketch"].tolist(), int(known["sketch"])]) % WORD == 0
        if x < 0:
            assert hanging[0][1] == node["link"][0]
            return [*parts[0], hanging, *parts[1]]
        v = vertex_at[x]
        assert node["label"] == forest.labels.of[v] + 1
        assert node["worst"] == max(*node["key"], *nodes["worst"][node["child"]])
        for path in hanging:
            walk(v, path)
        return [*parts[0], (v, node["link"][turned], node["link"][1 - turned]), *parts[1]]

    def walk(above, path):
        for i, (vertex, up, down) in enumerate(path):
            assert down == (path[i + 1][1] if i + 1 < len(path) else 0)
            assert sorted((above, vertex)) == links.records["ends"][up].tolist() if above else not up
            found.extend([up] if above else [])
            above = vertex

    for root in vertices:
        if not nodes["parent"][root]:
            walk(0, visit(root, 0, 0, 1))
    assert sorted(found) == sorted(members)
    assert not forest.seen.any()
    assert not any(nodes[:1].tobytes() + forest.non_tree[:1].tobytes())
    return deepest
