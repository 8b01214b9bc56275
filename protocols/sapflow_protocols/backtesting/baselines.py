"""What a team would try first: the entities' past bad share, and a model of a row's own features.

Both hear of a label, and assume one, when the engine does. Neither depends on where the parts are cut.
"""

import math

import numpy as np

from sapflow.compiled import Array, kernel
from sapflow.events.times import seconds_of
from sapflow_protocols.backtesting.checks import Truth, start_of
from sapflow_protocols.backtesting.classifier import Classifier
from sapflow_protocols.backtesting.delay_queue import DelayQueue
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.spool import Part, is_filled, joined, selected

_PRIOR_ROWS, _RECENT = 1, "7d"
_CATEGORY_PRIOR_ROWS = 10
_MOST_OF_A_CLASS, _GROWTH = 12_000, 1.2
_LARGEST = float(np.finfo(np.float32).max)


def windows_of(plan: Plan) -> list[str | None]:
    """A share may do better over all the labels that are kept, or over the recent ones. Both are tried."""
    kept = plan.options.keep_labels
    return [kept, *[_RECENT] * (seconds_of(kept) > seconds_of(_RECENT))]


class _Labels:
    """What the engine is told or assumes."""

    def __init__(self, rows: Rows, plan: Plan, truth: Truth) -> None:
        self._truth, self._wait, self.last = truth, seconds_of(plan.options.assume_after), rows.last

    def of(self, part: Part) -> Part:
        """Each label's `row` in the part and its `truth`, which holds from when it is `due` to its `end`."""
        rows, known = np.arange(len(part["time"])), np.where(np.isnan(part["known"]), math.inf, part["known"])
        waited = part["time"] + self._wait
        assumed = {
            "row": rows,
            "truth": np.full(len(rows), self._truth.by_label[-1]),
            "due": np.where(waited < known, np.nextafter(waited, -math.inf), math.inf),  # before that instant
            "end": known,
        }
        told = {"row": rows, "truth": self._truth.of(part), "due": known, "end": np.full(len(rows), math.inf)}
        both = {key: np.column_stack([assumed[key], told[key]]).ravel() for key in told}
        return selected(both, both["due"] < self.last)


class _Tally:
    """How many labels each key has, and how many positive ones. A key with none takes no room."""

    def __init__(self) -> None:
        self._keys, self._counts = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)

    def run(self, keys: Array, steps: Array, asked: Array, passed: Array) -> Array:
        """Add the `steps` to their `keys`. Returns each asked key's counts after the first `passed` steps."""
        distinct, codes = np.unique(np.concatenate([keys, asked]), return_inverse=True)
        places = np.searchsorted(self._keys, distinct)
        is_old = places < np.searchsorted(self._keys, distinct, "right")
        counts, found = np.zeros((len(distinct), 2), np.int64), np.zeros((len(asked), 2), np.int64)
        counts[is_old] = self._counts[places[is_old]]
        _count(counts, codes, steps, passed, found)
        self._counts[places[is_old]] = counts[is_old]
        if (is_new := ~is_old & (counts[:, 0] > 0)).any():
            self._keys = np.insert(self._keys, places[is_new], distinct[is_new])
            self._counts = np.insert(self._counts, places[is_new], counts[is_new], axis=0)
        if not counts[is_old, 0].all():
            kept = np.flatnonzero(self._counts[:, 0])
            self._keys, self._counts = self._keys[kept], self._counts.take(kept, axis=0)
        return found


@kernel
def _count(counts: Array, codes: Array, steps: Array, passed: Array, found: Array) -> None:
    row = 0
    for step in range(len(steps) + 1):
        while row < len(passed) and passed[row] == step:
            for i in range(2):
                found[row, i] = counts[codes[len(steps) + row], i]
            row += 1
        if step < len(steps):
            for i in range(2):
                counts[codes[step], i] += steps[step, i]


class _Shares:
    """For each of some columns, the share of positive labels that a row's value has had there."""

    def __init__(self, labels: _Labels, columns: int, keep: str | None, prior_rows: int) -> None:
        self._labels, self._keep, self._prior_rows = labels, seconds_of(keep), prior_rows
        self._queue, self._tallies = DelayQueue(), [_Tally() for _ in range(columns)]
        self._totals = np.zeros((1, 2), np.int64)

    def of(self, part: Part, keys: Array) -> tuple[Array, Array]:
        """`keys` has the values as integers. Returns each row's share of all labels, and its values'."""
        labels = self._labels.of(part)
        steps = np.column_stack([np.ones(len(labels["row"]), np.int8), labels["truth"]])
        start = {"due": labels["due"], "keys": keys[labels["row"]], "steps": steps}
        end = start | {"due": np.minimum(labels["end"], labels["due"] + self._keep), "steps": -steps}
        added = joined([start, selected(end, end["due"] < self._labels.last)])
        due = self._queue.exchange(added, part["time"][-1])
        passed = np.searchsorted(due["due"], part["time"])
        self._totals = np.concatenate([self._totals[-1:], due["steps"]]).cumsum(axis=0)
        rates = self._totals[passed, 1] / np.maximum(1, self._totals[passed, 0])
        shares = np.zeros(keys.shape)
        for column, tally in enumerate(self._tallies):
            seen, bad = tally.run(due["keys"][:, column], due["steps"], keys[:, column], passed).T
            shares[:, column] = (bad + self._prior_rows * rates) / (seen + self._prior_rows)
        return rates, shares


