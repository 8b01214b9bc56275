"""Frames of pandas, polars and Arrow, wherever one is taken."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sapflow
from sapflow import Engine, GraphClassifier
from sapflow.events import Describe
from sapflow_protocols.evaluation.loading import load

FRAMES = {
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "Arrow": pa.table,
    "a batch": pa.record_batch,
    "a reader": lambda columns: pa.table(columns).to_reader(),
}
EDGES = {
    "when": [date(2025, 1, day) for day in (1, 2, 3)],
    "src": ["a", "b", "c"],
    "dst": ["b", "c", "d"],
    "weight": [2.0, None, 0.5],
}
PAIRS = list(zip(EDGES["src"], EDGES["dst"], strict=True))
LABELS = {"class": [1, None, 2], "account": ["a", "e", "d"]}
FEATURES = {"name": ["a", "b"], "age": [3, None], "city": [None, "Oslo"], "seen": [datetime(2025, 1, 1)] * 2}
SIGNS = {"time": [5, 1, 3], "rater": ["a", "a", "b"], "ratee": ["b", "b", "c"], "rating": [-1, 1, None]}


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


def described(engine):
    return {fact.vertex: fact.features for fact in engine.facts() if type(fact) is Describe and fact.features}


def test_frames_give_the_engine_that_plain_values_give(frame):
    engine = Engine.from_edges(frame(EDGES), frame(LABELS), features=frame(FEATURES))
    features = {"a": {"age": 3}, "b": {"city": "Oslo"}}
    edges = [("a", "b", 2), ("b", "c"), ("c", "d", 0.5)]
    plain = Engine.from_edges(edges, {"a": 1, "e": None, "d": 2}, features=features)
    assert list(engine.facts()) == list(plain.facts())
    assert (described(engine), engine.predict("c")) == (features, plain.predict("c"))


def test_labels_and_signs_are_loaded_from_frames_in_time_order(frame):
    engine = Engine()
    engine.load_labels(frame({"id": ["a", "a", "b"], "label": ["new", "old", None], "time": [2, 1, 3]}))
    engine.load_signs(frame(SIGNS))
    assert (engine.labels(), engine.predict_edge("a", "b").label) == ({"a": "new"}, -1)
    assert engine.summary()["graph"]["labelled_edges"] == 1


def test_the_classifier_the_harness_and_the_weights_take_frames(frame):
    model = GraphClassifier(frame(EDGES), frame(FEATURES)).fit(frame({"v": ["a", "d"]}), pa.array(["x", "y"]))
    assert model.predict(pl.Series(["a", "d"])).tolist() == ["x", "y"]
    data = load(frame(EDGES), frame(LABELS), features=frame(FEATURES))
    assert (data.network.names, len(data.features)) == (list("abcde"), 2)
    assert load(signs=frame(SIGNS)).times.tolist() == [5, 1]
    assert len(load(points=frame({"x": [0.0, 1, 5], "y": [0, 1, 2]}), labels=[0, 0, 1]).network.names) == 3
    weights = [sapflow.edge_weights(edges).weights for edges in (frame(EDGES), PAIRS)]
    np.testing.assert_array_equal(*weights)


@pytest.mark.parametrize("column", [pa.array, lambda cells: pa.chunked_array([cells]), pl.Series])
def test_a_column_may_give_the_labels_or_the_weights(column):
    engine = Engine.from_edges([(0, 1), (1, 2)], column(["x", None, "y"]), column([2.0, None]))
    assert (engine.labels(), [link[2] for link in sorted(engine.forest())]) == ({0: "x", 2: "y"}, [2, 1])


def test_long_ids_keep_their_digits_beside_a_null():
    labels = {"vertex": [1, 2], "label": [2**62 + 1, None]}
    for given in (pl.DataFrame(labels), pd.DataFrame(labels, dtype="Int64")):
        assert Engine.from_edges([(1, 2)], given).labels() == {1: 2**62 + 1}


def test_pandas_index_may_name_the_vertices():
    table = pd.DataFrame({"age": [3, 4], "town": ["x", "x"], "label": ["p", "q"]}, index=["a", "b"])
    assert Engine.from_edges(PAIRS, table[["label"]]).labels() == {"a": "p", "b": "q"}
    engine = Engine.from_edges(PAIRS, table, features=table)
    assert engine.labels() == {"a": "p", "b": "q"}
    assert described(engine) == {"a": {"age": 3, "town": "x"}, "b": {"age": 4, "town": "x"}}


def test_rows_are_the_numbered_vertices_unless_a_column_is_titled_so():
    ages = pd.DataFrame({"age": [2, 0, 1], "size": [5, 6, 7]})
    assert described(Engine.from_edges([(0, 1), (1, 2)], features=ages))[0] == {"age": 2, "size": 5}
    assert described(Engine.from_edges([(0, 1), (1, 2)], features=ages.to_numpy()))[0] == {"0": 2, "1": 5}
    named = ages.rename(columns={"age": "id"})
    assert described(Engine.from_edges([(0, 1), (1, 2)], features=named))[0] == {"size": 6}
    with pytest.raises(ValueError, match="names no vertex"):
        Engine.from_edges(PAIRS, features=ages)
    with pytest.raises(ValueError, match="names no vertex"):
        Engine.from_edges(PAIRS, ages[["age"]])


def test_only_a_column_titled_weight_is_a_frames_weight():
    ratings = pd.DataFrame({"user": ["a"], "item": ["b"], "rating": [-3]})
    assert Engine.from_edges(ratings).forest() == [("a", "b", 1)]


@pytest.mark.parametrize("absent", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT])
def test_a_missing_feature_is_absent(absent):
    engine, features = Engine(), {"age": 3, "size": absent}
    engine.describe("a", features)
    engine.apply([{"op": "describe", "vertex": "b", "features": features}])
    engine.describe_edge("a", "b", features)
    assert [fact.features for fact in engine.facts()] == [{"age": 3}] * 3
