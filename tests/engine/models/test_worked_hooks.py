"""The hooks in docs/guides/certificates.md, run as printed, through the real engine."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_moons

from sapflow import Engine

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "certificates.md"


@pytest.fixture(scope="module")
def page():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    return names


def retrained(page, hook, signs):
    """An engine after one run of the hook, with the batch and the model."""
    runs = []

    def recording(batch):
        runs.append((batch, page[hook](batch)))
        return runs[0][1]

    engine = Engine(retrain_every=signs, retrain_hook=recording)
    engine.apply(page["events"][: 3000 + signs + 10])  # a pair that comes again is no new example
    ((batch, model),) = runs
    return engine, batch, model


def true_risk(page, batch, model):
    points, classes = make_moons(10_000, noise=0.08, random_state=1)
    rows = np.zeros((5000, len(batch.feature_names)))
    rows[:, page["columns"](batch)] = points.reshape(-1, 4)
    return np.where(classes[1::2] == 1, *model.predict_proba(rows).T).mean()


def test_the_kernel_hook_learns_the_moons_and_claims_no_certificate(page):
    _, batch, model = retrained(page, "kernel_hook", 2000)
    assert model.bound_ is None
    assert true_risk(page, batch, model) < 0.05


@pytest.mark.parametrize("hook", ["exponential_weights_hook", "gaussian_process_hook"])
def test_a_certificate_rests_on_disjoint_pairs_and_holds(page, hook):
    _, batch, model = retrained(page, hook, 2000)
    ends = [vertex for row in page["disjoint_rows"](batch.edges) for vertex in batch.edges[row]]
    assert len(ends) == len(set(ends))
    assert model[-1].n_features_in_ == 4
    assert true_risk(page, batch, model) <= model[-1].bound_ < 0.5


def test_a_vacuous_certificate_is_reported_and_its_model_withheld(page, capsys):
    engine, _, model = retrained(page, "gaussian_process_hook", 12)
    assert model is None
    assert "(vacuous)" in capsys.readouterr().out
    assert engine.summary()["retraining"]["failures"] == 0
