"""Reshaping the top tree: link, cut and re-root, each in O(log n) amortised.

Only flags, the greatest key and `non_tree` are kept up to date here. A summary that a change reaches is
dropped, and worked out again when a question needs it.
"""

from sapflow.compiled import helper
from sapflow.forests.forest import BLOCKED, MARKED, REVERSED, Forest


@helper
def drop_summary(forest: Forest, x: int, side: int) -> None:
    summary = forest.nodes[x].summary[side]
    if summary:
        head = forest.heads[summary]
        head.next = forest.free_summaries[head.size]
        forest.free_summaries[head.size] = summary
        forest.nodes[x].summary[side] = 0


@helper
def _flags(forest: Forest, x: int) -> int:
    nodes = forest.nodes
    node = nodes[x]
    flags = (nodes[node.child[0]].flags | nodes[node.child[1]].flags) & (MARKED | BLOCKED)
    flags |= nodes[node.mid].flags & MARKED | node.flags & REVERSED
    return flags | (MARKED | BLOCKED if node.label else 0)


@helper
def first_non_tree(forest: Forest, x: int) -> int:
    node, non_tree = forest.nodes[x], forest.non_tree
    children = max(non_tree[node.child[0]].first, non_tree[node.child[1]].first)
    return max(children, max(non_tree[node.mid].first, non_tree[x].own))


@helper
def sketch_below(forest: Forest, x: int) -> int:
    node, non_tree = forest.nodes[x], forest.non_tree
    return non_tree[node.child[0]].sketch ^ non_tree[node.child[1]].sketch ^ non_tree[node.mid].sketch


@helper
def pull(forest: Forest, x: int) -> None:
    """Bring a node up to date with its children, but for a vertex's sketch, which changes by differences."""
    nodes = forest.nodes
    node = nodes[x]
    node.flags, forest.non_tree[x].first = _flags(forest, x), first_non_tree(forest, x)
    if x < 0:
        forest.non_tree[x].sketch = sketch_below(forest, x)
    node.worst = max(
        max(node.key[0], node.key[1]), max(nodes[node.child[0]].worst, nodes[node.child[1]].worst)
    )
    for side in range(2):
        drop_summary(forest, x, side)


@helper
def _reverse(forest: Forest, x: int) -> None:
    node = forest.nodes[x]
    node.child[0], node.child[1] = node.child[1], node.child[0]
    node.summary[0], node.summary[1] = node.summary[1], node.summary[0]
    node.link[0], node.link[1] = node.link[1], node.link[0]
    node.key[0], node.key[1] = node.key[1], node.key[0]
    node.weight[0], node.weight[1] = node.weight[1], node.weight[0]
    node.flags ^= REVERSED


@helper
def _push(forest: Forest, x: int) -> None:
    node = forest.nodes[x]
    if node.flags & REVERSED:
        node.flags ^= REVERSED
        for side in range(2):
            if node.child[side]:
                _reverse(forest, node.child[side])


@helper
def _same_tree(x: int, parent: int) -> bool:
    return parent != 0 and (parent ^ x) >= 0


@helper
def _rotate(forest: Forest, x: int) -> None:
    """Lift x above its parent, and leave x to be pulled."""
    nodes = forest.nodes
    node = nodes[x]
    p = node.parent
    parent = nodes[p]
    above = nodes[parent.parent]
    if _same_tree(p, parent.parent):
        above.child[int(above.child[1] == p)] = x
    elif parent.parent:
        above.mid = x
    side = int(parent.child[1] == x)
    inner = node.child[1 - side]
    parent.child[side], node.child[1 - side] = inner, p
    node.parent, parent.parent = parent.parent, x
    if inner:
        nodes[inner].parent = p
    non_tree, whole = forest.non_tree, forest.non_tree[p].sketch
    non_tree[p].sketch, non_tree[x].sketch = whole ^ non_tree[x].sketch ^ non_tree[inner].sketch, whole
    pull(forest, p)


