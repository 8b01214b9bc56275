"""Sapflow against LightGBM on aggregates, on graphs and on tables whose labels come late."""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks import trees_engine, trees_peer
from benchmarks.common import mean_and_error, print_table
from benchmarks.trees_data import (
    BAD,
    DAY,
    GRAPH_NOISE,
    GRAPHS,
    NIGHTLY,
    NOISY,
    SPLIT_GRAPHS,
    TABLE_NOISE,
    TABLES,
    UNEVEN,
    Table,
    graph_named,
    split_of,
    table_named,
)
from sapflow.models import training, vertex_training

SIDES = {"sapflow": trees_engine, "LightGBM": trees_peer}
SPLITS = tuple(f"{name}-split" for name in SPLIT_GRAPHS)
SETS = (*UNEVEN, *NOISY, *TABLES, *GRAPHS, *SPLITS)
FAMILIES = ("own", "neighbourhood", "neighbour_regression", "entity_aggregates")
FAMILY_SETS = ("tolokers", "minesweeper", "yelpchi", "bitcoin-otc")
EQUAL_WEIGHTS = "equal weights"
DRAWS = 3
PRECISION, ERROR, AUC = "average precision", "error, %", "AUC, %"
CALIBRATION, SECONDS = "calibration error", "CPU, s"
RATE, MEAN, WORST_DAY = "true rate, %", "mean score, %", "highest day's mean score, %"
DIGITS = {PRECISION: 3, ERROR: 1, AUC: 1, CALIBRATION: 4, SECONDS: 1, RATE: 2, MEAN: 2, WORST_DAY: 2}
METHOD = """\
Both sides get the same orders, and one thread each. `python -m benchmarks.trees --quick tolokers cards` \
runs sapflow alone, once, on the sets named.

LightGBM grows 100 trees of 15 leaves. On a graph its columns are a vertex's features and degree, their \
means one and two links away, and the labels that far away as they stood when it was asked about; yelpchi's \
users and businesses get separate columns. It is refitted whenever the labels have grown by a quarter. On a \
table they are the amount and, for each entity over 1, 7 and 30 days, its rows, their mean amount, its \
labels and their share of bad ones. It is refitted nine times.
"""

Figures = dict[str, float]


class Run(NamedTuple):
    """One side on one set. `draw` is the order or the split, and `without` a family of inputs to omit."""

    name: str
    side: str = "sapflow"
    draw: int = 0
    without: str | None = None


Results = dict[Run, Figures]
NO_AGGREGATES = Run("cards", without="entity_aggregates")
WEIGHTED = [Run(name, without=EQUAL_WEIGHTS) for name in TABLES if name != NIGHTLY]


def leaving_out(family: str | None) -> AbstractContextManager:
    if family is None:
        return nullcontext()
    if family == EQUAL_WEIGHTS:
        return mock.patch.object(training, "fit_vertex_trees", fit_with_fptas_weights)
    return mock.patch.object(training, "fit_vertex_trees", partial(fit_without, family))


def fit_without(family: str, request: dict, each: vertex_training.Map) -> dict | None:
    is_read = [key.partition("/")[0] != family for key in request["input_names"]]
    inputs = np.where(is_read, request["inputs"][: request["places"].max() + 1], 0)
    return vertex_training.fit_vertex_trees(request | {"inputs": inputs}, each)


def fit_with_fptas_weights(request: dict, each: vertex_training.Map) -> dict | None:
    weights = vertex_training.weigh(request)[0] * request["stands_for"].sum()
    return vertex_training.fit_vertex_trees(request | {"stands_for": weights}, each)


def calibration_error(answers: np.ndarray, labels: np.ndarray) -> float:
    """That of the answered class's probability, in ten bins, as in the engine's summary."""
    sure, right = answers.max(axis=1), answers.argmax(axis=1) == labels
    return np.abs(np.bincount(np.minimum(10 * sure, 9).astype(int), right - sure)).sum() / len(labels)


