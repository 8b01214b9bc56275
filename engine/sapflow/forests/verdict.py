"""One forest's opinion of a vertex: Shazoo's vote and D-propagation's marginals.

Shazoo is from Vitale, Cesa-Bianchi, Gentile and Zappella (2011), and D-propagation from Herbster,
Pasteris and Vitale (2012). Both take each class against the rest.
"""

from sapflow.compiled import Array, helper
from sapflow.forests.forest import Forest
from sapflow.forests.gather import gather
from sapflow.forests.messages import cut_at, odds_at
from sapflow.forests.numbers import EQUALLY_FAR, ONE, in_units, over, sign, total


@helper
def consult(forest: Forest, v: int, votes: Array, marginals: Array) -> None:
    """Fill in both rows for an unlabelled vertex, unless the forest ends up `starved`."""
    for number in range(len(votes)):
        votes[number] = marginals[number] = 0.0
    register = gather(forest, v) if v else 0
    if forest.heads[register].ways and not forest.starved:
        _marginals(forest, register, marginals)
        _connection_signs(forest, register, votes)
        _share_vote(forest, votes)


@helper
def _marginals(forest: Forest, register: int, marginals: Array) -> None:
    cells, lanes = forest.cells, forest.heads[register].lanes
    odds = odds_at(cells, register + 1)
    rest = over(odds, total(odds, ONE))
    unit = 0 if forest.two_classes else rest[1]
    for at in range(register + 2, register + 1 + lanes):
        odds = odds_at(cells, at)
        cells[at].mantissa, cells[at].exponent = over(odds, total(odds, ONE))
        unit = max(unit, cells[at].exponent)
    for number in range(len(marginals)):
        marginals[number] = in_units(rest, unit)
    if forest.two_classes and len(marginals) == 2:
        marginals[1] = in_units(over(ONE, total(odds, ONE)), unit)
    for at in range(register + 2, register + 1 + lanes):
        marginals[cells[at].lane] = in_units(odds_at(cells, at), unit)
    whole = 0.0
    for number in range(len(marginals)):
        marginals[number] *= forest.labels.counts[number] > 0
        whole += marginals[number]
    for number in range(len(marginals)):
        marginals[number] /= whole


@helper
def _read_signs(forest: Forest, register: int, signs: Array) -> None:
    """The sign of Δ for each class."""
    cells = forest.cells
    rest = sign(cut_at(cells, register + 1), forest.tolerance)
    for number in range(len(signs)):
        signs[number] = -rest if forest.two_classes and number else rest
    for at in range(register + 2, register + 1 + forest.heads[register].lanes):
        signs[cells[at].lane] = sign(cut_at(cells, at), forest.tolerance)


@helper
def _certain_signs(label: int, signs: Array) -> None:
    for number in range(len(signs)):
        signs[number] = 1 if number == label else -1


@helper
def _hinge_signs(forest: Forest, hinge: int, signs: Array) -> None:
    label = forest.nodes[hinge].label - 1
    if label < 0:
        _read_signs(forest, gather(forest, hinge), signs)
    else:
        _certain_signs(label, signs)


@helper
def _connection_signs(forest: Forest, register: int, signs: Array) -> None:
    """For each class, the sign at the nearest connection node that has one."""
    head = forest.heads[register]
    if head.sides != 3 if forest.two_classes else head.lanes == 2:  # all labels in sight agree
        _certain_signs(head.sides >> 1 if forest.two_classes else forest.cells[register + 2].lane, signs)
        return
    if head.ways == 1:  # all labels lie one way: the vertex fares as the first one where the ways part
        register = gather(forest, head.hinge[0])
        head = forest.heads[register]
    if head.ways != 2 or forest.starved:
        _read_signs(forest, register, signs)
        return
    nearer = int(head.distance[1] < head.distance[0])
    near, far = head.hinge[nearer], head.hinge[1 - nearer]
    equal = head.distance[nearer] >= (1 - EQUALLY_FAR) * head.distance[1 - nearer]
    _hinge_signs(forest, near, signs)
    unsettled = equal
    for number in range(len(signs)):
        unsettled |= signs[number] == 0
    if unsettled:
        _hinge_signs(forest, far, forest.signs)
        for number in range(len(signs)):
            if equal or signs[number] == 0:
                signs[number] = max(-1.0, min(1.0, signs[number] + forest.signs[number]))


@helper
def _share_vote(forest: Forest, signs: Array) -> None:
    """Share one vote among the positive classes, or failing any, among the undecided."""
    top, sharing = 0.0, 0
    for number in range(len(signs)):
        if not forest.labels.counts[number]:
            signs[number] = -1
        top = max(top, signs[number])
    for number in range(len(signs)):
        sharing += signs[number] == top
    for number in range(len(signs)):
        signs[number] = 1 / sharing if signs[number] == top else 0.0
