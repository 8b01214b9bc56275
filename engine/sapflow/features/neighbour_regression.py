"""What a neighbour's features say about the labels around it, given the ones that are in already.

One linear regression gives the share of a class that a vertex's features lead one to expect among its
neighbours. The labelled ones may fall short of that, and a second regression gives how much of the shortfall
the others then make up: all of it if the features are a count, and less than none if like goes with like.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer
from sapflow.features.columns import AVERAGED_FEATURES, REMEMBERED_CLASSES

_RIDGE = 1e-3  # of each feature's own sum of squares
_KEPT = 0.8  # of the sums, at each solving
_LEARNED = ("weights", "squares", "products")


class Hints(Struct):
    """Regression 2 c is for class c's share, and 2 c + 1 for its shortfall.

    Term 0 is the constant, and the others are the seats of the averaged features.
    """

    solved: int = integer()
    weights: Array = array(np.float64, 2)
    squares: Array = array(np.float64, 3)  # the normal equations: XᵀX, of which the shares use the first
    products: Array = array(np.float64, 2)  # and Xᵀy
    # The neighbour in hand:
    count: int = integer()
    terms: Array = array(np.int64)
    values: Array = array(np.float64)
    strongest: Array = array(np.int64)  # by class: the neighbour whose hint was highest in the last row

    def __init__(self) -> None:
        regressions, terms = 2 * REMEMBERED_CLASSES, 1 + AVERAGED_FEATURES
        self.weights, self.products = np.zeros((2, regressions, terms))
        self.squares, self.strongest = np.zeros((regressions, terms, terms)), np.zeros(REMEMBERED_CLASSES)
        self.terms, self.values = np.zeros(terms), np.ones(terms)

    def solve(self) -> None:
        for number in np.flatnonzero(self.products.any(axis=1)).tolist():
            squares = self.squares[number if number % 2 else 0]
            used = np.flatnonzero(np.diag(squares) > 0)
            scales = np.sqrt(np.diag(squares)[used])
            system = squares[np.ix_(used, used)] / scales / scales[:, None] + _RIDGE * np.eye(len(used))
            self.weights[number, used] = (
                np.linalg.solve(system, self.products[number, used] / scales) / scales
            )
            self.solved = True
        self.squares *= _KEPT
        self.products *= _KEPT

    def forget_term(self, term: int) -> None:
        self.weights[:, term] = self.products[:, term] = 0
        self.squares[:, term] = self.squares[:, :, term] = 0

    def forget_class(self, label: int) -> None:
        own = slice(2 * label, 2 * label + 2)
        self.weights[own] = self.products[own] = self.squares[own][1:] = 0

    def state(self) -> dict[str, Any]:
        used = slice(np.flatnonzero(self.squares[0].any(axis=0)).max(initial=-1) + 1)
        learned = self.weights[:, used], self.squares[:, used, used], self.products[:, used]
        return {"solved": self.solved} | {n: part.copy() for n, part in zip(_LEARNED, learned, strict=True)}

    def restore(self, state: dict[str, Any]) -> None:
        self.solved = state["solved"]
        for name in _LEARNED:
            getattr(self, name)[tuple(map(slice, state[name].shape))] = state[name]


@helper
def _estimate(hints: Hints, regression: int) -> float:
    total = 0.0
    for i in range(hints.count):
        total += hints.weights[regression, hints.terms[i]] * hints.values[i]
    return total


@helper
def _expected(hints: Hints, label: int) -> float:
    return max(0.0, min(1.0, _estimate(hints, 2 * label)))


@helper
def hint(hints: Hints, label: int, alike: float, labelled: float, degree: int) -> float:
    """The class's chance at an unlabelled neighbour, if `alike` of the `labelled` ones have it."""
    share = _expected(hints, label)
    shortfall = (share * labelled - alike) / max(1.0, degree - labelled)
    return max(0.0, min(1.0, share + _estimate(hints, 2 * label + 1) * shortfall))


@helper
def learn_hint(hints: Hints, label: int, alike: float, labelled: float, degree: int, has_it: bool) -> None:
    """Call it for every class, with the counts from before the label."""
    share = _expected(hints, label)
    shortfall = hints.solved * (share * labelled - alike) / max(1.0, degree - labelled)
    for part in range(2):
        number, scale, wanted = 2 * label + part, shortfall if part else 1.0, has_it - part * share
        for i in range(hints.count if scale else 0):
            value, squares = scale * hints.values[i], hints.squares[number, hints.terms[i]]
            hints.products[number, hints.terms[i]] += value * wanted
            for j in range(hints.count if part or not label else 0):
                squares[hints.terms[j]] += value * scale * hints.values[j]
