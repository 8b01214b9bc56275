"""Online error of the vertex models and of exact label propagation, on the public graphs."""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.common import GRAPHS, LabelledGraph, data_folder, mean_and_error, print_table, public_graph
from sapflow import Engine
from sapflow.events import Describe, Update
from sapflow_protocols.evaluation.dataset import Topology
from sapflow_protocols.evaluation.models.labprop import exact_online
from sapflow_protocols.evaluation.predictor import counts_by_round, decide

MODELS = ("vote", "shazoo", "dprop", "push", "blend")
WITH_WORDS = ("cora", "citeseer")
EXACT_ORDERS = {"pubmed": 1, "lastfm-asia": 3, "twitch-engb": 3}  # each takes time cubic in the vertices


def order_of(graph: LabelledGraph, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(len(graph.labels))


def linked(
    graph: LabelledGraph, model: str = "blend", seed: int = 0, weights: Any = None, trees: int | None = None
) -> Engine:
    engine = Engine(model, trees, seed)
    engine.load_links(range(len(graph.labels)), graph.edges[:, 0], graph.edges[:, 1], weights)
    return engine


def online(engine: Engine, graph: LabelledGraph, order: np.ndarray) -> dict[str, Any]:
    """The scores of predicting each vertex just before its label comes."""
    pairs = zip(order.tolist(), graph.labels[order].tolist(), strict=True)
    engine.apply(Update(vertex=vertex, label=label) for vertex, label in pairs)
    return engine.summary()["vertex"]


def errors(graph: LabelledGraph, model: str, orders: int, features: Sequence[Describe] = ()) -> list[float]:
    found = []
    for seed in range(orders):
        engine = linked(graph, model, seed)
        engine.apply(features)
        found.append(100 * online(engine, graph, order_of(graph, seed))["error"])
    return found


def propagation_error(graph: LabelledGraph, seed: int) -> float:
    names: list[Any] = list(range(len(graph.labels)))
    network = Topology(names, graph.edges[:, 0], graph.edges[:, 1], np.ones(len(graph.edges)))
    order, classes = order_of(graph, seed), int(graph.labels.max()) + 1
    labels = graph.labels[order]
    answers = decide(exact_online(network, order, labels, classes, 0), counts_by_round(labels, classes, 0))
    return 100 * float(np.mean(answers.guesses != labels))


def descriptions(name: str) -> Iterator[Describe]:
    for vertex, row in enumerate(sparse.load_npz(data_folder(name) / "features.npz").tolil().rows):
        yield Describe(vertex=vertex, features={str(word): 1 for word in row})


def graph_row(name: str, orders: int) -> list[str]:
    graph = public_graph(name)
    found = {model: errors(graph, model, orders) for model in MODELS}
    cells = [name, *map(mean_and_error, found.values())]
    exact = [propagation_error(graph, seed) for seed in range(min(orders, EXACT_ORDERS.get(name, orders)))]
    gain = statistics.fmean(found["blend"][: len(exact)]) - statistics.fmean(exact)
    return [*cells, f"{statistics.fmean(exact):.2f} ({len(exact)})", f"{gain:+.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two orders, on three small graphs")
    quick = parser.parse_args().quick
    orders, names = (2, ("cora", "polblogs", "chameleon-filtered")) if quick else (10, GRAPHS)
    print(
        f"The error in % when every vertex is predicted once, just before its label comes, in {orders} "
        "random orders. Exact label propagation is solved again for every label, in cubic time, so the "
        "larger graphs get fewer orders, whose number is in brackets. The last column compares the two on "
        "the same orders.\n"
    )
    header = (
        "graph",
        *(f"`{model}`" for model in MODELS),
        "label propagation (orders)",
        "`blend` minus label propagation",
    )
    print_table(header, [graph_row(name, orders) for name in names])
    found = {
        n: errors(public_graph(n), "blend", orders, list(descriptions(n))) for n in WITH_WORDS if n in names
    }
    figures = " and ".join(f"{mean_and_error(each)} on {name}" for name, each in found.items())
    print(f"With each paper's words as features, `blend` has {figures}.")


if __name__ == "__main__":
    main()