@helper
def splay(forest: Forest, x: int) -> None:
    """Make x the root of its own splay tree, with its children's sides settled."""
    nodes = forest.nodes
    moves = _same_tree(x, nodes[x].parent)
    while _same_tree(x, nodes[x].parent):
        p = nodes[x].parent
        g = nodes[p].parent
        double = _same_tree(p, g)
        if double:
            _push(forest, g)
        _push(forest, p)
        _push(forest, x)
        if double:
            _rotate(forest, p if (nodes[g].child[1] == p) == (nodes[p].child[1] == x) else x)
        _rotate(forest, x)
    _push(forest, x)
    if moves:
        pull(forest, x)


@helper
def set_link(forest: Forest, x: int, side: int, link: int, key: float, weight: float) -> None:
    node = forest.nodes[x]
    node.link[side], node.key[side], node.weight[side] = link, key, weight


@helper
def new_rake(forest: Forest, path: int, link: int, key: float, weight: float) -> int:
    """A rake node over the path whose splay root is `path`, and whose top link is this one."""
    r = forest.free_rake
    if r:
        forest.free_rake = forest.nodes[r].parent
    else:
        forest.rakes += 1
        r = -forest.rakes
    rake = forest.nodes[r]
    rake.mid, rake.child[0], rake.child[1] = path, 0, 0
    forest.nodes[path].parent = r
    set_link(forest, r, 0, link, key, weight)
    return r


@helper
def _hang(forest: Forest, r: int, vertex: int) -> None:
    nodes = forest.nodes
    old = nodes[vertex].mid
    nodes[r].child[0], nodes[r].parent, nodes[vertex].mid = old, vertex, r
    if old:
        nodes[old].parent = r
    pull(forest, r)


@helper
def _remove_root_rake(forest: Forest, r: int) -> None:
    nodes = forest.nodes
    vertex, left, right = nodes[r].parent, nodes[r].child[0], nodes[r].child[1]
    drop_summary(forest, r, 0)
    nodes[r].parent = forest.free_rake
    forest.free_rake = r
    root = left if left else right
    nodes[vertex].mid = root
    if root:
        nodes[root].parent = vertex
    if left and right:
        while nodes[root].child[1]:
            root = nodes[root].child[1]
        splay(forest, root)
        nodes[root].child[1], nodes[right].parent = right, root
        pull(forest, root)


@helper
def access(forest: Forest, v: int) -> None:
    """Make the path from the root to v one splay tree, with v at its root."""
    nodes = forest.nodes
    node = nodes[v]
    splay(forest, v)
    if node.child[1]:
        _hang(forest, new_rake(forest, node.child[1], node.link[1], node.key[1], node.weight[1]), v)
        node.child[1] = 0
        set_link(forest, v, 1, 0, 0.0, 0.0)
    while node.parent:
        r = node.parent
        rake = nodes[r]
        splay(forest, r)
        p = rake.parent
        parent = nodes[p]
        splay(forest, p)
        old, link, key, weight = parent.child[1], parent.link[1], parent.key[1], parent.weight[1]
        set_link(forest, p, 1, rake.link[0], rake.key[0], rake.weight[0])
        parent.child[1], node.parent = v, p
        if old:
            rake.mid, nodes[old].parent = old, r
            set_link(forest, r, 0, link, key, weight)
            pull(forest, r)
        else:
            _remove_root_rake(forest, r)
        _rotate(forest, v)
    pull(forest, v)


@helper
def evert(forest: Forest, v: int) -> None:
    """Make v the root of its tree."""
    access(forest, v)
    _reverse(forest, v)


@helper
def is_alone(forest: Forest, v: int) -> bool:
    node = forest.nodes[v]
    return (node.parent | node.child[0] | node.child[1] | node.mid) == 0


