import csv
import json
import pickle
from html.parser import HTMLParser

import networkx as nx
import numpy as np
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from sapflow import Engine
from sapflow_protocols import evaluate
from sapflow_protocols.cli.main import application
from sapflow_protocols.evaluation import bounds
from sapflow_protocols.evaluation.metrics import quality
from sapflow_protocols.evaluation.models.catalogue import SIGN_MODELS, VERTEX_MODELS
from sapflow_protocols.evaluation.predictor import Answers
from tests.protocols.evaluation.cases import LastLabel

KARATE = nx.karate_club_graph()
CLUBS = dict(KARATE.nodes(data="club"))
SIGNS = [(a, b, 1 if CLUBS[a] == CLUBS[b] else -1) for a, b in KARATE.edges]


def untimed(value):
    if isinstance(value, dict):
        return {key: untimed(item) for key, item in value.items() if key != "seconds_per_round"}
    return list(map(untimed, value)) if isinstance(value, list) else value


def spy(log):
    class Spy:
        def __init__(self, graph, seed):
            log.append(("new", graph, seed))

        def predict(self, target):
            log.append(("predict", target))

        def update(self, target, label):
            log.append(("update", target, label))

    return Spy


@pytest.fixture
def sapflow(tmp_path, monkeypatch):
    """Run `sapflow evaluate` in this process, in a folder with the karate club's files."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in KARATE.edges))
    (tmp_path / "l.csv").write_text("vertex,label\n" + "".join(f"{v},{c}\n" for v, c in CLUBS.items()))
    return lambda flags: CliRunner().invoke(
        application(), ["evaluate", *flags.split()], catch_exceptions=False
    )


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, guesses, probabilities = (
        rng.integers(0, 4, 200),
        rng.integers(-1, 5, 200),
        rng.dirichlet(np.ones(6), 200),
    )
    guesses[::2] = truth[::2]
    found = quality(Answers(guesses, probabilities), truth)
    assert found.mistakes == (truth != guesses).sum()
    assert found.mcc == pytest.approx(metrics.matthews_corrcoef(truth, guesses))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(truth, guesses, labels=range(5), average="macro"))
    assert found.log_loss == pytest.approx(metrics.log_loss(truth, probabilities, labels=range(6)))


def test_the_default_run_has_every_model_and_the_contracts_figures():
    result = evaluate(KARATE, "club")
    assert list(result["models"]) == list(VERTEX_MODELS)
    for name, figures in result["models"].items():
        assert figures["trials"] == 34
        assert figures["mistakes"] == pytest.approx(np.mean(figures["mistakes_by_run"]))
        assert figures["error"] == pytest.approx(figures["mistakes"] / 34)
        assert ("bound" in figures) == (name in ("wta", "dprop"))
        assert (figures["mcc"] > 0.3) == (name != "majority")
    crossing = [w for a, b, w in KARATE.edges(data="weight") if CLUBS[a] != CLUBS[b]]
    assert result["cut"]["graph"] == {"size": len(crossing), "weight": sum(crossing)}
    assert len(result["cut"]["trees"]) == 3 * 8
    assert {b["model"]: b["status"] for b in result["bounds"]}["shazoo"] == "order-only"


@pytest.mark.parametrize("model", ["blend", "shazoo", "dprop", "vote"])
def test_the_files_order_gives_the_engines_own_count(model):
    engine = Engine.from_networkx(KARATE, model=model, seed=4)
    for vertex, club in CLUBS.items():
        engine.update(vertex, club)
    result = evaluate(KARATE, CLUBS, models=model, order="file", runs=1, seed=4)
    assert result["models"][model]["mistakes"] == engine.summary()["vertex"]["mistakes"]


@pytest.mark.parametrize("protocol", ["online", "batch", "adversarial"])
def test_one_seed_repeats_a_run_whoever_performs_its_tasks(protocol):
    def elsewhere(function, tasks):
        function, tasks = pickle.loads(pickle.dumps((function, tasks)))
        return [function(task) for task in tasks[::-1]][::-1]

    options = {"protocol": protocol, "runs": 2, "trees": 2}
    first = untimed(evaluate(KARATE, CLUBS, **options))
    assert first == untimed(evaluate(KARATE, CLUBS, mapper=elsewhere, **options))
    second = evaluate(KARATE, CLUBS, models="wta", seed=1, **options)["models"]["wta"]
    assert second["mistakes_by_run"][0] == first["models"]["wta"]["mistakes_by_run"][1]


@pytest.mark.parametrize("options", [{}, {"protocol": "batch", "train": 0.25}, {"protocol": "adversarial"}])
def test_every_model_sees_the_same_orders_and_splits(options):
    logs = [], []
    models = [type(name, (spy(log),), {}) for name, log in zip("AB", logs, strict=True)]
    evaluate(KARATE, CLUBS, models=models, runs=2, **options)
    a, b = ([step for step in log if step[0] != "new"] for log in logs)
    assert a == b
    assert a[: len(a) // 2] != a[len(a) // 2 :]


def test_late_labels_in_time_order():
    log, rows = [], [("a", "b", 5, 30), ("b", "c", -2, 10), ("c", "a", True, 20)]
    result = evaluate(signs=rows, models=spy(log), order="time", delay=1, runs=1, seed=9)
    assert (sorted(log[0][1]), log[0][2]) == (["a", "b", "c"], 9)
    assert log[1:] == [
        ("predict", ("b", "c")),
        ("predict", ("c", "a")),
        ("update", ("b", "c"), -1),
        ("predict", ("a", "b")),
        ("update", ("c", "a"), 1),
    ]
    assert result["models"]["Spy"]["mistakes"] == 3


def test_a_files_own_order_and_its_times_differ(tmp_path):
    (tmp_path / "l.csv").write_text("vertex,label,time\n1,x,30\n2,y,10\n3,x,20\n")
    for order, expected in (("file", [1, 2, 3]), ("time", [2, 3, 1])):
        log = []
        evaluate(KARATE, tmp_path / "l.csv", models=spy(log), order=order, runs=1)
        assert [step[1] for step in log if step[0] == "predict"] == expected


@pytest.mark.parametrize("options", [{"delay": 5}, {"protocol": "batch"}])
def test_no_bound_is_claimed_where_its_conditions_fail(options):
    result = evaluate(KARATE, CLUBS, models=["wta", "dprop"], runs=1, **options)
    assert not any("bound" in figures for figures in result["models"].values())
    assert [bound["status"] for bound in result["bounds"][1:]] == ["inapplicable"] * 2


def test_a_vacuous_bound_says_so():
    assert (
        evaluate(KARATE, CLUBS, models="dprop", coupling=50)["models"]["dprop"]["bound_status"] == "vacuous"
    )


def test_batch_defaults_to_three_shares():
    figures = evaluate(KARATE, CLUBS, models="vote", protocol="batch")["models"]["vote"]
    assert [(row["train"], row["trials"]) for row in figures["by_train"]] == [
        (0.05, 32),
        (0.1, 31),
        (0.25, 26),
    ]


def test_unlabelled_vertices_carry_labels_across_and_are_not_scored():
    graph = nx.disjoint_union(nx.path_graph(5), nx.path_graph(5))
    result = evaluate(
        graph, {0: "a", 4: "a", 2: None, 5: "b", 9: "b"}, models=["shazoo", "labprop"], order="file"
    )
    assert [(m["trials"], m["mistakes"]) for m in result["models"].values()] == [(4, 2)] * 2
    assert "not scored: 6" in result["notes"][0]


def test_signs_have_their_own_models_and_every_rating_is_a_trial():
    result = evaluate(signs=SIGNS + SIGNS, runs=1)
    assert {name: m["trials"] for name, m in result["models"].items()} == dict.fromkeys(SIGN_MODELS, 156)


def test_points_become_a_graph(sapflow, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    points = rng.normal(size=(60, 3)) + 50 * labels[:, None]
    (tmp_path / "p.csv").write_text("x,y,z\n" + "".join(",".join(map(str, p)) + "\n" for p in points))
    (tmp_path / "n.csv").write_text("vertex,label\n" + "".join(f"p{i},{c}\n" for i, c in enumerate(labels)))
    in_python = evaluate(points=points, labels=labels, neighbours=6, models="shazoo")
    from_files = json.loads(
        sapflow("--points p.csv --labels n.csv --neighbours 6 --model shazoo --json").stdout
    )
    for result in (in_python, from_files):
        assert result["cut"]["graph"]["size"] == 0
        assert result["models"]["shazoo"]["mistakes"] == 2


@pytest.mark.parametrize("flags", ["--labels p.csv", "--label-column target"])
@pytest.mark.parametrize("first", ["vertex", "z"])
def test_a_table_that_holds_its_labels_does_not_measure_distance_by_them(sapflow, tmp_path, flags, first):
    rows = "".join(f"{v if first == 'vertex' else 0},{v / 100},{1000 * (v % 2)}\n" for v in range(40))
    (tmp_path / "p.csv").write_text(f"{first},x,target\n" + rows)
    result = json.loads(sapflow(f"--points p.csv {flags} --neighbours 2 --model vote --json").stdout)
    assert result["cut"]["graph"]["size"] == 39


def test_blend_reads_features(sapflow, tmp_path):
    (tmp_path / "g.csv").write_text("source,target\n0,1\n")
    (tmp_path / "l.csv").write_text("vertex,label\n" + "".join(f"{v},{v % 2}\n" for v in range(200)))
    (tmp_path / "f.csv").write_text("vertex,side\n" + "".join(f"{v},{'ab'[v % 2]}\n" for v in range(200)))
    done = sapflow("--graph g.csv --labels l.csv --features f.csv --model blend --model dprop --json")
    models = json.loads(done.stdout)["models"]
    assert models["blend"]["error"] < 0.15 < 0.4 < models["dprop"]["error"]


class Wrong(LastLabel):
    def predict(self, target):
        return "no such class"


class Failing(LastLabel):
    def update(self, target, label):
        raise KeyError("lost")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": "svm"}, "unknown model 'svm': choose from blend, shazoo, .*troll-trust"),
        ({"protocol": "loo"}, "unknown protocol 'loo': choose from online, batch, adversarial"),
        ({"order": "best"}, "choose from random, file, time, hostile"),
        ({"tree_kind": "oak"}, "choose from engine, wilson, uniform, heaviest"),
        ({"models": "troll-trust"}, "predicts signs, but the data has vertex labels"),
        ({"labels": None, "signs": SIGNS, "models": "wta"}, "predicts vertex labels, but the data has signs"),
        ({"labels": None, "signs": SIGNS, "protocol": "adversarial"}, "not on signs"),
        ({"labels": None, "signs": [(1, 2, 0)]}, "a sign must be a non-zero number"),
        ({"signs": SIGNS}, "--labels or --signs, not both"),
        ({"models": "cccc"}, "needs the protocol active"),
        ({"models": "blend", "tree_kind": "wilson"}, "only on the engine's forests"),
        ({"labels": {0: "a", 1: "a"}}, "every label is 'a': with a single class"),
        ({"labels": None}, "no label to score"),
        ({"labels": {v: v for v in KARATE}, "max_classes": 5}, "34 classes, and the limit is 5"),
        ({"protocol": "batch", "train": 0.001}, "leaves nothing to train on"),
        ({"protocol": "batch", "train": 0.999}, "leaves nothing to predict"),
        ({"protocol": "batch", "train": 10}, "above 0 and below 1"),
        ({"protocol": "batch", "delay": 1}, "delay is for the protocol online"),
        ({"protocol": "adversarial", "budget": float("nan")}, "budget must be"),
        ({"order": "time"}, "needs a time"),
        ({"runs": 0}, "runs must be an integer from 1"),
        ({"models": "nowhere:Model"}, "cannot import it"),
        ({"models": object}, "needs predict"),
        ({"models": Wrong}, "model Wrong: predict.*'no such class' is none of the classes"),
        ({"models": Failing}, "model Failing: update raised KeyError"),
    ],
)
def test_bad_input_is_explained(options, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(KARATE, **{"labels": CLUBS} | options)


def test_a_broken_bound_fails_after_the_result_is_shown(sapflow, monkeypatch, tmp_path):
    monkeypatch.setattr(bounds, "wta_bound", lambda line, known: 0.25)
    with pytest.raises(ValueError, match="wta broke its proven bound in run 0"):
        sapflow("--graph g.csv --labels l.csv --model wta --csv out.csv")
    assert (tmp_path / "out.csv").exists()


def test_the_table_the_json_and_the_csv_agree(sapflow, tmp_path):
    flags = "--graph g.csv --labels l.csv --model dprop --model tests.protocols.evaluation.cases:LastLabel"
    text, result = sapflow(flags).stdout, json.loads(sapflow(f"{flags} --json --csv out.csv").stdout)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["model"] for row in rows] == list(result["models"])
    for row, figures in zip(rows, result["models"].values(), strict=True):
        assert float(row["error"]) == figures["error"]
        assert f"{100 * figures['error']:.2f} ± {100 * figures['error_sd']:.2f}" in text


class Talkative(LastLabel):
    def update(self, target, label):
        print("learning")


def test_what_a_model_prints_stays_out_of_the_json(sapflow):
    done = sapflow(f"--graph g.csv --labels l.csv --model {__name__}:Talkative --json")
    assert json.loads(done.stdout)["runs"] == 3
    assert "learning" in done.stderr


def test_refused_rows_give_status_1_and_outputs_never_replace_inputs(sapflow, tmp_path):
    with pytest.raises(ValueError, match="is also an input"):
        sapflow("--graph g.csv --labels l.csv --report l.csv")
    (tmp_path / "g.csv").write_text("source,target,weight\n0,1,1\n1,2,-3\n2,33,2\n0,3,1\n")
    done = sapflow("--graph g.csv --labels l.csv --model vote --json")
    assert done.exit_code == 1
    assert "g.csv:3" in done.stderr
    assert json.loads(done.stdout)["data"]["links"] == 3


def test_progress_counts_every_task():
    shown = []
    evaluate(KARATE, CLUBS, models=["vote", "wta"], runs=2, progress=lambda *step: shown.append(step))
    assert shown == [(done, 6) for done in range(7)]


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    nasty = "<script>alert(1)</script>$\\frac$日本"
    graph = nx.relabel_nodes(KARATE, {0: nasty})
    labels = {v: nasty if club == "Officer" else "_b" for v, club in graph.nodes(data="club")}
    model = type('<img src="x">$^$', (LastLabel,), {})
    evaluate(graph, labels, models=["dprop", model], runs=2, report=tmp_path / "r.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, pairs: tags.append((tag, dict(pairs))),
        texts.append,
    )
    parser.feed((tmp_path / "r.html").read_text())
    assert model.__name__ in texts
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    pictures = {fields["alt"]: fields["src"] for tag, fields in tags if tag == "img"}
    assert all(source.startswith("data:image/png;base64,iVBOR") for source in pictures.values())
    assert list(pictures) == [
        "Cumulative mistakes",
        "Error against training share",
        "Error against committee size",
        "Error against cost",
        "Shazoo's partition",
    ]


def test_the_command_fails_in_one_line(run_sapflow):
    done = run_sapflow("evaluate", "--graph", "g.csv", "--protocol", "loo")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "choose from online, batch, adversarial" in done.stderr


def test_troll_trust_comes_near_its_published_mcc(data):
    signs = data / "slashdot" / "ratings.csv.gz"
    result = evaluate(signs=signs, models="troll-trust", protocol="batch", train=0.25, runs=1)
    assert 100 * result["models"]["troll-trust"]["mcc"] == pytest.approx(49.4, abs=2.5)
