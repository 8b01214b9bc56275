"""Data, peers and timing that the benchmarks share."""

import os
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:  # imported where they are used, so that they are not in a measure of memory
    import pandas as pd
    from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent
SAMPLES, IMAGES = ROOT / "replay_logs", ROOT / "docs" / "images"
PAGE = ROOT / "docs" / "benchmarks" / "tables.md"
SECTION = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)
GRAPHS = ("cora", "citeseer", "pubmed", "polblogs", "lastfm-asia", "twitch-engb", "chameleon-filtered")
SIGNED = ("bitcoin-otc", "wiki-rfa", "slashdot")


class LabelledGraph(NamedTuple):
    """Edges (m, 2) over the vertices 0..n-1, and each vertex's class as 0..K-1."""

    edges: np.ndarray
    labels: np.ndarray

    def adjacency(self) -> "sparse.csr_matrix":
        from scipy import sparse

        n = len(self.labels)
        half = sparse.csr_matrix((np.ones(len(self.edges)), tuple(self.edges.T)), shape=(n, n))
        return (half + half.T).tocsr()


def data_folder(name: str) -> Path:
    if "SAPFLOW_DATA" not in os.environ:
        raise SystemExit("Set SAPFLOW_DATA to the folder of public data sets: see docs/benchmarks/data.md")
    return Path(os.environ["SAPFLOW_DATA"]) / name


def public_graph(name: str) -> LabelledGraph:
    """Vertices are numbered in the order of the labels file, which features.npz follows too."""
    import pandas as pd

    labels = pd.read_csv(data_folder(name) / "labels.csv.gz")
    edges = pd.read_csv(data_folder(name) / "edges.csv.gz")
    index = pd.Index(labels["vertex"])
    pairs = np.column_stack([index.get_indexer(edges["source"]), index.get_indexer(edges["target"])])
    return LabelledGraph(pairs, pd.factorize(labels["label"], sort=True)[0])


def public_ratings(name: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_csv(data_folder(name) / "ratings.csv.gz")


def random_graph(n: int, m: int, classes: int = 2, seed: int = 0) -> LabelledGraph:
    """About m random links, of which four in five are drawn inside a class."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, n, (2, m))
    b = np.where(rng.random(m) < 0.8, (b - b % classes + a % classes) % n, b)
    codes = np.unique((np.minimum(a, b) * n + np.maximum(a, b))[a != b])
    return LabelledGraph(np.column_stack(np.divmod(rng.permutation(codes), n)), np.arange(n) % classes)


def seconds(
    work: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def refit_seconds(graph: LabelledGraph, share: float = 0.05, repeats: int = 5) -> float:
    """One fit of scikit-network's DiffusionClassifier, with this share of the labels known."""
    from sknetwork.classification import DiffusionClassifier

    adjacency = graph.adjacency()
    known = np.where(np.random.default_rng(0).random(len(graph.labels)) < share, graph.labels, -1)
    return seconds(lambda: DiffusionClassifier().fit(adjacency, known), repeats)


def peak_gigabytes() -> float:
    """This process's peak resident memory. That of `getrusage` would be at least its parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def mean_and_error(values: Sequence[float], digits: int = 2) -> str:
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.fmean(values):.{digits}f} ± {error:.{digits}f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|" + "|".join(map(str, row)) + "|")
    print()
