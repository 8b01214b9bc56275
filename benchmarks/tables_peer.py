"""What a skilled team builds for a table in a few weeks: exact aggregates, and LightGBM.

A row sees the rows above it in the table, and the labels that came strictly before its time.
"""

from collections.abc import Iterator
from itertools import combinations, pairwise, permutations, product

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.tables_data import DAY, HOUR, Table

SETTINGS = {
    "objective": "binary",
    "num_leaves": 24,
    "learning_rate": 0.07,
    "lambda_l2": 20,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "cat_smooth": 30,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
TREES, REFITS, FEW_VALUES = 150, 12, 120
WINDOWS = (HOUR, DAY, 7 * DAY, 30 * DAY, np.inf)


class Log:
    """Events sorted by key and then by time, for range queries. `asked` are the keys that look into it."""

    def __init__(self, keys: np.ndarray, times: np.ndarray, asked: np.ndarray, now: np.ndarray) -> None:
        self.order = np.lexsort((times, keys))
        self.times, self.now, self.is_missing = times[self.order], now, asked < 0
        self._moments = np.sort(times)
        self._axis = keys[self.order] * (len(times) + 1) + np.searchsorted(self._moments, self.times)
        self._bases = asked * (len(times) + 1)
        self.first, self.stop = self.since(np.inf), self.since(0)

    def since(self, window: float) -> np.ndarray:
        """For each row, the place of its key's first event in the window."""
        return np.searchsorted(self._axis, self._bases + np.searchsorted(self._moments, self.now - window))

    def sums(self, values: np.ndarray, first: np.ndarray) -> np.ndarray:
        totals = np.append(0, np.cumsum(values[self.order]))
        return self.known(totals[self.stop] - totals[first])

    def count(self, first: np.ndarray) -> np.ndarray:
        return self.known(self.stop - first)

    def age(self, place: np.ndarray) -> np.ndarray:
        return self.pick(self.now - self.times[place.clip(0, len(self.times) - 1)])

    def pick(self, values: np.ndarray) -> np.ndarray:
        """NaN where the key has had no event."""
        return self.known(np.where(self.stop > self.first, values, np.nan))

    def known(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.is_missing, np.nan, values)


class Columns:
    def __init__(self, table: Table) -> None:
        self.frame, self.kinds = table.rows, table.kinds
        self.now, self.told, self.bad = (self.frame[c].to_numpy(float) for c in ("time", "label_time", "bad"))
        self.everyone = np.zeros(len(self.now), int)
        labels = self.labels(self.everyone)
        self.rate = (labels.sums(self.bad, labels.first) + 0.5) / (labels.count(labels.first) + 1)
        self.entities, self.codes = list(self.kinds["entities"]), {}
        for column, of_type in self.kinds["entities"].items():
            alike = [other for other in self.entities if self.kinds["entities"][other] == of_type]
            codes = pd.factorize(pd.concat([self.frame[other] for other in alike]))[0]
            self.codes[column] = codes.reshape(len(alike), -1)[alike.index(column)]
        for column in (*self.of("categories"), *self.of("dates")):
            self.codes[column] = pd.factorize(self.frame[column])[0]

    def of(self, kind: str) -> list[str]:
        return self.kinds.get(kind, [])

    def rows(self, keys: np.ndarray, asked: np.ndarray | None = None) -> Log:
        asked = keys if asked is None else asked
        log, places = Log(keys, self.now, asked, self.now), np.arange(len(keys))
        log.stop = Log(keys, places, asked, places).stop  # rows of one time count in their order
        return log

    def labels(self, keys: np.ndarray, asked: np.ndarray | None = None) -> Log:
        return Log(keys, self.told, keys if asked is None else asked, self.now)

    def share(self, labels: Log, first: np.ndarray) -> np.ndarray:
        return (labels.sums(self.bad, first) + self.rate) / (labels.count(first) + 1)

    def categoricals(self) -> list[np.ndarray]:
        few = [column for column in self.entities if self.frame[column].nunique() <= FEW_VALUES]
        return [self.codes[column] for column in (*self.of("categories"), *few)]

    def numeric(self) -> Iterator[np.ndarray]:
        yield from (self.frame[column].to_numpy(float) for column in self.of("numbers"))
        yield from (self.now % DAY // HOUR, self.now // DAY % 7)
        for date in (self.frame[column].to_numpy(float) for column in self.of("dates")):
            yield from (date // DAY % 7, date - self.now)
        labels = self.labels(self.everyone)
        yield from (self.share(labels, labels.since(window)) for window in WINDOWS[:3])
        for column in self.entities:
            yield from self._of_entity(self.codes[column])
        for labels in (self.labels(self.codes[column]) for column in self.of("categories")):
            yield from (self.share(labels, labels.since(window)) for window in (7 * DAY, np.inf))
            yield labels.count(labels.first)
        partners = (*self.of("categories")[:4], *self.of("dates"))
        for a, b in (*combinations(self.entities, 2), *product(self.entities[:2], partners)):
            yield from self._of_pair(self.codes[a], self.codes[b], is_mutual=b in self.entities)
        for a, b in permutations(self.entities, 2):
            if self.kinds["entities"][a] == self.kinds["entities"][b]:
                yield from self._in_brief(self.codes[b], self.codes[a])
                yield from self._turned_round(self.codes[a], self.codes[b]) if a < b else ()

    def _of_entity(self, keys: np.ndarray) -> Iterator[np.ndarray]:
        rows, labels = self.rows(keys), self.labels(keys)
        for window in WINDOWS:
            yield from (rows.count(rows.since(window)), self.share(labels, labels.since(window)))
        yield from (rows.age(rows.first), rows.age(rows.stop - 1))
        yield from (self.share(labels, np.maximum(labels.first, labels.stop - last)) for last in (1, 3, 10))
        yield from (labels.count(labels.first), rows.count(rows.first) - labels.count(labels.first))
        reports = Log(keys[self.bad > 0], self.told[self.bad > 0], keys, self.now)
        yield reports.age(reports.stop - 1)
        for values in (self.frame[column].to_numpy(float) for column in self.of("numbers")[:3]):
            filled, has = np.nan_to_num(values), ~np.isnan(values)
            for first in map(rows.since, (DAY, 30 * DAY, np.inf)):
                yield (mean := rows.sums(filled, first) / rows.sums(has, first))
                yield values / mean
            variance = rows.sums(filled**2, rows.first) / rows.sums(has, rows.first) - mean**2
            yield (values - mean) / np.sqrt(variance)
            yield rows.pick(values - values[rows.order][rows.stop - 1])

    def _of_pair(self, a: np.ndarray, b: np.ndarray, is_mutual: bool) -> Iterator[np.ndarray]:
        keys = np.where((a < 0) | (b < 0), -1, pd.factorize(a * (b.max() + 1) + b)[0])
        yield from self._in_brief(keys, keys)
        is_new = ~pd.Series(keys).duplicated().to_numpy() & (keys >= 0)
        for rows in map(self.rows, (a, b)[: 1 + is_mutual]):
            yield rows.sums(is_new, rows.first)

    def _turned_round(self, a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
        size = max(a.max(), b.max()) + 1
        keys, turned = pd.factorize(np.append(a * size + b, b * size + a))[0].reshape(2, -1)
        yield from self._in_brief(keys, np.where((a < 0) | (b < 0), -1, turned))

    def _in_brief(self, keys: np.ndarray, asked: np.ndarray) -> Iterator[np.ndarray]:
        rows, labels = self.rows(keys, asked), self.labels(keys, asked)
        for window in (DAY, np.inf):
            yield from (rows.count(rows.since(window)), self.share(labels, labels.since(window)))
        yield rows.age(rows.stop - 1)


def inputs_of(table: Table) -> tuple[np.ndarray, int]:
    """The columns, and how many of the first are categorical."""
    columns = Columns(table)
    with np.errstate(all="ignore"):
        categoricals = columns.categoricals()
        found = [column.astype(np.float32) for column in (*categoricals, *columns.numeric())]
    return np.column_stack(found), len(categoricals)


def scores_of(table: Table) -> np.ndarray:
    """Of the rows after the warm-up, with refits at even steps on all rows whose labels have come."""
    inputs, categoricals = inputs_of(table)
    now, told, bad = (table.rows[column].to_numpy() for column in ("time", "label_time", "bad"))
    scores = []
    for start, stop in pairwise(np.linspace(table.first_scored, len(inputs), REFITS + 1).astype(int)):
        known = np.maximum(told, now + table.mature) < now[start]
        examples = lightgbm.Dataset(inputs[known], bad[known], categorical_feature=[*range(categoricals)])
        scores.append(lightgbm.train(SETTINGS, examples, TREES).predict(inputs[start:stop], num_threads=1))
    return np.concatenate(scores)
