"""Columns that give the label away, and so were hardly known at their row's time."""

from collections import Counter
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.errors import brief
from sapflow.tables import words
from sapflow_protocols.backtesting.checks import Truth
from sapflow_protocols.backtesting.reading.columns import VALUE
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.spool import is_filled

_MOST_CODES, _MOST_VALUES, _ROWS_A_VALUE = 50, 65_536, 10
_NEARLY_ALL, _PURE, _LEAST_POSITIVES = 0.98, 0.95, 10
_OUTCOMES = frozenset({"fraud", "fraudulent", "laundering", "chargeback", "chargebacks", "disputed"})
_OF_THE_PAST = frozenset({"prior", "past", "previous", "prev", "before", "history", "score", "risk"})


def leaks_in(rows: Rows, truth: Truth) -> dict[str, str]:
    """What gives the label away, and how. The value counts, since the reviews go by it."""
    values = [
        c for c in rows.table.with_use(VALUE) if c.name not in (feature.name for feature in rows.features)
    ]
    tallies = {column.key: Tally() for column in (*rows.features, *values, *rows.entities)}
    for part in rows.parts:
        truths = truth.of(part)
        for column in (*rows.features, *values):
            tallies[column.key].add(
                part[column.key] - part["time"] if column.kind == "dates" else part[column.key], truths
            )
        for column in rows.entities:
            tallies[column.key].add(np.where(is_filled(part[column.key]), "any", None), truths)  # type: ignore[call-overload]
    signs = {
        f"The {c.use} {brief(c.name)}": tallies[c.key].sign() or by_title(c.name)
        for c in (*rows.features, *values)
    }
    signs |= {f"Whether a row has the entity {brief(c.name)}": tallies[c.key].sign() for c in rows.entities}
    return {what: sign for what, sign in signs.items() if sign}


def warnings_of(rows: Rows, leaks: dict[str, str]) -> list[str]:
    """Of those, and of empty columns."""
    return [
        f"The column {brief(c.name)} is empty." for c in (*rows.entities, *rows.features) if c.missing == 1
    ] + [
        f"{what} {sign}, and looks like a leak. If it was not known at the row's time, leave it out:"
        " the figures are too good to be true."
        for what, sign in leaks.items()
    ]


def by_title(title: str) -> str:
    parts = set(words.parts(title))
    return "is titled like the label" * bool(parts & _OUTCOMES and not parts & _OF_THE_PAST)


class Tally:
    """How often a column has had each value in the good rows, and in the positive ones."""

    def __init__(self) -> None:
        self._counts: list[Counter[Any]] = [Counter(), Counter()]
        self._is_numeric = False

    def add(self, cells: Array, truths: Array) -> None:
        if cells.dtype != object:  # twelve binary digits bound the number of values
            self._is_numeric, (fraction, exponent) = True, np.frexp(cells)
            cells = np.ldexp(np.floor(fraction * 4096), exponent - 12).astype(object)
            cells[np.isnan(fraction)] = None
        for truth, counts in enumerate(self._counts):
            own = cells[truths == truth].tolist()
            is_full = len(counts) > _MOST_VALUES and not self._is_numeric
            counts.update(
                (cell if cell in counts or cell is None else "" for cell in own) if is_full else own
            )

    def sign(self) -> str:
        """How the column gives the label away: by a threshold, by being there, or by some of its values."""
        values = list(self._counts[0].keys() | self._counts[1].keys())
        values.sort(key=lambda value: (value is None, value if self._is_numeric and value is not None else 0))
        counts = np.array([[each[value] for each in self._counts] for value in values]).reshape(-1, 2)
        (goods, positives), filled = counts.sum(axis=0), counts[: len(values) - (None in values)]
        if not goods or not positives:
            return ""
        groupings = [np.array([filled.sum(axis=0), counts[len(filled) :].sum(axis=0)])]
        few = min(_MOST_CODES if self._is_numeric else _MOST_VALUES, (goods + positives) // _ROWS_A_VALUE)
        if len(values) <= max(2, few):
            groupings.append(counts)
        best = 0.0
        if self._is_numeric and filled[:, 0].any() and 2 * filled[:, 1].sum() >= positives:
            sums = np.concatenate([filled.cumsum(axis=0)[:-1], filled[::-1].cumsum(axis=0)[:-1]])
            best = (2 * sums[:, 1] / (sums.sum(axis=1) + filled[:, 1].sum())).max(initial=0)  # F1
        if best == 1 or any(not groups.all(axis=1).any() for groups in groupings):
            return "predicts the label perfectly"
        pure = [
            g[(g[:, 1] >= _PURE * g.sum(axis=1)) & (g[:, 1] >= _LEAST_POSITIVES), 1].sum() for g in groupings
        ]
        is_telling = (
            best >= _NEARLY_ALL or 2 * max(pure) >= positives
        ) and _LEAST_POSITIVES <= positives < goods
        return "picks out most positive rows and hardly any other" * bool(is_telling)
