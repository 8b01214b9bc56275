"""The algebra of Shazoo and D-propagation, carried together.

A *message* is what a part of the tree says about the vertex next to it. For one class against the
rest, that is a difference of cuts (Shazoo's Δ), and odds (D-propagation's). Its head counts the `ways`
by which labels reach the vertex, and holds for the first two ways the nearest `hinge` and its distance.

A *map* turns the message that enters a stretch of path into the one that leaves it:

    Δ → clamp(Δ + shift, low, high)        odds → (a × odds + b) / (c × odds + 1)

Its three cells are (low, b), (high, a) and (shift, c), so a message is a map's first cell, and one
formula serves both. Its head holds the hinge for no label behind it, then the hinge for one behind.

Each class that a label in sight carries has a *lane*, in ascending order. All other classes share the
first lane, REST. With two classes that lane stands for class 0, and there is no other.
"""

from sapflow.compiled import Array, helper
from sapflow.forests.forest import MAP, MESSAGE, Forest
from sapflow.forests.numbers import (
    HUGE_CUT,
    NO_CUT,
    ONE,
    ZERO,
    Cut,
    Odds,
    as_cut,
    clamp,
    decay,
    minus,
    over,
    plus,
    times,
    total,
)

REST = -1


@helper
def cut_at(cells: Array, at: int) -> Cut:
    return cells[at].whole, cells[at].part


@helper
def odds_at(cells: Array, at: int) -> Odds:
    return cells[at].mantissa, cells[at].exponent


@helper
def _put(cells: Array, at: int, cut: Cut, odds: Odds) -> None:
    cell = cells[at]
    cell.whole, cell.part = cut
    cell.mantissa, cell.exponent = odds


@helper
def _disagreement(forest: Forest, weight: float) -> Odds:
    """The odds that a link's ends differ. Most graphs repeat one weight, so the last is kept."""
    if weight != forest.last_weight:
        forest.last_weight = weight
        forest.last_mantissa, forest.last_exponent = decay(forest.coupling * weight)
    return forest.last_mantissa, forest.last_exponent


@helper
def clear(forest: Forest, register: int, stride: int) -> None:
    """Start the message that says nothing, or the map that changes nothing."""
    head, cells = forest.heads[register], forest.cells
    head.lanes, head.stride, head.ways, head.sides = 1, stride, 0, 0
    head.hinge[0] = head.hinge[1] = 0
    head.distance[0] = head.distance[1] = 0.0
    cells[register + 1].lane = REST
    if stride == MESSAGE:
        _put(cells, register + 1, NO_CUT, ONE)
    else:
        _put(cells, register + 1, minus(HUGE_CUT), ZERO)
        _put(cells, register + 2, HUGE_CUT, ONE)
        _put(cells, register + 3, NO_CUT, ZERO)


@helper
def reveal(forest: Forest, register: int, vertex: int, weight: float) -> None:
    """Start the message that a labelled vertex sends over a link."""
    head, cells, label = forest.heads[register], forest.cells, forest.nodes[vertex].label - 1
    head.lanes, head.stride, head.ways = 2 - forest.two_classes, MESSAGE, 1
    head.hinge[0], head.distance[0], head.sides = vertex, 1 / weight, 1 << (label & 1)
    cut, against = as_cut(weight), _disagreement(forest, weight)
    cells[register + 1].lane, cells[register + 2].lane = REST, label
    _put(cells, register + 1, minus(cut), against)
    if not (forest.two_classes and label):
        _put(cells, register + head.lanes, cut, over(ONE, against))


@helper
def copy(forest: Forest, target: int, source: int) -> None:
    cells, head = forest.cells, forest.heads[source]
    for i in range(1 + head.lanes * head.stride):
        cells[target + i] = cells[source + i]


@helper
def _widen(forest: Forest, register: int, other: int) -> None:
    """Give the register every lane that `other` has. A new lane starts as a copy of REST."""
    cells, head, theirs = forest.cells, forest.heads[register], forest.heads[other]
    stride, step = head.stride, theirs.stride
    own_last, their_last = register + 1 + (head.lanes - 1) * stride, other + 1 + (theirs.lanes - 1) * step
    i, j, new = own_last, their_last, 0
    while j > other + 1:
        our, their = cells[i].lane, cells[j].lane
        new += their > our
        i -= stride * (our >= their)
        j -= step * (their >= our)
    head.lanes += new
    i, j, to = own_last, their_last, own_last + new * stride
    while to > i:
        our, their = cells[i].lane, cells[j].lane
        source = i if our >= their else register + 1
        for k in range(stride):
            cells[to + k] = cells[source + k]
        cells[to].lane = max(our, their)
        i -= stride * (our >= their)
        j -= step * (their >= our)
        to -= stride