class PastShare:
    """Scores a row by the highest share of positive labels that one of its entities has had in that role.

    It forgets a label after `keep`.
    """

    def __init__(self, rows: Rows, plan: Plan, truth: Truth, keep: str | None) -> None:
        self._keys = [entity.key for entity in rows.entities]
        self._shares = _Shares(_Labels(rows, plan, truth), len(self._keys), keep, _PRIOR_ROWS)

    def scores(self, part: Part) -> Array:
        names = np.array([part[key] for key in self._keys], object)
        names = names.reshape(len(self._keys), len(part["time"])).T
        hashes = np.fromiter(map(hash, names.ravel().tolist()), np.int64).reshape(names.shape)
        rates, shares = self._shares.of(part, hashes)
        is_linked = is_filled(names)
        return np.where(is_linked.any(axis=1), (shares * is_linked).max(axis=1, initial=0), rates)


class FeaturesAlone:
    """A `Classifier` on a row's own features, refitted when the labels have grown by `_GROWTH`.

    A category gives two inputs: its number, and how its past share stood to that of all rows at the row's
    time. The rows of the warm-up get no score.
    """

    def __init__(self, rows: Rows, plan: Plan, truth: Truth) -> None:
        self._labels, self._start = _Labels(rows, plan, truth), start_of(rows, plan)
        kinds = {column.key: column.kind for column in sorted(rows.features, key=lambda column: column.name)}
        self._numbers = {key: kind for key, kind in kinds.items() if kind in ("numbers", "dates")}
        self._codes = {key: dict[str | None, int]() for key in kinds if key not in self._numbers}
        self._shares = _Shares(self._labels, len(self._codes), plan.options.keep_labels, _CATEGORY_PRIOR_ROWS)
        self._queue, self._examples = DelayQueue(), _Examples(plan.options.assume is not None)
        self._model: Classifier | None = None
        self._next_fit = 1

    def scores(self, part: Part) -> Array:
        inputs, labels, times = self._inputs(part), self._labels.of(part), part["time"]
        added = selected({"inputs": inputs, "number": part["number"], "time": times}, labels["row"])
        due = self._queue.exchange(added | {key: labels[key] for key in ("due", "truth")}, times[-1])
        passed, heard = np.searchsorted(due["due"], times), self._examples.heard
        scores, row, taken = np.zeros(len(times)), np.searchsorted(times, self._start), 0
        while row < len(times):
            if heard + passed[row] >= self._next_fit:
                self._examples.add(selected(due, slice(taken, taken := passed[row])))
                self._model = Classifier(*self._examples.weighted())
                self._next_fit = math.ceil(self._examples.heard * _GROWTH)
            stop = np.searchsorted(passed, self._next_fit - heard)
            if self._model:
                scores[row:stop] = self._model.chances(inputs[row:stop])
            row = stop
        self._examples.add(selected(due, slice(taken, None)))
        return scores

    def _inputs(self, part: Part) -> Array:
        columns = [
            part["time"] - part[key] if kind == "dates" else part[key].clip(-_LARGEST, _LARGEST)
            for key, kind in self._numbers.items()
        ]
        if self._codes:
            codes = np.column_stack([self._coded(part[key], seen) for key, seen in self._codes.items()])
            rates, shares = self._shares.of(part, codes)
            lifts = np.divide(shares.T, rates, np.ones(shares.T.shape), where=rates > 0)
            columns += [codes, np.log(lifts.T)]
        return np.column_stack(columns).astype(np.float32, order="C")

    @staticmethod
    def _coded(texts: Array, seen: dict[str | None, int]) -> list[int]:
        return [seen.setdefault(text, len(seen)) for text in texts.tolist()]


class _Examples:
    """An even sample of each class's labels so far, oldest first."""

    def __init__(self, may_be_replaced: bool) -> None:
        self._may_be_replaced, self._counts = may_be_replaced, np.zeros(2, np.int64)
        self._kept: list[Part] = []

    @property
    def heard(self) -> int:
        return int(self._counts.sum())

    def add(self, labels: Part) -> None:
        is_bad = labels["truth"] == 1
        ranks = np.where(is_bad, is_bad.cumsum(), (~is_bad).cumsum()) + self._counts[labels["truth"]]
        self._counts += np.bincount(labels["truth"], minlength=2)
        kept = joined([*self._kept, labels | {"rank": ranks}])
        stays = kept["rank"] % self._strides()[kept["truth"]] == 0
        if self._may_be_replaced:  # a row's own label takes the place of the one that was assumed
            order = np.argsort(kept["number"], kind="stable")
            stays[order[:-1][np.diff(kept["number"][order]) == 0]] = False
        self._kept = [selected(kept, np.flatnonzero(stays))]

    def weighted(self) -> tuple[Array, Array, Array, Array]:
        """Their inputs, truths and rows' times, and how many labels each stands for."""
        (kept,) = self._kept
        return kept["inputs"], kept["truth"], kept["time"], self._strides()[kept["truth"]].astype(float)

    def _strides(self) -> Array:
        return np.array([1 << (count // _MOST_OF_A_CLASS).bit_length() for count in self._counts.tolist()])
