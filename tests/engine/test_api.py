"""The public names, as an editor, a type checker and pickle see them."""

import copy
import doctest
import inspect
import pickle
import re
import subprocess
import sys
import typing

import joblib
import msgspec
import numpy as np
import pytest

import sapflow
import sapflow_protocols
from sapflow import Engine, RiverClassifier, Summary
from sapflow.events.options import Arguments, Options
from tests.engine.released.streams import Centroids
from tests.engine.streams import all_events, assert_close

METHODS = [getattr(Engine, name) for name in vars(Engine) if not name.startswith("_")]
NAMES = [getattr(package, name) for package in (sapflow, sapflow_protocols) for name in package.__all__]
ONLY_DATA = (sapflow.Summary, sapflow.Batch, sapflow.EventError)
DOCUMENTED = [thing for thing in NAMES + METHODS if thing not in ONLY_DATA]


def name_of(thing):
    return getattr(thing, "fget", thing).__qualname__


@pytest.mark.parametrize("thing", DOCUMENTED, ids=name_of)
def test_a_docstring_names_each_parameter_and_has_an_example_that_runs(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing, text = getattr(thing, "fget", thing), inspect.getdoc(thing)
    parameters = {*inspect.signature(thing).parameters} - {"self"}
    if thing is Engine:
        parameters = Arguments.__annotations__.keys()
    assert [name for name in parameters if not re.search(rf"^ +{name}: |`{name}`", text, re.MULTILINE)] == []
    example = doctest.DocTestParser().get_doctest(text, dict(vars(inspect.getmodule(thing))), "", None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("method", [m for m in METHODS if callable(m)], ids=name_of)
def test_a_method_has_a_real_signature(method):
    hints, parameters = typing.get_type_hints(method), inspect.signature(method).parameters
    assert hints.keys() == parameters.keys() - {"self"} | {"return"}
    assert typing.Any not in hints.values()
    assert all(parameter.kind != parameter.VAR_POSITIONAL for parameter in parameters.values())


def test_the_typed_keywords_are_the_options():
    assert Arguments.__annotations__.keys() == {
        *Options.__struct_fields__,
        "schema",
        "retrain_hook",
        "vertex_hook",
        "workers",
    }


def test_the_declared_names_exist_and_cost_nothing_until_used():
    assert {"Engine", "suggest"} <= {*sapflow.__all__} <= {*dir(sapflow)}
    code = "import sys, sapflow, sapflow_protocols; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.fixture
def engine():
    engine = Engine(retrain_every=100, retrain_hook=Centroids, workers=1)
    # A copy trains the hook's model again, on a batch from which an erase would have taken rows.
    engine.apply((event for event in all_events(0, 2000, 40) if event["op"] != "erase"), lambda *_: None)
    return engine


def test_the_summary_is_a_dict_of_just_its_declared_shape(engine):
    summary = engine.summary()
    assert type(summary) is dict and summary["retraining"]["last"]
    assert msgspec.convert(summary, Summary) == summary


def by_joblib(thing, folder, **options):
    joblib.dump(thing, folder / "dump")
    return joblib.load(folder / "dump", **options)


@pytest.mark.parametrize(
    "copied",
    [
        lambda thing, folder: pickle.loads(pickle.dumps(thing)),
        lambda thing, folder: copy.deepcopy(thing),
        by_joblib,
        lambda thing, folder: by_joblib(thing, folder, mmap_mode="r"),
    ],
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_pickled_engine_goes_on_as_the_original_does(engine, copied, wrapped, tmp_path):
    twin = copied(RiverClassifier(engine), tmp_path).engine if wrapped else copied(engine, tmp_path)
    futures = [
        [[answer.to_dict() for answer in e.apply(all_events(1, 1000, 40), lambda *_: None)], e.summary()]
        for e in (twin, engine)
    ]
    assert twin is not engine
    assert_close(*futures)


def test_a_pickle_holds_the_plain_state_and_nothing_compiled(engine):
    assert set(re.findall(rb"sapflow[\w.]*", pickle.dumps(engine))) == {b"sapflow.engine"}


@pytest.mark.parametrize("given", ["false", "no", "", 2, [False]])
def test_undirected_must_be_a_truth_value(given):
    with pytest.raises(ValueError, match="undirected must be True or False"):
        Engine(undirected=given)


@pytest.mark.parametrize("given", [True, False, 1, 0, None, np.True_])
def test_what_stands_for_a_truth_value(given):
    assert Engine(undirected=given).options.undirected is bool(given)
