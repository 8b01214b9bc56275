"""The class is never a feature, by whichever way the two come in."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score

from sapflow import Engine, GraphClassifier, RiverClassifier
from sapflow.events import Describe
from sapflow_protocols.evaluation.loading import load
from sapflow_protocols.formats import files
from sapflow_protocols.formats.reading import Reading

RNG, SIZE = np.random.default_rng(0), 120
IS_BAD = RNG.random(SIZE) < 0.4
EDGES = [(n, (7 * n + 1) % SIZE) for n in range(SIZE)]
KINDS = {"text": np.where(IS_BAD, "fraud", "ok"), "numbers": IS_BAD.astype(int), "booleans": IS_BAD}
OTHERS = {"age": RNG.integers(18, 90, SIZE), "hint": np.where(IS_BAD ^ (np.arange(SIZE) == 3), "hi", "lo")}


def accounts(title="outcome", kind="text"):
    return pd.DataFrame({"id": range(SIZE), title: KINDS[kind], **OTHERS})


def keys_in(facts):
    return {key for fact in facts if isinstance(fact, Describe) for key in fact.features}


def labels_of(table):
    return dict(zip(table["id"][:60].tolist(), table["outcome"][:60].tolist(), strict=True))


def rows_of(table):
    return table.set_index("id").to_dict("index")


def with_attributes(table):
    nx.set_node_attributes(graph := nx.Graph(EDGES), rows_of(table))
    return graph


def subset(table):
    return table.iloc[:60, :2]


BUILDERS = {
    "a subset": lambda t: Engine.from_edges(EDGES, subset(t), features=t),
    "another title": lambda t: Engine.from_edges(EDGES, subset(t).set_axis(["id", "y"], axis=1), features=t),
    "a mapping of labels": lambda t: Engine.from_edges(EDGES, labels_of(t), features=t),
    "a sequence": lambda t: Engine.from_edges(EDGES, t["outcome"].tolist(), features=t),
    "a mapping of features": lambda t: Engine.from_edges(EDGES, labels_of(t), features=rows_of(t)),
    "two labels": lambda t: Engine.from_edges(EDGES, t["outcome"][:2], features=t),
    "polars": lambda t: Engine.from_edges(EDGES, pl.from_pandas(subset(t)), features=pl.from_pandas(t)),
    "Arrow": lambda t: Engine.from_edges(EDGES, pa.table(subset(t)).to_reader(), features=pa.table(t)),
    "an attribute": lambda t: Engine.from_networkx(with_attributes(t), "outcome", features=list(t)[1:]),
    "networkx": lambda t: Engine.from_networkx(with_attributes(t), labels_of(t), features=list(t)[1:]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", BUILDERS)
def test_an_engine_gets_every_column_but_the_class(way, kind):
    assert keys_in(BUILDERS[way](accounts(kind=kind)).facts()) == {*OTHERS}


def test_a_column_titled_as_a_class_is_left_out_without_labels():
    assert keys_in(Engine.from_edges(EDGES, features=accounts("Label")).facts()) == {*OTHERS}


def test_a_feature_that_fits_a_few_labels_or_has_words_of_its_own_stays():
    table = accounts(kind="numbers").rename(columns={"outcome": "flag"})
    for labels in (dict(enumerate(KINDS["numbers"][:6])), dict(enumerate(KINDS["text"]))):
        assert keys_in(Engine.from_edges(EDGES, labels, features=table).facts()) == {"flag", *OTHERS}


@pytest.mark.parametrize(
    ("title", "y"),
    [("label", KINDS["text"]), ("outcome", KINDS["text"]), ("outcome", 2 * IS_BAD - 1), ("outcome", IS_BAD)],
)
def test_cross_validation_learns_nothing_from_random_labels(title, y):
    model = GraphClassifier(EDGES, accounts(title).drop(columns="hint"), trees=2)
    assert cross_val_score(model, np.arange(SIZE), y, cv=2).mean() < 0.7


@pytest.mark.parametrize("title", ["label", "outcome"])
def test_river_learns_nothing_from_a_class_that_is_left_in_the_sample(title):
    model, right = RiverClassifier(), 0
    for vertex, label in enumerate(KINDS["text"]):
        right += model.predict_one(x := {"vertex": vertex, title: label, "age": 3}) == label
        model.learn_one(x, label)
    assert (right < 0.7 * SIZE, keys_in(model.engine.facts())) == (True, {"age"})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("header", [True, False])
def test_another_file_gives_every_column_but_the_class(tmp_path, kind, header):
    table, reading = accounts(kind=kind), Reading(label_column="2")
    table[["id", "age", "outcome", "hint"]].to_csv(tmp_path / "all", index=False, header=header)
    subset(table).to_csv(tmp_path / "known", index=False, header=header)
    pd.DataFrame(EDGES, columns=["source", "target"]).to_csv(tmp_path / "graph", index=False)
    inputs = files.read_inputs(tmp_path / "graph", tmp_path / "known", reading=reading)
    found = files.read_vertex_features(tmp_path / "all", inputs, reading)
    assert [*found.titles, *found.categories] == (["age", "hint"] if header else ["2", "4"])
    assert any("is the class" in note for note in found.report.notes)


@pytest.mark.parametrize("labels_in_file", [True, False])
@pytest.mark.parametrize("table_in_file", [True, False])
def test_an_evaluation_has_no_class_among_its_features_or_coordinates(
    tmp_path, labels_in_file, table_in_file
):
    def given(frame, name, in_file):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name if in_file else frame

    table = accounts(kind="numbers")
    labels = given(table[["id", "outcome"]], "known", labels_in_file)
    assert keys_in(load(EDGES, labels, features=given(table, "all", table_in_file)).features) == {*OTHERS}
    points = pd.DataFrame({"x": RNG.random(SIZE), "z": RNG.random(SIZE)})
    leaky, clean = (
        load(labels=labels, points=given(frame, "points", table_in_file)).network
        for frame in (points.assign(verdict=IS_BAD * 1), points)
    )
    np.testing.assert_array_equal(leaky.weights, clean.weights)


def test_a_column_that_is_only_titled_as_the_class_is_not_left_out_in_silence(caplog):
    tickets = {"a": {"class": "first", "age": 3}, "b": {"class": "first", "age": 5}}
    Engine.from_edges([("a", "b")], {"a": "lived", "b": "died"}, features=tickets)
    assert "'class' is left out as the class; if it is not, rename it" in caplog.text