@helper
def add(forest: Forest, register: int, other: int) -> None:
    """Add a message that arrives at the same vertex."""
    cells, head, theirs = forest.cells, forest.heads[register], forest.heads[other]
    for way in range(min(theirs.ways, 2 - head.ways)):
        head.hinge[head.ways + way], head.distance[head.ways + way] = theirs.hinge[way], theirs.distance[way]
    head.ways, head.sides = min(3, head.ways + theirs.ways), head.sides | theirs.sides
    if theirs.lanes > 1:
        _widen(forest, register, other)
    upcoming, end, stride = other + 2, other + 1 + theirs.lanes, head.stride
    for lane in range(head.lanes):
        at, source = register + 1 + lane * stride, other + 1
        if upcoming < end and cells[upcoming].lane == cells[at].lane:
            source, upcoming = upcoming, upcoming + 1
        cut, odds = cut_at(cells, source), odds_at(cells, source)
        _put(cells, at, plus(cut_at(cells, at), cut), times(odds_at(cells, at), odds))
        if stride == MAP:
            _put(cells, at + 1, plus(cut_at(cells, at + 1), cut), times(odds_at(cells, at + 1), odds))
            _put(cells, at + 2, plus(cut_at(cells, at + 2), cut), odds_at(cells, at + 2))


@helper
def _transform(
    cells: Array, at: int, stride: int, cuts: tuple[Cut, Cut, Cut], odds: tuple[Odds, Odds, Odds]
) -> None:
    """Pass one lane through the map with cuts (low, high, shift) and odds (b, a, c)."""
    (low, high, shift), (b, a, c) = cuts, odds
    own_b = odds_at(cells, at)
    scale = over(ONE, total(times(c, own_b), ONE))
    _put(cells, at, clamp(plus(cut_at(cells, at), shift), low, high), times(total(times(a, own_b), b), scale))
    if stride == MAP:
        own_a, own_c = odds_at(cells, at + 1), odds_at(cells, at + 2)
        new_a, new_c = total(times(a, own_a), times(b, own_c)), total(times(c, own_a), own_c)
        _put(cells, at + 1, clamp(plus(cut_at(cells, at + 1), shift), low, high), times(new_a, scale))
        _put(cells, at + 2, plus(cut_at(cells, at + 2), shift), times(new_c, scale))


@helper
def cross(forest: Forest, register: int, vertex: int, weight: float) -> None:
    """Send what has arrived at an unlabelled vertex on over a link."""
    head = forest.heads[register]
    if head.ways > 1:
        head.ways, head.hinge[0], head.distance[0] = 1, vertex, 0.0
    head.distance[0] += 1 / weight
    head.distance[1] += 1 / weight
    if head.ways or head.stride == MAP:
        cut, against = as_cut(weight), _disagreement(forest, weight)
        for lane in range(head.lanes):
            at = register + 1 + lane * head.stride
            _transform(forest.cells, at, head.stride, (minus(cut), cut, NO_CUT), (against, ONE, against))


@helper
def follow(forest: Forest, register: int, summary: int) -> None:
    """Pass the register through a cluster's summary."""
    cells, head, theirs = forest.cells, forest.heads[register], forest.heads[summary]
    if theirs.stride == MESSAGE:
        copy(forest, register, summary)
        return
    if theirs.ways:
        behind, head.sides = head.ways, head.sides | theirs.sides
        head.ways, head.hinge[0], head.distance[0] = 1, theirs.hinge[behind], theirs.distance[behind]
        head.hinge[1], head.distance[1] = theirs.hinge[1], theirs.distance[1]
    else:
        head.distance[0] += theirs.distance[1]
        head.distance[1] += theirs.distance[1]
    if theirs.lanes > 1:
        _widen(forest, register, summary)
    upcoming, end = summary + 1 + MAP, summary + 1 + MAP * theirs.lanes
    for lane in range(head.lanes):
        at, source = register + 1 + lane * head.stride, summary + 1
        if upcoming < end and cells[upcoming].lane == cells[at].lane:
            source, upcoming = upcoming, upcoming + MAP
        cuts = cut_at(cells, source), cut_at(cells, source + 1), cut_at(cells, source + 2)
        odds = odds_at(cells, source), odds_at(cells, source + 1), odds_at(cells, source + 2)
        _transform(cells, at, head.stride, cuts, odds)


@helper
def store(forest: Forest, register: int) -> int:
    """A copy of the register in the pool, or 0 if there is no room."""
    head, bits = forest.heads[register], 0
    while 1 << bits < head.lanes:
        bits += 1
    size, room = 2 * bits + (head.stride == MAP), 1 + (head.stride << bits)
    summary = forest.free_summaries[size]
    if summary:
        forest.free_summaries[size] = forest.heads[summary].next
    elif forest.cells_used + room <= len(forest.cells):
        summary = forest.cells_used
        forest.cells_used += room
    else:
        forest.starved = 1
        return 0
    copy(forest, summary, register)
    forest.heads[summary].size = size
    return summary
