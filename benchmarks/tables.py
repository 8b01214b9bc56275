"""`sapflow backtest` on the public tables, beside a skilled team's LightGBM."""

import compileall
import json
import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks import tables_peer, trees_data, trees_peer
from benchmarks.backtest import command
from benchmarks.common import print_table
from benchmarks.release import PACKAGES, ROOT
from benchmarks.rounds import QUICK
from benchmarks.tables_data import TABLES, Table, table_named
from benchmarks.trees import leaving_out
from sapflow.features.columns import places_among, rearranged
from sapflow.models import training
from sapflow.models.binning import Binning
from sapflow.models.trees import Trees
from sapflow_protocols import backtest

NAMES = ("bitcoin-otc",) if QUICK else TABLES
EARLY = tuple(name for name in NAMES if name != "cards")  # its first rows span too few days
FIRST_ROWS = 3000 if QUICK else 20_000
FAMILIES = ("online", "own", "calendar", "entity_aggregates", "overall", "categories", "pairs")
RENAMED = "renamed"


def by_command(name: str) -> tuple[float, ...]:
    """Average precision, calibration error, CPU seconds and megabytes."""
    table = table_named(name)
    with tempfile.TemporaryDirectory() as folder:
        rows, schema = Path(folder, "rows.csv"), Path(folder, "schema.toml")
        table.rows.to_csv(rows, index_label="id", float_format="%.15g")
        keys = {key: json.dumps(value).replace('":', '" =') for key, value in table.schema.items()}
        schema.write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
        labels = "--label-column bad --label-time-column label_time"
        done = command(rows, f"--schema {schema} {labels} --from {table.start}")
    return done.result["average_precision"], done.result["calibration_error"], *done[1:]


def by_peer(name: str) -> tuple[float, float]:
    start, table = time.process_time(), table_named.__wrapped__(name)
    with threadpool_limits(1):
        scores = tables_peer.scores_of(table)
    return average_precision_score(
        table.rows["bad"][table.first_scored :], scores
    ), time.process_time() - start


def by_handbook() -> float:
    """The CPU seconds of the Fraud Detection Handbook's recipe on cards, from reading the file on."""
    start = time.process_time()
    with threadpool_limits(1):
        trees_peer.on_table(trees_data.table_named("cards"))
    return time.process_time() - start


