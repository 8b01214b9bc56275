"""Reading speed against pandas, and `sapflow predict` against other libraries' classifiers."""

import argparse
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from networkx.algorithms import node_classification
from sknetwork import classification

from benchmarks.common import GRAPHS, LabelledGraph, mean_and_error, print_table, public_graph, seconds
from sapflow import Engine
from sapflow_protocols.formats.files import read_graph, read_inputs
from sapflow_protocols.predicting import predict_vertices

FORMS = ("integer names", "integer names, weights", "text names")
ROUNDS = 5
SKNETWORK = {
    "diffusion": classification.DiffusionClassifier,
    "PageRank": classification.PageRankClassifier,
    "propagation": classification.Propagation,
}
NETWORKX = {
    "harmonic": node_classification.harmonic_function,
    "consistency": node_classification.local_and_global_consistency,
}


def write_edges(path: Path, form: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    line = {FORMS[0]: "{},{}\n", FORMS[1]: "{},{},0.{}\n", FORMS[2]: "user{},user{}\n"}[form]
    columns = [*rng.integers(0, rows // 5, (2, rows)).tolist(), rng.integers(1, 1000, rows).tolist()]
    with path.open("w") as stream:
        stream.write("source,target,weight\n" if form == FORMS[1] else "source,target\n")
        stream.writelines(map(line.format, *columns))


def reading_row(path: Path, form: str, rows: int) -> list[str]:
    write_edges(path, form, rows // 10)
    tenth = seconds(lambda: read_graph(path), 3)
    write_edges(path, form, rows)
    stored = path.with_suffix(".parquet")
    pd.read_csv(path).to_parquet(stored)
    jobs = lambda: read_graph(path), lambda: pd.read_csv(path), lambda: read_graph(stored)
    ours, peer, parquet = np.median([[seconds(job, 1) for job in jobs] for _ in range(ROUNDS)], axis=0)
    times = (
        f"{ours:.2f} s",
        f"{peer:.2f} s",
        f"{ours / peer:.1f}",
        f"{parquet:.2f} s",
        f"{parquet / ours:.2f}",
    )
    return [form, *times, f"{ours / tenth:.1f}"]


def accuracies(graph: LabelledGraph, folder: Path, seed: int) -> dict[str, float]:
    """Each method's accuracy in %, on the same draw of known labels; and the one that sapflow estimated."""
    n = len(graph.labels)
    known = np.zeros(n, bool)
    known[np.random.default_rng(seed).permutation(n)[: n // 10]] = True
    given = pd.DataFrame({"vertex": range(n), "label": pd.Series(graph.labels, dtype="Int64").where(known)})
    given.to_csv(folder / "labels.csv", index=False)
    result = predict_vertices(Engine(), read_inputs(folder / "edges.csv", folder / "labels.csv"))
    answers = {"sapflow": [label for _, label, *_ in sorted(result.rows)]}
    for name, peer in SKNETWORK.items():
        answers[name] = peer().fit_predict(graph.adjacency(), np.where(known, graph.labels, -1))[~known]
    network = nx.empty_graph(n)
    network.add_edges_from(graph.edges.tolist())
    nx.set_node_attributes(network, {int(v): int(graph.labels[v]) for v in np.flatnonzero(known)}, "label")
    for name, method in NETWORKX.items():
        answers[name] = np.array(method(network))[~known]
    found = {
        name: 100 * np.mean(np.array(labels) == graph.labels[~known]) for name, labels in answers.items()
    }
    return found | {"estimate": 100 - 100 * result.summary["estimated_error"]}


def accuracy_row(name: str, folder: Path, quick: bool) -> list[str]:
    graph = public_graph(name)
    draws = 2 if quick else 15 if len(graph.labels) < 5000 else 3  # small graphs vary most between draws
    pd.DataFrame(graph.edges, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    runs = pd.DataFrame([accuracies(graph, folder, seed) for seed in range(draws)])
    peers = runs[[*SKNETWORK, *NETWORKX]].mean()
    lead = mean_and_error(list(runs["sapflow"] - runs[peers.idxmax()]), 1)
    return [
        name,
        str(draws),
        *(f"{runs[column].mean():.1f}" for column in ("sapflow", "estimate", *peers.index)),
        lead,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small smoke run")
    quick = parser.parse_args().quick
    rows, graphs = (200_000, GRAPHS[:2]) if quick else (5_000_000, GRAPHS)
    print("## Files\n")
    print(
        f"`read_graph` on a CSV of {rows:,} random edges over {rows // 5:,} vertices, against "
        f"`pandas.read_csv` of pandas {pd.__version__}, and on the same table as Parquet: medians of "
        f"{ROUNDS} turns. Ours also numbers the vertices, checks the weights and merges repeated pairs. "
        "pandas leaves text in Arrow's memory, and makes no Python string of a name.\n"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_table(
            (
                "file",
                "sapflow",
                "pandas",
                "ratio",
                "from Parquet",
                "ratio to the CSV",
                "time for 10 times the rows",
            ),
            [reading_row(folder / "large.csv", form, rows) for form in FORMS],
        )
        print(
            "Accuracy in % of `sapflow predict` with a random 10% of the labels known, over several draws, "
            "and the accuracy that it estimated for itself. The first three peers are scikit-network's "
            "and the last two networkx's, all with their defaults. The lead is over the best peer, "
            "with its standard error.\n"
        )
        print_table(
            ("graph", "draws", "sapflow", "its estimate", *SKNETWORK, *NETWORKX, "lead"),
            [accuracy_row(graph, folder, quick) for graph in graphs],
        )


if __name__ == "__main__":
    main()
