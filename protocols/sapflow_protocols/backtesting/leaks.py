"""Columns that give the label away, and so were hardly known at their row's time."""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.errors import brief
from sapflow_protocols.backtesting.checks import UNKNOWN, Truth
from sapflow_protocols.backtesting.rows import Rows, entity_key, feature_key, is_filled

_MOST_CODES, _MOST_CATEGORIES, _ROWS_A_VALUE = 50, 65_536, 10


def check_inputs(rows: Rows, truth: Truth) -> list[str]:
    """Warnings of columns that give the label away, or are empty."""
    features = {title: _Values() for title in rows.columns.features}
    linked = np.zeros((len(rows.columns.entities), 2, 2), int)  # [entity, truth, whether it is there]
    for part in rows.parts:
        truths = truth.of(part)
        for title, values in features.items():
            values.add(part[feature_key(title)], truths)
        known = truths != UNKNOWN
        for position, counts in enumerate(linked):
            np.add.at(counts, (truths[known], is_filled(part[entity_key(position)])[known].astype(int)), 1)
    leaks = [f"The feature {brief(title)}" for title, values in features.items() if values.tell_the_label()]
    warnings = []
    for entity, counts in zip(rows.columns.entities, linked, strict=True):
        if not counts[:, 1].any():
            warnings.append(f"The entity {brief(entity.role)} is empty in every labelled row.")
        elif not counts.all(axis=0).any():
            leaks.append(f"Whether a row has the entity {brief(entity.role)}")
    return warnings + [
        f"{what} predicts the label perfectly. If it was not known at the row's time, leave it out:"
        " the figures are too good to be true."
        for what in leaks
    ]


class _Values:
    """What one feature has been in the good rows, and in the positive ones."""

    def __init__(self) -> None:
        self._seen: list[set[Any]] = [set(), set()]
        self._ranges = np.array([[math.inf, -math.inf]] * 2)
        self._rows = 0

    def add(self, cells: Array, truths: Array) -> None:
        self._rows += int((truths != UNKNOWN).sum())
        for kind in (0, 1):
            own, seen = cells[truths == kind], self._seen[kind]
            if cells.dtype == object:
                seen.update(own.tolist() if len(seen) <= _MOST_CATEGORIES else ())
            else:
                numbers, (low, high) = own[~np.isnan(own)], self._ranges[kind]
                self._ranges[kind] = numbers.min(initial=low), numbers.max(initial=high)
                seen.update([None] * (len(numbers) < len(own)))
                seen.update(np.unique(numbers)[: max(0, 2 * _MOST_CODES - len(seen))].tolist())

    def tell_the_label(self) -> bool:
        """By a threshold, by being missing, or by values that recur and never go with both."""
        good, positive = self._seen
        (good_low, good_high), (low, high) = self._ranges
        if np.isfinite(self._ranges).all() and (good_high < low or high < good_low):
            return True
        few = min(max(2, self._rows // _ROWS_A_VALUE), _MOST_CATEGORIES)
        if np.isfinite(self._ranges).any():  # then only the first values were kept
            few = min(few, _MOST_CODES)
        return good.isdisjoint(positive) and ({None} in (good, positive) or len(good) + len(positive) <= few)
