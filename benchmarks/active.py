"""What choosing labels buys: vertex strategies against random choice, and CCCC on real signs.

Name further graphs to add their rows: github takes as long as all the others together.
"""

import sys
from typing import Any

import numpy as np

from benchmarks.common import GRAPHS, SIGNED, data_folder, print_table, public_graph
from sapflow import suggest
from sapflow.offline.selection.network import Network
from sapflow_protocols import evaluate
from sapflow_protocols.formats.files import read_signs

SHARES = (0.005, 0.01, 0.025, 0.05)
RANDOM_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)
SHOWN = (0.01, 0.05)
VERTICES_IN_ALL_RUNS = 10_000  # small graphs are noisier, and cheaper to repeat


def curves(edges: np.ndarray, labels: np.ndarray, runs: int) -> dict[str, dict[float, float]]:
    """Each strategy's error in %, by the share of labels bought."""
    shares = {"random": RANDOM_SHARES, "centres": SHOWN, "uncertainty": SHARES}
    found = {}
    for strategy, train in shares.items():
        result = evaluate(edges, labels, protocol="active", models=strategy, train=train, runs=runs)
        found[strategy] = {row["train"]: 100 * row["error"] for row in result["models"][strategy]["by_train"]}
    return found


def saving(error: float, share: float, random: dict[float, float]) -> str:
    """How many fewer labels than random choice needs for this error; its curve is linear in log labels."""
    shares, errors = np.array(list(random)), np.minimum.accumulate(list(random.values()))
    if error > errors[0]:
        return "none"
    needed = np.exp(np.interp(-error, -errors, np.log(shares)))
    fewer = 1 - share / needed
    return "none" if fewer <= 0 else f"{'over ' if error < errors[-1] else ''}{fewer:.0%}"


def vertex_row(name: str, most_runs: int) -> list[Any]:
    graph = public_graph(name)
    runs = min(most_runs, max(1, round(VERTICES_IN_ALL_RUNS / len(graph.labels))))
    found = curves(*graph, runs)
    errors = [" / ".join(f"{curve[share]:.1f}" for share in SHOWN) for curve in found.values()]
    savings = " / ".join(saving(found["uncertainty"][share], share, found["random"]) for share in SHOWN)
    return [name, runs, *errors, savings]


def sign_row(name: str) -> list[str]:
    path = data_folder(name) / "ratings.csv.gz"
    result = evaluate(signs=path, protocol="active", models=["cccc", "majority"], runs=1)
    models = result["models"]

    # Not through the harness, which would train the sign model once more to go beside it.
    ratings = read_signs(path)
    network = Network(ratings.names, np.column_stack([ratings.sources, ratings.targets]))
    signs, tree = ratings.signs[network.origins], suggest(network, edges=True, method="tree")
    tree_error = np.mean((tree.infer(signs) != signs)[~tree.asked])
    return [
        name,
        f"{result['violations'] / result['pairs']:.1%}",
        f"{models['cccc']['asked'] / result['pairs']:.0%} / {tree.asked.mean():.0%}",
        f"{models['cccc']['load']:,} / {tree.load:,}",
        models["cccc"]["bound_status"],
        f"{100 * models['cccc']['error']:.1f} / {100 * tree_error:.1f}",
        *(f"{100 * models[model]['error']:.1f}" for model in ("blend", "majority")),
    ]


def main(quick: bool, more: list[str]) -> None:
    graphs, signed, runs = (GRAPHS[:1], SIGNED[:1], 1) if quick else ([*GRAPHS, *more], SIGNED, 5)
    print(
        "The default model's mean error in % on the labels not bought, after 1% / 5% of them. "
        f"`uncertainty` buys in rounds that end at {', '.join(f'{s:.1%}' for s in SHARES)}. The last "
        "column is how many fewer labels it took than random choice needs for the same error.\n"
    )
    header = ["graph", "runs", "random", "centres", "uncertainty", "fewer labels"]
    print_table(header, [vertex_row(name, runs) for name in graphs])
    print(
        "Signs at ρ = 4, one for each pair. Double figures are for `cccc` / `tree`, and errors are "
        "in % of the edges not asked. `blend` and `majority` get as many edges as `cccc`, at random. "
        "On a graph too sparse for ρ, `cccc` is the tree.\n"
    )
    header = ["network", "violations", "asked", "load", "`cccc`'s bound", "error", "blend", "majority"]
    print_table(header, [sign_row(name) for name in signed])


if __name__ == "__main__":
    main("--quick" in sys.argv, [name for name in sys.argv[1:] if name != "--quick"])
