"""From a table to production: every way in gives a row the same score."""

import json

import pandas as pd
import pytest

from sapflow import Engine
from sapflow_protocols import backtest, load
from tests.engine import payments
from tests.engine.streams import assert_close
from tests.protocols.live.parts import wait_until

TABLE = pd.DataFrame(event["values"] for event in payments.rows(0, 1000) if event["op"] == "row")
FLAGS = "--entity shop --entity card --feature amount --id-column id --time-column time --positive fraud"
LABELS = "--label-column outcome --delay 3d"
TOML = """
time = "time"
numbers = ["amount"]
labels = ["fraud", "ok"]
positive = "fraud"

[entities]
card = "card"
shop = "shop"
"""


def scores(answers):
    return [answer["probabilities"].get("fraud", 0) for answer in answers]


def test_the_backtest_a_replay_the_service_and_python_give_the_same_scores(cli, serve, tmp_path, write):
    """The service trains beside its work, so it is given the time to finish each run, as a replay does."""
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    write(TOML, "schema.toml")
    assert cli(f"backtest t.csv {FLAGS} {LABELS} --out flags.csv")[0] == 0
    expected = pd.read_csv(tmp_path / "flags.csv", float_precision="round_trip")["probability"].tolist()
    assert cli(f"backtest t.csv --schema schema.toml {LABELS} --out schema.csv")[0] == 0
    assert (tmp_path / "schema.csv").read_text() == (tmp_path / "flags.csv").read_text()

    assert cli(f"convert --table t.csv {FLAGS} {LABELS} --out e.jsonl")[0] == 0
    assert cli("replay e.jsonl --out a.jsonl")[0] == 0
    assert scores(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == expected

    engine, service, answers = Engine(schema=payments.SCHEMA), serve("--schema", "schema.toml"), []
    in_python = []
    for event in payments.rows(0, 1000):  # with each value as the text of its cell
        in_python += [answer.to_dict() for answer in engine.apply([event])]
        reply = service.post([event])
        assert reply["rejected"] == []
        answers += reply["answers"]
        if event["op"] == "update" and (runs := finished_runs(engine.summary())):
            wait_until(lambda runs=runs: finished_runs(service.summary()) == runs)
    assert scores(answers) == scores(in_python) == expected
    assert engine.summary()["vertex_retraining"]["runs"] >= 2
    assert service.get("/schema") == payments.SCHEMA


def finished_runs(summary):
    return summary["vertex_retraining"]["runs"] + summary["vertex_retraining"]["skipped"]


def test_a_backtests_state_takes_one_object_for_each_payment_and_survives_a_kill(serve, tmp_path):
    backtest(TABLE, schema=payments.SCHEMA, label_column="outcome", delay="3d", state=tmp_path / "state")
    service, row = serve(), payments.rows(1000, 1001)[-1]
    (first,) = service.post([row])["answers"]
    slip = service.post([{"op": "row", "values": {"id": 2, "time": None, "card": 1, "shop": 1, "amuont": 5}}])
    assert slip["answers"] == [] and "lacks the column 'amount'" in slip["rejected"][0]["cause"]
    service.kill()
    assert_close((service := serve()).post([row])["answers"], [first])
    assert service.summary()["duplicates"] == 1


def test_a_schema_comes_as_an_event_and_a_flag_counts_only_when_its_file_changes(serve, write):
    service, wider = serve(), payments.SCHEMA | {"categories": ["mcc"]}
    assert service.request("GET", "/schema")[0] == 404
    assert service.post(
        [{"op": "schema", **wider}, {"op": "row", "values": TABLE.iloc[0].to_dict() | {"mcc": 1}}]
    )["answers"]
    service.kill()
    service = serve()
    assert service.get("/schema") == wider
    service.kill()
    write(TOML, "schema.toml")
    service = serve("--schema", "schema.toml")
    assert service.get("/schema") == payments.SCHEMA
    service.post([{"op": "schema", **wider}])
    service.kill()
    assert serve("--schema", "schema.toml").get("/schema") == wider


def test_cells_that_the_backtest_read_as_missing_are_missing_in_production(tmp_path):
    TABLE.assign(shop=TABLE["shop"].mask(TABLE.index % 7 == 0, "NA")).to_csv(tmp_path / "t.csv", index=False)
    backtest(
        tmp_path / "t.csv", schema=payments.SCHEMA, label_column="outcome", delay="3d", state=tmp_path / "s"
    )
    (engine := load(tmp_path / "s")).row({"id": "new", "time": None, "card": 1, "shop": "NA", "amount": 1})
    assert engine.schema["missing"] == ["NA"] and "shop:NA" not in engine.vertices()


def test_an_export_replays_to_the_backtests_model(cli, tmp_path):
    backtest(TABLE, schema=payments.SCHEMA, label_column="outcome", delay="3d", state=tmp_path / "old")
    assert cli("export --state old --out facts.msgpack")[0] == cli("replay facts.msgpack --state new")[0] == 0
    assert_close(
        *(
            scores(a.to_dict() for a in load(tmp_path / name).apply(payments.rows(1000, 1300)))
            for name in ("old", "new")
        )
    )


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ('{"time": "time"}', "", "schema.toml: a schema must be TOML"),
        (TOML.encode("utf-16"), "", "saved as UTF-8"),
        ("", "", "the schema is empty"),
        (TOML.replace("numbers", "number"), "", "schema.toml: a schema has no key 'number'"),
        (TOML.replace('"amount"', '"amuont"'), "", "no column 'amuont' for the schema"),
        (TOML.replace('"ok"', '"good"'), "", "in 'outcome', the schema has no label 'ok'"),
        (TOML.replace('time = "time"', ""), "", "a backtest needs times"),
        (TOML, "--entity card", "--entity does not go with --schema"),
    ],
    ids=range(8),
)
def test_a_bad_schema_file_is_named_with_its_cause(cli, write, tmp_path, text, flags, cause):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    write(text, "schema.toml")
    status, _, errors = cli(f"backtest t.csv --schema schema.toml {LABELS} {flags}")
    assert status == 2 and cause in errors
