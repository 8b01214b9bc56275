"""The peer of the `trees` benchmark: LightGBM on aggregates that are built by hand.

Each function that answers returns a row of class probabilities for each vertex or row that is scored.
"""

import itertools
from collections.abc import Iterator

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

from benchmarks.trees_data import DAY, Graph, Table

SETTINGS = {
    "num_leaves": 15,
    "learning_rate": 0.1,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
    "max_bin": 255,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
ROUNDS = 100
MOST_FEATURES, COMPONENTS = 100, 48
GROWTH = 1.25
WINDOWS = (DAY, 7 * DAY, 30 * DAY)
REFITS = 9


def fit_and_answer(inputs: np.ndarray, labels: np.ndarray, asked: np.ndarray, classes: int) -> np.ndarray:
    goal = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    model = lightgbm.train(SETTINGS | goal, lightgbm.Dataset(inputs, labels), ROUNDS)
    answers = model.predict(asked, num_threads=1)
    return np.column_stack([1 - answers, answers]) if classes == 2 else answers


class Aggregates:
    """A graph's columns. Where names have types, the neighbours of each type get columns of their own."""

    def __init__(self, graph: Graph) -> None:
        n = len(graph.names)
        half = sparse.csr_matrix((np.ones(len(graph.edges)), tuple(graph.edges.T)), shape=(n, n))
        adjacency = (half + half.T).tocsr()
        types = np.array([str(name).rpartition(":")[0] for name in graph.names])
        by_type = [(adjacency @ sparse.diags((types == kind) * 1.0)).tocsr() for kind in np.unique(types)]
        by_type = [links for links in by_type if links[: len(graph.labels)].count_nonzero()]
        self.fixed = _fixed_columns(graph, adjacency, by_type)
        self._neighbours = [np.split(links.indices, links.indptr[1:-1]) for links in by_type]
        self._all_neighbours = np.split(adjacency.indices, adjacency.indptr[1:-1])
        self._labels = graph.labels
        self._counts = np.zeros((n, graph.classes))
        self._totals = np.ones(graph.classes)

    def count_label(self, vertex: int, step: int = 1) -> None:
        self._counts[self._all_neighbours[vertex], self._labels[vertex]] += step
        self._totals[self._labels[vertex]] += step

    def row(self, vertex: int) -> np.ndarray:
        """The vertex's columns, by the labels counted so far. Shares are smoothed towards the classes'."""
        prior, own = self._totals / self._totals.sum(), self._counts[vertex]
        parts = [self.fixed[vertex], own, (own + prior) / (own.sum() + 1)]
        for neighbours in self._neighbours:
            theirs = self._counts[neighbours[vertex]]
            shares = (theirs + prior) / (theirs.sum(axis=1, keepdims=True) + 1)
            parts.append(shares.mean(axis=0) if len(shares) else prior)
        return np.concatenate(parts)


def _fixed_columns(
    graph: Graph, adjacency: sparse.csr_matrix, by_type: list[sparse.csr_matrix]
) -> np.ndarray:
    if graph.features.shape[1] > MOST_FEATURES:
        features = TruncatedSVD(COMPONENTS, random_state=0).fit_transform(graph.features)
    else:
        features = graph.features.toarray()
    features = np.pad(features, ((0, len(graph.names) - len(features)), (0, 0)))
    own = np.column_stack([features, np.log1p(adjacency.getnnz(axis=1))])
    near = _means(adjacency, own)
    return np.hstack([own, *(_means(links, values) for links in by_type for values in (own, near))])


def _means(links: sparse.csr_matrix, values: np.ndarray) -> np.ndarray:
    return links @ values / np.maximum(links.getnnz(axis=1), 1)[:, None]


def on_graph(graph: Graph, order: np.ndarray) -> np.ndarray:
    """Answer for the second half of the order, with a refit whenever the labels have grown by a quarter."""
    aggregates, rows = Aggregates(graph), []
    for vertex in order.tolist():
        rows.append(aggregates.row(vertex))
        aggregates.count_label(vertex)
    inputs, labels = np.array(rows), graph.labels[order]
    answers, start = [], len(order) // 2
    while start < len(order):
        stop = int(start * GROWTH)
        answers.append(fit_and_answer(inputs[:start], labels[:start], inputs[start:stop], graph.classes))
        start = stop
    return np.vstack(answers)


def on_split(graph: Graph, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """A training vertex's columns leave its own label out."""
    aggregates, rows = Aggregates(graph), []
    for vertex in train.tolist():
        aggregates.count_label(vertex)
    for vertex in train.tolist():
        aggregates.count_label(vertex, -1)
        rows.append(aggregates.row(vertex))
        aggregates.count_label(vertex)
    asked = np.array([aggregates.row(vertex) for vertex in test.tolist()])
    return fit_and_answer(np.array(rows), graph.labels[train], asked, graph.classes)


def on_table(table: Table) -> np.ndarray:
    """Answer for the rows after the warm-up, with refits at even steps on the rows that have matured."""
    delays = table.known - table.times
    lag = delays[table.labels == 1].mean() - delays[table.labels == 0].mean()
    is_uneven = abs(lag) > DAY
    mature = table._replace(known=table.times + delays.max()) if is_uneven else table
    columns = [*table.features.values()]
    for names in table.entities.values():
        columns += _entity_columns(mature, names)
        if is_uneven:
            columns += _report_columns(table, names, frauds_first=lag < 0)
    inputs, answers = np.column_stack(columns), []
    steps = np.linspace(table.first_scored, len(inputs), REFITS + 1).astype(int)
    for start, stop in itertools.pairwise(steps):
        known = mature.known <= table.times[start]
        answers.append(fit_and_answer(inputs[known], table.labels[known], inputs[start:stop], 2))
    return np.vstack(answers)


def _shifts(table: Table, names: np.ndarray) -> np.ndarray:
    """These lay the entities' histories end to end on one axis, so far apart that no window spans two."""
    return pd.factorize(names)[0] * (table.known.max() - table.times[0] + 2 * max(WINDOWS)) - table.times[0]


def _label_counts(table: Table, names: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each window and row, the labels that have come for its entity, and the bad ones among them."""
    shift = _shifts(table, names)
    now, arrival = table.times + shift, np.argsort(table.known + shift, kind="stable")
    known, bad = (table.known + shift)[arrival], np.append(0, np.cumsum(table.labels[arrival]))
    for window in WINDOWS:
        first, stop = np.searchsorted(known, [now - window, now], "right")
        yield stop - first, bad[stop] - bad[first]


def _report_columns(table: Table, names: np.ndarray, frauds_first: bool) -> Iterator[np.ndarray]:
    """The labels as they come. Where frauds come first their share misleads, and only their count is used."""
    for count, bad in _label_counts(table, names):
        yield from [bad] if frauds_first else [count, bad / np.maximum(count, 1)]


def _entity_columns(table: Table, names: np.ndarray) -> Iterator[np.ndarray]:
    """For each row and window, its entity's earlier rows, and the labels that have come for them."""
    now = table.times + _shifts(table, names)
    order = np.argsort(now, kind="stable")
    place = np.argsort(order)
    for window, (count, bad) in zip(WINDOWS, _label_counts(table, names), strict=True):
        yield count
        yield bad / np.maximum(count, 1)
        first, stop = np.searchsorted(now[order], now - window, "right"), place
        yield stop - first
        if (amounts := table.features.get("amount")) is not None:
            spent = np.append(0, np.cumsum(amounts[order]))
            mean = (spent[stop] - spent[first]) / np.where(stop > first, stop - first, np.nan)
            yield mean
            if window == max(WINDOWS):
                yield amounts / np.maximum(mean, 0.01)
