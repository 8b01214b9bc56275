"""Clusters' summaries, worked out when a question needs them and kept until a change reaches them.

Seen from one side, a stretch of path is a map, or a message if a label on it hides what lies behind.
It ends with the link that leaves it on that side. A rake node is the sum of its paths' messages.
"""

from sapflow.compiled import helper
from sapflow.forests.forest import BLOCKED, MAP, MARKED, MESSAGE, REGISTERS, REVERSED, Forest
from sapflow.forests.messages import add, clear, cross, follow, reveal, store


@helper
def is_marked(forest: Forest, x: int) -> bool:
    return forest.nodes[x].flags & MARKED != 0


@helper
def is_blocked(forest: Forest, x: int) -> bool:
    return forest.nodes[x].flags & BLOCKED != 0


@helper
def child_side(forest: Forest, x: int, side: int) -> int:
    """What x's children call this side of x."""
    return side ^ (forest.nodes[x].flags & REVERSED != 0)


@helper
def pass_vertex(forest: Forest, register: int, v: int, side: int) -> None:
    """Take the register through v, with all that hangs from it, and over its link on that side."""
    node = forest.nodes[v]
    if node.label:
        reveal(forest, register, v, node.weight[side])
        return
    if is_marked(forest, node.mid):
        add(forest, register, forest.nodes[node.mid].summary[0])
        forest.heads[register].hinge[1], forest.heads[register].distance[1] = v, 0.0
    cross(forest, register, v, node.weight[side])


@helper
def pass_path(forest: Forest, register: int, x: int, side: int) -> None:
    """Take the register through a stretch of path. A lone vertex keeps no summary."""
    node = forest.nodes[x]
    if node.child[0] | node.child[1]:
        follow(forest, register, node.summary[side])
    elif x:
        pass_vertex(forest, register, x, side)


@helper
def lacking(forest: Forest, x: int, side: int) -> int:
    """The summary that must be worked out before x can be used, as `2 * node + side`; 0 if none."""
    node = forest.nodes[x]
    if x >= 0 and not node.child[0] | node.child[1]:
        return 0 if node.label else lacking_rake(forest, node.mid)
    return 0 if node.summary[side] else 2 * x + side


@helper
def lacking_rake(forest: Forest, r: int) -> int:
    return 2 * r if is_marked(forest, r) and not forest.nodes[r].summary[0] else 0


@helper
def _lacking_part(forest: Forest, x: int, side: int) -> int:
    node = forest.nodes[x]
    if x < 0:
        below = lacking(forest, node.mid, 0) if is_marked(forest, node.mid) else 0
        return below or lacking_rake(forest, node.child[0]) or lacking_rake(forest, node.child[1])
    facing = child_side(forest, x, side)
    near = lacking(forest, node.child[side], facing)
    if near or node.label or is_blocked(forest, node.child[side]):
        return near
    return lacking(forest, node.child[1 - side], facing) or lacking_rake(forest, node.mid)


@helper
def _summarise(forest: Forest, x: int, side: int) -> int:
    node, register = forest.nodes[x], REGISTERS * forest.register_size
    clear(forest, register, MESSAGE if x < 0 or node.flags & BLOCKED else MAP)
    if x < 0:
        if is_marked(forest, node.mid):
            pass_path(forest, register, node.mid, 0)
        for i in range(2):
            if is_marked(forest, node.child[i]):
                add(forest, register, forest.nodes[node.child[i]].summary[0])
    else:
        facing = child_side(forest, x, side)
        if not is_blocked(forest, node.child[side]):
            if not node.label:
                pass_path(forest, register, node.child[1 - side], facing)
            pass_vertex(forest, register, x, side)
        pass_path(forest, register, node.child[side], facing)
    return store(forest, register)


@helper
def supply(forest: Forest, wanted: int) -> None:
    """Work out a summary that `lacking` named, and first those that it rests on."""
    stack, size = forest.stack, 0
    while wanted and not forest.starved:
        x, side = wanted >> 1, wanted & 1
        part = _lacking_part(forest, x, side)
        if part:
            stack[size], size, wanted = wanted, size + 1, part
        else:
            forest.nodes[x].summary[side] = _summarise(forest, x, side)
            size -= 1
            wanted = stack[size] if size >= 0 else 0
