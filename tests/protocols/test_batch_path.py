"""`sapflow predict`, `GraphClassifier` and the harness's batch `blend` give the same answers."""

import numpy as np
import pandas as pd
import pytest

from sapflow import GraphClassifier
from sapflow_protocols.evaluation.loading import load
from sapflow_protocols.evaluation.models.catalogue import make_model
from sapflow_protocols.evaluation.predictor import Context
from tests.engine.offline.test_labelling import planted


@pytest.mark.parametrize(("known", "described"), [(20, False), (150, False), (150, True)])
def test_the_three_ways_agree(known, described, run_sapflow, tmp_path):
    """Each meets the links in another order, and knows of other vertices without links."""
    rng, edges = np.random.default_rng(0), pd.DataFrame(planted(1, 0.45).T, columns=["source", "target"])
    edges["weight"] = rng.choice([1, 2, 5], len(edges))
    vertices = rng.permutation(620)
    labels = pd.Series(np.array([10, 9, 200])[vertices % 3], pd.Index(vertices, name="vertex"), name="label")
    features = (labels % 7 + rng.normal(size=620)).round(3).to_frame("size") if described else None
    train, test = labels[:known], labels[known:]
    edges.to_csv(tmp_path / "edges.csv", index=False)
    train.to_csv(tmp_path / "labels.csv")
    more = ["--features", "features.csv"] if described else []
    if described:
        features.to_csv(tmp_path / "features.csv")
    done = run_sapflow("predict", "--graph", "edges.csv", "--labels", "labels.csv", "--out", "out.csv", *more)
    assert done.returncode == 0, done.stderr
    command = pd.read_csv(tmp_path / "out.csv", index_col="vertex")
    assert len(command) > 400

    model = GraphClassifier(edges[::-1], features).fit(train.index[::-1], train[::-1])
    assert model.predict(command.index).tolist() == command["label"].tolist()
    np.testing.assert_allclose(
        model.predict_proba(command.index).max(axis=1), command["probability"], atol=1e-6
    )
    assert (model.predict(train.index) == train).all()

    rows = features.to_dict("index") if described else None
    data = load(edges.sample(frac=1, random_state=0), labels, features=rows)
    context = Context(data.network, data.classes, features=data.features)
    found = make_model("blend", context).batch(
        data.targets[:known], data.labels[:known], data.targets[known:]
    )
    assert np.array(data.classes)[found.guesses].tolist() == model.predict(test.index).tolist()
    columns = [model.classes_.tolist().index(label) for label in data.classes]
    np.testing.assert_allclose(found.probabilities, model.predict_proba(test.index)[:, columns], atol=1e-6)

    plain = GraphClassifier(edges, features, diffuse=False).fit(train.index, train)
    differs = (plain.predict(test.index) != model.predict(test.index)).any()
    assert differs == (known >= 50 and not described)