def first_rows(table: Table, **outputs: Path) -> float:
    rows = table.rows[:FIRST_ROWS].rename_axis("id").reset_index()
    labels = {"label_column": "bad", "label_time_column": "label_time"}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = float(rows["time"][len(rows) // 3])
        return backtest(rows, schema=table.schema, from_=start, workers=1, **labels, **outputs)[
            "average_precision"
        ]


def changed(name: str, change: str | None) -> float:
    table = table_named(name)
    if change == "categories" and not table.kinds.get(change):
        return np.nan
    if change == RENAMED:
        names = {
            role: table.rows[role].map(f"{change} {{}}".format, "ignore") for role in table.kinds["entities"]
        }
        table = table._replace(rows=table.rows.assign(**names))
    with leaving_out(change) if change in FAMILIES else nullcontext():
        return first_rows(table)


def leak(name: str) -> float:
    """The most that a score moves when all the labels that come after it are flipped."""
    table, scores = table_named(name), []
    moment = table.rows["time"][2 * FIRST_ROWS // 3]
    flipped = table.rows.assign(
        bad=table.rows["bad"].mask(table.rows["label_time"] > moment, 1 - table.rows["bad"])
    )
    for rows in (table.rows, flipped):
        with tempfile.NamedTemporaryFile(suffix=".csv") as out:
            first_rows(table._replace(rows=rows), out=Path(out.name))
            scores.append(pd.read_csv(out.name)["probability"][: 2 * FIRST_ROWS // 3])
    return (scores[0] - scores[1]).abs().max()


def trainers(name: str) -> tuple[float, ...]:
    """On each of the engine's requests: our trees' precision, LightGBM's, and their seconds."""
    fit, seconds, scores, truths, last = training.fit_vertex_trees, np.zeros(2), [], [], []

    def both(request: dict, *_: object) -> dict | None:
        rows, labels, start = request["inputs"][request["places"]], request["labels"], time.process_time()
        model = fit(request)
        if model is None:
            return None
        middle, truth = time.process_time(), labels == model["classes"][0]
        peer = _lightgbm_in_place_of(model, rows, truth, request["stands_for"])
        seconds[:] += middle - start, time.process_time() - middle
        if last and len(later := np.flatnonzero(~np.isin(request["hashes"][:, 0], last[2]))):
            new = rearranged(rows[later], places_among(last[0]["names"], model["names"]))
            (trees := Trees()).load(last[0])
            ours, sign = trees.terms(new, np.arange(len(new))).sum(axis=1), last[0]["classes"][0] * 2 - 1
            scores.append(sign * np.array([last[0]["bases"][0] + ours, last[1](new)]))
            truths.append(np.array(request["classes"])[labels[later]])
            scores[-1] *= 2 * request["classes"].index(1) - 1
        last[:] = model, peer, request["hashes"][:, 0]
        return model

    with mock.patch.object(training, "fit_vertex_trees", both):
        first_rows(table_named(name))
    return *(average_precision_score(np.hstack(truths), each) for each in np.hstack(scores)), *seconds


def _lightgbm_in_place_of(model: dict, rows: np.ndarray, truth: np.ndarray, weights: np.ndarray):
    """It is spared the choice of columns and of size, and takes ours."""
    read = Binning(*(model[field] for field in Binning._fields))

    def columns(rows: np.ndarray) -> np.ndarray:
        return np.where(read.is_categorical, read.bins(rows, np.arange(len(rows))), rows[:, read.reads])

    categorical = np.flatnonzero(read.is_categorical).tolist()
    examples = lightgbm.Dataset(columns(rows), truth, weight=weights, categorical_feature=categorical)
    booster = lightgbm.train(tables_peer.SETTINGS, examples, len(model["leaves"]))
    return lambda rows: booster.predict(columns(rows), raw_score=True, num_threads=1)


def main() -> None:
    for package in PACKAGES:  # as when installed
        compileall.compile_dir(ROOT / package, quiet=2)
    by_command(NAMES[-1] if QUICK else "customs")  # so that no timing pays for Numba
    changes = (None, RENAMED, *FAMILIES)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        sides = [(pool.submit(by_command, name), pool.submit(by_peer, name)) for name in NAMES]
        figures = np.array([[*ours.result(), *peers.result()] for ours, peers in sides])
        handbook = None if QUICK else pool.submit(by_handbook).result()
    last = table_named(NAMES[-1])
    first_rows(last._replace(rows=last.rows[:3000]))  # so that the workers begin with compiled code
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as workers:
        by_trainer, leaks = workers.map(trainers, EARLY, 1), workers.map(leak, EARLY[:3], 1)
        found = workers.starmap(changed, [(name, change) for change in changes for name in EARLY], 1)

    print(
        "The peer has exact aggregates over entities, categories and pairs, and twelve fits of LightGBM on "
        "one thread, all in `benchmarks/tables_peer.py`. The first quarter of the time is not scored, or "
        "28 days of cards and a year of bitcoin-otc. Sapflow's CPU time and memory are those of the whole "
        "`backtest` command with `--workers 1`, its baselines included. The peer's time is from reading the "
        "file to its last score. The defaults were chosen with these seven tables in view.\n"
    )
    rows = [
        (
            name,
            f"{ours:.3f}",
            f"{peers:.3f}",
            f"{error:.4f}",
            f"{cpu:.0f}",
            f"{theirs:.0f}",
            f"{cpu / theirs:.2f}",
            f"{size:,.0f}",
        )
        for name, (ours, error, cpu, size, peers, theirs) in zip(NAMES, figures, strict=True)
    ]
    rows.append(("mean", *(f"{mean:.3f}" for mean in figures[:, [0, 4]].mean(axis=0)), *[""] * 5))
    titles = (
        "average precision",
        "the peer's",
        "calibration error",
        "CPU, s",
        "the peer's",
        "ratio",
        "memory, MB",
    )
    print_table(("table", *titles), rows)
    if handbook:
        print(
            "On cards the Fraud Detection Handbook's recipe, which is "
            f"[the peer below](#against-boosted-trees), takes {handbook:.1f} s of CPU. "
            f"The backtest takes {figures[NAMES.index('cards'), 2] / handbook:.2f} times that.\n"
        )
    print(
        f"The rest is on each table's first {FIRST_ROWS:,} rows, of which two thirds are scored. The row "
        "'renamed' gives the entities other names, so its change is pure noise. Each row below it hides "
        "one family of [inputs](../reference/inputs.md) from the trees: the first stage's answer, the "
        "row's own features, its time, its entities' histories, the whole table's, the categories', or the"
        " pairs'. As a check for leaks, all labels after some moment were flipped. The largest change in "
        f"an earlier score was {max(leaks):g} on {', '.join(NAMES[:3])}.\n"
    )
    cells = np.reshape(["-" if np.isnan(each) else f"{each:.3f}" for each in found], (len(changes), -1))
    labels = [f"without `{change}`" if change in FAMILIES else change or "as it is" for change in changes]
    print_table(
        ("average precision", *EARLY), [(label, *row) for label, row in zip(labels, cells, strict=True)]
    )
    print(
        "Here LightGBM takes the built-in trainer's place, on the same examples at each run, and "
        "each model is scored alone on the examples that follow. It is given the columns and the number of "
        "trees that ours chose, and the time for choosing counts as ours.\n"
    )
    rows = [
        (name, f"{ours:.3f}", f"{theirs:.3f}", f"{own_time:.1f}", f"{their_time:.1f}")
        for name, (ours, theirs, own_time, their_time) in zip(EARLY, by_trainer, strict=True)
    ]
    print_table(("table", "built-in", "LightGBM", "CPU, s", "LightGBM's"), rows)


if __name__ == "__main__":
    main()