@helper
def climb_both(forest: Forest, a: int, b: int) -> tuple[int, int, bool]:
    """Write the `routes` from a and from b upwards. Splay a deep one first.

    Returns their lengths below the node at which they meet, and whether they do. The two climb in step,
    so that their cache misses overlap.
    """
    nodes, routes = forest.nodes, forest.routes
    while True:
        x, y, i, j = a, b, 0, 0
        while (x or y) and max(i, j) <= forest.depth_limit:
            routes[0, i], routes[1, j] = x, y
            i, j = i + (x != 0), j + (y != 0)
            x, y = nodes[x].parent, nodes[y].parent
        if not (x or y):
            break
        access(forest, a if x else b)
    meet = routes[0, i - 1] == routes[1, j - 1]
    while i and j and routes[0, i - 1] == routes[1, j - 1]:
        i, j = i - 1, j - 1
    return i, j, meet


@helper
def join(forest: Forest, a: int, b: int, link: int, key: float, weight: float) -> None:
    """Link two vertices of different trees."""
    if is_alone(forest, b):
        a, b = b, a
    # A lone vertex hangs anywhere without upsetting the balance, if there is nothing of it to pass upwards.
    if not is_alone(forest, a) or forest.non_tree[a].first:
        evert(forest, a)
        access(forest, b)
    set_link(forest, a, 0, link, key, weight)
    pull(forest, a)
    _hang(forest, new_rake(forest, a, link, key, weight), b)
    if forest.non_tree[a].first:
        forest.non_tree[b].sketch ^= forest.non_tree[a].sketch
        forest.non_tree[b].first = first_non_tree(forest, b)
    if forest.nodes[a].flags & MARKED:
        refresh(forest, b)


@helper
def sever(forest: Forest, x: int, link: int) -> None:
    """Cut a link of x's, which must be on the root's path. Its ends become the roots of two top trees."""
    nodes = forest.nodes
    splay(forest, x)
    side = int(nodes[x].link[1] == link)
    y = nodes[x].child[side]
    nodes[x].child[side] = nodes[y].parent = 0
    forest.non_tree[x].sketch ^= forest.non_tree[y].sketch
    _push(forest, y)
    while nodes[y].child[1 - side]:
        y = nodes[y].child[1 - side]
        _push(forest, y)
    splay(forest, y)
    set_link(forest, x, side, 0, 0.0, 0.0)
    set_link(forest, y, 1 - side, 0, 0.0, 0.0)
    pull(forest, x)
    pull(forest, y)


@helper
def _unshielded(forest: Forest, v: int) -> int:
    """A bit for each side from which v is seen with no label on the path in between."""
    nodes = forest.nodes
    child = nodes[v].child
    return int(nodes[child[0]].flags & BLOCKED == 0) | int(nodes[child[1]].flags & BLOCKED == 0) << 1


@helper
def refresh(forest: Forest, v: int) -> None:
    """Pass a change of labels at v upwards, only as far as it shows. Labels hide what lies behind them."""
    nodes = forest.nodes
    stale = _unshielded(forest, v)
    x, depth, reflag = v, 0, True
    while True:
        for side in range(2):
            if stale >> side & 1:
                drop_summary(forest, x, side)
        if reflag:
            flags = _flags(forest, x)
            reflag = flags != nodes[x].flags
            nodes[x].flags = flags
        p = nodes[x].parent
        if not p or not (stale or reflag):
            break
        parent = nodes[p]
        if p < 0:
            stale &= 1
        elif x < 0:
            stale = _unshielded(forest, p) if stale and not parent.label else 0
        else:
            if parent.flags & REVERSED:
                stale = stale >> 1 | (stale & 1) << 1
            far = int(parent.child[0] == x)
            if stale >> far & 1 and (parent.label or nodes[parent.child[far]].flags & BLOCKED):
                stale ^= 1 << far
        x, depth = p, depth + 1
    if depth > forest.depth_limit:
        access(forest, v)
