"""Reading speed against pandas, and `sapflow predict` against other libraries' classifiers."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow.csv
from networkx.algorithms import node_classification
from sknetwork import classification

from benchmarks.common import GRAPHS, LabelledGraph, mean_and_error, print_table, public_graph, seconds
from sapflow import Engine
from sapflow_protocols.backtesting.plan import plan_of
from sapflow_protocols.backtesting.reading.rows import rows_of
from sapflow_protocols.formats.files import read_graph, read_inputs
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.predicting import predict_vertices

FORMS = ("integer names", "integer names, weights", "text names")
ROWS = {"entity": ["card", "shop"], "feature": ["amount", "channel"], "time_column": "time"}
ROWS |= {"label_column": "label", "positive": "fraud", "delay": "1d"}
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


def write_rows(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    table = {
        "time": pd.to_datetime(1_700_000_000 + 3 * np.arange(rows), unit="s"),
        "card": np.char.add("c", rng.integers(0, rows // 5, rows).astype(str)),
        "shop": rng.integers(0, 10_000, rows),
        "amount": rng.lognormal(3, 1, rows).round(2),
        "channel": rng.choice(["web", "chip", "swipe"], rows),
        "label": np.where(rng.random(rows) < 0.01, "fraud", "ok"),
    }
    pd.DataFrame(table).to_csv(path, index=False)


def numbered_by_pandas(path: Path) -> None:
    edges = pd.read_csv(path)
    pd.factorize(pd.concat([edges["source"], edges["target"]]))


def reading_row(path: Path, form: str, rows: int) -> list[str]:
    if form in FORMS:
        write_edges(path, form, rows)
        ours, same_job = read_graph, partial(numbered_by_pandas, path)
    else:
        write_rows(path, rows)
        ours, same_job = (
            partial(rows_of, plan=plan_of(ROWS), reading=Reading()),
            partial(pd.read_csv, path, parse_dates=["time"]),
        )
    pd.read_csv(path).to_parquet(stored := path.with_suffix(".parquet"))
    jobs = (
        partial(ours, path),
        partial(ours, stored),
        lambda: pd.read_csv(path),
        same_job,
        lambda: pyarrow.csv.read_csv(path),
        lambda: duckdb.read_csv(str(path)).to_arrow_table(),
    )
    own, parquet, *peers = np.median([[seconds(job, 1) for job in jobs] for _ in range(ROUNDS)], axis=0)
    return [form, f"{own:.2f} s", f"{parquet:.2f} s", *(f"{peer:.2f} s ({own / peer:.1f})" for peer in peers)]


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
    print(
        f"Reading a CSV file of {rows:,} rows: medians of {ROUNDS} turns, with sapflow's time over the "
        f"peer's in brackets. The first three files are random edges over {rows // 5:,} vertices, for which "
        "sapflow also numbers the vertices, checks the weights and merges repeated pairs. The last is a "
        "backtest's table, "
        "for which it works out the kinds, checks the cells and stores the rows on disk. `read_csv` alone "
        f"does none of that, so pandas {pd.__version__} is also timed with `factorize` on the vertices, or "
        "with `parse_dates` on the table.\n"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_table(
            (
                "file",
                "sapflow",
                "from Parquet",
                "pandas",
                "pandas, with numbering or dates",
                "Arrow",
                "DuckDB",
            ),
            [reading_row(folder / "large.csv", form, rows) for form in (*FORMS, "timed rows")],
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
