"""Columns that give the label away, and so were hardly known at their row's time."""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.errors import brief
from sapflow_protocols.backtesting.checks import UNKNOWN, Truth
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.rows import Rows, entity_key, feature_key, is_filled

_MOST_CODES, _ROWS_A_VALUE = 50, 10


def check_inputs(rows: Rows, plan: Plan, truth: Truth) -> list[str]:
    """Refuses more categories than an engine takes. Returns warnings of columns that give the label away."""
    most = plan.options.max_features
    features = {title: _Values() for title in rows.columns.features}
    linked = np.zeros((len(rows.columns.entities), 2, 2), int)  # [entity, truth, whether it is there]
    for part in rows.parts:
        truths = truth.of(part)
        for title, values in features.items():
            values.add(part[feature_key(title)], truths)
        if sum(values.columns for values in features.values()) > most:
            title = max(features, key=lambda title: features[title].columns)
            raise rows.report.error(
                f"the features have more than {most:,} different values, most of them in {brief(title)};"
                " give that column as an --entity, or raise --max-features"
            )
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
    """What one feature has been in the good rows, the positive ones, and those with no label."""

    def __init__(self) -> None:
        self._seen: list[set[Any]] = [set(), set(), set()]
        self._ranges = np.array([[math.inf, -math.inf]] * 2)
        self._rows, self.columns = 0, 1

    def add(self, cells: Array, truths: Array) -> None:
        self._rows += int((truths != UNKNOWN).sum())
        for kind in (0, 1, UNKNOWN):
            own, seen = cells[truths == kind], self._seen[kind]
            if cells.dtype == object:
                seen.update(own.tolist())
            elif kind != UNKNOWN:
                numbers, (low, high) = own[~np.isnan(own)], self._ranges[kind]
                self._ranges[kind] = numbers.min(initial=low), numbers.max(initial=high)
                seen.update([None] * (len(numbers) < len(own)))
                seen.update(np.unique(numbers)[: max(0, 2 * _MOST_CODES - len(seen))].tolist())
        if cells.dtype == object:
            self.columns = len(set.union(*self._seen) - {None})

    def tell_the_label(self) -> bool:
        """By a threshold, by being missing, or by values that recur and never go with both."""
        good, positive = self._seen[:2]
        (good_low, good_high), (low, high) = self._ranges
        if np.isfinite(self._ranges).all() and (good_high < low or high < good_low):
            return True
        few = max(2, self._rows // _ROWS_A_VALUE)
        if np.isfinite(self._ranges).any():  # then only the first values were kept
            few = min(few, _MOST_CODES)
        return good.isdisjoint(positive) and ({None} in (good, positive) or len(good) + len(positive) <= few)
