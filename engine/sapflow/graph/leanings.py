"""Which of two camps each vertex leans to, by mean-field updates over its newest signed pairs.

One wrong sign spoils every forest path through it; leanings outvote it. They are a running estimate
and no count: each change of a sign recomputes those of its ends, and of a few vertices near them.
"""

import math

import numpy as np

from sapflow.compiled import helper
from sapflow.graph.links import newest, scramble
from sapflow.graph.signed_pairs import SignedPairs

NEWEST = 32
"""How many of a vertex's pairs are read."""
_STEPS = 3
_FAINT, _SEED = 1e-6, 0.1


@helper
def leaning_of(signs: SignedPairs, vertex: int, aside: int) -> float:
    """From -1 to 1, by the leanings of the vertex's partners other than `aside`."""
    total, count = 0.0, 0
    for at in newest(signs.pairs, vertex, NEWEST):
        entry = signs.pairs.neighbours[at]
        if entry.vertex != aside:
            total += signs.camps.signs[entry.link] * signs.leanings[entry.vertex]
            count += 1
    return math.tanh(0.8 * total / math.sqrt(math.sqrt(count + 1.0)))


@helper
def spread_leanings(signs: SignedPairs, source: int, target: int) -> None:
    """Call when the pair's sign has changed. It walks a few steps from each end, seeded by the time."""
    if source == target:
        return
    if max(abs(signs.leanings[source]), abs(signs.leanings[target])) < _FAINT:
        signs.leanings[source] = _SEED  # which camp is which is arbitrary, but someone must choose
    for side in range(2):
        vertex = (target, source)[side]
        for step in range(_STEPS):
            signs.leanings[vertex] = leaning_of(signs, vertex, -1)
            around = signs.pairs.lists[vertex]
            if around.degree:
                draw = np.int64(scramble((signs.now * 2 + side) * _STEPS + step) >> np.uint64(1))
                vertex = signs.pairs.neighbours[around.start + draw % around.degree].vertex
