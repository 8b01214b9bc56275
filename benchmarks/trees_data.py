"""The graphs and tables of the `trees` benchmark, and the order in which their labels come."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.common import data_folder, public_ratings

DAY = 86_400.0
BAD = {"tolokers": "banned", "minesweeper": "mine", "yelpchi": "spam"}
GRAPHS = (*BAD, "chameleon-filtered")
SPLIT_GRAPHS = ("tolokers", "minesweeper")
NIGHTLY = "cards-nightly"
TABLES = ("cards", "bitcoin-otc", NIGHTLY)
NOISY = ("cards-noisy", "tolokers-noisy", "minesweeper-noisy")
TABLE_NOISE, GRAPH_NOISE = 8, 80
UNEVEN = {"cards-early": (14, 1, 14), "cards-late": (1, 3, 14)}
"""In days: the delay of a good row's label, and the least and the most of a fraud's."""


class Graph(NamedTuple):
    """Edges (m, 2) over positions in `names`. The first vertices have `labels` and rows of `features`.

    Of two classes, 1 is the bad one.
    """

    names: list[int | str]
    edges: np.ndarray
    labels: np.ndarray
    features: sparse.csr_matrix

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def order(self, seed: int) -> np.ndarray:
        """Not NumPy's seed 0, which puts minesweeper's mines in the first half."""
        return np.random.default_rng(seed + 1).permutation(len(self.labels))


class Table(NamedTuple):
    """Rows in time order. Each names an entity in every role, and gets its label, 1 for bad, at `known`.

    All the entities are of one `type`, or else each of its role's.
    """

    times: np.ndarray
    entities: dict[str, np.ndarray]
    features: dict[str, np.ndarray]
    labels: np.ndarray
    known: np.ndarray
    warm_up: float
    type: str | None = None

    @property
    def first_scored(self) -> int:
        return int(np.searchsorted(self.times, self.times[0] + self.warm_up))


@cache
def graph_named(name: str) -> Graph:
    if name in NOISY:
        graph = graph_named(name.removesuffix("-noisy"))
        noise = np.random.default_rng(5).normal(size=(len(graph.labels), GRAPH_NOISE))
        return graph._replace(features=sparse.hstack([noise, graph.features], "csr"))
    folder = data_folder(name)
    labelled, edges = pd.read_csv(folder / "labels.csv.gz"), pd.read_csv(folder / "edges.csv.gz")
    names = pd.Index(pd.concat([labelled["vertex"], edges["source"], edges["target"]]).unique())
    pairs = np.column_stack([names.get_indexer(edges["source"]), names.get_indexer(edges["target"])])
    labels = labelled["label"] == BAD[name] if name in BAD else pd.factorize(labelled["label"], sort=True)[0]
    features = sparse.load_npz(folder / "features.npz").tocsr()
    if features.shape[0] != len(labels):
        raise SystemExit(f"{name} has {len(labels)} labels, but {features.shape[0]} rows of features")
    return Graph(names.tolist(), pairs, np.asarray(labels, int), features)


def split_of(name: str, number: int) -> tuple[np.ndarray, np.ndarray]:
    """The training and test vertices of one of the publishers' splits."""
    with np.load(data_folder(name) / "splits.npz") as masks:
        return np.flatnonzero(masks["train"][number]), np.flatnonzero(masks["test"][number])


@cache
def table_named(name: str) -> Table:
    if name == "bitcoin-otc":
        return _ratings()
    table = _payments()
    if name in UNEVEN:
        good, *bad = UNEVEN[name]
        delays = np.where(table.labels, np.random.default_rng(1).uniform(*bad, len(table.times)), good)
        return table._replace(known=table.times + DAY * delays)
    if name in NOISY:
        noise = np.random.default_rng(5).normal(size=(TABLE_NOISE, len(table.times)))
        return table._replace(features={f"noise{i}": each for i, each in enumerate(noise)} | table.features)
    return table._replace(known=np.ceil(table.known / DAY) * DAY) if name == NIGHTLY else table


def _payments() -> Table:
    rows = pd.read_csv(data_folder("cards") / "transactions.csv.gz", parse_dates=["time"])
    times = (rows["time"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    entities = {role: rows[role].to_numpy() for role in ("card", "terminal")}
    features, labels = {"amount": rows["amount"].to_numpy()}, rows["fraud"].to_numpy()
    return Table(times, entities, features, labels, known=times + 7 * DAY, warm_up=28 * DAY)


def _ratings() -> Table:
    rows = public_ratings("bitcoin-otc")
    times, labels = rows["time"].to_numpy(), (rows["rating"] < 0).to_numpy(int)
    entities = {"rater": rows["source"].to_numpy(), "rated": rows["target"].to_numpy()}
    return Table(times, entities, {}, labels, known=times + 3 * DAY, warm_up=365 * DAY, type="trader")
