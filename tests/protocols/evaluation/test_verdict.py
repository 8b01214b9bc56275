"""What an evaluation concludes, and how its page shows that."""

import networkx as nx
import pytest
from scipy import stats

from sapflow_protocols import evaluate
from sapflow_protocols.evaluation import tables, verdict

KARATE = nx.karate_club_graph()


def sentence(**runs):
    models = {
        name: {"trials": 1000, "error": sum(counts) / len(counts) / 1000, "mistakes_by_run": counts}
        for name, counts in runs.items()
    }
    return verdict.sentence({"protocol": "online", "models": models})


@pytest.mark.parametrize("second", [[111, 160, 212], [90, 170, 215], [104, 153, 202], [104, 157, 202]])
def test_a_lead_is_beyond_the_noise_when_a_paired_test_says_so(second):
    first = [100, 150, 200]
    said = sentence(worst=[500] * 3, b=second, a=first)
    assert said.startswith("The best model is a,") and "over b" in said
    assert ("beyond the noise" in said) == (stats.ttest_rel(first, second).pvalue < 0.05)


def test_runs_that_do_not_vary_are_judged_by_their_trials():
    assert "within the noise" in sentence(a=[100], b=[110])
    assert "within the noise" in sentence(a=[100] * 3, b=[101] * 3)
    assert "beyond the noise" in sentence(a=[100], b=[200])
    assert "tie" in sentence(a=[100], b=[100])
    assert "only model" in sentence(a=[100])


@pytest.mark.parametrize(("delay", "held"), [(0, "yes"), (3, "does not apply")])
def test_each_bound_stands_beside_the_mistakes_made(delay, held):
    result = evaluate(KARATE, "club", models=["dprop", "shazoo"], runs=1, delay=delay)
    rows = {row[0]: row[2:4] for row in tables.tables(result)[-1].rows}
    assert rows["dprop, upper"] == [str(result["models"]["dprop"]["mistakes"]), held]
    assert rows["shazoo, upper"][1] == "cannot be checked"


def test_the_page_opens_with_the_verdict_and_its_data_and_fits_a_phone(tmp_path, on_a_phone):
    nx.write_gml(KARATE, tmp_path / "karate.gml")
    labels = dict(KARATE.nodes(data="club"))
    result = evaluate(tmp_path / "karate.gml", labels, runs=2, report=tmp_path / "r.html")
    page = on_a_phone(tmp_path / "r.html")
    first, second = page.locator("p").all_inner_texts()[:2]
    assert first == verdict.sentence(result) and "karate.gml" in second
    assert "ξ is the most links" in page.inner_text("body")
