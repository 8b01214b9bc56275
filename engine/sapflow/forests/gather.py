"""The sum of all messages that reach a vertex, in O(log n) amortised.

The climb from the vertex stops once labels close it in, which in most graphs is after a few steps.
It notes what it passes, and the messages are then carried back along that route, farthest first.

    A --- p --- B               a path; A and B are labelled
          |\\
          | q, r ...            other paths that hang from p, under rake nodes
          |
          u --- v --- w --- C   the path of v, which hangs from p

From v the climb goes up the splay tree of its path, and passes u and w with the clusters behind them.
C closes one end. The other is open, so the climb enters p by the link above u, takes in the rakes of q
and r, and does for p what it did for v. A and B close both ends, and it stops. Each cluster on the route
counts through its summary, which is made if it is lacking. Only a route that is too long reshapes the tree.
"""

from sapflow.compiled import helper
from sapflow.forests.forest import MESSAGE, REVERSED, Forest
from sapflow.forests.messages import add, clear, cross, reveal
from sapflow.forests.splay import access
from sapflow.forests.summaries import (
    child_side,
    is_blocked,
    is_marked,
    lacking,
    lacking_rake,
    pass_path,
    pass_vertex,
    supply,
)

# Two registers hold the messages that come along a path from its two ends. A stage of the route is
# one of these, plus _END if it concerns the second end, plus _SIDE if it leaves its node by side 1.
_PASS = 0  # a vertex further along the path, with the cluster behind it
_CENTRE = 1  # the vertex at which the two ends' messages meet
_RAKE = 2  # a rake node whose paths hang from that vertex too
_PATH = 3  # one such path
_ENTER = 4  # the link from that vertex down to the next path of the route
_END, _SIDE = 8, 16


@helper
def _note(forest: Forest, count: int, stage: int, x: int) -> int:
    forest.routes[0, count], forest.routes[1, count] = stage, x
    return count + 1


@helper
def _climb(forest: Forest, v: int) -> int:
    """Write the route, and return its number of stages; 0 if v lies too deep."""
    nodes = forest.nodes
    x, count, budget = v, 0, forest.depth_limit
    while True:
        count = _note(forest, count, _CENTRE, x)
        ends = (
            int(not is_blocked(forest, nodes[x].child[0]))
            | int(not is_blocked(forest, nodes[x].child[1])) << 1
        )
        turned = 0  # whether side 0 of x leads to the second end
        while ends and nodes[x].parent > 0 and budget > 0:
            parent = nodes[nodes[x].parent]
            side = int(parent.child[1] == x)
            x, budget = nodes[x].parent, budget - 1
            turned ^= parent.flags & REVERSED != 0
            end = 1 - side ^ turned
            if ends >> end & 1:
                count = _note(forest, count, _PASS + _END * end + _SIDE * side, x)
                if parent.label or is_blocked(forest, parent.child[1 - side]):
                    ends ^= 1 << end
        if budget <= 0:
            return 0
        if not (ends >> turned & 1 and nodes[x].parent):
            return count
        entry, rake = count, nodes[x].parent
        count += 1
        while nodes[x].parent < 0 and budget > 0:
            below, x, budget = x, nodes[x].parent, budget - 1
            for part in (nodes[x].child[0], nodes[x].child[1], nodes[x].mid):
                if part != below and is_marked(forest, part):
                    count = _note(forest, count, _RAKE if part < 0 else _PATH, part)
        x, budget = nodes[x].parent, budget - 1
        if budget <= 0:
            return 0
        _note(forest, entry, _ENTER + _END * turned, rake)
        forest.routes[2, entry] = x
        if nodes[x].label:
            return entry + 1


@helper
def _through_path(forest: Forest, register: int, x: int, side: int) -> None:
    if x and (forest.heads[register].ways or is_marked(forest, x)):
        supply(forest, lacking(forest, x, side))
        pass_path(forest, register, x, side)


@helper
def _add_rake(forest: Forest, register: int, r: int) -> None:
    if is_marked(forest, r):
        supply(forest, lacking_rake(forest, r))
        add(forest, register, forest.nodes[r].summary[0])


@helper
def gather(forest: Forest, v: int) -> int:
    """The register that holds the sum at the unlabelled vertex v. It lasts until the next call."""
    count = _climb(forest, v)
    if not count:
        access(forest, v)
        count = _climb(forest, v)
    nodes, first, second = forest.nodes, forest.register_size, 2 * forest.register_size
    clear(forest, first, MESSAGE)
    clear(forest, second, MESSAGE)
    for i in range(count - 1, -1, -1):
        stage, x = forest.routes[0, i], forest.routes[1, i]
        kind, node = stage % _END, nodes[x]
        if kind == _PASS:
            register, side = second if stage & _END else first, stage // _SIDE
            if not node.label:
                _through_path(forest, register, node.child[1 - side], child_side(forest, x, side))
                supply(forest, lacking_rake(forest, node.mid))
            pass_vertex(forest, register, x, side)
        elif kind == _RAKE:
            _add_rake(forest, first, x)
        elif kind == _ENTER:
            above = forest.routes[2, i]
            if nodes[above].label:
                reveal(forest, first, above, node.weight[0])
            else:
                cross(forest, first, above, node.weight[0])
            if stage & _END:
                first, second = second, first
        else:
            if kind == _CENTRE:
                _through_path(forest, first, node.child[0], child_side(forest, x, 1))
                x, side = node.child[1], child_side(forest, x, 0)
            else:
                side = 0
            _through_path(forest, second, x, side)
            if forest.heads[second].ways:
                add(forest, first, second)
                clear(forest, second, MESSAGE)
    _add_rake(forest, first, nodes[v].mid)
    return first
