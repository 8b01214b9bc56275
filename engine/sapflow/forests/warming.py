"""Loads into the cache the nodes that the next steps will visit. It changes no answer.

In a large forest each step up the top tree waits for main memory. One climb cannot hide that wait, but
many can: here the climbs of several forests, or of several steps, take turns.
"""

from sapflow.compiled import Array, helper
from sapflow.compiled.intrinsics import prefetch, struct_at
from sapflow.forests.forest import BLOCKED, Forest
from sapflow.tape.steps import LINK, UNLINK, VERTEX, Page

_LEVELS = 40
_LABELS_TO_PASS = 2  # after which a question's climb has most likely ended
_TREE, _NODE, _PATIENCE, _BELOW = range(4)


@helper
def warm(page: Page, home: Forest, addresses: Array, start: int, stop: int) -> None:
    """Climb for these steps in these forests, as many as fit. `home` lends its scratch space."""
    climbs, count = home.climbs, 0
    for position in range(start, stop):
        step = page.steps[position]
        ends = 2 if LINK <= step.kind <= UNLINK else int(step.kind == VERTEX)
        for tree in range(len(addresses)):
            for end in range(min(ends, len(climbs) - count)):
                forest = struct_at(home, addresses[tree])
                x = forest.places[step.other if end else step.vertex]
                prefetch(forest.nodes[x])
                climbs[count, _TREE], climbs[count, _NODE], climbs[count, _BELOW] = tree, x, 0
                climbs[count, _PATIENCE] = _LEVELS if ends == 2 else _LABELS_TO_PASS
                count += 1
    for _ in range(_LEVELS):
        going = 0
        for i in range(count):
            forest, x = struct_at(home, addresses[climbs[i, _TREE]]), climbs[i, _NODE]
            nodes, patience = forest.nodes, climbs[i, _PATIENCE]
            node = nodes[x]
            prefetch(nodes[node.parent])
            prefetch(nodes[node.child[0]])
            prefetch(nodes[node.child[1]])
            if patience <= _LABELS_TO_PASS:
                prefetch(nodes[node.mid])
                _warm_summaries(forest, climbs[i, _BELOW])
                patience -= node.flags & BLOCKED != 0
            else:
                prefetch(forest.non_tree[x])
            climbs[going, _TREE], climbs[going, _NODE] = climbs[i, _TREE], node.parent if patience > 0 else 0
            climbs[going, _PATIENCE], climbs[going, _BELOW] = patience, x
            going += x != 0
        count = going


@helper
def _warm_summaries(forest: Forest, x: int) -> None:
    """The children of x have arrived by now: fetch their summaries, or what those would be made from."""
    nodes, cells = forest.nodes, forest.cells
    for part in (nodes[x].child[0], nodes[x].child[1], nodes[x].mid):
        node = nodes[part]
        for side in range(2):
            summary = node.summary[side]
            prefetch(cells[summary])
            prefetch(cells[summary + 2 :])  # which may be the end of the pool
            prefetch(nodes[node.child[side]])
        prefetch(nodes[node.mid])