def graph_figures(answers: np.ndarray, labels: np.ndarray) -> Figures:
    if answers.shape[1] == 2:
        return {PRECISION: average_precision_score(labels, answers[:, 1])}
    return {ERROR: 100 * np.mean(answers.argmax(axis=1) != labels)}


def table_figures(answers: np.ndarray, table: Table) -> Figures:
    labels, scores = table.labels[table.first_scored :], answers[:, 1]
    days = np.unique(table.times[table.first_scored :] // DAY, return_inverse=True)[1]
    return {
        PRECISION: average_precision_score(labels, scores),
        CALIBRATION: calibration_error(answers, labels),
        RATE: 100 * labels.mean(),
        MEAN: 100 * scores.mean(),
        WORST_DAY: 100 * (np.bincount(days, scores) / np.bincount(days)).max(),
    }


def measure(run: Run) -> Figures:
    side, name = SIDES[run.side], run.name.removesuffix("-split")
    data = table_named(name) if name.removesuffix("-noisy") in (*TABLES, *UNEVEN) else graph_named(name)
    with threadpool_limits(1), leaving_out(run.without):
        start = time.process_time()
        if isinstance(data, Table):
            figures = table_figures(side.on_table(data), data)
        elif run.name in SPLITS:
            train, test = split_of(name, run.draw)
            figures = {AUC: 100 * roc_auc_score(data.labels[test], side.on_split(data, train, test)[:, 1])}
        else:
            order = data.order(run.draw)
            figures = graph_figures(side.on_graph(data, order), data.labels[order[len(order) // 2 :]])
        return figures | {SECONDS: time.process_time() - start}


def load_compiled_code() -> None:
    """Run a little of a graph and of a table, so that no timing pays for Numba."""
    graph, table, rows = graph_named("minesweeper"), table_named("bitcoin-otc"), slice(3000)
    entities = {role: names[rows] for role, names in table.entities.items()}
    with threadpool_limits(1):
        trees_engine.on_graph(graph, graph.order(0)[rows])
        trees_engine.on_table(
            Table(table.times[rows], entities, {}, table.labels[rows], table.known[rows], 0, table.type)
        )


def measure_all(runs: Iterable[Run], processes: int) -> Iterator[tuple[Run, Figures]]:
    """The long runs start first. The workers are forked, and so begin with the compiled code."""
    ordered = sorted(set(runs), key=lambda run: (SETS.index(run.name), run.side, run.draw))
    if any(run.side == "sapflow" for run in ordered):
        load_compiled_code()
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        yield from zip(ordered, pool.map(measure, ordered), strict=True)


def draws_of(name: str, side: str) -> list[Run]:
    return [Run(name, side, draw) for draw in range(1 if name in (*TABLES, *UNEVEN, *NOISY) else DRAWS)]


def cell(results: Results, runs: Sequence[Run], title: str) -> str:
    values = [results[run][title] for run in runs]
    if len(values) > 1 and title != SECONDS:
        return mean_and_error(values, DIGITS[title])
    return f"{statistics.fmean(values):.{DIGITS[title]}f}"


def compare(results: Results, heading: str, wanted: Iterable[tuple[str, str]]) -> None:
    rows = [
        (name.removesuffix("-split"), title, *(cell(results, draws_of(name, side), title) for side in SIDES))
        for name, title in wanted
    ]
    print_table((heading, "measure", *SIDES), rows)


def print_section(results: Results) -> None:
    print(METHOD)
    print(
        f"Every vertex is predicted once, just before its label comes, in {DRAWS} random orders. The second "
        "half of each is scored, and LightGBM's CPU time covers only the fits that answer there.\n"
    )
    scores = [(name, PRECISION if name in BAD else ERROR) for name in GRAPHS]
    compare(results, "graph", [*scores, *((name, SECONDS) for name in GRAPHS)])
    print(
        f"On the first {DRAWS} of the publishers' splits, `GraphClassifier` and LightGBM learn from the "
        "training vertices alone, and are scored on the test vertices.\n"
    )
    compare(results, "graph", [(name, AUC) for name in SPLITS])
    print(
        "Under `typed`, a table's row is a vertex with a link in a role to each of its entities, and is "
        "scored by the answer that it got on arrival. On cards the labels come 7 days late and the first "
        "28 days are not scored. On bitcoin-otc, where a negative rating is bad, those are 3 days and a "
        f"year. In {NIGHTLY} each label waits on until midnight, when the cleared payments come first and "
        "then the frauds. In cards-early good rows are cleared after 14 days and frauds reported after 1 "
        "to 14; in cards-late, good rows are cleared after 1 day and frauds reported after 3 to 14. On "
        "these two, LightGBM trains on rows at least 14 days old, and has columns for their labels and for"
        " the later reports. We tried four forms of those columns on each, and kept the best. The "
        "calibration error is that of the answered class's probability, in ten bins.\n"
    )
    usual = [(n, title) for n in TABLES if n != NIGHTLY for title in (PRECISION, CALIBRATION)]
    nightly = [(NIGHTLY, title) for title in (PRECISION, CALIBRATION, RATE, MEAN, WORST_DAY)]
    compare(results, "table", usual + nightly + [(n, title) for n in UNEVEN for title in (PRECISION, MEAN)])
    print(
        f"In one order, with Gaussian noise ahead of the real features: {TABLE_NOISE} columns on the table, "
        f"and {GRAPH_NOISE} on a graph. LightGBM is still told which column to aggregate on the table.\n"
    )
    compare(results, "set", [(name, PRECISION) for name in NOISY])
    print(
        "Average precision in one order, with one family of inputs hidden from sapflow's trees. The "
        "families are the vertex's own features, the `hop` columns, the `hint` columns, and the "
        "entities' histories.\n"
    )
    rows = [
        (
            f"without `{family}`" if family else "all",
            *(cell(results, [Run(name, without=family)], PRECISION) for name in FAMILY_SETS),
        )
        for family in (None, *FAMILIES)
    ]
    print_table(("inputs", *FAMILY_SETS), rows)
    figures = " and ".join(f"{cell(results, [run], PRECISION)} on {run.name}" for run in WEIGHTED)
    print(
        f"On cards it is {cell(results, [NO_AGGREGATES], PRECISION)} without `entity_aggregates`. With all "
        f"inputs and the rows' FPTAS weights in place of equal ones, it is {figures}."
    )


def line_of(run: Run, figures: Figures) -> str:
    parts = "; ".join(f"{title} {value:.{DIGITS[title]}f}" for title, value in figures.items())
    return f"{run.name}, {run.side}{f' without {run.without}' if run.without else ''}: {parts}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", nargs="+", choices=SETS, help="one run on each of these sets")
    parser.add_argument("--peer", action="store_true", help="with --quick, run LightGBM in sapflow's place")
    parser.add_argument("--without", metavar="FAMILY", help="with --quick, keep these inputs from the trees")
    parser.add_argument("--processes", type=int, default=2, help="runs at a time")
    options = parser.parse_args()
    if not options.quick and (options.peer or options.without):
        parser.error("--peer and --without go with --quick")
    if options.without and (options.peer or options.without not in FAMILIES):
        parser.error(f"--without is for sapflow's side, and takes one of {', '.join(FAMILIES)}")
    if options.quick:
        side = "LightGBM" if options.peer else "sapflow"
        runs = [Run(name, side, without=options.without) for name in options.quick]
    else:
        runs = [run for name in SETS for side in SIDES for run in draws_of(name, side)]
        runs += [Run(name, without=family) for name in FAMILY_SETS for family in FAMILIES]
        runs += [NO_AGGREGATES, *WEIGHTED]
    results: Results = {}
    for run, figures in measure_all(runs, options.processes):
        results[run] = figures
        print(line_of(run, figures), file=sys.stdout if options.quick else sys.stderr, flush=True)
    if not options.quick:
        print_section(results)


if __name__ == "__main__":
    main()
