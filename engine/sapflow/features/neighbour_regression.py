"""What a neighbour's features say about the labels around it, given the ones that are in already.

One linear regression gives the share of a class that a vertex's features lead one to expect among its
neighbours. The labelled ones may fall short of that, and a second regression gives how much of the shortfall
the others then make up: all of it if the features are a count, and less than none if like goes with like.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper, integer
from sapflow.features.columns import AVERAGED_FEATURES, TRACKED_CLASSES, Block, Column, Selection
from sapflow.features.neighbourhood import SECOND_HOP, THROUGH, sum_up
from sapflow.features.source import NO_PLACE, FamilyState, Source
from sapflow.features.words import Facts, Legend, Reason, Topic
from sapflow.graph.features import cells, clipped

TAUGHT = 8
"""At most so many neighbours of a newly labelled vertex are learned from."""
_RIDGE = 1e-3  # of each feature's own sum of squares
_KEPT = 0.8  # of the sums, at each solving
_LEARNED = ("weights", "squares", "products")
_SHARE, _SHORTFALL = range(2)


def _classes(selection: Selection) -> list[dict[str, Any]]:
    return [{"label": label} for label in selection.tracked_classes if selection.averaged]


BLOCKS = {"estimates": Block("hint.least hint.most hint.mean", _classes)}


class NeighbourRegression(FamilyState):
    """The tables are by tracked class, regression and term. Term 0 is the constant, before the features."""

    solved: int = integer()
    weights: Array = array(np.float64, 3)
    squares: Array = array(np.float64, 4)  # the normal equations: XᵀX, of which all shares use the first
    products: Array = array(np.float64, 3)  # and Xᵀy
    # The terms of the neighbour that is being read:
    count: int = integer()
    terms: Array = array(np.int64)
    values: Array = array(np.float64)
    strongest: Array = array(np.int64)  # by class: the neighbour whose estimate was highest in the last row

    def __init__(self, source: Source) -> None:
        terms = 1 + AVERAGED_FEATURES
        self.weights, self.products = np.zeros((2, TRACKED_CLASSES, 2, terms))
        self.squares, self.strongest = np.zeros((TRACKED_CLASSES, 2, terms, terms)), np.zeros(TRACKED_CLASSES)
        self.terms, self.values = np.zeros(terms), np.ones(terms)

    def before_training(self) -> None:
        for place, part in np.argwhere(self.products.any(axis=2)).tolist():
            squares = self.squares[place if part == _SHORTFALL else 0, part]
            used = np.flatnonzero(np.diag(squares) > 0)
            scales = np.sqrt(np.diag(squares)[used])
            system = squares[np.ix_(used, used)] / scales / scales[:, None] + _RIDGE * np.eye(len(used))
            solution = np.linalg.solve(system, self.products[place, part, used] / scales)
            self.weights[place, part, used], self.solved = solution / scales, True
        self.squares *= _KEPT
        self.products *= _KEPT

    def follow(self, old: Selection, new: Selection) -> None:
        self._forget(
            [a != b for a, b in zip(old.tracked_classes, new.tracked_classes, strict=False)],
            [a != b for a, b in zip(old.averaged, new.averaged, strict=False)],
        )

    def forget(self, selection: Selection, is_stale: Callable[[Column], bool]) -> None:
        self._forget(
            [is_stale(Column("", "", label=label)) for label in selection.tracked_classes],
            [is_stale(Column("", "", feature=feature)) for feature in selection.averaged],
        )

    def _forget(self, by_class: list[bool], by_feature: list[bool]) -> None:
        places, terms = np.flatnonzero(by_class), 1 + np.flatnonzero(by_feature)
        self.weights[places] = self.products[places] = self.squares[places, _SHORTFALL] = 0
        self.weights[..., terms] = self.products[..., terms] = 0
        self.squares[..., terms] = self.squares[..., terms, :] = 0

    def state(self) -> dict[str, Any]:
        used = slice(np.flatnonzero(self.squares[0, _SHARE].any(axis=0)).max(initial=-1) + 1)
        learned = self.weights[..., used], self.squares[..., used, used], self.products[..., used]
        return {"solved": self.solved} | {n: part.copy() for n, part in zip(_LEARNED, learned, strict=True)}

    def restore(self, state: dict[str, Any]) -> None:
        self.solved = state["solved"]
        for name in _LEARNED:
            getattr(self, name)[tuple(map(slice, state[name].shape))] = state[name]


STATE = NeighbourRegression


@helper
def write(source: Source, vertex: int, now: float) -> None:
    """The least, the most and the mean of the neighbours' estimates of each class's chance."""
    state, around, count = source.states.neighbour_regression, source.states.neighbourhood, 0
    if not (state.solved and source.averaged):
        return
    for turn in range(around.passed):
        other = around.vertices[turn]
        if not _read_terms(source, other):
            continue
        count += 1
        for place in range(len(source.out.estimates)):
            alike = around.counts[turn, source.class_places[source.tracked_classes[place]]]
            share, shortfall = _expect(
                state, place, alike, around.labelled[turn], source.links.lists[other].degree
            )
            chance = max(0.0, min(1.0, share + _regress(state, place, _SHORTFALL) * shortfall))
            out = source.out.estimates[place]
            if count == 1 or chance < out.least:
                out.least = chance
            if count == 1 or chance > out.most:
                out.most, state.strongest[place] = chance, other
            out["mean"] = chance if count == 1 else out["mean"] + (chance - out["mean"]) / count


@helper
def learn(source: Source, vertex: int, truth: int) -> None:
    """With the counts from before the label."""
    links, state, sums = source.links, source.states.neighbour_regression, source.states.neighbourhood.near
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    if not len(source.out.estimates):
        return
    taught = min(degree, TAUGHT)
    for turn in range(taught):
        other = links.neighbours[start + turn * degree // taught].vertex
        if _read_terms(source, other):
            sum_up(source, other, vertex, SECOND_HOP // THROUGH)
            for place, label in enumerate(source.tracked_classes):
                alike, has_it = sums.counts[source.class_places[label]], 1.0 if truth == label else 0.0
                share, shortfall = _expect(state, place, alike, sums.labelled, links.lists[other].degree)
                _add_example(state, place, _SHARE, 1.0, has_it)
                if state.solved and shortfall:
                    _add_example(state, place, _SHORTFALL, shortfall, has_it - share)


@helper
def _read_terms(source: Source, vertex: int) -> bool:
    """False if it has no feature that the regressions read."""
    state, features = source.states.neighbour_regression, source.features
    state.count = 1
    for cell in cells(features, vertex):
        place = source.feature_places[features.columns[cell]].averaged
        if place != NO_PLACE:
            state.terms[state.count], state.values[state.count] = 1 + place, clipped(features.values[cell])
            state.count += 1
    return state.count > 1


@helper
def _regress(state: NeighbourRegression, place: int, part: int) -> float:
    total = 0.0
    for i in range(state.count):
        total += state.weights[place, part, state.terms[i]] * state.values[i]
    return total


@helper
def _expect(state: NeighbourRegression, place: int, alike: float, labelled: float, degree: int) -> Any:
    """The class's expected share, and its shortfall for each unlabelled neighbour."""
    share = max(0.0, min(1.0, _regress(state, place, _SHARE)))
    return share, (share * labelled - alike) / max(1.0, degree - labelled)


@helper
def _add_example(state: NeighbourRegression, place: int, part: int, scale: float, wanted: float) -> None:
    for i in range(state.count):
        value, squares = scale * state.values[i], state.squares[place, part, state.terms[i]]
        state.products[place, part, state.terms[i]] += value * wanted
        if part == _SHORTFALL or place == 0:
            for j in range(state.count):
                squares[state.terms[j]] += value * scale * state.values[j]


def topic(column: Column) -> Topic:
    return Topic(column.family, "")


def subject(legend: Legend, topic: Topic) -> str:
    return "neighbours' features and labels together"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if math.isnan(chance := facts.read(topic, "hint.most", label=facts.label)):
        return None
    assert facts.case.strongest
    other = facts.case.strongest[facts.legend.tracked_classes.index(facts.label)]
    return Reason(
        f"{other}: by its features and the labels around it, "
        f"its other neighbours are {chance:.0%} likely to be {facts.label_name}",
        other,
    )
