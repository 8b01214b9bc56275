"""What an evaluation costs, how near the approximate labprop comes, and the README's plot."""

import json
import subprocess
import sys
import time

import numpy as np

from benchmarks.common import IMAGES, data_folder, print_table, public_graph, refit_seconds
from sapflow_protocols.evaluation import comparison, loading
from sapflow_protocols.evaluation.models import labprop
from sapflow_protocols.evaluation.predictor import counts_by_round, decide
from sapflow_protocols.evaluation.settings import Settings
from sapflow_protocols.evaluation.tasks import Runner
from sapflow_protocols.pages import plots

PLOT = IMAGES / "mistakes.png"


def whole_command(name: str, *flags: str) -> tuple[dict, float]:
    folder = data_folder(name)
    files = ["--graph", folder / "edges.csv.gz", "--labels", folder / "labels.csv.gz"]
    command = [sys.executable, "-m", "sapflow_protocols", "evaluate", "--json", *files, *flags]
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return json.loads(output), time.perf_counter() - start


def default_evaluation(name: str) -> None:
    whole_command("polblogs", "--runs", "1")  # compiles
    labprop_errors("polblogs")  # and so does the approximation
    result, seconds = whole_command(name)
    refit = refit_seconds(public_graph(name), repeats=15)
    row = [name, f"{seconds:.1f} s", f"{1000 * refit:.1f} ms", f"{seconds / refit:,.0f}"]
    print_table(["graph", "evaluation", "one refit", "refits"], [row])
    print_table(
        ["model", "error, %", "macro F1", "MCC"],
        [
            [
                model,
                f"{100 * figures['error']:.1f} ± {100 * figures['error_sd']:.1f}",
                f"{figures['macro_f1']:.3f}",
                f"{figures['mcc']:.3f}",
            ]
            for model, figures in result["models"].items()
        ],
    )


def labprop_errors(name: str) -> list[str]:
    dataset = loading.load(*public_graph(name))
    order, classes = np.random.default_rng(0).permutation(len(dataset.labels)), len(dataset.classes)
    targets, labels = dataset.targets[order], dataset.labels[order]
    exact, near = (
        decide(
            method(dataset.network, targets, labels, classes, 0), counts_by_round(labels, classes, 0)
        ).guesses
        for method in (labprop.exact_online, labprop.approximate_online)
    )
    pairs = (exact, labels), (near, labels), (exact, near)
    return [name, *(f"{100 * (a != b).mean():.2f}" for a, b in pairs)]


def draw_plot() -> None:
    """The first chart of `sapflow evaluate --report` on polblogs."""
    dataset, settings = loading.load(*public_graph("polblogs")), Settings(charts=True)
    charts = comparison.run(dataset, settings, Runner(dataset, settings)).charts
    figure = plots.draw(charts[0], plots.styles(charts))
    figure.set_size_inches(7, 4.8)
    figure.suptitle("Online mistakes on 1,490 political blogs, and the proven bounds", x=0.07, ha="left")
    PLOT.parent.mkdir(exist_ok=True)
    PLOT.write_bytes(plots.image(figure))


def main(quick: bool) -> None:
    print(
        "The default `sapflow evaluate` (seven models, online, three runs, with the bounds) is timed from"
        " process start to exit, against one fit of scikit-network's `DiffusionClassifier` with 5% of the"
        " labels. Errors are means ± standard deviations.\n"
    )
    default_evaluation("cora" if quick else "pubmed")
    print("The approximation that `labprop` uses above 10,000 vertices, on smaller graphs in one order:\n")
    names = ["cora"] if quick else ["cora", "citeseer", "polblogs", "lastfm-asia"]
    header = ["graph", "exact error, %", "approximate error, %", "answers that differ, %"]
    print_table(header, map(labprop_errors, names))
    if not quick:
        draw_plot()


if __name__ == "__main__":
    main("--quick" in sys.argv)
